"""Files as people really save them give the clean file's table, or a message with the cause and the option."""

import csv
import datetime
import gzip
import io
import json
import re
import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orefold as of
from orefold._text import file as text_file
from orefold._text.rows import Dialect, whole_rows

CLEAN = "town,size,price\nBonn,1,2.5\nUlm,30,1250.5\nBonn,4,-7\n"
TABLE = {"town": ["Bonn", "Ulm", "Bonn"], "size": [1, 30, 4], "price": [2.5, 1250.5, -7]}
DAYS = [datetime.date(2025, 4, 3), datetime.date(2025, 4, 13)]


@pytest.fixture(params=["whole", "in small blocks"])
def read(request, tmp_path, monkeypatch):
    """Gives the columns. What it was told is in `read.notes`."""
    if request.param != "whole":
        monkeypatch.setattr(
            text_file.TextFile, "_block_size_and_threads", lambda self, _: (self.content.size // 9 + 7, 3)
        )

    def columns(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True, action="always") as told:
            table = of.scan(tmp_path / name, **options).to_arrow()
        columns.notes = " ".join(str(note.message) for note in told)
        return table.to_pydict()

    return columns


def quoted(text, between=","):
    return "".join(between.join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(",", mark) for mark in (",", ";", "\t", "|", " ", "    ", ", ", " ; ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\n  \n", " \n")),
        *(quoted(CLEAN, between) for between in (",", ", ", "  ")),
        "  " + CLEAN.replace(",", "  ").replace("\n", "  \r\n  "),
        "\ufeff" + CLEAN,
        "sep=:\n" + CLEAN.replace(",", ":"),
        '\ufeff"sep=;"\r\n' + CLEAN.replace(",", ";"),
        CLEAN.replace("price", "price,"),
    ],
)
def test_other_forms_of_the_clean_file(read, text):
    assert read(text) == TABLE
    assert read.notes == ""


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Sales\n" + CLEAN, "skipped 1 line above the table, from 'Sales'"),
        ("Sales, by town\n\n" + CLEAN, "skipped 2 lines"),
        ("Sales, by town\n" + CLEAN.replace(",", ";"), "skipped 1 line"),
        ("My data\n" + CLEAN.replace(",", " "), "skipped 1 line"),
        ("Sales,,\n,,\nSource:,,\n" + CLEAN, "skipped 3 lines"),
        (CLEAN + ",,\n" * 2, "dropped 2 rows in which every cell is empty"),
        (CLEAN.replace("\nUlm", '\n"", ,""\n,\nUlm'), "dropped 2 rows"),
        (CLEAN.replace("\n", ",,\n"), "dropped 2 empty columns"),
        (CLEAN.replace("\n", ",\n").replace("price,", "price"), "dropped 1 empty column"),
    ],
)
def test_what_is_left_out_is_told(read, text, note):
    assert read(text) == TABLE
    assert note in read.notes


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b,c\n1,2,3\n" + CLEAN, {"skip": 2}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace("1250.5", '"1,250.50"'), {"thousands": ","}),
        (
            CLEAN.replace(",", ";").replace("1250.5", "1.250,5").replace("2.5", "2,5"),
            {"decimal": ",", "thousands": "."},
        ),
        (CLEAN.replace("1250", "1\u00a0250"), {"thousands": " "}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.partition("\n")[2], {"names": list(TABLE)}),
        (CLEAN.upper().partition("\n")[0] + "\n" + CLEAN.partition("\n")[2], {"names": list(TABLE)}),
    ],
)
def test_forms_that_need_an_option(read, text, options):
    assert read(text, **options) == TABLE


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("n\n" + "1\n" * 100_000 + "1.7\n", {}, [1] * 100_000 + [1.7]),
        ("n\n" + "501\n" * 200 + "00501\n", {}, ["501"] * 200 + ["00501"]),
        ("n,m\n" + "5.5,1\n" * 200 + " +4930123456,1\n", {}, ["5.5"] * 200 + ["+4930123456"]),
        ("n\n" + "0.5\n" * 200 + "12345678901234567\n", {}, ["0.5"] * 200 + ["12345678901234567"]),
        ("n,m\n" + ",1\n" * 200 + "7,1\n", {}, [None] * 200 + [7]),
        ("39, State-gov\n?, ?\n", {"missing": "?", "columns": "c2"}, ["State-gov", None]),
        ("n;m\n1;1\n-200,0;1\n-200;1\n", {"decimal": ",", "missing": -200}, [1, None, None]),
        ("n;m\n1,5;1\n-200,0;1\n-200;1\n", {"decimal": ",", "missing": "-200,00"}, [1.5, None, None]),
        ("n\n1\nNA\nn/a\n", {}, [1, None, None]),
        ("n\nDE\nNA\n", {}, ["DE", "NA"]),
        ('n\n1\n""\n', {}, [1, None]),
        ("n\n1,5\n2,25\n", {"decimal": ","}, [1.5, 2.25]),
        ("n\n12 kg\n", {"types": {"N ": "text"}}, ["12 kg"]),
        ("n\nNew York\nParis\nRio de Janeiro\n", {}, ["New York", "Paris", "Rio de Janeiro"]),
        ("n\nK\xf6ln\n".encode("cp1252"), {"encoding": "cp1252"}, ["K\xf6ln"]),
        ("a,x\nb,x\na,y\n", {}, ["a", "b", "a"]),
        ("|1x3 Cross validator\n1, a, 2\n3, b, 4\n", {}, [1, 3]),
        ("n,m\n03/04/2025,1\n13/04/2025,1\n", {}, DAYS),
        ("n,m\n4/3/2025,1\n4/13/2025,1\n", {}, DAYS),
        ("n,m\n" + "03.04.2025,1\n" * 300 + "13.04.2025,1\n", {}, DAYS[:1] * 300 + DAYS[1:]),
        ("n,m\n2025/04/03,1\n2025/04/13,1\n", {}, DAYS),
        ("n,m\n3 Apr 2025,1\n13 Apr 2025,1\n", {}, DAYS),
        ("n,m\n03/04/2025,1\n", {"date_format": "%d/%m/%Y"}, DAYS[:1]),
        ("n,m\n20250403,202511\n", {"date_format": "%Y%m%d"}, DAYS[:1]),
        ("n,m\n4/13/2025 1:05 PM,1\n", {}, [datetime.datetime(2025, 4, 13, 13, 5)]),
        ("n,m\n03/04/2025 10:30,1\n", {"date_format": "%d/%m/%Y"}, [datetime.datetime(2025, 4, 3, 10, 30)]),
        ("2025-04-03,x\n2025-04-13,y\n", {}, DAYS),
        (
            "n,m\n13/04/2025,1\n3/4/2025 1:00:05,1\n",
            {},
            [datetime.datetime(2025, 4, 13), datetime.datetime(2025, 4, 3, 1, 0, 5)],
        ),
        ("n,m\n25/04/03,1\n", {"date_format": "%y/%m/%d"}, DAYS[:1]),
        ("country,2019,2020\nFR,1.5,2.5\n", {}, ["FR"]),
        ("FR,2019,2020\nDE,2018,2021\n", {}, ["FR", "DE"]),
        (",0,1\n0,1.5,2.5\n", {"columns": "1"}, [2.5]),
        ("1,Toy Story,Animation|Comedy\n2,Jumanji,Adventure|Fantasy\n", {}, [1, 2]),
        ("1,5 2,5\n3,5 4,5\n", {"decimal": ","}, [1.5, 3.5]),
        ("Full name\nAnn Lee\nBob Ray\n", {}, ["Ann Lee", "Bob Ray"]),
        ("n,m\n?,1\n-,1\n", {}, ["?", "-"]),
    ],
    ids=lambda value: repr(value[:24]) if isinstance(value, str) else "",
)
def test_values(read, text, options, expected):
    assert next(iter(read(text, **options).values())) == expected


