"""Real workers, in processes on this host."""

import gc
import os
import re
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import orefold as of
from cluster_cases import CASES, ROWS, SHARD_SIZES, Share, assert_same, blobs, bounds_of, in_one_process, people
from orefold._config import changed_settings
from processes import LOCAL

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

# Workers have one partition each, or several. Five leave a tree to merge.
PARTITION_SIZES = {**SHARD_SIZES, 2: [200, 0, 1, 400, ROWS - 601], 5: [300, 0, 1, 99, 100, 100, ROWS - 600]}


class DaskShare(Share):
    is_spread = True

    def __init__(self, sizes, device="cpu"):
        self.sizes = sizes
        self.device = device

    def of(self, data):
        bounds = bounds_of(self.sizes, data.shape[0])
        if isinstance(data, pd.DataFrame):
            return dd.from_delayed([dask.delayed(data[first:last]) for first, last in bounds], data[:0])
        return da.from_array(data, (tuple(int(last - first) for first, last in bounds), *data.shape[1:]), asarray=False)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=5, memory_limit="3GB", **LOCAL) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


def keep_workers(client, count):
    """The tests go from more workers to fewer, since starting one takes seconds."""
    client.cluster.scale(count)
    until(lambda: len(client.nthreads()) == count)


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def held_keys(client):
    return [key for keys in client.has_what().values() for key in keys]


@pytest.mark.parametrize("name", CASES)
def test_without_a_client_the_partitions_are_in_this_process(name, plain_device):
    assert_same(CASES[name](DaskShare(PARTITION_SIZES[2], plain_device)), in_one_process(name))


@pytest.mark.parametrize("name", CASES)
def test_workers_may_share_a_gpu(gpu, client, name):
    assert_same(CASES[name](DaskShare(PARTITION_SIZES[5], gpu)), in_one_process(name))


def uses_a_gpu():
    return bool(re.search(r"/dev/nvidia\d", Path("/proc/self/maps").read_text()))


def test_workers_with_and_without_a_gpu_mix(gpu):
    rows, _ = blobs(32, 400_000)
    model = of.KMeans(200, init=rows[:200], max_iter=20, tol=0)
    expected = model.set_params(device="cpu").fit(rows).cluster_centers_
    with distributed.Client(n_workers=2, **LOCAL) as mixed:
        without, _ = addresses = sorted(mixed.nthreads())
        mixed.run(os.putenv, "CUDA_VISIBLE_DEVICES", "", workers=[without])
        model.set_params(device="auto").fit(da.from_array(rows, 100_000))
        assert mixed.run(uses_a_gpu) == dict(zip(addresses, [False, True], strict=True))
    np.testing.assert_array_equal(model.cluster_centers_, expected)


@pytest.mark.parametrize("name", CASES)
def test_five_workers_give_what_one_process_does(client, name):
    assert_same(CASES[name](DaskShare(PARTITION_SIZES[5])), in_one_process(name))


def chunked_blobs():
    rows, labels = blobs(rows=5000)
    return rows, labels, da.from_array(rows, (500, 3))  # It is cut along its columns too.


def fit_slowly(rows):
    return of.KMeans(40, init="random", n_init=1, max_iter=12, tol=0, random_state=0, device="cpu").fit(rows)


def after_pass(number, action, watched_stage="Clustering"):
    """The client does something between two passes of a stage."""
    pending = [action]

    def watch(stage, done, _total):
        if stage == watched_stage and done >= number and pending:
            pending.pop()()

    return changed_settings(watch=watch)


def test_every_pass_is_reported_before_it_starts(client):
    reports = []
    with changed_settings(watch=lambda *report: reports.append(report)):
        fit_slowly(chunked_blobs()[2])
    assert {done for stage, done, _ in reports if stage == "Clustering"} >= set(range(12))


def test_partitions_stay_and_the_client_gets_merged_replies(client, monkeypatch):
    data = chunked_blobs()[2].rechunk({1: -1}).persist()
    gathered, places = [], []
    monkeypatch.setattr(
        client, "gather", lambda futures, real=client.gather: gathered.append(len(futures)) or real(futures)
    )

    def note_parts():
        places.append(
            {
                key: holders
                for key, holders in client.who_has().items()
                if str(key).startswith(("Part", "_same", "Server"))
            }
        )

    with after_pass(1, note_parts):
        fit_slowly(data)
    servers = [holders for key, holders in places[0].items() if key.startswith("Server")]
    assert len({holder for holders in servers for holder in holders}) == len(servers) == 5
    assert gathered[-5:] == [2] * 5


