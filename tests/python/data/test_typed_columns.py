"""Vectors, structs, bytes, periods and decimals read alike from every typed source."""

import subprocess
import sys
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet
import pytest

import orefold as of

POINTS = np.random.default_rng(0).normal(size=(40, 3))


@pytest.fixture(params=["table", "stream", "parquet", "arrow", "dataset", "polars", "lazy", "pandas", "records"])
def held(request, tmp_path):
    """Gives an Arrow table in each of the forms that typed data takes."""

    def written(table, write, name):
        write(table, path := tmp_path / f"{len(list(tmp_path.iterdir()))}{name}")
        return path

    return {
        "table": lambda table: table,
        "stream": lambda table: table.to_reader(max_chunksize=7),
        "parquet": lambda table: written(table, pa.parquet.write_table, ".parquet"),
        "arrow": lambda table: written(table, pa.feather.write_feather, ".arrow"),
        "dataset": lambda table: pa.dataset.dataset(written(table, pa.parquet.write_table, ".parquet")),
        "polars": pl.from_arrow,
        "lazy": lambda table: pl.from_arrow(table).lazy(),
        "pandas": lambda table: table.to_pandas(),
        "records": lambda table: table.to_pylist(),
    }[request.param]


def sums(data, key, amount="n"):
    result = of.Cube.build(data, [key], [f"sum({amount})"]).sql(
        f'SELECT "{key}", sum("{amount}") FROM facts GROUP BY 1'
    )
    return dict(zip(*result.to_pydict().values(), strict=True))


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 2)])
def test_a_vector_is_its_columns(held, kind):
    table = pa.table({"v": pa.array(POINTS[:, :2].tolist(), kind), "x": POINTS[:, 2]})
    model, expected = (of.KMeans(3, random_state=0).fit(data) for data in (held(table), POINTS))
    assert list(model.feature_names_in_) == ["v[0]", "v[1]", "x"]
    assert np.array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert np.array_equal(model.predict(held(table.select(["x", "v"]))), expected.labels_)
    assert np.array_equal(expected.predict(held(table)), expected.labels_)


def test_vectors_beside_a_target_and_text(held):
    labels = np.where(POINTS[:, 0] > 0, "up", "down")
    table = pa.table({"v": POINTS.tolist(), "t": ["a", "b"] * 20, "y": labels})
    model = of.DecisionTreeClassifier().fit(held(table), "y")
    assert list(model.predict(held(table))) == list(labels)


def test_vectors_of_other_libraries():
    expected = of.KMeans(3, random_state=0).fit(POINTS).cluster_centers_
    for data in ({"v": POINTS}, pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(POINTS)})):
        assert np.array_equal(of.KMeans(3, random_state=0).fit(data).cluster_centers_, expected)


def test_a_missing_vector_is_a_gap():
    table = pa.table({"v": [None, [0.0, 0.0], [1.0, None], [8.0, 9.0]]})
    labels = of.KMeans(2, on_missing="drop").fit(table).labels_
    assert list(labels < 0) == [True, False, True, False]


def test_vectors_of_another_length_are_refused():
    with pytest.raises(ValueError, match=r"Row 2 .* length 1 in column 'v', where 2"):
        of.KMeans(1).fit({"v": [[1, 2], [3, 4], [5]]})
    with pytest.raises(ValueError, match="length 3 in column 'v', where 2"):
        of.KMeans(1).fit({"v": [[1, 2], [3, 4]]}).predict({"v": [[1, 2, 3]]})
    with pytest.raises(ValueError, match="'v' does not hold numbers"):
        of.KMeans(1).fit({"v": [["a"], ["b"]]})


def test_equally_long_lists_are_still_baskets(held):
    found = of.frequent_itemsets(held(pa.table({"items": [[1, 2], [1, 3]]})), min_count=2)
    assert found["items"].to_pylist() == [[1]]


def test_commands_take_vectors(orefold):
    pa.parquet.write_table(pa.table({"id": list("abc"), "v": [[0.0, 0], [0, 1], [9, 9]]}), "e.parquet")
    _, output, _ = orefold("neighbors e.parquet -k 1 --exclude id")
    assert [line.split(",")[2] for line in output.splitlines()[1:]] == ["1", "0", "1"]
    assert orefold("kmeans e.parquet -k 2 --columns v --report r.html")[0] == 0
    assert orefold("mixture e.parquet -k 1 --columns v")[0] == 0