LONG = "a,b\n" + "1,2\n" * 300


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n", {}, "line 4: there are 3 fields, but the table has 2"),
        ('a,b\r\n\r\n"x\r\ny",2\r\n\r\nz\r\n', {}, "line 6: there is 1 field"),
        ("Title\n\n" + LONG + "\n1,#DIV/0!\n", {}, "line 305, column 'b': '#DIV/0!' is not a number.*--missing"),
        (LONG + '3,"4\n' + "5,6\n" * 9, {}, "line 302: a quote is never closed"),
        (LONG + '1,"1250,50"\n', {}, "line 302, column 'b': '1250,50' .* ',' as the decimal mark .--decimal"),
        (LONG + '1,"1,250.50"\n', {}, "'1,250.50' .* ',' as the mark of thousands .--thousands"),
        (LONG + '1,"1,25"\n', {"thousands": ","}, "'1,25' is not"),
        ("a;b\n1;1,5\n1;1.250\n1;2\n", {"decimal": ","}, "line 3, column 'b': '1.250' .*--thousands"),
        ("a;b\n1.5;1,5\n2;3\n", {}, "line 2, column 'b': '1,5' .*--decimal"),
        ('a,b\n1,"1,5"\n2,3\n', {}, "line 2, column 'b': '1,5' .*--decimal"),
        ("a;b\n1;1,500\n", {}, "--thousands.* or as the decimal mark"),
        ("a,b\n1,12 kg\n2,13 kg\n", {}, "line 2, column 'b': '12 kg' .*--types"),
        ("a,b\n" + "1,03/04/2025\n" * 300, {}, "column 'b': no row tells .* '%d/%m/%Y' or '%m/%d/%Y' .*--date-format"),
        ("a,b\n1,13/04/2025\n1,14/04/2025\n1,31/02/2025\n", {}, "line 4, column 'b': '31/02/2025' .*--date-format"),
        (LONG.replace("\n", ",\n") + "1,2,3\n", {}, "line 302: field 3 has a value.*--names"),
        (b"a,b\n" + b"1,x\n" * 300 + b"1,K\xf6ln\n", {}, "line 302 is not UTF-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "not UTF-8 text.*--encoding"),
        (b"a\n\x81\n", {"encoding": "cp1252"}, "does not have the encoding that was given"),
        (LONG + "1," + "x" * (1 << 25), {}, "line 302: a row is longer than 16 MiB"),
        ('a,b,c\n1,"Weird Al,3\n2,b,4\n3,12" single,5\n4,d,6\n', {}, "line 2: a quote opens a value that ends within"),
        ("a,b\n" + "1,#DIV/0!\n" * 60 + "1,2.5\n" * 500, {}, "line 2, column 'b': '#DIV/0!'"),
        ("1,?,3\n4,5,6\n7,8,9\n", {}, r"line 1, column 'c2': '\?'.*--missing"),
        ("Sales, 2025\nregion,amount\nN,3\n" + "S,4\n" * 99, {}, "line 2.*--header or --skip"),
        ("a,b\n1,24/01/15\n1,24/01/31\n", {}, "does not tell which number is the year"),
        ("a,b\n1,13/04/2025\n", {"date_format": "%m/%d/%Y"}, "does not fit '%m/%d/%Y'"),
        (b"PK\x03\x04\x14\x00", {}, "cannot be read as a workbook"),
        (CLEAN, {"skip": 9}, "empty after its first 9 lines"),
        (CLEAN, {"skip": -1}, "skip must be"),
        (CLEAN, {"decimal": "x"}, "decimal must be"),
        (CLEAN, {"thousands": "."}, "cannot mark both"),
        (CLEAN, {"encoding": "rot13"}, "no encoding"),
        (CLEAN, {"date_format": "dd/mm/yyyy"}, "date_format must be"),
    ],
    ids=lambda value: repr(value[:24]) if isinstance(value, str) else "",
)
def test_errors_name_the_place_and_the_option(read, text, options, words):
    with pytest.raises(ValueError, match=words):
        read(text, **options)


