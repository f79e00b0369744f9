"""This module measures and prints how well a regressor does on some rows."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._cli.evaluator import Evaluator, FoldResult, all_dropped
from orefold._cli.out_of_bag import without_own_row
from orefold._cli.regressor_outputs import output_columns
from orefold._cli.row_results import RowResults
from orefold._cli.summary import new_console, new_table
from orefold._cluster.mpi import all_gather, concatenated
from orefold._cluster.rows import DistributedRows, whole_target
from orefold._data.arrays import as_columns, page_out
from orefold._data.file_scan import Scan
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.long_arrays import converted, joined, pieces_of
from orefold._estimators.mlp import MLPRegressor
from orefold._estimators.profiles import number_text
from orefold._estimators.regressor import central_output, quantiles_of
from orefold._printable import counted
from orefold._report.page import Report
from orefold._report.regressors import QUANTILE_HEADINGS, quantile_rows, regressor_report
from orefold._scoring.evaluations import RegressionEvaluation
from orefold._scoring.predictions import Predictions, ScoredRows, require_scored


class Predicted(NamedTuple):
    """These are a regressor's predictions with their targets. Under MPI, the first rank has those of all rows."""

    values: NDArray[Any]  # A dropped row has NaN.
    truth: NDArray[np.float64]

    def column(self, number: int) -> "Predicted":
        if self.values.ndim == 1:
            return self
        pieces = (piece[:, number] for _, piece in pieces_of(self.values))
        return Predicted(joined(pieces, self.truth.shape, self.values.dtype), self.truth)

    def fold(self, metric: Callable[..., _core.Score], weights: NDArray[np.float64] | None = None) -> _core.Score:
        return ScoredRows.of(Predictions(self.values, self.truth, weights) if len(self.truth) else None).fold(metric)


class RegressionEvaluator(Evaluator[Predicted, RegressionEvaluation]):
    """This evaluator compares a regressor with the mean of its training rows."""

    score_name = "RMSE"

    def __init__(self, model: Any, training: Rows) -> None:
        super().__init__(model, training)
        self._mean = _total(whole_target(training, everywhere=False)) / self.training_rows

    @staticmethod
    def read(model: Any, source: Scan, target: str, expected: ExpectedColumns) -> Rows:
        rows: Rows = model._read_targeted(source, target, None, expected)[0]
        return rows

    @classmethod
    def fit(cls, model: Any, rows: Rows) -> None:
        if isinstance(model, MLPRegressor):  # A network's starting weights and steps suit only targets near 1.
            model._fit_standardized(rows, *_mean_and_deviation(rows))
        else:
            super().fit(model, rows)

    @staticmethod
    def row_count(rows: Rows) -> int:
        assert rows.targets is not None
        return sum(parts.layout.counts) if isinstance(parts := rows.distributed, DistributedRows) else len(rows.targets)

    @staticmethod
    def score_text(score: float) -> str:
        return number_text(score)

    def predicted_rows(self, rows: Rows) -> int:
        return self.predict(rows, leaves_one_out=False, wants_results=False).fold(_core.mean_squared_error).rows

    def predict(self, rows: Rows, *, leaves_one_out: bool, wants_results: bool) -> Predicted:
        values = without_own_row(self.model, rows).predict(None) if leaves_one_out else self.model.predict(rows)
        return Predicted(concatenated(values), whole_target(rows, everywhere=False))

    def predict_fold(self, model: Any, rows: Rows) -> FoldResult:
        predicted = self.pooled(answers := [model.predict(rows)], rows)
        squares = predicted.column(central_output(model)).fold(_core.mean_squared_error)
        return FoldResult(answers, math.sqrt(squares.values.item()) if squares.rows else None)

    def pooled(self, answers: list[NDArray[Any]], training: Rows) -> Predicted:
        return Predicted(answers[0], whole_target(training, everywhere=False))

    def evaluate(self, predicted: Predicted, which: str) -> RegressionEvaluation:
        quantiles, middle = quantiles_of(self.model), central_output(self.model)
        central = predicted.column(middle)
        mean = np.float64(self._mean)  # A Python float would be rounded to the type of the predictions.
        guesses = converted(central.values, lambda piece: np.where(np.isnan(piece), np.nan, mean), np.float64)
        own, baseline = _errors(central, which), _errors(Predicted(guesses, central.truth), which)
        scores = [_quantile_scores(predicted.column(at), quantile) for at, quantile in enumerate(quantiles)]
        return RegressionEvaluation(
            which,
            *own,
            training_mean=self._mean,
            baseline_rmse=baseline.rmse,
            baseline_mae=baseline.mae,
            baseline_r2=baseline.r2,
            scored_quantile=quantiles[middle] if quantiles else None,
            quantiles=quantiles,
            shares_below=[share for share, _ in scores],
            pinball_losses=[loss for _, loss in scores],
        )

    def results(self, predicted: Predicted) -> RowResults:
        return RowResults(output_columns(self.model, predicted.values))

    def show(self, evaluation: RegressionEvaluation, of_folds: str | None) -> None:
        console = new_console()
        rows = counted(evaluation.evaluated_rows, evaluation.evaluated_on + " row")
        which = "" if evaluation.scored_quantile is None else f", for the quantile {evaluation.scored_quantile:g}"
        console.print(f"{_errors_text(evaluation.rmse, evaluation.mae, evaluation.r2)} on {rows}{which}.")
        baseline = _errors_text(evaluation.baseline_rmse, evaluation.baseline_mae, evaluation.baseline_r2)
        console.print(f"Always guessing the training mean, {number_text(evaluation.training_mean)}, gets {baseline}.")
        if of_folds:
            console.print(of_folds)
        if evaluation.quantiles:
            table = new_table(*QUANTILE_HEADINGS)
            for row in quantile_rows(evaluation):
                table.add_row(*row)
            console.print()
            console.print(table)

    def report(self, target: str, evaluation: RegressionEvaluation, predicted: Predicted) -> Report:
        central = as_columns(predicted.values)[:, central_output(self.model)]
        return regressor_report(self.model, target, self.training_rows, evaluation, central, predicted.truth)


