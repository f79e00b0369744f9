"""Boosting that stops by given rows or by a scorer, against scikit-learn's metrics of the staged predictions."""

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

import orefold as of
from tree_oracle import random_table

OPTIONS = {"learning_rate": 0.5, "min_samples_leaf": 3, "n_iter_no_change": 3, "random_state": 0}


def halves(classes):
    rows, y = random_table(0, 600, classes)
    return (rows[:300], y[:300]), {"X_val": rows[300:], "y_val": y[300:], "sample_weight_val": np.arange(300) % 3}


def assert_stopped_at_the_first_stall(model):
    scores, rounds = model.validation_score_, model.n_iter_no_change
    stalls = [
        at for at in range(rounds, len(scores)) if scores[at - rounds + 1 : at + 1].max() <= scores[at - rounds] + 1e-7
    ]
    assert stalls == [model.n_iter_]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_given_rows_stop_the_same_trees_by_their_loss(device, classes):
    training, validation = halves(classes)
    kind = of.HistGradientBoostingClassifier if classes else of.HistGradientBoostingRegressor
    model = kind(device=device, **OPTIONS).fit(*training, **validation)
    assert_stopped_at_the_first_stall(model)
    loss, factor = (sklearn.metrics.log_loss, 1) if classes else (sklearn.metrics.mean_squared_error, 0.5)
    for scores, (rows, y, weights) in (
        (model.train_score_, (*training, None)),
        (model.validation_score_, validation.values()),
    ):
        stages = model.staged_predict_proba(rows) if classes else model.staged_predict(rows)
        np.testing.assert_allclose(-scores[1:], [factor * loss(y, one, sample_weight=weights) for one in stages], 1e-6)
    plain = kind(max_iter=model.n_iter_, **OPTIONS).fit(*training)
    np.testing.assert_array_equal(model.shap_values(training[0]), plain.shap_values(training[0]))


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [("balanced_accuracy", sklearn.metrics.balanced_accuracy_score), (None, sklearn.metrics.accuracy_score)],
)
def test_a_scorer_judges_every_round(scoring, metric):
    (rows, y), validation = halves(2)
    names = np.array(["no", "yes"])
    validation["y_val"] = names[validation["y_val"]]
    model = of.HistGradientBoostingClassifier(scoring=scoring, **OPTIONS).fit(rows, names[y], **validation)
    assert_stopped_at_the_first_stall(model)
    others, truth, weights = validation.values()
    expected = [metric(truth, one, sample_weight=weights) for one in model.staged_predict(others)]
    np.testing.assert_allclose(model.validation_score_[1:], expected)


def test_a_function_gets_the_held_out_rows_and_the_model_still_saves(tmp_path):
    rows, y = random_table(0, 200, 0)
    sizes = set()

    def scorer(model, table, truth):
        sizes.add(len(table))
        return -np.abs(model.predict(table) - truth).mean()

    table = pd.DataFrame(rows).add_prefix("x")
    model = of.HistGradientBoostingRegressor(scoring=scorer, early_stopping=True, validation_fraction=50, **OPTIONS)
    assert_stopped_at_the_first_stall(model.fit(table, y))
    assert sizes == {50, 150}
    assert model.to_trees()[0][0].tree_.n_node_samples[0] == 150
    model.save(tmp_path / "model.ofm")
    np.testing.assert_array_equal(of.load(tmp_path / "model.ofm").predict(table), model.predict(table))


def test_validation_rows_may_be_a_table_with_other_categories():
    days = {"sky": ["sun", "fog", "rain"] * 40, "walk": ["yes", "yes", "no"] * 40}
    later = {"walk": ["yes", "yes"], "sky": ["sun", "snow"]}
    model = of.HistGradientBoostingClassifier(max_iter=4).fit(days, "walk", X_val=later, y_val="walk")
    assert model.validation_score_[-1] == pytest.approx(np.log(model.predict_proba(later)[:, 1]).mean())


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X_val": {"x": [1]}}, "both X_val and y_val"),
        ({"early_stopping": False}, {"X_val": {"x": [1]}, "y_val": [0]}, "early_stopping is False"),
        ({}, {"X_val": {"x": [1]}, "y_val": [7]}, "not among the classes"),
        ({"early_stopping": True, "scoring": "f1"}, {}, "as arrays or DataFrames"),
        ({"early_stopping": True, "scoring": "luck"}, {}, "luck"),
    ],
)
def test_what_cannot_be_judged_is_refused(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        of.HistGradientBoostingClassifier(**options).fit({"x": [1, 2], "y": [0, 1]}, "y", **arguments)