def test_much_text_among_numbers_is_text_and_is_told(read):
    tickets = ["A/5 21171", "113803", "PC 17599", "373450", "330877", "PP 9549", "17463"]
    assert read("ticket,n\n" + "".join(f"{ticket},1\n" for ticket in tickets))["ticket"] == tickets
    assert "'ticket' is text, as it has 'A/5 21171' among numbers" in read.notes


def test_a_row_of_totals_is_pointed_out(read):
    assert read(CLEAN + "Total,35,1246\n")["town"][-1] == "Total"
    assert "seems to hold totals" in read.notes


def test_a_corrupt_archive_is_an_error(read):
    packed = bytearray(gzip.compress(LONG.encode()))
    packed[-6] ^= 1  # In the checksum.
    with pytest.raises(ValueError, match="cannot be read"):
        read(bytes(packed), "data.csv.GZ")


def test_another_file_may_settle_the_order_of_dates_and_spell_names_otherwise(tmp_path):
    (tmp_path / "1.csv").write_text("day,n\n03/04/2025,1\n")
    (tmp_path / "2.csv").write_text("N;Day \n2;13/04/2025\n")
    pyarrow.feather.write_feather(pa.table({"DAY": DAYS[:1], "n": [3]}), tmp_path / "3.arrow")
    assert of.scan(tmp_path / "*").to_arrow().to_pydict() == {"day": [*DAYS, DAYS[0]], "n": [1, 2, 3]}


