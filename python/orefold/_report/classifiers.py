"""This module makes the report of a classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from orefold._printable import counted
from orefold._report.models import title_of
from orefold._report.page import Cell, Report, ReportTable, Section, bars, label
from orefold._report.plots import Axis, Plot
from orefold._scoring.calibration import Calibration
from orefold._scoring.evaluations import ClassEvaluation

_SHOWN_CLASSES = 16
_CLASSES_IN_HALF_A_PAGE = 4


def classifier_report(
    model: Any, target: str, training_rows: int, metrics: ClassEvaluation, calibration: Calibration | None
) -> Report:
    of_probabilities = {
        "log loss": metrics.log_loss,
        "log loss of the class shares": metrics.baseline_log_loss,
        metrics.auc_name: metrics.roc_auc,
    }
    headline = {
        f"accuracy on {counted(metrics.evaluated_rows, metrics.evaluated_on + ' row')}": f"{metrics.accuracy:.2%}",
        f"by always guessing {metrics.majority_class}": f"{metrics.baseline:.2%}",
        **{name: f"{value:.4f}" for name, value in of_probabilities.items() if value is not None},
        "training rows": f"{training_rows:,}",
        "classes": f"{len(model.classes_):,}",
    }
    sections = list(_confusion_sections(metrics))
    if calibration is not None:
        sections.append(_calibration_section(calibration, model.classes_.tolist()))
    return Report(title_of(model, target), headline, sections)


def _calibration_section(bins: Calibration, classes: list[Any]) -> Section:
    subject = str(classes[1]) if len(classes) == 2 else "the predicted class"
    plot = Plot(Axis.over("predicted probability", [0.0, 1.0]), Axis.over("observed share", [0.0, 1.0]))
    plot.add_line([0, 1], [0, 1], "guide")
    plot.add_line(bins.predicted, bins.observed)
    tips = [
        f"{counted(rows, 'row')}: predicted {predicted:.1%}, observed {observed:.1%}"
        for rows, predicted, observed in zip(*bins, strict=True)
    ]
    plot.add_dots(bins.predicted, bins.observed, ["series-0"] * len(tips), 4, tip=tips)
    caption = f"Rows are grouped by the probability of {subject}. Near the dashed line, probabilities can be trusted."
    return Section("Calibration", caption, plot)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _confusion_sections(metrics: ClassEvaluation) -> Iterator[Section]:
    if metrics.confusion_matrix is None:
        return
    matrix = np.array(metrics.confusion_matrix)
    hits = matrix.diagonal().tolist()
    truths, guesses = matrix.sum(axis=1).tolist(), matrix.sum(axis=0).tolist()
    shown = np.sort(np.argsort(np.negative(truths), kind="stable")[:_SHOWN_CLASSES]).tolist()
    names = [str(metrics.confusion_labels[one]) for one in shown]
    is_wide = len(shown) > _CLASSES_IN_HALF_A_PAGE

    def cell(true: int, guessed: int) -> Cell:
        count = matrix[true, guessed]
        heat = float(count / max(truths[true], 1)) * (-1 if true == guessed else 1)
        return Cell(f"{count:,}", "" if count else "none", heat)

    head = [
        label("true \\ predicted"),
        *(Cell(name, "upright" if len(shown) > 10 else "") for name in names),
        Cell("recall"),
    ]
    rows = [
        [
            label(name),
            *(cell(true, guessed) for guessed in shown),
            Cell(_share(hits[true], truths[true]), "faint"),
        ]
        for name, true in zip(names, shown, strict=True)
    ]
    rows.append(
        [
            label("precision", "faint"),
            *(Cell(_share(hits[one], guesses[one]), "faint") for one in shown),
            Cell(""),
        ]
    )
    more = f" These are the {len(shown)} commonest of {len(matrix):,} classes." if len(shown) < len(matrix) else ""
    caption = f"Blue is right, and orange is wrong, each by its share of the true class.{more}"
    yield Section("Confusion matrix", caption, ReportTable(head, rows), is_wide)

    wrong = matrix * ~np.eye(len(matrix), dtype=bool)
    worst = [
        pair
        for pair in zip(*np.unravel_index(np.argsort(-wrong, None, "stable")[:8], wrong.shape), strict=True)
        if wrong[pair]
    ]
    if worst and len(matrix) > 2:
        pairs = [
            f"{metrics.confusion_labels[true]} taken for {metrics.confusion_labels[guessed]}" for true, guessed in worst
        ]
        counts = [int(wrong[pair]) for pair in worst]
        table = bars("mistake", "rows", pairs, counts, [f"{count:,}" for count in counts])
        yield Section("Commonest mistakes", f"Of {wrong.sum():,} in all.", table)
