"""Calls whose time is all overhead, with `device="auto"`, and the time until the command line answers."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.mixture
import sklearn.naive_bayes
import sklearn.neighbors
import sklearn.neural_network
import sklearn.tree

import orefold as of
from benchmarks.comparisons import Comparison, sweep
from benchmarks.harness import JOBS, Run, show
from benchmarks.workloads import labelled_blobs

MODELS = [
    (sklearn.cluster.KMeans, {"n_clusters": 8}, {"n_clusters": 1000, "init": "random", "n_init": 1}),
    (sklearn.mixture.GaussianMixture, {"n_components": 3}, {"n_components": 16, "max_iter": 1, "reg_covar": 1}),
    (sklearn.naive_bayes.GaussianNB, {}, {}),
    (sklearn.naive_bayes.MultinomialNB, {}, {}),
    (sklearn.neighbors.KNeighborsClassifier, {}, {}),
    (sklearn.tree.DecisionTreeClassifier, {}, {}),
    (sklearn.neural_network.MLPClassifier, {"max_iter": 5}, {"hidden_layer_sizes": (512, 512), "max_iter": 1}),
]


@sweep("sweep-calls")
def _calls(_run: Run) -> Iterator[Comparison]:
    """Each model is small, and then large. Seeds differ between the libraries, so only shapes are compared."""

    def is_alike(ours: object, theirs: object) -> bool:
        return np.shape(ours) == np.shape(theirs)

    for kind, *options in MODELS:
        for size, shape, chosen in zip(("small", "large"), ((200, 8, 3), (10_000, 128, 50)), options, strict=True):
            rows, labels = labelled_blobs(*shape)
            rows = np.abs(rows)
            models = [one(**chosen).fit(rows, labels) for one in (getattr(of, kind.__name__), kind)]
            calls = {"predict one": lambda model, rows=rows: model.predict(rows[:1])}
            if hasattr(kind, "partial_fit") and hasattr(models[0], "partial_fit"):
                calls["learn 32"] = lambda model, rows=rows, labels=labels: model.partial_fit(rows[:32], labels[:32])
            for name, call in calls.items():
                ours, theirs = (partial(call, model) for model in models)
                yield Comparison(f"{name}, {size} {kind.__name__}", ours, {"scikit-learn": theirs}, is_alike)


def start(run: Run) -> None:
    commands = {"python -c pass": ["-c", "pass"], "orefold --help": ["-m", "orefold", "--help"]}
    commands["import orefold"] = ["-c", "import orefold"]
    for name, arguments in commands.items():
        timing = run.time(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True))
        show(name, f"{1000 * timing.seconds:.0f} ms")


JOBS["start"] = start
