"""Text as programs export it gives the values that were meant, or a message that names the cause."""

import datetime
import json
import warnings
import zipfile

import numpy as np
import pytest

import orefold as of


def written(folder, text, name="data.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def read(path, **options):
    """Returns the columns, and the notes as one text."""
    with warnings.catch_warnings(record=True, action="always") as notes:
        return of.scan(path, **options).to_arrow().to_pydict(), " ".join(str(note.message) for note in notes)


TEN = datetime.datetime(2025, 1, 14, 10, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("a;b\n2.150;19,5\n870;3,25\n", {"a": [2150, 870], "b": [19.5, 3.25]}, ""),
        ("a;b\nx;1.250,50\ny;99,9\n", {"a": ["x", "y"], "b": [1250.5, 99.9]}, ""),
        ("a;b\nx;1.250\ny;2.400\n", {"a": ["x", "y"], "b": [1.25, 2.4]}, "--decimal"),
        ('a,b\nx,"$1,200.50"\ny,-$5.25\nz,($4.75)\n', {"a": ["x", "y", "z"], "b": [1200.5, -5.25, -4.75]}, ""),
        ("t,n\n2025-01-14 05:00:00 -0500,1\n2025-01-14 10:00:00 UTC,2\n", {"t": [TEN, TEN], "n": [1, 2]}, ""),
        ("a,b\nx,y\nz,w\na,b\nv,u\n", {"a": ["x", "z", "v"], "b": ["y", "w", "u"]}, "repeat its header"),
        ("a,n\nx,1\n\ufeffa,n\nv,2\n", {"a": ["x", "v"], "n": [1, 2]}, "repeat its header"),
        ("0,1,2\n1.5,2.5,3\n4.5,5.5,6\n", {"0": [1.5, 4.5], "1": [2.5, 5.5], "2": [3, 6]}, "counts from 0"),
        (
            '"Source","Us",\n\n"Land","To","2020","2021",\n"A","B","1","2",\n',
            {"Land": ["A"], "To": ["B"], "2020": [1], "2021": [2]},
            "above",
        ),
        ("a,b,n\nx,y,1\nz,w,2\n\nThis is no statement.\n", {"a": ["x", "z"], "b": ["y", "w"], "n": [1, 2]}, "below"),
        ("tail,delay\nN1,5\nNA,NA\n", {"tail": ["N1", "NA"], "delay": [5, None]}, "--missing"),
        ("code\n" + "700001\n" * 200 + "R700020\n", {"code": ["700001"] * 200 + ["R700020"]}, "'R700020'"),
    ],
    ids=lambda value: repr(value[:20]) if isinstance(value, str) else "",
)
def test_values_are_what_was_meant(tmp_path, text, expected, note):
    found, notes = read(written(tmp_path, text))
    assert found == expected
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('item\tsold\na\t1\n"b\t2\nc\t3\nd"\t4\n', "line 3: a quote opens"),
        ('item,n\n"27\\" screen",1\n', "line 2: .* a backslash escapes nothing"),
        ("a,b\nx,$5\ny,€6\n", "line 3.*currency"),
        ("1 3:0.5 7:1\n-1 2:4\n", "SVMlight"),
        ("% walk\n@relation walk\n@attribute x numeric\n@data\n1\n", "ARFF"),
        ("<!DOCTYPE html>\n<title>Log in</title>\n", "is a web page"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4.*--on-bad-lines"),
        (b"SQLite format 3\0" + bytes(99), "SQLite"),
        (b"\x1f\x8b\x08\x00\x00\x00", "is compressed"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_what_cannot_be_read_is_named(tmp_path, text, words):
    with pytest.raises(ValueError, match=words):
        read(written(tmp_path, text))


@pytest.mark.filterwarnings("ignore:.*only 'NA'")
@pytest.mark.parametrize("order", [1, -1])
def test_namibia_is_a_member_whichever_file_comes_first(tmp_path, order):
    paths = [written(tmp_path, "land,n\nNA,1\nNA,2\n", "a.csv"), written(tmp_path, "land,n\nDE,5\nNA,7\n", "b.csv")][
        ::order
    ]
    appended = of.Cube.build(paths[0], ["land"], ["n"])
    appended.append(paths[1])
    for cube in (appended, of.Cube.build(paths, ["land"], ["n"])):
        assert cube.sql("SELECT sum(n) FROM facts WHERE land = 'NA'")[0].to_pylist() == [10]


@pytest.mark.filterwarnings("ignore:.*among numbers")
@pytest.mark.parametrize("values", [["", " x", "x", None], ["1.1", "1.10", "1.2", "1.20"]])
def test_json_strings_stay_apart(tmp_path, values):
    path = written(tmp_path, "".join(json.dumps({"k": value, "n": 1}) + "\n" for value in values), "k.jsonl")
    assert of.Cube.build(path, ["k"]).sql("SELECT k FROM facts GROUP BY k ORDER BY k")[0].to_pylist() == values


RECORDS = [{"id": n, "user": {"name": f'a "],\n{n}'}, "x": n / 8 if n % 5 else None} for n in range(9000)]
COLUMNS = {
    "id": list(range(9000)),
    "user.name": [row["user"]["name"] for row in RECORDS],
    "x": [row["x"] for row in RECORDS],
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["rows.json", "rows.txt"])
def test_a_json_array_has_a_row_for_each_object(tmp_path, indent, name):
    path = written(tmp_path, json.dumps(RECORDS, indent=indent), name)
    assert read(path) == (COLUMNS, "")
    cube = of.Cube.build(path, ["id"])
    with pytest.warns(UserWarning, match="is skipped"):
        assert not cube.append(path)
    assert cube.info()["rows"] == 9000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[{"a": 1},\n{"a": 2}', "line 2: it is not a whole JSON array"),
        ('[{"a": 1}] [{"a": 2}]', "goes on after"),
        ('[{"a": 1}, 7]', "element 2: it is not an object"),
        ("[]", "is empty"),
        ('[{"a": ' + "[" * 99_999, "too deep|not a whole"),
    ],
    ids=lambda value: value[:12],
)
def test_a_damaged_json_array_is_named(tmp_path, text, words):
    with pytest.raises(ValueError, match=words):
        read(written(tmp_path, text, "rows.json"))


def test_a_zip_file_of_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "sales.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("README.txt", "__MACOSX/._sales.csv"):
            archive.writestr(name, "no table")
        archive.writestr("data/sales.csv", text := "k,n\na,1\nb,2\n")
    assert read(path) == ({"k": ["a", "b"], "n": [1, 2]}, "")
    cube = of.Cube.build(path, ["k"])
    with pytest.warns(UserWarning, match="is skipped"):
        assert not cube.append(written(tmp_path, text))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("returns.csv", text)
    with pytest.raises(ValueError, match=r"'data/sales\.csv', 'returns\.csv'"):
        read(path)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_bad_lines_are_skipped_alike_whatever_is_read(tmp_path, form, threads):
    line = (
        (lambda n, x: f"{n},k{n % 3},{x}")
        if form == "csv"
        else lambda n, x: json.dumps({"n": n, "k": f"k{n % 3}", "x": x})
    )
    lines = [line(n, n / 4).encode() for n in range(60_000)]
    bad = {500: b"1,2", 20_000: line(20_000, "lots").encode(), 40_000: b"\xff,k0,1", 59_999: b'7,"k1,2'}
    for at, text in bad.items():
        lines[at] = text
    path = written(tmp_path, b"\n".join([b"n,k,x"] * (form == "csv") + lines) + b"\n", f"rows.{form}")
    kept = [n for n in range(60_000) if n not in bad]
    with of.config(threads=threads):
        found, notes = read(path, on_bad_lines="skip")
        assert found["n"] == read(path, columns=["n"], on_bad_lines="skip")[0]["n"] == kept
    np.testing.assert_array_equal(found["x"], np.array(kept) / 4)
    assert f"Skipped 4 bad lines, from {path}, line {502 if form == 'csv' else 501}" in notes


@pytest.mark.filterwarnings("ignore:.*(header|counts from 0)")
@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        ("order,item\nA1,tea\nA1,jam\norder,item\nB1,tea\n", {"transaction": "order", "item": "item"}, 2),
        ("0,1,2\ntea,jam,\ntea,,\nrye,jam,tea\n", {}, 3),
    ],
)
def test_a_header_is_no_basket(tmp_path, text, options, baskets):
    found = of.frequent_itemsets(of.baskets(written(tmp_path, text), **options), min_support=1.0).to_pylist()
    assert [(row["items"], row["count"]) for row in found] == [(["tea"], baskets)]


def test_baskets_that_are_each_in_quotes(tmp_path):
    with pytest.raises(ValueError, match="quotes"):
        of.frequent_itemsets(written(tmp_path, '"rice,beans"\n"rice,salsa,lime"\n"rice,beans,salsa"\n'), min_count=1)
