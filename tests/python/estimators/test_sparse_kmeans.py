"""k-means on sparse rows, against the documented distance, scikit-learn and the dense form of the same rows."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

import orefold as of
from oracles import TECHNIQUES, assert_same_fit, documents, squared_distances
from orefold._config import changed_settings


def signed(matrix, scale=1.0):
    matrix.data *= np.random.default_rng(1).choice([-scale, scale], matrix.nnz)
    return matrix


ROWS = {
    "documents": lambda: documents(700, 903),
    "short": lambda: documents(700, 903, length=2),
    "float32": lambda: documents(700, 301, dtype=np.float32),
    "counts": lambda: (documents(500, 40, length=2) * 2).astype(np.int16),
    "signed": lambda: signed(documents(500, 200)),
    "tiny": lambda: signed(documents(300, 50), 1e-140),
    "huge": lambda: signed(documents(300, 50), 1e90),
    "far from zero": lambda: scipy.sparse.hstack([documents(300, 50), np.full((300, 1), 1e7)], "csr"),
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", ROWS)
def test_the_fit_has_the_labels_and_centres_of_the_dense_form(device, name, metric):
    rows, weights = ROWS[name](), None
    if metric == "euclidean":
        weights = np.random.default_rng(0).integers(0, 4, rows.shape[0]) / 3
    options = {"n_clusters": 19, "metric": metric, "random_state": 3, "n_init": 2, "max_iter": 8}
    ours = of.KMeans(**options, device=device).fit(rows, sample_weight=weights)
    dense = of.KMeans(**options, device="cpu").fit(rows.toarray(), sample_weight=weights)
    for attribute in ("labels_", "cluster_centers_", "cluster_sizes_", "center_shifts_"):
        assert_array_equal(getattr(ours, attribute), getattr(dense, attribute), strict=True)
    assert_array_equal(ours.predict(rows), dense.labels_)
    assert_allclose(ours.inertia_, dense.inertia_, rtol=1e-11)
    assert_allclose(ours.score_samples(rows), dense.score_samples(rows.toarray()), rtol=1e-11)
    assert_allclose(ours.transform(rows), dense.transform(rows.toarray()), rtol=1e-6 if name == "float32" else 1e-11)


@pytest.mark.parametrize("clusters", [3, 150])
def test_ties_between_centres_that_share_no_word_go_by_the_documented_distance(device, clusters):
    rows = documents(400, 2000, length=3)
    model = of.KMeans(clusters, device=device).fit(rows)
    model.cluster_centers_ = documents(clusters, 2000, length=3, seed=5).toarray()
    assert_array_equal(model.predict(rows), squared_distances(rows.toarray(), model.cluster_centers_).argmin(axis=1))


def test_iterations_are_those_of_scikit_learn(device):
    rows = documents(900, 500, length=60)
    start = np.random.default_rng(0).random((5, 500)) / 20
    ours = of.KMeans(5, init=start, tol=0, device=device).fit(rows)
    theirs = sklearn.cluster.KMeans(5, init=start, tol=0).fit(rows)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)


def test_empty_clusters_are_filled_and_a_start_may_use_other_columns(device):
    rows = scipy.sparse.hstack([documents(200, 60), scipy.sparse.csr_matrix((200, 5))], "csr")
    start = np.vstack([np.zeros(65), 9 * np.eye(65)[-4:]])
    ours, dense = (of.KMeans(5, init=start, device=device).fit(each) for each in (rows, rows.toarray()))
    assert ours.cluster_sizes_.all()
    assert_array_equal(ours.cluster_centers_, dense.cluster_centers_)


def fit(rows, device="cpu"):
    return of.KMeans(8, metric="cosine", random_state=0, max_iter=5, device=device).fit(rows)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_threads_and_techniques_change_no_bit(technique):
    rows = documents(5000, 400)
    with of.config(threads=1):
        expected = fit(rows)
    with of.config(threads=5, technique=technique):
        assert_same_fit(fit(rows), expected)


def test_rows_beyond_the_memory_limit_give_the_same_bits_on_every_device(plain_device):
    rows = documents(60_000, 500, length=50)
    with changed_settings(memory_limit=rows.data.nbytes // 3):
        limited = fit(rows, plain_device)
    assert_same_fit(limited, fit(rows))


def test_any_format_is_taken_and_left_as_it_is():
    rows = documents(300, 90)
    halves = scipy.sparse.csr_matrix(
        (np.repeat(rows.data / 2, 2)[::-1], np.repeat(rows.indices, 2)[::-1], 2 * (rows.nnz - rows.indptr[::-1]))
    )
    before = halves.indices.copy()
    assert_same_fit(fit(halves), fit(rows[::-1]))
    assert_array_equal(halves.indices, before)
    for form in (scipy.sparse.csc_array, scipy.sparse.coo_matrix, scipy.sparse.lil_array):
        assert_same_fit(fit(form(rows)), fit(rows))


def test_a_million_columns_are_not_made_dense():
    rows = documents(20_000, 300)
    wide = scipy.sparse.csr_matrix((rows.data, rows.indices * 3496, rows.indptr), (20_000, 2**20))
    with of.config(memory_limit="1GB"):
        model = of.KMeans(4, init="random", n_init=1, tol=0, max_iter=3, random_state=0).fit(wide)
    expected = sklearn.metrics.pairwise_distances_argmin(rows, model.cluster_centers_[:, ::3496])
    assert_array_equal(model.labels_, expected)


def test_what_sparse_rows_cannot_have_is_refused_by_name():
    rows = documents(50, 20)
    with pytest.raises(ValueError, match="standardize=True would make sparse rows dense"):
        of.KMeans(2, standardize=True).fit(rows)
    with pytest.raises(ValueError, match="Sparse rows cannot be standardised"):
        of.KMeans(2, standardize=True).fit(rows.toarray()).predict(rows)
    with pytest.raises(ValueError, match="X has 19 features"):
        of.KMeans(2).fit(rows).predict(rows[:, 1:])
    rows.data[rows.indptr[8]] = np.nan
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 8"):
        of.KMeans(2).fit(rows)


def test_a_function_may_choose_the_starts(tmp_path):
    def first_rows(rows, count, random_state):
        return rows[random_state.choice(rows.shape[0], count, replace=False)].toarray()

    rows = documents(300, 60, length=60)
    options = {"n_clusters": 4, "init": first_rows, "random_state": 1, "tol": 0}
    ours = of.KMeans(**options).fit(rows)
    assert ours.inertia_ == pytest.approx(sklearn.cluster.KMeans(**options).fit(rows).inertia_)
    ours.save(tmp_path / "model.ofm")
    assert_array_equal(of.load(tmp_path / "model.ofm").predict(rows), ours.labels_)
