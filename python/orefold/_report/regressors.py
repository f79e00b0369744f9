"""This module makes the report of a regressor."""

from typing import Any

import numpy as np

from orefold._estimators.profiles import number_text
from orefold._printable import counted
from orefold._report.models import title_of
from orefold._report.page import Cell, Report, ReportTable, Section
from orefold._report.plots import Axis, Floats, Plot
from orefold._scoring.evaluations import RegressionEvaluation

QUANTILE_HEADINGS = ("quantile", "targets at or below", "pinball loss")

_DRAWN_ROWS = 2000


def regressor_report(
    model: Any, target: str, training_rows: int, metrics: RegressionEvaluation, predicted: Floats, truth: Floats
) -> Report:
    headline = {
        f"RMSE on {counted(metrics.evaluated_rows, metrics.evaluated_on + ' row')}": number_text(metrics.rmse),
        "RMSE by always guessing the mean": number_text(metrics.baseline_rmse),
        "MAE": number_text(metrics.mae),
        "MAE by always guessing the mean": number_text(metrics.baseline_mae),
        **({} if metrics.r2 is None else {"R²": f"{metrics.r2:.4f}"}),
        "training rows": f"{training_rows:,}",
    }
    name = "prediction" if metrics.scored_quantile is None else f"predicted quantile {metrics.scored_quantile:g}"
    sections = _residual_sections(name, predicted, truth)
    if metrics.quantiles:
        rows = [list(map(Cell, row)) for row in quantile_rows(metrics)]
        caption = "A quantile is well calibrated if about that share of the targets is at or below its prediction."
        sections.append(Section("Quantiles", caption, ReportTable(list(map(Cell, QUANTILE_HEADINGS)), rows)))
    return Report(title_of(model, target), headline, sections)


def quantile_rows(metrics: RegressionEvaluation) -> list[tuple[str, str, str]]:
    return [
        (f"{quantile:g}", f"{share:.1%}", number_text(loss))
        for quantile, share, loss in zip(metrics.quantiles, metrics.shares_below, metrics.pinball_losses, strict=True)
    ]


def _residual_sections(name: str, predicted: Floats, truth: Floats) -> list[Section]:
    drawn = np.linspace(0, len(truth) - 1, min(len(truth), _DRAWN_ROWS)).round().astype(np.intp)
    some = f" It shows {len(drawn):,} rows, evenly spaced in the data." if len(drawn) < len(truth) else ""
    xs, ys = predicted[drawn].astype(np.float64), truth[drawn]
    styles = ["series-0 light"] * len(xs)

    residuals = Plot(across := Axis.over(name, xs), Axis.over("residual", np.append(ys - xs, 0)))
    residuals.add_line([across.least, across.most], [0, 0], "guide")
    residuals.add_dots(xs, ys - xs, styles, 2)

    fit = Plot(both := Axis.over(name, [xs, ys]), Axis.over("target", [xs, ys]))
    fit.add_line([both.least, both.most], [both.least, both.most], "guide")
    fit.add_dots(xs, ys, styles, 2)
    return [
        Section(
            "Residuals",
            f"The target minus the prediction. A curve or a funnel is what the model misses.{some}",
            residuals,
        ),
        Section("Targets and predictions", f"A row on the dashed line is predicted exactly.{some}", fit),
    ]
