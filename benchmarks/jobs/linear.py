"""Least squares, PCA and logistic regression, timed as the whole public call, on correlated columns."""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import orefold as of
from benchmarks.harness import JOBS, Run, Timing, show, show_target

COMPONENTS = 32
LOSS_GAP = 1e-6  # A logistic fit counts if its mean loss is this near the least.
TOLERANCES = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6)


def correlated(rows: int, columns: int, dtype: Any) -> Any:
    """Each column is noise of its own, plus a mix of some shared factors."""
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, columns), dtype)
    loadings = (random.standard_normal((40, columns)) * np.geomspace(0.5, 0.1, 40)[:, None]).astype(dtype)
    for part in np.array_split(values, 20):
        part += random.standard_normal((len(part), 40), dtype) @ loadings + 1
    return values


def scores_of(rows: Any) -> Any:
    scores = rows @ np.random.default_rng(1).standard_normal(rows.shape[1]).astype(rows.dtype)
    return (2 * (scores - scores.mean()) / scores.std()).astype(np.float64)


def labels_of(rows: Any) -> Any:
    return (scores_of(rows) + np.random.default_rng(2).logistic(size=rows.shape[0]) > 0).astype(np.int32)


def peer_class(library: str, module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{library}.{module}"), name)


def report(
    run: Run,
    ours: Timing[Any],
    peers: dict[str, Timing[Any]],
    target: float,
    error: Callable[[Any], float],
    most: float,
) -> None:
    """A peer counts only if its error is as small as ours has to be."""
    show("Orefold", f"{ours.seconds:.4f} s, error {error(ours.result):.0e}")
    for name, peer in peers.items():
        show(name, f"{peer.seconds:.4f} s, {peer.seconds / ours.seconds:.2f}x ours, error {error(peer.result):.0e}")
    run.check(f"our error is below {most}", error(ours.result) <= most)
    ratio = min((peer.seconds for peer in peers.values() if error(peer.result) <= most), default=np.nan) / ours.seconds
    show_target("against the best peer", f"{ratio:.2f}x", f"{target}x", ratio >= target)


def distance_from(expected: Any) -> Callable[[Any], float]:
    return lambda found: float(abs(abs(found) - abs(expected)).max() / abs(expected).max())


def centred_products(rows: Any) -> Any:
    mean = rows.mean(axis=0, dtype=np.float64)
    return sum((centred := part - mean).T @ centred for part in np.array_split(rows, 50))


def least_squares(device: str, run: Run) -> None:
    rows = correlated(2_000_000, 100, np.float64 if device == "cpu" else np.float32)
    y = (scores_of(rows) + np.random.default_rng(2).standard_normal(len(rows))).astype(rows.dtype)
    products = centred_products(np.column_stack([rows, y]))
    error = distance_from(np.linalg.solve(products[:-1, :-1], products[:-1, -1]))
    if device == "cpu":
        peers = {
            "scikit-learn": lambda: peer_class("sklearn", "linear_model", "LinearRegression")().fit(rows, y).coef_,
            "scikit-learn, Ridge": lambda: peer_class("sklearn", "linear_model", "Ridge")(0).fit(rows, y).coef_,
            "Intel extension": lambda: peer_class("sklearnex", "linear_model", "LinearRegression")().fit(rows, y).coef_,
        }
    else:
        import torch

        rows, y = torch.from_numpy(rows).cuda(), torch.from_numpy(y).cuda()

        def normal_equations() -> Any:
            centred = rows - rows.mean(0)
            return torch.linalg.solve(centred.T @ centred, centred.T @ (y - y.mean())).cpu().numpy()

        peers = {
            "PyTorch, lstsq": lambda: torch.linalg.lstsq(rows - rows.mean(0), y - y.mean()).solution.cpu().numpy(),
            "PyTorch, solve": normal_equations,
        }
    ours = run.time(lambda: of.LinearRegression(device=device).fit(rows, y).coef_)
    report(run, ours, run.time_peers(peers), 2 if device == "cpu" else 1.5, error, 1e-8 if device == "cpu" else 1e-3)


def pca(device: str, run: Run) -> None:
    rows = correlated(1_000_000, 512, np.float64 if device == "cpu" else np.float32)
    error = distance_from(np.linalg.eigh(centred_products(rows)).eigenvectors.T[: -COMPONENTS - 1 : -1])

    def fitted(library: str) -> Any:
        return peer_class(library, "decomposition", "PCA")(COMPONENTS).fit(rows).components_

    peers: dict[str, Callable[[], Any]]
    peers = {"scikit-learn": lambda: fitted("sklearn"), "Intel extension": lambda: fitted("sklearnex")}
    if device != "cpu":
        import torch

        rows = torch.from_numpy(rows).cuda()
        peers = {"PyTorch": lambda: torch.linalg.eigh(rows.T.cov())[1][:, -COMPONENTS:].flip(1).T.cpu().numpy()}
    ours = run.time(lambda: of.PCA(COMPONENTS, device=device).fit(rows).components_)
    report(run, ours, run.time_peers(peers), 2 if device == "cpu" else 1.5, error, 1e-8 if device == "cpu" else 1e-3)


def pytorch_logistic(rows: Any, labels: Any, tol: float) -> Any:
    import torch

    weights, y = rows.new_zeros(rows.shape[1] + 1, requires_grad=True), labels.float()
    solver = torch.optim.LBFGS([weights], 1, 300, None, tol, 0, 10, "strong_wolfe")

    def loss() -> Any:
        solver.zero_grad()
        value = torch.nn.functional.binary_cross_entropy_with_logits(rows @ weights[:-1] + weights[-1], y)
        value = value + weights[:-1].square().sum() / 2 / len(y)
        value.backward()
        return value

    solver.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach().cpu().numpy()


def parameters_of(model: Any) -> Any:
    return np.append(model.coef_, model.intercept_)


def cpu_logistic_peers(table: Any, matrix: Any, labels: Any) -> dict[str, Callable[[float], Any]]:
    def fitted(library: str, solver: str, tol: float) -> Any:
        kind = peer_class(library, "linear_model", "LogisticRegression")
        return parameters_of(kind(solver=solver, tol=tol, max_iter=500).fit(matrix, labels))

    def glum(tol: float) -> Any:
        kind = importlib.import_module("glum").GeneralizedLinearRegressor
        return parameters_of(kind(family="binomial", alpha=1 / len(labels), gradient_tol=tol).fit(table, labels))

    return {
        "scikit-learn": functools.partial(fitted, "sklearn", "lbfgs"),
        "scikit-learn, Newton": functools.partial(fitted, "sklearn", "newton-cholesky"),
        "Intel extension": functools.partial(fitted, "sklearnex", "lbfgs"),
        "glum": glum,
    }


def categorical_rows() -> tuple[pd.DataFrame, Any]:
    """Returns ten columns of 30 categories, whose shares follow Zipf's law, and their one-hot matrix."""
    shares = 1 / np.arange(1, 31)
    codes = np.random.default_rng(0).choice(30, (1_000_000, 10), p=shares / shares.sum())
    names = [f"{code:02}" for code in range(30)]
    table = pd.DataFrame({f"c{at}": pd.Categorical.from_codes(codes[:, at], names) for at in range(10)})
    entries = np.ones(codes.size), (codes + 30 * np.arange(10)).ravel(), np.arange(0, codes.size + 1, 10)
    return table, scipy.sparse.csr_matrix(entries)


def logistic(device: str, is_categorical: bool, run: Run) -> None:
    """Each contender gets the loosest of some tolerances with which it reaches the loss."""
    dtype = np.float64 if device == "cpu" else np.float32
    data, matrix = categorical_rows() if is_categorical else (correlated(2_000_000, 100, dtype),) * 2
    labels = labels_of(matrix)
    peers = cpu_logistic_peers(data, matrix, labels)
    if device != "cpu":
        import torch

        dense = torch.from_numpy(matrix.astype(dtype).toarray() if is_categorical else matrix).cuda()
        peers = {"PyTorch": functools.partial(pytorch_logistic, dense, torch.from_numpy(labels).cuda())}
        data = data if is_categorical else dense
        matrix = matrix.astype(np.float64)

    def fitted(tol: float) -> Any:
        model = of.LogisticRegression(tol=tol, categorical="onehot" if is_categorical else "error", device=device)
        model.fit(data, labels)
        order = np.argsort(model.encoded_names_) if is_categorical else slice(None)
        return np.append(model.coef_[0][order], model.intercept_)

    def loss(parameters: Any) -> float:
        margins = (matrix @ parameters[:-1] + parameters[-1]) * (2 * labels - 1)
        return float(np.logaddexp(0, -margins).mean() + parameters[:-1] @ parameters[:-1] / 2 / len(labels))

    def loosest(fit: Callable[[float], Any]) -> Callable[[], Any]:
        return functools.partial(fit, next((tol for tol in TOLERANCES if loss(fit(tol)) <= least + LOSS_GAP), 1e-6))

    with warnings.catch_warnings(action="ignore"):
        least, calls = loss(fitted(1e-9)), {}
        for name, peer in peers.items():
            with contextlib.suppress(ImportError):
                calls[name] = loosest(peer)
        ours, timings = run.time(loosest(fitted)), run.time_peers(calls)
    report(run, ours, timings, 3 if device == "cpu" else 1.5, lambda found: abs(loss(found) - least), LOSS_GAP)


for _name, _device in (("cpu", "cpu"), ("gpu", "cuda")):
    JOBS[f"least-squares-{_name}"] = functools.partial(least_squares, _device)
    JOBS[f"pca-{_name}"] = functools.partial(pca, _device)
    JOBS[f"logistic-{_name}"] = functools.partial(logistic, _device, False)
    JOBS[f"logistic-{_name}-categories"] = functools.partial(logistic, _device, True)
