"""Amounts that are mostly zero, in naive Bayes."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.naive_bayes

import orefold as of
from oracles import assert_same_fit
from paths import FIXTURES


def accounts(count=4000, seed=0):
    """`age` tells the classes apart nine times in ten. Refunds are rare in both, and far larger in one."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    refunds = (random.random(count) < 0.02) * random.exponential(np.where(labels, 900, 8))
    return pd.DataFrame({"age": random.normal(2.8 * labels), "refund": refunds}), labels


def test_rare_amounts_do_not_drown_out_the_other_columns(device):
    table, labels = accounts()
    later, _ = accounts(seed=1)
    without = sklearn.naive_bayes.GaussianNB().fit(table[["age"]], labels).score(later[["age"]], labels)
    assert without > 0.9
    assert of.NaiveBayes(device=device).fit(table, labels).score(later, labels) >= without - 0.003


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("offset", [0, -1.7e9])
def test_the_density_is_a_point_mass_beside_a_gaussian(device, alpha, offset):
    table, labels = accounts()
    ages = table["age"].mask(np.arange(len(table)) == 5, 0).to_numpy()
    amounts = np.where(table["refund"] > 0, table["refund"] + offset, 0)
    amounts[::13] = np.nan
    weights = np.random.default_rng(1).exponential(size=len(table))
    rows = np.column_stack([ages, amounts])
    model = of.NaiveBayes(alpha=alpha, var_smoothing=0, device=device).fit(rows, labels, weights)

    expected = sklearn.naive_bayes.GaussianNB(var_smoothing=0).fit(rows[:, :1], labels, weights)
    expected = expected.predict_joint_log_proba(rows[:, :1])
    is_other = abs(amounts) > 0
    overall = np.cov(amounts[is_other], aweights=weights[is_other], ddof=0)
    for label in (0, 1):
        own = is_other & (labels == label)
        others, zeros = weights[own].sum(), weights[(amounts == 0) & (labels == label)].sum()
        share = (zeros + alpha) / (zeros + others + 2 * alpha)
        variance = (others * np.cov(amounts[own], aweights=weights[own], ddof=0) + alpha * overall) / (others + alpha)
        bell = scipy.stats.norm(np.average(amounts[own], weights=weights[own]), np.sqrt(variance))
        expected[amounts == 0, label] += np.log(share)
        expected[is_other, label] += np.log1p(-share) + bell.logpdf(amounts[is_other])
    np.testing.assert_allclose(model.predict_joint_log_proba(rows), expected, rtol=1e-6)


def test_batches_give_the_bits_of_one_fit_though_the_zeros_come_late(device, tmp_path):
    table, labels = accounts(1000)
    table.loc[:99, "refund"] = np.arange(100) % 9
    table.insert(0, "shop", np.repeat(["c", "b", "a", "c"], 250))
    weights = np.random.default_rng(1).exponential(size=1000)
    model = of.NaiveBayes()
    for part in np.split(np.arange(1000), 10):
        model.set_params(device=device).partial_fit(table.iloc[part], labels[part], [0, 1], weights[part])
        model.save(tmp_path / "model.ofm")
        model = of.load(tmp_path / "model.ofm")
    whole = of.NaiveBayes(device="cpu").fit(table, labels, weights)
    assert_same_fit(model, whole)
    np.testing.assert_array_equal(model.predict_joint_log_proba(table), whole.predict_joint_log_proba(table))


def test_a_model_that_never_counted_its_zeros_goes_on_with_gaussians():
    model = of.load(FIXTURES / "bayes-v1.ofm")
    model.partial_fit({"x": [0] * 7, "shop": ["a"] * 7}, ["low"] * 7)
    assert model.theta_[:, 0].tolist() == [11, 0.3]
