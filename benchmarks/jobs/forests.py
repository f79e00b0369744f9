"""Random forests and regression trees beside scikit-learn's, with default arguments."""

import functools
from typing import Any

import numpy as np
import sklearn.base
import sklearn.ensemble
import sklearn.metrics
import sklearn.tree

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.jobs.boosting import public_tables
from benchmarks.workloads import tabular

ROWS, COLUMNS = 200_000, 28


def _forest(library: Any, is_classifier: bool, **options: Any) -> Any:
    return (library.RandomForestClassifier if is_classifier else library.RandomForestRegressor)(
        random_state=0, **options
    )


def _fit(model: Any, rows: Any, y: Any) -> Any:
    """Fits a copy, so that the time leaves out the freeing of an earlier fit."""
    return sklearn.base.clone(model).fit(rows, y)


def _compare(run: Run, ours: Any, theirs: Any, classes: int, target: float | None) -> None:
    (rows, y), later = (tabular(ROWS, COLUMNS, classes, seed) for seed in (0, 1))
    fit = run.time(functools.partial(_fit, ours, rows, y))
    own, ours = fit.seconds, fit.result
    predicting = run.time(lambda: ours.predict(later[0])).seconds
    show("Orefold", f"{own:.3f} s, {predicting:.3f} s to predict, score {ours.score(*later):.4f}")
    for name, peer in run.time_peers({"scikit-learn": functools.partial(_fit, theirs, rows, y)}).items():
        theirs = peer.result
        predicting = run.time(functools.partial(theirs.predict, later[0])).seconds
        show(name, f"{peer.seconds:.3f} s, {predicting:.3f} s to predict, score {theirs.score(*later):.4f}")
        if target:
            show_target("speed-up", f"{peer.seconds / own:.1f}x", f"{target}x", peer.seconds >= target * own)
        run.check("the score is within 0.005 of scikit-learn's", ours.score(*later) >= theirs.score(*later) - 0.005)


def on_cpu(run: Run, classes: int) -> None:
    ours, theirs = _forest(of, classes > 0, device="cpu"), _forest(sklearn.ensemble, classes > 0, n_jobs=run.threads)
    _compare(run, ours, theirs, classes, 8)


def regression_tree(run: Run) -> None:
    _compare(run, of.DecisionTreeRegressor(device="cpu"), sklearn.tree.DecisionTreeRegressor(random_state=0), 0, None)


def on_gpu(run: Run) -> None:
    for classes in (2, 7, 0):
        rows, y = tabular(ROWS, COLUMNS, classes)
        cpu, gpu = (
            run.time(functools.partial(_fit, _forest(of, classes > 0, device=one), rows, y)) for one in ("cpu", "cuda")
        )
        measured = f"{gpu.seconds:.3f} s against {cpu.seconds:.3f} s, {cpu.seconds / gpu.seconds:.1f}x"
        show_target(f"{classes} classes" if classes else "regression", measured, "5x", cpu.seconds >= 5 * gpu.seconds)
        run.check("the same trees", np.array_equal(cpu.result.feature_importances_, gpu.result.feature_importances_))


def quality(run: Run) -> None:
    """scikit-learn gets each text column as the numbers of its values."""
    for name, (table, target) in public_tables(run).items():
        texts, is_classifier = table.select_dtypes(exclude="number"), target.dtype == bool
        coded = table.assign(**{column: texts[column].astype("category").cat.codes for column in texts})
        contenders = {
            "Orefold": (_forest(of, is_classifier), table),
            "scikit-learn": (_forest(sklearn.ensemble, is_classifier, n_jobs=run.threads), coded),
        }
        is_test, scores = np.random.default_rng(0).random(len(table)) < 0.25, []
        for library, (model, rows) in contenders.items():
            seconds = run.time(functools.partial(model.fit, rows[~is_test], target[~is_test])).seconds
            if is_classifier:
                scores.append(sklearn.metrics.roc_auc_score(target[is_test], model.predict_proba(rows[is_test])[:, 1]))
            else:
                scores.append(sklearn.metrics.root_mean_squared_error(target[is_test], model.predict(rows[is_test])))
            show(library, f"{name}: {scores[-1]:.4f} in {seconds:.2f} s")
        if is_classifier:
            run.check("the AUC is within 0.003 of scikit-learn's", scores[0] >= scores[1] - 0.003)
        else:
            run.check("the error is within 2% of scikit-learn's", scores[0] <= 1.02 * scores[1])


for _name, _classes in (("binary", 2), ("classes", 7), ("regression", 0)):
    JOBS[f"forest-cpu-{_name}"] = functools.partial(on_cpu, classes=_classes)
JOBS["forest-gpu"] = on_gpu
JOBS["forest-quality"] = quality
JOBS["tree-regression"] = regression_tree
