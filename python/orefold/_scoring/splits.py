"""This module divides the rows of files into folds, and reads one side of a split without copying the files."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold._data.arrays import page_out
from orefold._data.derived import taken_rows
from orefold._data.file_scan import Scan
from orefold._data.inputs import Rows
from orefold._data.long_arrays import joined, pieces_of
from orefold._data.selection import NAMED_ROW, rows_of_the_input
from orefold._errors import InputError
from orefold._printable import counted
from orefold._sources.base import Stream, TypeHints

Folds = NDArray[np.uint8]  # Each row has the number of its fold.

HELD_OUT = 1
_SHUFFLED_ROWS = 1 << 16  # Changing this would change the split that a seed gives.


def holdout_folds(rows: Rows, share: float, seed: int) -> Folds:
    """Puts this share of the rows, rounded to a whole row, in the fold `HELD_OUT`."""
    total = _row_count(rows)
    if not 0 < int(total * share + 0.5) < total:
        raise InputError(f"Holding out {share} of {counted(total, 'row')} leaves none to train on, or none to judge.")
    return _dealt(rows, seed, lambda turns: np.floor((turns + 1) * share + 0.5) - np.floor(turns * share + 0.5))


def equal_folds(rows: Rows, count: int, seed: int) -> Folds:
    """Deals the rows to folds whose sizes differ by one at most."""
    if (total := _row_count(rows)) < count:
        raise InputError(f"{count} folds need at least {count} rows, but the data has {total}.")
    return _dealt(rows, seed, lambda turns: turns % count)


def _row_count(rows: Rows) -> int:
    targets = rows.targets if rows.labels is None else rows.labels.codes
    assert targets is not None
    return len(targets)


def _dealt(rows: Rows, seed: int, fold_of_turn: Callable[[NDArray[np.int64]], NDArray[Any]]) -> Folds:
    """Deals each block of rows in a random order. Classes go one after another, so each fold gets its share of each."""
    total = _row_count(rows)

    def blocks() -> Iterator[NDArray[Any]]:
        random = np.random.RandomState(seed)  # Unlike a Generator, it gives the same numbers in every NumPy release.
        for first in range(0, total, _SHUFFLED_ROWS):
            order = random.permutation(min(_SHUFFLED_ROWS, total - first))
            if rows.labels is not None:
                order = order[np.argsort(rows.labels.codes[first + order], kind="stable")]
                page_out(rows.labels.codes)
            yield fold_of_turn(first + np.argsort(order))

    return joined(blocks(), (total,), np.uint8)


@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """A side of a split has the rows of one fold, or those of all the others."""

    folds: Folds
    fold: int
    is_inside: bool

    def of(self, source: Scan) -> Scan:
        """Returns a scan of this side's rows. The source must have all the rows, and not be one process's piece."""
        fields = {field.name: getattr(source, field.name) for field in dataclasses.fields(source)}
        return _SideScan(**fields, _side=self)._sharing(source, source._files)

    def holds(self, first: int, count: int) -> NDArray[np.bool_]:
        if len(folds := self.folds[first : first + count]) < count:
            raise InputError("The files have changed while they were being read.")
        return np.asarray((folds == self.fold) == self.is_inside)

    def row_numbers(self) -> Iterator[NDArray[np.intp]]:
        """Yields the numbers of this side's rows among all rows, a piece at a time."""
        return (first + np.flatnonzero(self.holds(first, len(piece))) for first, piece in pieces_of(self.folds))

    def place(self, values: NDArray[Any], whole: NDArray[Any]) -> None:
        """Copies the values of this side's rows to their places among all rows."""
        done = 0
        for first, piece in pieces_of(whole):
            places = np.flatnonzero(self.holds(first, len(piece)))
            piece[places] = values[done : done + len(places)]
            done += len(places)
            page_out(values)

    @contextmanager
    def naming_rows_of(self, source: Scan) -> Iterator[None]:
        """Rewrites an error that counts only this side's rows, so that it names the row of the source."""
        with rows_of_the_input(source):
            try:
                yield
            except InputError as error:
                if found := NAMED_ROW.search(text := str(error)):
                    error.args = (f"{text[: found.start(1)]}{self._row_number(int(found[1]))}{text[found.end(1) :]}",)
                raise

    def _row_number(self, own: int) -> int:
        for numbers in self.row_numbers():
            if own < len(numbers):
                return int(numbers[own])
            own -= len(numbers)
        raise AssertionError("The side has no such row.")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _SideScan(Scan):
    """This scan drops the other side's rows from each batch."""

    _side: Side = dataclasses.field(kw_only=True)

    def _array(self, names: Sequence[str]) -> None:
        return None

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        stream = super()._stream(names, hints)

        def batches() -> Iterator[pa.RecordBatch]:
            first = 0
            for batch in stream.batches():
                kept = pa.array(np.flatnonzero(self._side.holds(first, len(batch))))
                first += len(batch)
                if len(kept):
                    yield pa.record_batch(
                        [taken_rows(column, kept) for column in batch.columns], names=batch.schema.names
                    )

        rows = None if stream.rows is None else sum(map(len, self._side.row_numbers()))
        return stream._replace(batches=batches, rows=rows)
