"""Every metric, searches within a radius, and sparse rows, against SciPy's distances."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics.pairwise import haversine_distances

import orefold as of
from oracles import TECHNIQUES, blobs, documents
from paths import FIXTURES

METRICS = {
    "euclidean": ({}, lambda a, b: cdist(a, b)),
    "manhattan": ({"p": 1}, lambda a, b: cdist(a, b, "cityblock")),
    "chebyshev": ({"metric": "chebyshev"}, lambda a, b: cdist(a, b, "chebyshev")),
    "cubes": ({"p": 3}, lambda a, b: cdist(a, b, "minkowski", p=3)),
    "p=1.5": ({"p": 1.5}, lambda a, b: cdist(a, b, "minkowski", p=1.5)),
    "p=0.5": ({"p": 0.5}, lambda a, b: cdist(a, b, "minkowski", p=0.5)),
    "sqeuclidean": ({"metric": "sqeuclidean"}, lambda a, b: cdist(a, b, "sqeuclidean")),
    "canberra": ({"metric": "canberra"}, lambda a, b: cdist(a, b, "canberra")),
    "cosine": ({"metric": "cosine"}, lambda a, b: cdist(a, b, "cosine")),
    "inner_product": ({"metric": "inner_product"}, lambda a, b: -(a.astype(float) @ b.T)),
}


def assert_lists(found, distances, radius, nearest_first):
    for own, rows, expected in zip(*found, distances, strict=True):
        within = np.flatnonzero(expected <= radius)
        assert_array_equal(rows, within[np.argsort(expected[within], kind="stable")] if nearest_first else within)
        assert_allclose(own, expected[rows], rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [3, 37])
@pytest.mark.parametrize("metric", METRICS)
def test_nearest_rows_and_those_within_a_radius(device, metric, columns, dtype):
    options, oracle = METRICS[metric]
    rows, queries = np.split(blobs(1170, columns, 5, dtype), [1100])
    model, distances = of.NearestNeighbors(7, **options, device=device).fit(rows), oracle(queries, rows)
    found = model.kneighbors(queries)
    assert_array_equal(found[1], distances.argsort(axis=1)[:, :7])
    assert_allclose(found[0], np.sort(distances)[:, :7], rtol=1e-11, atol=1e-14)
    radius = np.quantile(distances, 0.02)
    for nearest_first in (False, True):
        assert_lists(
            model.radius_neighbors(queries, radius, sort_results=nearest_first), distances, radius, nearest_first
        )
    on_cpu = of.NearestNeighbors(7, **options, device="cpu").fit(rows).kneighbors(queries)
    assert_array_equal(found[0], on_cpu[0])


@pytest.mark.parametrize("columns", [2, 20])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "inner_product"])
def test_ties_the_boundary_and_a_rows_own_place(device, metric, columns):
    options, oracle = METRICS[metric]
    rows = np.random.default_rng(0).integers(0, 40 // columns + 1, (400, columns)).astype(float)
    distances = oracle(rows, rows)
    np.fill_diagonal(distances, np.inf)
    model = of.NearestNeighbors(9, **options, device=device).fit(rows)
    assert_array_equal(model.kneighbors()[1], distances.argsort(axis=1, kind="stable")[:, :9])
    for radius in (np.quantile(distances, 0.05, method="lower"), 0):
        assert_lists(model.radius_neighbors(radius=radius, sort_results=True), distances, radius, True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [2, 30])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cubes", "cosine", "inner_product"])
def test_sparse_rows_give_the_bits_of_their_dense_form(device, metric, length, dtype):
    rows, queries = documents(500, 401, length, dtype=dtype), documents(150, 401, length, dtype=dtype, seed=1)
    rows.data[::7] *= -3
    rows.data[::31] = 0
    sparse = of.NearestNeighbors(6, **METRICS[metric][0], device=device).fit(rows)
    dense = of.NearestNeighbors(6, **METRICS[metric][0], device="cpu").fit(rows.toarray())
    expected = dense.kneighbors(queries.toarray())
    for model, asked in ((sparse, queries), (sparse, queries.toarray()), (dense, queries)):
        assert_array_equal(model.kneighbors(asked), expected)
    assert_array_equal(sparse.kneighbors(), dense.kneighbors())
    radius = np.median(expected[0][:, -1])
    ours, theirs = (model.radius_neighbors_graph(queries, radius, "distance") for model in (sparse, dense))
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(ours, part), getattr(theirs, part))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath"])
def test_metrics_of_booleans(device, metric, form):
    random = np.random.default_rng(0)
    rows = (random.random((300, 13)) < 0.3) * random.integers(1, 3, (300, 13))
    rows = rows[rows.any(axis=1)]
    distances = cdist(*[rows if metric == "hamming" else rows > 0] * 2, metric).round(12)
    np.fill_diagonal(distances, np.inf)
    model = of.NearestNeighbors(5, metric=metric, device=device).fit(form(rows))
    assert_array_equal(model.kneighbors()[1], distances.argsort(axis=1, kind="stable")[:, :5])
    radius = np.quantile(distances, 0.05) + 1e-9
    assert_lists(model.radius_neighbors(radius=radius), distances, radius, False)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {"V": np.array([1, 9, 0.1])}),
        *(("minkowski", {"p": p, "w": [2, 0, 0.5]}) for p in (1, 2, 3, np.inf)),
    ],
)
def test_weighted_columns(metric, params, form, tmp_path):
    rows, queries = np.split(blobs(320, 3, 2, np.float64), [300])
    of.NearestNeighbors(4, metric=metric, p=None, metric_params=params).fit(form(rows)).save(tmp_path / "model.ofm")
    found = of.load(tmp_path / "model.ofm").kneighbors(form(queries))[0]
    assert_allclose(found, np.sort(cdist(queries, rows, metric, **params))[:, :4], rtol=1e-11)


def test_distances_on_the_globe(device):
    places = np.random.default_rng(0).uniform([-1.57, -3.14], [1.57, 3.14], (600, 2))
    model = of.NearestNeighbors(metric="haversine", device=device).fit(places[20:])
    for radius in (0.2, 3.1):
        assert_lists(
            model.radius_neighbors(places[:20], radius), haversine_distances(places[:20], places[20:]), radius, False
        )


def test_sparse_votes_and_means_are_scikit_learns(device):
    rows, queries = (documents(count, 300, 80, seed=count) for count in (400, 50))
    rows, queries = rows[np.diff(rows.indptr) > 9], queries[np.diff(queries.indptr) > 9]
    rows.data *= np.random.default_rng(0).uniform(0.5, 2, rows.nnz)
    y = np.arange(rows.shape[0]) % 3
    for name, method in (("KNeighborsClassifier", "predict_proba"), ("KNeighborsRegressor", "predict")):
        for weights in ("distance", lambda distances: np.exp(-distances)):
            options = {"metric": "cosine", "weights": weights}
            ours, theirs = getattr(of, name)(**options, device=device), getattr(sklearn.neighbors, name)(**options)
            assert_allclose(*(getattr(model.fit(rows, y), method)(queries) for model in (ours, theirs)), atol=1e-9)


@pytest.mark.parametrize("metric", ["cosine", "cubes"])
def test_a_model_of_sparse_rows_is_saved_and_pickled(metric, tmp_path):
    rows = documents(200, 300_000)
    model = of.NearestNeighbors(3, **METRICS[metric][0]).fit(rows)
    model.save(tmp_path / "model.ofm")
    assert (tmp_path / "model.ofm").stat().st_size < 100_000
    for copy in (of.load(tmp_path / "model.ofm"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.kneighbors(rows), model.kneighbors(rows))


def test_a_saved_model_of_sparse_rows_still_opens():
    distances, rows = of.load(FIXTURES / "sparse-neighbors-v2.ofm").kneighbors([[0, 0, 5, 0]])
    assert (distances.tolist(), rows.tolist()) == ([[3, 5]], [[2, 1]])


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("columns", [3, 20])
def test_a_result_beyond_the_memory_limit(plain_device, columns, technique):
    rows = blobs(4000, columns, 2)
    model = of.NearestNeighbors(device=plain_device).fit(rows)
    radius = np.quantile(distances := cdist(rows[:1500], rows), 0.1)
    with of.config(memory_limit="4MB", threads=3, technique=technique):
        graph = model.radius_neighbors_graph(rows[:1500], radius)
    assert_array_equal(graph.toarray(), distances <= radius)


@pytest.mark.parametrize("options", [{}, {"p": 1}])
@pytest.mark.parametrize("columns", [3, 20])
def test_dropped_rows_are_within_no_radius(device, columns, options):
    rows = blobs(300, columns, 2)
    rows[[5, 299], 1] = np.nan
    found = (
        of.NearestNeighbors(on_missing="drop", **options, device=device).fit(rows).radius_neighbors(rows[4:7], np.inf)
    )
    assert [len(each) for each in found[1]] == [298, 0, 298]


def test_each_query_may_have_its_own_radius():
    model = of.NearestNeighbors().fit([[0], [1], [2], [3]])
    assert [each.tolist() for each in model.radius_neighbors([[0], [3]], [1, 2], False)] == [[0, 1], [1, 2, 3]]


@pytest.mark.filterwarnings("error")
def test_a_graph_feeds_dbscan(device):
    rows = blobs(1500, 2, 6, np.float64, separation=6)
    rows = np.vstack([rows, rows[:50]])
    graph = of.NearestNeighbors(radius=0.4, device=device).fit(rows).radius_neighbors_graph(rows, mode="distance")
    assert_array_equal(DBSCAN(0.4, metric="precomputed").fit_predict(graph), DBSCAN(0.4).fit_predict(rows))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rows: of.NearestNeighbors().fit(rows).radius_neighbors(radius=-1), "radius must be at least 0"),
        (lambda rows: of.NearestNeighbors().fit(rows).radius_neighbors(radius=np.nan), "radius must be a number"),
        (lambda rows: of.NearestNeighbors().fit(rows).radius_neighbors(radius=[1, 2]), "there are 20 queries"),
        (lambda rows: of.NearestNeighbors(p=90).fit(rows * 1e6).kneighbors(), "overflow"),
        (lambda rows: of.NearestNeighbors(metric_params={"w": [1, 2, 3]}).fit(rows), "3 weights"),
        (lambda rows: of.NearestNeighbors(metric="yule").fit(rows), "'metric' parameter"),
        (lambda rows: of.NearestNeighbors(metric="haversine").fit(rows[:, :1]), "latitude and longitude"),
        (lambda rows: of.NearestNeighbors(metric="haversine").fit([[51.5, 0]]), "51.5 is no such latitude"),
        (lambda rows: of.NearestNeighbors(metric="haversine", standardize=True).fit(rows), "angles as they are"),
        (lambda rows: of.NearestNeighbors(metric="seuclidean").fit(rows), "needs 'V'"),
        (
            lambda rows: of.NearestNeighbors(standardize=True).fit(scipy.sparse.csr_array(rows)),
            "make sparse rows dense",
        ),
        (lambda rows: of.KNeighborsRegressor(metric="inner_product", weights="distance").fit(rows, rows), "is not one"),
        (lambda rows: of.KNeighborsRegressor(weights=np.exp).fit(rows, rows).save("unused"), "weights is a function"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ValueError, match=words):
        call(blobs(20, 2, 2))
