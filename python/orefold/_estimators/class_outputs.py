"""This module reads a target with several columns of classes. The engine numbers all their classes in one series."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from orefold._data.arrays import on_host, require_unmasked
from orefold._data.labels import Labels, labels_of_array
from orefold._data.long_arrays import as_weights
from orefold._data.sparse import is_sparse
from orefold._errors import InputError, InputTypeError, as_input_errors
from orefold._estimators.classifier import class_weights

ClassWeight = Mapping[Any, float] | Sequence[Mapping[Any, float]] | str | None


@dataclasses.dataclass(frozen=True)
class ClassOutputs:
    """These are the labels of each output."""

    outputs: list[Labels]

    @classmethod
    def of(cls, y: Any) -> Self:
        if is_sparse(y):
            raise InputTypeError("A tree's y must be dense. Use y.toarray().")
        require_unmasked(y, "y")
        if hasattr(y, "iloc"):  # Each column keeps its own type.
            return cls([labels_of_array(y.iloc[:, column]) for column in range(y.shape[1])])
        with as_input_errors():
            matrix = np.asarray(on_host(y))
        if matrix.ndim != 2:
            raise InputError(f"y must have a column for each output, but its shape is {matrix.shape}.")
        return cls([labels_of_array(np.ascontiguousarray(column)) for column in matrix.T])

    @property
    def classes(self) -> list[NDArray[Any]]:
        return [labels.classes for labels in self.outputs]

    def among(self, classes: Sequence[NDArray[Any]]) -> Self:
        return type(self)([labels.among(known) for labels, known in zip(self.outputs, classes, strict=True)])

    def codes_among(self, classes: Sequence[NDArray[Any]]) -> NDArray[np.float64]:
        """Returns each label's position among its output's classes, or -1 if it is not there."""
        columns = []
        for labels, known in zip(self.outputs, classes, strict=True):
            positions = {value: code for code, value in enumerate(known.tolist())}
            columns.append(np.array([positions.get(value, -1.0) for value in labels.classes.tolist()])[labels.codes])
        return np.column_stack(columns)

    def targets(self) -> NDArray[np.float64]:
        firsts = np.cumsum([0.0, *map(len, self.classes[:-1])])
        targets: NDArray[np.float64] = np.column_stack([labels.codes for labels in self.outputs]) + firsts
        return targets

    def weights(self, class_weight: ClassWeight, sample_weight: Any) -> Any:
        """Returns each row's own weight, times that of its class in every output."""
        if class_weight is None:
            return sample_weight
        given: Any = [class_weight] * len(self.outputs) if isinstance(class_weight, str) else class_weight
        if isinstance(given, Mapping) or len(given) != len(self.outputs):
            raise InputError(f"class_weight must be 'balanced', or a list of {len(self.outputs)} dicts, one an output.")
        if isinstance(sample_weight, str):
            raise InputError("With several outputs and class_weight, sample_weight must be an array.")
        pairs = zip(given, self.outputs, strict=True)
        product = np.prod([class_weights(own, labels)[labels.codes] for own, labels in pairs], axis=0)
        with as_input_errors():
            return product if sample_weight is None else product * as_weights(sample_weight)


def split_by_output(shares: Any, classes: Sequence[NDArray[Any]]) -> list[Any]:
    """Cuts a matrix with a column for every class into one for each output."""
    ends = np.cumsum([len(own) for own in classes]).tolist()
    return [shares[:, end - len(own) : end] for own, end in zip(classes, ends, strict=True)]


def likeliest_codes(shares: NDArray[np.float64], classes: Sequence[NDArray[Any]]) -> NDArray[np.int32]:
    return np.column_stack([own.argmax(axis=1) for own in split_by_output(shares, classes)]).astype(np.int32)


def decoded(codes: NDArray[Any], classes: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Returns the classes of a matrix of codes. Outputs of text beside outputs of numbers give objects."""
    is_mixed = len({own.dtype.kind in "biuf" for own in classes}) > 1
    columns = [own.astype(object) if is_mixed else own for own in classes]
    return np.column_stack([own[column] for own, column in zip(columns, codes.T, strict=True)])
