"""This module writes what a build or an append has read into the cube's record.

Every rank records the updates of all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from orefold._cluster.mpi import own_rank
from orefold._config import current_settings
from orefold._cube.writer import Writer, as_rows
from orefold._errors import InputError
from orefold._record.read_files import ReadFile
from orefold._text.read_spec import ReadSpec


class TextUpdate(NamedTuple):
    """The update says how far one text file has now been read."""

    read: ReadFile
    retracts: bool  # It is true if the open row that the cube had of this file has been read again.
    open_row: pa.RecordBatch | None
    half_line: str | None  # This field and the next are notes for the user.
    loss: str | None


class LineRepair(NamedTuple):
    """A repair says what has become of a file's first line, which may have been the rest of a row."""

    row: pa.RecordBatch | None = None
    replaces: str | None = None  # This is the id of the file that ended with the row's start.
    loss: str | None = None


class RecordUpdates(NamedTuple):
    """These are the updates of one rank."""

    texts: list[TextUpdate]
    repairs: list[LineRepair]
    binaries: dict[str, str]
    spec: ReadSpec | None


def record_updates(writer: Writer, ranks: Sequence[RecordUpdates]) -> None:
    _require_different_files(ranks)
    record = writer.record
    for texts, repairs, binaries, spec in ranks:
        for text in texts:
            _record_text(writer, text)
        for number, repair in enumerate(repairs):
            _record_repair(writer, repair, f"mend {number}")
        for digest, path in binaries.items():
            record.put_binary_file(digest, path)
        if spec is not None:
            record.set_read_spec(spec)
        half_lines = [record.half_line(text.read.id) for text in texts if text.half_line]
        losses = [text.loss for text in texts if text.loss] + [repair.loss for repair in repairs if repair.loss]
        for loss in losses:
            record.add_loss(loss)
        for note in filter(None, [*losses, *dict.fromkeys(half_lines)] if own_rank() == 0 else ()):
            current_settings().tell(note, False)
    if any(text.read.open_row is not None for readings in ranks for text in readings.texts):
        record.limit_open_rows()


def _add_provisional(writer: Writer, name: str, row: pa.RecordBatch | None) -> None:
    if row is not None:
        writer.widening(lambda: writer.transaction.add_provisional(name, as_rows(row)))


def _record_text(writer: Writer, text: TextUpdate) -> None:
    (writer.transaction.retract if text.retracts else writer.transaction.confirm)(text.read.id)
    _add_provisional(writer, text.read.id, text.open_row)
    writer.record.put_file(text.read)
    writer.record.set_half_line(text.read.id, text.half_line)


def _record_repair(writer: Writer, repair: LineRepair, name: str) -> None:
    """Adds the repaired row.

    Every rank has it, so it goes in as a provisional row, and not as a share of the ranks' rows.
    """
    _add_provisional(writer, name, repair.row)
    writer.transaction.confirm(name)
    if repair.replaces:
        writer.record.retract_open_row(repair.replaces)


def _require_different_files(ranks: Sequence[RecordUpdates]) -> None:
    """Refuses a file that two ranks were given. Ranks with files of their own do not see each other's until here."""
    readers: dict[object, int] = {}
    for rank, readings in enumerate(ranks):
        texts = [(key, text.read.path) for text in readings.texts for key in (text.read.id, text.read.end)]
        for key, path in [*texts, *readings.binaries.items()]:
            if readers.setdefault(key, rank) != rank:
                raise InputError(
                    f"Ranks {readers[key]} and {rank} were both given the rows of {path}. Give each rank its own files."
                )
