"""Neighbours are the float64 answer, with ties going to the lowest row."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn.neighbors
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import orefold as of
from oracles import HARD_KINDS, TECHNIQUES, blobs, hard_rows, nearest
from processes import output_of


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1], strict=True)
    np.testing.assert_array_equal(found[0], expected[0], strict=True)


def assert_finds_exactly(references, queries, k, device):
    found = of.NearestNeighbors(k, device=device).fit(references).kneighbors(queries)
    assert_same(found, nearest(references, queries, k))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 2, 3, 7, 8, 9, 15, 16, 23, 24, 25, 40, 41, 88, 89, 300, 4097])
def test_columns_on_both_sides_of_every_width(any_kernel, columns, dtype):
    rows = blobs(700 if columns < 1000 else 150, columns, 4, dtype)
    assert_finds_exactly(rows[40:], rows[:40], 7, any_kernel)


@pytest.mark.parametrize("columns", [2, 18, 40])
def test_counts_on_both_sides_of_every_tile(any_kernel, columns):
    rows = blobs(2400, columns, 4)
    for size in [size + step for size in (2, 32, 64, 128, 192, 256, 1024) for step in (-1, 0, 1)]:
        assert_finds_exactly(rows[:size], rows[-13:], min(size, 9), any_kernel)
        assert_finds_exactly(rows[:300], rows[-size:], 2, any_kernel)


@pytest.mark.parametrize("columns", [3, 30])
@pytest.mark.parametrize("k", [1, 6, 65, 1025, 3000, 5000])
def test_any_k(any_kernel, columns, k):
    rows = blobs(5030, columns, 4)
    assert_finds_exactly(rows[30:], rows[:30], k, any_kernel)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize(("columns", "k"), [(3, 10), (32, 1), (50, 40)])
def test_rows_that_the_filter_cannot_decide(any_kernel, kind, columns, k, dtype):
    rows = hard_rows(kind, 3070, columns, dtype)
    assert_finds_exactly(rows[70:], rows[:70], k, any_kernel)


@pytest.mark.parametrize("kind", ["normal", "skewed", "whole", *HARD_KINDS])
@pytest.mark.parametrize(("columns", "k"), [(2, 900), (40, 900), (2, 9000), (40, 9000)])
def test_long_lists_of_any_spread(device, kind, columns, k):
    generator = np.random.default_rng(0)
    draw = {"normal": generator.standard_normal, "skewed": generator.standard_cauchy}
    draw["whole"] = lambda shape: generator.integers(30, size=shape).astype(float)
    rows = draw[kind]((30_000, columns)) if kind in draw else hard_rows(kind, 30_000, columns, np.float32)
    assert_finds_exactly(rows, rows[:5], k, device)


@pytest.mark.parametrize("columns", [2, 20, 30])
def test_each_side_has_its_own_type(device, columns):
    doubles = blobs(900, columns, 3, np.float64) + 1e4
    floats = doubles.astype(np.float32)
    assert_finds_exactly(floats, doubles[:50], 3, device)
    assert_finds_exactly(doubles, floats[:50], 3, device)
    assert_finds_exactly(floats, doubles[:50] * 1e90, 3, device)
    assert_finds_exactly(doubles.astype(np.int16)[::-2], np.asfortranarray(floats[:50]), 3, device)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e-42), (np.float32, 1e-25), (np.float32, 1e36), (np.float64, 1e-161), (np.float64, 1e98)],
)
@pytest.mark.parametrize("columns", [2, 17, 40])
def test_extreme_scales(device, columns, dtype, scale):
    rows = (blobs(900, columns, 5, np.float64) * scale).astype(dtype)
    assert_finds_exactly(rows, rows[:30], 4, device)


@settings(max_examples=60)
@given(data=st.data())
def test_any_finite_input(device, data):
    width = data.draw(st.sampled_from([32, 64]))
    limit = float(np.finfo(np.float32).max) if width == 32 else 1e100
    shape = data.draw(st.tuples(st.sampled_from([1, 5, 70, 300]), st.sampled_from([1, 2, 17, 26])))
    rows = data.draw(arrays.arrays(f"float{width}", shape, elements=st.floats(-limit, limit, width=width)))
    assert_finds_exactly(rows, rows[:20], data.draw(st.integers(1, len(rows))), device)


def test_an_order_that_misleads_the_sample(plain_device):
    """A search guesses from the rows at multiples of the golden ratio, and here the nearest come first among those."""
    count = 10_007
    rows = blobs(count, 20, 1)
    rows[np.arange(count) * int(count * 0.6180339887498949) % count] = rows[np.argsort((rows**2).sum(axis=1))]
    assert_finds_exactly(rows, blobs(70, 20, 1) * np.linspace(0, 1, 70, dtype=np.float32)[:, None], 200, plain_device)


def test_a_bad_value_in_the_last_block_is_named(device):
    rows = blobs(40_000, 30, 3)
    model = of.NearestNeighbors(2, device=device).fit(rows[:100])
    rows[-1, 7] = np.inf
    for call in (model.fit, model.kneighbors):
        with pytest.raises(of.Error, match=r"[Cc]olumn 7.* row 39,?999|row 39,?999.*olumn 7"):
            call(rows)
    assert_same(model.kneighbors(rows[:9]), nearest(rows[:100], rows[:9], 2))


def test_points_shifted_by_a_million(device):
    model = of.NearestNeighbors(3, device=device).fit(np.float32([[0], [2], [7]]) + np.float32(1e6))
    for count in (1, 5000):
        distances, rows = model.kneighbors(np.full((count, 1), 1e6 + 1.5, np.float32))
        assert (rows.tolist(), distances.tolist()) == ([[1, 0, 2]] * count, [[0.5, 1.5, 5.5]] * count)


def test_a_row_excludes_itself_by_number(device):
    model = of.NearestNeighbors(2, device=device).fit(np.ones((5, 3)))
    assert model.kneighbors(return_distance=False).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert model.kneighbors([[1, 1, 1]], 5)[1].tolist() == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("columns", [2, 30])
def test_more_queries_than_a_batch(plain_device, columns):
    references, queries = blobs(300, columns, 3), blobs(70_000, columns, 3)
    distances, rows = of.NearestNeighbors(3, device=plain_device).fit(references).kneighbors(queries)
    assert_same((distances[::97], rows[::97]), nearest(references, queries[::97], 3))


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_threads_and_techniques_change_nothing(technique):
    rows = hard_rows("grid", 8000, 26)
    with of.config(threads=5, technique=technique):
        assert_finds_exactly(rows, rows[:40], 50, "cpu")


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_references_and_results_larger_than_memory(plain_device, tmp_path, suffix):
    import pandas as pd

    rows = blobs(150_000, 24, 5)
    path = tmp_path / f"rows.{suffix}"
    if suffix == "npy":
        np.save(path, rows)
    else:
        pd.DataFrame(rows).rename(columns=str).to_parquet(path, row_group_size=4000)
    with of.config(memory_limit="8MB"):
        distances, found = of.NearestNeighbors(500, device=plain_device).fit(path).kneighbors(rows[:600])
    assert_same((distances[::75], found[::75]), nearest(rows, rows[:600:75], 500))


@pytest.mark.slow
def test_more_than_two_billion_values(plain_device):
    count = 2**26 + 2
    rows = np.zeros((count, 33), np.float32)
    rows[:, 0], rows[:, -1] = np.divmod(np.arange(count), 8192)
    queries = rows[-8192 * 2 :: 256].copy()
    queries[:, -1] += 0.25
    with of.config(memory_limit="1TB"):
        distances, found = of.NearestNeighbors(2, device=plain_device).fit(rows).kneighbors(queries)
    assert found.tolist() == [[row, row + 1] for row in range(count - 8192 * 2, count, 256)]
    assert distances.tolist() == [[0.25, 0.75]] * len(queries)


@pytest.mark.parametrize("columns", [3, 30])
def test_python_threads_ask_one_model_at_once(plain_device, columns):
    rows = blobs(5000, columns, 4)
    model = of.NearestNeighbors(4, device=plain_device).fit(rows)

    def ask(threads):
        with of.config(threads=threads):
            return model.kneighbors(rows[threads::9])

    with ThreadPoolExecutor(3) as pool:
        for threads, found in enumerate(pool.map(ask, [1, 2, 3]), 1):
            assert_same(found, nearest(rows, rows[threads::9], 4))


def test_a_forked_child_asks_a_model_or_is_told_why_not(plain_device):
    output = output_of(f"""
        rows = np.random.default_rng(0).normal(size=(20_000, 30))
        model = of.NearestNeighbors(1, device="{plain_device}").fit(rows)
        model.kneighbors(rows[:500])
        if os.fork() == 0:
            try:
                print(model.kneighbors(rows[:500])[1].sum(), flush=True)
            except of.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert ("forked" if plain_device == "cuda" else str(sum(range(500)))) in output


