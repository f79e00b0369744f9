"""This module folds the engine's metrics over predictions, which lie in this process, on MPI's ranks or on Dask."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.mpi import RankParts
from orefold._cluster.parts import Part, Parts, layout_of
from orefold._config import Devices, engine_settings
from orefold._data.arrays import as_columns
from orefold._data.inputs import Rows, rows_of_array
from orefold._data.labels import Labels
from orefold._errors import InputError, NoRows

Result = TypeVar("Result")


class Predictions(NamedTuple):
    """These are the predictions for one part of the rows, with the truth and the weights."""

    predicted: Any  # These are `Labels` with a code of -1 for a dropped row, or an array with NaN for one.
    truth: Any  # These are `Labels`, or float64 targets.
    weights: NDArray[np.float64] | None = None

    @classmethod
    def of_targets(cls, predicted: Any, targets: NDArray[np.float64], weights: Any) -> "Predictions":
        """Checks that there is a prediction for each target."""
        if as_columns(targets).shape != tuple(as_columns(predicted).shape):
            raise InputError(f"y has the shape {targets.shape}, but the predictions have {tuple(predicted.shape)}.")
        return cls(predicted, targets, weights)

    def rows(self, classes: NDArray[Any] | None) -> Rows:
        """Returns rows whose features are the predictions. Any labels are coded by `classes`."""
        predicted, truth = (
            one.among(classes) if isinstance(one, Labels) and classes is not None else one for one in self[:2]
        )
        rows = rows_of_array(
            as_columns(predicted.codes if isinstance(predicted, Labels) else predicted), None, self.weights
        )
        labels, targets = (truth, None) if isinstance(truth, Labels) else (None, truth)
        return Rows(rows.columns, None, rows.open, rows.array, labels=labels, targets=targets)


class _Summary(NamedTuple):
    """A summary is what the other processes must know about a part."""

    columns: int
    true_classes: list[Any]
    predicted_classes: list[Any]


def _classes_of(values: Any) -> list[Any]:
    return list(values.classes.tolist()) if isinstance(values, Labels) else []


class _PartReader:
    """The reader gets a part's predictions once, and keeps them in the part's cache."""

    def __init__(self, read: Callable[[Part], Predictions | None]) -> None:
        self._read = read
        self._name = f"predictions {id(self)}"

    def predictions(self, part: Part) -> Predictions | None:
        return part.cached(self._name, lambda: self._read(part))

    def summary(self, part: Part) -> _Summary | None:
        if (found := self.predictions(part)) is None:
            return None
        columns = 1 if isinstance(found.predicted, Labels) else as_columns(found.predicted).shape[1]
        return _Summary(columns, _classes_of(found.truth), _classes_of(found.predicted))

    def apply(self, function: Callable[[Predictions], Result], part: Part) -> Result | None:
        return None if (found := self.predictions(part)) is None else function(found)

    def rows(self, classes: tuple[Any, ...], part: Part) -> Rows:
        def coded() -> Rows:
            if (found := self.predictions(part)) is None:
                return rows_of_array(np.empty((0, 1)))
            return found.rows(np.array(classes, dtype=object) if classes else None)

        return part.cached(f"rows of {self._name}", coded, classes)

    def source(self, classes: tuple[Any, ...], device: Devices, part: Part) -> _core.Source:
        return self.rows(classes, part).source(device)

    def metadata(self, classes: tuple[Any, ...], part: Part) -> tuple[bytes, int] | None:
        if self.predictions(part) is None:
            return None
        with self.rows(classes, part).job("auto") as job:
            return _core.metadata_of(job)


def _data_of(part: Part) -> Predictions | None:
    predictions: Predictions | None = part.data
    return predictions


class ScoredRows:
    """These are the predictions of all parts. Under MPI, every rank must make the same calls."""

    def __init__(self, parts: Parts, read: Callable[[Part], Predictions | None] = _data_of) -> None:
        """`read` returns a part's predictions, or `None` if it has no rows."""
        self._parts, self._reader = parts, _PartReader(read)
        if not (summaries := list(filter(None, parts.each(self._reader.summary)))):
            raise NoRows
        self.columns = summaries[0].columns
        self.true_classes = list(dict.fromkeys(label for one in summaries for label in one.true_classes))
        self.predicted_classes = list(dict.fromkeys(label for one in summaries for label in one.predicted_classes))

    @classmethod
    def of(cls, own: Predictions | None) -> "ScoredRows":
        """Takes the predictions of this process, or of this rank."""
        return cls(RankParts(Part(own)))

    def each(self, function: Callable[[Predictions], Result]) -> list[Result]:
        """Calls the function on each part that has rows, where that part lies."""
        results = self._parts.each(functools.partial(self._reader.apply, function))
        return [result for result in results if result is not None]

    def fold(
        self, metric: Callable[..., Result], *arguments: Any, classes: Sequence[Any] = (), device: Devices = "auto"
    ) -> Result:
        """Returns `metric(job, *arguments)`. A label's code is its position in `classes`, which must hold them all."""
        parts, reader, classes = self._parts, self._reader, tuple(classes)
        if parts.own is not None:
            with reader.rows(classes, parts.own).job(device) as job:
                return metric(job, *arguments)
        layout = layout_of(parts.each(functools.partial(reader.metadata, classes)))
        with (
            engine_settings(device) as settings,
            parts.link(functools.partial(reader.source, classes, device), layout, device) as link,
        ):
            no_rows = rows_of_array(np.empty((0, self.columns))).source(device)
            return metric(_core.Job(no_rows, settings, None, link), *arguments)


def require_scored(score: _core.Score, if_all_dropped: str) -> _core.Score:
    """Returns the score, unless it covers no row that has a weight."""
    if not score.rows:
        raise InputError(if_all_dropped)
    if not score.weight:
        raise InputError("sample_weight is zero for every row. At least one weight must be above zero.")
    return score
