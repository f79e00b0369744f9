import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices, device_names, engine_settings
from orefold._cube import loading, lookup_tables
from orefold._cube.completion import completed
from orefold._cube.distributed import CubeDeclaration
from orefold._cube.parameters import parameters_of
from orefold._cube.querying import Querying, Request
from orefold._cube.scripts import queries_in
from orefold._cube.summary import as_html
from orefold._cube.writer import Writer, writing
from orefold._data.paths import PathLike
from orefold._data.scan import in_time_zone
from orefold._errors import InputError, InputTypeError
from orefold._record.record import FileCache, Record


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


def _queries(queries: Any) -> list[str]:
    if not isinstance(queries, str | os.PathLike):
        return [] if queries is None else _names(queries, "queries")
    if not Path(queries).exists():
        raise InputError(f"queries must be a list of strings or a file's path, and there is no file {queries!s:.60}.")
    return queries_in(Path(queries))


def _folder(path: Any) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputTypeError(f"The path of a cube must be a string or a path, not {path!r}.")
    folder = os.fsencode(path)
    if not folder or b"\0" in folder:
        raise InputError(f"{path!r} cannot be the path of a cube.")
    return folder


def declaration(dimensions: Any, measures: Any, rollups: Any, device: Any) -> CubeDeclaration:
    return CubeDeclaration(
        _names(dimensions, "dimensions"), _names(measures, "measures"), _rollups(rollups), device_names(device)
    )


