"""MPI and Dask share this model: the data is a list of parts, each of which is read where it lies."""

import abc
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from orefold import _core
from orefold._config import Devices
from orefold._data.file_scan import Scan
from orefold._data.table_scan import TableScan

Result = TypeVar("Result")


class Part:
    """A part is a run of consecutive rows, with a cache of what was made from them.

    The cache stays behind if the part moves, and is filled again.
    """

    def __init__(self, data: Any, y: Any = None, weights: Any = None) -> None:
        self.data = data
        self.y = y
        self.weights = weights
        self._cache: dict[str, tuple[Hashable, Any]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.data, self.y, self.weights)

    def __sizeof__(self) -> int:
        """Returns the size by which Dask decides what to move."""
        measure = getattr(sys.modules.get("dask.sizeof"), "sizeof", sys.getsizeof)
        return int(measure(self.data) + measure(self.y) + measure(self.weights))

    def cached(self, name: str, make: Callable[[], Result], version: Hashable = None) -> Result:
        """Returns the cached value of that name and version, and calls `make` if there is none."""
        with self._lock:
            if name not in self._cache or self._cache[name][0] != version:
                self._cache.pop(name, None)
                self._cache[name] = version, make()
            result: Result = self._cache[name][1]
            return result

    def forget(self, name: str) -> None:
        with self._lock:
            self._cache.pop(name, None)


class PartLayout(NamedTuple):
    """The layout says how the rows are divided among the parts."""

    metadata: bytes  # It describes all the parts together.
    counts: list[int]  # Each part has this many rows.


class Parts(abc.ABC):
    """This is the interface to distributed data.

    The functions that it takes must pickle, and must return the same whenever and wherever they are called.
    """

    own: Part | None = None  # This part is in this process, if the drivers run beside the rows.

    @abc.abstractmethod
    def each(self, function: Callable[[Part], Result]) -> list[Result]:
        """Calls the function on each part, and returns the results in the order of the rows."""

    @abc.abstractmethod
    def link(
        self, open_part: Callable[[Part], _core.Source], layout: PartLayout, device: Devices
    ) -> AbstractContextManager[_core.Link | None]:
        """Opens a job's link to the parts that have rows.

        Ranks need none, as the engine makes their exchanges itself.
        """

    @abc.abstractmethod
    def merged(self, function: Callable[[Part], bytes], merge: Callable[..., bytes]) -> bytes:
        """Merges the parts' messages into one. A rank gets its own, which the engine merges with the others'."""


def layout_of(part_metadata: list[tuple[bytes, int] | None]) -> PartLayout:
    """Joins the parts' metadata and row counts. At least one part must have them."""
    whole = _core.concatenate_metadata([metadata for metadata, _ in filter(None, part_metadata)])
    return PartLayout(whole, [0 if metadata is None else metadata[1] for metadata in part_metadata])


def is_empty(data: Any) -> bool:
    """Returns whether the data has no rows, as far as that shows without reading."""
    shape = getattr(data, "shape", None)
    return shape[0] == 0 if shape else isinstance(data, list | tuple) and not data


def is_for_dask(data: Any) -> bool:
    return data._is_for_workers if isinstance(data, Scan | TableScan) else hasattr(type(data), "__dask_graph__")
