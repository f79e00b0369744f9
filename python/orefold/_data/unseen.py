"""The warning for a column whose values are mostly none of a model's categories."""

import bisect
import difflib
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._data.names import loosely
from orefold._data.sources import listing

UNSEEN_CODE = -1

_COMPARED_NEIGHBORS = 100  # A near match is sought among so many categories on either side, in their order.
_SHOWN_CATEGORIES = 3


class UnseenValues:
    """Counts the unseen values in one pass over some rows, and then warns. Later passes cost nothing."""

    def __init__(self, categories: Mapping[str, list[Any]]) -> None:
        self._categories = categories
        self._tell = current_settings().tell  # The pass may run on another thread.
        self._is_finished = False
        self.restart()

    def restart(self) -> None:
        self._present = dict.fromkeys(self._categories, 0)
        self._unseen = dict.fromkeys(self._categories, 0)
        self._examples: dict[str, Any] = {}

    def count(self, name: str, column: pa.Array, codes: pa.Array) -> None:
        if self._is_finished:
            return
        self._present[name] += len(codes) - codes.null_count
        is_unseen = pc.equal(codes, pa.scalar(UNSEEN_CODE, codes.type))
        if unseen := is_unseen.true_count:
            self._unseen[name] += unseen
            if name not in self._examples:
                self._examples[name] = column[pc.index(is_unseen, True).as_py()].as_py()

    def finish(self) -> None:
        examples, self._examples, self._is_finished = self._examples, {}, True
        for name, example in examples.items():
            if (share := self._unseen[name] / self._present[name]) > 0.5:
                self._tell(
                    f"In column {name!r}, {share:.0%} of the values are categories that the model has never seen, "
                    f"such as {example!r}. {_hint(example, self._categories[name])}",
                    False,
                )


def _hint(value: Any, categories: list[Any]) -> str:
    if isinstance(categories[0], str) and (near := _near_match(str(value), categories)) is not None:
        return f"Did you mean {near!r}?"
    return f"The model's categories include {listing(categories[:_SHOWN_CATEGORIES])}."


def _near_match(value: str, categories: list[str]) -> str | None:
    """The categories are sorted, so only those around a few spellings of the value are compared."""
    loose = loosely(value)
    places = {bisect.bisect(categories, spelling) for spelling in (value, loose, loose.upper(), loose.title())}
    nearby = {
        loosely(category): category
        for place in sorted(places)
        for category in categories[max(place - _COMPARED_NEIGHBORS, 0) : place + _COMPARED_NEIGHBORS]
    }
    matches = [loose] if loose in nearby else difflib.get_close_matches(loose, nearby, n=1)
    return nearby[matches[0]] if matches else None
