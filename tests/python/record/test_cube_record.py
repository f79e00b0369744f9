"""A cube knows the files that it has read by their content, and adds no row of them twice."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import orefold as of
from logs import HEADER, Log, compress, impatient, lines
from orefold._record.record import WritableRecord
from paths import FIXTURES
from processes import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def log(tmp_path, monkeypatch):
    impatient(monkeypatch)
    return Log(tmp_path)


def numbers(cube):
    """Each row's n, as often as it is in the cube."""
    rows = cube.sql("SELECT max(n) AS n, count(*) AS c FROM facts GROUP BY k ORDER BY n").to_pylist()
    return [row["n"] for row in rows for _ in range(row["c"])]


def built(data, **options):
    return of.Cube.build(data, ["k"], ["n"], **options)


@pytest.mark.parametrize("count", [1, 5, 3000])
@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-16"])
def test_a_file_that_has_grown_gives_only_its_new_rows(tmp_path, plain_device, count, encoding):
    path, text = tmp_path / "a.csv", "k,n,é\n" + lines(0, 2 * count).replace("\n", ",ü\n")
    path.write_text("".join(text.splitlines(keepends=True)[: count + 1]), encoding)
    cube = built(of.scan(path, encoding=encoding), device=plain_device)
    with pytest.warns(UserWarning, match="a.csv is skipped, since the cube has read it. .*batch_id"):
        assert cube.append(path) is False
    path.write_text(text, encoding)
    with pytest.warns(UserWarning, match="only the rest is added"):
        assert cube.append(path) is True
    assert numbers(cube) == list(range(2 * count))


@pytest.mark.parametrize("count", [3, 3000])
def test_links_and_copies_are_the_same_file(tmp_path, count):
    (path := tmp_path / "a.csv").write_text(text := HEADER + lines(0, count))
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    (tmp_path / "shorter.csv").write_text(HEADER + lines(0, count - 1))
    (tmp_path / "z.csv").write_text(text + lines(count, count + 2).rstrip())
    (tmp_path / "empty.csv").touch()
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"packed.csv.{suffix}").write_bytes(module.compress(text.encode()))
    paths = sorted(tmp_path.iterdir())
    for order in (paths, paths[::-1], paths[-3:] + paths[:-3]):
        assert numbers(cube := built(order)) == list(range(count + 2))
        assert cube.append(paths) is False


def test_files_that_only_start_alike_are_different(tmp_path):
    texts = ["a,1", "a,12\n", "b,5\nlong name,2\n", "b,5\nc,3\n", "b,5\nd,4", "a,13\n"]
    for number, text in enumerate(texts):
        (tmp_path / f"batch{number}.csv").write_text(HEADER + text)
    cube = built(tmp_path / "batch0.csv")
    for number in range(1, len(texts)):
        assert cube.append(tmp_path / f"batch{number}.csv")
    rows = [int(row.split(",")[1]) for text in texts for row in text.splitlines()]
    assert cube.sql("SELECT count(*) AS c, sum(n) AS n FROM facts").to_pylist() == [{"c": len(rows), "n": sum(rows)}]


def test_one_changed_byte_makes_another_file(tmp_path):
    text = HEADER + "a,1\n" * 200_000
    (tmp_path / "a.csv").write_text(text)
    (tmp_path / "b.csv").write_text(text[:700_002] + "2" + text[700_003:])
    cube = built(tmp_path / "a.csv")
    with pytest.warns(UserWarning, match=r"the same rows as .*a.csv.* taken for a new file"):
        cube.append(tmp_path / "b.csv")
    assert cube.sql("SELECT sum(n) AS n FROM facts")["n"].to_pylist() == [400_001]


