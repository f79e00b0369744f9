"""Cross-validation of models that drop rows with gaps. The oracle is scikit-learn on the complete rows."""

import numpy as np
import pytest
from sklearn import metrics, neighbors
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import orefold as of

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(300, 2))
AMOUNTS = ROWS.sum(axis=1) + RANDOM.normal(size=300)
LABELS = np.where(AMOUNTS > 0.7, "high", "low")
IS_WHOLE = RANDOM.random(300) > 0.1
ROWS[~IS_WHOLE, 1] = np.nan
FOLDS = list(KFold(3).split(ROWS))


def oracles(name, targets):
    for training, test in FOLDS:
        training = training[IS_WHOLE[training]]
        yield getattr(neighbors, name)().fit(ROWS[training], targets[training]), test, test[IS_WHOLE[test]]


@pytest.mark.parametrize(("name", "targets"), [("KNeighborsClassifier", LABELS), ("KNeighborsRegressor", AMOUNTS)])
def test_the_own_score_leaves_dropped_rows_out(name, targets):
    found = cross_val_score(getattr(of, name)(on_missing="drop"), ROWS, targets, cv=FOLDS)
    np.testing.assert_allclose(
        found, [one.score(ROWS[whole], targets[whole]) for one, _, whole in oracles(name, targets)]
    )


@pytest.mark.parametrize(
    ("name", "targets", "scoring", "metric", "predict"),
    [
        ("KNeighborsClassifier", LABELS, "accuracy", metrics.accuracy_score, lambda one, rows: one.predict(rows)),
        (
            "KNeighborsClassifier",
            LABELS,
            "roc_auc",
            metrics.roc_auc_score,
            lambda one, rows: one.predict_proba(rows)[:, 1],
        ),
        ("KNeighborsRegressor", AMOUNTS, "r2", metrics.r2_score, lambda one, rows: one.predict(rows)),
    ],
)
def test_a_scorer_gets_a_guess_for_each_dropped_row(name, targets, scoring, metric, predict):
    expected = []
    for oracle, test, whole in oracles(name, targets):
        answers = predict(oracle, ROWS[whole])
        guess = "low" if scoring == "accuracy" else answers.mean()
        truth = np.concatenate([targets[whole], targets[test[~IS_WHOLE[test]]]])
        expected.append(metric(truth, [*answers, *[guess] * (len(test) - len(whole))]))
    with pytest.warns(UserWarning, match="on_missing='drop' predicts nothing"):
        found = cross_val_score(
            make_pipeline(getattr(of, name)(on_missing="drop")), ROWS, targets, cv=FOLDS, scoring=scoring
        )
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "targets", "scoring"),
    [("MLPClassifier", AMOUNTS > 0, "f1"), ("MLPClassifier", LABELS, "roc_auc"), ("MLPRegressor", AMOUNTS, "r2")],
)
def test_networks_are_scored_too(name, targets, scoring):
    model = getattr(of, name)(hidden_layer_sizes=(), solver="lbfgs", on_missing="drop", random_state=0)
    with pytest.warns(UserWarning, match="predicts nothing"):
        assert cross_val_score(model, ROWS, targets, cv=FOLDS, scoring=scoring).min() > 0.3


def test_a_scoring_function_of_the_user_sees_the_dropped_rows():
    def dropped(model, rows, _labels):
        return model.predict(rows).tolist().count(None)

    found = cross_val_score(of.KNeighborsClassifier(on_missing="drop"), ROWS, LABELS, cv=FOLDS, scoring=dropped)
    assert found.sum() == np.count_nonzero(~IS_WHOLE)


def test_no_row_to_score_is_an_error():
    model = of.KNeighborsClassifier(on_missing="drop").fit(ROWS, LABELS)
    with pytest.raises(ValueError, match="on_missing='drop' leaves none to score"):
        metrics.get_scorer("accuracy")(model, ROWS[~IS_WHOLE], LABELS[~IS_WHOLE])
