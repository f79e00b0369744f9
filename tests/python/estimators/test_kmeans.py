"""k-means against scikit-learn and plain NumPy."""

from fractions import Fraction

import numpy as np
import pytest
import sklearn.cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler, normalize

import orefold as of
from oracles import assert_exact, assert_same_fit, blobs, squared_distances


def reference(start, **parameters):
    return sklearn.cluster.KMeans(len(start), init=start, n_init=1, algorithm="lloyd", **parameters)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("columns", "clusters"), [(1, 40), (2, 5), (3, 150), (10, 8), (32, 23), (70, 60), (26, 180)])
def test_follows_scikit_learn_from_the_same_start(device, columns, clusters, weighted, tol):
    rows = blobs(4000, columns, clusters, np.float64)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(rows)) if weighted else None
    theirs = reference(rows[:clusters], tol=tol).fit(rows, sample_weight=weights)
    ours = of.KMeans(clusters, init=rows[:clusters], tol=tol, device=device).fit(rows, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-9)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)


def test_float32_centres_are_within_a_millionth_of_float64_lloyd(device):
    rows = blobs(3000, 12, 6, separation=1.5)
    theirs = reference(rows[:6].astype(np.float64), tol=0).fit(rows.astype(np.float64))
    ours = of.KMeans(6, init=rows[:6], tol=0, device=device).fit(rows)
    assert ours.cluster_centers_.dtype == np.float32
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_centre_is_the_correctly_rounded_mean(device, weighted):
    random = np.random.default_rng(0)
    rows = random.normal(size=(500, 5)) * 10.0 ** random.integers(-30, 30, size=(500, 5))
    weights = random.uniform(0, 5, 500) if weighted else np.ones(500)
    model = of.KMeans(1, device=device).fit(rows, sample_weight=weights if weighted else None)
    exact = np.vectorize(Fraction, otypes=[object])
    mean = exact(weights) @ exact(rows) / exact(weights).sum()
    assert model.cluster_centers_[0].tolist() == [float(value) for value in mean]


def test_whole_weights_equal_repeated_rows(device):
    rows = blobs(800, 6, 5, np.float64)
    counts = np.random.default_rng(0).integers(0, 4, len(rows))
    model = of.KMeans(5, init=rows[:5], tol=0, standardize=True, device=device)
    weighted = model.fit(rows, sample_weight=counts).cluster_centers_
    np.testing.assert_array_equal(weighted, model.fit(rows.repeat(counts, axis=0)).cluster_centers_)


@pytest.mark.parametrize("fit_type", [np.float32, np.float64])
@pytest.mark.parametrize("new_type", [np.float32, np.float64])
def test_methods_on_new_rows(device, fit_type, new_type):
    model = of.KMeans(9, random_state=0, device=device).fit(blobs(900, 7, 9, fit_type))
    rows = blobs(501, 7, 9, new_type, seed=1)
    weights = np.linspace(0, 2, len(rows))
    distances = squared_distances(rows, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(rows), distances.argmin(axis=1).astype(np.int32), strict=True)
    np.testing.assert_array_equal(model.transform(rows), np.sqrt(distances).astype(new_type), strict=True)
    np.testing.assert_array_equal(model.score_samples(rows), -distances.min(axis=1), strict=True)
    assert model.score(rows, sample_weight=weights) == pytest.approx(-weights @ distances.min(axis=1), rel=1e-12)


def test_standardize_equals_a_scaler_and_reports_original_units(device):
    rows = blobs(2000, 4, 5, np.float64) * [1, 1000, 0.001, 0] + [0, 1e6, 0, 0.1]
    scaler = StandardScaler().fit(rows)
    theirs = reference(scaler.transform(rows[:5])).fit(scaler.transform(rows))
    ours = of.KMeans(5, init=rows[:5], standardize=True, device=device).fit(rows)
    assert ours.scale_[3] == 1
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(rows), theirs.labels_)
    np.testing.assert_allclose(ours.standardized_centers_, theirs.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(ours.cluster_centers_, scaler.inverse_transform(theirs.cluster_centers_), rtol=1e-9)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(scaler.transform(rows)), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cosine_is_spherical_kmeans(device, dtype):
    rows = blobs(1500, 20, 6, dtype) * np.random.default_rng(0).uniform(0.01, 100, (1500, 1)).astype(dtype)
    unit = normalize(rows.astype(np.float64))
    centres = unit[:6]
    for _ in range(5):
        labels = (unit @ centres.T).argmax(axis=1)
        centres = normalize([unit[labels == cluster].sum(axis=0) for cluster in range(6)])
    model = of.KMeans(6, init=rows[:6], max_iter=5, tol=0, metric="cosine", device=device).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-6)
    assert model.cluster_centers_.dtype == dtype
    assert_exact(model, unit)
    np.testing.assert_array_equal(model.predict(rows * 4), model.labels_)


