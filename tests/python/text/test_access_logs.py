"""Access logs give the values from which they were written, in a scan and when followed."""

import collections
import datetime
import gzip
import json
import random
import subprocess

import pytest

import orefold as of
from logs import wait_until
from processes import running

ZONE = datetime.timezone(datetime.timedelta(hours=5.5))


def requests(count, seed=0):
    chance, start = random.Random(seed), datetime.datetime(2026, 1, 31, 22, tzinfo=ZONE)
    return [
        {
            "client": chance.choice(["192.0.2.1", "2001:db8::1"]),
            "user": chance.choice([None, "ada lovelace"]),
            "ts": start + datetime.timedelta(seconds=37 * number + seed),
            "method": chance.choice(["GET", "POST"]),
            "path": chance.choice(["/", "/a b", "/007", '/say"hi"']),
            "query": chance.choice([None, "q=1&r=?"]),
            "protocol": "HTTP/1.1",
            "status": chance.choice([200, 404]),
            "bytes": chance.choice([0, chance.randrange(10**6)]),
            "referrer": chance.choice([None, "http://example.com/"]),
            "agent": chance.choice([None, 'Bot "x" [1] \\ 2']),
        }
        for number in range(count)
    ]


def as_log(rows, server="nginx"):
    def quoted(text):
        escapes = {"nginx": ("\\x5C", "\\x22"), "apache": ("\\\\", '\\"')}[server]
        return '"' + (text or "-").replace("\\", escapes[0]).replace('"', escapes[1]) + '"'

    def line(row):
        request = f"{row['method']} {row['path']}{'?' + row['query'] if row['query'] else ''} {row['protocol']}"
        size = row["bytes"] or ("-" if server == "apache" else 0)
        start = f"{row['client']} - {row['user'] or '-'} [{row['ts']:%d/%b/%Y:%H:%M:%S %z}]"
        return f"{start} {quoted(request)} {row['status']} {size} {quoted(row['referrer'])} {quoted(row['agent'])}\n"

    return "".join(map(line, rows))


@pytest.mark.parametrize("server", ["nginx", "apache"])
@pytest.mark.parametrize("name", ["access.log", "access.log.2.gz"])
def test_a_combined_log_gives_its_fields(tmp_path, server, name):
    text = as_log(requests(6000), server).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    assert of.scan(tmp_path / name).to_arrow().to_pylist() == requests(6000)


def test_the_common_format_further_fields_and_requests_that_are_not_http(tmp_path):
    start = "192.0.2.1 - - [31/Jan/2026:22:00:00 +0000]"
    ends = ['"GET /a HTTP/1.0" 200 5', '"GET /b HTTP/2.0" 200 6 "-" "x" "10.0.0.1" 0.2', '"\\x16\\x03" 400 7 "-" "-"']
    (path := tmp_path / "log").write_text("".join(f"{start} {end}\n" for end in ends))
    found = of.scan(path, ["path", "bytes", "agent"]).to_arrow()
    assert found.to_pydict() == {"path": ["/a", "/b", None], "bytes": [5, 6, 7], "agent": [None, "x", None]}


@pytest.mark.parametrize(
    "bad", ["PHP Warning: oops\n", '192.0.2.1 - - [31/Feb/2026:22:00:00 +0000] "GET / HTTP/1.1" 200 5\n']
)
def test_a_bad_line_is_named_or_skipped(tmp_path, bad):
    (path := tmp_path / "log").write_text(as_log(requests(300)) + bad + as_log(requests(5)))
    with pytest.raises(ValueError, match="line 301"):
        of.scan(path).to_arrow()
    with pytest.warns(UserWarning, match="Skipped 1 bad line, from .*line 301"):
        assert len(of.scan(path, ["path"], on_bad_lines="skip").to_arrow()) == 305


