"""Parquet as its writers leave it, on any number of threads."""

import datetime
import subprocess
import sys

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from orefold._sources.base import TypeHints
from processes import output_of

QUERY = "SELECT date_trunc('day', ts), shop, count(*), count(note), sum(n), min(x) FROM facts GROUP BY ALL ORDER BY ALL"


@pytest.fixture(scope="module")
def log():
    draw, rows = np.random.default_rng(0), 400_000
    shops = pa.array([f"shop {number}" for number in range(40)])
    return pa.table(
        {
            "ts": pa.array(np.sort(draw.integers(0, 9 * 86_400, rows)) * 10**6, pa.timestamp("us")),
            # Each stretch of rows has other shops, so that the row groups have other dictionaries.
            "shop": shops.take(
                pa.array(np.arange(rows) // 11_000 + draw.integers(0, 3, rows), mask=draw.random(rows) < 0.01)
            ),
            "note": pa.array(draw.integers(0, 10**9, rows)).cast(pa.string()),
            "n": draw.integers(-9, 10**6, rows),
            "x": pa.array(draw.random(rows), mask=draw.random(rows) < 0.1),
        }
    )


@pytest.mark.parametrize("group_rows", [3_000, 90_000, 400_000])
@pytest.mark.parametrize("settings", [{"threads": 1}, {"threads": 6}, {"threads": 6, "memory_limit": "40MB"}], ids=str)
def test_no_setting_changes_the_rows_or_a_cube(tmp_path, log, group_rows, settings, plain_device):
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet", row_group_size=group_rows)
    with of.config(**settings):
        assert of.scan(path).to_arrow() == log
        cube = of.Cube.build(path, ["ts:day", "shop"], ["count(note)", "n", "x"], device=plain_device)
    expected = duckdb.connect().register("facts", log).sql(QUERY).fetchall()
    assert [tuple(row.values()) for row in cube.sql(QUERY).to_pylist()] == expected


@pytest.mark.parametrize("threads", [1, 6])
def test_a_model_codes_the_dictionaries_of_all_row_groups_alike(tmp_path, log, threads):
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet", row_group_size=90_000)
    derive = {"late": "day(ts) > 4"}
    rows = of.scan(log, ["shop", "late"], derive=derive).to_arrow().to_pandas()
    counts = rows.groupby(["shop", "late"]).size().unstack(fill_value=0)
    with of.config(threads=threads):
        model = of.NaiveBayes().fit(of.scan(path, ["shop", "late"], derive=derive), "late")
        predicted = model.predict(path)
    assert model.categories_["shop"] == sorted(counts.index)
    is_clear = rows.shop.isin(counts.index[counts.min(axis=1) == 0])
    np.testing.assert_array_equal(predicted[is_clear], rows.late[is_clear])
    np.testing.assert_array_equal(model.predict_proba(path), of.NaiveBayes().fit(rows, "late").predict_proba(rows))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_become_rows_at_any_offset(dtype):
    rows = np.random.default_rng(0).normal(size=(1003, 14)).astype(dtype)
    table = pa.table({f"x{at}": rows[:, at] for at in range(14)})
    table = table.set_column(5, "x5", pa.array(rows[:, 5], mask=np.arange(1003) == 500))[3:-1]
    model = of.KMeans(1, on_missing="drop").fit(table)
    kept = np.delete(rows, 500, axis=0)[3:-1].astype(np.float64)
    np.testing.assert_allclose(model.cluster_centers_[0], kept.mean(axis=0), rtol=1e-5)


def test_text_stays_a_dictionary_only_where_the_file_has_one(tmp_path, log):
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet")
    stream = of.scan(path)._stream(["shop", "note"], TypeHints(takes_dictionaries=True))
    assert list(map(pa.types.is_dictionary, next(stream.batches()).schema.types)) == [True, False]


def test_a_cube_has_only_the_members_that_its_rows_use(tmp_path, log):
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet")
    cube = of.Cube.build(of.scan(path, where="shop LIKE 'shop 2_'"), ["shop"])
    assert cube.info()["dimensions"][0]["members"] == 10


def test_a_filter_skips_the_row_groups_that_it_rules_out(tmp_path, log):
    pyarrow.parquet.write_table(log, path := tmp_path / "log.parquet", row_group_size=50_000, write_page_checksum=True)
    damaged = bytearray(path.read_bytes())
    damaged[pyarrow.parquet.read_metadata(path).row_group(1).column(3).data_page_offset + 500] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=r"log\.parquet cannot be read: .*(CRC|checksum)"):
        of.scan(path, ["n"]).to_arrow()
    found = of.scan(path, ["n"], where="ts >= '1970-01-08'").to_arrow()
    assert found == log.filter(log["ts"].to_numpy() >= np.datetime64("1970-01-08")).select(["n"])


