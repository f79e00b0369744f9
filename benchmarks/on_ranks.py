"""What the cluster jobs run on each rank: python -m benchmarks.on_ranks FUNCTION JSON_ARGUMENTS."""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

import orefold as of
from benchmarks.harness import Run
from benchmarks.jobs import clusters
from benchmarks.workloads import cdn_log, labelled_blobs, loans
from orefold._generators.baskets import BasketModel

WORLD = MPI.COMM_WORLD


class CountingComm(MPI.Intracomm):
    """Notes what this rank sends up the tree. A message is its length, and then its bytes."""

    sent: list[int]

    def Dup(self, info: Any = None) -> "CountingComm":
        copy = CountingComm(super().Dup())
        copy.sent = self.sent
        return copy

    def Send(self, data: Any, dest: int, tag: int = 0) -> None:
        if len(data) != 8:
            self.sent.append(len(data))
        super().Send(data, dest, tag)


def sizes_sent(call: Callable[[], object]) -> list[int]:
    """By the last rank."""
    comm = CountingComm(WORLD)
    comm.sent = []
    with of.config(comm=comm):
        call()
    return WORLD.allgather(comm.sent)[-1]


def own(values: Any) -> Any:
    return values[len(values) * WORLD.rank // WORLD.size : len(values) * (WORLD.rank + 1) // WORLD.size]


def kmeans(path: str, k: int, repeats: int) -> dict[str, Any]:
    whole = np.load(path, mmap_mode="r")
    rows, start = np.array(own(whole)), np.array(whole[:k])
    with of.config(comm=WORLD, threads=1):
        # Every rank must stop repeating at the same time.
        timing = Run(1, 1, Path()).time
        fits = [timing(lambda: clusters.fit_kmeans(rows, start)) for _ in range(repeats)]
    return {"seconds": float(np.median([fit.seconds for fit in fits])), "inertia": fits[0].result.inertia_}


def boosting(rows_path: str, labels_path: str) -> dict[str, Any]:
    rows, labels = (np.array(own(np.load(path, mmap_mode="r"))) for path in (rows_path, labels_path))
    with of.config(comm=WORLD, threads=1):
        fit = Run(1, 1, Path()).time(lambda: clusters.fit_boosting(rows, labels))
    return {"seconds": fit.seconds, "importances": fit.result.feature_importances_.tolist()}


def overheads() -> list[float]:
    """The seconds of a pass with next to no rows."""
    with of.config(comm=WORLD, threads=1):
        return [clusters.seconds_per_pass(own(clusters.few_rows(columns))) for columns in clusters.OVERHEAD_COLUMNS]


def messages() -> dict[str, list[int]]:
    rows, labels = map(own, labelled_blobs(100_000, 32, 23))
    applicants, verdicts = map(own, loans(1_000_000))
    log = {name: own(column) for name, column in cdn_log(1_000_000).items()}
    baskets = BasketModel(1000, 15, 2000, 4, 0).baskets(WORLD.rank, 100_000 // WORLD.size)
    start = labelled_blobs(100_000, 32, 23)[0][:23]

    def neighbors() -> None:
        with of.config(memory_limit="100MB"):
            of.NearestNeighbors(10, device="cpu").fit(rows).kneighbors(rows[:1000] if WORLD.rank == 0 else rows[:0])

    def tree(limit: str) -> None:
        with of.config(memory_limit=limit):
            of.DecisionTreeClassifier(max_depth=3, device="cpu").fit(applicants, verdicts)

    shared = {"max_iter": 3, "random_state": 0, "device": "cpu"}
    jobs: dict[str, Callable[[], object]] = {
        "k-means": lambda: clusters.fit_kmeans(rows, start),
        "diagonal mixture": lambda: of.GaussianMixture(23, covariance_type="diag", **shared).fit(rows),
        "full mixture": lambda: of.GaussianMixture(23, **shared).fit(rows),
        "latent classes": lambda: of.LatentClasses(23, n_init=1, **shared).fit(rows),
        "naive Bayes": lambda: of.GaussianNB(device="cpu").fit(rows, labels),
        "neighbours": neighbors,
        "tree, counting": lambda: tree("40MB"),
        "tree, gathering": lambda: tree("4GB"),
        "network": lambda: of.MLPClassifier((128,), solver="lbfgs", **shared).fit(rows, labels),
        "itemsets": lambda: of.frequent_itemsets(baskets, 0.001, device="cpu"),
        "cube": lambda: of.Cube.build(log, list(log)[:-1], ["bytes"], device="cpu"),
    }
    return {name: sizes_sent(job) for name, job in jobs.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # The fits are too short to converge.
    result = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    if WORLD.rank == 0:
        print(json.dumps(result))