USERS = pa.table(
    {"user": [{"age": 3, "at": {"city": "Oslo"}}, None, {"age": 5, "at": {"city": "Lima"}}], "n": [1, 2, 4]}
)


def test_a_struct_is_its_fields(held):
    assert sums(held(USERS), "user.at.city") == {"Oslo": 1, None: 2, "Lima": 4}
    assert list(of.NaiveBayes().fit(held(USERS), "n").feature_names_in_) == ["user.age", "user.at.city"]


def test_a_struct_can_be_chosen_or_left_out_whole(tmp_path):
    pa.parquet.write_table(USERS, path := tmp_path / "a.parquet")
    assert of.scan(path).columns == ["user.age", "user.at.city", "n"]
    assert of.scan(path, exclude=["user"]).columns == ["n"]
    assert of.scan(path, ["user", "n"]).to_arrow() == USERS
    assert of.scan(path, ["USER.age"]).to_arrow()[0].to_pylist() == [3, None, 5]


def test_bytes_are_text(held):
    assert sums(held(pa.table({"city": [b"Oslo", b"Lima", b"Oslo"], "n": [1, 2, 4]})), "city") == {"Oslo": 5, "Lima": 2}


def test_bytes_that_are_no_text_stay_bytes(tmp_path):
    table = pa.table({"hash": [b"a"] * 70_000 + [b"\xff"]})
    pa.parquet.write_table(table, path := tmp_path / "a.parquet")
    assert of.scan(path).to_arrow() == table


