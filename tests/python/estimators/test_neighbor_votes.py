"""The classifier and the regressor, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors

import orefold as of
from oracles import blobs
from paths import FIXTURES

ROWS = blobs(900, 5, 4, np.float64)
NUMBERS = np.random.default_rng(0).normal(size=(900, 2))
NAMES = np.array(["low", "middle", "high"])[np.digitize(ROWS[:, 0] + NUMBERS[:, 0], [-1, 1])]
OPTIONS = [{}, {"weights": "distance", "n_neighbors": 30}, {"weights": "distance", "metric": "cosine"}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("queries", [None, ROWS[800:]], ids=["leaving one out", "new rows"])
def test_classifier(device, options, queries):
    ours = of.KNeighborsClassifier(device=device, **options).fit(ROWS[:800], NAMES[:800])
    theirs = sklearn.neighbors.KNeighborsClassifier(**options).fit(ROWS[:800], NAMES[:800])
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert ours.score(ROWS[800:], NAMES[800:]) == theirs.score(ROWS[800:], NAMES[800:])


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("targets", [NUMBERS, NUMBERS[:, 0], NUMBERS[:, :1]], ids=["two", "one", "a column"])
def test_regressor(device, options, targets):
    ours = of.KNeighborsRegressor(device=device, **options).fit(ROWS[:800], targets[:800])
    theirs = sklearn.neighbors.KNeighborsRegressor(**options).fit(ROWS[:800], targets[:800])
    np.testing.assert_allclose(ours.predict(ROWS[800:]), theirs.predict(ROWS[800:]), atol=1e-9, strict=True)
    scored = ROWS[800:], targets[800:], np.arange(100)
    assert ours.score(*scored) == pytest.approx(theirs.score(*scored))


@pytest.mark.parametrize(("kind", "y"), [("KNeighborsClassifier", NAMES), ("KNeighborsRegressor", NUMBERS)])
def test_scoring_each_row_by_the_others(plain_device, kind, y):
    ours = getattr(of, kind)(device=plain_device).fit(pd.DataFrame(ROWS, columns=list("abcde")), y)
    theirs = getattr(sklearn.neighbors, kind)().fit(ROWS, y)
    assert ours.score(None, y, np.arange(900)) == pytest.approx(theirs.score(None, y, np.arange(900)))
    with pytest.raises(of.Error, match="899"):
        ours.score(None, y[1:])


def test_only_exact_matches_vote(device):
    rows, options = [[0], [0], [1e-150], [1e-150], [1]], {"weights": "distance", "device": device}
    assert of.KNeighborsClassifier(**options).fit(rows, list("abccc")).predict_proba([[0]]).tolist() == [[0.5, 0.5, 0]]
    assert of.KNeighborsRegressor(**options).fit(rows, [1, 3, 9, 9, 9]).predict([[0]]).tolist() == [2]


def test_columns_may_be_named(tmp_path):
    table = pd.DataFrame({"x": [0, 1, 5], "shop": list("aab"), "price": [-1.5, 2.5, 9], "kind": list("uuv")})
    table.to_csv(tmp_path / "table.csv", index=False)
    for data in (table, of.scan(tmp_path / "table.csv")):
        model = of.KNeighborsRegressor(2, categorical="onehot").fit(data, "price")
        assert model.feature_names_in_.tolist() == ["x", "shop", "kind"]
        assert model.predict(data).tolist() == [0.5, 0.5, 5.75]
        assert model.score(data, "price") == pytest.approx(1 - (4 + 4 + 3.25**2) / (3 * table["price"].var(ddof=0)))
        assert of.KNeighborsClassifier(1, categorical="onehot").fit(data, "kind").score(data, "kind") == 1


def test_dropped_rows_get_no_answer_and_no_score(plain_device):
    rows, options = [[0], [np.nan], [9], [8]], {"n_neighbors": 1, "on_missing": "drop", "device": plain_device}
    classifier = of.KNeighborsClassifier(**options).fit(rows, [1, 1, 2, 2])
    assert classifier.predict(rows).tolist() == [1, None, 2, 2]
    assert np.isnan(classifier.predict_proba(rows)[1]).all()
    assert classifier.score(rows, [1, 1, 2, 1]) == 2 / 3
    regressor = of.KNeighborsRegressor(**options).fit(rows, [1, 5, 2, 3])
    np.testing.assert_array_equal(regressor.predict(rows), [1, np.nan, 2, 3])
    assert regressor.score(rows, [1, 99, 2, 3]) == 1


@pytest.mark.parametrize(
    ("y", "words"),
    [
        ([1, np.nan, 3], "y is nan at row 1"),
        ([1, 2], "targets for 2 rows, but the data has 3"),
        (list("abc"), "one column"),
    ],
)
def test_bad_targets(y, words):
    with pytest.raises(of.Error, match=words):
        of.KNeighborsRegressor(1).fit([[0], [1], [2]], y)


TABLE = {"x": [0, 1, None, 10, 11], "shop": list("aabbb")}
ENCODING = {"standardize": True, "categorical": "onehot", "on_missing": "drop"}
EUCLIDEAN = {"metric": "euclidean", **ENCODING}
SAVED = {
    "nearest-neighbors": lambda: of.NearestNeighbors(2, metric="cosine", **ENCODING).fit(TABLE),
    "kneighbors-classifier": lambda: of.KNeighborsClassifier(3, **EUCLIDEAN).fit(TABLE, list("uuvvw")),
    "kneighbors-regressor": lambda: of.KNeighborsRegressor(2, weights="distance", **EUCLIDEAN).fit(TABLE, range(5)),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_models_hold_their_rows(name, tmp_path):
    model = SAVED[name]()
    model.save(tmp_path / "model.ofm")
    released = FIXTURES / f"{name}-v1.ofm"
    for loaded in (of.load(tmp_path / "model.ofm"), of.load(released), pickle.loads(pickle.dumps(model))):
        assert (loaded.get_params(), vars(loaded).keys()) == (model.get_params(), vars(model).keys())
        np.testing.assert_equal(loaded.kneighbors(TABLE), model.kneighbors(TABLE))
        if hasattr(model, "predict"):
            np.testing.assert_equal(loaded.predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("targets", [np.int32([0, 1, 2, 3, 0]), np.int32([0, 1]), np.zeros(5)])
def test_a_file_whose_classes_do_not_fit_is_refused(targets, tmp_path):
    model = SAVED["kneighbors-classifier"]()
    model._targets = targets
    model.save(tmp_path / "model.ofm")
    with pytest.raises(of.FormatError, match="targets do not fit"):
        of.load(tmp_path / "model.ofm")


def test_a_constant_target_scores_zero_or_one():
    rows, constant = np.arange(300.0)[:, None], np.full(300, 0.1)
    assert of.KNeighborsRegressor(1).fit(rows, rows[:, 0]).score(rows, constant) == 0
    assert of.KNeighborsRegressor(1).fit(rows, constant).score(rows, constant) == 1


def test_parallel_rows_are_exact_matches_by_cosine(device):
    rows = np.outer(np.arange(1, 41), [1, 2, 7])
    model = of.KNeighborsRegressor(40, weights="distance", metric="cosine", device=device).fit(rows, np.arange(40))
    distances, positions = model.kneighbors(rows)
    assert not distances.any()
    assert (positions == np.arange(40)).all()
    np.testing.assert_array_equal(model.predict(rows), 19.5)
