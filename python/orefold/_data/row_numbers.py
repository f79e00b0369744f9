"""This module warns of a column that numbers the rows. It may be an id or a true quantity, so it stays in use."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from orefold._config import current_settings

_LEAST_ROWS = 50
_JUDGED_ROWS = 1000
_MOST_MEAN_STEP = 2  # A filter or a split may have taken half of the rows away.
_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")


class RowNumberCheck:
    """The check looks once for row numbers, in the first rows of the named columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._tell = current_settings().tell  # The pass may run on another thread.

    def __call__(self, batch: pa.RecordBatch) -> None:
        if len(batch) < _LEAST_ROWS:
            return
        names, self._names = self._names, ()
        for name in names:
            if _counts_rows(batch[name][:_JUDGED_ROWS]):
                text = f"Column {name!r} counts the rows, and is used as a feature."
                remedy = f"If it is an id, leave it out: --exclude {name}, or exclude= in of.scan."
                self._tell(f"{text} {remedy}", not _ID_NAME.search(name))


def _counts_rows(column: pa.Array) -> bool:
    if column.null_count or not 1 <= abs(column[-1].as_py() - column[0].as_py()) / (len(column) - 1) <= _MOST_MEAN_STEP:
        return False
    values = column.to_numpy().astype(np.float64)
    is_ordered = np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1])
    return bool(is_ordered and np.all(values == values.round()))
