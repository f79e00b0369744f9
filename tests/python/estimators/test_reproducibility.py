"""The same bits, however and wherever a fit runs."""

import functools

import numpy as np
import pytest

import orefold as of
from oracles import TECHNIQUES, assert_same_fit, blobs
from orefold._config import changed_settings

JOBS = {
    "trees": ((40_000, 3, np.float32), {"n_clusters": 200, "max_iter": 10}),
    "bounds": ((30_000, 32, np.float32), {"n_clusters": 23, "max_iter": 40, "tol": 0}),
    "wide": ((4000, 100, np.float64), {"n_clusters": 80, "max_iter": 10}),
    "groups": ((6000, 40, np.float32), {"n_clusters": 300, "max_iter": 15, "n_init": 2}),
    "restarts": ((5000, 6, np.float64), {"n_clusters": 12, "init": "random", "n_init": 3}),
    "encoded": ((8000, 11, np.float32), {"n_clusters": 9, "standardize": True, "metric": "cosine"}),
    "weighted": ((8000, 18, np.float32), {"n_clusters": 15, "standardize": True}),
}


def fit(job, device="cpu"):
    (count, columns, dtype), parameters = JOBS[job]
    weights = np.random.default_rng(1).exponential(size=count) if job == "weighted" else None
    rows = blobs(count, columns, 20, dtype, separation=0.7)
    return of.KMeans(**parameters, random_state=5, device=device).fit(rows, sample_weight=weights)


@functools.cache
def expected(job):
    with of.config(threads=1):
        return fit(job)


@pytest.fixture(params=JOBS)
def job(request):
    expected(request.param)
    return request.param


@pytest.mark.parametrize("threads", [2, 7])
def test_threads(job, threads):
    with of.config(threads=threads):
        assert_same_fit(fit(job), expected(job))


@pytest.mark.parametrize("technique", TECHNIQUES[1:])
def test_techniques(job, technique):
    with of.config(threads=5, technique=technique), changed_settings(scatter_seed=4 if job == "weighted" else None):
        assert_same_fit(fit(job), expected(job))


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_verbose_shows_how_the_sums_are_shared(technique, capsys):
    with of.config(threads=2, technique=technique):
        of.KMeans(3, verbose=1, device="cpu").fit(blobs(50_000, 4, 3))
    assert capsys.readouterr().err.count(f"cluster sums: {technique.replace('auto', 'replication')}") == 1


def test_threads_share_one_copy_where_several_would_not_fit(capsys):
    rows = blobs(20_000, 30, 20)
    model = of.KMeans(1000, init=rows[:1000], max_iter=2, verbose=1, device="cpu")
    roomy = of.KMeans(**model.get_params()).fit(rows)
    with of.config(threads=8, memory_limit="8MB"):
        assert_same_fit(model.fit(rows), roomy)
    assert "cluster sums: optimized_locking" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_instruction_sets(job, name, monkeypatch):
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", name)
    if of.info()["instruction_set"] != name:
        pytest.skip(f"this CPU lacks {name}")
    assert_same_fit(fit(job), expected(job))


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_devices_and_shardings(job, plain_device, seed):
    with changed_settings(scatter_seed=seed):
        assert_same_fit(fit(job, plain_device), expected(job))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_memory_limit_that_leaves_no_room_for_caches(standardize):
    rows = blobs(400_000, 3, 20)
    model = of.KMeans(20, max_iter=5, standardize=standardize, random_state=0, device="cpu")
    roomy = of.KMeans(**model.get_params()).fit(rows)
    with of.config(memory_limit="3MB", threads=2):
        assert_same_fit(model.fit(rows), roomy)


def test_seeds_differ_and_a_random_state_advances():
    rows = blobs(500, 2, 3)
    state = np.random.RandomState(0)
    seeds = [0, 1, state, state]
    assert len({of.KMeans(20, random_state=seed).fit(rows).inertia_ for seed in seeds}) == len(seeds)
