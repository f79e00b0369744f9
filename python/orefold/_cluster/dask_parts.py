"""This module runs passes on Dask's workers. The drivers run on the client, and a pass is a task for each worker."""

import collections
import functools
import itertools
import math
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import dask

from orefold import _core
from orefold._cluster.dask_partitions import aligned
from orefold._cluster.dask_workers import Server, Task, WorkerSettings, merge_replies, run, run_on_partition
from orefold._cluster.parts import Part, PartLayout, Parts
from orefold._config import Devices
from orefold._data.file_scan import Scan
from orefold._errors import InputError

Result = TypeVar("Result")

_FAN_IN = 4
_LONG_REQUEST_BYTES = 256 * 1024


def current_client() -> Any:
    """Returns the Dask client, or `None` if Dask has only its local schedulers."""
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None


def delayed_parts(data: Any, y: Any = None, weights: Any = None) -> list[Any]:
    return list(map(dask.delayed(Part, pure=False), *aligned(data, y=y, sample_weight=weights)))


def _same(value: Result) -> Result:
    return value


def _joined_part(join: Callable[..., Any], *pieces: Any) -> Part:
    return Part(join(*pieces))


class DaskParts(Parts):
    """These parts lie on Dask's workers. Without a client, they are in this process, and a future is just its value."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._worker_settings = WorkerSettings.among(client)
        self._parts: list[Any] = []
        self._owners: list[str | None] = []
        self._are_numbered = True

    @classmethod
    def of(cls, data: Any, y: Any, weights: Any) -> Self:
        if not isinstance(data, Scan):
            return cls.computed(delayed_parts(data, y, weights))
        self = cls(current_client())
        self._divide(data, y, weights)
        return self

    @classmethod
    def computed(cls, delayed: list[Any]) -> Self:
        """Computes delayed parts, which stay on the workers."""
        self = cls(current_client())
        if self._client is None:
            self._parts = list(dask.compute(*delayed))
            self._owners = [None] * len(self._parts)
        else:
            self._settle(self._client.compute(delayed))
        return self

    def _divide(self, scan: Scan, y: Any, weights: Any) -> None:
        self._owners, self._are_numbered = list(self._worker_settings.workers), False
        if not self._owners:
            raise InputError("The Dask scheduler has no workers that can import Orefold.")
        for number, owner in enumerate(self._owners):
            self._parts.append(self._submit(owner, Part, scan._piece(number, len(self._owners)), y, weights))

    def _settle(self, parts: list[Any]) -> None:
        """Assigns each part to a worker. It stays where Dask has put it, unless that worker has more than its share."""
        self._parts = parts
        self._gather(self._client.map(id, parts, pure=False))
        # An adaptive cluster has only now started its workers.
        self._worker_settings = WorkerSettings.among(self._client)
        holders = self._client.who_has(parts)
        loads = collections.Counter[str | None](dict.fromkeys(self._worker_settings.workers, 0))
        most = math.ceil(len(parts) / max(len(loads), 1))
        for number, part in enumerate(parts):
            owner = next(iter(holders.get(part.key, ())), None)
            if loads[owner] >= most:
                owner = min(loads, key=loads.__getitem__)
                parts[number] = self._submit(owner, _same, part)
            loads[owner] += 1
            self._owners.append(owner)

    def _submit(self, owner: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
        """Submits a task to that worker.

        If the worker is lost, Dask takes another, and computes the arguments again.
        """
        if self._client is None:
            return function(*arguments)
        place = {} if owner is None else {"workers": [owner], "allow_other_workers": True}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # A pass cannot be smaller than its model.
            return self._client.submit(function, *arguments, pure=False, **place)

    def _gather(self, futures: list[Any]) -> list[Any]:
        if self._client is None:
            return futures
        try:
            return list(self._client.gather(futures))
        except BaseException:
            # A traceback may keep the futures alive. What depends on the parts is cancelled with them.
            self._client.cancel([*futures, *self._parts])
            raise

    def submit_each(self, function: Callable[[Part], Any]) -> list[Any]:
        task = Task(function, self._worker_settings, max(collections.Counter(self._owners).values()))
        has_numbers = self._are_numbered and len(self._parts) > 1
        return [
            self._submit(owner, run_on_partition, task, number if has_numbers else None, part)
            for number, (owner, part) in enumerate(zip(self._owners, self._parts, strict=True))
        ]

    def delayed_each(self, function: Callable[[Part], Any]) -> list[Any]:
        """Calls the function on each part, and returns delayed results that stay on the workers."""
        return [dask.delayed(_same)(future) for future in self.submit_each(function)]

    def each(self, function: Callable[[Part], Result]) -> list[Result]:
        return self._gather(self.submit_each(function))

    def least_memory(self) -> int:
        return self._worker_settings.least_memory()

    def _in_a_tree(
        self, futures: list[Any], owners: Sequence[str | None], merge: Callable[..., bytes], most: int, *leading: Any
    ) -> list[bytes]:
        """Calls `merge(*leading, *messages)` on the workers until no more than `most` messages are left."""
        task = Task(merge, self._worker_settings)
        while len(futures) > most:
            groups = [futures[first : first + _FAN_IN] for first in range(0, len(futures), _FAN_IN)]
            owners = owners[::_FAN_IN]
            futures = [
                self._submit(owner, run, task, *leading, *group) if len(group) > 1 else group[0]
                for owner, group in zip(owners, groups, strict=True)
            ]
        return self._gather(futures)

    def merged(self, function: Callable[[Part], bytes], merge: Callable[..., bytes]) -> bytes:
        return self._in_a_tree(self.submit_each(function), self._owners, merge, 1)[0]

    @contextmanager
    def _sent_once(self, request: bytes, owners: Sequence[str | None]) -> Iterator[Any]:
        """Sends a long request to one worker, from which the others fetch it.

        This saves a quarter of a fit with 16 workers and few rows, since a copy in every task holds up the client.
        """
        if len(request) < _LONG_REQUEST_BYTES or len(owners) <= 2:
            yield request
            return
        future = self._submit(owners[0], _same, request)
        try:
            yield future
        finally:
            future.release()

    @contextmanager
    def link(
        self, open_part: Callable[[Part], _core.Source], layout: PartLayout, device: Devices
    ) -> Iterator[_core.Link]:
        first_rows = list(itertools.accumulate(layout.counts, initial=0))
        held = collections.defaultdict(list)
        for number, owner in enumerate(self._owners):
            if layout.counts[number]:
                held[owner].append(number)
        task = Task(open_part, self._worker_settings, max(collections.Counter(self._owners).values()))
        servers = {}
        for owner, numbers in held.items():
            starts, parts = [first_rows[at] for at in numbers], [self._parts[at] for at in numbers]
            servers[owner] = self._submit(owner, Server, task, layout.metadata, device, starts, *parts)

        def ask(request: bytes, may_merge: bool) -> list[bytes]:
            owners = list(servers)
            with self._sent_once(request, owners) as sent:
                replies = [self._submit(owner, Server.answer, servers[owner], sent) for owner in owners]
                return self._in_a_tree(replies, owners, merge_replies, _FAN_IN if may_merge else len(owners), sent)

        try:
            yield _core.Link(layout.metadata, self.least_memory(), ask)
        finally:
            servers.clear()

    def regrouped(self, partition: Callable[[int, Part], Sequence[Any]], join: Callable[..., Any]) -> "DaskParts":
        """Shuffles the parts into one for each worker.

        `partition(count, part)` returns a piece for each new part, and `join` makes that part's data from its pieces.
        """
        result = DaskParts(self._client)
        result._owners, result._are_numbered = list(dict.fromkeys(self._owners)), False
        partitioned = self.submit_each(functools.partial(partition, len(result._owners)))
        for number, owner in enumerate(result._owners):
            pieces = [
                self._submit(sender, operator.getitem, buckets, number)
                for sender, buckets in zip(self._owners, partitioned, strict=True)
            ]
            result._parts.append(self._submit(owner, _joined_part, join, *pieces))
        return result
