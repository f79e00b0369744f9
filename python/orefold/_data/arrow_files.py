"""This module reads Arrow IPC files, also called Feather, and Arrow IPC streams."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from orefold._sources.base import FileSplit, Source, Stream, TypeHints, batch_rows
from orefold._sources.stored_index import ColumnNames

_FILE_MAGIC = b"ARROW1"


class ArrowFile(Source):
    """This source reads one split of an Arrow IPC file or stream."""

    def __init__(self, path: str, split: FileSplit) -> None:
        self._path = path
        self._split = split
        with Path(path).open("rb") as file:
            self.is_stream = file.read(len(_FILE_MAGIC)) != _FILE_MAGIC
        with pa.OSFile(path) as file:
            self.schema = (pa.ipc.open_stream if self.is_stream else pa.ipc.open_file)(file).schema

    @property
    def columns(self) -> list[str]:
        return ColumnNames.of(self.schema)

    def _stream(self, names: Sequence[str], hints: TypeHints) -> Stream:
        types = hints.types_in(self.schema, names)
        step = batch_rows(types)
        lengths = None if self.is_stream else [len(batch) for batch in self._batches(names[:1], None)]
        own = None
        if lengths is not None:
            spans = zip(itertools.accumulate(lengths, initial=0), lengths, strict=False)
            total = sum(lengths)
            own = [at for at, (first, count) in enumerate(spans) if self._split.holds(first, count, total)]

        def batches() -> Iterator[pa.RecordBatch]:
            if own is not None or self._split.holds(0, 1, 1):
                for batch in self._batches(names, own):
                    batch.validate(full=True)  # The reader trusts a file's offsets.
                    yield from (batch.slice(first, step) for first in range(0, len(batch), step))

        return Stream(batches, types, None if lengths is None or own is None else sum(lengths[at] for at in own))

    def _batches(self, names: Sequence[str], numbers: Sequence[int] | None) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.get_field_index(name) for name in names]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with pa.OSFile(self._path) as file:
            if self.is_stream:
                batches = pa.ipc.open_stream(file, options=options)
            else:
                reader = pa.ipc.open_file(file, options=options)
                batches = map(reader.get_batch, range(reader.num_record_batches) if numbers is None else numbers)
            yield from (batch.select(names) for batch in batches)
