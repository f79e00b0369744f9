"""Decision trees on the loan applicants, timed as the whole public call."""

import functools
import time
from typing import Any

import numpy as np
import sklearn.tree

import orefold as of
from benchmarks import machine
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import loans

DEPTH = 12
PAPERS_LEAST_SPLIT = 10_000


def fit(rows: Any, labels: Any, device: str = "cpu", **options: Any) -> of.DecisionTreeClassifier:
    return of.DecisionTreeClassifier(device=device, **options).fit(rows, labels)


def is_same_tree(one: Any, other: Any) -> bool:
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in one._saved_state)


def leaves_impurity(model: Any) -> float:
    tree = model.tree_
    return float(np.average(tree.impurity, weights=tree.n_node_samples * (tree.children_left < 0)))


def exact(run: Run) -> None:
    rows, labels = loans(2_000_000)
    ours = run.time(lambda: fit(rows, labels, max_depth=DEPTH))
    peer = run.time(lambda: sklearn.tree.DecisionTreeClassifier(max_depth=DEPTH, random_state=0).fit(rows, labels))
    show("shape", f"{len(rows):,} x {rows.shape[1]}, depth {DEPTH}")
    show("Orefold", f"{ours.seconds:.3f} s, {ours.result.get_n_leaves():,} leaves")
    show("scikit-learn", f"{peer.seconds:.3f} s, {peer.result.get_n_leaves():,} leaves")
    run.check("the leaves are as pure", abs(leaves_impurity(ours.result) / leaves_impurity(peer.result) - 1) < 1e-4)
    ratio = peer.seconds / ours.seconds
    show_target("against the best peer", f"{ratio:.1f}x", "10x", ratio >= 10)


def lightgbm_tree(rows: Any, labels: Any, threads: int) -> Any:
    import lightgbm

    limits = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "min_data_in_leaf": 1, "max_bin": 255}
    options = {"objective": "l2", "learning_rate": 1, "num_threads": threads, "verbose": -1, **limits}
    return lightgbm.train(options, lightgbm.Dataset(rows, labels), num_boost_round=1)


def binned(run: Run) -> None:
    """With two classes, squared error ranks splits as Gini's impurity does."""
    rows, labels = loans(2_000_000)
    ours = run.time(lambda: fit(rows, labels, max_depth=DEPTH, max_bins=255))
    error = leaves_impurity(ours.result) / 2
    show("shape", f"{len(rows):,} x {rows.shape[1]}, depth {DEPTH}, 255 bins")
    show("Orefold", f"{ours.seconds:.3f} s, squared error {error:.5f}")
    for name, peer in run.time_peers({"LightGBM": lambda: lightgbm_tree(rows, labels, run.threads)}).items():
        their_error = np.mean((peer.result.predict(rows) - labels) ** 2)
        show(name, f"{peer.seconds:.3f} s, squared error {their_error:.5f}")
        run.check("the error is at most 1% above the peer's", error < 1.01 * their_error)
        ratio = peer.seconds / ours.seconds
        show_target("against the best peer", f"{ratio:.1f}x", "1.5x", ratio >= 1.5)


def on_gpu(run: Run) -> None:
    import torch

    rows, labels = loans(32_000_000)
    there = torch.from_numpy(rows).cuda(), torch.from_numpy(labels).cuda()
    ours = run.time(lambda: fit(*there, "cuda", min_samples_split=PAPERS_LEAST_SPLIT))
    started = time.perf_counter()
    here = fit(rows, labels, min_samples_split=PAPERS_LEAST_SPLIT)
    seconds = time.perf_counter() - started
    show("shape", f"{len(rows):,} rows; depth {ours.result.get_depth()}, {ours.result.get_n_leaves():,} leaves")
    show(f"{run.threads} threads", f"{1000 * seconds:.0f} ms, in one run")
    run.check("the CPU grows the same tree", is_same_tree(ours.result, here))
    show_target("Orefold", f"{1000 * ours.seconds:.0f} ms", "1000 ms", ours.seconds <= 1)


def scaling(run: Run) -> None:
    call = functools.partial(fit, *loans(8_000_000), max_depth=DEPTH)
    with of.config(threads=1):
        alone = run.time(call)
    together = run.time(call)
    run.check("the tree is the same", is_same_tree(alone.result, together.result))
    machine.show_scaling("Orefold", alone.seconds, together.seconds, run.threads, 0.75)


def strategies(run: Run) -> None:
    """Every level is counted by passes, as in the paper."""
    rows, labels = loans(4_000_000)

    def grow(strategy: str, technique: str = "auto") -> of.DecisionTreeClassifier:
        model = of.DecisionTreeClassifier(max_depth=DEPTH, min_samples_split=PAPERS_LEAST_SPLIT, device="cpu")
        model._strategy, model._most_gathered_rows = strategy, 0
        with of.config(technique=technique, memory_limit="256MB"):
            return model.fit(rows, labels)

    pure = ("replication", "optimized_locking", "cache_sensitive_locking", "atomic")
    calls = {technique: functools.partial(grow, "pure", technique) for technique in pure}
    calls |= {strategy: functools.partial(grow, strategy) for strategy in ("horizontal", "vertical", "mixed")}
    timings = run.time_in_turns(dict(calls))
    for name, timing in timings.items():
        show(name[:21], f"{timing.seconds:.2f} s")
    run.check("all grow one tree", all(is_same_tree(each.result, timings["mixed"].result) for each in timings.values()))
    ratio = timings.pop("mixed").seconds / min(timing.seconds for timing in timings.values())
    show_target("mixed, over the best", f"{ratio:.2f}", "1.1", ratio <= 1.1)


JOBS.update(
    {
        "tree-cpu-exact": exact,
        "tree-cpu-bins": binned,
        "tree-gpu": on_gpu,
        "tree-scaling": scaling,
        "tree-strategies": strategies,
    }
)
