"""MPI ranks and Dask workers on this host, each of one thread, against one process with as many threads."""

import functools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.jobs.boosting import booster
from benchmarks.workloads import blobs, tabular

ITERATIONS = 20
BYTES_PER_SUM = 20  # Two or three limbs, as cluster-messages shows.
OVERHEAD_COLUMNS = (8, 512, 4096)


def fit_kmeans(rows: Any, start: NDArray[Any], iterations: int = ITERATIONS) -> of.KMeans:
    return of.KMeans(len(start), init=start, max_iter=iterations, tol=0, device="cpu").fit(rows)


def fit_boosting(rows: Any, labels: Any) -> of.HistGradientBoostingClassifier:
    return booster(100, "cpu").fit(rows, labels)


def few_rows(columns: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).normal(size=(64, columns))


def fit_mixture(rows: Any, iterations: int) -> of.GaussianMixture:
    """Unlike k-means, it takes as many passes as it is told."""
    options = {"covariance_type": "diag", "init_params": "random_from_data", "tol": 0, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        return of.GaussianMixture(8, max_iter=iterations, device="cpu", **options).fit(rows)


def seconds_per_pass(rows: Any, passes: int = 40, repeats: int = 3) -> float:
    short, long = (
        min(timeit.repeat(functools.partial(fit_mixture, rows, count), number=1, repeat=repeats))
        for count in (1, 1 + passes)
    )
    return (long - short) / passes


def on_ranks(count: int, function: str, *arguments: Any) -> Any:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(count), sys.executable, "-m", "benchmarks.on_ranks", function, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command))


@contextmanager
def workers(count: int) -> Iterator[Any]:
    from distributed import Client

    with Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@contextmanager
def saved(rows: NDArray[Any]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := str(Path(folder) / "rows.npy"), rows)
        yield path


def counts_up_to(most: int) -> list[int]:
    return [2**power for power in range(1, most.bit_length())]


def ranks_against_threads(shape: tuple[int, int, int], scales: bool, run: Run) -> None:
    rows, k = blobs(*shape), shape[2]
    show("shape", "{:,} x {}, k={}".format(*shape))
    with saved(rows) as path:
        for count in [1, *counts_up_to(run.threads)] if scales else [run.threads]:
            with of.config(threads=count):
                threads = run.time(lambda: fit_kmeans(rows, rows[:k]))
            ranks = on_ranks(count, "kmeans", path, k, run.repeats)
            ratio = ranks["seconds"] / threads.seconds
            times = f"{ranks['seconds']:.3f} s against {threads.seconds:.3f} s on threads, {ratio:.2f}x"
            show_target(f"{count} ranks", times, "1.15x", ratio <= 1.15)
            run.check("the inertia is the same", ranks["inertia"] == threads.result.inertia_)


def _read(path: str, first: int, last: int) -> NDArray[Any]:
    return np.array(np.load(path, mmap_mode="r")[first:last])


