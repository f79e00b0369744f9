"""What takes long to make from a model, kept for as long as the model stays as it is."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from orefold import _core
from orefold._data.arrays import doubles

Value = TypeVar("Value")

# Outside the models, so that predicting leaves them as they are, and copies and pickles take nothing along.
_kept: WeakKeyDictionary[object, dict[Hashable, tuple[list[int], Any]]] = WeakKeyDictionary()


def derived(model: object, purpose: Hashable, make: Callable[[], Value], sources: Sequence[str] = ()) -> Value:
    """`sources` names the arrays that a user may change in place. Setting an attribute must call `forget`."""
    known = _kept.setdefault(model, {})
    arrays = (doubles(getattr(model, name)) for name in sources if hasattr(model, name))
    state = [_core.fingerprint(array.reshape(-1).view(np.uint8)) for array in arrays]
    entry = known.get(purpose)
    if entry is None or entry[0] != state:
        entry = known[purpose] = state, make()
    value: Value = entry[1]
    return value


def forget(model: object) -> None:
    _kept.pop(model, None)
