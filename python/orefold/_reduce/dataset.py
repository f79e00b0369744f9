"""A dataset keeps the engine open on some rows, from one reduction to the next."""

import sys
import threading
from contextlib import ExitStack
from numbers import Real
from typing import Any, Self

from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.mpi import all_gather, collective, several_ranks
from orefold._cluster.rows import read_rows
from orefold._config import Devices, changed_settings, core_settings, current_settings, device_names
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.selection import rows_of_the_input
from orefold._errors import InputError
from orefold._progress import Report, progress_bar
from orefold._reduce.arguments import Arguments


class _Listener:
    """The engine reports to this for as long as it is open, and this passes reports on to the current call."""

    report: Report | None = None
    is_verbose = False

    def on_progress(self, stage: str, done: float, total: int) -> None:
        if self.report is not None:
            self.report(stage, done, total)

    def on_plan(self, plan: str) -> None:
        if self.is_verbose:
            print(plan, file=sys.stderr)


def _with_columns(source: Any) -> Any:
    """Makes a vector a table of one column."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], Real):
        return [[value] for value in source]
    if getattr(source, "ndim", None) != 1 or getattr(getattr(source, "dtype", None), "names", None):
        return source
    return source.to_frame() if hasattr(source, "to_frame") else source[:, None]


class Dataset:
    """These are rows for `reduce`, with what makes later passes over them faster. `dataset` makes one."""

    def __init__(self, source: Any, device: Devices) -> None:
        device_names(device)
        self._source, self._device, self._ranks = _with_columns(source), device, several_ranks()
        self._rows: Rows | None = self._read()
        self._columns, self._names = self._rows.columns, tuple(self._rows.names or ())
        self._job: _core.OpenJob | None = None
        self._job_settings: tuple[object, ...] | None = None
        self._link = ExitStack()
        self._listener = _Listener()
        self._lock = threading.RLock()

    @property
    def n_columns(self) -> int:
        """A row has this many values."""
        return self._columns

    @property
    def columns(self) -> list[str] | None:
        """These are the names of a table's columns, in the order of a row. An array has none."""
        return list(self._names) or None

    def close(self) -> None:
        """Free the GPU's copy, a file's cache and the workers' parts now. No reduction can follow."""
        with self._lock:
            self._close_job()
            self._source = self._rows = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<orefold dataset of {self._columns} columns, device={self._device!r}>"

    def _read(self) -> Rows:
        return read_rows(self._source, expected=ExpectedColumns(takes_ids=True))

    def _close_job(self) -> None:
        self._job = self._job_settings = None
        self._link.close()

    def _open_job(self, rows: Rows) -> _core.OpenJob:
        """Returns the open job, or a new one if `config` has changed the settings since."""
        now = current_settings()
        wanted = now.threads, now.memory_limit, now.technique, now.scatter_seed
        is_open = self._job is not None and wanted == self._job_settings
        if self._ranks is not None:  # They open their jobs together, and a failure may have closed only some.
            is_open = all(all_gather(is_open))
        if self._job is None or not is_open:
            self._close_job()
            link = self._link.enter_context(rows.distributed.link(self._device, None)) if rows.distributed else None
            settings = core_settings(self._device, self._listener.on_progress, self._listener.on_plan)
            self._job = _core.OpenJob(_core.Job(rows.source(self._device), settings, now.scatter_seed, link))
            self._job_settings = wanted
        return self._job

    def _recover(self) -> None:
        """Closes a distributed job after a failure. Dask has then cancelled its parts, so they are read again."""
        if self._rows is not None and self._rows.distributed is not None:
            self._close_job()
            self._rows = None if self._rows.distributed.is_remote else self._rows

    def _fold(self, code: str, arguments: Arguments, verbose: bool) -> list[NDArray[Any]]:
        """Runs compiled code over the rows, and returns a flat array for each group."""
        settings = current_settings()
        if settings.progress and settings.watch is None:
            with progress_bar(True) as report, changed_settings(watch=report):
                return self._fold(code, arguments, verbose)
        if several_ranks() is not self._ranks:
            raise InputError("A dataset must be made and used within the same block of of.config(comm=...).")
        with self._lock:
            if self._source is None:
                raise InputError("The dataset is closed.")
            self._listener.report, self._listener.is_verbose = settings.watch, verbose
            rows = self._rows = self._rows or self._read()
            try:
                return self._open_job(rows).reduce(code, arguments.for_engine, arguments.shapes)
            except BaseException:
                self._recover()
                with rows_of_the_input(rows.origin, counts_all_pieces=True):
                    raise
            finally:
                rows.require_intact()


@collective
def dataset(source: Any, device: Devices = "auto") -> Dataset:
    """Open rows for several calls of `reduce`, which then share the GPU's copy and a file's cache.

    Parameters
    ----------
    source : array, table, path, scan or Dask collection
        Every column must hold numbers; `scan` chooses and derives columns. The rows must not change while in use.
    device : str or list of str, default="auto"
        This is `"cpu"`, `"cuda"`, `"cuda:N"` or a list of GPUs. Under `"auto"`, functions run where the rows are.

    Returns
    -------
    dataset
        It has `columns` and `n_columns`. `close()`, or the end of a `with` block, frees what it keeps.
    """
    if isinstance(source, Dataset):
        raise InputError("This is a dataset already. Pass it to of.reduce as it is.")
    return Dataset(source, device)
