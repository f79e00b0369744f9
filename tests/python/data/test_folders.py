"""Folders, Hive's partitions, and many files at once."""

import datetime
import gzip
import threading

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest

import orefold as of


def sales(rows=600):
    draw = np.random.default_rng(0)
    return pa.table(
        {
            "units": np.arange(rows),
            "region": draw.choice(np.array(["north", "a/b = c%", None]), rows).tolist(),
            "year": draw.integers(2023, 2026, rows),
        }
    )


@pytest.fixture(params=["parquet", "csv"])
def folder(request, tmp_path):
    folder = tmp_path / "sales"
    keys = {"partitioning": ["region", "year"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(sales(), folder, format=request.param, **keys)
    for marker in ("_SUCCESS", "_temporary/0/part-0.parquet", "region=north/year=2023/.part-0.parquet.crc"):
        (folder / marker).parent.mkdir(parents=True, exist_ok=True)
        (folder / marker).write_text("junk")
    return folder


def rows_of(data, **options):
    return of.scan(data, **options).to_arrow().sort_by("units")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pattern", ["", "/", "/*", "/**", "/*/*/*", "/**/part-*"])
def test_a_folder_or_any_pattern_gives_the_table(folder, pattern):
    assert rows_of(f"{folder}{pattern}") == sales()
    if pattern:
        assert (
            rows_of(sorted(folder.glob(pattern.strip("/").replace("**/", "*/*/").replace("**", "*") or "*"))) == sales()
        )


@pytest.mark.parametrize("where", ["year = 2024", "region IS NULL OR year < 2024", "year > 2030", "units > year / 9"])
def test_a_filter_gives_the_rows_of_duckdb(folder, where):
    expected = duckdb.connect().register("t", sales()).sql(f"FROM t WHERE {where} ORDER BY units").to_arrow_table()
    assert rows_of(folder, where=where).to_pylist() == expected.to_pylist()


def test_a_filter_does_not_open_the_partitions_that_it_rules_out(folder):
    for path in folder.glob("region=north/year=2025/part*"):
        path.write_bytes(b"\xff damaged")
    with pytest.raises(ValueError, match="year=2025"):
        rows_of(folder)
    cube = of.Cube.build(of.scan(folder, where="year < 2025"), ["year"])
    assert cube.info()["rows"] == (sales()["year"].to_numpy() < 2025).sum()


def test_keys_above_what_is_given_are_read_only_by_name(folder):
    [path] = folder.glob("region=north/year=2024/part*")
    assert of.scan(path).columns == ["units"]
    assert of.scan(folder / "region=north").columns == ["units", "year"]
    assert set(of.scan(path, ["year"]).to_arrow()["year"].to_pylist()) == {2024}


def test_the_types_of_keys(tmp_path):
    for month in ("01", "12"):
        (part := tmp_path / f"month={month}/zip=00501/day=2026-01-31/v=3.10/k=folder").mkdir(parents=True)
        (part / "rows.csv").write_text("k,n\nfile,1\n")
    first = {"k": "file", "n": 1, "month": 1, "zip": "00501", "day": datetime.date(2026, 1, 31), "v": "3.10"}
    assert of.scan(tmp_path).to_arrow().to_pylist() == [first, first | {"month": 12}]
    assert of.scan(tmp_path, types={"month": "text"}).to_arrow()["month"].to_pylist() == ["01", "12"]


@pytest.mark.filterwarnings("ignore:.*is skipped")
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_cube_takes_equal_files_of_different_partitions_and_each_only_once(tmp_path, form, plain_device):
    def write(day, units=5):
        (part := tmp_path / f"day={day}").mkdir(exist_ok=True)
        writer = pyarrow.parquet.write_table if form == "parquet" else pyarrow.csv.write_csv
        writer(pa.table({"units": [units]}), part / f"part.{form}")
        return part

    write(1), write(2)
    cube = of.Cube.build(tmp_path, ["day"], ["units"], device=plain_device)
    assert cube.append(write(3))
    assert not cube.append(tmp_path)
    assert cube.sql("SELECT sum(units) FROM facts GROUP BY day")[0].to_pylist() == [5, 5, 5]
    if form == "csv":
        with pytest.raises(ValueError, match="cannot tell which of its rows are new"):
            cube.append(write(3, 6))


def test_what_is_left_out_is_told_and_can_be_read_by_name(tmp_path):
    for name in ("a.csv", "_draft.csv", "README.md"):
        (tmp_path / name).write_text("n\n1\n")
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r"README\.md', '.*_draft\.csv'"):
        assert len(of.scan(tmp_path).to_arrow()) == 1
    assert len(of.scan(tmp_path / "_draft.csv").to_arrow()) == len(of.scan(tmp_path / "_*.csv").to_arrow()) == 1


@pytest.mark.parametrize("sign", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("pattern", ["", "/*.parquet"])
def test_a_table_with_a_log_is_refused(tmp_path, sign, pattern):
    pyarrow.parquet.write_table(sales(), tmp_path / "old.parquet")
    (tmp_path / sign).parent.mkdir()
    (tmp_path / sign).touch()
    with pytest.raises(ValueError, match="deleted or replaced"):
        of.scan(f"{tmp_path}{pattern}")


def test_no_result_replaces_a_file_of_an_input_folder(orefold, tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "a.csv").write_text("x\n1\n5\n3\n")
    assert "is also an input" in orefold("kmeans rows -k 2 -o rows/a.csv")[2]


@pytest.fixture
def many_files(tmp_path):
    """The codes turn out to be text only in the later files."""
    codes = [f"{n:07}" if n > 70_000 and n % 999 == 0 else str(n) for n in range(120_000)]
    for number in range(12):
        lines = "".join(f"{n},{codes[n]}\n" for n in range(10_000 * number, 10_000 * (number + 1)))
        (tmp_path / f"part-{number:02}.csv.gz").write_bytes(gzip.compress(f"n,code\n{lines}".encode(), 1))
    return tmp_path, pa.table({"n": np.arange(120_000), "code": codes})


@pytest.mark.parametrize("settings", [{"threads": 1}, {"threads": 7}, {"threads": 7, "memory_limit": "100MB"}])
def test_files_that_are_read_at_once_keep_their_order_and_their_notes(many_files, settings):
    with of.config(**settings), pytest.warns(UserWarning, match="among numbers") as notes:
        assert of.scan(many_files[0]).to_arrow() == many_files[1]
    assert ["part-07" in str(note.message) for note in notes] == [True]


def test_the_first_bad_file_is_the_one_named_and_no_thread_is_left(many_files):
    for number in (3, 4):
        path = many_files[0] / f"part-{number:02}.csv.gz"
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()) + b"1,2,3\n"))
    before = threading.active_count()
    with of.config(threads=7), pytest.raises(ValueError, match=r"part-03\.csv\.gz, line 10002"):
        of.scan(many_files[0]).to_arrow()
    assert threading.active_count() <= before
