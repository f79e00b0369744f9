"""This module runs a connection in a process of its own, for a server whose limits must hold for any query.

DuckDB neither counts the memory of a single call such as `repeat` nor stops within one. A process can be ended, and the
system limits its memory.
"""

import contextlib
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any

from orefold._cube.sql.connection import OUT_OF_MEMORY, Connection
from orefold._errors import Error, LimitError

_WATCH_SECONDS = 0.02
_MAX_IDLE = 8
_SPARE_BYTES = 256 << 20  # This is for what DuckDB does not count, such as the result.


class Worker:
    """A worker has the methods of a `Connection`. It calls `watch` while it waits, and that may raise."""

    def __init__(self, memory_limit: int) -> None:
        self.memory_limit = memory_limit
        self.watch: Callable[..., None] = lambda *_progress: None
        self.is_ready = True  # It is false from a call until its reply.
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(memory_limit)],
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            )

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self.watch("Querying", 0, 1)
            self.is_ready = False
            with _as_lack_of_memory():
                self._pipe.send((method, arguments))
            while not self._pipe.poll(_WATCH_SECONDS):
                self.watch("Querying", 0, 1)
            with _as_lack_of_memory():
                result = self._pipe.recv()
            self.is_ready = not isinstance(result, LimitError)
            if isinstance(result, Error):
                raise result
            return result

        return call

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        with self._process, self._pipe:
            self._process.kill()


@contextlib.contextmanager
def _as_lack_of_memory() -> Iterator[None]:
    """A process that fails to allocate may end without a reply."""
    try:
        yield
    except (EOFError, ConnectionError):
        raise LimitError(OUT_OF_MEMORY) from None


_idle: list[Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@contextlib.contextmanager
def borrowed_worker(memory_limit: int, watch: Callable[..., None]) -> Iterator[Worker]:
    worker = None
    with contextlib.suppress(IndexError):
        while (other := _idle.pop()).memory_limit != memory_limit or not other.is_alive():
            other.stop()
        worker = other
    worker = worker or Worker(memory_limit)
    worker.watch = watch
    try:
        yield worker
    finally:
        _idle.append(worker) if worker.is_ready and len(_idle) < _MAX_IDLE else worker.stop()


def _serve(pipe: Pipe, memory_limit: int) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    connection = Connection(memory_limit)
    connection.begin("UTC")
    connection.run("SELECT 1", None)
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    most = data_pages * resource.getpagesize() + memory_limit + _SPARE_BYTES
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(getattr(connection, method)(*arguments))
        except Error as error:
            pipe.send(error)


if __name__ == "__main__":
    _serve(Pipe(int(sys.argv[1])), int(sys.argv[2]))
