"""This module runs one transaction on a cube, in which guessed types widen as the rows need."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from orefold import _core
from orefold._config import current_settings, engine_settings
from orefold._cube.rows import CubeRows, hints_for_fields
from orefold._errors import InputError, TypeMismatch
from orefold._record.record import FileCache, WritableRecord
from orefold._sources.base import TypeHints
from orefold._text.types import type_named

Result = TypeVar("Result")


def _type_to_read(field: _core.CubeField) -> pa.DataType:
    """Text is read in UTC, and the cube gives the instants its zone."""
    kind, _, zone = field.type.partition(" ")
    return type_named(f"{kind} UTC" if zone else kind)


def hints_of(fields: Sequence[_core.CubeField], guessed: Sequence[str]) -> TypeHints:
    """Returns the type hints for rows to append. `guessed` names the columns whose types were guessed."""
    typed = [field for field in fields if not (field.is_untyped and field.name in guessed)]
    stated = {field.name: _type_to_read(field) for field in typed if not field.has_grain}
    return dataclasses.replace(
        hints_for_fields(fields),
        stated=stated,
        guessed={field.name: _type_to_read(field) for field in typed if field.has_grain},  # Finer times fit too.
        widening=[name for name in guessed if name in stated],
    )


def as_rows(batch: pa.RecordBatch) -> CubeRows:
    return batch.schema, iter([batch])


class Writer:
    """A writer holds one open transaction on a cube, and the record of files that is committed with it."""

    def __init__(self, transaction: _core.Transaction, cache: FileCache, device: str) -> None:
        self.transaction, self.device = transaction, device
        self.record = WritableRecord(transaction, cache)

    @property
    def names(self) -> list[str]:
        """Returns the columns that the cube reads."""
        return [field.name for field in self.transaction.fields()]

    def hints(self) -> TypeHints:
        return hints_of(self.transaction.fields(), self.record.guessed_types())

    def widening(self, add: Callable[[], Result]) -> Result:
        """Calls `add`, and again whenever a guessed type has had to widen for its rows."""
        tried = set()
        while True:
            try:
                return add()
            except TypeMismatch as mismatch:
                if mismatch.column not in self.record.guessed_types() or (mismatch.column, mismatch.given) in tried:
                    raise
                tried.add((mismatch.column, mismatch.given))
                self._widen(mismatch)

    def _widen(self, mismatch: TypeMismatch) -> None:
        try:
            self.transaction.widen(mismatch.column, mismatch.given)
        except InputError as refusal:
            raise TypeMismatch(f"{mismatch} {refusal}") from None
        kind = next(field.type for field in self.transaction.fields() if field.name == mismatch.column)
        current_settings().tell(f"Column {mismatch.column!r} of the cube is widened to {kind}.", True)


@contextmanager
def writing(target: _core.Cube | bytes, cache: FileCache, device: str) -> Iterator[Writer]:
    """Opens a transaction on a cube, or on the folder of a new one. Nothing changes unless it is committed."""
    with engine_settings(device) as settings:
        if isinstance(target, bytes):
            transaction = _core.Transaction.create(target, settings)
        else:
            transaction = _core.Transaction.begin(target, settings)
        try:
            yield Writer(transaction, cache, device)
        finally:
            transaction.close()
