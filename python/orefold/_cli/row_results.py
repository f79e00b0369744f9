"""This module writes a result for each row in batches, so that columns in temporary files need little memory."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from orefold._cli.output import print_batches, write_batches
from orefold._cluster.mpi import own_rank
from orefold._data.arrays import page_out
from orefold._data.categories import copy_columns
from orefold._data.file_scan import Scan
from orefold._data.temporary import BatchFile
from orefold._errors import InputError
from orefold._sources.base import require_columns

_LEAST_BATCH_ROWS, _MOST_BATCH_ROWS, _BATCH_VALUES = 1 << 10, 1 << 16, 1 << 19


def kept_columns(source: Scan, given: list[str] | None, as_written: bool, taken: Collection[str]) -> BatchFile | None:
    """Copies the columns that --keep names, on the rank that writes. `taken` has the result's own names.

    With `as_written`, a text file's cells stay as they are.
    """
    if not given:
        return None
    whole = source._with_all_columns() if own_rank() == 0 else dataclasses.replace(source, _chosen=None, _excluded=[])
    names = whole.columns if given == ["*"] and "*" not in whole.columns else list(dict.fromkeys(whole._matched(given)))
    require_columns(names, whole.columns)
    require_other_names(names, taken)
    return copy_columns(whole, names, as_written) if own_rank() == 0 else None


def require_other_names(kept: Sequence[str], taken: Collection[str]) -> None:
    if both := [name for name in kept if name in taken]:
        raise InputError(f"--keep cannot copy {both[0]!r}, as the result has a column of that name. Rename it.")


class RowResults(NamedTuple):
    """These are the columns of a result that has an entry for each row of the input."""

    answers: dict[str, Any]
    labels: Mapping[str, Any] | None = None  # A column that has labels here holds positions among them, or -1.
    kept: BatchFile | None = None  # These columns of the input come first.

    @property
    def rows(self) -> int:
        return len(next(iter(self.answers.values())))

    def write(self, path: Path) -> None:
        write_batches(path, next(self._batches()).schema, self.rows, self._batches())

    def print(self, as_json: bool) -> None:
        print_batches(next(self._batches()).schema, self._batches(), as_json)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        labels = {name: pa.array(values) for name, values in (self.labels or {}).items()}
        for first, last, columns in self._row_ranges():
            require_other_names(list(columns), self.answers)
            for name, values in self.answers.items():
                part = values[first:last]
                if name in labels:
                    columns[name] = labels[name].take(pa.array(part, mask=part < 0))
                else:
                    columns[name] = pa.array(part, from_pandas=True)
            yield pa.record_batch(columns)
            for values in self.answers.values():
                page_out(values)

    def _row_ranges(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        step = min(max(_BATCH_VALUES // len(self.answers), _LEAST_BATCH_ROWS), _MOST_BATCH_ROWS)
        if self.kept is None:
            yield from ((first, first + step, {}) for first in range(0, self.rows, step))
            return
        first = 0
        for batch in map(self.kept.__getitem__, range(len(self.kept))):
            for piece in (batch.slice(start, step) for start in range(0, len(batch), step)):
                yield first, first + len(piece), dict(zip(piece.schema.names, piece.columns, strict=True))
                first += len(piece)
