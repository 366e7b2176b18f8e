"""`tilereduce emit`."""

from dataclasses import replace
from pathlib import Path

import pytest

from tilereduce.planner.cli import main
from tilereduce.planner.emit import emit

from .samples import one_cast
from .test_refusals import scaled


@pytest.fixture
def schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = one_cast("half", "float")
    made.save("s.json")
    return made


@pytest.mark.parametrize(("words", "backend"), [([], "pseudo"), (["--to", "poplar"], "poplar")])
def test_it_prints(schedule, capsys, words, backend):
    assert main(["emit", "s.json", *words]) == 0
    assert capsys.readouterr().out == emit(schedule, backend)


@pytest.mark.parametrize(
    ("words", "backend"),
    [(["a.CPP"], "poplar"), (["a.txt"], "pseudo"), (["a.cpp", "--to", "pseudo"], "pseudo")],
)
def test_the_outputs_name_chooses_the_back_end_unless_told(schedule, capsys, words, backend):
    assert main(["emit", "s.json", "--output", *words]) == 0
    assert (Path(words[0]).read_text(), capsys.readouterr().out) == (emit(schedule, backend), "")


def test_a_wrong_schedule_is_not_written(schedule, capsys):
    output = schedule.output.copy()
    output["at"] = 0
    replace(schedule, output=output).save("s.json")
    assert main(["emit", "s.json", "--output", "a.cpp"]) == 1
    assert capsys.readouterr().err.startswith("tilereduce: s.json: ")
    assert not Path("a.cpp").exists()


def test_a_refusal_is_bad_input_and_writes_nothing(schedule, capsys):
    scaled("int", 0.5).save("s.json")
    assert main(["emit", "s.json", "--output", "a.cpp"]) == 2
    assert "scale of an int" in capsys.readouterr().err
    assert not Path("a.cpp").exists()


def test_the_schedule_is_not_overwritten(schedule):
    before = Path("s.json").read_bytes()
    assert main(["emit", "s.json", "--output", "./s.json"]) == 2
    assert Path("s.json").read_bytes() == before
