import pytest

from tilereduce.planner.cli import main
from tilereduce.planner.workloads import running


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def performed(monkeypatch):
    """The tasks that were planned. Ctrl-C comes when `None` is the first entry and three have followed."""
    done, perform = [], running.perform

    def watched(task):
        if done[:1] == [None] and len(done) == 4:
            raise KeyboardInterrupt
        done.append(task)
        return perform(task)

    monkeypatch.setattr(running, "perform", watched)
    return done
