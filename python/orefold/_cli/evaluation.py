"""This module measures and prints how well a classifier does on some rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._cli.summary import new_console, new_table
from orefold._data.labels import Labels
from orefold._errors import InputError
from orefold._estimators.scores import Evaluation, label_mismatch_message, warn_of_respelled_labels
from orefold._printable import counted, printable

_SHOWN_CLASSES = 12
_MOST_MATRIX_CLASSES = 2000


def evaluate(model: Any, majority: int, labels: Labels, predicted: NDArray[np.int32], which: str) -> Evaluation:
    """Compares predictions with labels. `majority` is the position of the class with the most training rows."""
    classes, given = model.classes_.tolist(), labels.classes.tolist()
    if complaint := label_mismatch_message(given, classes):
        raise InputError(complaint)
    warn_of_respelled_labels(given, classes)
    known = set(classes)
    names = classes + [value for value in given if value not in known]
    truth = labels.among(np.array(names, dtype=object)).codes
    if not (is_kept := predicted >= 0).any():
        raise InputError(f"Every {which} row has a missing value, so --on-missing drop leaves none to judge.")
    truth, predicted = truth[is_kept], predicted[is_kept]
    matrix = None
    if len(names) <= _MOST_MATRIX_CLASSES:
        cells = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2)
        matrix = cells.reshape(len(names), -1).tolist()
    accuracy, baseline = float(np.mean(truth == predicted)), float(np.mean(truth == majority))
    return Evaluation(which, len(truth), accuracy, classes[majority], baseline, names, matrix)


def show(result: Evaluation) -> None:
    console = new_console()
    console.print(
        f"Accuracy {result.accuracy:.2%} on {counted(result.evaluated_rows, result.evaluated_on + ' row')}. "
        f"The majority baseline, always guessing {printable(str(result.majority_class))}, gets {result.baseline:.2%}.\n"
    )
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
