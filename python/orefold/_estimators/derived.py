"""This module caches what is slow to derive from a model, for as long as the model stays as it is."""

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from orefold import _core
from orefold._data.arrays import doubles

Value = TypeVar("Value")


class _Entry(NamedTuple):
    """An entry holds a cached value, and the state of the model that it was derived from."""

    attributes: list[Any]
    fingerprints: list[int]
    value: Any

    def holds_for(self, attributes: list[Any], fingerprints: list[int]) -> bool:
        is_same = len(attributes) == len(self.attributes) and all(map(operator.is_, attributes, self.attributes))
        return is_same and fingerprints == self.fingerprints


# The key is a model's id. The cache lies outside the model, so that predicting leaves the model as it is, and copies
# and pickles take nothing along.
_kept: dict[int, dict[Hashable, _Entry]] = {}


def derived(model: object, purpose: Hashable, make: Callable[[], Value], sources: Sequence[str] = ()) -> Value:
    """Returns the cached value, or calls `make`. `sources` names the arrays that a user may change in place."""
    if id(model) not in _kept:
        _kept[id(model)] = {}
        weakref.finalize(model, _kept.pop, id(model), None)
    known, attributes = _kept[id(model)], list(vars(model).values())
    arrays = (doubles(getattr(model, name)) for name in sources if hasattr(model, name))
    fingerprints = [_core.fingerprint(array.reshape(-1).view(np.uint8)) for array in arrays]
    entry = known.get(purpose)
    if entry is None or not entry.holds_for(attributes, fingerprints):
        entry = known[purpose] = _Entry(attributes, fingerprints, make())
    value: Value = entry.value
    return value


def forget(model: object) -> None:
    """Frees what an earlier state of the model held."""
    _kept.get(id(model), {}).clear()
