import dataclasses
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from orefold import _core
from orefold._errors import InputError, InputTypeError
from orefold._launchers import require_matching_launcher
from orefold._progress import Report, progress_bar
from orefold._threads import default_threads

Devices = str | Sequence[str]

_MAX_THREADS = 4096
_MAX_BYTES = 2**62
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def _warn_unless_guess(text: str, is_guess: bool) -> None:
    if not is_guess:
        warnings.warn(text, stacklevel=1)  # It is about a file, and may come from any thread.


@dataclasses.dataclass(frozen=True)
class Settings:
    """These are the settings in force for the current context, which `config` changes."""

    threads: int = 0  # Zero, here and in memory_limit, leaves the choice to the engine.
    memory_limit: int = 0
    technique: str = "auto"
    progress: bool = False
    scatter_seed: int | None = None  # Tests set it to run on shards that behave like an unreliable cluster.
    ranks: _core.Ranks | None = None  # It may also be a lone process that has a share of its host.
    watch: Callable[..., None] | None = None  # It is called in place of a progress bar, and may raise to cancel a call.
    # It gets a note of what a reader left out or, if its second argument is true, merely guessed.
    tell: Callable[[str, bool], None] = _warn_unless_guess

    def thread_count(self) -> int:
        return self.threads or default_threads(self.ranks)

    def host_memory(self) -> int:
        return self.memory_limit or _core.default_memory_limit(self.ranks)

    def require_memory(self, size: int, purpose: str) -> None:
        _core.require_memory(self.host_memory(), size, purpose)


_settings = ContextVar("orefold_settings", default=Settings())  # noqa: B039 (frozen)


def current_settings() -> Settings:
    return _settings.get()


@contextmanager
def changed_settings(**changes: Any) -> Iterator[None]:
    token = _settings.set(dataclasses.replace(current_settings(), **changes))
    try:
        yield
    finally:
        _settings.reset(token)


def without_notes() -> AbstractContextManager[None]:
    """Silences notes, for files that are read again after their notes were given."""
    return changed_settings(tell=lambda _text, _is_guess: None)


def device_names(device: Any) -> str:
    """Returns the devices as the comma-separated names that the engine takes."""
    names = device if isinstance(device, list | tuple) else [device]
    if not all(isinstance(name, str) and name.isascii() for name in names):
        raise InputTypeError(f"device must be 'auto', 'cpu', 'cuda', 'cuda:N' or a list of GPUs, not {device!r}.")
    if not names:
        raise InputError("The list of devices is empty.")
    return ",".join(names)


def core_settings(device: Devices, report: Report | None, on_plan: Callable[[str], None] | None) -> _core.Settings:
    """Returns the current settings in the engine's form, with the functions that it reports to."""
    settings = current_settings()
    threads, limit = settings.thread_count(), settings.memory_limit
    return _core.Settings(device_names(device), threads, limit, settings.technique, report, on_plan, settings.ranks)


@contextmanager
def engine_settings(device: Devices, on_plan: Callable[[str], None] | None = None) -> Iterator[_core.Settings]:
    """Yields the engine's settings for one call. With `on_plan`, its progress is shown too."""
    settings = current_settings()
    with progress_bar(settings.progress or on_plan is not None) as report:
        yield core_settings(device, settings.watch or report, on_plan)


def config(
    *,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    technique: str | None = None,
    progress: bool | None = None,
    comm: Any = None,
) -> AbstractContextManager[None]:
    """Set how calls run inside a `with` block, for this Python thread only. Only `comm` changes a result.

    Parameters
    ----------
    threads : int, optional
        Use this many CPU threads. The default is as many as this process or its container may use, and at most
        `OMP_NUM_THREADS`.
    memory_limit : int or str, optional
        Orefold may allocate this many bytes on each device, such as `"2GB"` or `"512MiB"`. The default is 80% of what
        the machine or container allows, and of a GPU's free memory.
    technique : str, optional
        This says how CPU threads share a reduction object: `"replication"`, `"full_locking"`, `"optimized_locking"`,
        `"fixed_locking"`, `"cache_sensitive_locking"` or `"atomic"`. The default, `"auto"`, chooses for each group of
        elements; an estimator's `verbose=1` prints the choices and their reasons.
    progress : bool, optional
        Show a progress bar on standard error. It is off by default.
    comm : mpi4py communicator, optional
        Each of its ranks passes its own rows, and gets the result for the rows of all. They must all enter the block
        and make the same calls. If a call fails on one, it raises on all. The ranks of a host divide its threads,
        memory and GPUs by default.
    """
    changes: dict[str, Any] = {}
    if threads is not None:
        if not isinstance(threads, Integral) or not 1 <= threads <= _MAX_THREADS:
            raise InputError(f"threads must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}.")
        changes["threads"] = int(threads)
    if memory_limit is not None:
        changes["memory_limit"] = _parse_size(memory_limit)
    if technique is not None:
        _core.check_technique(str(technique))
        changes["technique"] = str(technique)
    if progress is not None:
        changes["progress"] = bool(progress)
    return changed_settings(**changes) if comm is None else _on_ranks(comm, changes)


@contextmanager
def _on_ranks(comm: Any, changes: dict[str, Any]) -> Iterator[None]:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise InputTypeError(f"comm must be an intracommunicator of mpi4py, such as MPI.COMM_WORLD, not {comm!r}.")
    if comm != mpi.COMM_SELF:
        require_matching_launcher(mpi)
    own = comm.Dup()  # The duplicate keeps the caller's messages from being taken for ours.
    own.Set_errhandler(mpi.ERRORS_ARE_FATAL)  # Ranks cannot agree on the loss of a message.
    try:
        with changed_settings(ranks=_core.Ranks.join(own), **changes):
            yield
    finally:
        own.Free()


def _parse_size(size: int | str) -> int:
    amount = 0.0
    if not isinstance(size, str):
        amount = size
    elif match := _SIZE.fullmatch(size):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        amount = float(number) * (1024 if binary else 1000) ** power
    if not amount >= 1:
        raise InputError(f"memory_limit must be a positive size such as '2GB' or '512MiB', not {size!r}.")
    return int(min(amount, _MAX_BYTES))
