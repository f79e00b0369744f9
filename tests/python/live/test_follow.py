"""Each line of a growing file enters the cube once, or is set aside."""

import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import orefold as of
from logs import HEADER, Log, impatient, lines
from orefold._live import tails
from orefold._record.record import WritableRecord
from paths import FIXTURES
from processes import running, wait_until


@pytest.fixture
def log(tmp_path, monkeypatch):
    impatient(monkeypatch)
    return Log(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_a_saved_record_leads_on_from_its_place(log, version):
    """The cube followed ten lines and a bad one, in a folder that has since moved."""
    fixture = FIXTURES / f"followed-cube-v{version}"
    log.cube = of.Cube.open(shutil.copytree(fixture, log.folder.with_name("old.cube")))
    log.add(HEADER + lines(0, 10) + "bad\n" + lines(10, 12))
    log.rotate("rename", compresses=True)
    log.add(HEADER + lines(12, 14))
    with log.followed():
        log.expect(14)
    assert not log.bad.exists()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_text_may_arrive_in_any_pieces(log, ending):
    text, chance = ("\ufeffsep=,\n\nK,n\n" + lines(0, 12)).replace("\n", ending).encode(), random.Random(0)
    log.add("")
    with log.followed():
        while text:
            count = chance.randrange(1, 9)
            log.add(text[:count])
            text = text[count:]
            time.sleep(0.012)
        log.add("row 12,1")
        log.expect(12)
    with log.followed():
        log.add("2" + ending)
        log.expect(13)
    assert not log.bad.exists()


@pytest.mark.parametrize("header", [HEADER, ""], ids=["header again", "no header"])
@pytest.mark.parametrize("way", ["rename", "copy"])
def test_rotation_while_following_and_while_stopped(log, way, header):
    log.add(HEADER + lines(0, 3))
    with log.followed():
        log.expect(3)
        log.add(lines(3, 5))
        log.rotate(way)
        log.add(header + lines(5, 200))
        log.expect(200)
    for first in (200, 210, 220):
        log.add(lines(first, first + 5))
        log.rotate(way)
        log.add(header + lines(first + 5, first + 10))
    with log.followed():
        log.expect(230)
    assert not log.bad.exists()
    assert log.cube.info()["losses"] == []
    assert any("copying and emptying" in note for note in log.notes) == (way == "copy")


def test_a_writer_may_stay_with_the_renamed_file_and_then_change_its_columns(log):
    log.add(HEADER + lines(0, 2))
    with log.followed():
        log.expect(2)
        log.rotate("rename")
        log.add("")
        time.sleep(0.1)
        log.add(lines(2, 4).rstrip(), log.path.with_name("log.csv.1"))
        log.add("n;more;k\n4;x;row 4\n")
        log.expect(5)


def test_a_late_line_in_a_finished_file_and_the_files_of_another_log(log):
    log.add(HEADER + lines(0, 3))
    with log.followed():
        log.expect(3)
        log.rotate("rename")
        log.add(HEADER + lines(3, 6))
        log.expect(6)
    log.add(lines(6, 7), log.path.with_name("log.csv.1"))
    log.add(HEADER + lines(0, 9), log.path.with_name("log2.csv.1"))
    log.rotate("rename")
    log.add(HEADER + lines(7, 9))
    with log.followed():
        log.expect(9)


def test_a_copy_is_found_when_only_the_header_had_been_read(log):
    log.add(HEADER + lines(7, 9), log.path.with_name("log.csv.1"))
    log.add(HEADER)
    with log.followed():
        log.expect(0)
    log.add(lines(0, 3))
    log.rotate("copy")
    log.add(HEADER + lines(3, 5))
    with log.followed():
        log.expect(5)


@pytest.mark.parametrize(
    ("first", "odd", "last"),
    [
        (HEADER + lines(0, 1), "k,oops\n", HEADER + lines(1, 2)),
        ('{"k": "row 0", "n": 0}\n', "starting up\n", '{"k": "row 1", "n": 1}\n'),
    ],
)
def test_a_new_file_may_start_with_a_bad_line(log, first, odd, last):
    log.add(first)
    with log.followed():
        log.expect(1)
        log.rotate("rename")
        log.add(odd)
        wait_until(lambda: log.bad.exists() or log.run.done())
        log.add(last)
        log.expect(2)


def test_a_file_that_is_gone_is_reported(log):
    log.add(HEADER + lines(0, 2))
    with log.followed():
        log.expect(2)
    log.path.write_text(HEADER + lines(2, 9))
    log.add(HEADER, log.path.with_name("log.csv.1"))
    with log.followed():
        log.expect(9)
        wait_until(lambda: log.cube.info()["losses"])
    assert any("after line 3 are not in the cube" in note for note in log.notes)
    assert ["after line 3 are not in the cube" in loss for loss in log.cube.info()["losses"]] == [True]


BAD = {
    b"one field": "there is 1 field",
    b"a,1,2": "there are 3 fields",
    b"a,many": "'many' is not an integer",
    b"a,1.5": "'1.5' is not an integer",
    b"a,99999999999999999999": "is not an integer",
    b'"a,1': "quote is not closed",
    b"K\xf6ln,1": "is not UTF-8",
}


def test_bad_lines_are_set_aside_with_their_reasons(log):
    log.add(HEADER)
    for number, line in enumerate(BAD):
        log.add(line + b"\n" + lines(number, number + 1).encode())
    log.add(",\n")
    with log.followed() as follower:
        log.expect(len(BAD))
    assert follower.counts() == {"appended_rows": len(BAD), "bad_lines": len(BAD), "empty_rows": 1}
    for number, (record, (line, reason)) in enumerate(zip(log.set_aside(), BAD.items(), strict=True)):
        assert (record["line"], record["text"].encode(errors="surrogateescape")) == (2 + 2 * number, line)
        assert reason in record["reason"]
    assert f"Set {len(BAD)} bad lines aside in {log.bad}, from line 2" in log.notes[-1]


def test_an_endless_line_is_set_aside_in_parts(log, monkeypatch):
    monkeypatch.setattr(tails, "MAX_ROW_BYTES", 2000)
    log.add(HEADER + lines(0, 1) + "x" * 5000 + ",7\n" + lines(1, 2))
    with log.followed():
        log.expect(2)
    assert "".join(record["text"] for record in log.set_aside()) == "x" * 5000 + ",7"


@pytest.mark.parametrize("lost_bytes", [0, 10])
def test_a_crash_before_the_commit_repeats_no_bad_line(log, monkeypatch, lost_bytes):
    log.add(HEADER + lines(0, 1))
    with log.followed():
        log.expect(1)
    log.add("bad\n" + lines(1, 2))
    with monkeypatch.context() as patch:
        patch.setattr(WritableRecord, "count_bad_lines", lambda _, count: count and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            log.follower().run(threading.Event())
    os.truncate(log.bad, log.bad.stat().st_size - lost_bytes)
    with log.followed() as follower:
        log.expect(2)
    assert (len(log.set_aside()), follower.status()["bad_lines"]) == (1, 1)


def test_two_followers_of_one_file_add_each_line_once(log):
    log.add(HEADER)
    with log.followed(), log.followed():
        for number in range(30):
            log.add(lines(number, number + 1) + "bad\n")
            time.sleep(0.004)
        log.expect(30)
    assert len(log.set_aside()) == log.cube.info()["bad_lines"] == 30


def test_the_place_outlasts_other_changes_and_a_copy(log, tmp_path):
    log.add(HEADER + lines(0, 3))
    with log.followed():
        log.expect(3)
    log.cube.append({"k": ["x"], "n": [1]})
    log.cube.compact()
    log.cube.drop("k = 'x'")
    log.cube.save(tmp_path / "copy")
    log.cube = of.Cube.open(tmp_path / "copy")
    log.add(lines(3, 4))
    with log.followed():
        log.expect(4)


@pytest.mark.parametrize("way", [None, "rename", "copy"])
def test_what_a_build_has_read_is_not_added_again(log, orefold, way):
    shutil.rmtree(log.folder)
    log.add(HEADER + lines(0, 3).rstrip())
    log.add(HEADER, log.path.with_name("other.csv"))
    assert orefold("cube build log.cube log.csv other.csv --dimensions K --measures 'sum( N )'")[0] == 0
    log.add("\n" + lines(3, 4))
    if way:
        log.rotate(way)
        log.add(HEADER)
    log.add(lines(4, 5))
    with log.followed():
        log.expect(5)
    assert not log.bad.exists()


@pytest.mark.parametrize("way", [None, "rename", "copy"])
def test_what_was_appended_between_two_follows_is_not_added_again(log, orefold, way):
    log.add(HEADER + lines(0, 3))
    with log.followed():
        log.expect(3)
    if way:
        log.rotate(way)
        log.add(HEADER)
    log.add(lines(3, 5))
    assert orefold("cube append log.cube log.csv")[0] == 0
    log.add(lines(5, 6) + "bad\n")
    with log.followed():
        log.expect(6)
    assert [line["line"] for line in log.set_aside()] == [5 if way else 8]


def test_json_lines_and_an_encoding(log):
    log.add('{"K": "row 0", "n": 0, "é": 1}\n{"K": \n{"n": "1", "K": "row 1"}\n'.encode("cp1252"))
    log.add('{"K": "row 2", "n": 2}\n')
    with log.followed(encoding="cp1252"):
        log.expect(3)
    assert [record["line"] for record in log.set_aside()] == [2]


def test_a_pipe_makes_a_cube_and_a_value_that_it_refuses_is_set_aside(tmp_path):
    rows = ["2026-01-31 10:15:00,1.5"] * 5 + ["0000-01-01 00:00:00,1", "2026-01-31 11:15:00,2"]
    arguments = ["cube", "append", "new.cube", "-", "--follow", "--dimensions", "TS:hour", "--measures", "x", "--json"]
    for times in (1, 2):
        with running(*arguments, cwd=tmp_path, stdin=subprocess.PIPE) as process:
            output, errors = process.communicate("\n".join(["ts,x", *rows]))
        assert process.returncode == 0, errors
        assert {"rows": 6 * times, "appended_rows": 6, "bad_lines": 1}.items() <= json.loads(output).items()
        assert "from line 7: column 'ts' has" in errors
    totals = of.Cube.open(tmp_path / "new.cube").sql("SELECT sum(x) AS x FROM facts GROUP BY ts ORDER BY ts")
    assert totals["x"].to_pylist() == [15, 4]


def test_a_new_cube_may_be_declared_by_queries_and_followed_again(tmp_path):
    query = "SELECT k, median(n), sum(n * n) FROM facts GROUP BY 1 ORDER BY 1"
    (tmp_path / "q.sql").write_text(f"{query}; SELECT n % 2, count(*) FROM facts GROUP BY 1")
    arguments = ["cube", "append", "new.cube", "-", "--follow", "--queries", "q.sql"]
    for times in (1, 2):
        with running(*arguments, cwd=tmp_path, stdin=subprocess.PIPE) as process:
            errors = process.communicate("k,n\na,1\na,4\nb,3\n")[1]
        assert process.returncode == 0, errors
        found = of.Cube.open(tmp_path / "new.cube").sql(query).to_pydict()
        assert [*found.values()] == [["a", "b"], [2.5, 3], [17 * times, 9 * times]]


def test_kills_lose_and_repeat_nothing(log):
    log.add(HEADER)
    stop, written = threading.Event(), [0]

    def write():
        while not stop.wait(0.005):
            log.add(lines(written[0], written[0] + 20) + "bad\n")
            written[0] += 20

    def rows():
        return log.cube.info()["rows"]

    with ThreadPoolExecutor(1) as pool:
        log.run = pool.submit(write)
        try:
            for delay in (0, 0.245, 0.26):
                with running("cube", "append", log.folder, log.path, "--follow"):
                    wait_until(lambda before=rows(): rows() > before)  # noqa: B008
                    time.sleep(delay)
        finally:
            stop.set()
    with running("cube", "append", log.folder, log.path, "--follow") as process:
        wait_until(lambda: rows() >= written[0])
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    log.expect(written[0])
    assert [record["line"] for record in log.set_aside()] == list(range(22, 22 + written[0] // 20 * 21, 21))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.csv --follow", "No such file"),
        ("log.csv.gz --follow", "cannot be followed"),
        ("log.csv --follow --encoding utf-16", "cannot be followed"),
        ("log.csv log.csv --follow", "takes one file"),
        ("log.csv --follow --batch-id a", "takes one file"),
        ("log.csv --follow --bad-lines log.csv", "also an input"),
        ("log.csv --dimensions k", "are for --follow"),
        ("log.csv --follow --dimensions n", "other dimensions or measures"),
        ("log.csv --follow", "has no column 'n'"),
    ],
)
def test_bad_usage(log, orefold, arguments, words):
    log.add("k,other\na,1\n")
    status, _, errors = orefold(f"cube append log.cube {arguments}")
    assert status == 2
    assert words in errors
    assert log.cube.info()["rows"] == 0
