"""This module has the collective operations among the ranks of `config(comm=...)`."""

import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._cluster.parts import Part, PartLayout, Parts
from orefold._config import Devices, changed_settings, current_settings
from orefold._data.arrays import page_out
from orefold._data.temporary import empty_array
from orefold._errors import Error

Method = TypeVar("Method", bound=Callable[..., Any])
Value = TypeVar("Value")

_ROUND_BYTES = 1 << 24


def several_ranks() -> _core.Ranks | None:
    ranks = current_settings().ranks
    return ranks if ranks is not None and ranks.size > 1 else None


def own_rank() -> int:
    return ranks.rank if (ranks := several_ranks()) else 0


def alone() -> AbstractContextManager[None]:
    """Returns a context for work that the other ranks have no part in. It keeps to this rank's share of the host."""
    return changed_settings(ranks=ranks.alone()) if (ranks := several_ranks()) else nullcontext()


def _report_of(error: BaseException) -> bytes:
    try:
        report = pickle.dumps(error)
        pickle.loads(report)
    except Exception:
        return pickle.dumps(Error(f"{type(error).__name__}: {error}"))
    return report


def _error_in(failure: _core.Failure) -> BaseException:
    error: BaseException = pickle.loads(failure.report)
    if isinstance(error, Error):
        return type(error)(f"Rank {failure.rank}: {error}")
    error.add_note(f"It was raised on rank {failure.rank}.")
    return error


@contextmanager
def together() -> Iterator[None]:
    """Makes the block a collective call: if it raises on one rank, it raises on all.

    Every exchange must lie within one.
    """
    if (ranks := several_ranks()) is None:
        yield
        return
    ranks.enter()
    try:
        yield
    except BaseException as error:
        failure = ranks.leave(_report_of(error))
        if failure is None or failure.is_everywhere:
            raise
        raise _error_in(failure) from (error if failure.rank == ranks.rank else None)
    if failure := ranks.leave(None):
        raise _error_in(failure)


def collective(method: Method) -> Method:
    """Decorates a method so that each call runs within `together`."""

    @functools.wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if several_ranks() is None:
            return method(*arguments, **options)
        with together():
            return method(*arguments, **options)

    return cast("Method", wrapper)


def all_gather(own: Value) -> list[Value]:
    ranks = several_ranks()
    return [own] if ranks is None else list(map(pickle.loads, ranks.all_gather(pickle.dumps(own))))


def all_to_all(messages: Sequence[Value]) -> list[Value]:
    """Sends one message to each rank, and returns one from each."""
    ranks = several_ranks()
    return list(messages if ranks is None else map(pickle.loads, ranks.all_to_all(list(map(pickle.dumps, messages)))))


def concatenated(own: NDArray[Any], *, everywhere: bool = False) -> NDArray[Any]:
    """Returns the rows of all ranks. Unless `everywhere`, only the first rank gets them, and the others get none."""
    if (ranks := several_ranks()) is None:
        return own
    counts, kinds, limits = zip(*all_gather((len(own), own.dtype, current_settings().host_memory())), strict=True)
    kind = np.result_type(*[kind for count, kind in zip(counts, kinds, strict=True) if count] or kinds)
    starts = np.cumsum([0, *counts])
    receivers = range(ranks.size if everywhere else 1)
    whole = empty_array((starts[-1] if ranks.rank in receivers else 0, *own.shape[1:]), kind)
    round_bytes = min(_ROUND_BYTES, min(limits) // 16)
    step = max(round_bytes // ranks.size // (kind.itemsize * int(np.prod(own.shape[1:]))), 1)
    for first in range(0, max(counts), step):
        messages = [np.asarray(own[first : first + step * (rank in receivers)]) for rank in range(ranks.size)]
        for start, rows in zip(starts + first, all_to_all(messages), strict=False):
            whole[start : start + len(rows)] = rows
        page_out(own)
        page_out(whole)
    return whole


class RankParts(Parts):
    """Each MPI rank holds one of these parts."""

    own: Part

    def __init__(self, own: Part) -> None:
        self.own = own

    def each(self, function: Callable[[Part], Value]) -> list[Value]:
        with alone():
            result = function(self.own)
        return all_gather(result)

    def link(
        self, open_part: Callable[[Part], _core.Source], layout: PartLayout, device: Devices
    ) -> AbstractContextManager[None]:
        return nullcontext()

    def merged(self, function: Callable[[Part], bytes], merge: Callable[..., bytes]) -> bytes:
        with alone():
            return function(self.own)
