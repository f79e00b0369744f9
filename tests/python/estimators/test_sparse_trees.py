"""Trees and forests on sparse rows, against those on the dense form, which other tests hold to their oracles."""

import numpy as np
import pytest
import scipy.sparse

import orefold as of
from tree_oracle import assert_same_tree

KINDS = {
    "tree": (of.DecisionTreeRegressor, of.DecisionTreeClassifier),
    "forest": (of.RandomForestRegressor, of.RandomForestClassifier),
}


def counts_of_words(classes, count=700, width=60, dtype=np.float64):
    """Columns go from full to nearly empty. Some are negative, some repeat values, and some zeros are stored."""
    random = np.random.default_rng(classes)
    values = np.where(
        np.arange(width) % 3, random.lognormal(0, 2, (count, width)), random.integers(-2, 4, (count, width))
    )
    is_stored = random.random((count, width)) < 1.5 / (1 + np.arange(width))
    matrix = scipy.sparse.csr_array((values[is_stored].astype(dtype), np.nonzero(is_stored)), (count, width))
    dense = matrix.toarray()
    signal = np.tanh(dense) @ random.normal(size=width) + random.normal(0, 0.3, count)
    y = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal) if classes else signal
    return matrix, dense, y


def model_of(kind, classes, **options):
    trees = {"n_estimators": 3} if kind == "forest" else {}
    return KINDS[kind][classes > 0](random_state=0, **trees | options)


def assert_same_trees(one, other):
    for mine, theirs in zip(*(getattr(model, "estimators_", [model]) for model in (one, other)), strict=True):
        assert_same_tree(mine, theirs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (0, {}),
        (0, {"max_features": 5, "max_bins": 16, "min_samples_leaf": 3}),
        (2, {"max_features": 1, "class_weight": "balanced"}),
        (2, {"max_bins": 4, "max_leaf_nodes": 40}),
        (5, {}),
        (5, {"criterion": "entropy", "min_weight_fraction_leaf": 0.01, "ccp_alpha": 1e-3}),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_trees_are_those_of_the_dense_form_in_memory_and_by_passes(device, kind, classes, options, is_weighted):
    matrix, dense, y = counts_of_words(classes, dtype=np.float32 if is_weighted else np.float64)
    weights = np.random.default_rng(0).poisson(2, len(y)) / 3 if is_weighted else None
    expected = model_of(kind, classes, device="cpu", **options).fit(dense, y, weights)
    assert_same_trees(model_of(kind, classes, device=device, **options).fit(matrix.tocsc(), y, weights), expected)
    by_passes = model_of(kind, classes, device=device, **options)
    by_passes._most_gathered_rows = 150
    assert_same_trees(by_passes.fit(matrix, y, weights), expected)


@pytest.mark.parametrize("classes", [0, 3])
def test_every_prediction_is_that_of_the_dense_form(device, classes):
    matrix, dense, y = counts_of_words(classes, 300)
    options = {"n_estimators": 30, "max_depth": 6, "oob_score": True, "device": device}
    forest, expected = (model_of("forest", classes, **options).fit(rows, y) for rows in (matrix, dense))
    assert forest.oob_score_ == expected.oob_score_
    for model in (forest, forest.estimators_[0]):
        for method in ("predict", "apply", "shap_values", *(["predict_proba"] if classes else [])):
            np.testing.assert_array_equal(getattr(model, method)(matrix), getattr(model, method)(dense))
        assert model.score(matrix, y) == model.score(dense, y)
    assert (forest.decision_path(matrix)[0] != forest.decision_path(dense)[0]).nnz == 0


def test_wide_rows_get_the_same_bins_from_a_larger_sample():
    """The usual sample of so many columns has 700 rows, and would miss most of the rare column's values."""
    matrix = scipy.sparse.random_array((2500, 3000), density=0.002, rng=0, format="lil")
    matrix[:40, 7] = np.arange(1, 41)[:, None]
    dense = matrix.toarray().astype(np.float32)
    y = dense[:, 7] > 17
    one, other = (model_of("tree", 2, max_bins=255).fit(rows, y) for rows in (scipy.sparse.csr_array(dense), dense))
    assert_same_tree(one, other)
    assert one.tree_.threshold[0] == 17.5


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_a_memory_limit_change_nothing(device, kind):
    matrix, _, y = counts_of_words(3, 30_000, 20)
    options = {"max_depth": 5, "max_bins": 32, "device": device}
    with of.config(threads=1):
        expected = model_of(kind, 3, **options).fit(matrix, y)
    for limit in ("1GB", "6MB"):
        with of.config(threads=4, memory_limit=limit):
            assert_same_trees(model_of(kind, 3, **options).fit(matrix, y), expected)


def test_rows_that_could_never_be_dense_grow_a_tree(device):
    count, width = 3000, 2_000_000
    columns = np.c_[np.random.default_rng(0).integers(width - 2, size=count), width - 1 - np.arange(count) % 2]
    matrix = scipy.sparse.csr_array((np.ones(2 * count), columns.ravel(), 2 * np.arange(count + 1)), (count, width))
    y = np.arange(count) % 2
    model = model_of("tree", 2, device=device).fit(matrix, y)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(matrix), y)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_any_entry_give_one_leaf(device, kind):
    empty = scipy.sparse.csr_array((20, 4))
    options = {"bootstrap": False} if kind == "forest" else {}
    model = model_of(kind, 0, device=device, **options).fit(empty, np.arange(20))
    np.testing.assert_allclose(model.predict(empty), 9.5)


def test_categories_are_refused():
    matrix, dense, y = counts_of_words(2, 50)
    model = model_of("tree", 2, categorical_features=[0])
    with pytest.raises(ValueError, match="Sparse rows cannot have categorical features"):
        model.fit(matrix, y)
    with pytest.raises(ValueError, match="Sparse rows cannot have categorical features"):
        model.fit(dense, y).predict(matrix)