def test_several_files_that_disagree(tmp_path):
    def scan(*texts, **options):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.csv").write_text(text)
        return of.scan(tmp_path / "*", **options).to_arrow().to_pydict()

    with pytest.raises(ValueError, match="dates are like %m/%d/%Y, but others are like %d/%m/%Y"):
        scan("d,n\n13/04/2025,1\n", "d,n\n04/14/2025,1\n")
    assert scan("a,b\n1,2\n", "b,a\n4,3\n", names=["x", "y"]) == {"x": [1, 3], "y": [2, 4]}
    with pytest.warns(UserWarning, match="are not read, such as 'c'"):
        scan("a,b\n1,2\n", "a,b,c\n1,2,3\n")
    with pytest.warns(UserWarning, match="1.csv: took its first row for a header"):
        scan("1,2\n", "cy,bern\ndi,rome\n", names=["x", "y"], types={"x": "text", "y": "text"})


def test_a_key_with_plain_values_and_objects_is_text(read):
    assert read(lines_of([{"u": "bob"}, {"u": {"n": 1}}]), "log.jsonl") == {"u": ["bob", '{"n": 1}']}
    assert read.notes == ""


def test_names_that_differ_only_in_case_are_not_confused(read):
    assert read("ab,AB\n1,2\n", columns=["AB"]) == {"AB": [2]}
    with pytest.raises(ValueError, match="no column 'Ab'"):
        read("ab,AB\n1,2\n", columns=["Ab"])


@settings(max_examples=150)
@given(st.lists(st.lists(st.text('x,"\n\r', max_size=5), min_size=2, max_size=2), max_size=12), st.booleans())
def test_quotes_are_read_as_python_reads_them(read, rows, quotes_all):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL).writerows([["a", "b"], *rows])
    content = text.getvalue() + '5" nail,x\n'
    expected = [[cell or None for cell in row] for row in csv.reader(io.StringIO(content, newline="")) if any(row)]
    columns = read(content, delimiter=",", header=True, skip=0, types={"a": "text", "b": "text"})
    assert list(map(list, zip(*columns.values(), strict=True))) == expected[1:]


