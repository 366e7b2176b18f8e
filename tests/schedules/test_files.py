"""Reading and writing files, and targets from files."""

import gc
import gzip
import json
import os
import stat
from random import Random

import pytest

from tilereduce.model import Target
from tilereduce.planner.problem.targets import resolve_target
from tilereduce.planner.support.errors import NoPlanError
from tilereduce.planner.support.files import naming, read_json, read_text, read_toml, write_atomically

from .samples import JUNK, TARGET, damaged


def test_gzip_is_reproducible(tmp_path):
    for name in "a.gz", "b.gz":
        write_atomically(tmp_path / name, "µs")
    data = (tmp_path / "a.gz").read_bytes()
    assert data == (tmp_path / "b.gz").read_bytes()
    assert (gzip.decompress(data).decode(), data[4:8]) == ("µs", bytes(4))


def test_permissions_and_links_are_as_with_a_plain_write(tmp_path):
    plain, ours, link = tmp_path / "plain", tmp_path / "ours", tmp_path / "link"
    plain.write_text("")
    write_atomically(ours, b"1")
    assert ours.stat().st_mode == plain.stat().st_mode
    ours.chmod(0o640)
    link.symlink_to(ours)
    write_atomically(link, "2")
    assert (link.is_symlink(), ours.read_text(), stat.S_IMODE(ours.stat().st_mode)) == (True, "2", 0o640)


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "kept"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    for name in path, tmp_path / "absent" / "file", tmp_path:
        with pytest.raises(OSError) as caught:
            write_atomically(name, "new")
        assert caught.value.filename == str(name)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_encodings(tmp_path, encoding, zipped):
    data = 'name = "µ"\r\ntiles = 8\r\n'.encode(encoding)
    (tmp_path / "t").write_bytes(gzip.compress(data) if zipped else data)
    assert read_toml(tmp_path / "t") == {"name": "µ", "tiles": 8}


@pytest.mark.parametrize("name", ["big", "big.gz"])
def test_the_limit_counts_unzipped_bytes(tmp_path, name):
    write_atomically(tmp_path / name, " " * 1000)
    assert len(read_text(tmp_path / name, 1000)) == 1000
    with pytest.raises(ValueError, match=f"{name}: the file is over the limit of 999 bytes"):
        read_text(tmp_path / name, 999)


@pytest.mark.parametrize(
    ("reader", "data", "message"),
    [
        (read_json, b"", "empty"),
        (read_json, b'{"a": 1,\n"b"', "line 2"),
        (read_json, b"[" * 200_000, "nested too deeply"),
        (read_json, b"9" * 5000, "too large"),
        (read_json, b"[NaN]", "NaN is not a number"),
        (read_json, b'"\x81"', "not UTF-8"),
        (read_json, gzip.compress(b"[1, 2, 3]")[:-9], "cut short"),
        (read_toml, b"tiles: 4", "not valid TOML"),
        (read_toml, b"a = " + b"[" * 5000, "nested too deeply"),
        (read_toml, b"a = " + b"9" * 5000, "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_files(tmp_path, reader, data, message):
    (tmp_path / "bad").write_bytes(data)
    with pytest.raises(ValueError, match=f"bad: .*{message}"):
        reader(tmp_path / "bad")
    assert gc.isenabled()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.toml", 'preset = "MK1"\ntiles = 64 # a corner\n'),
        ("t.json", '{"preset": "mk1", "tiles": 64}'),
        ("t.txt", ' {"preset": "mk1", "tiles": 6.4e1}'),
        ("t.toml.gz", 'preset = "mk1"\ntiles = 64'),
    ],
)
def test_targets_from_files(tmp_path, name, text):
    write_atomically(tmp_path / name, text)
    expected = Target.preset("mk1", tiles=64, workers=4)
    for spec in tmp_path / name, str(tmp_path / name):
        assert resolve_target(spec, workers=4, tiles=None) == expected


def test_targets_from_names_and_mappings():
    assert resolve_target("Bow").clock_hz == 1.85e9
    assert (
        resolve_target({"sync_cycles": 0}) == resolve_target(Target(), sync_cycles=0) == Target(sync_cycles=0)
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bwo", "unknown target 'bwo'.*mk1, mk2, bow"),
        ("absent.toml", "absent.toml does not exist"),
        ({"tile": 4}, "did you mean 'tiles'"),
        ({"presets": "mk1"}, "did you mean 'preset'"),
        ({"preset": "mk3"}, "unknown target 'mk3'"),
        (7, "not 7"),
    ],
)
def test_bad_targets(spec, message):
    with pytest.raises(ValueError, match=message):
        resolve_target(spec)


@pytest.mark.parametrize("suffix", ["json", "toml"])
def test_damaged_target_files_are_named(tmp_path, suffix):
    def text(fields):
        lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        return (json.dumps(fields) if suffix == "json" else "\n".join(lines)).encode()

    random, path, fields = Random(3), tmp_path / f"t.{suffix}", {"preset": "mk1", **TARGET}
    files = [b"", b"[]", b"{}", *[damaged(text(fields), random) for _ in range(150)]]
    files += [text({key: junk}) for key in fields for junk in JUNK]
    refused = 0
    for data in files:
        path.write_bytes(data)
        try:
            assert isinstance(resolve_target(path), Target)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            refused += 1
    assert refused > 0.8 * len(files)


def test_naming_a_file_keeps_all_that_an_error_says():
    with pytest.raises(NoPlanError, match=r"plan\.json: none") as caught, naming("plan.json"):
        raise NoPlanError("none", ("max_stages",), {"max_stages": 3}, ("beam",))
    error = caught.value
    assert (error.conflict, error.nearest, error.limits_hit) == (
        ("max_stages",),
        {"max_stages": 3},
        ("beam",),
    )
