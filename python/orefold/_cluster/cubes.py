"""A cube's rows in parts. Each is aggregated where it lies, with dictionaries of its own, and the cells are merged."""

import dataclasses
import functools
from typing import Any

import pyarrow as pa

from orefold import _core
from orefold._cluster.parts import Part, Parts
from orefold._config import engine_settings
from orefold._cube.rows import InputTable, typing_of_new_cube
from orefold._data.scan import common_type
from orefold._data.sources import RereadRequired, TypeHints
from orefold._errors import TypeMismatch
from orefold._text.types import common_guesses

_Guesses = dict[str, pa.DataType]


def _table_of(part: Part) -> InputTable:
    return part.cached("table", lambda: InputTable(part.data))


def _merge(*partials: bytes) -> bytes:
    with engine_settings("cpu") as settings:
        return _core.merge_partials(list(partials), settings)


@dataclasses.dataclass(frozen=True)
class CubeDeclaration:
    """A new cube, whose columns must have the same types in all parts."""

    dimensions: list[str]
    measures: list[str]
    rollups: list[list[str]] | None
    device: str
    guessed: _Guesses = dataclasses.field(default_factory=dict)
    types: list[pa.DataType] | None = None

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

    def typing(self, table: InputTable) -> tuple[list[str], TypeHints]:
        names, typing = typing_of_new_cube(self.dimensions, self.measures, table.columns)
        return names, dataclasses.replace(typing, guessed=dict(self.guessed))

    def _describe(self, part: Part) -> tuple[list[str], tuple[list[pa.DataType], bool] | None, _Guesses]:
        """The columns, their types and whether there may be rows, and the guesses among those types."""
        names, typing = self.typing(_table_of(part))
        stream = _table_of(part).stream(names, typing, self.device)
        return names, None if stream is None else (stream.types, stream.rows != 0), typing.guessed

    def _attempt(self, part: Part) -> bytes | _Guesses:
        """The partial, or wider guesses."""

        def aggregate() -> bytes | _Guesses:
            names, typing = self.typing(_table_of(part))
            rows = _table_of(part).rows(names, typing, self.device, self.types)
            try:
                with engine_settings(self.device) as settings:
                    return _core.declared_partial(self.dimensions, self.measures, self.rollups, rows, settings)
            except RereadRequired:
                return typing.guessed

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
    """A part without rows has a say only if all are such."""
    known = list(filter(None, kinds))
    deciding = [types for types, may_have_rows in known if may_have_rows] or [types for types, _ in known]
    if not deciding:
        return None
    return [common_type(name, each, TypeHints()) for name, *each in zip(names, *deciding, strict=True)]


_Mismatch = tuple[str, str, tuple[int, int, bool]]


@dataclasses.dataclass(frozen=True)
class _AppendTask:
    schema: bytes
    names: list[str]
    typing: TypeHints
    device: str

    def _attempt(self, part: Part) -> bytes | _Mismatch:
        def aggregate() -> bytes | _Mismatch:
            typing = dataclasses.replace(self.typing, guessed=dict(self.typing.guessed))
            table = _table_of(part)
            table.allow_rereading(self.names, typing)
            try:
                with engine_settings(self.device) as settings:
                    partial = functools.partial(_core.partial_in_schema, self.schema)
                    return bytes(table.feed(self.names, typing, self.device, lambda rows: partial(rows, settings)))
            except TypeMismatch as mismatch:
                if mismatch.column in typing.stated and mismatch.column not in typing.widening:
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


def partial_to_append(parts: Parts, names: list[str], typing: TypeHints, device: str, schema: bytes) -> bytes:
    """If a part has a value that a guessed type cannot hold, every rank raises the same `TypeMismatch`."""
    appended = _AppendTask(schema, names, typing, device)
    for mismatch in filter(None, parts.each(appended.mismatch)):
        raise TypeMismatch(*mismatch)
    return parts.merged(appended.partial, _merge)