DIRECTIVES = "#Software: IIS\n#Version: 1.0\n#Fields: date time cs-uri-stem sc-status sc-bytes time-taken\n"


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_a_w3c_log_has_its_fields_and_an_instant(tmp_path, separator):
    rows = [
        separator.join(row) + "\n"
        for row in (
            ("2026-01-31", "23:59:58", "/007", "000", "5", "0.25"),
            ("2026-02-01", "00:00:01", "-", "200", "7", "-"),
        )
    ]
    (path := tmp_path / "u_ex.log").write_text(DIRECTIVES + rows[0] + DIRECTIVES + rows[1])
    assert of.scan(path, exclude=["date", "time"]).to_arrow().to_pydict() == {
        "cs-uri-stem": ["/007", None],
        "sc-status": [0, 200],
        "sc-bytes": [5, 7],
        "time-taken": [0.25, None],
        "ts": [
            datetime.datetime(2026, 1, 31, 23, 59, 58, tzinfo=datetime.UTC) + datetime.timedelta(seconds=n)
            for n in (0, 3)
        ],
    }
    path.write_text(DIRECTIVES + rows[0] + DIRECTIVES.replace("sc-bytes", "cs-bytes") + rows[1])
    with pytest.raises(ValueError, match="its fields change"):
        of.scan(path).to_arrow()


def rows_in(folder):
    return of.Cube.open(folder).info()["rows"] if (folder / "manifest").exists() else 0


def test_bytes_by_hour_and_path_from_a_followed_log(tmp_path):
    rows, path, folder = requests(900), tmp_path / "access.log", tmp_path / "cube"
    path.write_text(as_log(rows[:300]))
    declared = ["--dimensions", "ts:hour,path", "--measures", "bytes", "--timezone", "Asia/Kolkata"]
    with running("cube", "append", folder, path, "--follow", *declared) as process:
        wait_until(lambda: rows_in(folder) == 300)
        with path.open("a") as log:
            log.write("no request\n" + as_log(rows[300:600]))
        path.rename(tmp_path / "access.log.1")
        path.write_text(as_log(rows[600:800]))
        wait_until(lambda: rows_in(folder) == 800)
        process.terminate()
        assert process.wait() == 0
    with path.open("a") as log:
        log.write(as_log(rows[800:]))
    with pytest.warns(UserWarning, match="only the rest"):
        of.Cube.open(folder).append(path)
    expected = collections.Counter()
    for row in rows:
        expected[row["ts"].replace(minute=0, second=0), row["path"]] += row["bytes"]
    found = of.Cube.open(folder).sql("SELECT ts, path, sum(bytes) AS n FROM facts GROUP BY ALL").to_pylist()
    assert {(row["ts"], row["path"]): row["n"] for row in found} == expected
    assert json.loads((tmp_path / "cube.bad.jsonl").read_text())["line"] == 301


def test_a_w3c_log_is_followed_after_a_build_and_through_a_rotation_that_loses_its_fields(tmp_path):
    path, folder = tmp_path / "u_ex.log", tmp_path / "cube"
    rows = [f"2026-01-31 10:00:{n:02} /{n % 2} 200 {n} 1\n" for n in range(30)]
    path.write_text(DIRECTIVES + "".join(rows[:10]))
    of.Cube.build(path, ["ts:hour", "cs-uri-stem"], ["sc-bytes"], folder)
    path.write_text(DIRECTIVES + "".join(rows[:10]) + DIRECTIVES + "".join(rows[10:20]))
    with running("cube", "append", folder, path, "--follow", stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: rows_in(folder) == 20)
        path.rename(tmp_path / "u_ex.log.1")
        path.write_text("".join(rows[20:]))
        wait_until(lambda: rows_in(folder) == 30)
        process.terminate()
    assert of.Cube.open(folder).sql('SELECT sum("sc-bytes") FROM facts')[0].to_pylist() == [sum(range(30))]
    assert of.Cube.open(folder).info()["bad_lines"] == 0