class Cube:
    """A cube holds aggregates for every combination of dimensions that occurs in some rows, and is queried in SQL.

    Make one with `Cube.build` or `Cube.open`. Threads may use one cube at the same time, and processes one folder. A
    change that fails or is interrupted leaves the cube as it was.

    Each method that computes takes `device`. By default, it is the one that the cube was built or opened with.
    """

    _cube: _core.Cube
    _device: str
    _files: FileCache
    _queries: Querying

    def __init__(self) -> None:
        raise InputTypeError("Make a cube with Cube.build or Cube.open.")

    @classmethod
    def _wrap(cls, cube: _core.Cube, device: str) -> Self:
        self = cls.__new__(cls)
        self._cube = cube
        self._device = device
        self._files = FileCache()
        self._queries = Querying(cube)
        return self

    @classmethod
    @collective
    def build(
        cls,
        data: Any,
        dimensions: Sequence[str] = (),
        measures: Sequence[str] = (),
        path: PathLike | None = None,
        rollups: Literal["auto"] | Sequence[Sequence[str]] | None = "auto",
        device: Devices = "auto",
        *,
        queries: Sequence[str] | PathLike | None = None,
        tables: Mapping[str, Any] | None = None,
        timezone: str | None = None,
    ) -> Self:
        """Aggregate rows into a new cube.

        Parameters
        ----------
        data : table, stream, dict of columns, matrix, path or `scan`
            Columns that are CUDA arrays are read in place. The cube records files by their content, and how the first
            was read.
        dimensions : list of str
            Queries can group and filter by these columns. `"ts:hour"` truncates a time to a grain.
        measures : list of str
            `"bytes"` keeps count, sum, min, max and avg. An aggregate in SQL keeps what it needs, such as
            `"median(ms)"`, `"sum(price * quantity)"` or `"count(*) FILTER (WHERE ms > 100)"`. `count(*)` is always
            kept.
        path : path, optional
            Keep the cube in this folder, which must be new or empty. By default it is in memory.
        rollups : "auto", None or list of lists of str, default="auto"
            Aggregate to these sets of dimensions in advance. They change the speed of queries, and never a result.
        device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
            With a list of GPUs, each aggregates a share of the rows.
        queries : list of str or path, optional
            The cube gets the dimensions, measures and roll-ups that answer these queries, also with other constants.
            In a file, each ends in a semicolon. Any `dimensions` are added to every cuboid.
        tables : dict, optional
            Keep these lookup tables with the cube, as `add_table` does. The queries may join them.
        timezone : str, optional
            Times that name an instant get the calendar of this zone, such as `"Europe/Oslo"`, in grains and in queries.
            The default is a column's own zone, or else UTC.
        """
        declared = declaration(dimensions, measures, rollups, device)
        lookups = {name: lookup_tables.read_table(name, table) for name, table in lookup_tables.checked(tables).items()}
        data, declared, _ = completed(in_time_zone(data, timezone), declared, _queries(queries), lookups)
        with cls._building(data, declared, path, lookups) as writer:
            return cls._wrap(writer.transaction.commit(), writer.device)

    @staticmethod
    @contextmanager
    def _building(data: Any, declared: CubeDeclaration, path: Any, tables: Mapping[str, pa.Table]) -> Iterator[Writer]:
        """Yields the writer of a new cube, whose transaction already holds the rows and the lookup tables."""
        stored = {name: lookup_tables.to_bytes(name, table) for name, table in tables.items()}
        with writing(b"" if path is None else _folder(path), FileCache(), declared.device) as writer:
            loading.build(writer, data, declared)
            for name, table in stored.items():
                writer.transaction.set_table(name, table)
            yield writer

    @classmethod
    def open(cls, path: PathLike, device: Devices = "auto") -> Self:
        """Open a cube's folder. Each later call sees all that any process has appended before it."""
        self = cls._wrap(_core.Cube.open(_folder(path)), device_names(device))
        self._record().expressions()  # This refuses saved expressions that are not valid.
        return self

    @collective
    def append(self, data: Any, batch_id: str | None = None, *, device: Devices | None = None) -> bool:
        """Add rows, all or none. In a folder, they survive a crash once this returns.

        Of a file that the cube has read, under any name, only the rows that it has gained are added. A new `batch_id`
        adds all of it again. Text is read as the cube's first file was, unless `scan` is given other options.

        It returns `False`, and changes nothing, if `batch_id` was appended before or no file has anything new. It waits
        while another writer is at work.
        """
        batch_id = None if batch_id is None else _text(batch_id, "batch_id")
        with self._writing(device) as writer:
            if is_appended := loading.append(writer, data, batch_id):
                writer.transaction.commit()
            return is_appended

    def sql(
        self,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        device: Devices | None = None,
    ) -> pa.Table:
        """Return what a SELECT in DuckDB's SQL would give on the raw rows, as the table `facts`.

        If the cube does not keep enough for that, the error says what to declare.

        Parameters
        ----------
        params : list or dict, optional
            These are the values of `?` or `$1`, or those of `$name`.
        tables : dict, optional
            The query may read these lookup tables by their names. Each is any data, and hides a kept one of its name.
        """
        request = Request(_text(query, "The query"), parameters_of(params), lookup_tables.checked(tables))
        return self._queries.answer(request, self._device_or(device), sys.maxsize)

    def _sql(self, query: str, max_bytes: int, params: Any = None) -> pa.Table:
        return self._queries.answer(
            Request(_text(query, "The query"), parameters_of(params), {}), self._device, max_bytes
        )

    def _served_as(self, table: str) -> Querying:
        return Querying(self._cube, table)

    def explain(
        self,
        query: str,
        params: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
    ) -> str:
        """Say which roll-ups the query would read, and how many cells."""
        return self._queries.explain(
            Request(_text(query, "The query"), parameters_of(params), lookup_tables.checked(tables))
        )

    @collective
    def add_table(self, name: str, data: Any) -> None:
        """Keep a copy of some data as a lookup table for queries to join, in place of any of that name."""
        self._set_table(
            name, lookup_tables.to_bytes(name, lookup_tables.read_table(lookup_tables.check_name(name), data))
        )

    @collective
    def drop_table(self, name: str) -> None:
        """Remove a lookup table."""
        self._set_table(lookup_tables.check_name(name), None)

    def _set_table(self, name: str, stored: bytes | None) -> None:
        with self._writing() as writer:
            kept = self._cube.snapshot().table_names()
            alike = [other for other in kept if other.lower() == name.lower()]
            if stored is None and not alike:
                raise InputError(f"The cube has no table {name!r}.{_core.suggestion(name, kept)}")
            for other in alike:
                writer.transaction.set_table(other, None)
            writer.transaction.set_table(name, stored)
            writer.transaction.commit()

    def info(self) -> dict[str, Any]:
        """Return the numbers of rows, cells, bytes and segments, with the dimensions, measures and roll-ups.

        `bases` are the cuboids that are made from the rows, `pairs` the columns whose covariance is kept, and `tables`
        the lookup tables. `where` and `derive` are applied to each append. `bad_lines` counts the lines that following
        has set aside, and `losses` has the latest notes of missing rows.
        """
        with engine_settings("cpu") as settings:
            record = self._record()
            saved = record.expressions()
            own = {"tables": self._cube.snapshot().table_names(), "where": list(saved.where), "derive": saved.derive}
            return self._cube.info(settings) | record.losses() | own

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

    def verify(self) -> None:
        """Read and check every file, and raise a `FormatError` that names each damaged one.

        `orefold cube verify` also checks a cube that does not open, and salvages what is sound.
        """
        with engine_settings("cpu") as settings:
            _core.verify_cube(self._cube, settings)

    def __repr__(self) -> str:
        return f"<Cube of {', '.join(self._column_names())}>"

    def _repr_html_(self) -> str:
        return as_html(self.info())

    def _column_names(self) -> list[str]:
        return [field.name for field in self._cube.fields()]

    def _record(self) -> Record:
        return Record(self._cube)

    def _writing(self, device: Devices | None = None) -> AbstractContextManager[Writer]:
        return writing(self._cube, self._files, self._device_or(device))

    def _device_or(self, device: Devices | None) -> str:
        return self._device if device is None else device_names(device)