@pytest.mark.parametrize("columns", [12, 64, 1000])
def test_ctrl_c_answers_within_a_second(plain_device, columns):
    output = output_of(f"""
        rows = np.random.default_rng(0).random((min(1_000_000, 64_000_000 // {columns}), {columns}), np.float32)
        model = of.NearestNeighbors(10, device="{plain_device}").fit(rows)
        model.kneighbors(rows[:1])
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        try:
            while True:
                model.kneighbors()
        except KeyboardInterrupt:
            print(time.perf_counter() - started - 0.3, model.kneighbors(rows[7:8])[1][0, 0])
    """)
    delay, itself = output.split()
    assert float(delay) < 1
    assert itself == "7"


@pytest.mark.parametrize("columns", [3, 40])
def test_cosine(device, columns):
    rows = blobs(800, columns, 4, np.float64)
    rows[5] = 0
    queries = 7 * rows[700:]
    distances, found = of.NearestNeighbors(700, metric="cosine", device=device).fit(rows[:700]).kneighbors(queries)
    expected = sklearn.neighbors.NearestNeighbors(metric="cosine").fit(rows[:700]).kneighbors(queries, 700)
    np.testing.assert_array_equal(found, expected[1])
    np.testing.assert_allclose(distances, expected[0], atol=1e-14)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [None, blobs(9, 4, 2, np.float64, seed=1)])