def test_times_of_96_bits_keep_their_years(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 2, 3, 4, 5, 6), None]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pyarrow.parquet.write_table(
        pa.table({"t": times, "s": [{"t": time} for time in times]}), tmp_path / "t.parquet", **options
    )
    assert of.scan(tmp_path / "t.parquet").to_arrow().to_pydict() == {"t": times, "s.t": times}


def test_required_columns_and_a_footer_that_counts_no_rows(tmp_path):
    table = pa.table([[7] * 55], pa.schema([pa.field("k", pa.int64(), nullable=False)]))
    pyarrow.parquet.write_table(table, path := tmp_path / "k.parquet")
    stored = path.read_bytes()
    assert stored.count(b"\x16\x6e\x19\x1c") == 1  # This is the number of rows, and the start of the row groups.
    path.write_bytes(stored.replace(b"\x16\x6e\x19\x1c", b"\x16\x00\x19\x1c"))
    assert of.scan(path).to_arrow().to_pydict() == {"k": [7] * 55}


@pytest.mark.parametrize("name", ["sales.parquet.gzip", "part-00000", "sales.csv"])
def test_parquet_is_known_by_its_content(tmp_path, name):
    pyarrow.parquet.write_table(pa.table({"units": [1, 2, 3]}), tmp_path / name, compression="gzip")
    assert of.scan(tmp_path / name).to_arrow().to_pydict() == {"units": [1, 2, 3]}
    with pytest.raises(ValueError, match="holds Parquet"):
        of.scan(tmp_path / name, format="csv").to_arrow()


def test_parquet_may_come_through_a_pipe(tmp_path):
    pyarrow.parquet.write_table(pa.table({"units": [1, 2, 3]}), path := tmp_path / "units.parquet")
    command = [sys.executable, "-m", "orefold", "describe", "-"]
    assert b"3 rows" in subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True).stdout


PEAK = """
    def work(folder):
        scan = of.scan(folder, where="a >= 0", derive={"sum": "a + b"})
        if sys.argv[3] == "cube":
            return of.Cube.build(scan, ["part", "k"], ["sum", "c", "d", "e", "f"], device="cpu").info()["rows"]
        return int(of.KMeans(2, n_init=1, max_iter=1, device="cpu").fit(scan).cluster_sizes_.sum())
    with of.config(memory_limit="100MB", threads=8):
        work(sys.argv[1])
        before = peak_memory()
        print(work(sys.argv[2]), peak_memory() - before)
"""


@pytest.mark.parametrize("work", ["cube", "kmeans"])
def test_a_filtered_folder_of_ten_times_the_memory_limit_stays_within_it(tmp_path, work):
    draw, rows = np.random.default_rng(0), 1_000_000
    table = pa.table({name: draw.integers(0, 99, 2 * rows) / 8 for name in "abcdefk"})
    for folder, parts, length in (("tiny", 1, 99), ("large", 9, 2 * rows)):
        pyarrow.parquet.write_table(table[:length], first := tmp_path / f"{folder}.parquet", row_group_size=rows)
        for part in range(parts):
            (tmp_path / folder / f"part={part}").mkdir(parents=True)
            (tmp_path / folder / f"part={part}" / "rows.parquet").hardlink_to(first)
    count, added = map(int, output_of(PEAK, tmp_path / "tiny", tmp_path / "large", work).split())
    assert count == 18 * rows
    assert added < 100e6
