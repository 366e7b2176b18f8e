"""The command with pipes for files, and with a standard output that cannot be written."""

import json
import os
import subprocess
import sys

import pytest

from tilereduce.planner.cli import main

COMMAND = [sys.executable, "-c", "import sys; from tilereduce.planner.cli import main; sys.exit(main())"]
PLAN = ["plan", "--shape", "8,4", "--axes", "0"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
@pytest.mark.parametrize(
    ("words", "unbuffered"),
    [([*PLAN, "--tiles", "2"], ""), (["vertex"], "1"), (["--help"], ""), (["--help"], "1")],
)
def test_a_full_standard_output_is_named(words, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, text=True, env=environment
        )
    assert (done.returncode, done.stderr) == (2, "tilereduce: standard output: No space left on device\n")


@pytest.fixture
def piped():
    """Gives the name of a pipe that holds a text."""
    reading, writing = os.pipe()

    def fill(text):
        with open(writing, "w") as pipe:
            pipe.write(text)
        return f"/dev/fd/{reading}"

    yield fill
    os.close(reading)


@pytest.mark.parametrize("text", ["tiles = 3", '{"tiles": 3}'])
def test_a_target_may_be_a_pipe(text, piped, capsys):
    assert main([*PLAN, "--json", "--target", piped(text)]) == 0
    assert json.loads(capsys.readouterr().out)["target"]["tiles"] == 3


@pytest.mark.parametrize(
    ("flag", "text"), [("--target", "tiles = 3"), ("--layout", "[[[0, 20]], [[20, 32]]]")]
)
def test_a_pipe_serves_every_row_of_a_list(flag, text, piped, tmp_path, capsys):
    (tmp_path / "list.csv").write_text("shape,axes\n8x4,0\n8x4,1\n")
    (tmp_path / "file").write_text(text)
    cycles = []
    for source in (piped(text), str(tmp_path / "file")):
        assert main(["batch", str(tmp_path / "list.csv"), "--json", "--jobs", "1", flag, source]) == 0
        cycles.append([row["cycles"] for row in json.loads(capsys.readouterr().out)])
    assert cycles[0] == cycles[1]
