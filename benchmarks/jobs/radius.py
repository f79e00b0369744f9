"""Searches within a radius, timed from the rows to each query's neighbours."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.neighbors

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target

FOUND = 30  # The radius gives a typical query about this many rows.


def by_faiss(rows: Any, queries: Any, radius: float) -> int:
    import faiss

    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows)
    return len(index.range_search(queries, radius**2)[2])


def radius_search(count: int, columns: int, asked: int, device: str, run: Run) -> None:
    values = np.random.default_rng(0).random((count + asked, columns), np.float32)
    rows, queries = values[:count], values[count:]
    radius = float(np.median(of.NearestNeighbors(FOUND).fit(rows).kneighbors(queries[:200])[0][:, -1]))

    def pairs(model: Any) -> int:
        return sum(map(len, model.fit(rows).radius_neighbors(queries, radius)[1]))

    calls: dict[str, Callable[[], int]] = {
        f"scikit-learn, {jobs} jobs": functools.partial(pairs, sklearn.neighbors.NearestNeighbors(n_jobs=jobs))
        for jobs in {1, run.threads}
    }
    if columns > 15:  # faiss has no exact index but a scan, which takes minutes where a tree would serve.
        calls["faiss"] = functools.partial(by_faiss, rows, queries, radius)
    ours, peers = run.time(lambda: pairs(of.NearestNeighbors(device=device))), run.time_peers(calls)
    show("Orefold", f"{ours.seconds:.3f} s, {ours.result} pairs")
    for name, peer in peers.items():
        show(name, f"{peer.seconds:.3f} s, {peer.result} pairs")
    run.check(
        "the counts agree, but for rounding", all(abs(peer.result / ours.result - 1) < 1e-3 for peer in peers.values())
    )
    ratio = min(peer.seconds for peer in peers.values()) / ours.seconds
    show_target("against the best peer", f"{ratio:.2f}x", "2x", ratio >= 2)


for _name, _device in (("cpu", "cpu"), ("gpu", "cuda")):
    JOBS[f"radius-{_name}-3"] = functools.partial(radius_search, 1_000_000, 3, 100_000, _device)
    JOBS[f"radius-{_name}-128"] = functools.partial(radius_search, 200_000, 128, 10_000, _device)
