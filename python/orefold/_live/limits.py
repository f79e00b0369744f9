"""This module has the limits on a query's time and result, which both servers apply."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

import pyarrow as pa

from orefold._config import changed_settings, current_settings
from orefold._errors import Error, LimitError

MAX_REQUEST_BYTES = 1 << 20
MAX_RESULT_BYTES = 64 << 20


class TimedOut(Error):
    """A query has taken longer than it may."""


class Cancelled(Error):
    """A query's client has cancelled it, or has gone."""


class QueryLimits:
    """The limits include the settings that were current when they were made, since a server's threads have none."""

    def __init__(self, max_rows: int, timeout: float) -> None:
        self._max_rows, self._timeout = max_rows, timeout
        self._settings = vars(current_settings()) | {"progress": False}

    @contextlib.contextmanager
    def enforced(
        self, is_cancelled: Callable[[], bool], statement_timeout: float = math.inf
    ) -> Iterator[Callable[[], None]]:
        """Yields a function that raises once the query must stop. The cube calls it too."""
        seconds, source = min((self._timeout, "--timeout"), (statement_timeout, "statement_timeout"))
        deadline = time.monotonic() + seconds

        def watch(*_progress: object) -> None:
            if is_cancelled():
                raise Cancelled("The query was cancelled.")
            if time.monotonic() > deadline:
                raise TimedOut(f"The query took over {seconds:g} s, which is the limit ({source}).")

        with changed_settings(**self._settings | {"watch": watch}):
            yield watch

    def require_small(self, result: pa.Table) -> None:
        if len(result) > self._max_rows:
            raise LimitError(
                f"The result has {len(result):,} rows, and the limit is {self._max_rows:,} (--max-rows). Add LIMIT."
            )
        require_few_bytes(result.get_total_buffer_size())


def require_few_bytes(size: int) -> None:
    if size > MAX_RESULT_BYTES:
        raise LimitError(f"The result is over {MAX_RESULT_BYTES >> 20} MiB, which is the limit. Add LIMIT.")
