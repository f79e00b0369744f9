"""Mixtures and latent classes keep their bits on one device. Naive Bayes keeps them everywhere."""

import functools

import numpy as np
import pytest

import orefold as of
from oracles import TECHNIQUES, assert_same_fit, blobs
from orefold._config import changed_settings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = 60_001
EM = {"max_iter": 3, "tol": 0, "random_state": 1}
JOBS = {
    "diag": lambda device: of.GaussianMixture(
        5, covariance_type="diag", init_params="random_from_data", device=device, **EM
    ),
    "full": lambda device: of.GaussianMixture(3, init_params="random", standardize=True, device=device, **EM),
    "dropping": lambda device: of.GaussianMixture(2, init_params="k-means++", on_missing="drop", device=device, **EM),
    "latent": lambda device: of.LatentClasses(3, categorical_features=[0], n_init=1, device=device, **EM),
    "bayes": lambda device: of.NaiveBayes(categorical_features=[0], device=device),
    "gaussian bayes": lambda device: of.GaussianNB(device=device),
}


@functools.cache
def inputs(job):
    random = np.random.default_rng(0)
    rows = blobs(ROWS, 20, 4, np.float64 if job == "dropping" else np.float32, separation=0.7)
    rows[:, 0] = rows[:, 0].round()
    if job in ("dropping", "latent", "bayes"):
        rows[random.random(rows.shape) < 0.01] = np.nan
    return (
        rows,
        random.integers(4, size=ROWS),
        None if job in ("diag", "gaussian bayes") else random.exponential(size=ROWS),
    )


def fit(job, device, rows=None):
    given, labels, weights = inputs(job)
    return JOBS[job](device).fit(given if rows is None else rows, labels, weights)


@functools.cache
def expected(job, device):
    with of.config(threads=1):
        return fit(job, device)


def assert_agrees(model, job):
    reference = expected(job, "cpu")
    if "bayes" in job:
        assert_same_fit(model, reference)
    else:
        np.testing.assert_allclose(model.lower_bounds_, reference.lower_bounds_, rtol=0, atol=1e-5)


@pytest.fixture(params=JOBS)
def job(request):
    return request.param


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_threads_and_techniques(job, technique):
    with of.config(threads=5, technique=technique):
        assert_same_fit(fit(job, "cpu"), expected(job, "cpu"))


@pytest.mark.parametrize("form", ["array", "npy", "columns"])
def test_memory_limits(job, plain_device, form, tmp_path):
    rows = inputs(job)[0]
    np.save(tmp_path / "rows.npy", rows)
    data = {"array": rows, "npy": tmp_path / "rows.npy", "columns": {f"c{at + 1}": rows[:, at] for at in range(20)}}[
        form
    ]
    reference = expected(job, plain_device)
    with of.config(memory_limit="5MB", threads=2):
        model = fit(job, plain_device, data)
    vars(model).pop("feature_names_in_", None)
    assert_same_fit(model, reference)


def test_fewer_threads_work_where_each_cannot_have_a_tile():
    columns = {f"x{at}": column for at, column in enumerate(blobs(30_000, 200, 2, np.float64).T)}
    roomy = JOBS["diag"]("cpu").fit(columns)
    with of.config(memory_limit="30MB", threads=32):
        assert_same_fit(JOBS["diag"]("cpu").fit(columns), roomy)


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_devices_and_shardings(job, plain_device, seed):
    reference = expected(job, "cpu")
    rows = inputs(job)[0][:3000]
    scores = reference.predict_proba(rows)
    with changed_settings(scatter_seed=seed):
        model = fit(job, plain_device)
        assert_agrees(model, job)
        vars(model).update(reference._fitted_attributes())
        np.testing.assert_array_equal(model.predict_proba(rows), scores)


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_instruction_sets(job, name, monkeypatch):
    reference = expected(job, "cpu")
    rows = inputs(job)[0][:3000]
    scores = reference.predict_proba(rows)
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", name)
    if of.info()["instruction_set"] != name:
        pytest.skip(f"this CPU lacks {name}")
    assert_agrees(fit(job, "cpu"), job)
    np.testing.assert_array_equal(reference.predict_proba(rows), scores)


@pytest.mark.slow
def test_more_values_than_32_bits_can_count(plain_device):
    rows = np.empty((2**26 + 2**20, 32), np.float32)
    rows[::2], rows[1::2] = 1, 3
    rows[-(2**20) :] += 100
    labels = np.arange(len(rows)) // 2**26
    bayes = of.GaussianNB(var_smoothing=0, device=plain_device).fit(rows, labels)
    start = {"weights_init": [0.5, 0.5], "means_init": rows[[0, -1]], "precisions_init": np.ones((2, 32))}
    mixture = of.GaussianMixture(2, covariance_type="diag", reg_covar=0, device=plain_device, **start, **EM).fit(rows)
    for means, variances in ((bayes.theta_, bayes.var_), (mixture.means_, mixture.covariances_)):
        np.testing.assert_allclose(means, np.repeat([[2], [102]], 32, axis=1), rtol=1e-12)
        np.testing.assert_allclose(variances, 1, rtol=1e-9)
    np.testing.assert_array_equal(mixture.predict(rows), labels)
