"""Every kind of source gives the same cube, and what a cube cannot hold is refused."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import orefold as of
from cube_oracle import rows_of

RANDOM = np.random.default_rng(0)
ROWS = 3000
LOG = pa.table(
    {
        "ts": np.datetime64("2026-01-01", "us") + RANDOM.integers(0, 10**6, ROWS).astype("timedelta64[s]"),
        "page": RANDOM.choice(["/", "a,b", 'say "hi"', "longer than twelve bytes", "ü", None], ROWS),
        "cached": RANDOM.random(ROWS) < 0.5,
        "ms": pa.array(RANDOM.integers(0, 999, ROWS) / 8, mask=RANDOM.random(ROWS) < 0.1),
    }
)
NUMBERS = RANDOM.integers(0, 9, (ROWS, 3))


def cells(data, dimensions, measure, device="cpu"):
    keys = ", ".join(name.partition(":")[0] for name in dimensions)
    cube = of.Cube.build(data, dimensions, [measure], device=device)
    return rows_of(cube.sql(f"SELECT {keys}, count(*), sum({measure}), min({measure}) FROM facts GROUP BY ALL"))


def written(path, table=LOG):
    (pyarrow.parquet.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)
    return path


def with_page(kind):
    return LOG.set_column(1, "page", LOG["page"].cast(kind))


SOURCES = {
    "pandas": lambda folder: LOG.to_pandas(),
    "categories": lambda folder: LOG.to_pandas().astype({"page": "category"}),
    "polars": lambda folder: pytest.importorskip("polars").from_arrow(LOG),
    "lists": lambda folder: LOG.to_pydict(),
    "views of text": lambda folder: with_page(pa.string_view()),
    "large text": lambda folder: with_page(pa.large_string()),
    "slices": lambda folder: pa.concat_tables([LOG[:7], LOG[7:7], LOG[7:1001], LOG[1001:]]),
    "one-shot stream": lambda folder: pa.RecordBatchReader.from_batches(LOG.schema, iter(LOG.to_batches(11))),
    "parquet": lambda folder: written(folder / "log.parquet"),
    "csv": lambda folder: written(folder / "log.csv"),
    "both": lambda folder: [written(folder / "a.csv", LOG[:100]), written(folder / "b.parquet", LOG[100:])],
}


@pytest.mark.parametrize("source", SOURCES)
def test_tables_streams_and_files(tmp_path, plain_device, source):
    declared = ["ts:day", "page", "cached"], "ms"
    frame = LOG.to_pandas().assign(ts=lambda rows: rows.ts.dt.floor("D"))
    groups = frame.groupby(["ts", "page", "cached"], dropna=False).ms
    found = cells(SOURCES[source](tmp_path), *declared, plain_device)
    assert found == cells(LOG, *declared)
    assert sorted(row[3:5] for row in found) == sorted(zip(groups.size(), groups.sum(), strict=True))


def saved(path, array):
    np.save(path, array)
    return path


ARRAYS = {
    "fortran": lambda folder: np.asfortranarray(NUMBERS),
    "strided": lambda folder: np.repeat(NUMBERS, 2, axis=0)[::2],
    "reversed": lambda folder: NUMBERS[::-1],
    "read-only": lambda folder: np.broadcast_to(NUMBERS, NUMBERS.shape),
    "big-endian": lambda folder: NUMBERS.astype(">i4"),
    "bytes": lambda folder: NUMBERS.astype(np.uint8),
    "float16": lambda folder: NUMBERS.astype(np.float16),
    "records": lambda folder: np.rec.fromarrays(NUMBERS.T, dtype=[("c1", "i1"), ("c2", "i8"), ("c3", "f4")]),
    "unnamed frame": lambda folder: pd.DataFrame(NUMBERS),
    "npy": lambda folder: saved(folder / "rows.npy", NUMBERS),
}


def numbers_by_brute_force():
    groups = {}
    for first, second, value in NUMBERS.tolist():
        groups.setdefault((first, second), []).append(value)
    return sorted((*key, len(values), sum(values), min(values)) for key, values in groups.items())


@pytest.mark.parametrize("layout", ARRAYS)
def test_arrays_in_any_layout(tmp_path, plain_device, layout):
    assert cells(ARRAYS[layout](tmp_path), ["c1", "c2"], "c3", plain_device) == numbers_by_brute_force()


@pytest.mark.parametrize("device", ["auto", "cuda", "cpu"])
@pytest.mark.parametrize("kind", ["int64", "int32", "uint8", "float16", "float32", "float64"])
def test_tensors_on_the_gpu(gpu, device, kind):
    matrix = pytest.importorskip("torch").from_numpy(NUMBERS.astype(kind)).cuda()
    columns = {f"c{number + 1}": column.contiguous() for number, column in enumerate(matrix.T)}
    for data in (matrix, columns, columns | {"c2": NUMBERS[:, 1]}):
        assert cells(data, ["c1", "c2"], "c3", device) == numbers_by_brute_force()


@pytest.mark.parametrize("rows", [1, 33, 8191, 8193, 1_100_003])
@pytest.mark.parametrize("members", [3, 1000, 10**12])
def test_tensors_of_any_length_give_the_cpus_cells(gpu, rows, members):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(rows)
    columns = {"a": random.integers(-members, members, rows), "b": random.random(rows) < 0.3}
    columns |= {"c": random.integers(0, 3000, rows, np.int32), "x": random.standard_cauchy(rows)}
    on_gpu = {name: torch.from_numpy(column).cuda() for name, column in columns.items()}
    query = "SELECT a, b, c, count(*), sum(x), min(x), max(x), sum(c), variance(x) FROM facts GROUP BY ALL"
    found, expected = (of.Cube.build(data, list("abc"), ["x", "c", "variance(x)"]) for data in (on_gpu, columns))
    assert found.sql(query).equals(expected.sql(query, device="cpu"))


def members_in(path, text, **options):
    path.write_text(text)
    cube = of.Cube.build(of.scan(path, **options), ["k"])
    return cube.sql("SELECT DISTINCT k FROM facts")["k"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "members"),
    [
        (["00501", "501"], ["00501", "501"]),
        (["501"] * 100_000 + ["00501"], ["00501", "501"]),
        (["1"] * 100_000 + ["1.7"], [1.0, 1.7]),
        ([""] * 100_000 + ["x"], ["x", None]),
        (["0", "-3", "NA"], [-3, 0, None]),
        (["NA", "US", ""], ["NA", "US", None]),
        (["9" * 25, "9" * 24 + "8"], ["9" * 24 + "8", "9" * 25]),
        (["1.5"] * 200 + ["00501", "501"], ["00501", "1.5", "501"]),
        (["01.1", "1.1"], ["01.1", "1.1"]),
        (["0.50", "2.00", "10.25"], [0.5, 2.0, 10.25]),
        (["3.9", "3.10", "3.1", "3.11"], ["3.1", "3.10", "3.11", "3.9"]),
        (["1.5"] * 100_000 + ["1.50"], ["1.5", "1.50"]),
        (["1E2", "10E1", "2E1", "7E999"], ["10E1", "1E2", "2E1", "7E999"]),
        (["+4930123456"], ["+4930123456"]),
        ([str(2**62 + 1), str(2**62)], [2**62, 2**62 + 1]),
        ([str(2**64 - 1), "-1"], ["-1", str(2**64 - 1)]),
        ([str(2**62)] * 200 + ["1.0"], ["1.0", str(2**62)]),
        (["2026-01-31"], [datetime.date(2026, 1, 31)]),
        (["2026-01-31T10:00:00+02:00"], [datetime.datetime(2026, 1, 31, 8, tzinfo=datetime.UTC)]),
        (["true", "False"], [False, True]),
    ],
    ids=lambda values: values[-1],
)
@pytest.mark.filterwarnings("ignore:.*among numbers", "ignore:.*with an offset")
def test_types_of_text_files(tmp_path, cells, members):
    found = members_in(tmp_path / "k.csv", "k,other\n" + "".join(f"{cell},1\n" for cell in cells))
    assert (found, list(map(type, found))) == (members, list(map(type, members)))


def test_a_word_among_numbers_is_named_and_a_stated_type_settles_it(tmp_path):
    text = "k,other\n" + "7,1\n" * 500 + "seven,1\n"
    with pytest.raises(ValueError, match=r"'seven'.*types"):
        members_in(tmp_path / "k.csv", text)
    assert members_in(tmp_path / "k.csv", text, types={"k": "text"}) == ["7", "seven"]
    assert members_in(tmp_path / "k.csv", "k,x\n0.10,1\n", types={"k": "decimal(2)"}) == [Decimal("0.10")]


def test_later_input_is_read_as_the_cubes_types(tmp_path):
    cube = of.Cube.build({"zip": ["00501"], "n": [1], "x": [0.5]}, ["zip"], ["n", "x"])
    (tmp_path / "more.csv").write_text("x,extra,zip,n\n2,?,501,3\n")
    cube.append(tmp_path / "more.csv")
    cube.append({"n": np.array([4.0]), "x": np.array([1], np.int8), "zip": ["501"]})
    assert rows_of(cube.sql("SELECT zip, sum(n), sum(x) FROM facts GROUP BY 1")) == [("00501", 1, 0.5), ("501", 7, 3)]


NOON = datetime.datetime(2026, 1, 1, 12)


def with_later(tmp_path, first, later, dimension="k"):
    """Text is appended as a file."""
    cube = of.Cube.build({"k": first}, [dimension])
    if isinstance(later, str):
        (tmp_path / "later.csv").write_text(f"k,other\n{later},1\n")
    cube.append(tmp_path / "later.csv" if isinstance(later, str) else {"k": later})
    return cube.sql("SELECT DISTINCT k FROM facts")["k"].to_pylist()


@pytest.mark.parametrize(
    ("first", "later", "dimension", "members"),
    [
        ([1], "2.0", "k", [1, 2]),
        ([0.1], [Decimal("0.10")], "k", [0.1]),
        ([0.5], [2**60, 10**18], "k", [0.5, 1e18, 2.0**60]),
        (np.float32([0.1]), [0.1], "k", [np.float32(0.1)]),
        (np.float32([0.1]), "0.1", "k", [np.float32(0.1)]),
        (["a"], pd.Series([np.nan]), "k", ["a", None]),
        (["a"], pd.Series([], dtype=float), "k", ["a"]),
        ([NOON.date()], [NOON], "k:day", [NOON.date()]),
        ([NOON.date()], "2026-01-01 12:00:00", "k:day", [NOON.date()]),
        ([NOON.date()], [NOON], "k:hour", [NOON.replace(hour=0), NOON]),
        ([NOON], "2026-01-01 12:00:00.123456789", "k:hour", [NOON]),
    ],
)
def test_later_values_that_lose_nothing_are_converted(tmp_path, first, later, dimension, members):
    assert with_later(tmp_path, first, later, dimension) == members


@pytest.mark.parametrize(
    ("first", "later", "words"),
    [
        ([501], "00501", "line 2, column 'k': '00501' looks like a code"),
        ([0.5], str(2**53 + 1), "looks like a code"),
        ([1], "1.5", "'1.5' is not an integer of 64 bits, which is the column's type"),
        ([0.5], [2**53 + 1], "cannot hold"),
        ([0.5], [Decimal("0.123456789012345678")], "cannot hold"),
        (np.float32([1]), [1 / 3], "float32, cannot hold"),
        ([NOON], [NOON.replace(tzinfo=datetime.UTC)], r"UTC, but in the cube it is timestamp\(6\)\."),
        ([NOON.replace(tzinfo=datetime.UTC)], [NOON], "in the cube it is timestamp.* UTC"),
    ],
)
def test_later_values_that_would_change_are_refused(tmp_path, first, later, words):
    with pytest.raises(ValueError, match=words):
        with_later(tmp_path, first, later)


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"k": ["a"]}, "'n'"),
        ({"k": [1], "n": [1]}, "'k' has the type integer, but in the cube it is text"),
        ({"k": ["a"] * 70_001, "n": [1.0] * 70_000 + [1.5]}, r"Row 70000 \(from 0\) of column 'n' has 1.5"),
        ({"k": ["a"], "n": np.array([2**63], np.uint64)}, "cannot hold"),
    ],
)
def test_a_batch_that_does_not_fit_changes_nothing(plain_device, batch, words):
    cube = of.Cube.build({"k": ["a"], "n": [1]}, ["k"], ["n"], device=plain_device)
    with pytest.raises(ValueError, match=words):
        cube.append(batch, batch_id="id")
    assert cube.append({"k": ["a"], "n": [2]}, batch_id="id")
    assert rows_of(cube.sql("SELECT count(*), sum(n) FROM facts")) == [(2, 3)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"dimensions": []}, "at least one dimension"),
        ({"dimensions": "page"}, "list of strings"),
        ({"dimensions": ["pgae"]}, "Did you mean 'page'"),
        ({"dimensions": ["page", "page"]}, "given twice"),
        ({"dimensions": ["ts:fortnight"]}, "unknown grain"),
        ({"dimensions": ["page:hour"]}, "a grain is for dates"),
        ({"measures": ["page"]}, r"count\(distinct page\)"),
        ({"measures": ["mode(ms)"]}, "mode"),
        ({"measures": ["sum(distinct ms)"]}, "Only count"),
        ({"rollups": "all"}, "'auto', None or lists"),
        ({"rollups": [["cached"]]}, "not one of the dimensions"),
        ({"device": "tpu"}, "device"),
        ({"data": 5}, "must be a table"),
        ({"data": {"page": [[1]]}}, "cannot hold"),
        ({"data": {"page": [1, 2], "ms": [1]}, "measures": ["ms"]}, "length"),
        ({"data": {"page": [Decimal(10**20)]}}, "18 digits"),
        ({"data": {"page": np.array(["12000-01-01"], "datetime64[s]")}}, "years 1 to 9999"),
    ],
)
def test_bad_declarations_name_the_cause(tmp_path, arguments, words):
    with pytest.raises((ValueError, TypeError), match=words) as caught:
        of.Cube.build(**{"data": LOG, "dimensions": ["page"], "path": tmp_path / "cube", **arguments})
    assert isinstance(caught.value, of.Error)
    assert not list(tmp_path.iterdir())


NOON = datetime.datetime(2026, 1, 1, 12)


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([NOON.date(), None, NOON], "dates .* and times without a zone"),
        ([NOON, NOON.replace(tzinfo=datetime.UTC)], "without a zone .* and times with a zone"),
        ([NOON, 5], "times without a zone .* and other values"),
    ],
)
def test_a_list_of_unlike_times_is_refused(times, words):
    with pytest.raises(of.Error, match=words):
        of.Cube.build({"ts": times}, ["ts"], [])


def test_a_list_of_times_keeps_its_nanoseconds():
    times = [pd.Timestamp(NOON) + pd.Timedelta(nanoseconds=count) for count in (0, 1, 2)]
    assert of.Cube.build({"ts": times}, ["ts"], []).sql("SELECT DISTINCT ts FROM facts").num_rows == 3
