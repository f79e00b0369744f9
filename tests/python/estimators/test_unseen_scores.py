"""How k-means and Gaussian mixtures score a category that their training rows lacked."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from sklearn.base import clone

import orefold as of

OPTIONS = {"categorical": "onehot", "random_state": 0}
MODELS = {
    "k-means": of.KMeans(2, standardize=True, **OPTIONS),
    "cosine": of.KMeans(2, metric="cosine", **OPTIONS),
    **{
        kind: of.GaussianMixture(2, covariance_type=kind, standardize=True, **OPTIONS)
        for kind in ("full", "tied", "diag", "spherical")
    },
}
LATER = pd.DataFrame({"shop": ["a", "once", "new", "new"], "x": 1.0, "paid": ["card", "card", "card", "gold"]})


def sales(count=600):
    random = np.random.default_rng(0)
    shops = ["once", *random.choice(["a", "b", "c"], count - 1)]
    x = random.normal(1 + 9 * (np.arange(count) % 2))
    return pd.DataFrame({"shop": shops, "x": x, "paid": np.resize(["card", "card", "cash"], count)})


def encoded(model, table):
    return pd.get_dummies(table, prefix_sep="=").reindex(columns=model.encoded_names_, fill_value=0).to_numpy(float)


@pytest.mark.parametrize("name", MODELS)
def test_an_unseen_category_scores_below_one_seen_once(device, tmp_path, name):
    clone(MODELS[name]).set_params(device=device).fit(sales()).save(tmp_path / "model.ofm")
    model = of.load(tmp_path / "model.ofm").set_params(device=device)
    common, once, unseen, both = scores = model.score_samples(LATER)
    assert common > once >= unseen > both
    assert model.score(LATER) == pytest.approx(scores.sum() if isinstance(model, of.KMeans) else scores.mean())
    np.testing.assert_array_equal(model.set_params(device="cpu").score_samples(LATER), scores)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_kmeans_scores_it_as_a_new_column_and_labels_it_as_zeros(device, metric):
    model = of.KMeans(2, metric=metric, device=device, **OPTIONS).fit(sales())

    def squared_distances(rows):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
        centres = np.pad(model.cluster_centers_, ((0, 0), (0, rows.shape[1] - len(model.encoded_names_))))
        return ((rows[:, None] - centres) ** 2).sum(axis=2)

    zeros = encoded(model, LATER)
    wider = np.column_stack([zeros, LATER["shop"] == "new", LATER["paid"] == "gold"])
    np.testing.assert_allclose(model.score_samples(LATER), -squared_distances(wider).min(axis=1))
    np.testing.assert_allclose(model.transform(LATER) ** 2, squared_distances(zeros))
    np.testing.assert_array_equal(model.predict(LATER), squared_distances(zeros).argmin(axis=1))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_mixture_lowers_only_its_likelihood(device, kind):
    model = of.GaussianMixture(2, covariance_type=kind, reg_covar=0.01, device=device, **OPTIONS).fit(sales())
    bells = map(scipy.stats.multivariate_normal, model.means_, model.covariances_)
    joints = np.column_stack([bell.logpdf(encoded(model, LATER)) for bell in bells]) + np.log(model.weights_)
    expected = scipy.special.logsumexp(joints, axis=1) - np.array([0, 0, 1, 2]) / (2 * 0.01)
    np.testing.assert_allclose(model.score_samples(LATER), expected)
    np.testing.assert_allclose(model.predict_proba(LATER), scipy.special.softmax(joints, axis=1), atol=1e-12)


@pytest.mark.parametrize("name", ["k-means", "diag"])
@pytest.mark.parametrize("on_missing", ["drop", "mean"])
def test_a_gap_is_not_unseen_and_dask_agrees(name, on_missing):
    dd = pytest.importorskip("dask.dataframe")
    model = clone(MODELS[name]).set_params(on_missing=on_missing).fit(sales())
    later = pd.DataFrame({"shop": ["a", "new", None, "once"], "x": 1.0, "paid": "card"})
    _, unseen, gap, once = scores = model.score_samples(later)
    assert unseen <= once
    assert np.isnan(gap) if on_missing == "drop" else gap > once
    np.testing.assert_array_equal(model.score_samples(dd.from_pandas(later, npartitions=2)).compute(), scores)
