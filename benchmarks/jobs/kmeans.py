"""k-means: 20 iterations from the first k rows with tol=0, timed as the whole public call."""

import functools
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import sklearn.cluster
from numpy.typing import NDArray

import orefold as of
from benchmarks import machine
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import OFFSET, UNDECIDED, blobs, traffic, undecided_rows

ITERATIONS = 20
CHECKED_ROWS = 50_000
CROSS_CHECKED_WORK = 3 * 10**11  # Multiply-adds in an iteration that the CPU repeats after the GPU.

Shape = tuple[int, int, int]  # Rows, columns and clusters.


def fit(rows: Any, clusters: int, device: str) -> of.KMeans:
    return of.KMeans(clusters, init=rows[:clusters], max_iter=ITERATIONS, tol=0, device=device).fit(rows)


# Each peer returns its centres.


def scikit_learn(rows: Any, clusters: int, kind: Any = sklearn.cluster.KMeans) -> Any:
    return kind(clusters, init=rows[:clusters], n_init=1, max_iter=ITERATIONS, tol=0).fit(rows).cluster_centers_


def intel_extension(rows: Any, clusters: int, threads: int) -> Any:
    from sklearnex.cluster import KMeans

    return scikit_learn(rows, clusters, functools.partial(KMeans, n_jobs=threads))


def faiss_kmeans(rows: Any, clusters: int, threads: int) -> Any:
    import faiss

    faiss.omp_set_num_threads(threads)
    model = faiss.Kmeans(
        rows.shape[1], clusters, niter=ITERATIONS, max_points_per_centroid=len(rows), min_points_per_centroid=1
    )
    model.train(rows, init_centroids=rows[:clusters])
    return model.centroids


def flash_kmeans(rows: Any, clusters: int) -> Any:
    from flash_kmeans import batch_kmeans_Euclid

    start = rows[None, :clusters].clone()
    return batch_kmeans_Euclid(rows[None], clusters, ITERATIONS, 0.0, start)[1][0].cpu().numpy()


