"""This code runs on Dask's workers."""

import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from orefold import _core
from orefold._cluster.parts import Part
from orefold._config import Devices, changed_settings, current_settings, engine_settings
from orefold._errors import Error
from orefold._threads import default_threads

_LEAST_SHARE_BYTES = 1 << 25


def _this_worker() -> Any:
    try:
        return sys.modules["distributed"].get_worker() if "distributed" in sys.modules else None
    except ValueError:
        return None


def _stop_if_cancelled(*_progress: Any) -> None:
    """Raises if Dask has cancelled the task. Dask cannot end a task that has begun, and only marks it."""
    if worker := _this_worker():
        task = worker.state.tasks.get(worker.get_current_task())
        if task is None or task.state == "cancelled":
            raise CancelledError


def _warn_the_client(worker: Any, text: str, is_guess: bool) -> None:
    if not is_guess:
        worker.log_event("warn", text)


class WorkerResources(NamedTuple):
    """This describes one worker: its host, its threads and its memory in bytes."""

    on_host: bytes
    threads: int
    memory: int

    @classmethod
    def of(cls, dask_worker: Any) -> "WorkerResources":
        """Takes half of the worker's memory, since the other half is for its partitions."""
        if dask_worker is None:
            return cls(_core.Ranks.own_resources(), default_threads(None), sys.maxsize)
        return cls(
            _core.Ranks.own_resources(),
            dask_worker.state.nthreads,
            (dask_worker.memory_manager.memory_limit or sys.maxsize) // 2,
        )


@dataclasses.dataclass(frozen=True)
class WorkerSettings:
    """These carry the client's settings to a task, with the workers among which each host is divided."""

    workers: Mapping[str, WorkerResources]
    threads: int
    memory_limit: int
    technique: str

    @classmethod
    def among(cls, client: Any) -> "WorkerSettings":
        workers = {} if client is None else dict(sorted(client.run(WorkerResources.of, on_error="ignore").items()))
        settings = current_settings()
        return cls(workers, settings.threads, settings.memory_limit, settings.technique)

    def _share_of(self, address: str, resources: WorkerResources, calls: int = 1) -> _core.Ranks:
        workers = {**self.workers, address: resources}
        hosts, position = [one.on_host for one in workers.values()], list(workers).index(address)
        whole = _core.Ranks.with_allotment(hosts, position, resources.threads, resources.memory)
        if calls == 1:
            return whole
        threads, memory = _core.default_threads(whole), _core.default_memory_limit(whole)
        return _core.Ranks.with_allotment(hosts, position, max(threads // calls, 1), _divided(memory, calls))

    def least_memory(self) -> int:
        shares = (self._share_of(address, resources) for address, resources in self.workers.items())
        return self.memory_limit or min(
            map(_core.default_memory_limit, shares), default=current_settings().host_memory()
        )

    def applied(self, calls: int | None = 1) -> AbstractContextManager[None]:
        """Applies the settings on a worker, for one of `calls` calls that hold memory at once.

        `None` means one call for each of the worker's threads.
        """
        worker = _this_worker()
        resources = WorkerResources.of(worker)
        calls = calls or resources.threads
        return changed_settings(
            ranks=self._share_of(worker.address if worker else "", resources, calls),
            threads=self.threads and max(self.threads // calls, 1),
            memory_limit=_divided(self.memory_limit, calls),
            technique=self.technique,
            progress=False,
            watch=_stop_if_cancelled,
            tell=functools.partial(_warn_the_client, worker) if worker else current_settings().tell,
        )


def _divided(memory: int, calls: int) -> int:
    """Returns one call's share of the memory. Several calls leave half for the passes over all of their rows."""
    return memory if calls == 1 else max(memory // (2 * calls), min(memory, _LEAST_SHARE_BYTES))


@dataclasses.dataclass(frozen=True)
class Task:
    """A task wraps a function and its settings, so that Dask takes them for one value and does not look into them."""

    function: Callable[..., Any]
    worker_settings: WorkerSettings
    calls: int | None = 1

    def run(self, *arguments: Any) -> Any:
        with self.worker_settings.applied(self.calls):
            return self.function(*arguments)


def run(task: Task, *arguments: Any) -> Any:
    return task.run(*arguments)


def run_on_partition(task: Task, number: int | None, *arguments: Any) -> Any:
    """Runs the task. An error counts rows from the partition's start, so it gets the partition's number."""
    try:
        return task.run(*arguments)
    except Error as error:
        if number is None:
            raise
        raise type(error)(f"Partition {number}: {error}") from None


def merge_replies(request: bytes, *replies: bytes) -> bytes:
    with engine_settings("cpu") as settings:
        return _core.merge_replies(request, list(replies), settings)


class Server:
    """A server answers one job's passes on one worker's parts. If Dask moves or recomputes it, it starts afresh."""

    def __init__(self, open_part: Task, metadata: bytes, device: Devices, first_rows: list[int], *parts: Part) -> None:
        self._arguments: tuple[Any, ...] = open_part, metadata, device, first_rows, *parts
        self._server: _core.Server | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, self._arguments

    def answer(self, request: bytes) -> bytes:
        with self._lock:
            self._server = self._server or self._start(*self._arguments)
            return self._server.answer(request)

    @staticmethod
    def _start(open_part: Task, metadata: bytes, device: Devices, first_rows: list[int], *parts: Part) -> _core.Server:
        sources = list(zip(map(open_part.run, parts), first_rows, strict=True))
        with open_part.worker_settings.applied(), engine_settings(device) as settings:
            return _core.Server(sources, metadata, current_settings().host_memory() // 2, settings)
