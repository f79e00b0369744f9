"""The GPU away from the targets' shapes, with the input already there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import orefold as of
from benchmarks.comparisons import Comparison, sweep
from benchmarks.harness import Run
from benchmarks.jobs import kmeans, neighbors
from benchmarks.jobs.sweeps import Shape, is_as_tight, tables


def gpu_tables(run: Run, shapes: list[Shape], real_groups: tuple[int, ...]) -> Iterator[tuple[str, Any, int]]:
    """As `tables`, but made on the GPU, which is far quicker. The real data is repeated to two million rows."""
    import torch

    torch.manual_seed(0)
    for count, columns, groups, *kind in shapes:
        centres = (10 if columns <= 8 else 3 / columns**0.5) * torch.randn(groups, columns, device="cuda")
        rows = torch.randn(count, columns, device="cuda") + centres[torch.randint(groups, (count,), device="cuda")]
        yield f"{count:,} x {columns}, k={groups}" + ", float64" * len(kind), rows.double() if kind else rows, groups
    for title, rows, _, groups in tables(run, [], real_groups):
        yield title, torch.from_numpy(rows).float().cuda().repeat(2_000_000 // len(rows), 1), groups


@sweep("gpu-sweep-kmeans")
def _kmeans(run: Run) -> Iterator[Comparison]:
    shapes: list[Shape] = [(min(10**7, 2 * 10**8 // width), width, 32) for width in (1, 2, 8, 16, 33, 64, 256, 2000)]
    shapes += [(4_000_000, 32, 2), (4_000_000, 32, 256), (1_000_000, 16, 2000), (1_000_000, 32, 2000)]
    shapes += [(1_000_000, 128, 2), (500_000, 2, 20_000), (500_000, 32, 20_000), (200_000, 128, 20_000)]
    shapes += [(100, 8, 8), (10_000, 8, 8), (10_000, 128, 100), (100_000_000, 4, 8)]
    shapes += [(4_000_000, 32, 23, np.float64), (500_000, 128, 1024, np.float64)]
    for title, rows, clusters in gpu_tables(run, shapes, (23, 1000)):
        peers = {"PyTorch": partial(kmeans.pytorch, rows, clusters)}
        # flash-kmeans compiles for each width, which must be a power of two from 16.
        if rows.element_size() == 4 and rows.shape[1] in (16, 32, 64, 128, 256):
            peers["flash-kmeans"] = partial(kmeans.flash_kmeans, rows, clusters)
        yield Comparison(title, partial(kmeans.fit, rows, clusters, "cuda"), peers, partial(is_as_tight, rows))


@sweep("gpu-sweep-neighbors")
def _neighbors(run: Run) -> Iterator[Comparison]:
    def is_as_near(references: Any, queries: Any, ours: Any, theirs: Any) -> bool:
        ours, theirs = ((references[found].double() - queries[:, None]).norm(dim=2) for found in (ours, theirs))
        return bool((ours.max(1).values <= theirs.max(1).values * (1 + 1e-12)).all())

    shapes: list[Shape] = [(min(10**6, 2 * 10**8 // width), width, 10) for width in (1, 2, 8, 32, 256, 2000)]
    shapes += [(500_000, 32, 1), (200_000, 32, 20_000), (100, 8, 5), (10_000, 32, 10), (20_000_000, 16, 10)]
    shapes += [(500_000, 128, 10, np.float64)]
    for title, rows, k in gpu_tables(run, shapes, (10,)):
        count = min(2000, len(rows) // 4)
        arguments = rows[count:], rows[:count], k
        peers = {"PyTorch": partial(neighbors.pytorch, *arguments)}
        yield Comparison(
            title, partial(neighbors.orefold, *arguments, "cuda"), peers, partial(is_as_near, *arguments[:2])
        )


@sweep("gpu-sweep-auto")
def _auto(run: Run) -> Iterator[Comparison]:
    """From the host's memory, against `device="cpu"`. Only the largest job should go to the GPU."""

    def fit(rows: Any, clusters: int, device: str) -> Any:
        return of.KMeans(clusters, init=rows[:clusters], max_iter=20, device=device).fit(rows).cluster_centers_

    shapes: list[Shape] = [(100, 4, 3), (10_000, 8, 8), (300_000, 16, 8), (100_000, 128, 256), (200_000, 128, 1024)]
    for title, rows, _, clusters in tables(run, shapes):
        named = {"the CPU": partial(fit, rows, clusters, "cpu")}
        yield Comparison(title, partial(fit, rows, clusters, "auto"), named, np.array_equal)
