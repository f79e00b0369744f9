import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, Self

import pyarrow as pa

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._config import Devices, device_names, engine_settings
from orefold._cube import loading
from orefold._cube.distributed import CubeDeclaration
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


def _folder(path: Any) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputTypeError(f"The path of a cube must be a string or a path, not {path!r}.")
    folder = os.fsencode(path)
    if not folder or b"\0" in folder:
        raise InputError(f"{path!r} cannot be the path of a cube.")
    return folder


class Cube:
    """A cube holds aggregates for every combination of dimensions that occurs in some rows, and is queried in SQL.

    Make one with `Cube.build` or `Cube.open`. Threads may use one cube at the same time, and processes one folder. A
    change that fails or is interrupted leaves the cube as it was.

    Each method that computes takes `device`. By default, it is the one that the cube was built or opened with.
    """

    _cube: _core.Cube
    _device: str
    _files: FileCache

    def __init__(self) -> None:
        raise InputTypeError("Make a cube with Cube.build or Cube.open.")

    @classmethod
    def _wrap(cls, cube: _core.Cube, device: str) -> Self:
        self = cls.__new__(cls)
        self._cube = cube
        self._device = device
        self._files = FileCache()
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
        *,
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
            `"bytes"` keeps count, sum, min, max and avg. `"stddev(ms)"` or `"count(distinct user)"` keeps what that
            aggregate needs. `count(*)` is always kept.
        path : path, optional
            Keep the cube in this folder, which must be new or empty. By default it is in memory.
        rollups : "auto", None or list of lists of str, default="auto"
            Aggregate to these sets of dimensions in advance. They change the speed of queries, and never a result.
        device : {"auto", "cpu", "cuda", "cuda:N"} or list of str, default="auto"
            With a list of GPUs, each aggregates a share of the rows.
        timezone : str, optional
            Times that name an instant get the calendar of this zone, such as `"Europe/Oslo"`, in grains and in queries.
            The default is a column's own zone, or else UTC.
        """
        data = in_time_zone(data, timezone)
        with cls._building(data, dimensions, measures, path, rollups, device) as writer:
            return cls._wrap(writer.transaction.commit(), writer.device)

    @staticmethod
    @contextmanager
    def _building(data: Any, dimensions: Any, measures: Any, path: Any, rollups: Any, device: Any) -> Iterator[Writer]:
        """Yields the writer of a new cube, whose transaction already holds the rows."""
        declared = CubeDeclaration(
            _names(dimensions, "dimensions"), _names(measures, "measures"), _rollups(rollups), device_names(device)
        )
        with writing(b"" if path is None else _folder(path), FileCache(), declared.device) as writer:
            loading.build(writer, data, declared)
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

    def sql(self, query: str, *, device: Devices | None = None) -> pa.Table:
        """Return what the query would give on the raw rows, as the table `facts`."""
        return self._sql(query, sys.maxsize, device)

    def _sql(self, query: str, max_bytes: int, device: Devices | None = None) -> pa.Table:
        with engine_settings(self._device_or(device)) as settings:
            result = self._cube.sql(_text(query, "The query"), settings, max_bytes)
        return pa.RecordBatchReader.from_stream(result).read_all()

    def explain(self, query: str) -> str:
        """Say which roll-ups the query would read, and how many cells."""
        return self._cube.explain(_text(query, "The query"))

    def info(self) -> dict[str, Any]:
        """Return the numbers of rows, cells, bytes and segments, with the dimensions, measures and roll-ups.

        `where` and `derive` are applied to each append. `bad_lines` counts the lines that following has set aside,
        and `losses` has the latest notes of missing rows.
        """
        with engine_settings("cpu") as settings:
            record = self._record()
            saved = record.expressions()
            return self._cube.info(settings) | record.losses() | {"where": list(saved.where), "derive": saved.derive}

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
