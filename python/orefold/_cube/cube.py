import functools
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import pyarrow as pa

from orefold import _core
from orefold._cluster.choice import parts_of
from orefold._cluster.cubes import Declared, partial_to_append
from orefold._cluster.mpi import collective
from orefold._config import Devices, changed_settings, device_names, engine_settings
from orefold._cube.rows import Rows, Table, typing_of_new_cube
from orefold._data.scan import PathLike
from orefold._data.sources import Typing
from orefold._errors import InputError, InputTypeError
from orefold._text.types import type_named


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise InputTypeError(f"{what} must be a string, not {value!r}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{what} is not valid Unicode: {error.reason}, at position {error.start}.") from None
    return value


def _names(names: Any, what: str) -> list[str]:
    if isinstance(names, str) or not hasattr(names, "__iter__"):
        raise InputTypeError(f"{what} must be a list of strings, not {names!r}.")
    return [_text(name, f"Each of {what}") for name in names]


def _rollups(rollups: Any) -> list[list[str]] | None:
    if rollups is None:
        return []
    if isinstance(rollups, str) and rollups == "auto":
        return None
    if isinstance(rollups, str) or not hasattr(rollups, "__iter__"):
        raise InputError(f"rollups must be 'auto', None or lists of dimensions, not {rollups!r}.")
    return [_names(rollup, "each roll-up's dimensions") for rollup in rollups]


def _folder(path: Any) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputTypeError(f"The path of a cube must be a string or a path, not {path!r}.")
    folder = os.fsencode(path)
    if not folder or b"\0" in folder:
        raise InputError(f"{path!r} cannot be the path of a cube.")
    return folder


