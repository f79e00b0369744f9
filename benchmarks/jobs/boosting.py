"""Boosted trees beside XGBoost, LightGBM, Falcata and scikit-learn: fits, predictions, SHAP values and quality."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.metrics

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import tabular

DEPTH, LEAVES, TEST_ROWS = 8, 256, 100_000

# Each has the rows, the columns, the classes, the rounds, and the target for the speed-up.
CPU_SHAPES = {
    "tall": (1_000_000, 28, 2, 100, 2),
    "wide": (50_000, 500, 2, 50, 2),
    "classes": (200_000, 54, 7, 20, 2),
    "small": (20_000, 28, 2, 100, 1.5),
    "large": (4_000_000, 28, 2, 100, 3),
}
GPU_SHAPES = {
    "tall": (10_000_000, 28, 2, 200, 2),
    "wide": (400_000, 1000, 2, 100, 2),
    "classes": (600_000, 54, 7, 100, 2),
    "small": (50_000, 28, 2, 200, 2),
}


def booster(rounds: int, device: str) -> of.HistGradientBoostingClassifier:
    return of.HistGradientBoostingClassifier(
        max_iter=rounds, max_depth=DEPTH, max_leaf_nodes=LEAVES, early_stopping=False, device=device
    )


def _xgboost(rounds: int, threads: int, device: str) -> Any:
    import xgboost

    return xgboost.XGBClassifier(
        n_estimators=rounds, max_depth=DEPTH, learning_rate=0.1, max_bin=255, n_jobs=threads, device=device
    )


def _lightgbm(rounds: int, threads: int, **more: Any) -> Any:
    import lightgbm

    return lightgbm.LGBMClassifier(
        n_estimators=rounds, max_depth=DEPTH, num_leaves=LEAVES, n_jobs=threads, verbose=-1, **more
    )


def _falcata(rounds: int, rows: Any, labels: Any) -> Any:
    """Its fixed-point mode has 64 levels of gradients. The result has `predict_proba`, as the others do."""
    import falcata

    options = {"objective": "binary", "max_depth": DEPTH, "num_leaves": LEAVES, "quant_mode": "fixedpoint"}
    if (classes := int(labels.max()) + 1) > 2:
        options |= {"objective": "multiclass", "num_class": classes}
    shared = {"device_type": "cuda", "verbose": -1}
    model = falcata.train(options | shared, falcata.Dataset(rows, labels.get(), params=shared), rounds)
    return types.SimpleNamespace(predict_proba=lambda later: model.predict(later.get()))


def _on(device: str, values: Any) -> Any:
    if device == "cpu":
        return values
    import cupy

    return cupy.asarray(values)


def _log_loss(model: Any, rows: Any, labels: Any) -> float:
    probabilities = model.predict_proba(rows)
    return float(
        sklearn.metrics.log_loss(labels, probabilities.get() if hasattr(probabilities, "get") else probabilities)
    )


def fit(run: Run, shape: tuple[int, int, int, int, float], device: str) -> None:
    count, columns, classes, rounds, target = shape
    rows, labels = (_on(device, values) for values in tabular(count, columns, classes))
    test_rows, test_labels = tabular(TEST_ROWS, columns, classes, seed=1)
    peers: dict[str, Callable[[], Any]] = {"XGBoost": lambda: _xgboost(rounds, run.threads, device).fit(rows, labels)}
    if device == "cpu":
        coarse = {"use_quantized_grad": True, "num_grad_quant_bins": 16}
        peers["LightGBM"] = lambda: _lightgbm(rounds, run.threads).fit(rows, labels)
        peers["LightGBM, 16 levels"] = lambda: _lightgbm(rounds, run.threads, **coarse).fit(rows, labels)
    else:
        peers["Falcata"] = lambda: _falcata(rounds, rows, labels)
    ours, timings = run.time(lambda: booster(rounds, device).fit(rows, labels)), run.time_peers(peers)
    losses = {
        name: _log_loss(one.result, _on(device, test_rows), test_labels) for name, one in (timings | {"": ours}).items()
    }
    for name, peer in timings.items():
        show(name, f"{peer.seconds:.3f} s, log loss {losses[name]:.4f}")
    measured = f"{ours.seconds:.3f} s, log loss {losses['']:.4f}"
    if not timings:
        return show("Orefold", measured)
    ratio = min(peer.seconds for peer in timings.values()) / ours.seconds
    show_target("Orefold", f"{measured}, {ratio:.1f}x", f"{target}x", ratio >= target)
    return run.check("the loss is within 0.5% of the best peer's", losses[""] <= 1.005 * min(losses.values()))


def predictions(run: Run, shape: tuple[int, int, int, int, float], device: str) -> None:
    import xgboost

    count, columns, classes, rounds, _ = shape
    rows, labels = (_on(device, values) for values in tabular(count, columns, classes))
    ours, peer = (
        booster(rounds, device).fit(rows, labels),
        _xgboost(rounds, run.threads, device).fit(rows, labels).get_booster(),
    )
    rows = rows[:1_000_000]
    some = rows[: 5000 if device == "cpu" else 100_000]
    # Reading the last prediction waits for a GPU to finish.
    contests = {
        "1M predictions": (
            lambda: float(ours.predict_proba(rows)[-1, 1]),
            lambda: float(peer.inplace_predict(rows)[-1]),
        ),
        f"SHAP, {len(some):,} rows": (
            lambda: ours.shap_values(some),
            lambda: peer.predict(xgboost.DMatrix(some), pred_contribs=True),
        ),
    }
    for label, calls in contests.items():
        own, theirs = (run.time(call).seconds for call in calls)
        show_target(label, f"{own:.4f} s against {theirs:.4f} s, {theirs / own:.1f}x", "2x", theirs >= 2 * own)
    run.check(
        "SHAP values sum to the margins",
        bool(abs(ours.shap_values(some).sum(1) - ours.decision_function(some)).max() < 1e-9),
    )


def by_passes(run: Run, count: int) -> None:
    """A tenth of the memory leaves no room for the resident copy."""
    rows, labels = tabular(count, 28, 2)
    resident = run.time(lambda: booster(10, "cpu").fit(rows, labels))
    with of.config(memory_limit=rows.nbytes // 10):
        limited = run.time(lambda: booster(10, "cpu").fit(rows, labels))
    ratio = limited.seconds / resident.seconds
    show_target(
        "a tenth of the memory",
        f"{limited.seconds:.2f} s against {resident.seconds:.2f} s, {ratio:.1f}x",
        "2x",
        ratio <= 2,
    )
    run.check("the same model", np.array_equal(limited.result._values, resident.result._values))


def public_tables(run: Run) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    adult = pd.read_csv(run.data / "uci/adult.data.gz", header=None, skipinitialspace=True).add_prefix("c")
    flights = pd.read_csv(run.data / "cubes/flights.csv.gz").dropna(subset="arr_delay")
    known = ["month", "day", "hour", "minute", "carrier", "flight", "tailnum", "origin", "dest", "distance"]
    diamonds = pd.read_csv(run.data / "cubes/diamonds.csv.gz")
    return {
        "adult": (adult.drop(columns="c14"), adult["c14"] == ">50K"),
        "late flights": (flights[known], flights["arr_delay"] > 15),
        "diamonds": (diamonds.drop(columns="price"), diamonds["price"]),
    }


def quality(run: Run) -> None:
    """Every library has its defaults. scikit-learn takes no column of over 255 categories."""
    import lightgbm

    for name, (table, target) in public_tables(run).items():
        coded = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        few = coded.drop(
            columns=[column for column in coded.select_dtypes("category") if coded[column].nunique() > 255]
        )
        kind = "Classifier" if target.dtype == bool else "Regressor"
        contenders = {
            "Orefold": (getattr(of, f"HistGradientBoosting{kind}")(random_state=0), table),
            "scikit-learn": (getattr(sklearn.ensemble, f"HistGradientBoosting{kind}")(random_state=0), few),
            "LightGBM": (getattr(lightgbm, f"LGBM{kind}")(verbose=-1), coded),
        }
        is_test, scores = np.random.default_rng(0).random(len(table)) < 0.25, {}
        for library, (model, rows) in contenders.items():
            seconds = run.time(functools.partial(model.fit, rows[~is_test], target[~is_test])).seconds
            if kind == "Classifier":
                scores[library] = sklearn.metrics.roc_auc_score(
                    target[is_test], model.predict_proba(rows[is_test])[:, 1]
                )
            else:
                scores[library] = sklearn.metrics.root_mean_squared_error(target[is_test], model.predict(rows[is_test]))
            show(library, f"{name}: {scores[library]:.4f} in {seconds:.2f} s")
        if kind == "Classifier":
            run.check("the AUC is within 0.003 of the best", scores["Orefold"] >= max(scores.values()) - 0.003)
        else:
            run.check("the error is within 2% of the best", scores["Orefold"] <= 1.02 * min(scores.values()))


for _device, _shapes in (("cpu", CPU_SHAPES), ("cuda", GPU_SHAPES)):
    _where = "cpu" if _device == "cpu" else "gpu"
    for _name, _shape in _shapes.items():
        JOBS[f"boosting-{_where}-{_name}"] = functools.partial(fit, shape=_shape, device=_device)
    JOBS[f"boosting-{_where}-predictions"] = functools.partial(predictions, shape=_shapes["tall"], device=_device)
for _millions in (2, 8):
    JOBS[f"boosting-by-passes-{_millions}m"] = functools.partial(by_passes, count=_millions * 1_000_000)
JOBS["boosting-quality"] = quality
