"""A damaged cube is never built over, its damage is named, and its sound segments can be salvaged."""

import json
import shutil
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

import orefold as of
from cube_oracle import rows_of
from orefold import _core
from paths import FIXTURES

SIZES = [10, 200, 3000]
BY_BATCH = "SELECT batch, count(*), sum(x) FROM facts GROUP BY 1 ORDER BY 1"


def batch(number, size):
    return {"batch": np.full(size, number), "k": np.arange(size), "x": np.arange(size) * 3}


def expected(*numbers):
    return [(number, SIZES[number], 3 * sum(range(SIZES[number]))) for number in numbers]


@pytest.fixture
def segments(tmp_path):
    """The cube `log` has a segment for each batch. This gives their files in that order."""
    cube = of.Cube.build(batch(0, SIZES[0]), ["batch", "k"], ["x"], tmp_path / "log", device="cpu")
    files = list((tmp_path / "log").glob("*.segment"))
    for number, size in enumerate(SIZES[1:], 1):
        cube.append(batch(number, size), batch_id=str(number))
        files += set((tmp_path / "log").glob("*.segment")) - set(files)
    return files


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 4
    path.write_bytes(data)


def verified(orefold, arguments):
    status, output, _ = orefold(f"cube verify {arguments} --json")
    return status, json.loads(output)


def losses(report):
    return {one["file"]: one["lost_rows"] for one in report["damage"]}


@pytest.mark.parametrize("lost", [["manifest"], ["manifest", "manifest.copy"], []])
def test_a_folder_whose_manifest_is_lost_or_damaged_is_left_alone(segments, orefold, lost):
    opened = of.Cube.open("log")
    flip(Path("log/manifest"), 40)
    for name in lost:
        Path("log", name).unlink()
    before = contents("log")
    Path("new.csv").write_text("a\n1\n")
    status, _, errors = orefold("cube build log new.csv --dimensions a")
    assert (status, "--salvage" in errors) == (2, True)
    with pytest.raises(ValueError, match="--salvage"):
        of.Cube.build({"a": [1]}, ["a"]).save("log")
    with pytest.raises(of.FormatError, match="manifest"):
        opened.append(batch(9, 1))
    assert contents("log") == before


def test_a_sound_cube_passes_whatever_a_killed_writer_left(segments, orefold):
    shutil.copy(segments[0], "log/0123456789abcdef.segment")
    Path("log/manifest.next").write_bytes(b"OREF")
    assert orefold("cube verify log")[:2] == (0, "The cube is sound: 3,210 rows in 3 segments.\n")
    status, report = verified(orefold, "log")
    assert (status, report["sound"], report["lost_rows"], report["damage"]) == (0, True, 0, [])
    assert [orefold(f"cube verify {name}")[0] for name in ("absent", ".")] == [2, 2]


def test_each_damaged_segment_is_named_and_the_others_are_salvaged(segments, orefold):
    flip(segments[0], 3)
    flip(segments[2], 100)
    before = contents("log")
    status, output, _ = orefold("cube verify log --quiet")
    assert (status, [path.name in output for path in segments]) == (1, [True, False, True])
    assert "Lost: 3,010 rows" in output
    status, report = verified(orefold, "log --salvage saved")
    assert (status, losses(report)) == (1, {segments[0].name: 10, segments[2].name: 3000})
    assert (report["sound_rows"], report["lost_rows"], contents("log")) == (200, 3010, before)
    shutil.rmtree("log")
    saved = of.Cube.open("saved")
    assert rows_of(saved.sql(BY_BATCH)) == expected(1)
    assert [saved.append(batch(number, SIZES[number]), str(number)) for number in (1, 2)] == [False, True]
    assert rows_of(saved.sql(BY_BATCH)) == expected(1, 2)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: flip(path, 9), lambda path: path.write_bytes(b"")])
def test_every_row_is_salvaged_without_the_manifest(segments, orefold, harm):
    of.Cube.open("log").drop("batch = 2")
    for path in Path("log").iterdir():
        path.chmod(0o640)
    Path("log").chmod(0o750)
    harm(Path("log/manifest"))
    assert orefold("cube verify log")[0] == 1
    status, report = verified(orefold, "log --salvage saved")
    assert (status, losses(report)) == (0, {"manifest": 0})
    assert rows_of(of.Cube.open("saved").sql(BY_BATCH)) == expected(0, 1)
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("saved", "saved/manifest")] == [0o750, 0o640]