def workers_against_threads(run: Run) -> None:
    """The rows grow with the cores, so that a pass takes over a second."""
    import dask
    import dask.array as da
    from distributed import wait

    each, columns, k, iterations = 600_000, 128, 1024, 8
    rows = blobs(each * run.threads, columns, k)
    show("shape", f"{len(rows):,} x {columns}, k={k}, {iterations} iterations")
    threads = run.time(lambda: fit_kmeans(rows, rows[:k], iterations))
    with saved(rows) as path, workers(run.threads), of.config(threads=1):
        blocks = [dask.delayed(_read)(path, first, first + each // 2) for first in range(0, len(rows), each // 2)]
        spread = da.concatenate(
            [da.from_delayed(block, (each // 2, columns), rows.dtype) for block in blocks]
        ).persist()
        wait(spread)
        ours = run.time(lambda: fit_kmeans(spread, rows[:k], iterations))
    ratio = ours.seconds / threads.seconds
    show("a pass on threads", f"{threads.seconds / (iterations + 1):.2f} s")
    times = f"{ours.seconds:.2f} s against {threads.seconds:.2f} s on threads, {ratio:.2f}x"
    show_target(f"{run.threads} workers", times, "1.5x", ratio <= 1.5)
    run.check("the centres are the same", np.array_equal(ours.result.cluster_centers_, threads.result.cluster_centers_))


def boosting_against_threads(on_dask: bool, run: Run) -> None:
    """On Dask it is the client that grows the trees, with as many threads as there are workers."""
    count = min(run.threads, 4)
    rows, labels = tabular(1_000_000 * count, 28, 2)
    show("shape", f"{len(rows):,} x 28")
    with of.config(threads=count):
        threads = run.time(lambda: fit_boosting(rows, labels))
    if on_dask:
        import dask.array as da

        with workers(count), of.config(threads=count):
            spread = [da.from_array(values, (500_000, *values.shape[1:])).persist() for values in (rows, labels)]
            fit = run.time(lambda: fit_boosting(*spread))
        found = {"seconds": fit.seconds, "importances": fit.result.feature_importances_.tolist()}
    else:
        with saved(rows) as rows_path, saved(labels) as labels_path:
            found = on_ranks(count, "boosting", rows_path, labels_path)
    ratio, target = found["seconds"] / threads.seconds, 1.5 if on_dask else 1.25
    times = f"{found['seconds']:.2f} s against {threads.seconds:.2f} s on threads, {ratio:.2f}x"
    show_target(f"{count} {'workers' if on_dask else 'ranks'}", times, f"{target}x", ratio <= target)
    run.check("the trees are the same", found["importances"] == threads.result.feature_importances_.tolist())


def messages(_run: Run) -> None:
    for name, sizes in on_ranks(2, "messages").items():
        show(name, f"{len(sizes)} messages: median {statistics.median_low(sizes):,} bytes, largest {max(sizes):,}")


def _show_model(name: str, points: list[tuple[int, int, float]], terms: dict[str, Any]) -> None:
    """Fits the relative error, as the times span several magnitudes."""
    from scipy.optimize import nnls

    for count, size, seconds in points:
        show(f"{name}, N={count}", f"{size / 1e6:.3f} MB: {1000 * seconds:.2f} ms")
    relative = np.array(
        [[term(count, size / 1e6) / (1000 * seconds) for term in terms.values()] for count, size, seconds in points]
    )
    weights, _ = nnls(relative, np.ones(len(points)))
    formula = " + ".join(f"{weight:.3g} {label}".strip() for weight, label in zip(weights, terms, strict=True))
    errors = abs(relative @ weights - 1)
    show(
        f"{name}, ms a pass", f"{formula}; off by {np.median(errors):.0%} in the median, and {errors.max():.0%} at most"
    )


# What a pass costs when there is nothing to compute, for N processes whose sums have B megabytes.
_COMMON_TERMS = {"": lambda _count, _size: 1, "B": lambda _count, size: size}


def _sum_bytes(columns: int) -> int:
    """Of the mixture's two moments for each column and component."""
    return 2 * 8 * columns * BYTES_PER_SUM


def mpi_cost(run: Run) -> None:
    points = [
        (count, _sum_bytes(columns), seconds)
        for count in counts_up_to(run.threads)
        for columns, seconds in zip(OVERHEAD_COLUMNS, on_ranks(count, "overheads"), strict=True)
    ]
    growing = {"log2 N": lambda count, _size: np.log2(count), "B log2 N": lambda count, size: size * np.log2(count)}
    _show_model("MPI", points, _COMMON_TERMS | growing)


def dask_cost(run: Run) -> None:
    import dask.array as da

    on_dask = []
    for count in counts_up_to(run.threads):
        with workers(count), of.config(threads=1):
            for columns in OVERHEAD_COLUMNS:
                rows = da.from_array(few_rows(columns), (64 // count, columns)).persist()
                fit_mixture(rows, 1)
                on_dask.append((count, _sum_bytes(columns), seconds_per_pass(rows, 20, 1)))
    _show_model(
        "Dask", on_dask, _COMMON_TERMS | {"N": lambda count, _size: count, "B N": lambda count, size: size * count}
    )


JOBS.update(
    {
        "cluster-mpi-3": functools.partial(ranks_against_threads, (17_000_000, 3, 1000), True),
        "cluster-mpi-32": functools.partial(ranks_against_threads, (32_000_000, 32, 23), False),
        "cluster-mpi-128": functools.partial(ranks_against_threads, (1_000_000, 128, 1024), False),
        "cluster-dask": workers_against_threads,
        "cluster-mpi-boosting": functools.partial(boosting_against_threads, False),
        "cluster-dask-boosting": functools.partial(boosting_against_threads, True),
        "cluster-messages": messages,
        "cluster-cost-mpi": mpi_cost,
        "cluster-cost-dask": dask_cost,
    }
)