@pytest.mark.parametrize(
    ("title", "kept"),
    [
        ("Monday", [*range(50), *range(51, 120)]),
        ("Monday", [*range(1, 100)]),
        ("Monday", [0, 1, *range(3, 100)]),
        ("Monday", [*range(95), *range(96, 100)]),
        ("Friday", [*range(100)]),
    ],
    ids=["middle", "first row", "third row", "shorter", "title"],
)
def test_a_corrected_file_is_refused_until_it_is_added_on_purpose(tmp_path, title, kept):
    (path := tmp_path / "a.csv").write_text("Monday\n" + HEADER + lines(0, 100))
    os.utime(path, (1, 1))
    cube = built(path)
    path.write_text(f"{title}\n{HEADER}" + "".join(lines(number, number + 1) for number in kept))
    with pytest.raises(ValueError, match=r"cannot tell which rows are new.*batch_id"):
        cube.append(path)
    cube.drop("k LIKE '%'")
    assert cube.append(path, batch_id="corrected")
    assert cube.append(path) is False
    assert numbers(cube) == kept


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_another_file_under_a_known_name_is_added_with_a_note(tmp_path, suffix):
    def write(first):
        table, path = pa.table({"k": ["a", "b"], "n": [first, first + 1]}), tmp_path / f"today.{suffix}"
        (pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table)(table, path)
        return path

    cube = built(write(0))
    with pytest.warns(UserWarning, match="another file under the name"):
        cube.append(write(2))
    assert cube.info()["rows"] == 4


def test_an_append_names_the_rotated_files_that_it_was_not_given(log):
    log.add(HEADER + lines(0, 3))
    os.utime(log.path, (1, 1))
    log.cube.append(log.path)
    log.add(lines(3, 5))
    log.rotate("rename", compresses=True)
    log.add(HEADER + lines(5, 7))
    with pytest.warns(UserWarning, match=r"log\.csv\.1\.gz may have rows that the cube lacks"):
        log.cube.append(log.path)
    log.cube.append(f"{log.path}*")
    assert numbers(log.cube) == list(range(7))


@pytest.mark.parametrize("reader", ["append", "follow"])
@pytest.mark.parametrize("compresses", [False, True])
@pytest.mark.parametrize("cut", [2, 6, 9, 12])
@pytest.mark.parametrize("form", ["row {0},{0}\n", '{{"k":"{0}","n":{0}}}\n'], ids=["csv", "json"])
def test_a_line_that_copying_and_emptying_cuts_in_two_is_joined(log, reader, compresses, cut, form):
    def text(first, last):
        return "".join(form.format(number) for number in range(first, last))

    log.add(HEADER * form.startswith("row") + text(100, 120))
    shutil.rmtree(log.folder)
    log.cube = built(log.path, path=log.folder)
    log.add(text(120, 130) + text(130, 131)[:cut])
    log.rotate("copy", compresses)
    os.utime(next(log.path.parent.glob("log.csv.1*")), ns=(0, log.path.stat().st_mtime_ns - 1))
    log.add(text(130, 131)[cut:] + text(131, 140))
    if reader == "append":
        log.cube.append(f"{log.path}*")
    else:
        with log.followed():
            wait_until(lambda: 139 in numbers(log.cube) or log.run.done())
    assert numbers(log.cube) == list(range(100, 140))
    assert (log.cube.info()["losses"], log.cube.info()["bad_lines"]) == ([], 0)


def test_the_rest_of_a_line_whose_start_is_not_given_is_a_loss(log):
    log.add(HEADER + lines(0, 3))
    shutil.rmtree(log.folder)
    log.cube = built(log.path, path=log.folder)
    log.path.write_text("17\n" + lines(3, 6))
    log.cube.append(log.path)
    assert numbers(log.cube) == list(range(6))
    assert "starts within a line" in log.cube.info()["losses"][0]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_new_batch_id_adds_a_file_again(tmp_path, ending):
    (path := tmp_path / "a.csv").write_text(HEADER + lines(0, 3).rstrip() + ending)
    cube = built(path)
    assert (cube.append(path, batch_id="again"), cube.append(path, batch_id="again")) == (True, False)
    path.write_text(HEADER + lines(0, 4))
    cube.append(path)
    assert numbers(cube) == [0, 0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "npy"])
