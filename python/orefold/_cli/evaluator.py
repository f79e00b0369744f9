"""This module defines the steps of `orefold train` in which classifiers and regressors differ."""

import abc
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from numpy.typing import NDArray

from orefold._cli.row_results import RowResults
from orefold._data.file_scan import Scan
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._report.page import Report

Predicted = TypeVar("Predicted")
Evaluation = TypeVar("Evaluation")


class FoldResult(NamedTuple):
    """These are the predictions for one fold, by a model of the other folds."""

    answers: list[NDArray[Any]]  # Each has an entry for each of the fold's rows.
    score: float | None  # It is `None` if every row was dropped.


class Evaluator(abc.ABC, Generic[Predicted, Evaluation]):
    """An evaluator judges a fitted model. Under MPI, every rank must make each call but `results` and `show`."""

    score_name: ClassVar[str]  # Folds are compared by this metric.

    def __init__(self, model: Any, training: Rows) -> None:
        self.model = model
        self.training_rows = self.row_count(training)

    @staticmethod
    @abc.abstractmethod
    def read(model: Any, source: Scan, target: str, expected: ExpectedColumns) -> Rows:
        """Reads the rows with their labels or targets."""

    @classmethod
    def fit(cls, model: Any, rows: Rows) -> None:
        """Trains the model on rows that `read` has given."""
        model.fit(rows, None)

    @staticmethod
    @abc.abstractmethod
    def row_count(rows: Rows) -> int:
        """Counts the rows of all processes."""

    @staticmethod
    @abc.abstractmethod
    def score_text(score: float) -> str:
        """Formats a fold's score."""

    @abc.abstractmethod
    def predicted_rows(self, rows: Rows) -> int:
        """Counts the rows that the model does not drop, by predicting them."""

    @abc.abstractmethod
    def predict(self, rows: Rows, *, leaves_one_out: bool, wants_results: bool) -> Predicted:
        """Predicts the rows. With `leaves_one_out` they are the fitted rows, and each is judged by the others."""

    @abc.abstractmethod
    def predict_fold(self, model: Any, rows: Rows) -> FoldResult:
        """Predicts a fold with the model that was trained without it."""

    @abc.abstractmethod
    def pooled(self, answers: list[NDArray[Any]], training: Rows) -> Predicted:
        """Takes the answers of all folds, in the order of the training rows."""

    @abc.abstractmethod
    def evaluate(self, predicted: Predicted, which: str) -> Evaluation:
        """Compares the predictions with the truth. `which` names the rows, such as "test"."""

    @abc.abstractmethod
    def results(self, predicted: Predicted) -> RowResults:
        """Returns the prediction for each row."""

    @abc.abstractmethod
    def show(self, evaluation: Evaluation, of_folds: str | None) -> None:
        """Prints the metrics, with any sentence about the folds."""

    @abc.abstractmethod
    def report(self, target: str, evaluation: Evaluation, predicted: Predicted) -> Report:
        """Returns the page, without the sections about the model itself."""


def all_dropped(which: str) -> str:
    if which == "out-of-bag":
        return "Every tree has drawn every row, so none is left to judge. Give more --trees, or --test."
    return f"Every {which} row has a missing value, so --on-missing drop leaves none to judge."
