"""This module converts a source's batches to the form that the engine takes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._config import current_settings
from orefold._data.arrays import page_out, wrong_weight_count
from orefold._data.row_numbers import RowNumberCheck
from orefold._errors import InputError, NoRows
from orefold._sources.base import NUMBERS, Source
from orefold._sources.decimals import without_decimals
from orefold._sources.reader_memory import BATCH_COLUMN_BYTES, require_reader_memory

Weights = str | NDArray[np.float64] | None  # This is a column's name, a weight for each row, or one for all.


def open_stream(source: Source, names: Sequence[str], weights: Weights, check: RowNumberCheck) -> _core.Source:
    """Opens the engine's source. Its rows are float32 if every feature column is, and otherwise float64."""
    wanted = [*names, weights] if isinstance(weights, str) else list(names)
    limit = current_settings().host_memory()
    distinct = list(dict.fromkeys(wanted))
    require_reader_memory(BATCH_COLUMN_BYTES * len(distinct), f"reading a table of {len(distinct):,} columns")
    stream = source._stream(distinct, NUMBERS)
    if isinstance(weights, np.ndarray) and weights.ndim == 1 and stream.rows not in (None, len(weights)):
        raise wrong_weight_count(weights, stream.rows)

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in stream.batches():
            chosen = _without_decimals(batch if len(distinct) == len(wanted) else batch.select(wanted))
            check(chosen)
            rows += len(batch)
            yield _with_weights(chosen, weights, rows) if isinstance(weights, np.ndarray) else chosen
            if isinstance(weights, np.ndarray):
                page_out(weights)
        if rows == 0:
            raise NoRows
        if isinstance(weights, np.ndarray) and weights.ndim == 1 and rows != len(weights):
            raise wrong_weight_count(weights, rows)

    if stream.rows == 0:
        raise NoRows
    types = dict(zip(distinct, stream.types, strict=True))
    is_float32 = all(pa.types.is_float32(types[name]) for name in names)
    return _core.stream_source(
        batches, list(names), is_float32, weights is not None, stream.rows, stream.decoder_bytes, limit
    )


def _without_decimals(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not any(map(pa.types.is_decimal, batch.schema.types)):
        return batch
    return pa.record_batch(list(map(without_decimals, batch.columns)), names=batch.schema.names)


def _with_weights(batch: pa.RecordBatch, weights: NDArray[np.float64], end: int) -> pa.RecordBatch:
    if weights.ndim == 0:
        return batch.append_column("", pa.array(np.full(len(batch), weights)))
    if end > len(weights):
        raise InputError(f"sample_weight has {len(weights)} entries, but the data has more rows than that.")
    return batch.append_column("", pa.array(weights[end - len(batch) : end]))
