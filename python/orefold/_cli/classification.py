"""This module measures and prints how well a classifier does on some rows."""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from orefold import _core
from orefold._cli.evaluator import Evaluator, FoldResult, all_dropped
from orefold._cli.out_of_bag import without_own_row
from orefold._cli.row_results import RowResults
from orefold._cli.summary import new_console, new_table
from orefold._cluster.mpi import concatenated, own_rank
from orefold._cluster.rows import DistributedRows, whole_target
from orefold._data.file_scan import Scan
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._data.long_arrays import joined, pieces_of
from orefold._errors import InputError
from orefold._estimators.distributed_methods import snapshot_of
from orefold._estimators.scores import classes_with_unseen, label_mismatch_message, warn_of_respelled_labels
from orefold._printable import counted, printable
from orefold._report.classifiers import classifier_report
from orefold._report.page import Report
from orefold._scoring.averages import average
from orefold._scoring.calibration import calibration_of
from orefold._scoring.evaluations import ClassEvaluation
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


def _labels_of(rows: Rows) -> Labels:
    assert rows.labels is not None
    return rows.labels


class ClassEvaluator(Evaluator[Predicted, ClassEvaluation]):
    """This evaluator compares a classifier with the class shares of its training rows."""

    score_name = "accuracy"

    def __init__(self, model: Any, training: Rows) -> None:
        super().__init__(model, training)
        self._class_counts = _labels_of(training).counts()
        self._is_ranked = 2 <= len(model.classes_) <= _MOST_RANKED_CLASSES

    @staticmethod
    def read(model: Any, source: Scan, target: str, expected: ExpectedColumns) -> Rows:
        rows: Rows = model._read_labelled(source, target, None, expected)[0]
        return rows

    @staticmethod
    def row_count(rows: Rows) -> int:
        return int(_labels_of(rows).counts().sum())

    @staticmethod
    def score_text(score: float) -> str:
        return f"{score:.2%}"

    def predicted_rows(self, rows: Rows) -> int:
        classes = self.predict(rows, leaves_one_out=False, wants_results=False).classes
        return classes.fold(_core.accuracy, classes=self.model.classes_.tolist()).rows

    def predict(self, rows: Rows, *, leaves_one_out: bool, wants_results: bool) -> Predicted:
        model, labels, remote = self.model, _labels_of(rows), rows.distributed
        if isinstance(remote, DistributedRows) and remote.is_remote:
            if not (leaves_one_out or model._needs_client()):

                def on_workers(method: Any) -> ScoredRows:
                    return ScoredRows(remote.parts, remote.on_parts(functools.partial(method, snapshot_of(model))))

                codes = model._predict_codes(rows) if wants_results else None
                classes = on_workers(_classes_of)
                return Predicted(classes, on_workers(_probabilities_of) if self._is_ranked else None, codes)
            labels = labels._replace(codes=whole_target(rows, everywhere=False))
        answers = self._answers(without_own_row(model, rows), None) if leaves_one_out else self._answers(model, rows)
        return self._predicted(answers, labels, concatenated(answers[0]) if wants_results else None)

    def predict_fold(self, model: Any, rows: Rows) -> FoldResult:
        classes = self.model.classes_
        codes, *probabilities = self._answers(model, rows)
        guesses = Labels(model.classes_, codes).among(classes)
        names = classes_with_unseen(classes.tolist(), _labels_of(rows).classes.tolist())
        accuracy = ScoredRows.of(Predictions(guesses, rows.labels)).fold(_core.accuracy, classes=names)
        answers = [guesses.codes, *(_widened(shares, model.classes_, classes) for shares in probabilities)]
        return FoldResult(answers, accuracy.values.item() if accuracy.rows else None)

    def pooled(self, answers: list[NDArray[Any]], training: Rows) -> Predicted:
        return self._predicted(answers, _labels_of(training), answers[0])

    def _answers(self, model: Any, rows: Rows | None) -> list[NDArray[Any]]:
        """Returns the predicted codes, and the probabilities if they are to be scored."""
        return [model._predict_codes(rows), *([model.predict_proba(rows)] if self._is_ranked else [])]

    def _predicted(self, answers: list[NDArray[Any]], truth: Labels, all_codes: Any) -> Predicted:
        return Predicted(
            ScoredRows.of(Predictions(Labels(self.model.classes_, answers[0]), truth)),
            ScoredRows.of(Predictions(answers[1], truth)) if self._is_ranked else None,
            all_codes,
        )

    def evaluate(self, predicted: Predicted, which: str) -> ClassEvaluation:
        classes, given = self.model.classes_.tolist(), predicted.classes.true_classes
        if complaint := label_mismatch_message(given, classes):
            raise InputError(complaint)
        if own_rank() == 0:
            warn_of_respelled_labels(given, classes)
        names, majority = classes_with_unseen(classes, given), int(self._class_counts.argmax())
        fold = functools.partial(predicted.classes.fold, classes=names)
        accuracy = require_scored(fold(_core.accuracy), all_dropped(which))
        baseline, matrix = fold(_core.accuracy, majority).values.item(), None
        if len(names) <= _MOST_MATRIX_CLASSES:
            matrix = fold(_core.confusion_matrix, len(names)).values.astype(np.int64).reshape(len(names), -1).tolist()
        log_loss = auc = baseline_log_loss = None
        if rows := predicted.probabilities:
            log_loss, auc = rows.fold(_core.log_loss, classes=names).values.item(), _mean_auc(rows, names)
            baseline_log_loss = self._log_loss_of_shares(list(map(sum, matrix))) if matrix else None
        count, share = accuracy.rows, accuracy.values.item()
        return ClassEvaluation(
            which, count, share, classes[majority], baseline, names, matrix, log_loss, auc, baseline_log_loss
        )

    def _log_loss_of_shares(self, judged_counts: list[int]) -> float:
        """Returns the baseline's loss. As in the metric, an unseen class has the probability epsilon."""
        shares = (self._class_counts / self.training_rows).tolist()
        shares += [sys.float_info.epsilon] * (len(judged_counts) - len(shares))
        return average([-math.log(share) for share in shares], judged_counts)

    def results(self, predicted: Predicted) -> RowResults:
        return RowResults({"prediction": predicted.codes}, {"prediction": self.model.classes_})

    def show(self, evaluation: ClassEvaluation, of_folds: str | None) -> None:
        console = new_console()
        rows = counted(evaluation.evaluated_rows, evaluation.evaluated_on + " row")
        console.print(
            f"Accuracy {evaluation.accuracy:.2%} on {rows}. The majority baseline, always guessing "
            f"{printable(str(evaluation.majority_class))}, gets {evaluation.baseline:.2%}."
        )
        if evaluation.log_loss is not None:
            auc = "" if evaluation.roc_auc is None else f", and {evaluation.auc_name} {evaluation.roc_auc:.4f}"
            console.print(f"Log loss {evaluation.log_loss:.4f}{auc}.")
        if evaluation.baseline_log_loss is not None:
            auc = "" if evaluation.roc_auc is None else ", and ROC AUC 0.5"
            console.print(f"Always giving the class shares gets log loss {evaluation.baseline_log_loss:.4f}{auc}.")
        if of_folds:
            console.print(of_folds)
        console.print()
        if evaluation.confusion_matrix is not None:
            _show_confusion(console, evaluation)

    def report(self, target: str, evaluation: ClassEvaluation, predicted: Predicted) -> Report:
        shares = predicted.probabilities
        calibration = calibration_of(shares, evaluation.confusion_labels) if shares else None
        return classifier_report(self.model, target, self.training_rows, evaluation, calibration)


def _widened(probabilities: NDArray[Any], known: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Adds a column of zeros for each class that a fold's model has never seen. A dropped row stays NaN."""
    if len(known) == len(classes):
        return probabilities
    columns = Labels(known, np.arange(len(known), dtype=np.int32)).among(classes).codes

    def wide(piece: NDArray[Any]) -> NDArray[Any]:
        result = np.repeat(0 * piece[:, :1], len(classes), axis=1)
        result[:, columns] = piece
        return result

    pieces = (wide(piece) for _, piece in pieces_of(probabilities))
    return joined(pieces, (len(probabilities), len(classes)), probabilities.dtype)


def _mean_auc(rows: ScoredRows, names: list[Any]) -> float | None:
    """Returns the mean over the model's classes that have some of the rows, but not all."""
    ranked = [1] if len(names) == 2 else list(range(rows.columns))
    areas = [area for area in rows.fold(_core.roc_auc, ranked, classes=names).values.tolist() if not math.isnan(area)]
    return average(areas) if areas else None


def _show_confusion(console: Console, result: ClassEvaluation) -> None:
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
