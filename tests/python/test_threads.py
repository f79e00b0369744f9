"""The limits on threads that a user's environment sets."""

import os

import joblib
import pytest

import orefold as of
from processes import LOCAL, command_for, output_of, run_ranks


@pytest.fixture
def cpus(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if (count := of.info()["threads"]) == 1:
        pytest.skip("one CPU leaves nothing to limit")
    return count


@pytest.mark.parametrize(("value", "limit"), [("1", 1), (" 1,8", 1), ("2", 2), ("9" * 30, None)])
def test_omp_num_threads_is_a_limit(cpus, monkeypatch, value, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert of.info()["threads"] == (limit or cpus)
    with of.config(threads=5):
        assert of.info()["threads"] == 5


@pytest.mark.parametrize("value", ["", "0", "-1", "many"])
def test_a_value_that_is_no_count_is_no_limit(cpus, monkeypatch, value):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert of.info()["threads"] == cpus


def test_a_fit_starts_threads_only_within_the_limit(cpus):
    output = output_of("""
        from orefold._config import changed_settings
        rows = np.random.default_rng(0).random((100_000, 8))
        model = of.KMeans(20, max_iter=3, n_init=1, device="cpu")
        count_threads = lambda: len(os.listdir("/proc/self/task"))
        for limit in "12":
            os.environ["OMP_NUM_THREADS"] = limit
            counts = [count_threads()]
            with changed_settings(watch=lambda *_: counts.append(count_threads()) or time.sleep(0.06)):
                model.fit(rows)
            print(max(counts) - counts[0])
    """)
    assert output.split() == ["0", "1"]


def test_joblibs_workers_divide_the_cores(cpus):
    output = output_of("""
        import joblib
        threads = joblib.delayed(lambda: of.info()["threads"])
        print(*joblib.Parallel(2)([threads()]))
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            print(*joblib.Parallel(2)([threads()]))
    """)
    assert output.split() == [str(min(max(joblib.cpu_count() // 2, 1), cpus)), "1"]


def test_a_rank_keeps_its_cores_under_a_clusters_limit_of_one(cpus, monkeypatch):
    pytest.importorskip("mpi4py")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    program = """
        from mpi4py import MPI
        with of.config(comm=MPI.COMM_WORLD):
            print(of.info()["threads"], len(os.sched_getaffinity(0)))
    """
    threads, bound_to = map(int, run_ranks(1, *command_for(program)).stdout.split())
    assert threads == min(cpus, bound_to)  # Open MPI binds a rank to a core.


def test_dasks_own_limit_does_not_cut_a_workers_share(cpus):
    distributed = pytest.importorskip("distributed")
    from orefold._cluster.dask_workers import Task, WorkerSettings, run

    with distributed.Client(n_workers=1, **LOCAL | {"threads_per_worker": 2}) as client:
        assert client.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"
        assert client.submit(run, Task(of.info, WorkerSettings.among(client))).result()["threads"] == 2
        assert client.submit(of.info).result()["threads"] == cpus
    assert os.environ["OMP_NUM_THREADS"] == "1"  # Dask has left it in the client's process too.
    assert of.info()["threads"] == cpus
