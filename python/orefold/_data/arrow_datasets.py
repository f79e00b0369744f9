"""This module reads pyarrow datasets."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orefold._errors import InputError
from orefold._sources.base import Source, Stream, TypeHints, batch_rows
from orefold._sources.stored_index import ColumnNames


class DatasetSource(Source):
    """This source scans a pyarrow dataset, with its filter, for the columns that are read."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.schema = dataset, dataset.schema
        self._columns = ColumnNames.of(self.schema)

    @property
    def columns(self) -> list[str]:
        return self._columns

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        self._columns.note_unread_index(names)
        types = hints.types_in(self.schema, names)

        def batches() -> Iterator[pa.RecordBatch]:
            columns = {name: pc.field(name) for name in names}
            try:
                yield from self._dataset.to_batches(
                    columns=columns, batch_size=batch_rows(types), batch_readahead=1, fragment_readahead=1
                )
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"The dataset cannot be read: {error}") from None

        return Stream(batches, types, None)
