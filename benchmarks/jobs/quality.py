"""How well k-means and mixtures recover known groups: medians over ten seeds of the adjusted Rand index."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.csv
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import orefold as of
from benchmarks.harness import JOBS, Run, show

SEEDS = 10
KDD_FEATURES = 41


def measure(name: str, make: Callable[[int], Any], rows: Any, truth: Any) -> None:
    figures = []
    for seed in range(SEEDS):
        started = time.perf_counter()
        labels = make(seed).fit_predict(rows)
        seconds = time.perf_counter() - started
        purity = contingency_matrix(truth, labels).max(axis=0).sum() / len(labels)
        figures.append((adjusted_rand_score(truth, labels), purity, seconds))
    index, purity, seconds = map(statistics.median, zip(*figures, strict=True))
    show(name, f"adjusted Rand {index:.3f}, purity {purity:.3f}, {1000 * seconds:.0f} ms")


def compare(title: str, rows: Any, truth: Any, count: int, **features: Any) -> None:
    show(title, f"k={count}")
    options = {"device": "cpu", **features}
    measure("  k-means", lambda seed: of.KMeans(count, random_state=seed, **options), rows, truth)
    for kind in ("diag", "full"):

        def mixture(seed: int, kind: str = kind) -> of.GaussianMixture:
            return of.GaussianMixture(count, covariance_type=kind, max_iter=500, random_state=seed, **options)

        measure(f"  mixture, {kind}", mixture, rows, truth)
    measure(
        "  latent classes", lambda seed: of.LatentClasses(count, n_init=1, random_state=seed, device="cpu"), rows, truth
    )


def quality(run: Run) -> None:
    for name, count in (("s1", 15), ("a3", 50)):
        rows, truth = (np.loadtxt(run.data / f"clustering/{name}.{part}.gz") for part in ("data", "labels0"))
        compare(name, rows, truth, count)
    unnamed = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
    traffic = pyarrow.csv.read_csv(run.data / "kdd/KDDTrain+_20Percent.txt.gz", unnamed)
    rows, truth = traffic.select(range(KDD_FEATURES)), traffic[KDD_FEATURES].to_numpy()
    compare("NSL-KDD", rows, truth, len(set(truth)), standardize=True, categorical="onehot")


JOBS["mixture-quality"] = quality
