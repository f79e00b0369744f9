import json
import os
import pty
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
    for text in (b"Error: The query ends", b"[red]x", b"1234"):
        assert text in shown
    assert b"\x1b[2J" not in shown


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cube build cube log.csv --dimensions country", "already holds a cube"),
        ("cube build other log.csv --dimensions contry", "Did you mean 'country'"),
        ("cube build other log.csv --dimensions status --types status=number", "no type 'number'"),
        ("cube append cube absent.csv", "absent.csv"),
        ("cube query cube 'SELECT sum(ms) FROM facts WHERE bytes > 1'", "is a measure"),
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
