import json
import os
import pty
import re
import subprocess
import sys

import pandas as pd
import pytest

import orefold as of

BY_COUNTRY = "SELECT country, sum(bytes) AS total, count(DISTINCT user) AS users FROM facts GROUP BY 1 ORDER BY 1"


@pytest.fixture
def log(orefold):
    """A generated log, whose cube is in the folder "cube"."""
    assert orefold("generate cdn-log --rows 5000 --days 3 -o log.csv")[0] == 0
    declared = "--dimensions ts:hour,country,status --measures 'bytes,stddev(ms),count(distinct user)'"
    status, _, notes = orefold(f"cube build cube log.csv {declared} --rollups country --rollups ts,status")
    assert (status, "5,000 rows" in notes) == (0, True)
    return pd.read_csv("log.csv", parse_dates=["ts"], keep_default_na=False)


def test_a_cubes_life(orefold, log, plain_device):
    orefold("generate cdn-log --rows 2000 --start 2026-01-04 --days 1 --seed 1 -o later.parquet")
    append = f"cube append cube later.parquet --batch-id day4 --device {plain_device} --json"
    assert [json.loads(orefold(append)[1])["appended"] for _ in range(2)] == [True, False]
    dropped = json.loads(orefold(f"cube drop cube \"ts < '2026-01-02'\" --device {plain_device} --json")[1])
    rows = pd.concat([log, pd.read_parquet("later.parquet")]).query("ts >= '2026-01-02'")
    assert (dropped["rows"], dropped["dropped"], dropped["segments"]) == (len(rows), 7000 - len(rows), 2)
    assert orefold(f"cube compact cube --device {plain_device} --quiet") == (0, "", "")
    assert json.loads(orefold("cube info cube --json")[1])["segments"] == 1

    expected = rows.groupby("country", as_index=False).agg(total=("bytes", "sum"), users=("user", "nunique"))
    query = f"cube query cube '{BY_COUNTRY}' --device {plain_device}"
    assert json.loads(orefold(f"{query} --json")[1]) == expected.to_dict("records")
    assert orefold(query)[1].replace('"', "") == expected.to_csv(index=False)
    assert orefold(f"{query} -o result.parquet --quiet") == (0, "", "")
    assert pd.read_parquet("result.parquet").to_dict() == expected.to_dict()


def test_info_and_explain_show_the_rollups(orefold, log):
    output = orefold("cube info cube")[1]
    for line in ("Rows: 5,000", "Dimension ts: timestamp(6) by the hour, 72 members", "Roll-up (ts, status)"):
        assert line in output
    assert "reads the roll-up (country, user)" in orefold(f"cube query cube '{BY_COUNTRY}' --explain")[1]


def test_repeated_lists_add_up(orefold, log):
    declared = "--dimensions country --dimensions status --measures bytes --measures 'stddev(ms)'"
    facts = json.loads(orefold(f"cube build other log.csv {declared} --json")[1])
    assert [one["name"] for one in facts["dimensions"] + facts["measures"]] == ["country", "status", "bytes", "ms"]


def test_results_can_be_read_back_whole(orefold, log):
    orefold("cube query cube 'SELECT status FROM facts GROUP BY ROLLUP (status)' -o statuses.csv")
    assert len(pd.read_csv("statuses.csv")) == log.status.nunique() + 1
    for form in ("--json", "-o twice.parquet"):
        status, output, errors = orefold(f"cube query cube 'SELECT count(*) n, sum(bytes) n FROM facts' {form}")
        assert (status != 0, output, "2 columns named 'n'" in errors) == (True, "", True)


def test_a_script_on_standard_input(log):
    script = "SELECT count(*) AS \"a;b\" FROM facts; -- one; two\nSELECT count(*) AS n FROM facts WHERE country = ';'"
    command = [sys.executable, "-m", "orefold", "cube", "query", "cube", "--json"]
    output = subprocess.check_output(command, input=script, text=True)
    assert "".join(output.split()) == '[{"a;b":5000}][{"n":0}]'