@pytest.mark.parametrize("form", ["file", "compressed file", "stream"])
def test_arrow_files(tmp_path, form):
    table = pa.table(
        {"town": pa.array(TABLE["town"]).dictionary_encode(), "size": TABLE["size"], "price": TABLE["price"]}
    )
    options = pa.ipc.IpcWriteOptions(compression="zstd" if "compressed" in form else None)
    with (pa.ipc.new_stream if form == "stream" else pa.ipc.new_file)(
        tmp_path / "t.arrow", table.schema, options=options
    ) as file:
        file.write_table(table, max_chunksize=1)
    scan = of.scan(tmp_path / "t.arrow", ["price", "town"])
    assert scan.to_arrow().equals(table.select(["price", "town"]))
    assert pa.concat_tables(scan._piece(number, 2).to_arrow() for number in range(2)).equals(scan.to_arrow())
    assert of.KMeans(1).fit(of.scan(tmp_path / "t.arrow", ["size"])).cluster_centers_[0, 0] == 35 / 3


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("name", ["log.jsonl", "log.txt", "log.ndjson.gz"])
def test_json_lines(read, name):
    record = {"at": "2025-04-03T10:00:00Z", "code": "200", "n": 1, "ok": True, "user": {"zip": "00501"}, "tags": ["a"]}
    record["parts"] = [{"n": 1.5}]
    text = "\ufeff" + lines_of([record] * 150) + "\r\n" + lines_of([{"n": 1.7, "code": 404, "user": None, "late": 1}])
    columns = read(gzip.compress(text.encode()) if name.endswith("gz") else text, name)
    first = [datetime.datetime(2025, 4, 3, 10, tzinfo=datetime.UTC), 200, 1, True, "00501", ["a"], '[{"n": 1.5}]']
    last = [None, 404, 1.7, None, None, None, None]
    assert list(columns) == ["at", "code", "n", "ok", "user.zip", "tags", "parts"]
    assert list(columns.values()) == [[usual] * 150 + [odd] for usual, odd in zip(first, last, strict=True)]
    assert "such as 'late', are not read" in read.notes
    assert read(text, "log.jsonl", names=["late"]) == {"late": [None] * 150 + [1]}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"n": 1', "line 201: it is not JSON"),
        ("null", "line 201: it is not an object"),
        (" null", "line 201: it is not an object"),
        ("[1]", "line 201: it is not an object"),
        ('{"n": "many"}', "line 201, column 'n': 'many' is not a number"),
        ('{"n": {"m": 1}}', "line 201, column 'n'"),
        ('{"n": 1, "s": "\\ud800"}', "line 201 is not UTF-8"),
        ('{"n":' * 100_000 + "1" + "}" * 100_000, "line 201: it nests more than 32 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_lines(read, line, words):
    with pytest.raises(ValueError, match=words):
        read(lines_of([{"n": 1, "s": "x"}] * 200) + line + "\n" + lines_of([{"n": 1}]), "log.jsonl")


def test_json_lines_as_baskets_and_as_features(tmp_path):
    (tmp_path / "b.jsonl").write_text(lines_of([{"items": [1, 2], "x": 1}, {"items": [2], "x": 4}]))
    assert of.frequent_itemsets(tmp_path / "b.jsonl", min_count=2)["items"].to_pylist() == [[2]]
    assert of.KMeans(1).fit(of.scan(tmp_path / "b.jsonl", ["x"])).cluster_centers_[0, 0] == 2.5


@pytest.mark.filterwarnings("ignore:.*among numbers")
def test_csv_spectrum(public_data):
    files = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(files) == 11
    for path in files:
        expected = json.loads((path.parents[1] / "json" / path.with_suffix(".json").name).read_text())
        rows = of.scan(path).to_arrow().to_pylist()
        assert [{name: str(value or "") for name, value in row.items()} for row in rows] == expected, path


NAMELESS = {"header": None}
PADDED = {"header": None, "skipinitialspace": True, "na_values": "?"}


@pytest.mark.filterwarnings("ignore:.*(dropped|skipped)")
@pytest.mark.parametrize(
    ("name", "ours", "for_pandas"),
    [
        ("itemsets/BreadBasket_DMS.csv.gz", {}, {}),
        ("kdd/KDDTrain+_20Percent.txt.gz", {}, NAMELESS),
        ("kdd/KDDTest+.txt.gz", {}, NAMELESS),
        ("kdd/field_names.csv", {}, NAMELESS),
        ("kdd/label_groups.csv", {}, NAMELESS),
        ("uci/adult.data.gz", {"missing": "?"}, PADDED),
        ("uci/adult.test.gz", {"missing": "?"}, PADDED | {"skiprows": 1}),
        ("uci/mushrooms.csv.gz", {"missing": "?"}, {"na_values": "?"}),
        ("uci/winequality-red.csv", {}, {"sep": ";"}),
        (
            "uci/AirQualityUCI.csv.gz",
            {"decimal": ",", "missing": -200},
            {"sep": ";", "decimal": ",", "na_values": [-200, "-200,0"], "usecols": range(15), "nrows": 9357},
        ),
        ("uci/penguins.csv", {"missing": "NA"}, {}),
        ("uci/old_faithful_geyser.csv", {}, {}),
        ("clustering/s1.data.gz", {}, NAMELESS | {"sep": r"\s+"}),
        ("clustering/a3.data.gz", {}, NAMELESS | {"sep": r"\s+"}),
        ("clustering/a3.labels0.gz", {}, NAMELESS),
        ("cubes/flights.csv.gz", {"missing": "NA"}, {}),
        ("cubes/diamonds.csv.gz", {}, {}),
    ],
)
def test_public_tables(public_data, name, ours, for_pandas):
    table = of.scan(public_data / name, **ours).to_arrow().to_pandas()
    expected = pd.read_csv(public_data / name, **for_pandas)
    if "header" in for_pandas:
        expected.columns = [f"c{number + 1}" for number in expected.columns]
    if "Date" in expected:
        expected["Date"] = pd.to_datetime(expected["Date"], format="%d/%m/%Y" if "Air" in name else "%Y-%m-%d").dt.date
    if "Item" in expected:
        expected["Item"] = expected["Item"].str.strip()
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_exact=True)


