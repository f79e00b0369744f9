"""Networks whose rows have several labels. test_mlp.py checks their gradients and steps."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.metrics import accuracy_score, get_scorer

import orefold as of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = np.random.default_rng(0).normal(size=(1500, 4))
LABELS = (ROWS @ np.random.default_rng(1).normal(size=(4, 3)) > 0.3).astype(int)


def network(**options):
    return of.MLPClassifier((), learning_rate_init=0.05, max_iter=3, random_state=0).set_params(**options)


@pytest.mark.parametrize("count", [2, 3])
def test_each_label_has_a_probability_and_a_row_is_right_only_if_all_are(device, count):
    labels, weights = LABELS[:, :count], np.arange(len(ROWS)) % 5
    model = network(device=device).fit(ROWS, labels)
    expected = expit(ROWS @ model.coefs_[0] + model.intercepts_[0])
    np.testing.assert_allclose(model.predict_proba(ROWS), expected)
    np.testing.assert_array_equal(model.predict(ROWS), (expected > 0.5).astype(int), strict=True)
    assert 0.5 < model.score(ROWS, labels, weights) < 1
    assert model.score(ROWS, labels, weights) == accuracy_score(labels, expected > 0.5, sample_weight=weights)
    assert (model.classes_.tolist(), model.n_outputs_, model.out_activation_) == ([*range(count)], count, "logistic")


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, list, np.bool_, pd.DataFrame, scipy.sparse.coo_array, scipy.sparse.csr_matrix]
)
def test_every_form_of_the_labels_gives_the_same_model(tmp_path, form):
    expected, labels = network().fit(ROWS, LABELS), form(LABELS)
    with of.config(memory_limit="1MB"):
        network().fit(ROWS, labels).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm")
    found = model.predict(ROWS)
    np.testing.assert_array_equal(found.toarray() if scipy.sparse.issparse(labels) else found, expected.predict(ROWS))
    assert model.score(ROWS, labels) == expected.score(ROWS, LABELS)


def test_a_dropped_row_has_no_labels_and_no_part_in_the_score(device):
    rows = ROWS.copy()
    rows[0, 1] = np.nan
    model = network(on_missing="drop", device=device).fit(rows, LABELS)
    assert model.predict(rows)[:2].tolist() == [[None] * 3, model.predict(rows[1:2])[0].tolist()]
    assert model.score(rows, LABELS) == model.score(rows[1:], LABELS[1:])
    with pytest.warns(UserWarning, match="scorers need every row"):
        assert get_scorer("accuracy")(model, rows, LABELS) == pytest.approx(model.score(rows, LABELS), abs=1e-3)


def test_the_command_line_writes_a_column_for_each_label(orefold):
    table = pd.DataFrame(ROWS, columns=list("abcd"))
    model = network().fit(table, LABELS)
    model.save("tags.ofm")
    table.to_parquet("rows.parquet")
    assert orefold("predict tags.ofm rows.parquet --scores -o tags.csv")[0] == 0
    found = pd.read_csv("tags.csv")
    np.testing.assert_array_equal(found[["label_0", "label_1", "label_2"]], model.predict(table))
    np.testing.assert_allclose(found.filter(like="probability_"), model.predict_proba(table))


def test_fitting_again_may_change_the_form():
    model = network().fit(ROWS, scipy.sparse.csr_array(LABELS)).fit(ROWS, LABELS[:, 0])
    assert model.predict(ROWS).shape == (len(ROWS),)
    assert isinstance(model.fit(ROWS, LABELS).predict(ROWS), np.ndarray)
    assert not hasattr(model, "class_count_")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.fit(ROWS, LABELS + np.eye(1500, 3, -1200) / 2), "at row 1200, column 0.*only 0 and 1"),
        (lambda model: model.fit(ROWS, np.where(LABELS, "a", "b")), "could not convert"),
        (lambda model: model.fit(ROWS, LABELS[1:]), "1499 rows"),
        (lambda model: model.partial_fit(ROWS, LABELS[:, 0]), "began with several labels"),
        (lambda model: model.partial_fit(ROWS, LABELS[:, :2]), "is 2, but training began with 3"),
        (lambda model: model.partial_fit(ROWS, LABELS, classes=[0, 1]), "number the 3 columns"),
        (lambda model: model.score(ROWS, LABELS[:, 0]), "a column for each label"),
        (lambda model: model.score(ROWS, LABELS[:, :2]), "predictions have"),
        (lambda model: model.score(ROWS, None), "several labels"),
        (lambda _: network().fit(ROWS, LABELS[:, 0]).partial_fit(ROWS, LABELS), "began with one class"),
    ],
)
def test_bad_labels_are_named_and_leave_the_model_whole(call, words):
    model = network().fit(ROWS, LABELS)
    expected = model.predict_proba(ROWS)
    with pytest.raises(of.Error, match=words):
        call(model)
    np.testing.assert_array_equal(model.predict_proba(ROWS), expected)
