"""This module runs the stages of a reader on several threads, in the order of the rows."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import TypeVar

import pyarrow as pa

from orefold._sources.base import Stream

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCHES_READY = 2  # The stream that is being used gets this far ahead of its consumer.
_AHEAD_BYTES_PER_THREAD = 1 << 28

_turn: ContextVar[Callable[[], None]] = ContextVar("orefold_turn", default=lambda: None)


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int | None = None
) -> Generator[Result]:
    """Yields the results in order, with up to `ahead` more under way.

    pyarrow's own pool would heed neither `threads` nor the memory.
    """
    if threads < 2:
        yield from map(work, items)
        return
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > (ahead or 2 * threads):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def wait_for_turn() -> None:
    """Waits until all earlier streams of a `parallel_chain` have been used, so that side effects keep their order."""
    _turn.get()()


class _Chain:
    """A chain reads several streams at once, each on a thread of its own, and queues their batches."""

    def __init__(self, streams: Sequence[Stream], threads: int, memory: int) -> None:
        self._streams, self._idle_threads, self._free_bytes = streams, threads, memory
        self._changed = threading.Condition()
        self._queues: list[deque[pa.RecordBatch | BaseException | None]] = []  # `None` marks a stream's end.
        self._pool = ThreadPoolExecutor(threads + 1)
        self._context = copy_context()
        self._current = 0
        self._is_cancelled = False

    def batches(self) -> Iterator[pa.RecordBatch]:
        try:
            while self._current < len(self._streams):
                if isinstance(item := self._take(), BaseException):
                    raise item
                if item is not None:
                    yield item
        finally:
            with self._changing():
                self._is_cancelled = True
            self._pool.shutdown()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._start_more()
            self._changed.notify_all()

    def _start_more(self) -> None:
        while not self._is_cancelled and (number := len(self._queues)) < len(self._streams):
            stream = self._streams[number]
            if number > self._current and (self._idle_threads <= 0 or stream.decoder_bytes >= self._free_bytes):
                return
            self._idle_threads -= stream.threads
            self._free_bytes -= stream.decoder_bytes
            self._queues.append(deque())
            self._pool.submit(self._context.copy().run, self._read, number)

    def _take(self) -> pa.RecordBatch | BaseException | None:
        with self._changing():
            self._start_more()
            self._changed.wait_for(lambda: self._queues[self._current])
            item = self._queues[self._current].popleft()
            self._current += item is None
            self._free_bytes += item.nbytes if isinstance(item, pa.RecordBatch) else 0
        return item

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_cancelled or is_ready())
        if self._is_cancelled:
            raise CancelledError

    def _read(self, number: int) -> None:
        stream, queue, outcome = self._streams[number], self._queues[number], None
        _turn.set(lambda: self._wait_until(lambda: self._current == number and not queue))

        def has_room() -> bool:
            return len(queue) < _BATCHES_READY if self._current == number else self._free_bytes > 0

        try:
            for batch in stream.batches():
                with self._changing():
                    queue.append(batch)
                    self._free_bytes -= batch.nbytes
                self._wait_until(has_room)
        except BaseException as error:
            outcome = error
        with self._changing():
            queue.append(outcome)
            self._idle_threads += stream.threads
            self._free_bytes += stream.decoder_bytes


def parallel_chain(
    streams: Sequence[Stream], threads: int, memory: int
) -> tuple[Callable[[], Iterator[pa.RecordBatch]], int]:
    """Joins the streams end to end, and returns their batches with the memory that reading holds.

    Threads that one stream leaves idle read the next ones, as far as `memory` allows.
    """
    widest = max(stream.decoder_bytes for stream in streams)
    memory = min(memory, threads * _AHEAD_BYTES_PER_THREAD)
    if len(streams) == 1 or all(stream.threads >= threads or 2 * stream.decoder_bytes > memory for stream in streams):
        return lambda: (batch for stream in streams for batch in stream.batches()), widest
    return lambda: _Chain(streams, threads, memory).batches(), max(widest, memory)