def test_binary_files_are_known_too(tmp_path, suffix):
    def write(name, first):
        table, path = pa.table({"c1": [first, 2], "c2": [3, 4]}), tmp_path / f"{name}.{suffix}"
        if suffix == "npy":
            np.save(path, np.array([[first, 3], [2, 4]]))
        elif suffix == "parquet":
            pyarrow.parquet.write_table(table, path)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table)
        return path

    cube = of.Cube.build([write("a", 1), write("copy", 1)], ["c1"], ["c2"], tmp_path / "cube")
    assert cube.append(write("later copy", 1)) is False
    assert of.Cube.open(tmp_path / "cube").append([write("a", 5), write("b", 1)]) is True
    assert cube.append(write("a", 5), batch_id="again") is True
    assert cube.info()["rows"] == 6


@pytest.mark.parametrize("reader", ["append", "follow"])
@pytest.mark.parametrize(
    ("half", "meanwhile"),
    [
        *((half, "nothing") for half in ["x,12", "x,", "x", '"x', "x,123456"]),
        *(("x,12", meanwhile) for meanwhile in ["merges", "drop", "widening", "save"]),
    ],
)
def test_a_half_written_line_is_read_again_once_it_is_whole(log, reader, half, meanwhile):
    whole = '"x",123456\n' if half[0] == '"' else "x,123456\n"
    log.add(HEADER + lines(0, 3) + half)
    shutil.rmtree(log.folder)
    log.cube = built(log.path, path=log.folder)
    assert log.cube.info()["rows"] == 3 + ("," in half)
    assert bool(log.cube.info()["losses"]) == ("," not in half)
    for _ in range(9 * (meanwhile != "nothing")):
        log.cube.append({"k": ["other"], "n": [0.5 if meanwhile == "widening" else 0]})
    if meanwhile in ("merges", "save"):
        log.cube.compact()
    log.cube.drop("k = 'other'")
    if meanwhile == "save":
        log.cube.save(log.folder.with_name("copy"))
        log.cube = of.Cube.open(log.folder.with_name("copy"))
    log.add(whole[len(half) :] + lines(3, 4))
    if reader == "append":
        log.cube.append(log.path)
    else:
        with log.followed():
            wait_until(lambda: 3 in numbers(log.cube) or log.run.done())
    assert numbers(log.cube) == [0, 1, 2, 3, 123456]
    assert log.cube.sql("SELECT min(n) AS n FROM facts WHERE k = 'x'")["n"].to_pylist() == [123456]
    assert log.cube.info()["losses"] == []
    assert not log.bad.exists()


