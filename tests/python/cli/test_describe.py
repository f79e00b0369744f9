import datetime
import decimal
import json
import os

import pyarrow as pa
import pyarrow.parquet
import pytest

from processes import running

MESSY = "Stock\n\nday;Unit  Price;name;ok;\n03/04/2025;1,5;a;true;\n13/04/2025;-200;\x1b[2J;false;\n;4;a;;\n;;;;\n"


def test_every_guess_and_each_column(orefold, tmp_path):
    (tmp_path / "t.csv").write_text(MESSY)
    status, output, _ = orefold("describe t.csv --decimal , --missing=-200 --json")
    found = json.loads(output)
    assert (status, found["rows"]) == (0, 3)
    for note, words in zip(
        found["notes"], ("';', with a header", "skipped 2 lines", "1 empty column", "1 row"), strict=True
    ):
        assert words in note
    assert [list(column.values()) for column in found["columns"]] == [
        ["day", "date", "%d/%m/%Y", 1, "2025-04-03", "2025-04-13", None, None, []],
        ["Unit  Price", "float", None, 1, 1.5, 4, 2.75, None, []],
        ["name", "text", None, 0, None, None, None, 2, [["a", 2], ["\x1b[2J", 1]]],
        ["ok", "boolean", None, 1, None, None, None, 2, [[False, 1], [True, 1]]],
    ]
    output = orefold("describe t.csv --decimal , --missing=-200")[1]
    assert all(words in output for words in ("3 rows in 4 columns", "date like %d/%m/%Y", "1.5 to 4, mean 2.75"))
    assert "\x1b" not in output


def test_values_that_look_alike_are_pointed_out(orefold, tmp_path):
    (tmp_path / "t.csv").write_text("town,n\nK\xf6ln,1\nKo\u0308ln,2\n")
    assert r"kept apart: 'K\xf6ln' and 'Ko\u0308ln'" in orefold("describe t.csv")[1]


def test_a_terminal_without_unicode(tmp_path):
    (tmp_path / "t.csv").write_text("town,n\nK\xf6ln,1\n")
    with running("describe", tmp_path / "t.csv", env=os.environ | {"PYTHONIOENCODING": "ascii"}) as process:
        assert r"K\xf6ln" in process.communicate()[0]


def test_the_types_of_parquet(orefold, tmp_path):
    columns = {
        "money": [decimal.Decimal("1.25"), None],
        "when": pa.array([datetime.datetime(2026, 1, 31, 10)] * 2, pa.timestamp("ms", "UTC")),
        "kind": pa.array(["a", "a"]).dictionary_encode(),
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "x": pa.array([float("inf"), float("nan")], pa.float32()),
        "lists": [[1], None],
        "wait": [datetime.timedelta(seconds=1)] * 2,
        "none": [None, None],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    described = json.loads(orefold("describe t.parquet --json")[1])["columns"]
    assert [(column["missing"], column["max"]) for column in described] == [
        (1, "1.25"),
        (0, "2026-01-31 10:00:00Z"),
        (0, None),
        (0, 2**64 - 1),
        (1, "inf"),
        (1, None),
        (0, None),
        (2, None),
    ]
    assert orefold("describe t.parquet")[0] == 0


def test_other_commands_show_their_guesses_unless_quiet(orefold, tmp_path):
    (tmp_path / "t.csv").write_text("Title\nx,kind\n" + "1,a\n" * 200 + "2.5,b\n,\n")
    errors = orefold("train bayes t.csv --target kind")[2]
    told = ("split at ','", "skipped 1 line", "'x' as integer; 'kind' as text", "need 'x' as float", "dropped 1 row")
    assert [errors.count(words) for words in told] == [1] * len(told)
    errors = orefold("train bayes t.csv --target kind --quiet")[2]
    assert [errors.count(words) for words in told] == [0, 1, 0, 0, 1]  # What is left out always shows.


@pytest.mark.parametrize(
    "command",
    [
        "kmeans a.csv -k 1 --columns 'UNIT price'",
        "kmeans a.csv b.csv -k 1 --exclude 'shop ,order'",
        "train tree a.csv --target shop --columns 'unit price' --test b.csv --types SHOP=text",
        "predict model.ofm b.csv --keep Shop",
        "neighbors a.csv -k 1 --columns order --queries b.csv",
        "rules a.csv --transaction ORDER --item shop --min-count 1",
        "cube build new.cube a.csv --dimensions shop,order --measures 'avg(unit price)' --rollups SHOP",
        "cube append old.cube b.csv",
    ],
)
def test_names_match_despite_case_and_spaces(orefold, tmp_path, command):
    (tmp_path / "a.csv").write_text("Shop,Unit  Price,Order\nx,1,1\ny,2,1\n")
    (tmp_path / "b.csv").write_text("ORDER,SHOP,unit price\n2,x,3\n")
    orefold("kmeans a.csv -k 1 --exclude Shop --model model.ofm")
    orefold("cube build old.cube a.csv --dimensions Shop --measures Order")
    status, _, errors = orefold(command)
    assert status == 0, errors
