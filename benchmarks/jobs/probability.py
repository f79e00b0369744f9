"""Gaussian mixtures from the first k rows with tol=0, and Gaussian naive Bayes, timed as the whole public call."""

import functools
import math
import warnings
from typing import Any

import numpy as np
import sklearn.mixture
import sklearn.naive_bayes
from sklearn.exceptions import ConvergenceWarning

import orefold as of
from benchmarks import machine
from benchmarks.harness import JOBS, Run, Timing, show, show_target
from benchmarks.workloads import labelled_blobs

COLUMNS = 32
CLASSES = 23
ITERATIONS = 5
GPU_ROWS = 56_000_000
REGULARISATION = 1e-6


def mixture(kind: Any, rows: Any, start: Any, covariance: str, **more: Any) -> Any:
    ones = np.ones((CLASSES, COLUMNS)) if covariance == "diag" else np.tile(np.eye(COLUMNS), (CLASSES, 1, 1))
    given = {"weights_init": np.full(CLASSES, 1 / CLASSES), "means_init": start, "precisions_init": ones}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kind(CLASSES, covariance_type=covariance, max_iter=ITERATIONS, tol=0, **given, **more).fit(rows).means_


def pytorch_diagonal(rows: Any) -> Any:
    """In the usual way, as matrix products of the values and their squares."""
    means, variances, weights = rows[:CLASSES].clone(), rows.new_ones(CLASSES, COLUMNS), rows.new_ones(CLASSES)
    for _ in range(ITERATIONS):
        peaks = weights.log() - (variances.log() + means.square() / variances).sum(1) / 2
        weights, firsts, seconds = 0, 0, 0
        for part in rows.split(1 << 23):
            squares = part.square()
            shares = peaks.addmm(part, (means / variances).T).addmm_(squares, 1 / variances.T, alpha=-0.5).softmax(1)
            weights, firsts, seconds = weights + shares.sum(0), firsts + shares.T @ part, seconds + shares.T @ squares
        means = firsts / weights[:, None]
        variances = seconds / weights[:, None] - means.square() + REGULARISATION
    return means.cpu().numpy()


def pytorch_full(rows: Any) -> Any:
    """One product whitens the rows for all components, and one more gives all their second moments."""
    import torch

    identity = torch.eye(COLUMNS, device=rows.device)
    means, covariances, weights = rows[:CLASSES].clone(), identity.repeat(CLASSES, 1, 1), rows.new_ones(CLASSES)
    for _ in range(ITERATIONS):
        factors = torch.linalg.inv(torch.linalg.cholesky(covariances))
        peaks = weights.log() + factors.diagonal(dim1=1, dim2=2).log().sum(1)
        offsets = (factors @ means[:, :, None]).flatten()
        weights, firsts, seconds = 0, 0, 0
        for part in rows.split(1 << 20):
            whitened = torch.addmm(offsets, part, factors.flatten(0, 1).T, beta=-1).view(-1, CLASSES, COLUMNS)
            shares = (peaks - torch.linalg.vector_norm(whitened, dim=2).square() / 2).softmax(1)
            weights, firsts = weights + shares.sum(0), firsts + shares.T @ part
            seconds = seconds + (shares[:, :, None] * part[:, None]).flatten(1).T @ part
        means = firsts / weights[:, None]
        covariances = seconds.view(CLASSES, COLUMNS, COLUMNS) / weights[:, None, None]
        covariances += REGULARISATION * identity - means[:, :, None] * means[:, None]
    return means.cpu().numpy()


def pytorch_bayes(rows: Any, labels: Any) -> Any:
    import torch

    counts, firsts, seconds = torch.bincount(labels)[:, None], 0, 0
    for part, own in zip(rows.split(1 << 23), labels.split(1 << 23), strict=True):
        members = (own[:, None] == torch.arange(CLASSES, device=own.device)).float().T
        firsts, seconds = firsts + members @ part, seconds + members @ part.square()
    return (seconds / counts - (firsts / counts).square()).cpu().numpy()


def compare(run: Run, rows: Any, ours: Timing[Any], name: str, peer: Timing[Any], least: float, what: str) -> float:
    """Returns how many times as long the peer took."""
    show("shape", f"{len(rows):,} x {COLUMNS}, k={CLASSES}")
    show("Orefold", f"{ours.seconds:.4f} s")
    show(name, f"{peer.seconds:.4f} s, {peer.seconds / ours.seconds:.1f}x ours")
    show("machine's limit", f"{least:.4f} s, {least / ours.seconds:.2f}x ours")
    run.check(f"the {what} are within 0.001 of {name}'s", np.allclose(ours.result, peer.result, rtol=0, atol=1e-3))
    return peer.seconds / ours.seconds


