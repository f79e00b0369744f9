"""A Python reduction has the same bits wherever it runs. test_examples.py holds the C++ twins to the same answers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from processes import LOCAL, command_for, run_ranks
from row_functions import bin_row, histogram, kmeans, true_histogram, true_kmeans

ROWS = np.random.default_rng(0).random((3000, 2))


def check(data, rows):
    assert histogram(data).tobytes() == true_histogram(rows).tobytes()
    assert kmeans(data, 2).tobytes() == true_kmeans(rows, 2).tobytes()


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads(threads):
    with of.config(threads=threads):
        check(of.dataset(rows := np.tile(ROWS, (50, 1))), rows)


@pytest.mark.slow
def test_more_than_two_billion_rows(plain_device):
    def per_row(row, count, total):
        count.update()
        total.update(row.number + int(row[0]))

    rows = 2**31 + 5
    results = of.reduce(np.broadcast_to(1.0, rows), per_row, of.Count(), of.Sum(dtype=int), device=plain_device)
    assert results == (rows, rows * (rows + 1) // 2)


def test_a_list_of_gpus(gpu):
    check(of.dataset(ROWS, ["cuda:0", "cuda:0"]), ROWS)


@pytest.mark.parametrize("name", ["rows.npy", "rows.parquet"])
def test_ten_times_the_memory_limit(plain_device, name, tmp_path):
    rows = np.random.default_rng(1).random((1_250_000, 2))
    if name.endswith("npy"):
        np.save(tmp_path / name, rows)
    else:
        pyarrow.parquet.write_table(pa.table(list(rows.T), ["x", "y"]), tmp_path / name, 5000, use_dictionary=False)
    with of.config(memory_limit=rows.nbytes // 10, threads=2):
        check(of.dataset(tmp_path / name, plain_device), rows)


def test_three_ranks(plain_device):
    program = """
        import pytest
        from mpi4py import MPI
        from row_functions import *
        rank, rows = MPI.COMM_WORLD.rank, np.random.default_rng(0).random((3000, 2))
        with of.config(comm=MPI.COMM_WORLD):
            for bounds in ([0, 1], [30, 2000]):
                data = of.dataset(np.split(rows, bounds)[rank], sys.argv[1] if rank != 1 else "cpu")
                with pytest.raises(IndexError, match=r"Rank 2: An index is out of range for row 2999 "):
                    of.reduce(data, lambda row, counts: counts.update(row.number), of.Count(2999))
                with pytest.raises(of.Error, match="the same groups"):
                    of.reduce(data, bin_row, of.Count(10 + rank), of.Sum(10))
                assert histogram(data).tobytes() == true_histogram(rows).tobytes()
                with pytest.raises(of.Error, match="Rank 0: The function <lambda> cannot be compiled"):
                    of.reduce(data, bin_row if rank else lambda row: None, of.Count(10), of.Sum(10))
                assert kmeans(data, 2).tobytes() == true_kmeans(rows, 2).tobytes()
        with pytest.raises(of.Error, match="same block"):
            histogram(data)
        print("same")
    """
    result = run_ranks(3, *command_for(program, plain_device), timeout=200)
    assert (result.returncode, result.stdout.count("same")) == (0, 3), result.stderr


def partitioned(rows):
    return pytest.importorskip("dask.array").from_array(rows, ((0, 1, 30, 1000, len(rows) - 1031), 2))


def test_dask_without_a_client(plain_device):
    check(of.dataset(partitioned(ROWS), plain_device), ROWS)


def test_dask_workers(plain_device):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, **LOCAL) as cluster, distributed.Client(cluster):
        data = of.dataset(partitioned(ROWS), plain_device)
        check(data, ROWS)
        with pytest.raises(IndexError, match="out of range for row"):
            of.reduce(data, bin_row, of.Count(9), of.Sum(10))
        check(data, ROWS)

        def per_row(row, weights, total):
            total.update(weights[row.number] * row.y)

        frame = partitioned(ROWS).to_dask_dataframe(["x", "y"])
        assert of.reduce(frame, per_row, np.arange(3000) == 2500, of.Sum(), device=plain_device) == (ROWS[2500, 1],)
