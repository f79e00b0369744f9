"""This module makes the sections of a report that show the model itself, whatever rows it is judged on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from orefold._data.inputs import Rows
from orefold._estimators.forest_base import RandomForest
from orefold._report.importances import importance_section
from orefold._report.linear import coefficient_table
from orefold._report.page import Section, series
from orefold._report.plots import Axis, Plot, curve
from orefold._report.trees import tree_sections

_TITLES = {
    "NaiveBayes": "Naive Bayes",
    "KNeighbors": "Nearest neighbours",
    "DecisionTree": "Decision tree",
    "RandomForest": "Random forest",
    "LinearRegression": "Linear regression",
    "Ridge": "Ridge regression",
    "LogisticRegression": "Logistic regression",
    "MLP": "Neural network",
    "HistGradientBoosting": "Boosted trees",
}


def title_of(model: Any, target: str) -> str:
    return f"{_TITLES[type(model).__name__.removesuffix('Classifier').removesuffix('Regressor')]} for {target}"


def model_sections(model: Any, training: Rows) -> Iterator[Section]:
    """Yields the sections. It may fit again, so under MPI every rank must call it."""
    if getattr(model, "loss_curve_", None):
        plot = curve("step" if model.solver == "lbfgs" else "epoch", "loss", model.loss_curve_)
        yield Section("Convergence", "The loss on the training rows.", plot)
    if getattr(model, "validation_scores_", None):
        score = "R²" if is_regressor(model) else "accuracy"
        plot = curve("epoch", score, model.validation_scores_)
        yield Section("Early stopping", f"The {score} on the rows that were held out.", plot)
    if hasattr(model, "coef_"):
        yield coefficient_table(model).section("Coefficients")
    if hasattr(model, "tree_"):
        yield from tree_sections(model)
    if isinstance(model, RandomForest):
        yield importance_section(model, "impurity")
    if hasattr(model, "train_score_"):
        yield _learning_curve(model if model.do_early_stopping_ else _with_losses(model, training))
        yield importance_section(model, "loss")


def _with_losses(model: Any, training: Rows) -> Any:
    """Grows the same trees again, under early stopping that never stops. Only early stopping records the losses."""
    never_stopping = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": model.max_iter + 1}
    return clone(model).set_params(**never_stopping).fit(training, None)


def _learning_curve(model: Any) -> Section:
    scores = {"training rows": model.train_score_, "validation rows of early stopping": model.validation_score_}
    losses = {name: -values for name, values in scores.items() if len(values)}
    rounds = np.arange(len(model.train_score_))
    plot = Plot(Axis.over("round", rounds), Axis.over("loss", list(losses.values())))
    for number, (name, values) in enumerate(losses.items()):
        plot.add_line(rounds, values, series(number))
        plot.add_dots(rounds[-1:], values[-1:], [series(number)], 3, tip=[f"{name}: {values[-1]:.6g}"])
        plot.legend.append((series(number), name))
    return Section("Learning curve", "The loss after each round of boosting.", plot)
