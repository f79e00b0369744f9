"""Data beyond the memory limit, and ten times the rows. benchmarks/native has the C++ interface's jobs."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import blobs

COLUMNS = 32
CLUSTERS = 23
LIMIT = 100_000_000
SLACK = 150_000_000
EXTRA_PASSES = 6

_PEAK = """
import resource, sys
import orefold as of
with of.config(threads=int(sys.argv[2]), memory_limit=int(sys.argv[3])):
    model = of.KMeans(int(sys.argv[4]), max_iter=3, random_state=0, device="cpu")
    idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.fit(sys.argv[1])
print(idle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def _fit(data: Any, start: NDArray[Any], iterations: int, device: str = "cpu") -> of.KMeans:
    return of.KMeans(CLUSTERS, init=start, max_iter=iterations, tol=0, device=device).fit(data)


def _time_passes(run: Run, data: Any, start: NDArray[Any], device: str) -> tuple[float, of.KMeans]:
    """The seconds that one more iteration takes, and the longer fit."""
    short = run.time(lambda: _fit(data, start, 1, device))
    long = run.time(lambda: _fit(data, start, 1 + EXTRA_PASSES, device))
    return (long.seconds - short.seconds) / EXTRA_PASSES, long.result


def _read_bytes(path: Path, threads: int) -> None:
    piece = 1 << 20

    def read(thread: int) -> None:
        buffer = bytearray(piece)
        with path.open("rb", buffering=0) as file:
            for offset in range(thread * piece, path.stat().st_size, threads * piece):
                os.preadv(file.fileno(), [buffer], offset)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))


def _read_parquet(path: Path) -> int:
    return sum(map(len, pyarrow.parquet.ParquetFile(path).iter_batches()))


def _show_pass(label: str, seconds: float, reading: float, computing: float) -> None:
    ratio = seconds / max(reading, computing)
    measured = f"{1000 * seconds:.0f} ms; reading {1000 * reading:.0f}, computing {1000 * computing:.0f}: {ratio:.2f}x"
    show_target(label, measured, "1.3x", ratio <= 1.3)


def _show_peak(run: Run, path: Path) -> None:
    # A child's peak starts from its parent's size, so a shell stands between.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", _PEAK, path, run.threads, LIMIT, CLUSTERS]
    idle, peak = (1024 * int(size) for size in subprocess.check_output(list(map(str, command))).split())
    allowed = LIMIT + SLACK
    show_target("peak memory", f"{peak / 1e6:.0f} MB", f"{allowed / 1e6:.0f} MB", peak <= allowed)
    show("", f"of which Python and its imports take {idle / 1e6:.0f} MB")


def _table_of(rows: NDArray[Any]) -> pa.Table:
    return pa.table(list(rows.T), names=[f"x{column}" for column in range(rows.shape[1])])


def _rows(dtype: type[np.floating], columns: int = COLUMNS) -> NDArray[Any]:
    count = 10 * LIMIT // (columns * np.dtype(dtype).itemsize)
    return blobs(count, columns, CLUSTERS).astype(dtype, copy=False)


def _compare(run: Run, path: Path, rows: NDArray[Any], read: Callable[[], Any], device: str = "cpu") -> None:
    """Computing alone is the same fit on an array, under the same limit."""
    with of.config(memory_limit=LIMIT):
        computing, expected = _time_passes(run, rows, rows[:CLUSTERS], device)
        seconds, model = _time_passes(run, path, rows[:CLUSTERS], device)
    _show_pass("a pass", seconds, run.time(read).seconds, computing)
    run.check("the same bits as in memory", np.array_equal(model.cluster_centers_, expected.cluster_centers_))


def npy(run: Run, device: str = "cpu") -> None:
    rows = _rows(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        np.save(path, rows)
        _compare(run, path, rows, lambda: _read_bytes(path, run.threads), device)
        if device == "cpu":
            _show_peak(run, path)


def parquet(run: Run, device: str = "cpu") -> None:
    """Few enough columns to decode at once within the limit. The first pass and the later ones are timed apart."""
    rows = _rows(np.float32, 8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        pyarrow.parquet.write_table(_table_of(rows), path)
        _compare(run, path, rows, lambda: _read_parquet(path), device)
        if device == "cpu":
            _compare_cached(run, path, rows, lambda: _read_parquet(path))


def _compare_cached(run: Run, path: Path, rows: NDArray[Any], read: Callable[[], Any]) -> None:
    """`score` makes two passes: the first reads the file, and the second the binary cache."""
    model = _fit(rows[:10_000], rows[:CLUSTERS], 1)
    with of.config(memory_limit=LIMIT):
        from_file = run.time(lambda: model.score(path))
        in_memory = run.time(lambda: model.score(rows))
    _show_pass("score", from_file.seconds, run.time(read).seconds, in_memory.seconds)
    run.check("the same score as in memory", from_file.result == in_memory.result)
    _show_peak(run, path)


def wide_parquet(run: Run) -> None:
    rows = _rows(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        pyarrow.parquet.write_table(_table_of(rows), path)
        _compare_cached(run, path, rows, lambda: _read_parquet(path))


def csv(run: Run) -> None:
    rows = _rows(np.float64).round(2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        pyarrow.csv.write_csv(_table_of(rows), path)
        _compare_cached(run, path, rows, lambda: sum(map(len, pyarrow.csv.open_csv(path))))


def ten_times_the_rows(run: Run) -> None:
    rows = blobs(20_000_000, COLUMNS, CLUSTERS)
    with tempfile.TemporaryDirectory() as folder:
        for label, limit in (("in memory", None), ("from .npy files", 25_000_000)):
            seconds = []
            for part in (rows[:2_000_000], rows):
                data: Any = part
                if limit:
                    np.save(data := Path(folder, "rows.npy"), part)
                with of.config(memory_limit=limit):
                    seconds.append(run.time(functools.partial(_fit, data, rows[:CLUSTERS], 10)).seconds)
            ratio = seconds[1] / seconds[0]
            show_target(label, f"{seconds[0]:.3g} s, then {seconds[1]:.3g} s: {ratio:.1f}x", "12x", ratio <= 12)


JOBS["engine-npy"] = npy
JOBS["engine-parquet"] = parquet
JOBS["engine-parquet-wide"] = wide_parquet
JOBS["engine-csv"] = csv
JOBS["engine-rows"] = ten_times_the_rows
JOBS["streamed-gpu-npy"] = functools.partial(npy, device="cuda")
JOBS["streamed-gpu-parquet"] = functools.partial(parquet, device="cuda")