def test_a_large_model_leaves_the_client_once_in_a_pass(client, monkeypatch):
    rows, _ = blobs(200, 1000)
    start = rows[:400]
    long_messages = []

    def submit(function, *arguments, real=client.submit, **options):
        long_messages.extend(one for one in arguments if isinstance(one, bytes) and len(one) >= start.nbytes)
        return real(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", submit)
    model = of.KMeans(len(start), init=start, max_iter=2, tol=0, device="cpu").fit(da.from_array(rows, 200))
    assert len(set(long_messages)) == len(long_messages) >= 2
    expected = clone(model).fit(rows)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_results_are_lazy_and_feed_a_larger_graph(client):
    rows, _, data = chunked_blobs()
    model = of.KMeans(3, random_state=0).fit(rows)

    def explode(_block):
        raise ZeroDivisionError

    lazy = model.predict(data.map_blocks(explode, meta=rows[:0]))
    assert (lazy.shape, lazy.dtype) == ((5000,), np.int32)
    with pytest.raises(ZeroDivisionError):
        lazy.compute()

    frame = DaskShare(PARTITION_SIZES[5]).of(people())
    bayes = of.NaiveBayes().fit(people(), "kind")
    expected = people().assign(guess=bayes.predict(people())).groupby("guess").spend.max()
    lazy = frame.assign(guess=bayes.predict(frame)).groupby("guess").spend.max()
    bayes.fit(people(), "town")  # The graph keeps the model as it was.
    assert lazy.compute().to_dict() == expected.to_dict()


def test_sparse_results_and_tables_are_lazy_too():
    rows, labels, data = chunked_blobs()
    tree = of.DecisionTreeClassifier(max_depth=3).fit(data, labels)
    assert (tree.decision_path(data).compute() != tree.decision_path(rows)).nnz == 0
    latent = of.LatentClasses(2, random_state=0).fit(people())
    filled = latent.impute(DaskShare(PARTITION_SIZES[2]).of(people())).compute()
    assert filled.to_dict("list") == latent.impute(people()).to_pydict()


def test_y_may_be_cut_otherwise_than_the_rows():
    rows, labels, data = chunked_blobs()
    expected = of.GaussianNB().fit(rows[rows[:, 0] > 0], labels[rows[:, 0] > 0]).theta_
    for y in (
        labels[rows[:, 0] > 0],
        da.from_array(labels[rows[:, 0] > 0], 777),
        da.from_array(labels, 500)[data[:, 0] > 0],
    ):
        np.testing.assert_array_equal(of.GaussianNB().fit(data[data[:, 0] > 0], y).theta_, expected)
    with pytest.raises(ValueError, match="y has 4999 entries, but the data has 5000 rows"):
        of.GaussianNB().fit(data, labels[1:])


def test_bad_input_is_named_and_leaves_nothing_on_the_workers(client):
    rows, labels, _ = chunked_blobs()
    rows[4321, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity at row 4321 \(counting from 0\), column 2"):
        of.KMeans(2).fit(da.from_array(rows, 500))
    with pytest.raises(ValueError, match="Partition 8: y is inf at row 321"):
        of.KNeighborsRegressor().fit(da.zeros((5000, 1), chunks=500), rows[:, 2])
    with pytest.raises(ValueError, match="use solver='lbfgs'"):
        of.MLPClassifier().fit(da.zeros((5000, 1), chunks=500), labels)
    gc.collect()
    until(lambda: not held_keys(client))


def is_computing(dask_worker):
    return any(task.key.startswith("answer") for task in dask_worker.state.executing)


def test_ctrl_c_frees_the_workers_within_a_pass(client):
    rows = da.random.default_rng(0).random((2_000_000, 16), chunks=(400_000, 16))
    start = np.random.default_rng(0).random((100_000, 16))  # A pass would take minutes.

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for a job in the background.

    def interrupt():
        until(lambda: all(client.run(is_computing).values()))
        os.kill(os.getpid(), signal.SIGINT)

    with after_pass(0, threading.Thread(target=interrupt).start), pytest.raises(KeyboardInterrupt) as kept:
        of.KMeans(len(start), init=start, device="cpu").fit(rows)
    until(lambda: not any(client.run(is_computing).values()) and not held_keys(client), seconds=20)
    assert kept.traceback


@pytest.mark.parametrize("long_request", [10**9, 0], ids=["sent-to-each", "sent-once"])
def test_a_fit_survives_the_loss_of_a_worker_with_the_same_bits(client, monkeypatch, long_request):
    monkeypatch.setattr("orefold._cluster.dask_parts._LONG_REQUEST_BYTES", long_request)
    rows, _, data = chunked_blobs()
    address, process = next(iter(client.run(os.getpid).items()))
    with after_pass(3, lambda: os.kill(process, signal.SIGKILL)):
        model = fit_slowly(data)
    assert address not in client.nthreads()
    expected = fit_slowly(rows)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, 12)


@pytest.mark.parametrize(
    ("memory_limit", "stage"), [("1GB", "Checking"), ("4MB", "Boosting")], ids=["on-the-client", "by-passes"]
)
def test_boosting_survives_the_loss_of_a_worker(client, tmp_path, memory_limit, stage):
    """If the client grows the trees, the workers' last pass comes before the first round."""
    rows, labels, data = chunked_blobs()
    model = of.HistGradientBoostingRegressor(max_iter=6, max_depth=2, random_state=0, device="cpu")
    model.fit(rows, labels).save(tmp_path / "alone")
    address, process = next(iter(client.run(os.getpid).items()))
    with (
        after_pass(3, lambda: os.kill(process, signal.SIGKILL), stage),
        of.config(memory_limit=memory_limit, threads=16),
    ):
        model.fit(data, da.from_array(labels, 500)).save(tmp_path / "spread")
    until(lambda: address not in client.nthreads())
    assert (tmp_path / "spread").read_bytes() == (tmp_path / "alone").read_bytes()


@pytest.mark.parametrize(
    ("workers", "name"),
    [
        pytest.param(workers, name, marks=() if number % 3 == workers % 3 else pytest.mark.slow)
        for workers in (3, 2, 1)
        for number, name in enumerate(CASES)
    ],
)
def test_fewer_workers_give_what_one_process_does(client, workers, name):
    keep_workers(client, workers)
    assert_same(CASES[name](DaskShare(PARTITION_SIZES[workers])), in_one_process(name))