def test_the_prompt_outlives_an_error_and_shows_text_as_text(tmp_path):
    of.Cube.build({"k": ["[red]x\x1b[2J"] * 1234}, ["k"], path=tmp_path)
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "orefold", "cube", "query", tmp_path]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        for number, line in enumerate([b"SELECT kk;\n", b"SELECT k, count(*)\n FROM facts GROUP BY k;\n", b"exit\n"]):
            while shown.count(b"facts> ") <= number:
                shown += os.read(controller, 1 << 16)
            os.write(controller, line)
    os.close(controller)
    assert process.returncode == 0
    for text in (b"Error: Referenced column", b"[red]x", b"1234"):
        assert text in shown
    assert b"\x1b[2J" not in shown


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cube build cube log.csv --dimensions country", "already holds a cube"),
        ("cube build other log.csv --dimensions contry", "Did you mean 'country'"),
        ("cube build other log.csv --dimensions status --types status=number", "no type 'number'"),
        ("cube append cube absent.csv", "absent.csv"),
        ("cube query cube 'SELECT sum(ms) FROM facts WHERE bytes > 1'", "is not a dimension"),
        ("cube query cube -o result.csv", "one query"),
        ("cube query absent 'SELECT 1'", "No such file"),
        ("cube info log.csv", "not a cube"),
        ("cube drop cube ''", "The query ends"),
        ("generate cdn-log --rows 5 -o log.npy", ".parquet"),
    ],
)
def test_bad_input_is_one_message_and_status_2(orefold, log, command, words):
    status, output, errors = orefold(command)
    assert (status, output, "Traceback" in errors) == (2, "", False)
    assert words in errors


def test_a_cube_from_a_file_of_queries_with_a_lookup_table(orefold, log, tmp_path):
    query = "SELECT zone, median(ms) AS middle FROM facts JOIN zones USING (country) GROUP BY 1 ORDER BY 1"
    (tmp_path / "report.sql").write_text(f"\ufeff-- Zones; and more\r\n{query};\r\nSELECT ';', count(*) FROM facts")
    zones = pd.DataFrame({"country": log.country.unique()}).assign(zone=lambda table: table.index % 3)
    zones.to_csv("zones.csv", index=False)
    assert orefold("cube build report log.csv --queries report.sql --table zones=zones.csv")[0] == 0
    expected = log.merge(zones).groupby("zone", as_index=False).agg(middle=("ms", "median")).to_dict("list")

    def answer(options=""):
        return pd.DataFrame(json.loads(orefold(f"cube query report '{query}' --json {options}")[1])).to_dict("list")

    assert answer() == {**expected, "middle": pytest.approx(expected["middle"])}
    assert "zones" in orefold("cube info report")[1]
    assert orefold("cube drop-table report zones")[0] == 0
    assert "zones" in orefold(f"cube query report '{query}'")[2]
    given = answer("--table zones=zones.csv")
    assert orefold("cube add-table report zones zones.csv")[0] == 0
    assert answer() == given


def test_the_advice_of_the_command_line_can_be_pasted(orefold, log):
    query = '"SELECT corr(bytes, ms), count(*) FILTER (WHERE status IN (404, 500) AND ms > 9) FROM facts"'
    status, _, errors = orefold(f"cube query cube {query}")
    assert status != 0
    [options] = re.findall(r"build the cube with (.*) too", errors)
    assert orefold(f"cube build wider log.csv --dimensions status {options}")[0] == 0
    found = orefold(f"cube query wider {query}")[1].splitlines()[1].split(",")
    expected = log.bytes.corr(log.ms), (log.status.isin([404, 500]) & (log.ms > 9)).sum()
    assert [*map(float, found)] == pytest.approx(expected)


def test_parameters(orefold, log):
    query = "'SELECT count(*) AS n FROM facts WHERE status = $code AND ts >= $start'"
    found = orefold(f"cube query cube {query} --param code=200 --param start=2026-01-02 --json")[1]
    assert json.loads(found) == [{"n": len(log.query("status == 200 and ts >= '2026-01-02'"))}]
    assert "--param takes" in orefold(f"cube query cube {query} --param 200")[2]


def test_lists_and_intervals_are_written_as_text(orefold, log):
    query = "SELECT [count(*), 1] AS l, INTERVAL 2 DAY AS i FROM facts"
    assert json.loads(orefold(f"cube query cube '{query}' --json")[1]) == [{"l": "[5000, 1]", "i": "2 days"}]
    assert orefold(f"cube query cube '{query}' -o out.csv")[0] == 0
    assert pd.read_csv("out.csv").to_dict("records") == [{"l": "[5000, 1]", "i": "2 days"}]


def test_queries_build_a_cube_from_standard_input(log, tmp_path):
    queries = [
        "SELECT user, sum(bytes) FROM facts GROUP BY 1",
        "SELECT hour(ts), country, count(*) FROM facts GROUP BY ALL",
    ]
    (tmp_path / "q.sql").write_text(";".join(queries))
    command = [sys.executable, "-m", "orefold", "cube", "build", "piped", "-", "--queries", "q.sql"]
    subprocess.run(command, input=(tmp_path / "log.csv").read_bytes(), check=True)
    totals = of.Cube.open("piped").sql(queries[0]).to_pydict().values()
    assert dict(zip(*totals, strict=True)) == log.groupby("user").bytes.sum().to_dict()
