"""Every form of data gives the same model, and bad data a clear error."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import orefold as of
from oracles import assert_same_fit, blobs

ROWS = np.round(blobs(700, 5, 4, np.float64) * 8)
NAMES = list("abcde")


def fit(data, device="cpu", **arguments):
    return of.KMeans(4, random_state=0, device=device).fit(data, **arguments)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def unaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda rows: rows.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "big-endian": lambda rows: rows.astype(rows.dtype.newbyteorder(">")),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, layout, dtype):
    rows = ROWS.astype(dtype)
    assert_same_fit(fit(LAYOUTS[layout](rows), device), fit(rows))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4", "f2", "g", "?", "O"])
def test_other_types_are_read_as_float64(device, dtype):
    kind = np.dtype(dtype).kind
    rows = {"u": ROWS + 100, "b": ROWS > 0, "f": ROWS * 1e-5}.get(kind, ROWS).astype(dtype)
    assert_same_fit(fit(rows, device), fit(rows.astype(np.float64)))


def polars_frame(columns):
    return pytest.importorskip("polars").DataFrame(columns)


TABLES = {
    "dict": dict,
    "pandas": lambda columns: pd.DataFrame(columns).set_axis(range(5, 5 + len(ROWS))),
    "polars": polars_frame,
    "arrow": pa.table,
    "stream": lambda columns: pa.table(columns).to_reader(max_chunksize=64),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("table", TABLES)
def test_tables_with_a_weight_column(table, dtype):
    rows, weights = ROWS.astype(dtype), np.arange(len(ROWS)) % 3
    columns = dict(zip(NAMES, rows.T.copy(), strict=True))
    model = fit(TABLES[table]({"w": weights} | columns), sample_weight="w")
    assert model.feature_names_in_.tolist() == NAMES
    del model.feature_names_in_
    assert_same_fit(model, fit(rows, sample_weight=weights))


@pytest.mark.parametrize("table", TABLES)
def test_prediction_matches_columns_by_name(device, table):
    columns = dict(zip(NAMES, ROWS.T.copy(), strict=True))
    model = fit(columns, device)
    shuffled = {"note": ["text"] * len(ROWS)} | dict(reversed(columns.items()))
    np.testing.assert_array_equal(model.predict(TABLES[table](shuffled)), model.labels_)
    del shuffled["c"]
    with pytest.raises(of.Error, match="no column 'c'"):
        model.predict(TABLES[table](shuffled))


def test_a_stream_is_read_once_by_fit_transform():
    stream = TABLES["stream"](dict(zip(NAMES, ROWS.T, strict=True)))
    np.testing.assert_array_equal(of.KMeans(4, random_state=0).fit_transform(stream), fit(ROWS).transform(ROWS))


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e101, "limit")])
def test_a_bad_value_in_the_last_block_is_named_and_harms_nothing(device, value, words):
    rows = blobs(100_000, 6, 4, np.float64)
    model = fit(rows[:500], device)
    before = fit(rows[:500], device)
    rows[99_998, 4] = rows[99_999, 0] = value
    for method in (model.fit, model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match=r"row 99998 \(counting from 0\), column 4") as caught:
            method(rows)
        assert isinstance(caught.value, of.Error)
        assert words in str(caught.value)
    assert_same_fit(model, before)
    np.testing.assert_array_equal(model.predict(rows[:500]), before.labels_)


def test_a_null_in_a_table_is_named_by_column(device):
    with pytest.raises(of.Error, match=r"missing value .* row 2 .* column 'b'"):
        fit(pa.table({"a": [1, 2, 3, 4], "b": [1, 2, None, 4]}), device)


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1, 1, -2, 1], "-2 at row 2"), ([1, np.nan, 1, 1], "NaN at row 1"), ([0] * 4, "zero"), ([1, 1], "4 rows")],
)
def test_bad_weights(device, weights, words):
    with pytest.raises(of.Error, match=words):
        fit(ROWS[:4], device, sample_weight=weights)


def test_a_row_that_overflows_when_standardised(device):
    model = of.KMeans(2, standardize=True, device=device).fit(np.float32([[0], [1e-20], [3e-20]]))
    with pytest.raises(of.Error, match=r"row 1 .* too large once standardised"):
        model.predict(np.float32([[0], [1e30]]))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (ROWS[:3], "n_samples=3, n_clusters=4"),
        (ROWS[:0], "0 sample"),
        (ROWS[0], "2D array"),
        (ROWS.astype(complex), "Complex"),
        (np.zeros((5, 2), "M8[s]"), "numbers"),
        (np.ma.masked_equal(ROWS, 0), "masked"),
        (scipy.sparse.csr_array(ROWS.astype(complex)), "Complex"),
        (np.broadcast_to(0.0, (5, 2**18 + 1)), "1 to 262144 columns"),
        ({"a": [1, 2, 3, 4], "b": list("wxyz")}, "'b' does not hold numbers"),
        ({"a": [1, 2, 3, 4], "b": [1]}, "length"),
        (pd.DataFrame(ROWS, columns=NAMES).to_dict(), "'a' is a dict.*give the table itself"),
        ({"a": {1, 2, 3, 4}}, "'a' is a set"),
        ({"a": iter([1, 2, 3, 4])}, "not a list or an array"),
        ({"a": "1234"}, "'a' is a str"),
        (pd.DataFrame(ROWS[:, :2], columns=["a", "a"]), "more than one column named 'a'"),
        (pa.table({"a": pa.array([], pa.float32())}), "no rows"),
    ],
)
def test_unusable_data(data, words):
    with pytest.raises(of.Error, match=words) as caught:
        fit(data)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"n_clusters": 0}, "n_clusters"),
        ({"init": "best"}, "init"),
        ({"init": [[1, 2]]}, r"\(1, 2\)"),
        ({"n_clusters": 1, "init": [[np.nan] * 5]}, "finite"),
        ({"tol": -1}, "tol"),
        ({"metric": "manhattan"}, "metric"),
        ({"device": "gpu"}, "'cuda:N', not 'gpu'"),
        ({"device": "cuda:-1"}, "'cuda:N'"),
    ],
)
def test_unusable_parameters(parameters, words):
    with pytest.raises(of.Error, match=words):
        of.KMeans(**parameters).fit(ROWS)


@pytest.mark.parametrize(
    ("model", "argument"),
    [(of.GaussianNB(), "y"), (of.KNeighborsRegressor(), "y"), (of.GaussianNB(), "sample_weight")],
)
def test_masked_labels_targets_and_weights_are_refused(model, argument):
    values = np.arange(len(ROWS)) % 3
    with pytest.raises(of.Error, match=f"{argument} has masked values"):
        model.fit(ROWS, **{"y": values} | {argument: np.ma.masked_equal(values, 2)})


def test_nan_among_labels_of_text_is_no_class():
    with pytest.raises(of.Error, match="no label at row 1"):
        of.GaussianNB().fit(ROWS[:3], ["a", np.nan, "b"])


def test_classes_beyond_signed_integers_keep_every_digit():
    labels = np.array([1, 2**63 + 1, 2**63 + 2], np.uint64)
    table = {"x": [0, 1, 2], "y": labels}
    predicted = of.DecisionTreeClassifier().fit(table, "y").predict(table)
    np.testing.assert_array_equal(predicted, labels, strict=True)


def test_scoring_by_labels_that_are_all_unknown_says_so():
    model = of.GaussianNB().fit({"x": [0, 1, 5, 6], "y": ["no", "no", "yes", "yes"]}, "y")
    later = {"x": [0, 6], "y": ["no.", "yes."]}
    with pytest.raises(of.Error, match=r"None of the test labels .*'no\.'"):
        model.score(later, "y")
    with pytest.warns(UserWarning, match="None of the test labels"):
        assert model.score(later, later["y"]) == 0
