"""Linear models and PCA keep their bits on one device, and agree to 1e-9 elsewhere."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import orefold as of
from oracles import TECHNIQUES, assert_same_fit, blobs
from orefold._config import changed_settings
from paths import FIXTURES

ROWS = 60_001
JOBS = {
    "least-squares": of.LinearRegression(on_missing="drop"),
    "ridge": of.Ridge(standardize=True),
    "binary": of.LogisticRegression(alpha=0, tol=1e-8),
    "multinomial": of.LogisticRegression(class_weight="balanced", on_missing="mean", tol=1e-8),
    "pca": of.PCA(3),
    "randomized": of.PCA(3, svd_solver="randomized", iterated_power=2, n_oversamples=2),
    "svd": of.TruncatedSVD(),
}


@functools.cache
def inputs(job):
    random = np.random.default_rng(0)
    rows = blobs(ROWS, 20, 4, np.float32, separation=0.7)
    targets = np.digitize(rows[:, 0] + random.normal(size=ROWS), [0] if job == "binary" else [-1, 1])
    if JOBS[job].on_missing != "error":
        rows[random.random(rows.shape) < 0.01] = np.nan
    return rows, targets, None if job in ("ridge", "pca") else random.exponential(size=ROWS)


def fit(job, device, rows=None):
    given, targets, weights = inputs(job)
    return clone(JOBS[job]).set_params(device=device).fit(given if rows is None else rows, targets, weights)


@functools.cache
def expected(job, device):
    with of.config(threads=1):
        return fit(job, device)


def answers(model, rows):
    return next(getattr(model, name) for name in ("predict_proba", "transform", "predict") if hasattr(model, name))(
        rows
    )


def assert_agrees(model, job):
    name = "coef_" if hasattr(model, "coef_") else "components_"
    np.testing.assert_allclose(getattr(model, name), getattr(expected(job, "cpu"), name), rtol=0, atol=1e-9)


@pytest.fixture(params=JOBS)
def job(request):
    return request.param


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_threads_and_techniques(job, technique):
    with of.config(threads=5, technique=technique):
        assert_same_fit(fit(job, "cpu"), expected(job, "cpu"))


@pytest.mark.parametrize("form", ["fortran", "npy"])
def test_memory_limits_and_layouts(job, plain_device, form, tmp_path):
    rows = inputs(job)[0]
    np.save(tmp_path / "rows.npy", rows)
    reference = expected(job, plain_device)
    with of.config(memory_limit="5MB", threads=2):
        model = fit(job, plain_device, np.asfortranarray(rows) if form == "fortran" else tmp_path / "rows.npy")
        found = answers(model, rows[:5000])
    vars(model).pop("feature_names_in_", None)
    assert_same_fit(model, reference)
    np.testing.assert_array_equal(found, answers(reference, rows[:5000]))


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_devices_and_shardings(job, plain_device, seed):
    expected(job, "cpu")
    with changed_settings(scatter_seed=seed):
        assert_agrees(fit(job, plain_device), job)


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_instruction_sets(job, name, monkeypatch):
    expected(job, "cpu")
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", name)
    if of.info()["instruction_set"] != name:
        pytest.skip(f"this CPU lacks {name}")
    assert_agrees(fit(job, "cpu"), job)


def test_a_saved_model_is_whole(job, tmp_path):
    model = expected(job, "cpu")
    model.save(tmp_path / "model.ofm")
    loaded = of.load(tmp_path / "model.ofm").set_params(device="cpu")
    assert_same_fit(loaded, model)
    np.testing.assert_array_equal(answers(loaded, inputs(job)[0][:99]), answers(model, inputs(job)[0][:99]))


TABLE = pd.DataFrame({"x": [0, 1, 2, 10, 11, 15], "shop": ["a", "a", "b", "b", "b", None]})
ENCODED = {"categorical": "onehot", "on_missing": "mean", "standardize": True}
SAVED = {
    "ridge": of.Ridge(**ENCODED),
    "logistic": of.LogisticRegression(**ENCODED),
    "pca": of.PCA(2, **ENCODED),
    "least-squares": of.LinearRegression(**ENCODED),
    "svd": of.TruncatedSVD(**ENCODED),
}


@pytest.mark.parametrize("name", SAVED)
def test_version_2_still_opens(name):
    model, loaded = clone(SAVED[name]).fit(TABLE, [0, 1, 0, 1, 1, 1]), of.load(FIXTURES / f"{name}-v2.ofm")
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_allclose(abs(answers(loaded, TABLE)), abs(answers(model, TABLE)), atol=1e-4)


@pytest.mark.slow
def test_more_values_than_32_bits_can_count(plain_device):
    rows = np.zeros((2**26 + 2**20, 32), np.float32)
    rows[-(2**20) :, -1] = 1
    model = of.PCA(1, device=plain_device).fit(rows)
    np.testing.assert_allclose(model.singular_values_**2, 2**20 * 64 / 65, rtol=1e-12)
    np.testing.assert_allclose(model.transform(rows)[[0, -1], 0], [-1 / 65, 64 / 65], rtol=1e-6)