def _total(targets: NDArray[np.float64]) -> float:
    """Returns the sum of the first rank's targets, rounded once."""
    pieces = (piece.tolist() for _, piece in pieces_of(targets))
    return all_gather(math.fsum(itertools.chain.from_iterable(pieces)))[0]


def _mean_and_deviation(rows: Rows) -> tuple[float, float]:
    """Returns the mean and the standard deviation of the targets. Neither depends on how the rows are divided."""
    targets = whole_target(rows, everywhere=False)
    squares = Predicted(targets, targets).fold(_core.r2)  # The total of R² is the sum of squares about the mean.
    return _total(targets) / squares.rows, math.sqrt(squares.totals.item() / squares.rows)


class _Errors(NamedTuple):
    """These errors cover the rows that have a prediction."""

    rows: int
    rmse: float
    mae: float
    r2: float | None


def _errors(predicted: Predicted, which: str) -> _Errors:
    squares = require_scored(predicted.fold(_core.mean_squared_error), all_dropped(which))
    mae = predicted.fold(_core.mean_absolute_error).values.item()
    r2 = predicted.fold(_core.r2).values.item() if squares.rows > 1 else None
    return _Errors(squares.rows, math.sqrt(squares.values.item()), mae, r2)


def _quantile_scores(predicted: Predicted, quantile: float) -> tuple[float, float]:
    """Returns the share of targets at or below the prediction, and the pinball loss, which is a weighted MAE."""
    values, truth = predicted

    def flags() -> Iterator[NDArray[np.bool_]]:
        for first, piece in pieces_of(truth):
            yield piece <= values[first : first + len(piece)]
            page_out(values)

    weights = joined((np.where(is_below, 1 - quantile, quantile) for is_below in flags()), truth.shape, np.float64)
    errors = predicted.fold(_core.mean_absolute_error, weights)
    return sum(int(is_below.sum()) for is_below in flags()) / errors.rows, errors.totals.item() / errors.rows


def _errors_text(rmse: float, mae: float, r2: float | None) -> str:
    if r2 is None:
        return f"RMSE {number_text(rmse)} and MAE {number_text(mae)}"
    return f"RMSE {number_text(rmse)}, MAE {number_text(mae)} and R² {r2:z.4f}"
