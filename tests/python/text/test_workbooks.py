"""Workbooks in and out, against openpyxl, which neither direction uses."""

import datetime
import decimal

import pyarrow as pa
import pytest

import orefold as of
from orefold._cli.output import write_table

openpyxl = pytest.importorskip("openpyxl")

NOON = datetime.datetime(2026, 1, 31, 12, 30, 5)
ROWS = [
    ["zip", "note", "units", "price", "day", "at", "paid"],
    ["00501", 'two\nlines, "quoted"', 3, 0.1 + 0.2, NOON.date(), NOON, True],
    ["10001", None, -4, 2, NOON.date(), datetime.datetime(2026, 2, 1), False],
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.filterwarnings("ignore:.*above the table")
@pytest.mark.parametrize("above", [[], [[], ["Sales report"], []]])
@pytest.mark.parametrize("indent", [0, 2])
def test_a_sheet_gives_its_cells(tmp_path, above, indent):
    path = workbook(tmp_path / "sales.xlsx", Sales=[[None] * indent + row for row in above + ROWS])
    expected = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
    expected[0]["price"] = pytest.approx(0.1 + 0.2, rel=1e-15)  # openpyxl writes 16 digits.
    found = of.scan(path).to_arrow()
    assert found.to_pylist() == expected
    assert found.schema.field("units").type == pa.int64()


def test_a_sheet_is_chosen_by_name_or_position(tmp_path):
    path = workbook(tmp_path / "years", Empty=[], First=[["n"], [1]], **{"2025": [["n"], [2]]})
    with pytest.warns(UserWarning, match="read the sheet 'First', and not '2025'"):
        assert of.scan(path).to_arrow().to_pydict() == {"n": [1]}
    for sheet, value in (("first", 1), (1, 1), ("1", 1), ("2025", 2), (2, 2)):
        assert of.scan(path, sheet=sheet).to_arrow().to_pydict() == {"n": [value]}
    with pytest.raises(ValueError, match=r"has no sheet 'Last'\. It has 'Empty', 'First', '2025'"):
        of.scan(path, sheet="Last").to_arrow()
    with pytest.raises(ValueError, match="sheet is for workbooks"):
        of.scan(__file__, sheet="First")


def test_an_error_names_the_row_of_the_sheet(tmp_path):
    rows = [[], ["a\nwrapped\nname", "n"], *[["x\ny", 1]] * 5000, ["z", "many"]]
    with pytest.raises(ValueError, match=r"bad\.xlsx, row 5003, column 'n': 'many'"):
        of.scan(workbook(tmp_path / "bad.xlsx", Data=rows)).to_arrow()


def test_a_cube_tells_sheets_apart_and_doubles_no_row(tmp_path):
    sheets = {"Jan": [["k", "n"], ["a", 1]], "Feb": [["k", "n"], ["a", 20.5]]}
    path = workbook(tmp_path / "sales.xlsx", **sheets)
    cube = of.Cube.build(of.scan(path, sheet="Jan"), ["k"], ["n"])
    assert cube.append(of.scan(path, sheet="Feb"))
    with pytest.warns(UserWarning, match="is skipped"):
        assert not cube.append(path)
    sheets["Jan"].append(["b", 300])
    with pytest.raises(ValueError, match="cannot tell which of its rows are new"):
        cube.append(workbook(path, **sheets))
    (later := tmp_path / "later.csv").write_text("k,n\na,4000\n")
    cube.append(later)
    assert cube.sql("SELECT sum(n) FROM facts")[0].to_pylist() == [4021.5]


def test_a_workbook_may_follow_text_with_other_marks(tmp_path):
    (first := tmp_path / "first.csv").write_bytes("k;n\né;1.000,5\n".encode("cp1252"))
    cube = of.Cube.build(of.scan(first, decimal=",", thousands=".", encoding="cp1252"), ["k"], ["n"])
    cube.append(workbook(tmp_path / "later.xlsx", Data=[["k", "n"], ["é", 1.125]]))
    assert cube.sql("SELECT k, sum(n) AS n FROM facts GROUP BY k").to_pylist() == [{"k": "é", "n": 1001.625}]


def test_each_row_may_be_a_basket(tmp_path):
    path = workbook(tmp_path / "baskets.xlsx", Data=[["tea, green", "jam"], ["jam"], ["jam", "tea, green", "rye"]])
    found = of.frequent_itemsets(of.baskets(path, format="lists"), min_count=2)
    assert sorted(map(sorted, found[0].to_pylist())) == [["jam"], ["jam", "tea, green"], ["tea, green"]]


def test_a_sheet_that_is_too_large_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="limit"):
        of.scan(tmp_path / "far.xlsx").to_arrow()


def test_a_written_workbook_changes_no_value_and_runs_no_text(tmp_path):
    texts = ["=1+1", "http://example.com", "<r><t>x</t></r>", "007", " a\n_x0041_"]
    columns = {
        "=name": texts,
        "id": [1, -(10**15) + 1, 2**60 + 1, None, 0],
        "x": [0.5, float("inf"), float("nan"), None, 1e300],
        "amount": [decimal.Decimal(text) for text in ("1.25", "12345678901234567.25", "0", "0", "-3")],
        "day": [NOON.date(), datetime.date(1850, 1, 1), None, None, None],
        "at": pa.array([NOON] * 5, pa.timestamp("ns", "Asia/Kolkata")),
        "paid": [True, False, None, True, True],
    }
    write_table(tmp_path / "out.xlsx", pa.table(columns))
    cells = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_cols())
    assert not [cell for column in cells for cell in column if cell.data_type == "f" or cell.hyperlink]
    found = {column[0].value: [cell.value for cell in column[1:]] for column in cells}
    assert of.scan(tmp_path / "out.xlsx", ["=name"]).to_arrow()[0].to_pylist() == [text.strip(" ") for text in texts]
    assert found | {"=name": texts} == columns | {
        "id": [1, -(10**15) + 1, str(2**60 + 1), None, 0],
        "x": [0.5, "inf", "nan", None, 1e300],
        "amount": [1.25, "12345678901234567.25", 0, 0, -3],
        "day": [datetime.datetime(2026, 1, 31), "1850-01-01", None, None, None],
        "at": [NOON + datetime.timedelta(hours=5.5)] * 5,
    }


@pytest.mark.parametrize("column", [pa.nulls(1 << 20), pa.array(["x" * 40_000])])
def test_what_no_sheet_can_hold_is_refused(tmp_path, column):
    with pytest.raises(ValueError, match=r"Write \.csv or \.parquet"):
        write_table(tmp_path / "out.xlsx", pa.table({"a": column}))
    assert not list(tmp_path.iterdir())


def test_commands_write_workbooks(orefold, tmp_path):
    workbook(tmp_path / "shop.xlsx", Data=[["order", "item"], *[[n // 2, ["tea", "jam"][n % 2]] for n in range(8)]])
    assert orefold("rules shop.xlsx --transaction order --item item --min-count 2 -o rules.xlsx")[0] == 0
    assert orefold("cube build shop shop.xlsx --dimensions item")[0] == 0
    assert orefold("cube query shop 'SELECT item, count(*) n FROM facts GROUP BY 1 ORDER BY 1' -o n.xlsx")[0] == 0
    assert list(openpyxl.load_workbook("n.xlsx").active.values) == [("item", "n"), ("jam", 4), ("tea", 4)]
    assert {row[:2] for row in list(openpyxl.load_workbook("rules.xlsx").active.values)[1:]} == {
        ('["tea"]', '["jam"]'),
        ('["jam"]', '["tea"]'),
    }
