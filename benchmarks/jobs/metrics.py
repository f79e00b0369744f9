"""Each metric beside scikit-learn's, on few rows and on many."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.metrics

import orefold as of
from benchmarks.comparisons import Comparison, sweep
from benchmarks.harness import Run


def _cases(rows: int) -> Iterator[tuple[str, str, Any, Any, dict[str, Any]]]:
    random = np.random.default_rng(0)
    labels, guesses = random.integers(0, 5, (2, rows))
    names = np.array(["ant", "bee", "cat", "dog", "eel"], dtype=object)
    shares = random.dirichlet(np.ones(5), rows)
    is_first, scores = labels == 0, shares[:, 0].copy()
    targets = random.normal(size=rows)
    predicted = targets + random.normal(size=rows)
    weighted = {"sample_weight": random.random(rows)}
    yield "accuracy_score", "", labels, guesses, {}
    yield "accuracy_score", "text", names[labels[: rows // 10]], names[guesses[: rows // 10]], {}
    yield "confusion_matrix", "", labels, guesses, {}
    yield "log_loss", "2 classes", is_first, scores, {}
    yield "log_loss", "5 classes", labels, shares, {}
    yield "roc_auc_score", "2 classes", is_first, scores, {}
    yield "roc_auc_score", "weighted", is_first, scores, weighted
    yield "roc_auc_score", "5 classes", labels[: rows // 10], shares[: rows // 10], {"multi_class": "ovr"}
    for name in ("r2_score", "mean_squared_error", "mean_absolute_error"):
        yield name, "", targets, predicted, {}
        yield name, "weighted", targets, predicted, weighted
        yield name, "float32", targets.astype(np.float32), predicted.astype(np.float32), {}


@sweep("sweep-metrics")
def _metrics(_run: Run) -> Iterator[Comparison]:
    for rows in (1000, 10_000_000):
        for name, kind, truth, predicted, options in _cases(rows):
            ours, theirs = (
                partial(getattr(one, name), truth, predicted, **options) for one in (of.metrics, sklearn.metrics)
            )
            shape = ", ".join(filter(None, (name, kind, f"{len(truth):,} rows")))
            yield Comparison(shape, ours, {"scikit-learn": theirs}, partial(np.allclose, rtol=1e-4))