def least_for_mixture(limits: machine.Limits, rows: Any, covariance: str) -> float:
    """Two multiply-adds to weigh and two to sum, for each value and component; or one each for a triangle's entry."""
    per_row = CLASSES * (4 * COLUMNS if covariance == "diag" else COLUMNS * (COLUMNS + 3))
    return ITERATIONS * limits.least_seconds(rows.nbytes, len(rows) * per_row)


def mixture_on_cpu(covariance: str, target: float, run: Run) -> None:
    rows, _ = labelled_blobs(500_000, COLUMNS, CLASSES)
    ours = run.time(lambda: mixture(of.GaussianMixture, rows, rows[:CLASSES], covariance, device="cpu"))
    peer = run.time(lambda: mixture(sklearn.mixture.GaussianMixture, rows, rows[:CLASSES], covariance))
    least = least_for_mixture(machine.cpu_limits(run.threads), rows, covariance)
    ratio = compare(run, rows, ours, "scikit-learn", peer, least, "means")
    show_target("against the best peer", f"{ratio:.1f}x", f"{target}x", ratio >= target)


def mixture_on_gpu(covariance: str, target_ms: float, run: Run) -> None:
    import torch

    on_host, _ = labelled_blobs(GPU_ROWS, COLUMNS, CLASSES)
    rows = torch.from_numpy(on_host).cuda()
    ours = run.time(lambda: mixture(of.GaussianMixture, rows, on_host[:CLASSES], covariance, device="cuda"))
    peer = run.time(lambda: (pytorch_diagonal if covariance == "diag" else pytorch_full)(rows))
    compare(run, rows, ours, "PyTorch", peer, least_for_mixture(machine.gpu_limits(), rows, covariance), "means")
    milliseconds = 1000 * ours.seconds / ITERATIONS
    if math.isinf(target_ms):
        show("per iteration", f"{milliseconds:.1f} ms")
    else:
        show_target("per iteration", f"{milliseconds:.1f} ms", f"{target_ms} ms", milliseconds <= target_ms)


def bayes_on_cpu(run: Run) -> None:
    rows, labels = labelled_blobs(2_000_000, COLUMNS, CLASSES)
    ours = run.time(lambda: of.GaussianNB(device="cpu").fit(rows, labels).var_)
    peer = run.time(lambda: sklearn.naive_bayes.GaussianNB().fit(rows, labels).var_)
    least = machine.cpu_limits(run.threads).least_seconds(rows.nbytes, rows.size)
    ratio = compare(run, rows, ours, "scikit-learn", peer, least, "variances")
    show_target("against the best peer", f"{ratio:.1f}x", "6x", ratio >= 6)


def bayes_on_gpu(run: Run) -> None:
    import torch

    on_host = labelled_blobs(GPU_ROWS, COLUMNS, CLASSES)
    rows, labels = (torch.from_numpy(array).cuda() for array in on_host)
    ours = run.time(lambda: of.GaussianNB(device="cuda").fit(rows, labels).var_)
    peer = run.time(lambda: pytorch_bayes(rows, labels))
    compare(
        run, rows, ours, "PyTorch", peer, machine.gpu_limits().least_seconds(rows.nbytes, rows.numel()), "variances"
    )
    run.check(
        "the CPU gives the same bits", np.array_equal(ours.result, of.GaussianNB(device="cpu").fit(*on_host).var_)
    )
    show_target("fit", f"{1000 * ours.seconds:.1f} ms", "12 ms", ours.seconds <= 0.012)


JOBS["mixture-cpu-diag"] = functools.partial(mixture_on_cpu, "diag", 6)
JOBS["mixture-cpu-full"] = functools.partial(mixture_on_cpu, "full", 8)
JOBS["mixture-gpu-diag"] = functools.partial(mixture_on_gpu, "diag", 15)
JOBS["mixture-gpu-full"] = functools.partial(mixture_on_gpu, "full", math.inf)
JOBS["bayes-cpu"] = bayes_on_cpu
JOBS["bayes-gpu"] = bayes_on_gpu
