"""This module measures and prints how well a classifier does on some rows."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from orefold import _core
from orefold._cli.summary import new_console, new_table
from orefold._cluster.mpi import concatenated, own_rank
from orefold._cluster.rows import DistributedRows, whole_target
from orefold._data.inputs import Rows
from orefold._data.labels import Labels
from orefold._errors import InputError
from orefold._estimators.distributed_methods import snapshot_of
from orefold._estimators.scores import Evaluation, classes_with_unseen, label_mismatch_message, warn_of_respelled_labels
from orefold._printable import counted, printable
from orefold._scoring.averages import average
from orefold._scoring.predictions import Predictions, ScoredRows, require_scored

_SHOWN_CLASSES = 12
_MOST_MATRIX_CLASSES = 2000
_MOST_RANKED_CLASSES = 100  # Each class costs a column of probabilities, and a sort of all the rows.


class Predicted(NamedTuple):
    """These are a classifier's predictions for the rows that it is judged on."""

    classes: ScoredRows
    probabilities: ScoredRows | None
    codes: Any  # If they were asked for, the first rank has the predicted classes of all rows here.


def _classes_of(model: Any, rows: Rows) -> Predictions:
    return Predictions(Labels(model.classes_, model._predict_codes(rows)), rows.labels)


def _probabilities_of(model: Any, rows: Rows) -> Predictions:
    return Predictions(model.predict_proba(rows), rows.labels)


def predict(model: Any, rows: Rows, *, leaves_one_out: bool, wants_codes: bool) -> Predicted:
    """Predicts labelled rows. With `leaves_one_out` they are the fitted rows, and each is judged by the others."""
    assert rows.labels is not None
    is_ranked = 2 <= len(model.classes_) <= _MOST_RANKED_CLASSES
    labels, remote = rows.labels, rows.distributed
    if isinstance(remote, DistributedRows) and remote.is_remote:
        if not (leaves_one_out or model._needs_client()):

            def on_workers(method: Any) -> ScoredRows:
                return ScoredRows(remote.parts, remote.on_parts(functools.partial(method, snapshot_of(model))))

            codes = model._predict_codes(rows) if wants_codes else None
            return Predicted(on_workers(_classes_of), on_workers(_probabilities_of) if is_ranked else None, codes)
        labels = labels._replace(codes=whole_target(rows, everywhere=False))
    judged = None if leaves_one_out else rows
    codes = model._predict_codes(judged)
    return Predicted(
        ScoredRows.of(Predictions(Labels(model.classes_, codes), labels)),
        ScoredRows.of(Predictions(model.predict_proba(judged), labels)) if is_ranked else None,
        concatenated(codes) if wants_codes else None,
    )


def kept_rows(model: Any, rows: Rows, count: int) -> int:
    """Returns how many of its `count` training rows the model has not dropped for a missing value."""
    if getattr(model, "on_missing", None) != "drop":
        return count
    if hasattr(model, "_kept_rows"):  # Neighbours would take long to predict them all.
        return int(model._kept_rows)
    classes = predict(model, rows, leaves_one_out=False, wants_codes=False).classes
    return require_scored(classes.fold(_core.accuracy, classes=model.classes_.tolist()), "No rows are left.").rows


def evaluate(model: Any, majority: int, predicted: Predicted, which: str) -> Evaluation:
    """Compares predictions with labels. `majority` is the position of the class with the most training rows."""
    classes, given = model.classes_.tolist(), predicted.classes.true_classes
    if complaint := label_mismatch_message(given, classes):
        raise InputError(complaint)
    if own_rank() == 0:
        warn_of_respelled_labels(given, classes)
    names = classes_with_unseen(classes, given)
    fold = functools.partial(predicted.classes.fold, classes=names)
    accuracy = require_scored(
        fold(_core.accuracy), f"Every {which} row has a missing value, so --on-missing drop leaves none to judge."
    )
    baseline, matrix = fold(_core.accuracy, majority).values.item(), None
    if len(names) <= _MOST_MATRIX_CLASSES:
        matrix = fold(_core.confusion_matrix, len(names)).values.astype(np.int64).reshape(len(names), -1).tolist()
    log_loss = auc = None
    if rows := predicted.probabilities:
        log_loss, auc = rows.fold(_core.log_loss, classes=names).values.item(), _mean_auc(rows, names)
    return Evaluation(
        which, accuracy.rows, accuracy.values.item(), classes[majority], baseline, names, matrix, log_loss, auc
    )


def _mean_auc(rows: ScoredRows, names: list[Any]) -> float | None:
    """Returns the mean over the model's classes that have some of the rows, but not all."""
    ranked = [1] if len(names) == 2 else list(range(rows.columns))
    areas = [area for area in rows.fold(_core.roc_auc, ranked, classes=names).values.tolist() if not math.isnan(area)]
    return average(areas) if areas else None


def show(result: Evaluation) -> None:
    console = new_console()
    console.print(
        f"Accuracy {result.accuracy:.2%} on {counted(result.evaluated_rows, result.evaluated_on + ' row')}. "
        f"The majority baseline, always guessing {printable(str(result.majority_class))}, gets {result.baseline:.2%}."
    )
    if result.log_loss is not None:
        auc = "" if result.roc_auc is None else f", and {result.auc_name} {result.roc_auc:.4f}"
        console.print(f"Log loss {result.log_loss:.4f}{auc}.")
    console.print()
    if result.confusion_matrix is None:
        return
    matrix = np.array(result.confusion_matrix)
    shown = np.sort(np.argsort(-matrix.sum(axis=1), kind="stable")[:_SHOWN_CLASSES])
    names = [printable(str(result.confusion_labels[label])) for label in shown]
    table = new_table("true \\ predicted", *names, "recall")
    for name, label in zip(names, shown, strict=True):
        recall = f"{matrix[label, label] / total:.1%}" if (total := matrix[label].sum()) else "-"
        table.add_row(name, *(f"{count:,}" for count in matrix[label, shown]), recall)
    console.print(table)
    if len(shown) < len(matrix):
        console.print(f"... and {len(matrix) - len(shown):,} rarer classes; --json gives them all.")
