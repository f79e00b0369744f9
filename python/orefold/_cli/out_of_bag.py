"""This module judges a forest's training rows by the trees that did not draw them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orefold._data.inputs import Rows
from orefold._data.long_arrays import joined, pieces_of
from orefold._estimators.forest_base import RandomForest


def has_out_of_bag(model: Any) -> bool:
    return isinstance(model, RandomForest) and bool(model.bootstrap)


def without_own_row(model: Any, training: Rows) -> Any:
    """Returns a model that predicts each training row without that row's help, when it is given `None`."""
    if not has_out_of_bag(model):
        return model
    return _OutOfBag(model._out_of_bag(model._read_training(training, None, None)))


class _OutOfBag:
    """A row that every tree has drawn counts as dropped."""

    def __init__(self, found: NDArray[np.float64]) -> None:
        self._found = found

    def predict_proba(self, _: None) -> NDArray[np.float64]:
        return self._mapped(lambda values: values, self._found.shape[1] - 1)

    def predict(self, _: None) -> NDArray[np.float64]:
        return self._mapped(lambda values: values[:, 0])

    def _predict_codes(self, _: None) -> NDArray[np.int32]:
        return self._mapped(lambda values: np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1)), kind=np.int32)

    def _mapped(self, function: Any, *width: int, kind: type = np.float64) -> NDArray[Any]:
        pieces = (function(piece[:, :-1]) for _, piece in pieces_of(self._found))
        return joined(pieces, (len(self._found), *width), kind)