def test_uuids_are_text(tmp_path):
    key, path = uuid.uuid4(), tmp_path / "a.parquet"
    duckdb.sql(f"COPY (FROM (VALUES ('{key}'::UUID, 1), (NULL, 2)) t(id, n)) TO '{path}'")
    assert sums(path, "id") == sums({"id": [key, None], "n": [1, 2]}, "id") == {str(key): 1, None: 2}


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "W", "h"])
def test_periods_are_text(tmp_path, frequency):
    periods = pd.period_range("2024-01-01", periods=2, freq=frequency)
    frame = pd.DataFrame({"when": periods.append(pd.PeriodIndex([None], freq=frequency)), "n": [1, 2, 4]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert sums(frame, "when") == sums(path, "when") == {str(periods[0]): 1, str(periods[1]): 2, None: 4}


def test_periods_are_text_before_pandas_is_imported(tmp_path):
    pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")}).to_parquet(path := tmp_path / "a.parquet")
    program = f"import orefold; print(*orefold.scan([{str(path)!r}] * 2).to_arrow()[0])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["2024-01", "2024-02"] * 2


@pytest.mark.parametrize("bins", [[0, 5, 10], 2])
def test_the_bins_of_pandas_are_categories(bins):
    frame = pd.DataFrame({"bin": pd.cut([1, 7, 2, np.nan], bins, right=bins == 2), "n": [1, 2, 4, 8]})
    low, high = map(str, frame["bin"].cat.categories)
    assert sums(frame, "bin") == {low: 5, high: 2, None: 8}
    assert list(of.DecisionTreeClassifier().fit(frame[["bin"]], [0, 1, 0, 2]).predict(frame)) == [0, 1, 0, 2]


def wide(*amounts):
    return pa.table({"shop": ["a"] * len(amounts), "n": pa.array(map(Decimal, amounts), pa.decimal128(38, 18))})


def test_a_cube_takes_decimals_of_38_digits(held):
    assert sums(held(wide("19.99", "-5.01", "12345678.12345678")), "shop") == {"a": Decimal("12345693.10345678")}
    assert sums(held(wide("0.123456789012345678")), "shop") == {"a": Decimal("0.123456789012345678")}


def test_a_cube_rounds_no_wide_decimal():
    cube = of.Cube.build(wide("19.99"), ["shop"], ["sum(n)"])
    cube.append(wide("5000000.0001"))
    with pytest.raises(ValueError, match="more than 6 digits after the point"):
        cube.append(wide("0.00000001"))
    assert cube.sql("SELECT sum(n) FROM facts")[0].to_pylist() == [Decimal("5000019.9901")]
    with pytest.raises(ValueError, match="more than 18 digits"):
        sums(wide("19.123456789012345678"), "shop")


@pytest.mark.parametrize(
    "kind", [pa.decimal32(9, 2), pa.decimal128(38, 2), pa.decimal128(38, 18), pa.decimal256(60, 30)]
)
def test_decimals_are_rounded_once(kind):
    amounts = [Decimal(cents) / 100 for cents in range(-500, 500)]
    model = of.KMeans(1, init=[[-10.0]], max_iter=1).fit([[0.0]])
    found = model.transform(pa.table({"x": pa.array(amounts, kind)}))[:, 0]
    assert list(found) == [abs(float(amount)) for amount in amounts]


def test_a_decimal_in_one_file_and_float32_in_the_next(tmp_path):
    pa.parquet.write_table(pa.table({"x": [Decimal("0.35"), Decimal("16777217")]}), tmp_path / "a.parquet")
    pa.parquet.write_table(pa.table({"x": np.float32([0.5])}), tmp_path / "b.parquet")
    assert of.scan(tmp_path / "*.parquet").to_arrow()["x"].to_pylist() == [0.35, 16777217, 0.5]


def test_a_boolean_mask_chooses_categorical_features():
    rows, labels = np.array([[1, 0.5], [2, 1.5], [3, 2.5]]), [0, 1, 0]
    by_mask = of.NaiveBayes(categorical_features=np.array([True, False])).fit(rows, labels)
    by_position = of.NaiveBayes(categorical_features=[0]).fit(rows, labels)
    assert np.array_equal(by_mask.predict_proba(rows), by_position.predict_proba(rows))
    with pytest.raises(ValueError, match="has 1 booleans, but there are 2 columns"):
        of.NaiveBayes(categorical_features=[True]).fit(rows, labels)


def test_types_that_only_polars_has():
    frame = pl.DataFrame({"k": ["a", "a"], "n": pl.Series([1, 2], dtype=pl.Int128), "odd": [object(), object()]})
    assert sums(frame, "k") == sums(frame.lazy(), "k") == {"a": 3}
    with pytest.raises(ValueError, match="'odd' is Object"):
        sums(frame, "odd")


def test_rows_that_are_dicts_may_lack_keys():
    assert sums([{"n": 1}, {"k": "a", "n": 2}], "k") == {None: 1, "a": 2}
    with pytest.raises(ValueError, match=r"Row 1 .* is a list"):
        sums([{"n": 1}, [2]], "n")


def test_queries_keep_their_filters():
    table = pa.table({"^k$": ["a", "b", "a"], "n": [1, 2, 4]})
    dataset, wanted = pa.dataset.dataset(table), pa.dataset.field("n") > 1
    lazy = pl.from_arrow(table).lazy().filter(pl.col("n") > 1)
    for data in (dataset.filter(wanted), dataset.scanner(filter=wanted), lazy):
        assert sums(data, "^k$") == {"b": 2, "a": 4}


def test_a_failing_query_is_bad_input():
    with pytest.raises(ValueError, match="Polars cannot give the rows"):
        of.KMeans(1).fit(pl.LazyFrame({"x": ["a"]}).cast(pl.Int64))


def test_an_adbc_cursor():
    from adbc_driver_sqlite import dbapi

    with dbapi.connect() as connection, connection.cursor() as cursor:
        with pytest.raises(ValueError, match="Execute a query first"):
            sums(cursor, "k")
        query = "SELECT 'a' AS k, 1 AS n UNION ALL SELECT 'a', 2 UNION ALL SELECT 'b', 4"
        cursor.execute(query)
        assert sums(cursor, "k") == {"a": 3, "b": 4}
        cursor.execute(query)
        assert list(of.NaiveBayes().fit(cursor, "k").class_count_) == [2, 1]


def test_dicts_of_amounts_are_baskets():
    found = of.frequent_itemsets([{"tea": 2, "jam": 0}, {"tea": 1, "egg": 6}], min_count=1)
    assert dict(zip(map(frozenset, found["items"].to_pylist()), found["count"].to_pylist(), strict=True)) == {
        frozenset({"tea"}): 2,
        frozenset({"egg"}): 1,
        frozenset({"tea", "egg"}): 1,
    }
