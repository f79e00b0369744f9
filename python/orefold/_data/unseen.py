"""This module warns of values that a model has never seen, if they are most of a column or only respelled."""

import bisect
import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orefold._config import current_settings
from orefold._sources.base import listing
from orefold._sources.names import loosely

UNSEEN_CODE = -1

_COMPARED_NEIGHBORS = 100  # A near match is sought among this many categories on either side, in sorted order.
_SHOWN_CATEGORIES = 3
_COUNTED_VALUES = 20  # This many of a column's commonest unseen values are checked for their spelling.
_NOTABLE_SHARE = 0.01


class UnseenValues:
    """This counts the unseen values in one pass over some rows, and then warns. Later passes cost nothing."""

    def __init__(self, categories: Mapping[str, list[Any]]) -> None:
        self._categories = categories
        self._tell = current_settings().tell  # The pass may run on another thread.
        self._is_finished = False
        self.restart()

    def restart(self) -> None:
        self._present = dict.fromkeys(self._categories, 0)
        self._unseen = dict.fromkeys(self._categories, 0)
        self._commonest: dict[str, Counter[Any]] = {}

    def count(self, name: str, codes: pa.Array, values_where: Callable[[pa.Array], pa.Array]) -> None:
        if self._is_finished:
            return
        self._present[name] += len(codes) - codes.null_count
        is_unseen = pc.equal(codes, pa.scalar(UNSEEN_CODE, codes.type))
        if unseen := is_unseen.true_count:
            self._unseen[name] += unseen
            values, counts = pc.value_counts(values_where(is_unseen)).flatten()
            top = pc.array_sort_indices(counts, order="descending")[:_COUNTED_VALUES]
            found = Counter(dict(zip(values.take(top).to_pylist(), counts.take(top).to_pylist(), strict=True)))
            found.update(self._commonest.get(name))
            self._commonest[name] = Counter(dict(found.most_common(_COUNTED_VALUES)))

    def finish(self) -> None:
        commonest, self._commonest, self._is_finished = self._commonest, {}, True
        for name, counts in commonest.items():
            if text := self._complaint(name, counts):
                self._tell(f"In column {name!r}, {text}", False)

    def _complaint(self, name: str, counts: Counter[Any]) -> str | None:
        categories, present = self._categories[name], self._present[name]
        if (share := self._unseen[name] / present) > 0.5:
            example = next(iter(counts))
            return (
                f"{share:.0%} of the values are categories that the model has never seen, "
                f"such as {example!r}. {_hint(example, categories)}"
            )
        if share < _NOTABLE_SHARE or not isinstance(categories[0], str):
            return None
        meant = respellings(counts, {near for value in counts for near in _nearby(str(value), categories)})
        if (share := sum(counts[value] for value in meant) / present) < _NOTABLE_SHARE:
            return None
        value, category = next(iter(meant.items()))
        return (
            f"{share:.0%} of the values are unseen only because of their case or spaces, "
            f"such as {value!r}. Did you mean {category!r}?"
        )


def respellings(values: Iterable[Any], known: Iterable[Any]) -> dict[str, str]:
    """Map each text that differs from a known one only in case or spaces to that one."""
    texts = sorted(text for text in known if isinstance(text, str))
    spellings = {_squeezed(text): text for text in texts}
    found = {value: spellings.get(_squeezed(value)) for value in values if isinstance(value, str)}
    exact = set(texts)
    return {value: text for value, text in found.items() if text is not None and value not in exact}


def _squeezed(text: str) -> str:
    return loosely(text).replace(" ", "")


def _hint(value: Any, categories: list[Any]) -> str:
    if isinstance(categories[0], str) and (near := _near_match(str(value), categories)) is not None:
        return f"Did you mean {near!r}?"
    return f"The model's categories include {listing(categories[:_SHOWN_CATEGORIES])}."


def _nearby(value: str, categories: list[str]) -> list[str]:
    """Returns the categories that sort near a few spellings of the value, so that only those need comparing."""
    loose = loosely(value)
    spellings = (value, loose, loose.upper(), loose.title(), loose.capitalize())
    return [
        category
        for place in sorted({bisect.bisect(categories, spelling) for spelling in spellings})
        for category in categories[max(place - _COMPARED_NEIGHBORS, 0) : place + _COMPARED_NEIGHBORS]
    ]


def _near_match(value: str, categories: list[str]) -> str | None:
    """Returns the category that the value may misspell.

    A value with digits is a code, whose letters and digits must match.
    """
    nearby = {_squeezed(category): category for category in _nearby(value, categories)}
    wanted = _squeezed(value)
    if any(map(str.isdigit, wanted)):
        characters = list(filter(str.isalnum, wanted))
        nearby = {key: category for key, category in nearby.items() if list(filter(str.isalnum, key)) == characters}
    matches = difflib.get_close_matches(wanted, nearby, n=1, cutoff=0.75)
    return nearby[matches[0]] if matches else None
