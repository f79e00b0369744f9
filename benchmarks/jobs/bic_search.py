"""The search for the number of Gaussians, beside a fit of every number with the same seed. Times are CPU times."""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target

SEEDS = 20
MOST = 50

Floats = NDArray[np.float64]


def around(centres: Floats, rows_each: int) -> Floats:
    rows = np.repeat(centres, rows_each, axis=0)
    return rows + np.random.default_rng(0).normal(size=rows.shape)


def data_sets(folder: Path) -> Iterator[tuple[str, Floats]]:
    for name in ("s1", "a3"):
        yield name, np.loadtxt(folder / f"clustering/{name}.data.gz")
    for side in range(2, 8):
        yield f"grid of {side**2}", around(8.0 * np.indices((side, side)).reshape(2, -1).T, 100)
    yield "15 overlapping", around(np.random.default_rng(0).uniform(-10, 10, (15, 2)), 200)


def searched(rows: Floats, seed: int) -> int:
    return of.GaussianMixture("auto", max_components=MOST, random_state=seed, device="cpu").fit(rows).n_components_


def exhaustive(rows: Floats, seed: int) -> int:
    def bic(count: int) -> float:
        return of.GaussianMixture(count, random_state=seed, device="cpu").fit(rows).bic(rows)

    return min(range(1, MOST + 1), key=bic)


def over_seeds(search: Callable[[Floats, int], int], rows: Floats) -> tuple[NDArray[np.int64], Floats]:
    """The number that each seed gives, and its seconds."""
    counts, seconds = [], []
    for seed in range(SEEDS):
        started = time.process_time()
        counts.append(search(rows, seed))
        seconds.append(time.process_time() - started)
    return np.array(counts), np.array(seconds)


def bic_search(run: Run) -> None:
    # Idle threads spin, which would count as CPU time. A choice at the limit warns.
    with of.config(threads=1), warnings.catch_warnings(action="ignore"):
        for name, rows in data_sets(run.data):
            (found, ours), (best, theirs) = over_seeds(searched, rows), over_seeds(exhaustive, rows)
            milliseconds = f"{1000 * statistics.median(ours):.0f} ms against {1000 * statistics.median(theirs):.0f}"
            show(name, f"k={found.min()}..{found.max()} against {best.min()}..{best.max()}, {milliseconds}")
            run.check("every seed is within 10% of the exhaustive k", bool(np.all(abs(found - best) <= best / 10)))
            show_target("share of its time", f"at most {max(ours / theirs):.2f}", "0.5", max(ours / theirs) <= 0.5)


JOBS["mixture-search"] = bic_search
