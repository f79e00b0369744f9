"""This module fits a model and predicts the rows to judge: its own, those of other files, a holdout or folds."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sklearn.base import clone

from orefold._cli import options
from orefold._cli.evaluator import Evaluator
from orefold._cli.target_options import TargetOptions
from orefold._config import without_notes
from orefold._data.file_scan import Scan
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.temporary import empty_array
from orefold._printable import counted
from orefold._report.models import model_sections
from orefold._report.page import Section
from orefold._scoring.splits import HELD_OUT, Folds, Side, equal_folds, holdout_folds

_POOLED_SHARE = 1 / 16  # Predictions that would take more of the memory limit go to a file.


class Part(NamedTuple):
    """A part is all the rows of some files, or one side of a split of them."""

    source: Scan
    side: Side | None = None

    def scan(self) -> Scan:
        return self.side.of(self.source) if self.side else self.source


class Reader(NamedTuple):
    """The reader gives a part's rows with the target, as the task needs it."""

    evaluator: type[Evaluator[Any, Any]]
    target: str

    @contextmanager
    def rows(self, part: Part, model: Any, expected: ExpectedColumns) -> Iterator[Rows]:
        """Gives the rows. An error within the block names a row as the files have it."""
        rows = self.evaluator.read(model, part.scan(), self.target, expected)
        if part.side is None:
            yield rows
            return
        with part.side.naming_rows_of(part.source):
            yield dataclasses.replace(rows, origin=None)


def parts_of(
    reader: Reader, model: Any, source: Scan, test: Scan | None, goal: TargetOptions
) -> tuple[Part, Part | None]:
    """Returns the part to train on, and the part to judge if that is another."""
    if not goal.holdout:
        return Part(source), Part(test) if test else None
    # A fresh scan leaves the notes to the fit.
    with without_notes(), reader.rows(Part(source._whole()), model, model._untrained()) as rows:
        folds = holdout_folds(rows, goal.holdout, goal.seed)
    return Part(source, Side(folds, HELD_OUT, False)), Part(source, Side(folds, HELD_OUT, True))


class Run(NamedTuple):
    """This is what remains of a fit and its predictions. The metrics need the memory that the rows may have held."""

    evaluator: Evaluator[Any, Any]
    predicted: Any
    judged_rows: int
    fold_scores: list[float | None]
    sections: list[Section]  # These show the model in a report.


def fit_and_predict(
    reader: Reader,
    model: Any,
    training: Part,
    judged: Part | None,
    goal: TargetOptions,
    leaves_one_out: bool,
    fitting: options.FitOptions,
    running: options.RunOptions,
) -> Run:
    started, wants_results = time.perf_counter(), bool(fitting.output)
    with reader.rows(training, model, model._untrained()) as rows:
        folds = equal_folds(rows, goal.cv, goal.seed) if goal.cv else None
        reader.evaluator.fit(model, rows)
        running.note(f"Trained in {time.perf_counter() - started:.3g} s.")
        evaluator = reader.evaluator(model, rows)
        sections = list(model_sections(model, rows)) if fitting.report else []
        if goal.cv and folds is not None:
            answers, scores = _cross_validate(reader, evaluator, training.source, folds, goal.cv)
            return Run(evaluator, evaluator.pooled(answers, rows), evaluator.training_rows, scores, sections)
        if judged is None:
            predicted = evaluator.predict(rows, leaves_one_out=leaves_one_out, wants_results=wants_results)
            return Run(evaluator, predicted, evaluator.training_rows, [], sections)
        if getattr(model, "on_missing", None) == "drop":  # Neighbours know the number, and are slow to predict.
            kept = int(model._kept_rows) if hasattr(model, "_kept_rows") else evaluator.predicted_rows(rows)
            note_dropped(evaluator.training_rows - kept, "training")
    del rows
    with reader.rows(judged, model, model._expected()) as rows:
        predicted = evaluator.predict(rows, leaves_one_out=False, wants_results=wants_results)
        return Run(evaluator, predicted, evaluator.row_count(rows), [], sections)


def _cross_validate(
    reader: Reader, evaluator: Evaluator[Any, Any], source: Scan, folds: Folds, count: int
) -> tuple[list[NDArray[Any]], list[float | None]]:
    """Returns the answers for all rows, each by a model that has not seen the row, and each fold's score."""
    pooled: list[NDArray[Any]] = []
    scores = []
    for fold in range(count):
        model, inside = clone(evaluator.model), Side(folds, fold, True)
        with without_notes():  # The fit to all rows has given them.
            with reader.rows(Part(source, Side(folds, fold, False)), model, model._untrained()) as rows:
                evaluator.fit(model, rows)
            del rows
            with reader.rows(Part(source, inside), model, model._expected()) as rows:
                answers, score = evaluator.predict_fold(model, rows)
            del rows
        pooled = pooled or [empty_array((len(folds), *one.shape[1:]), one.dtype, _POOLED_SHARE) for one in answers]
        for values, whole in zip(answers, pooled, strict=True):
            inside.place(values, whole)
        scores.append(score)
    return pooled, scores


def note_dropped(count: int, which: str) -> None:
    if count and which == "out-of-bag":
        options.note(f"Every tree has drawn {counted(count, 'row')}, which the scores leave out.", False)
    elif count:
        options.note(f"Dropped {counted(count, f'{which} row')} with a missing value.", False)