@pytest.mark.parametrize("half", ["r", "row 1"])
@pytest.mark.parametrize("compresses", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_files_that_all_start_with_a_known_half_row_are_each_recorded(log, half, compresses, step):
    log.add(HEADER + lines(0, 10))
    log.cube.append(log.path)
    log.rotate("rename")
    log.add(HEADER + half)
    log.cube.append(log.path)
    log.add(lines(10, 11).removeprefix(half))
    for first, last in [(11, 14), (14, 40)]:
        log.rotate("rename", compresses)
        log.add(HEADER + lines(first, last))
    paths = sorted(log.path.parent.glob("log.csv*"))[::step]
    log.cube.append(paths)
    assert numbers(log.cube) == list(range(40))
    assert not any(log.cube.append(path) for path in paths)
    assert numbers(log.cube) == list(range(40))


@pytest.mark.parametrize("half", ["row 10,1", "row 10,10"])
@pytest.mark.parametrize("header", ["", HEADER])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_lone_half_row_is_not_read_once_a_longer_copy_has_replaced_it(log, half, header, is_rotated):
    log.add(HEADER + lines(0, 10))
    with log.followed():
        log.expect(10)
        log.rotate("rename")
        log.add(header + half)
        time.sleep(0.1)
        log.add(header + lines(10, 14), copy := log.path.with_name(".partial"))
        copy.rename(log.path)
        if is_rotated:
            log.rotate("copy")
        log.add(header * is_rotated + lines(14, 20))
        time.sleep(0.3)
        log.expect(20)


@pytest.mark.parametrize("last", ["a,1,2", "a,b,", "a,12-", '"a\nb,1\nc,2'])
def test_a_last_line_that_no_writer_could_mend_is_an_error(tmp_path, last):
    (path := tmp_path / "a.csv").write_text(HEADER + lines(0, 9) + last)
    with pytest.raises(ValueError, match="line 11"):
        built(path)


def test_a_last_row_may_span_lines_or_be_json(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + lines(0, 20_000) + '"two\nlines",20000')
    assert numbers(built(tmp_path / "a.csv")) == list(range(20_001))
    (path := tmp_path / "a.jsonl").write_text('{"k": "a", "n": 0}\n{"k": "b", "n": 1')
    cube = built(path)
    path.write_text('{"k": "a", "n": 0}\n{"k": "b", "n": 12}')
    cube.append(path)
    assert numbers(cube) == [0, 12]


def test_only_the_newest_files_keep_a_segment_for_their_last_line(tmp_path):
    for number in range(30):
        (path := tmp_path / f"{number}.csv").write_text(HEADER + lines(2 * number, 2 * number + 2).rstrip())
        os.utime(path, (number, number))
    cube = built([tmp_path / f"{number}.csv" for number in range(20)])
    for number in range(20, 30):
        cube.append(tmp_path / f"{number}.csv")
    cube.compact()
    assert (cube.info()["segments"], numbers(cube)) == (17, list(range(60)))
    (tmp_path / "0.csv").write_text(HEADER + lines(0, 2).rstrip() + "0\n" + lines(60, 61))
    cube.append(tmp_path / "0.csv")
    assert numbers(cube) == list(range(61))
    assert "half written" in cube.info()["losses"][0]


def test_the_record_is_committed_with_the_rows(log, monkeypatch):
    log.add(HEADER + lines(0, 5))
    with monkeypatch.context() as patch:
        patch.setattr(WritableRecord, "set_read_spec", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            log.cube.append(log.path)
    assert log.cube.info()["rows"] == 0
    assert (log.cube.append(log.path), log.cube.append(log.path)) == (True, False)
    log.add(lines(5, 7))
    with log.followed():
        log.expect(7)
    assert log.cube.append(log.path) is False


@pytest.mark.parametrize("way", ["rename", "in place"])
def test_a_longer_copy_takes_the_place_of_a_followed_log(log, way):
    log.add(HEADER + lines(0, 400))
    with log.followed():
        for count in (400, 410, 420):
            log.expect(count)
            target = log.path if way == "in place" else log.path.with_name(".partial")
            target.write_text(HEADER + lines(0, count + 10))
            target.rename(log.path)
        log.expect(430)


@pytest.mark.parametrize("header", [HEADER, ""])
def test_compressed_rotations_are_read_whatever_their_times(log, header):
    log.add(HEADER + lines(0, 20))
    with log.followed():
        log.expect(20)
    for first in (20, 40, 60):
        log.add(lines(first, first + 20))
        log.rotate("rename", compresses=True)
        log.add(header)
    log.add(lines(80, 81).rstrip())
    log.rotate("copy", compresses=True)
    log.add(header + lines(81, 90))
    for path in sorted(log.path.parent.glob("*.gz")):
        path.touch()
    with log.followed():
        log.expect(90)
    assert log.cube.info()["losses"] == []


def test_a_copy_and_truncation_while_an_older_file_is_being_read(log, monkeypatch):
    log.add(HEADER + lines(0, 20))
    with log.followed():
        log.expect(20)
    log.add(lines(20, 40))
    log.rotate("rename")
    log.add(HEADER + lines(40, 60))
    put_file, rotations = WritableRecord.put_file, iter([True])

    def rotate_once(record, file):
        if next(rotations, False):
            log.rotate("copy")
            log.add(HEADER + lines(60, 70))
        put_file(record, file)

    monkeypatch.setattr(WritableRecord, "put_file", rotate_once)
    with log.followed():
        log.expect(70)


def test_older_files_and_those_of_another_log_are_named_and_left(log):
    log.add(HEADER + lines(50, 60), older := log.path.with_name("log.csv.1"))
    compress(older)
    os.utime(older.with_name("log.csv.1.gz"), (1, 1))
    log.add(HEADER + lines(0, 5))
    with log.followed():
        log.expect(5)
        log.add(HEADER + lines(70, 80), log.path.with_name("log-2.csv"))
        wait_until(lambda: any("log-2.csv is not read" in note for note in log.notes))
        log.expect(5)
    assert any("older than the cube: log.csv.1.gz" in note for note in log.notes)


@pytest.mark.parametrize(("damage", "words"), [("removed", "log.csv.1 should lie beside"), ("cut", "cannot be read")])
def test_a_rotation_that_is_missing_or_damaged_is_reported(log, damage, words):
    log.add(HEADER + lines(0, 5))
    with log.followed():
        log.expect(5)
    log.rotate("rename")
    log.add(HEADER + lines(100, 900))
    log.rotate("rename", compresses=True)
    log.add(HEADER + lines(5, 8))
    lost = log.path.with_name("log.csv.1.gz")
    lost.unlink() if damage == "removed" else os.truncate(lost, 500)
    with log.followed():
        log.expect(8)
        wait_until(lambda: log.cube.info()["losses"])
    with log.followed():
        log.expect(8)
    assert [words in loss for loss in log.cube.info()["losses"]] == [True]


def test_a_followed_log_that_is_edited_stops_the_follower(log):
    log.add(HEADER + lines(0, 100))
    with log.followed():
        log.expect(100)
    log.path.write_text(HEADER + lines(0, 50) + lines(51, 120))
    with pytest.raises(ValueError, match="has been rewritten"), log.followed():
        wait_until(log.run.done)
    assert numbers(log.cube) == list(range(100))


def test_files_that_start_with_the_same_banner_are_all_read(log):
    banner = "banner,-1\n" * 12
    log.add(HEADER + banner + lines(0, 300))
    with log.followed():
        wait_until(lambda: log.cube.info()["rows"] == 312)
        log.rotate("rename")
        log.add(HEADER + banner)
        log.add(lines(300, 600))
        wait_until(lambda: log.cube.info()["rows"] >= 624 or log.run.done())
    assert numbers(log.cube) == [-1] * 24 + list(range(600))


def test_quiet_still_shows_what_is_left_out(log, orefold):
    log.add(HEADER + lines(0, 3) + ",\n" + "half")
    status, _, errors = orefold("cube append log.cube log.csv --quiet")
    assert status == 0
    assert ["dropped 1 row" in errors, "half-written line" in errors, "split at" in errors] == [True, True, False]
    assert "half-written line" in orefold("cube info log.cube")[1]
    assert json.loads(orefold("cube append log.cube log.csv --json")[1])["appended"] is False


def test_no_result_replaces_a_file_that_the_cube_has_read(log, orefold):
    log.add(text := HEADER + lines(0, 3))
    log.cube.append(log.path)
    log.add(HEADER, log.path.with_name("other.csv"))
    for command in (
        "cube query log.cube 'SELECT count(*) FROM facts' -o log.csv",
        "cube append log.cube other.csv --follow --bad-lines log.csv",
    ):
        status, _, errors = orefold(command)
        assert (status, "also an input" in errors, log.path.read_text()) == (2, True, text)


def test_bad_lines_are_as_private_as_the_cube(log):
    for path in log.folder.iterdir():
        path.chmod(0o600)
    log.add(HEADER + "bad\n" + lines(0, 1))
    with log.followed():
        log.expect(1)
    assert log.bad.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_record_leads_on_from_its_place(log, version):
    """The cube followed ten lines and a bad one, in a folder that has since moved."""
    fixture = FIXTURES / f"followed-cube-v{version}"
    cube = of.Cube.open(shutil.copytree(fixture, log.folder.with_name("old.cube")))
    assert cube.info()["bad_lines"] == 1
    log.add(HEADER + lines(0, 10) + "bad\n" + lines(10, 14))
    assert (cube.append(log.path), cube.append(log.path)) == (True, False)
    log.add("half,0.5\n")
    cube.append(log.path)
    assert numbers(cube) == [0, 0.5, *range(1, 14)]
