"""This module aggregates each part of a cube's rows where it lies, with its own dictionaries, and merges the cells."""

import dataclasses
import functools
from typing import Any

import pyarrow as pa

from orefold import _core
from orefold._cluster.parts import Part, Parts
from orefold._config import engine_settings
from orefold._cube.rows import InputTable, hints_of_new_cube
from orefold._errors import TypeMismatch
from orefold._sources.base import RereadRequired, TypeHints, common_type
from orefold._text.types import common_guesses

_Guesses = dict[str, pa.DataType]


def _table_of(part: Part) -> InputTable:
    return part.cached("table", lambda: InputTable(part.data))


def _merge(*partials: bytes) -> bytes:
    with engine_settings("cpu") as settings:
        return _core.merge_partials(list(partials), settings)


@dataclasses.dataclass(frozen=True)
class CubeDeclaration:
    """A declaration describes a new cube, whose columns must have the same types in all parts."""

    dimensions: list[str]
    measures: list[str]
    rollups: list[list[str]] | None
    device: str
    cuboids: list[list[str]] = dataclasses.field(default_factory=list)
    guessed: _Guesses = dataclasses.field(default_factory=dict)
    types: list[pa.DataType] | None = None

    def for_engine(self) -> tuple[list[str], list[str], list[list[str]] | None, list[list[str]]]:
        return self.dimensions, self.measures, self.rollups, self.cuboids

    def partial_of(self, parts: Parts) -> bytes:
        plan = self
        while True:
            names, kinds, guesses = zip(*parts.each(plan._describe), strict=True)
            if _are_alike(guesses):
                plan = dataclasses.replace(plan, types=_common_types(names[0], kinds))
                guesses = tuple(parts.each(plan._guesses_after))
                if all(guessed is None for guessed in guesses):
                    return parts.merged(plan._partial, _merge)
            plan = dataclasses.replace(plan, guessed=common_guesses(filter(None, guesses)))

    def hints(self, table: InputTable) -> tuple[list[str], TypeHints]:
        names, hints = hints_of_new_cube(self.dimensions, self.measures, table.columns)
        return names, dataclasses.replace(hints, guessed=dict(self.guessed))

    def _describe(self, part: Part) -> tuple[list[str], tuple[list[pa.DataType], bool] | None, _Guesses]:
        """Returns the columns, their types and whether there may be rows, and the guesses among those types."""
        names, hints = self.hints(_table_of(part))
        stream = _table_of(part).stream(names, hints, self.device)
        return names, None if stream is None else (stream.types, stream.rows != 0), hints.guessed

    def _attempt(self, part: Part) -> bytes | _Guesses:
        """Returns the part's partial cube, or wider type guesses if the current ones proved too narrow."""

        def aggregate() -> bytes | _Guesses:
            names, hints = self.hints(_table_of(part))
            rows = _table_of(part).rows(names, hints, self.device, self.types)
            try:
                with engine_settings(self.device) as settings:
                    return _core.declared_partial(self.for_engine(), rows, settings)
            except RereadRequired:
                return hints.guessed

        return part.cached("partial", aggregate, (tuple(self.types or ()), tuple(self.guessed.items())))

    def _guesses_after(self, part: Part) -> _Guesses | None:
        outcome = self._attempt(part)
        return None if isinstance(outcome, bytes) else outcome

    def _partial(self, part: Part) -> bytes:
        outcome = self._attempt(part)
        assert isinstance(outcome, bytes)
        return outcome


def _are_alike(guesses: tuple[_Guesses, ...]) -> bool:
    common = common_guesses(guesses)
    return all(guessed.items() <= common.items() for guessed in guesses)


def _common_types(names: list[str], kinds: tuple[Any, ...]) -> list[pa.DataType] | None:
    """Returns a type for each column that holds all parts. Parts without rows count only if no part has any."""
    known = list(filter(None, kinds))
    deciding = [types for types, may_have_rows in known if may_have_rows] or [types for types, _ in known]
    if not deciding:
        return None
    return [common_type(name, each, TypeHints()) for name, *each in zip(names, *deciding, strict=True)]


_Mismatch = tuple[str, str, tuple[int, int, str]]


@dataclasses.dataclass(frozen=True)
class _AppendTask:
    """The task aggregates one part's rows in the schema of an existing cube."""

    schema: bytes
    names: list[str]
    hints: TypeHints
    device: str

    def _attempt(self, part: Part) -> bytes | _Mismatch:
        def aggregate() -> bytes | _Mismatch:
            hints = dataclasses.replace(self.hints, guessed=dict(self.hints.guessed))
            table = _table_of(part)
            table.allow_rereading(self.names, hints)
            try:
                with engine_settings(self.device) as settings:
                    partial = functools.partial(_core.partial_in_schema, self.schema)
                    return bytes(table.feed(self.names, hints, self.device, lambda rows: partial(rows, settings)))
            except TypeMismatch as mismatch:
                if mismatch.column in hints.stated and mismatch.column not in hints.widening:
                    raise
                return str(mismatch), mismatch.column, mismatch.given

        return part.cached("partial", aggregate, self.schema)

    def mismatch(self, part: Part) -> _Mismatch | None:
        outcome = self._attempt(part)
        return None if isinstance(outcome, bytes) else outcome

    def partial(self, part: Part) -> bytes:
        outcome = self._attempt(part)
        assert isinstance(outcome, bytes)
        return outcome


def partial_to_append(parts: Parts, names: list[str], hints: TypeHints, device: str, schema: bytes) -> bytes:
    """Aggregates and merges all parts.

    If a guessed type cannot hold a value, every rank raises the same `TypeMismatch`.
    """
    appended = _AppendTask(schema, names, hints, device)
    for mismatch in filter(None, parts.each(appended.mismatch)):
        raise TypeMismatch(*mismatch)
    return parts.merged(appended.partial, _merge)
