"""Columns of two values and classes that are constant in a column, in naive Bayes and latent classes."""

import numpy as np
import pandas as pd
import pytest
import sklearn.naive_bayes

import orefold as of
from oracles import assert_same_fit

PAIRS = [(0, 1), (1, 2), (-1, 1), (0.1, 0.7), (0, 1e6), (2019, 2020), (-3e-9, 0)]


def claims(count=1000, seed=0):
    """`amount` tells the classes apart nine times in ten, and `flag` is set in five rows of one class."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    flags = np.zeros(count, bool)
    flags[random.choice(np.flatnonzero(labels), 5, replace=False)] = True
    return pd.DataFrame({"amount": random.normal(2.8 * labels), "flag": flags}), labels


def as_numbers(table, low, high):
    return table.assign(flag=np.where(table["flag"], high, low))


@pytest.mark.parametrize("pair", PAIRS, ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_bayes_takes_two_values_as_scikit_learn_takes_booleans(device, pair, is_weighted):
    table, labels = claims()
    weights = np.random.default_rng(1).exponential(size=len(table)) if is_weighted else None
    numbers = as_numbers(table, *pair)
    model = of.NaiveBayes(alpha=0.5, var_smoothing=0, device=device).fit(numbers, labels, weights)
    flags = sklearn.naive_bayes.BernoulliNB(alpha=0.5).fit(table[["flag"]], labels, weights)
    amounts = sklearn.naive_bayes.GaussianNB(var_smoothing=0).fit(table[["amount"]], labels, weights)
    joints = flags.predict_joint_log_proba(table[["flag"]]) + amounts.predict_joint_log_proba(table[["amount"]])
    np.testing.assert_allclose(model.predict_joint_log_proba(numbers), joints - flags.class_log_prior_, rtol=1e-8)
    assert model.score(numbers, labels) > 0.9


@pytest.mark.parametrize("form", ["float32", "rows.csv", "rows.parquet", "saved"])
def test_every_form_of_the_column_gives_the_boolean_model(tmp_path, form):
    table, labels = claims()
    table["amount"] = table["amount"].astype(np.float32).astype(np.float64)
    numbers = as_numbers(table, 0, 1)
    numbers.to_csv(tmp_path / "rows.csv", index=False)
    numbers.to_parquet(tmp_path / "rows.parquet")
    data = {"float32": numbers.to_numpy(np.float32), "saved": numbers}.get(form, tmp_path / form)
    model = of.NaiveBayes().fit(data, labels)
    if form == "saved":
        model.save(tmp_path / "model.ofm")
        model = of.load(tmp_path / "model.ofm")
    expected = of.NaiveBayes().fit(table, labels).predict_proba(table)
    np.testing.assert_allclose(model.predict_proba(data), expected, rtol=1e-9)


def test_gaps_and_rows_without_weight_are_no_third_value(device):
    table, labels = claims()
    table["flag"] = table["flag"].astype("boolean").mask(np.arange(1000) % 7 == 0)
    numbers = table.astype({"flag": float})
    numbers.loc[[3, 500], "flag"] = 0.5, 9
    weights = np.ones(1000)
    weights[[3, 500]] = 0
    ours, expected = (of.NaiveBayes(device=device).fit(rows, labels, weights) for rows in (numbers, table))
    np.testing.assert_allclose(ours.predict_proba(numbers[501:]), expected.predict_proba(table[501:]), rtol=1e-9)


def test_one_row_between_two_values_makes_the_column_gaussian(device):
    values = np.random.default_rng(0).integers(2, size=(2000, 1)).astype(float)
    values[1500] = 1 - 2**-40
    labels = np.arange(2000) % 2
    ours = of.NaiveBayes(device=device).fit(values, labels).predict_joint_log_proba(values)
    np.testing.assert_allclose(
        ours, sklearn.naive_bayes.GaussianNB().fit(values, labels).predict_joint_log_proba(values)
    )


@pytest.mark.parametrize("rare", [[1, 1, 1, 1, 1], [1, 1, 1, 2, -3]], ids=str)
def test_batches_give_the_bits_of_one_fit_as_values_and_classes_appear(device, tmp_path, rare):
    table, labels = claims()
    numbers = as_numbers(table, 0.0, 1.0)
    numbers.loc[table["flag"], "flag"] = rare
    numbers.loc[:99, "flag"] = np.nan
    order = np.argsort(-labels, kind="stable")
    numbers, labels = numbers.iloc[order], labels[order]
    model = of.NaiveBayes()
    for first in range(0, 1000, 50):
        model.set_params(device=device).partial_fit(numbers[first : first + 50], labels[first : first + 50], [0, 1])
        model.save(tmp_path / "model.ofm")
        model = of.load(tmp_path / "model.ofm")
    whole = of.NaiveBayes(device="cpu").fit(numbers, labels)
    assert_same_fit(model, whole)
    np.testing.assert_array_equal(model.predict_proba(numbers), whole.predict_proba(numbers))


def test_other_values_lean_to_the_class_of_the_nearer_one():
    model = of.NaiveBayes().fit([[0]] * 9 + [[10]] * 9, ["low"] * 9 + ["high"] * 9)
    assert model.predict([[-5], [4], [6], [30]]).tolist() == ["low", "low", "high", "high"]


def test_no_smoothing_rules_a_class_out():
    model = of.NaiveBayes(alpha=0).fit([[0], [0], [0], [1]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0], [1]]), [[2 / 3, 1 / 3], [0, 1]], atol=1e-12)


def test_gaussian_bayes_stays_scikit_learns():
    table, labels = claims()
    numbers = as_numbers(table, 0, 1)
    ours, theirs = (kind().fit(numbers, labels) for kind in (of.GaussianNB, sklearn.naive_bayes.GaussianNB))
    np.testing.assert_allclose(ours.predict_proba(numbers), theirs.predict_proba(numbers), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("usual", [0, 1, 99.5])
@pytest.mark.parametrize("rare", [[1, 2, 3, 1, 1], [-2.5, 0.1, 40, 7, -9]], ids=str)
def test_a_constant_class_does_not_win_by_a_value_that_all_classes_have(device, usual, rare):
    table, labels = claims()
    numbers = as_numbers(table, float(usual), np.nan)
    numbers.loc[table["flag"], "flag"] = np.add(rare, usual)
    without = sklearn.naive_bayes.GaussianNB().fit(table[["amount"]], labels).score(table[["amount"]], labels)
    assert of.NaiveBayes(device=device).fit(numbers, labels).score(numbers, labels) >= without - 0.005


@pytest.mark.parametrize(("constant", "centre"), [(0, 0), (0, 3), (-999, 0)])
def test_a_constant_class_wins_by_a_value_that_is_its_own(device, constant, centre):
    labels = np.arange(1000) % 2
    values = np.where(labels, np.random.default_rng(0).normal(centre, size=1000), constant)[:, None]
    assert of.NaiveBayes(device=device).fit(values, labels).score(values, labels) > 0.99


def visitors(count=3000):
    """Two classes, which differ in `minutes` and a little in `flag`."""
    random = np.random.default_rng(0)
    classes = random.random(count) < 0.4
    return pd.DataFrame({"minutes": random.normal(8 * classes), "flag": random.random(count) < 0.3 + 0.2 * classes})


@pytest.mark.parametrize("pair", [(0, 1), (0, 100), (0.1, 0.7)], ids=str)
def test_latent_classes_take_two_values_as_booleans(plain_device, pair):
    table = visitors()
    numbers = as_numbers(table, *pair)
    options = {"max_classes": 6, "tol": 1e-6, "max_iter": 999, "random_state": 0, "device": plain_device}
    ours, expected = (of.LatentClasses(**options).fit(rows) for rows in (numbers, table))
    assert ours.n_classes_ == expected.n_classes_ == 2
    np.testing.assert_allclose(
        ours.score_samples(numbers), expected.score_samples(table), atol=0.05
    )  # The starts differ.
    assert ours.bic(numbers) == pytest.approx(expected.bic(table), abs=1)
    assert ours.describe()["influence"].to_pylist() == pytest.approx(expected.describe()["influence"].to_pylist(), 0.01)
    gap = ours.impute({"minutes": [0], "flag": [None]})["flag"][0].as_py()
    assert gap == pytest.approx(np.average(pair, weights=[0.7, 0.3]), abs=0.03 * (pair[1] - pair[0]))
