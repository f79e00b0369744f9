"""What MPI and Dask have in common: the data is a list of parts, each of which is read where it lies."""

import abc
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from orefold import _core
from orefold._config import Devices

Result = TypeVar("Result")


class Part:
    """Consecutive rows, and what has been made of them. That stays behind if they move, and is made again."""

    def __init__(self, data: Any, y: Any = None, weights: Any = None) -> None:
        self.data = data
        self.y = y
        self.weights = weights
        self._cache: dict[str, tuple[Hashable, Any]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.data, self.y, self.weights)

    def __sizeof__(self) -> int:
        """Dask goes by this in deciding what to move."""
        measure = getattr(sys.modules.get("dask.sizeof"), "sizeof", sys.getsizeof)
        return int(measure(self.data) + measure(self.y) + measure(self.weights))

    def cached(self, name: str, make: Callable[[], Result], version: Hashable = None) -> Result:
        """`make()`, unless that version of it is at hand."""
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
    outline: bytes  # Of all the parts together.
    counts: list[int]  # The rows of each.


class Parts(abc.ABC):
    """Functions that it takes must pickle, and must give the same whenever and wherever they are called."""

    own: Part | None = None  # The one in this process, if the drivers run beside the rows.

    @abc.abstractmethod
    def each(self, function: Callable[[Part], Result]) -> list[Result]:
        """In the order of the rows."""

    @abc.abstractmethod
    def link(
        self, open_part: Callable[[Part], _core.Source], layout: PartLayout, device: Devices
    ) -> AbstractContextManager[_core.Link | None]:
        """How a job reaches the parts that have rows. Ranks need none, as the engine makes their exchanges itself."""

    @abc.abstractmethod
    def merged(self, function: Callable[[Part], bytes], merge: Callable[..., bytes]) -> bytes:
        """The parts' messages as one. A rank gets its own, which the engine merges with the others'."""


def layout_of(outlines: list[tuple[bytes, int] | None]) -> PartLayout:
    """From each part's outline and count. At least one must have them."""
    whole = _core.join_outlines([outline for outline, _ in filter(None, outlines)])
    return PartLayout(whole, [0 if outline is None else outline[1] for outline in outlines])


def is_empty(data: Any) -> bool:
    """As far as that shows without reading."""
    shape = getattr(data, "shape", None)
    return shape[0] == 0 if shape else isinstance(data, list | tuple) and not data