def test_graph(plain_device, mode, queries):
    rows = blobs(60, 4, 2, np.float64)
    ours = of.NearestNeighbors(3, device=plain_device).fit(rows).kneighbors_graph(queries, mode=mode)
    theirs = sklearn.neighbors.NearestNeighbors(n_neighbors=3).fit(rows).kneighbors_graph(queries, mode=mode)
    assert (ours.format, ours.indices.tolist()) == ("csr", theirs.indices.tolist())
    np.testing.assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("columns", [2, 20, 30])
def test_dropped_rows_keep_their_numbers(device, columns):
    rows = blobs(700, columns, 3)
    rows[::3, -1] = np.nan
    kept = np.flatnonzero(np.arange(700) % 3)
    model = of.NearestNeighbors(4, on_missing="drop", device=device).fit(rows)
    distances, found = model.kneighbors()
    expected = nearest(rows[kept], rows[kept], 5)
    assert_same((distances[kept], found[kept]), (expected[0][:, 1:], kept[expected[1][:, 1:]]))
    assert (found[::3] == -1).all()
    assert np.isnan(distances[::3]).all()
    assert model.kneighbors(rows[:1])[1].tolist() == [[-1] * 4]
    assert model.kneighbors_graph(rows[:2]).sum(axis=1).tolist() == [[0], [4]]
    with pytest.raises(of.Error, match=f"n_samples_fit = {len(kept)}"):
        model.kneighbors(rows, len(kept) + 1)


def test_standardising_keeps_close_float32_values_apart(device):
    rows = np.random.default_rng(0).lognormal(0, 5, (3000, 2)).astype(np.float32)
    model = of.NearestNeighbors(5, standardize=True, device=device).fit(rows)
    scaled = (rows - model.mean_) / model.scale_
    for queries in (rows[:300], rows[:300].astype(np.float64)):
        assert_same(model.kneighbors(queries), nearest(scaled, scaled[:300], 5))


def test_k_may_be_any_kind_of_integer():
    assert of.NearestNeighbors().fit(blobs(300, 2, 2)).kneighbors(None, np.uint8(255))[1].shape == (300, 255)


def test_tables_are_encoded_and_matched_by_name(plain_device):
    table = {"size": [0.0, 10, 20, None], "shop": ["a", "b", "a", "b"]}
    model = of.NearestNeighbors(4, standardize=True, categorical="onehot", on_missing="mean", device=plain_device)
    distances, rows = model.fit(table).kneighbors({"id": [7], "shop": ["new"], "size": [20]})
    assert rows.tolist() == [[2, 1, 3, 0]]
    np.testing.assert_allclose(distances**2, [[1, 3, 3, 9]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.kneighbors([[0]], 4), "n_neighbors = 4, n_samples_fit = 3"),
        (lambda model: model.kneighbors(None, 3), "not its own neighbour"),
        (lambda model: model.kneighbors([[0]], 0), "at least 1"),
        (lambda model: model.kneighbors([[0]], 1.5), "whole number"),
        (lambda model: model.kneighbors([[0, 1]]), "has 2 features"),
        (lambda model: model.kneighbors([[1], [np.inf]]), "infinity at row 1"),
        (lambda model: model.kneighbors_graph(mode="other"), "mode must be"),
        (lambda model: model.fit([[np.nan]]), "missing value"),
        (lambda model: model.set_params(metric="yule").fit([[0]]), "'metric' parameter"),
        (lambda model: of.NearestNeighbors().kneighbors(), "not fitted"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_whole(call, words):
    model = of.NearestNeighbors(1).fit([[0], [2], [7]])
    with pytest.raises(of.Error, match=words):
        call(model)
    assert model.set_params(metric="euclidean").kneighbors([[6]])[1].tolist() == [[2]]


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}])
@pytest.mark.parametrize("fitted_on", ["cpu", "cuda"])
def test_results_are_where_the_queries_are(gpu, options, fitted_on, tmp_path):
    torch = pytest.importorskip("torch")
    rows, labels = blobs(3000, 40, 4), np.arange(3000) % 3
    here = of.KNeighborsClassifier(device="cpu", **options).fit(rows, labels)
    model = of.KNeighborsClassifier(**options).fit(torch.from_numpy(rows).to(fitted_on), labels)
    queries = torch.from_numpy(rows[:99]).cuda()
    found = [*model.kneighbors(queries), model.predict(queries), model.predict_proba(queries)]
    expected = [*here.kneighbors(rows[:99]), here.predict(rows[:99]), here.predict_proba(rows[:99])]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.is_cuda
        np.testing.assert_array_equal(ours.cpu().numpy(), theirs)
    assert_same(model.kneighbors(rows[:99]), expected)
    assert_same(model.set_params(device="cpu").kneighbors(queries), expected)
    model.save(tmp_path / "model.ofm")
    assert_same(of.load(tmp_path / "model.ofm").kneighbors(rows[:99]), expected)
