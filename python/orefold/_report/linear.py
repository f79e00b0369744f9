"""This module makes the tables of linear models and PCA, for the terminal and for reports."""

import math
from typing import Any, NamedTuple

import numpy as np

from orefold._estimators.profiles import number_text
from orefold._report.page import Cell, Report, ReportTable, Section, label, series
from orefold._report.plots import Axis, Floats, Plot, curve

_SHOWN_COEFFICIENTS = 60
_SHOWN_COMPONENTS = 20
_SHOWN_LOADINGS = 25
_DOTS = 3000


class TextTable(NamedTuple):
    """These are the texts of a table, whose first column holds names."""

    caption: str
    head: list[str]
    rows: list[list[str]]

    def section(self, title: str) -> Section:
        head, *rows = ([label(row[0]), *map(Cell, row[1:])] for row in (self.head, *self.rows))
        return Section(title, self.caption, ReportTable(head, rows), is_wide=True)


def feature_names(model: Any) -> list[str]:
    return list(getattr(model, "encoded_names_", model._column_names()))


def coefficient_table(model: Any) -> TextTable:
    """Lists the intercept and the coefficients. If they are many, it keeps the largest, or the surest."""
    values = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)])
    head, errors = ["feature", "coefficient"], None
    if hasattr(model, "standard_errors_"):
        head += ["std. error", "z" if hasattr(model, "classes_") else "t"]
        errors = np.column_stack([np.ravel(model.intercept_standard_error_), np.atleast_2d(model.standard_errors_)])
        errors[:, 1:][:, getattr(model, "unbounded_", [])] = np.nan
    with np.errstate(all="ignore"):
        ratios = values if errors is None else values / errors
    shown = np.sort(np.argsort(-abs(ratios), axis=None, kind="stable")[:_SHOWN_COEFFICIENTS])
    names, rows = ["(intercept)", *feature_names(model)], []
    owners = getattr(model, "classes_", [f"target {number}" for number in range(len(values))])
    for score, feature in zip(*np.unravel_index(shown, values.shape), strict=True):
        row = [names[feature] if len(values) == 1 else f"{owners[score]}: {names[feature]}"]
        row.append(number_text(values[score, feature]))
        if errors is not None:
            error, ratio = errors[score, feature], ratios[score, feature]
            row += (
                [number_text(error), f"{ratio:.3g}" if abs(ratio) > 1e6 else f"{ratio:,.2f}"]
                if math.isfinite(ratio)
                else ["", ""]
            )
        rows.append(row)
    caption = _meaning_of_coefficients(model)
    if len(shown) < values.size:
        caption += f" These are the {len(shown)} of {values.size:,} with the largest {head[-1]}; --json has them all."
    return TextTable(caption, head, rows)


def _meaning_of_coefficients(model: Any) -> str:
    effect = "the prediction"
    if hasattr(model, "classes_"):
        classes = model.classes_.tolist()
        effect = f"the log-odds of {classes[1]!r}" if len(classes) == 2 else "its class's score"
    text = f"A coefficient is what one more {'standard deviation' if model.standardize else 'unit'} adds to {effect}."
    has_categories = bool(getattr(model, "categories_", None))
    if has_categories:
        text += " Compare a category only with the others of its column."
    expected = np.shape(model.coef_)[-1] - (len(model.categories_) if has_categories else 0)
    unbounded = getattr(model, "unbounded_", np.zeros(1, bool))
    if unbounded.all():
        text += " The classes are perfectly separable, so no coefficient can be trusted. Give a penalty with --alpha."
    elif unbounded.any():
        text += " A category that lacks a class has no finite coefficient, and shows no standard error."
    elif getattr(model, "rank_", expected) < expected:
        text += " Some columns are constant or collinear, so other coefficients would fit as well."
    return text


def component_table(model: Any) -> TextTable:
    names, shares = feature_names(model), model.explained_variance_ratio_
    rows = []
    for at, loadings in enumerate(model.components_[:_SHOWN_COMPONENTS]):
        leaders = ", ".join(
            f"{loadings[one]:+.2f} {names[one]}" for one in np.argsort(-abs(loadings), kind="stable")[:3]
        )
        variance = number_text(model.explained_variance_[at])
        rows.append([f"pc{at + 1}", variance, f"{shares[at]:.1%}", f"{shares[: at + 1].sum():.1%}", leaders])
    caption = f"The components explain {shares.sum():.1%} of the variance."
    if len(rows) < len(shares):
        caption += f" These are the first {len(rows)} of {len(shares):,}."
    if not model.standardize and len(names) > 2 and shares[0] * (model.components_[0] ** 2).max() > 0.8:
        leader = names[abs(model.components_[0]).argmax()]
        caption += f" Most of it is that of {leader!r}. If the columns have different units, give --standardize."
    return TextTable(caption, ["component", "variance", "share", "together", "largest loadings"], rows)


def pca_report(model: Any, projections: Floats, dropped: int) -> Report:
    shares = model.explained_variance_ratio_
    sections = [
        Section(
            "Explained variance",
            "The share of the first so many components.",
            curve("components", "% of variance", 100 * np.append(0, shares.cumsum()), range(len(shares) + 1)),
        ),
        *([_scatter(projections, shares)] if len(shares) > 1 else []),
        component_table(model).section("Components"),
        _loadings(model),
    ]
    counts = {
        "components": len(shares),
        "rows": model.n_samples_,
        "dropped for gaps": dropped,
        "columns": model.n_features_in_,
    }
    headline = {name: f"{count:,}" for name, count in counts.items() if count} | {
        "of the variance": f"{shares.sum():.1%}"
    }
    return Report("Principal components", headline, sections)


def _scatter(projections: Floats, shares: Floats) -> Section:
    chosen = np.random.default_rng(0).choice(len(projections), min(len(projections), _DOTS), replace=False)
    points = projections[np.sort(chosen), :2]
    points = points[~np.isnan(points[:, 0])]
    plot = Plot(*(Axis.over(f"pc{at + 1}, {shares[at]:.0%} of variance", points[:, at]) for at in range(2)))
    plot.add_dots(points[:, 0], points[:, 1], [f"{series(0)} light"] * len(points), 2.2)
    return Section("Projection", f"{len(points):,} rows on the first two components.", plot)


def _loadings(model: Any) -> Section:
    names, loadings = feature_names(model), model.components_[:10].T
    shown = np.sort(np.argsort(-abs(loadings).max(axis=1), kind="stable")[:_SHOWN_LOADINGS])
    head = [label("feature"), *(Cell(f"pc{at + 1}") for at in range(loadings.shape[1]))]
    rows = [[label(names[at]), *(Cell(f"{one:z.2f}", heat=one) for one in loadings[at].tolist())] for at in shown]
    caption = "Each feature's part in each component. Orange is positive, and blue is negative."
    if len(shown) < len(names):
        caption += f" These are the {len(shown)} largest of {len(names):,}."
    return Section("Loadings", caption, ReportTable(head, rows), is_wide=True)