def pytorch(rows: Any, clusters: int) -> Any:
    import torch

    centres = rows[:clusters].clone()
    for _ in range(ITERATIONS):
        sums, counts = torch.zeros_like(centres), rows.new_zeros(clusters)
        for part in rows.split((1 << 28) // max(clusters, rows.shape[1])):
            labels = torch.addmm(centres.square().sum(1), part, centres.T, alpha=-2).argmin(1)
            sums.index_add_(0, labels, part)
            counts += torch.bincount(labels, minlength=clusters)
        centres = torch.where(counts[:, None] > 0, sums / counts[:, None], centres)
    return centres.cpu().numpy()


def sample_of(rows: Any) -> Any:
    return rows[:: max(1, len(rows) // CHECKED_ROWS)]


def nearest_in_float64(rows: Any, centres: Any) -> tuple[Any, float]:
    """Labels and inertia, by direct differences, where the rows lie."""
    if isinstance(rows, np.ndarray):
        from scipy.spatial.distance import cdist

        with ThreadPoolExecutor() as pool:
            parts = pool.map(functools.partial(cdist, XB=centres, metric="sqeuclidean"), np.array_split(rows, 32))
            distances = np.concatenate(list(parts))
        return distances.argmin(axis=1), distances.min(axis=1).sum()
    import torch

    doubles = torch.as_tensor(centres, device=rows.device).double()
    chunks = rows.double().split(max(1, (1 << 26) // doubles.numel()))
    nearest = [(chunk[:, None] - doubles).square_().sum(2).min(1) for chunk in chunks]
    return torch.cat([found.indices for found in nearest]), sum(found.values.sum() for found in nearest).item()


def compare(run: Run, shape: Shape, rows: Any, device: str, peers: dict[str, Callable[[], Any]]) -> tuple[float, float]:
    """Print every contender's time and check the answers. Returns our seconds, and the best peer's."""
    count, columns, clusters = shape
    sample = sample_of(rows)
    ours = run.time(lambda: fit(rows, clusters, device))
    labels, inertia = nearest_in_float64(sample, ours.result.cluster_centers_)
    show("shape", f"{count:,} x {columns}, k={clusters}")
    show("Orefold", f"{ours.seconds:.4f} s")
    timings = run.time_peers(peers)
    excesses = [inertia / nearest_in_float64(sample, peer.result)[1] - 1 for peer in timings.values()]
    for name, peer in timings.items():
        show(name, f"{peer.seconds:.4f} s, {peer.seconds / ours.seconds:.1f}x ours")

    limits = machine.cpu_limits(run.threads) if device == "cpu" else machine.gpu_limits()
    floor = ITERATIONS * limits.least_seconds(rows.nbytes, count * columns * clusters)
    rates = f"{limits.bytes_per_second / 1e9:.0f} GB/s, {limits.multiply_adds_per_second / 5e8:.0f} GFLOP/s"
    show("brute-force limit", f"{floor:.4f} s, {floor / ours.seconds:.2f}x ours ({rates})")
    run.check(f"all {ITERATIONS} iterations ran", ours.result.n_iter_ == ITERATIONS)
    run.check("sampled labels equal float64's", sample_of(ours.result.labels_).tolist() == labels.tolist())
    run.check("inertia is at most 1% above any peer's", max(excesses) < 0.01)
    return ours.seconds, min(peer.seconds for peer in timings.values())


def on_cpu(shape: Shape, target: float, run: Run) -> None:
    rows, clusters = blobs(*shape), shape[2]
    peers = {
        "scikit-learn": lambda: scikit_learn(rows, clusters),
        "its Intel extension": lambda: intel_extension(rows, clusters, run.threads),
        "faiss": lambda: faiss_kmeans(rows, clusters, run.threads),
    }
    ours, best = compare(run, shape, rows, "cpu", peers)
    show_target("against the best peer", f"{best / ours:.1f}x", f"{target}x", best / ours >= target)


def show_wrong_labels(rows: Any, centres: Any) -> bool:
    """Each library labels the same rows by the same centres. Returns whether Orefold's are all right."""
    import torch
    from flash_kmeans import batch_kmeans_Euclid

    def ours(rows: Any, centres: Any) -> Any:
        model = of.KMeans(len(centres))
        model.cluster_centers_, model.n_features_in_ = centres.cpu().numpy(), centres.shape[1]
        return model.predict(rows)

    def flash(rows: Any, centres: Any) -> Any:
        labels, _, _ = batch_kmeans_Euclid(rows[None], len(centres), 1, 0.0, centres[None])
        return labels[0]

    def plain(rows: Any, centres: Any) -> Any:
        return torch.addmm(centres.square().sum(1), rows, centres.T, alpha=-2).argmin(1)

    inputs = [(rows + offset, centres + offset) for offset in (0, OFFSET)]
    truths = [nearest_in_float64(*pair)[0] for pair in inputs]
    shares = {}
    for name, label in {"Orefold": ours, "flash-kmeans": flash, "PyTorch": plain}.items():
        shares[name] = [
            (label(*pair) != truth).double().mean().item() for pair, truth in zip(inputs, truths, strict=True)
        ]
        show(name, "wrong labels: {:.3%}, and {:.3%} with {} added".format(*shares[name], OFFSET))
    return not any(shares["Orefold"])


def on_gpu(shape: Shape, target_ms: float, run: Run) -> None:
    import torch

    rows, clusters = torch.from_numpy(blobs(*shape)).cuda(), shape[2]
    peers = {"flash-kmeans": lambda: flash_kmeans(rows, clusters), "PyTorch": lambda: pytorch(rows, clusters)}
    ours, best = compare(run, shape, rows, "cuda", peers)
    count = min(shape[0], CROSS_CHECKED_WORK // (shape[1] * clusters))
    here, there = fit(blobs(*shape)[:count], clusters, "cpu"), fit(rows[:count], clusters, "cuda")
    is_same = np.array_equal(here.cluster_centers_, there.cluster_centers_)
    run.check(f"the CPU gives the same bits on {count:,} rows", is_same)
    centres = torch.from_numpy(fit(rows, clusters, "cuda").cluster_centers_).cuda()
    is_right = show_wrong_labels(sample_of(rows), centres)
    run.check("none of ours is wrong", is_right)
    show("against the best peer", f"{best / ours:.1f}x")
    milliseconds = 1000 * ours / ITERATIONS
    show_target("per iteration", f"{milliseconds:.2f} ms", f"{target_ms} ms", milliseconds <= target_ms)


def undecided(shape: Shape, run: Run) -> None:
    """Fits that rest early are compared for each pass that they take."""
    for kind in UNDECIDED:
        rows = undecided_rows(kind, *shape[:2])
        with warnings.catch_warnings(action="ignore"):
            ours = run.time(functools.partial(fit, rows, shape[2], "cuda"))
        plain = run.time(functools.partial(pytorch, rows, shape[2])).seconds / ITERATIONS
        each = ours.seconds / (ours.result.n_iter_ + 1)
        show_target(
            kind, f"{1000 * each:.1f} ms a pass, {each / plain:.2f}x PyTorch's float32", "3x", each <= 3 * plain
        )
        labels = nearest_in_float64(rows[:2000], ours.result.cluster_centers_)[0]
        run.check("sampled labels equal float64's", ours.result.labels_[:2000].tolist() == labels.tolist())


def upload(run: Run) -> None:
    """`score` on an ordinary NumPy array: the upload, the pass that overlaps it, and one more."""
    import torch

    rows = blobs(56_000_000, 32, 23)
    model = fit(rows[:100_000], 23, "cuda")
    ours = run.time(lambda: model.score(rows))
    plain = run.time(lambda: torch.from_numpy(rows).cuda()[0, 0].item())
    pinned_rows = torch.from_numpy(rows[: len(rows) // 8]).pin_memory()
    pinned = run.time(lambda: pinned_rows.cuda()[0, 0].item())
    show("plain copy", f"{rows.nbytes / plain.seconds / 1e9:.1f} GB/s")
    show("copy of pinned memory", f"{pinned_rows.nbytes / pinned.seconds / 1e9:.1f} GB/s")
    run.check("the CPU gives the same score", model.set_params(device="cpu").score(rows) == ours.result)
    rate = rows.nbytes / ours.seconds / 1e9
    show_target("Orefold", f"{rate:.1f} GB/s", "25 GB/s", rate >= 25)


def scaling(shape: Shape, run: Run) -> None:
    rows = blobs(*shape)
    with of.config(threads=1):
        alone = run.time(lambda: fit(rows, shape[2], "cpu"))
    together = run.time(lambda: fit(rows, shape[2], "cpu"))
    show("shape", "{:,} x {}, k={}".format(*shape))
    is_same = np.array_equal(alone.result.cluster_centers_, together.result.cluster_centers_)
    run.check("the centres are the same", is_same)
    machine.show_scaling("Orefold", alone.seconds, together.seconds, run.threads, 0.85)


def default_fits(kind: Any, rows: NDArray[Any], clusters: int) -> tuple[float, float]:
    """The median inertia and seconds over ten seeds."""
    kind(clusters).fit(rows)
    inertias, times = [], []
    for seed in range(10):
        started = time.perf_counter()
        inertias.append(kind(clusters, random_state=seed).fit(rows).inertia_)
        times.append(time.perf_counter() - started)
    return statistics.median(inertias), statistics.median(times)


def seeding(run: Run) -> None:
    from sklearn.preprocessing import scale

    connections, _ = traffic(run.data)
    sets = {
        "s1": (np.loadtxt(run.data / "clustering/s1.data.gz"), 15),
        "a3": (np.loadtxt(run.data / "clustering/a3.data.gz"), 50),
        "NSL-KDD": (connections, 23),
        "NSL-KDD, standardised": (scale(connections), 23),
    }
    for name, (rows, clusters) in sets.items():
        inertia, seconds = default_fits(functools.partial(of.KMeans, device="cpu"), rows, clusters)
        their_inertia, their_seconds = default_fits(sklearn.cluster.KMeans, rows, clusters)
        times = f"{1000 * seconds:.1f} ms against {1000 * their_seconds:.1f}"
        measured = f"inertia {inertia / their_inertia:.6f} of scikit-learn's, {times}"
        # The same clustering can differ in its inertia's last digits, as scikit-learn's sum is rounded.
        show_target(name, measured, "no worse", inertia <= their_inertia * (1 + 1e-12) and seconds <= their_seconds)


JOBS.update(
    {
        "kmeans-cpu-32": functools.partial(on_cpu, (2_000_000, 32, 23), 4),
        "kmeans-cpu-3": functools.partial(on_cpu, (500_000, 3, 1000), 10),
        "kmeans-cpu-128": functools.partial(on_cpu, (100_000, 128, 1024), 2),
        "kmeans-upload": upload,
        "kmeans-gpu-32": functools.partial(on_gpu, (56_000_000, 32, 23), 4.0),
        "kmeans-gpu-3": functools.partial(on_gpu, (17_000_000, 3, 1000), 4.0),
        "kmeans-gpu-128": functools.partial(on_gpu, (2_000_000, 128, 1024), 2.4),
        "kmeans-gpu-768": functools.partial(on_gpu, (1_000_000, 768, 4096), 20),
        "kmeans-gpu-undecided": functools.partial(undecided, (2_000_000, 128, 1024)),
        "kmeans-scaling": functools.partial(scaling, (17_000_000, 3, 1000)),
        "kmeans-seeding": seeding,
    }
)
