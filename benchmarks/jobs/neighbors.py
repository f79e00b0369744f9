"""Nearest neighbours, timed as the whole public call, with each library's share of wrong answers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.neighbors

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import OFFSET, UNDECIDED, blobs, undecided_rows

COLUMNS = 128
CHECKED_QUERIES = 100

# Each contender returns the rows that it finds.


def orefold(references: Any, queries: Any, k: int, device: str = "cpu") -> Any:
    return of.NearestNeighbors(k, device=device).fit(references).kneighbors(queries)[1]


def scikit_learn(references: Any, queries: Any, k: int, threads: int, algorithm: str = "brute") -> Any:
    model = sklearn.neighbors.NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=threads)
    return model.fit(references).kneighbors(queries)[1]


def intel_extension(references: Any, queries: Any, k: int, threads: int) -> Any:
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, algorithm="brute", n_jobs=threads).fit(references).kneighbors(queries)[1]


def faiss_flat(references: Any, queries: Any, k: int, threads: int) -> Any:
    import faiss

    faiss.omp_set_num_threads(threads)
    return faiss.knn(queries, references, k)[1]


def pytorch(references: Any, queries: Any, k: int, precision: str = "highest") -> Any:
    import torch

    torch.set_float32_matmul_precision(precision)
    norms = references.square().sum(1)
    parts = queries.split((1 << 30) // len(references))
    rows = torch.cat([torch.addmm(norms, part, references.T, alpha=-2).topk(k, largest=False)[1] for part in parts])
    torch.set_float32_matmul_precision("highest")
    torch.cuda.synchronize()
    return rows


def nearest_in_float64(references: Any, queries: Any, k: int) -> list[list[int]]:
    if isinstance(references, np.ndarray):
        from scipy.spatial.distance import cdist

        return cdist(queries, references, "sqeuclidean").argsort(axis=1, kind="stable")[:, :k].tolist()
    doubles = references.double()
    return [(doubles - query).square().sum(1).sort(stable=True)[1][:k].tolist() for query in queries]


def wrong_share(found: Any, expected: list[list[int]]) -> float:
    """Of the true neighbours, in any order."""
    pairs = zip(found[: len(expected)].tolist(), expected, strict=True)
    return float(np.mean([len(set(true) - set(rows)) / len(true) for rows, true in pairs]))


def compare(run: Run, rows: Any, count: int, k: int, contenders: dict[str, Callable[..., Any]]) -> tuple[float, float]:
    """The first `count` rows are the queries. Returns our seconds, and the best peer's."""
    show("shape", f"{count:,} queries, {len(rows) - count:,} x {rows.shape[1]}, k={k}")
    inputs = [(values[count:], values[:count], k) for values in (rows, rows + OFFSET)]
    truths = [nearest_in_float64(references, queries[:CHECKED_QUERIES], k) for references, queries, _ in inputs]
    timings = run.time_peers({name: functools.partial(call, *inputs[0]) for name, call in contenders.items()})
    for name, timing in timings.items():
        results = timing.result, contenders[name](*inputs[1])
        centred, shifted = map(wrong_share, results, truths)
        show(name, f"{1000 * timing.seconds:.1f} ms; wrong: {centred:.3%}, and {shifted:.3%} with {OFFSET} added")
        if name == "Orefold":
            run.check("the order is float64's", [found[:CHECKED_QUERIES].tolist() for found in results] == truths)
    ours = timings.pop("Orefold").seconds
    return ours, min(timing.seconds for timing in timings.values())


def on_cpu(k: int, target: float, run: Run) -> None:
    peers = {"scikit-learn": scikit_learn, "its Intel extension": intel_extension, "faiss": faiss_flat}
    contenders = {name: functools.partial(call, threads=run.threads) for name, call in peers.items()}
    ours, best = compare(run, blobs(201_000, COLUMNS, 1024), 1000, k, {"Orefold": orefold, **contenders})
    show_target("against the best peer", f"{best / ours:.1f}x", f"{target}x", best / ours >= target)


def on_gpu(k: int, target_ms: float, run: Run) -> None:
    import torch

    rows = torch.from_numpy(blobs(1_010_000, COLUMNS, 1024)).cuda()
    contenders: dict[str, Callable[..., Any]] = {
        "Orefold": functools.partial(orefold, device="cuda"),
        "PyTorch": pytorch,
        "PyTorch in TF32": functools.partial(pytorch, precision="high"),
    }
    ours, best = compare(run, rows, 10_000, k, contenders)
    here = orefold(rows[10_000:], rows[:1000], k)
    run.check(
        "the CPU finds the same", np.array_equal(here, orefold(rows[10_000:], rows[:10_000], k, "cuda")[:1000].cpu())
    )
    show("against the best peer", f"{best / ours:.1f}x")
    show_target("Orefold", f"{1000 * ours:.1f} ms", f"{target_ms} ms", 1000 * ours <= target_ms)


def undecided(run: Run) -> None:
    for kind in UNDECIDED:
        rows = undecided_rows(kind, 1_010_000, COLUMNS)
        arguments = rows[10_000:], rows[:10_000], 10
        ours, plain = (
            run.time(functools.partial(orefold, *arguments, "cuda")),
            run.time(functools.partial(pytorch, *arguments)),
        )
        ratio = ours.seconds / plain.seconds
        show_target(kind, f"{1000 * ours.seconds:.1f} ms, {ratio:.2f}x PyTorch's float32", "3x", ratio <= 3)
        run.check(
            "the order is float64's", ours.result[:10].tolist() == nearest_in_float64(rows[10_000:], rows[:10], 10)
        )


def few_columns(run: Run) -> None:
    """Building is included, except for the single query."""
    for columns, count in ((2, 100_000), (3, 100_000), (8, 20_000), (15, 2000)):
        rows = blobs(500_000 + count, columns, 100)
        arguments = rows[count:], rows[:count], 10
        ours = run.time(functools.partial(orefold, *arguments))
        peer = run.time(functools.partial(scikit_learn, *arguments, run.threads, "kd_tree"))
        models = of.NearestNeighbors(10).fit(rows), sklearn.neighbors.NearestNeighbors(n_neighbors=10).fit(rows)
        single = [1e6 * run.time(functools.partial(model.kneighbors, rows[:1] + 0.1)).seconds for model in models]
        ratio = peer.seconds / ours.seconds
        times = f"{count:,} queries in {ours.seconds:.3f} s against {peer.seconds:.3f} s, {ratio:.1f}x"
        show_target(f"{columns} columns", times, "1x", ratio >= 1)
        show("one query", "{:.0f} us against {:.0f} us".format(*single))
        run.check("the k-d tree finds the same", wrong_share(ours.result, peer.result.tolist()) < 1e-5)


JOBS.update(
    {
        "neighbors-cpu-10": functools.partial(on_cpu, 10, 1.5),
        "neighbors-cpu-2000": functools.partial(on_cpu, 2000, 2),
        "neighbors-tree": few_columns,
        "neighbors-gpu-10": functools.partial(on_gpu, 10, 20),
        "neighbors-gpu-2000": functools.partial(on_gpu, 2000, 70),
        "neighbors-gpu-undecided": undecided,
    }
)