def test_cosine_keeps_the_direction_of_tiny_rows_and_tolerates_zero_rows(device):
    rows = np.array([[1e-300, 0], [0, 1e-310], [5, 0], [0, 7], [0, 0]])
    model = of.KMeans(2, init=[[1, 0], [0, 1]], metric="cosine", device=device).fit(rows)
    assert model.labels_.tolist() == [0, 1, 0, 1, 0]
    assert model.score_samples(rows).tolist() == [0, 0, 0, 0, -1]


def test_an_empty_cluster_takes_the_farthest_row_as_in_scikit_learn(device):
    rows = blobs(600, 3, 4, np.float64)
    start = np.vstack([rows[:3], [[500, 500, 500]]])
    ours = of.KMeans(4, init=start, device=device).fit(rows)
    np.testing.assert_array_equal(ours.labels_, reference(start).fit(rows).labels_)


def test_many_empty_clusters_are_all_filled(device):
    rows = np.sort(blobs(50_000, 1, 3), axis=0)
    model = of.KMeans(30, init=np.full((30, 1), -100), max_iter=40, device=device).fit(rows)
    assert model.cluster_sizes_.min() > 0
    assert_exact(model, rows)


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_restarts_keep_the_best_run_whole(device, init):
    rows = blobs(1500, 2, 25, separation=8)
    gains = []
    for seed in range(3):
        fits = [of.KMeans(25, init=init, n_init=n, random_state=seed, device=device).fit(rows) for n in (1, 3, 6)]
        assert fits[0].inertia_ >= fits[1].inertia_ >= fits[2].inertia_
        assert_exact(fits[2], rows)
        gains.append(fits[0].inertia_ - fits[2].inertia_)
    assert max(gains) > 0


def test_random_seeding_defaults_to_ten_starts():
    rows = blobs(500, 2, 12, separation=8)
    assert_same_fit(*(of.KMeans(12, init="random", n_init=n, random_state=0).fit(rows) for n in ("auto", 10)))


def test_seeding_draws_in_proportion_to_weight():
    rows, weights = np.array([[0.0], [1], [10]]), [1, 3, 0]
    # With max_iter=1 the first centre ends on the row that was drawn first.
    models = (of.KMeans(2, init="random", n_init=1, max_iter=1, random_state=seed) for seed in range(400))
    firsts = [model.fit(rows, sample_weight=weights).cluster_centers_[0, 0] for model in models]
    assert set(firsts) == {0, 1}
    assert np.mean(firsts) == pytest.approx(0.75, abs=0.07)


def test_seeding_finds_rare_distinct_rows_among_copies(device):
    rows = np.repeat(2.0 ** np.arange(20), 500)[:, None]
    assert of.KMeans(20, max_iter=1, random_state=0, device=device).fit(rows).inertia_ == 0


@pytest.mark.parametrize(("name", "clusters"), [("s1", 15), ("a3", 50)])
def test_seeding_is_as_good_as_scikit_learns(public_data, name, clusters):
    rows = np.loadtxt(public_data / "clustering" / f"{name}.data.gz")
    ours, theirs = (
        np.median([kind(clusters, random_state=seed).fit(rows).inertia_ for seed in range(10)])
        for kind in (of.KMeans, sklearn.cluster.KMeans)
    )
    assert ours <= theirs * (1 + 1e-5)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fewer_distinct_rows_than_clusters(device, dtype, init):
    rows = np.tile(np.array([[0.1, 0.7], [0.3, 5], [9, 1 / 3]], dtype), (10, 1))
    with pytest.warns(ConvergenceWarning, match="3 of the 5"):
        model = of.KMeans(5, init=init, random_state=0, device=device).fit(rows)
    assert model.n_iter_ <= 4
    assert model.inertia_ == 0
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_iteration_from_a_centre_that_attracts_nothing(device):
    rows = blobs(300, 2, 3)
    model = of.KMeans(3, init=[rows[0], rows[1], [1e4, 1e4]], max_iter=1, device=device).fit(rows)
    np.testing.assert_array_equal(model.labels_, model.predict(rows))
    assert_exact(model, rows)


@pytest.mark.parametrize("init", ["k-means++", "random", [[0], [1000]]])
def test_a_row_without_weight_attracts_no_centre(device, init):
    model = of.KMeans(2, init=init, random_state=0, device=device).fit([[0], [3], [1000]], sample_weight=[50, 50, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0, 3]


def test_the_shifts_are_those_of_the_centres(any_kernel):
    rows = np.random.default_rng(0).normal(size=(500, 40))
    fits = [of.KMeans(4, init=rows[:4], max_iter=count, tol=0, device=any_kernel).fit(rows) for count in (1, 2, 3)]
    steps = np.diff([rows[:4], *(fit.cluster_centers_ for fit in fits)], axis=0)
    np.testing.assert_allclose(fits[-1].center_shifts_, (steps**2).sum(axis=(1, 2)), rtol=1e-12)