class Cube:
    """Aggregates for every combination of dimensions that occurs in some rows, queried in SQL.

    Make one with `Cube.build` or `Cube.open`. Threads may use one cube at the same time, and processes one folder. A
    change that fails or is interrupted leaves the cube as it was.

    Each method that computes takes `device`. By default, it is the one that the cube was built or opened with.
    """

    _cube: _core.Cube
    _device: str

    def __init__(self) -> None:
        raise InputTypeError("Make a cube with Cube.build or Cube.open.")

    @classmethod
    def _wrap(cls, cube: _core.Cube, device: str) -> Self:
        self = cls.__new__(cls)
        self._cube = cube
        self._device = device
        return self

    @classmethod
    @collective
    def build(
        cls,
        data: Any,
        dimensions: Sequence[str],
        measures: Sequence[str] = (),
        path: PathLike | None = None,
        rollups: Literal["auto"] | Sequence[Sequence[str]] | None = "auto",
        device: Devices = "auto",
    ) -> Self:
        """Aggregate rows into a new cube.

        Parameters
        ----------
        data : table, stream, dict of columns, matrix, path or `scan`
            Columns that are CUDA arrays are read in place.
        dimensions : list of str
            The columns to group and filter by. `"ts:hour"` truncates a time to a grain.
        measures : list of str
            `"bytes"` keeps count, sum, min, max and avg. `"stddev(ms)"` or `"count(distinct user)"` keeps what that
            aggregate needs. `count(*)` is always kept.
        path : path, optional
            A new or empty folder to keep the cube in. By default it is in memory.
        rollups : "auto", None or list of lists of str, default="auto"
            The sets of dimensions to aggregate to in advance. They change the speed of queries, and never a result.
        device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
            With a list of GPUs, each aggregates a share of the rows.
        """
        dimensions, measures = _names(dimensions, "dimensions"), _names(measures, "measures")
        chosen, folder = _rollups(rollups), b"" if path is None else _folder(path)
        device = device_names(device)
        with engine_settings(device) as settings:
            if parts := parts_of(data):
                declared = Declared(dimensions, measures, chosen, device)
                return cls._wrap(_core.Cube.build_from(lambda: declared.partial_of(parts), folder, settings), device)

            def aggregate(rows: Rows) -> _core.Cube:
                return _core.Cube.build(rows, dimensions, measures, chosen, folder, settings)

            table = Table(data)
            return cls._wrap(
                table.feed(*typing_of_new_cube(dimensions, measures, table.columns), device, aggregate), device
            )

    @classmethod
    def open(cls, path: PathLike, device: Devices = "auto") -> Self:
        """Open a cube's folder. Each later call sees all that any process has appended before it."""
        return cls._wrap(_core.Cube.open(_folder(path)), device_names(device))

    @collective
    def append(self, data: Any, batch_id: str | None = None, *, device: Devices | None = None) -> bool:
        """Add rows, all or none. In a folder, they survive a crash once this returns.

        Returns `False`, and changes nothing, if `batch_id` was appended before. It waits while another writer is at
        work.
        """
        batch_id = None if batch_id is None else _text(batch_id, "batch_id")
        names, typing = self._columns_and_typing()
        device = self._device_or(device)
        with engine_settings(device) as settings:
            if parts := parts_of(data):
                aggregate = functools.partial(partial_to_append, parts, names, typing, device)
                return self._cube.append_from(aggregate, batch_id, settings)

            def add(rows: Rows) -> bool:
                return self._cube.append(rows, batch_id, settings)

            return bool(Table(data).feed(names, typing, device, add))

    def sql(self, query: str, *, device: Devices | None = None) -> pa.Table:
        """What the query would give on the raw rows, as the table `facts`."""
        with engine_settings(self._device_or(device)) as settings:
            result = self._cube.sql(_text(query, "The query"), settings)
        return pa.RecordBatchReader.from_stream(result).read_all()

    def explain(self, query: str) -> str:
        """Which roll-ups the query would read, and how many cells."""
        return self._cube.explain(_text(query, "The query"))

    def info(self) -> dict[str, Any]:
        """The numbers of rows, cells, bytes and segments, with the dimensions, measures and roll-ups."""
        with engine_settings("cpu") as settings:
            return self._cube.info(settings)

    def save(self, path: PathLike) -> None:
        """Write a copy to a folder that is new, is empty, or holds a cube to replace. Later appends do not reach it."""
        with engine_settings("cpu") as settings:
            self._cube.save(_folder(path), settings)

    def drop(self, condition: str, *, device: Devices | None = None) -> int:
        """Remove the rows for which an SQL condition on dimensions is true, and return their number."""
        with engine_settings(self._device_or(device)) as settings:
            return self._cube.drop(_text(condition, "The condition"), settings)

    def compact(self, *, device: Devices | None = None) -> None:
        """Merge all segments into one, which makes the cube smaller and its queries faster."""
        with engine_settings(self._device_or(device)) as settings:
            self._cube.compact(settings)

    def __repr__(self) -> str:
        return f"<Cube of {', '.join(field.name for field in self._cube.fields())}>"

    def _columns_and_typing(self) -> tuple[list[str], Typing]:
        """How rows to append are read."""
        fields = self._cube.fields()
        typing = Typing(
            stated={field.name: type_named(field.type) for field in fields if not field.has_grain},
            quantities={field.name for field in fields if not field.has_members},
            guessed={field.name: type_named(field.type) for field in fields if field.has_grain},  # Finer times fit too.
        )
        return [field.name for field in fields], typing

    def _bookmarks(self) -> dict[str, str]:
        return self._cube.bookmarks()

    def _advance(self, batch: pa.RecordBatch | None, bookmark: str, before: str, after: str) -> bool:
        """Append, and move a bookmark in the same commit. Gives `False`, and does neither, if it is not at `before`."""
        if batch is None:
            batch = pa.record_batch({field.name: pa.nulls(0) for field in self._cube.fields()})
        with changed_settings(ranks=None), engine_settings(self._device) as settings:  # No other rank takes part.
            return self._cube.advance((batch.schema, iter([batch])), bookmark, before, after, settings)

    def _device_or(self, device: Devices | None) -> str:
        return self._device if device is None else device_names(device)
