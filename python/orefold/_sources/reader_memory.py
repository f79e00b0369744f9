"""This module keeps what the readers of tables hold, besides their rows, within the memory limit."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from orefold._config import current_settings

_TIGHT_LIMIT = 1_000_000_000  # Above this limit, the freed memory that pyarrow keeps is too little to matter.
LEAST_READER_BYTES = 32_000_000  # A reader may take this much under any limit.

BATCH_COLUMN_BYTES = 6000  # Each column of a stream has objects in pyarrow and in Python, in several batches at once.


def require_reader_memory(size: int, purpose: str) -> None:
    """Refuses a reader that would take over half of the limit, as the other half may keep its rows."""
    if size > LEAST_READER_BYTES:
        current_settings().require_memory(2 * size, purpose)


def _is_limit_tight() -> bool:
    return current_settings().host_memory() < _TIGHT_LIMIT


def parser_pool() -> pa.MemoryPool:
    """Returns the pool for parsing text. The default one is faster, but holds tens of megabytes for each thread."""
    return pa.system_memory_pool() if _is_limit_tight() else pa.default_memory_pool()


def releasing_freed_memory(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields the batches. Under a tight limit, it gives freed memory back to the system after each, and at the end."""
    if not _is_limit_tight():
        yield from batches
        return
    for batch in batches:
        yield batch
        pa.default_memory_pool().release_unused()
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
