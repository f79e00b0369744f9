"""Per-row functions in Python, beside their C++ twins in benchmarks/native/twins.cpp.

`make bench-native` builds those, or OREFOLD_TWINS names the program.
"""

import functools
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import blobs

TWINS = Path(os.environ.get("OREFOLD_TWINS", "build/release/benchmarks/native/orefold_twins"))
BINS = 1024
CLUSTERS = 23


def count(row: Any, counts: Any) -> None:
    counts.update(int(row[0]))


def assign(row: Any, centres: Any, sums: Any, sizes: Any) -> None:
    nearest, least = 0, math.inf
    for centre in range(len(centres)):
        distance = 0.0
        for column in range(len(row)):
            distance += (row[column] - centres[centre, column]) ** 2
        if distance < least:
            nearest, least = centre, distance
    for column in range(len(row)):
        sums.update((nearest, column), row[column])
    sizes.update(nearest)


def _time_twin(run: Run, name: str, rows: NDArray[Any], size: int, device: str) -> tuple[float, NDArray[np.float64]]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), rows)
        command = [TWINS, name, path, size, device, run.threads, run.repeats]
        seconds, *elements = map(float, subprocess.check_output(list(map(str, command))).split())
    return seconds, np.array(elements)


def _compare(run: Run, name: str, rows: NDArray[Any], size: int, device: str, call: Callable[[Any], Any]) -> None:
    """Both sides keep their dataset, so a GPU has the rows after the first call."""
    theirs, expected = _time_twin(run, name, rows, size, device)
    started = time.perf_counter()
    call(of.dataset(rows[:1], device))
    show("first call, one row", f"{time.perf_counter() - started:.2f} s")
    with of.dataset(rows, device) as data:
        ours = run.time(lambda: call(data))
    ratio = ours.seconds / theirs
    measured = f"Python {1000 * ours.seconds:.2f} ms, C++ {1000 * theirs:.2f} ms: {ratio:.2f}x"
    show_target(f"{len(rows):,} x {rows.shape[1]}", measured, "1.5x", ratio <= 1.5)
    run.check("the same bits", np.array_equal(np.concatenate(ours.result, axis=None), expected))


def histogram(run: Run, device: str) -> None:
    for rows in (50_000_000, 400_000_000)[: 2 if device == "cuda" else 1]:
        values = np.random.default_rng(0).uniform(0, BINS, (rows, 1))
        _compare(run, "histogram", values, BINS, device, lambda data: of.reduce(data, count, of.Count(BINS)))


def kmeans(run: Run, device: str, rows: int, columns: int) -> None:
    values = blobs(rows, columns, CLUSTERS).astype(np.float64)
    arguments = values[:CLUSTERS], of.Sum((CLUSTERS, columns)), of.Count(CLUSTERS)
    _compare(run, "kmeans", values, CLUSTERS, device, lambda data: of.reduce(data, assign, *arguments))


for _title, _device in (("cpu", "cpu"), ("gpu", "cuda")):
    JOBS[f"reduce-{_title}-histogram"] = functools.partial(histogram, device=_device)
    JOBS[f"reduce-{_title}-kmeans"] = functools.partial(kmeans, device=_device, rows=10_000_000, columns=3)
    JOBS[f"reduce-{_title}-kmeans-wide"] = functools.partial(kmeans, device=_device, rows=2_000_000, columns=32)