@settings(max_examples=400)
@given(st.text('x,"\n\r', max_size=30))
def test_a_block_is_cut_after_its_last_whole_row(text):
    field = r'(?:"(?:[^"]|"")*+"|(?!"))[^,\r\n]*+'
    whole = re.match(rf"(?:{field}(?:,{field})*+[\r\n])*", text.removesuffix("\r"))
    assert whole_rows(text.encode(), Dialect(",")) == whole.end()


@pytest.mark.parametrize("code", ["007", '"0x1F"', " +4930123456", "-1234567890123456"])
def test_a_code_is_seen_wherever_it_lies_in_a_block(tmp_path, code):
    for shift in range(0, 70, 3):
        (tmp_path / "t.csv").write_text("n,s\n" + "0.5,x\n" * 110 + f"1,{'x' * shift}\n{code},x\n")
        with pytest.warns(UserWarning, match="among numbers"):
            assert of.scan(tmp_path / "t.csv").to_arrow()["n"][-1].as_py() == code.strip(' "')


@pytest.mark.parametrize("code", ["0xFF", "0XA", '"0xFFFFFFFFFFFFFFFF"'])
@pytest.mark.parametrize("rows_before", [2, 300])
def test_a_hexadecimal_is_no_integer(read, code, rows_before):
    assert read("n,s\n" + "1,x\n" * rows_before + f"{code},x\n")["n"][-2:] == ["1", code.strip('"')]


@pytest.mark.parametrize(("number", "rows_before"), [("2.5", 20), ("2.5", 300), ("2", 300)])
def test_a_code_that_makes_numbers_text_is_named(read, number, rows_before):
    assert read("n,s\n" + f"{number},x\n" * rows_before + "007,x\n")["n"][-1] == "007"
    assert "column 'n' is text, as it has '007' among numbers" in read.notes


def test_bare_numbers_of_json_are_free_of_decimal_marks(read):
    text = '{"x": 1.234}\n{"x": "1.234,5"}\n{"x": 2.5e3}\n'
    assert read(text, "data.jsonl", decimal=",", thousands=".") == {"x": [1.234, 1234.5, 2500]}


def test_the_index_that_pandas_writes_is_pointed_out(read):
    text = pd.DataFrame(TABLE).to_csv()
    index = next(iter(read(text)))
    assert f"nameless first column as {index!r}" in read.notes
    assert read(text, exclude=[index]) == TABLE
    assert read.notes == ""