def test_a_copy_that_is_a_commit_behind_doubles_nothing_and_says_so(segments, orefold):
    before = contents("log")
    of.Cube.open("log").compact()
    (merged,) = Path("log").glob("*.segment")
    for name, data in before.items():
        Path("log", name).write_bytes(data)
    Path("log/manifest").unlink()
    status, report = verified(orefold, "log --salvage saved")
    assert (status, losses(report)) == (1, {"manifest": 0, merged.name: None})
    assert rows_of(of.Cube.open("saved").sql(BY_BATCH)) == expected(0, 1, 2)


def test_a_damaged_copy_is_named_and_the_next_writer_mends_it(segments, orefold):
    flip(Path("log/manifest.copy"), 50)
    assert losses(verified(orefold, "log")[1]) == {"manifest.copy": 0}
    assert not of.Cube.open("log").append(batch(1, 1), "1")
    assert orefold("cube verify log")[0] == 0


def test_salvage_refuses_what_it_cannot_do(segments, orefold):
    assert "already holds a cube" in orefold("cube verify log --salvage log")[2]
    for name in ("manifest", "manifest.copy"):
        Path("log", name).unlink()
    status, report = verified(orefold, "log")
    assert (status, report["lost_rows"], set(losses(report))) == (1, None, {"manifest", "manifest.copy"})
    status, _, errors = orefold("cube verify log --salvage saved")
    assert (status, "cannot be salvaged" in errors, Path("saved").exists()) == (2, True, False)


def test_a_newer_format_is_no_damage(segments, orefold):
    arrays = _core.read_archive(Path("log/manifest").read_bytes())
    Path("log/manifest").write_bytes(_core.write_archive(arrays | {"cube": np.array(99)}))
    status, _, errors = orefold("cube verify log --salvage saved")
    assert (status, "Upgrade" in errors) == (2, True)


def test_a_cube_of_the_first_format_is_verified_and_salvaged(orefold):
    shutil.copytree(FIXTURES / "cube-v1", "old")
    assert orefold("cube verify old")[0] == 0
    next(Path("old").glob("*.segment")).unlink()
    status, output, _ = orefold("cube verify old --salvage saved")
    assert (status, "an unknown number of rows" in output, of.Cube.open("saved").info()["rows"]) == (1, True, 3)


def test_saving_a_backup_over_a_damaged_cube_mends_it(segments, orefold):
    of.Cube.open("log").save("backup")
    flip(segments[1], 3)
    segments[2].unlink()
    of.Cube.open("backup").save("log")
    assert rows_of(of.Cube.open("log").sql(BY_BATCH)) == expected(0, 1, 2)


def test_a_writer_at_work_is_no_damage(segments, orefold):
    cube = of.Cube.open("log")
    writer = threading.Thread(target=lambda: [(cube.append(batch(5, 5)), cube.compact()) for _ in range(30)])
    writer.start()
    statuses = {orefold("cube verify log")[0] for _ in iter(writer.is_alive, False)}
    writer.join()
    assert statuses == {0}


def test_the_rows_of_a_segment_that_is_missing_or_cut_short_are_counted(segments, orefold):
    segments[0].write_bytes(segments[0].read_bytes()[:-20])
    segments[1].unlink()
    assert losses(verified(orefold, "log")[1]) == {segments[0].name: 10, segments[1].name: 200}


def test_verify_reads_the_files_again_and_not_the_cells_in_memory(tmp_path):
    rows = {"k": np.arange(600_000), "x": np.random.default_rng(0).random(600_000)}
    of.Cube.build(rows, ["k"], ["x"], tmp_path, None, "cpu")
    cube, (segment,) = of.Cube.open(tmp_path), tmp_path.glob("*.segment")
    cube.sql("SELECT sum(x) FROM facts")
    cube.verify()
    flip(segment, 3_000_000)
    with pytest.raises(of.FormatError, match=f"{segment.name}: .* 1 of its"):
        cube.verify()
    of.Cube.build(batch(0, 5), ["k"]).verify()
