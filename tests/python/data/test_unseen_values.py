"""What a model says of input that is unlike its training rows, and how a network learns new categories."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.neural_network import MLPRegressor

import orefold as of
from caught_warnings import warnings_of
from orders import FRUITS, orders


@pytest.mark.parametrize(
    "template",
    [
        of.DecisionTreeClassifier(),
        of.NaiveBayes(),
        of.KMeans(2, categorical="onehot", random_state=0),
        of.KNeighborsRegressor(categorical="onehot"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_mostly_unseen_values_get_one_warning(template, device):
    table, kinds = orders()
    model = clone(template).set_params(device=device).fit(table, kinds)
    [text] = warnings_of(model.predict, table.assign(fruit=table.fruit.where(kinds == 0, table.fruit.str.title())))
    assert all(part in text for part in ("column 'fruit'", "75%", "such as 'Lemon'", "Did you mean 'lemon'?"))
    [text] = warnings_of(model.score, table.assign(fruit=kinds), kinds)
    assert all(part in text for part in ("100%", "such as 0", "include 'apple'"))
    assert warnings_of(model.predict, table.assign(fruit=table.fruit.where(kinds > 0, "fig"))) == []


def test_gaps_are_not_unseen_and_a_near_match_is_found_among_many():
    names = [f"shop {number:05}" for number in range(5000)]
    model = of.NaiveBayes().fit({"shop": names * 2}, [0] * 5000 + [1] * 5000)
    assert warnings_of(model.predict, {"shop": [None, None, names[0]]}) == []
    for given in ("SHOP 04321", " shop 04321", "shop 04321."):
        assert "Did you mean 'shop 04321'?" in warnings_of(model.predict, {"shop": [given, None]})[0]


def test_the_command_line_warns_too(orefold):
    table, kinds = orders()
    table.assign(kind=kinds).to_csv("train.csv", index=False)
    table.assign(fruit=kinds).to_csv("codes.csv", index=False)
    assert orefold("train bayes train.csv --target kind --model model.ofm")[0] == 0
    status, _, errors = orefold("predict model.ofm codes.csv --scores")
    assert (status, errors.count("In column 'fruit', 100%")) == (0, 1)


def test_columns_without_names_are_taken_by_position_with_a_warning(tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 2))
    np.save(tmp_path / "rows.npy", values)
    named = of.KMeans(2, random_state=0).fit(pd.DataFrame(values, columns=["x", "y"]))
    for data in (values, values.tolist(), pd.DataFrame(values), tmp_path / "rows.npy"):
        [text] = warnings_of(named.predict, data)
        assert "by position, as 'x', 'y'" in text
    assert warnings_of(named.predict, {"y": values[:, 1], "x": values[:, 0]}) == []
    assert warnings_of(of.KMeans(2, random_state=0).fit(tmp_path / "rows.npy").predict, values) == []


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_later_category_is_learned_as_if_its_weights_had_been_zero(solver, plain_device):
    """scikit-learn has every category from the start. Those that no row has had yet get no gradient."""
    table, kinds = orders()
    dense = np.column_stack([np.eye(4)[kinds], table.kilos])
    options = {"hidden_layer_sizes": (5,), "solver": solver, "alpha": 0, "shuffle": False, "batch_size": 50}
    ours = of.MLPRegressor(**options, categorical="onehot", random_state=0, device=plain_device)
    theirs = MLPRegressor(**options, random_state=0)
    first = kinds % 2 == 1
    ours.partial_fit(table[first], kinds[first])
    theirs.partial_fit(dense[first], kinds[first])
    theirs.coefs_[0][:] = 0
    theirs.coefs_[0][[1, 3, 4]], theirs.coefs_[1][:] = ours.coefs_
    theirs.intercepts_[0][:], theirs.intercepts_[1][:] = ours.intercepts_
    del theirs._optimizer
    ours._moments = ours._moments[:0]
    for _ in range(3):
        ours.partial_fit(table, kinds)
        theirs.partial_fit(dense, kinds)
    assert list(ours.encoded_names_) == [*(f"fruit={name}" for name in FRUITS), "kilos"]
    np.testing.assert_allclose(ours.predict(table), theirs.predict(dense), rtol=1e-7, atol=1e-9)


def test_a_new_category_keeps_the_optimiser_and_the_scales(tmp_path):
    """A new category in a row of weight zero must change nothing."""
    table, kinds = orders()
    options = {"categorical": "onehot", "standardize": True, "on_missing": "mean", "random_state": 0}
    plain, widened = (of.MLPClassifier((6, 3), **options).partial_fit(table, kinds, classes=range(4)) for _ in "ab")
    weights = np.arange(len(table)) > 0
    plain.partial_fit(table, kinds, weights)
    widened.partial_fit(table.assign(fruit=table.fruit.where(weights, "fig")), kinds, weights).save(tmp_path / "m.ofm")
    loaded, gaps = of.load(tmp_path / "m.ofm"), table.assign(fruit=table.fruit.where(kinds > 0))
    assert loaded.categories_ == {"fruit": ["apple", "fig", "lemon", "melon", "quince"]}
    np.testing.assert_allclose(loaded.predict_proba(gaps), plain.predict_proba(gaps), rtol=1e-9)


def test_a_failed_batch_adds_no_category():
    table, kinds = orders()
    model = of.MLPRegressor(hidden_layer_sizes=3, categorical="onehot", random_state=0).partial_fit(table, kinds)
    before = model.predict(table)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit({"fruit": ["fig"], "kilos": [np.nan]}, [1])
    assert model.categories_ == {"fruit": FRUITS.tolist()}
    np.testing.assert_array_equal(model.predict(table), before)
