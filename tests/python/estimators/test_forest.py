"""Random forests, against brute force, the definition of SHAP values, and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.ensemble
import sklearn.metrics

import orefold as of
from boosting_oracle import bins_of, shapley_values
from orefold import _core
from orefold._config import changed_settings
from tree_oracle import Expectations, assert_every_split_is_best, assert_same_tree, random_table

MIXED = {"categorical_features": [3, 4]}


def forest(classes, trees=3, library=of, **options):
    kind = library.RandomForestClassifier if classes else library.RandomForestRegressor
    return kind(trees, **{"random_state": 0} | options)


def values_of(model, rows):
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


def draws_of(model, weights):
    """Returns how often each tree drew each row."""
    if weights is None:
        return np.array([np.bincount(drawn, minlength=model._training_rows) for drawn in model.estimators_samples_])
    means = weights / weights[weights > 0].mean()
    return np.array([_core.bootstrap_counts(seed, means) for seed in model._sample_seeds.tolist()])


def saved(model, folder):
    model.save(folder / "model.ofm")
    return (folder / "model.ofm").read_bytes()


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (0, {}),
        (0, {"min_samples_leaf": 5, **MIXED}),
        (2, {"min_weight_fraction_leaf": 0.011}),
        (2, {"criterion": "entropy", **MIXED}),
        (5, {"min_samples_leaf": 3, "max_depth": 7}),
        (5, {"criterion": "entropy", "min_samples_split": 9}),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_split_is_the_best_for_the_rows_that_its_tree_drew(device, classes, options, is_weighted):
    rows, y = random_table(classes, 600, classes, np.float64 if is_weighted else np.float32)
    weights = np.random.default_rng(0).exponential(size=600) if is_weighted else None
    model = forest(classes, 1, max_features=None, max_bins=16, device=device, **options).fit(rows, y, weights)
    booster = of.HistGradientBoostingRegressor(max_iter=1, max_bins=16).fit(rows, y)
    bins = np.where(np.isnan(rows), np.nan, bins_of(booster, rows))
    assert_every_split_is_best(model.estimators_[0], rows, y, draws_of(model, weights)[0], bins=bins)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (0, {"min_samples_leaf": 2}),
        (0, {"max_features": 2, "max_leaf_nodes": 300, **MIXED}),
        (2, {}),
        (2, {"max_features": 1, "class_weight": "balanced", "ccp_alpha": 1e-4, "max_samples": 0.5}),
        (3, {"criterion": "entropy", "min_impurity_decrease": 1e-4, "bootstrap": False}),
        (32, {"max_depth": 9, "min_weight_fraction_leaf": 1e-3}),
        (40, {"max_depth": 8, **MIXED}),
    ],
)
def test_the_same_bytes_on_any_threads_instructions_shards_and_device(device, monkeypatch, tmp_path, classes, options):
    rows, y = random_table(1, 12_000, classes)
    with of.config(threads=1):
        expected = saved(forest(classes, device="cpu", **options).fit(rows, y), tmp_path)
    model = forest(classes, device=device, **options)
    for threads, instructions in ((2, "avx2"), (7, "baseline")):
        with of.config(threads=threads), monkeypatch.context() as patch:
            patch.setenv("OREFOLD_INSTRUCTION_SET", instructions)
            assert saved(model.fit(rows, y), tmp_path) == expected
    with changed_settings(scatter_seed=4):
        assert saved(model.fit(rows, y), tmp_path) == expected
    for most_gathered_rows in (0, 1500):
        model._most_gathered_rows = most_gathered_rows
        assert saved(model.fit(rows, y), tmp_path) == expected


@pytest.mark.parametrize("classes", [0, 2])
def test_a_tenth_of_the_memory_gives_the_same_bytes(plain_device, tmp_path, classes):
    device = plain_device
    rows, y = random_table(2, 600_000, classes)
    rows = np.tile(rows, 4)
    model = forest(classes, 2, max_features=4, min_samples_leaf=500, max_bins=50, device=device)
    expected = saved(model.fit(rows, y), tmp_path)
    with of.config(memory_limit=rows.nbytes // 10 if device == "cpu" else rows.nbytes // 2, threads=2):
        assert saved(model.fit(rows, y), tmp_path) == expected


@pytest.mark.parametrize("classes", [0, 2, 11])
@pytest.mark.parametrize("count", [1, 3, 37, 700])
def test_it_predicts_the_mean_of_its_trees(device, classes, count):
    rows, y = random_table(3, 3000, classes)
    model = forest(classes, 7, device=device, **MIXED).fit(rows, y)
    later = random_table(4, 700, classes)[0][:count]
    leaves = model.apply(later)
    expected = sum(tree.tree_.value[own, 0] for tree, own in zip(model.estimators_, leaves.T, strict=True)) / 7
    np.testing.assert_array_equal(values_of(model, later).reshape(count, -1), expected)
    if classes:
        np.testing.assert_array_equal(model.predict(later), expected.argmax(axis=1))
    paths, starts = model.decision_path(later)
    assert paths.toarray()[np.arange(count)[:, None], leaves + starts[:-1]].all()


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("weights", [None, np.arange(500) % 4.0])
def test_out_of_bag_values_come_from_the_trees_that_left_a_row_out(device, classes, weights):
    rows, y = random_table(5, 500, classes)
    with pytest.warns(UserWarning, match="leaves those out"):
        model = forest(classes, 6, oob_score=True, device=device).fit(rows, y, weights)
    left_out = draws_of(model, weights) == 0
    values = np.array([values_of(tree, rows).reshape(500, -1) for tree in model.estimators_])
    with np.errstate(invalid="ignore"):
        expected = (values * left_out[:, :, None]).sum(axis=0) / left_out.sum(axis=0)[:, None]
    found = model.oob_decision_function_ if classes else model.oob_prediction_[:, None]
    np.testing.assert_allclose(found, expected, atol=1e-14)
    judged = left_out.any(axis=0)
    metric = sklearn.metrics.accuracy_score if classes else sklearn.metrics.r2_score
    assert model.oob_score_ == pytest.approx(
        metric(y[judged], found[judged].argmax(axis=1) if classes else found[judged])
    )


def test_a_function_may_score_out_of_bag_and_the_model_still_saves(tmp_path):
    rows, y = random_table(5, 300, 0)
    model = forest(0, 40, oob_score=sklearn.metrics.mean_absolute_error).fit(rows, y)
    assert model.oob_score_ == pytest.approx(np.abs(model.oob_prediction_ - y).mean())
    saved(model, tmp_path)
    assert of.load(tmp_path / "model.ofm").oob_score_ == model.oob_score_


@pytest.mark.parametrize(("max_samples", "rate"), [(None, 1), (0.1, 0.1), (5000, 0.25), (6.5, 6.5)])
def test_draws_follow_a_poisson_distribution(max_samples, rate):
    model = forest(0, 2, max_depth=1, max_samples=max_samples).fit(np.arange(20_000)[:, None], np.arange(20_000))
    one, other = (np.bincount(drawn, minlength=20_000) for drawn in model.estimators_samples_)
    np.testing.assert_allclose(
        np.bincount(one, minlength=32) / 20_000, scipy.stats.poisson.pmf(range(32), rate), atol=0.012
    )
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.03


@pytest.mark.parametrize("most_gathered_rows", [0, 10])
def test_a_tree_that_draws_no_row_draws_again(device, most_gathered_rows):
    model = forest(0, 30, device=device)
    model._most_gathered_rows = most_gathered_rows
    assert model.fit([[1], [2]], [7, 9], [1, 0]).predict([[2]]).tolist() == [7]
    assert draws_of(model, np.array([1.0, 0]))[:, 0].all()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_shap_values_are_those_of_the_definition_and_sum_to_the_prediction(device, classes):
    rows, y = random_table(2, 2000, classes)
    model = forest(classes, max_depth=4, device=device).fit(rows[:, :5], y)
    found = model.shap_values(rows[:3, :5]).reshape(3, 6, -1)
    outputs = {0: [0], 2: [1], 3: [0, 1, 2]}[classes]
    for at, output in enumerate(outputs):
        trees = [Expectations(tree, output, 1 / 3) for tree in model.estimators_]
        np.testing.assert_allclose(found[:, :, at], [shapley_values(trees, 0, row) for row in rows[:3, :5]], atol=1e-12)
    model = forest(classes, device=device, **MIXED).fit(rows, y)
    expected = values_of(model, rows[:50]).reshape(50, -1)[:, outputs]
    np.testing.assert_allclose(model.shap_values(rows[:50]).sum(axis=1).reshape(50, -1), expected, atol=1e-11)


def test_a_warm_start_adds_the_trees_of_one_longer_fit(tmp_path):
    rows, y = random_table(6, 800)
    options = {"warm_start": True, "oob_score": True}
    model = pickle.loads(pickle.dumps(forest(2, 30, **options).fit(rows, y)))
    saved(model, tmp_path)
    model = of.load(tmp_path / "model.ofm").set_params(n_estimators=40).fit(rows, y)
    assert saved(model, tmp_path) == saved(forest(2, 40, **options).fit(rows, y), tmp_path)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert len(model.fit(rows, y).estimators_) == 40
    with pytest.raises(ValueError, match="must be at least 40"):
        model.set_params(n_estimators=5).fit(rows, y)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_it_is_as_good_as_scikit_learns(classes):
    (rows, y), later = (random_table(seed, count, classes) for seed, count in ((0, 3000), (1, 20_000)))
    ours, theirs = (forest(classes, 50, library).fit(rows, y) for library in (of, sklearn.ensemble))
    assert ours.score(*later) > theirs.score(*later) - 0.01
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.025)


def test_small_nodes_split_within_a_bin():
    x = np.random.default_rng(0).random((4000, 1))
    model = forest(0, 1, bootstrap=False, max_bins=40).fit(x, np.sin(300 * x[:, 0]))
    np.testing.assert_array_equal(model.predict(x), np.sin(300 * x[:, 0]))


@pytest.mark.parametrize(("classes", "most_gathered_rows"), [(0, 10**9), (0, 0), (0, 400), (3, 10**9), (3, 0)])
def test_large_nodes_that_bins_cannot_split_are_split_between_their_values(
    device, tmp_path, classes, most_gathered_rows
):
    draw = np.random.default_rng(0)
    x = np.column_stack([draw.lognormal(size=3000), np.ones(3000)])
    y = (x[:, 0] * 7).astype(int) % 3 if classes else x[:, 0]
    model = forest(classes, 2, bootstrap=False, max_features=1, max_bins=4, device=device)
    model._most_gathered_rows = most_gathered_rows
    np.testing.assert_array_equal(model.fit(x, y).predict(x), y)
    expected = forest(classes, 2, bootstrap=False, max_features=1, max_bins=4, device="cpu").fit(x, y)
    assert saved(model, tmp_path) == saved(expected, tmp_path)


@pytest.mark.parametrize("weight", ["balanced", {"1": 500}])
def test_class_weights_raise_recall_as_in_scikit_learn(weight):
    (rows, score), (later, truth) = (random_table(seed, 6000, 0) for seed in (0, 1))
    ours = forest(2, 40, class_weight=weight).fit(rows, (score > 2.5) * 1)
    theirs = forest(2, 40, sklearn.ensemble, class_weight=weight if weight == "balanced" else {0: 1, 1: 500})
    recalls = [one.predict(later[truth > 2.5]).mean() for one in (ours, theirs.fit(rows, (score > 2.5) * 1))]
    assert recalls[0] == pytest.approx(recalls[1], abs=0.04)
    assert recalls[0] > forest(2, 40).fit(rows, score > 2.5).predict(later[truth > 2.5]).mean() + 0.08
    assert not hasattr(ours, "estimators_samples_")


def test_text_of_many_values_and_unseen_values(device):
    draw = np.random.default_rng(0)
    shops = draw.integers(0, 700, 20_000)
    table = pd.DataFrame({"shop": shops.astype(str), "x": draw.random(20_000), "y": shops % 7.0})
    model = forest(0, 5, device=device).fit(table, "y")
    np.testing.assert_array_equal(model.predict(table), table.y)
    unseen, missing = model.predict(pd.DataFrame({"shop": ["new", None], "x": [0.5, 0.5]}))
    assert 0 <= unseen == missing <= 6


def test_n_jobs_and_the_seed():
    rows, y = random_table(7, 500)
    one, same, other = (
        forest(2, 1, n_jobs=jobs, random_state=seed).fit(rows, y) for jobs, seed in ((1, 0), (-2, 0), (9, 1))
    )
    assert_same_tree(one.estimators_[0], same.estimators_[0])
    assert not np.array_equal(one.predict_proba(rows), other.predict_proba(rows))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"bootstrap": False, "oob_score": True}, "oob_score needs bootstrap=True"),
        ({"bootstrap": False, "max_samples": 0.5}, "max_samples needs bootstrap=True"),
        ({"max_samples": 17}, "more than 8 times the 2 rows"),
        ({"class_weight": "even"}, "'class_weight' parameter"),
        ({"class_weight": {0: 0, 1: 0}}, "every row a weight of zero"),
        ({"max_bins": 256}, "'max_bins' parameter"),
    ],
)
def test_bad_options(options, text):
    with pytest.raises(ValueError, match=text):
        forest(2, **options).fit([[0], [1]], [0, 1])


def test_a_forest_that_could_not_fit_in_memory_is_refused_after_one_tree():
    with pytest.raises(MemoryError, match="Set min_samples_leaf"):
        forest(0, 2**20, device="cpu").fit(*random_table(0, 50_000, 0))
