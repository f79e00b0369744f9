"""Labels are the float64 answer, on inputs where fast arithmetic goes wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.spatial.distance import cdist

import orefold as of
from oracles import HARD_KINDS, assert_exact, assert_same_fit, blobs, hard_rows, squared_distances

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# One shape for each search: box trees, the float filter, the 16-bit filter, and each GPU kernel.
SEARCHES = [(1, 300), (2, 600), (3, 1500), (4, 300), (7, 500), (13, 20), (32, 90), (50, 30), (131, 70), (60, 400)]
SEARCHES += [(9, 600), (16, 400), (21, 400)]  # Narrow rows, but so many centres that they are searched as wide ones.


def model_with(centres, device):
    model = of.KMeans(len(centres), device=device)
    model.cluster_centers_, model.n_features_in_ = centres, centres.shape[1]
    return model


def assert_predicts_exactly(rows, centres, device):
    np.testing.assert_array_equal(model_with(centres, device).predict(rows), squared_distances(rows, centres).argmin(1))


def assert_one_step_is_exact(rows, clusters, device):
    start = rows[:clusters]
    labels = squared_distances(rows, start).argmin(axis=1)
    means = [rows[labels == cluster].mean(axis=0, dtype=np.float64) for cluster in range(clusters)]
    model = of.KMeans(clusters, init=start, max_iter=1, device=device).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-6, atol=1e-12)
    assert_exact(model, rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "columns", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 31, 32, 33, 47, 48, 49, 65, 4096, 4097]
)
def test_columns_on_both_sides_of_every_width(device, columns, dtype):
    assert_one_step_is_exact(blobs(131, columns, 4, dtype), 50, device)


@pytest.mark.parametrize("columns", [2, 20, 40])
def test_rows_on_both_sides_of_every_tile_and_block(device, columns):
    sizes = [size + step for size in (2, 16, 32, 64, 128, 192, 256, 512, 2112, 8192) for step in (-1, 0, 1)]
    for size in sizes:
        assert_one_step_is_exact(blobs(size, columns, 4), min(size, 70 if columns == 2 else 5), device)


@pytest.mark.parametrize("columns", [3, 8, 16, 32, 33])
def test_clusters_on_both_sides_of_every_group(device, columns):
    rows = blobs(1100, columns, 4)
    for clusters in [size + step for size in (2, 6, 8, 32, 48, 64, 120, 128, 240, 448, 1024) for step in (-1, 0, 1)]:
        assert_predicts_exactly(rows, rows[:clusters] + 0.01, device)


@pytest.mark.parametrize("offset", [100, 100_000])
@pytest.mark.parametrize(("columns", "clusters"), SEARCHES)
def test_data_far_from_the_origin(device, columns, clusters, offset):
    rows = blobs(3000, columns, 10) + np.float32(offset)
    assert_exact(of.KMeans(clusters, init=rows[:clusters], max_iter=12, tol=0, device=device).fit(rows), rows)


def rows_near_ties(count, columns, clusters, dtype):
    random = np.random.default_rng(0)
    centres = random.normal(size=(clusters, columns)).astype(dtype)
    first = random.integers(clusters, size=count)
    second = np.argsort(squared_distances(centres, centres), axis=1)[first, 1]
    lean = random.choice([-1, 0, 1], (count, 1)) * 10.0 ** random.uniform(-17, -1, (count, 1))
    return (centres[first] * (0.5 + lean) + centres[second] * (0.5 - lean)).astype(dtype), centres


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("columns", "clusters"), SEARCHES)
def test_rows_at_every_distance_from_a_tie(device, columns, clusters, dtype):
    assert_predicts_exactly(*rows_near_ties(2000, columns, clusters, dtype), device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-70, -39, 0, 51, 70])
def test_lone_near_ties_in_boxes_whose_squares_may_leave_float32(device, exponent, dtype):
    ties, centres = rows_near_ties(300, 2, 520, dtype)
    rows = np.concatenate([np.random.default_rng(1).normal(size=(20_000, 2)).astype(dtype), ties])
    assert_predicts_exactly(np.ldexp(rows, exponent), np.ldexp(centres, exponent), device)


@pytest.mark.parametrize(("columns", "clusters"), SEARCHES)
def test_exact_ties_go_to_the_lowest_index(device, columns, clusters):
    rows = np.random.default_rng(0).integers(0, 3, (2000, columns)).astype(np.float32)
    assert_predicts_exactly(rows, rows[:clusters].copy(), device)
    assert_exact(of.KMeans(clusters, init=rows[:clusters], max_iter=3, device=device).fit(rows), rows)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e-42), (np.float32, 1e-25), (np.float32, 1e36), (np.float64, 1e-161), (np.float64, 1e98)],
)
@pytest.mark.parametrize(("columns", "clusters"), [(2, 100), (9, 10), (40, 60)])
def test_extreme_scales(device, columns, clusters, dtype, scale):
    rows = (blobs(600, columns, 5, np.float64) * scale).astype(dtype)
    model = of.KMeans(clusters, max_iter=5, random_state=0, device=device).fit(rows)
    assert_exact(model, rows)


@pytest.mark.parametrize(("count", "threads"), [(40_001, 1), (140_007, 1), (140_288, 2), (300_001, 1)])
@pytest.mark.parametrize("form", ["float32", "float64", "weighted", "dropped", "file"])
def test_each_row_moves_once_where_trees_of_boxes_are_searched_in_parts(count, threads, form, tmp_path):
    rows = blobs(count, 2, 8, np.float64 if form == "float64" else np.float32)
    weights = np.arange(count) % 3 / 2 if form == "weighted" else None
    data, options = rows.copy(), {"init": rows[:64], "tol": 0, "device": "cpu"}
    shares = np.ones(count) if weights is None else weights
    if form == "dropped":
        data[100::7, 0], shares[100::7], options["on_missing"] = np.nan, 0, "drop"
    if form == "file":
        np.save(data := tmp_path / "rows.npy", rows)
    with of.config(threads=threads, memory_limit="24MB" if form == "file" else None):
        before, after = (of.KMeans(64, max_iter=n, **options).fit(data, sample_weight=weights) for n in (3, 4))
    labels = cdist(rows, before.cluster_centers_).argmin(axis=1)
    sums = np.column_stack([np.bincount(labels, shares * column) for column in rows.T])
    means = sums / np.bincount(labels, shares)[:, None]
    np.testing.assert_allclose(after.cluster_centers_, means, rtol=2 * np.finfo(rows.dtype).eps, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tight_clusters_far_apart_and_one_huge_column(device, dtype):
    rows = blobs(2000, 30, 3, dtype, separation=1e5)
    rows[:, 7] *= 1e3
    assert_exact(of.KMeans(60, max_iter=8, random_state=0, device=device).fit(rows), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_wide_rows_that_the_filter_cannot_decide(any_kernel, kind, dtype):
    rows = hard_rows(kind, 1500, 40, dtype)
    model = of.KMeans(300, init=rows[:300], max_iter=4, tol=0, device=any_kernel).fit(rows)
    assert_exact(model, rows)
    assert_same_fit(model, of.KMeans(**model.get_params() | {"device": "cpu"}).fit(rows))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
def test_so_many_such_rows_that_a_gpu_skips_some_and_filters_the_undecided(gpu, kind, dtype):
    rows = hard_rows(kind, 40_000, 40, dtype)
    model = of.KMeans(300, init=rows[:300], max_iter=8, tol=0, device=gpu).fit(rows)
    sample = slice(None, None, 20)
    labels = squared_distances(rows[sample], model.cluster_centers_).argmin(axis=1)
    np.testing.assert_array_equal(model.labels_[sample], labels)
    assert_same_fit(model, of.KMeans(**model.get_params() | {"device": "cpu"}).fit(rows))


@pytest.mark.parametrize(
    ("options", "limit"), [({}, None), ({"metric": "cosine"}, None), ({"standardize": True}, None), ({}, "24MB")]
)
def test_wide_rows_give_the_cpus_bits_until_they_rest(gpu, options, limit):
    rows, weights = blobs(60_000, 100, 20, separation=0.4), np.arange(60_000) % 3 / 2
    model = of.KMeans(40, random_state=0, tol=1e-3, **options)
    with of.config(memory_limit=limit):
        there = of.KMeans(**model.get_params() | {"device": gpu}).fit(rows, sample_weight=weights)
    assert_same_fit(there, model.set_params(device="cpu").fit(rows, sample_weight=weights))
    assert 5 < there.n_iter_ < 300


def test_centres_that_tie_with_a_shorter_one_between_them(any_kernel):
    centres, row = np.zeros((17, 40)), np.zeros((1, 40))
    centres[1, [0, 1]] = centres[16, [0, 2]] = row[0, :3] = 1
    centres[range(2, 16), range(7, 21)] = 3
    assert model_with(centres, any_kernel).predict(row).tolist() == [1]


@pytest.mark.parametrize("seed", range(6))
def test_sparse_binary_rows_which_often_tie(any_kernel, seed):
    random = np.random.default_rng(seed)
    shares = random.beta(0.3, 2, 60)
    rows = (random.random((8000, 60)) < shares * random.random((8000, 1))).astype(np.float32)
    centres = random.permutation(np.unique(rows[: 64 << seed % 3], axis=0))
    assert_predicts_exactly(rows, centres, any_kernel)


def test_equal_centres_part_ways(any_kernel):
    rows = blobs(900, 40, 5)
    model = of.KMeans(9, init=rows[[0, 1, 0, 2, 1, 0, 3, 4, 4]], max_iter=6, device=any_kernel).fit(rows)
    assert_exact(model, rows)
    assert_same_fit(model, of.KMeans(**model.get_params() | {"device": "cpu"}).fit(rows))


def test_inertia_of_very_close_pairs(device):
    rows = np.array([[-5.0001], [-4.9999], [4.9999], [5.0001]], np.float32)
    model = of.KMeans(2, random_state=0, device=device).fit(rows)
    pairs = rows.astype(np.float64).reshape(2, 2)
    assert model.inertia_ == pytest.approx(((pairs - pairs.mean(axis=1, keepdims=True)) ** 2).sum(), rel=1e-6, abs=0)
    assert_exact(model, rows)


def test_twenty_million_rows_sum_without_loss(device):
    model = of.KMeans(1, device=device).fit(np.tile(np.float32([0, 1]), 10_000_000)[:, None])
    assert model.cluster_centers_.tolist() == [[0.5]]
    assert model.inertia_ == 5_000_000


def test_a_huge_outlier_leaves_the_other_centre_alone(device):
    small = np.random.default_rng(0).normal(1, 0.01, (1000, 1)).astype(np.float32)
    rows = np.vstack([small, np.float32([[1e30]])])
    # From the first two rows, the outlier enters a cluster and leaves it again.
    for init in ("k-means++", rows[:2]):
        model = of.KMeans(2, init=init, random_state=0, device=device).fit(rows)
        assert model.cluster_centers_.min() == pytest.approx(small.mean(dtype=np.float64), rel=1e-6)


@settings(max_examples=60)
@given(data=st.data())
def test_any_finite_input(device, data):
    width = data.draw(st.sampled_from([32, 64]))
    limit = float(np.finfo(np.float32).max) if width == 32 else 1e100
    shape = data.draw(st.tuples(st.integers(1, 70), st.sampled_from([1, 2, 5, 26, 35])))
    rows = data.draw(arrays.arrays(f"float{width}", shape, elements=st.floats(-limit, limit, width=width)))
    clusters = data.draw(st.integers(1, len(rows)))
    assert_exact(of.KMeans(clusters, max_iter=4, random_state=0, device=device).fit(rows), rows)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns"), [(2**26 + 2, 33), (2**31 + 2, 1)])
def test_more_than_two_billion_values(plain_device, rows, columns):
    values = np.zeros((rows, columns), np.float32)
    values[1::2] = 2
    values[-2:] += 100
    start = [[0] * columns, [100] * columns]
    with of.config(memory_limit="1TB"):
        model = of.KMeans(2, init=start, max_iter=2, device=plain_device).fit(values)
    assert model.cluster_centers_.tolist() == [[1] * columns, [101] * columns]
    assert model.cluster_sizes_.tolist() == [rows - 2, 2]
    assert model.inertia_ == rows * columns
    assert model.labels_[-3:].tolist() == [0, 1, 1]


@pytest.mark.slow
def test_rows_times_centres_above_two_billion(plain_device):
    centres = np.arange(1100, dtype=np.float32)[:, None].repeat(5, axis=1)
    labels = np.arange(2_000_000) % 1100
    model = model_with(centres, plain_device)
    np.testing.assert_array_equal(model.predict(centres[labels] + 0.25), labels)
    last = model.transform(centres[labels])[-1]
    np.testing.assert_allclose(last, np.abs(np.arange(1100) - labels[-1]) * np.sqrt(5), rtol=1e-6)
