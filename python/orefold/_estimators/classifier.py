"""Every classifier shares this handling of classes and scoring."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import read_rows
from orefold._data.arrays import doubles, library_of, on_host
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._data.long_arrays import converted, pieces_of
from orefold._data.temporary import RESULT_SHARE
from orefold._errors import InputError, as_input_errors
from orefold._estimators.base import Estimator
from orefold._estimators.distributed_methods import per_row, scored_rows_of
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.scores import (
    ALL_DROPPED,
    classes_with_unseen,
    label_mismatch_message,
    warn_of_respelled_labels,
)
from orefold._scoring.predictions import Predictions, require_scored
from orefold._sources.base import listing


class Classifier(ClassifierMixin, Estimator):
    """This base reads labels, turns predicted codes into classes, and scores accuracy."""

    classes_: NDArray[Any]

    def _predict_codes(self, X: Any) -> Any:
        """Returns each row's position in `classes_`, or -1 if it is dropped."""
        raise NotImplementedError

    @scorable
    @per_row
    def predict(self, X: Any) -> Any:
        """Return each row's most probable class. The first wins a tie, and a dropped row gets `None`."""
        return self._decoded(self._predict_codes(X), self.classes_)

    def _decoded(self, codes: Any, values: NDArray[Any]) -> Any:
        """Returns the value of each code, on the codes' device if it is a number."""
        if getattr(self, "on_missing", None) == "drop" and _has_dropped_rows(on_host(codes)):
            return _looked_up(np.array([*values.tolist(), None], dtype=object), codes)
        library = None if isinstance(codes, np.ndarray) else library_of(codes)
        if library is None or values.dtype.kind not in "biuf":
            return _looked_up(values, codes)
        return library.asarray(values, device=codes.device)[codes]

    @collective
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly. With a table, `y` and `sample_weight` may name columns."""
        rows = scored_rows_of(self, type(self)._predictions, X, y, sample_weight)
        given, trained = rows.true_classes, self.classes_.tolist()
        score = require_scored(rows.fold(_core.accuracy, classes=classes_with_unseen(trained, given)), ALL_DROPPED)
        if complaint := label_mismatch_message(given, trained):
            if isinstance(y, str):
                raise InputError(complaint)
            warnings.warn(complaint, stacklevel=3)  # Cross-validation may hold out a whole class, and needs the 0.
        else:
            warn_of_respelled_labels(given, trained)
        return float(score.values[0])

    def _predictions(self, X: Any, y: Any, sample_weight: Any) -> Predictions:
        expected = dataclasses.replace(self._expected(), reads_weights=True)
        rows, labels = self._read_labelled(X, y, sample_weight, expected)
        self._require_width(rows.columns)
        return Predictions(Labels(self.classes_, self._predict_codes(rows)), labels, rows.weights and rows.weights())

    def _expected(self) -> ExpectedColumns:
        return dataclasses.replace(super()._expected(), classes=self.classes_.tolist())

    def _read_labelled(self, data: Any, y: Any, sample_weight: Any, expected: ExpectedColumns) -> tuple[Rows, Labels]:
        self._check_parameters()
        rows = read_rows(data, sample_weight, expected, y)
        if rows.labels is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if not expected.classes:
            _require_few_classes(rows.labels.classes)
        return rows, rows.labels

    def _among_classes(self, rows: Rows, labels: Labels, classes: Any) -> tuple[Rows, Labels]:
        """Recodes the labels among all the classes, which the first call of `partial_fit` must name."""
        with as_input_errors():
            named = None if classes is None else np.unique(on_host(classes))
        known = getattr(self, "classes_", named)
        if known is None:
            raise InputError("classes must be passed on the first call to partial_fit.")
        if named is not None and not np.array_equal(named, known):
            raise InputError(
                f"classes={named.tolist()} is not the same as on the last call to partial_fit: {known.tolist()}."
            )
        _require_few_classes(known)
        labels = labels.among(known)
        return dataclasses.replace(rows, labels=labels), labels


def class_weights(given: Mapping[Any, float] | str | None, labels: Labels) -> NDArray[np.float64]:
    """Returns each class's weight by the parameter `class_weight`, or no weights."""
    classes = labels.classes.tolist()
    if given is None:
        return np.empty(0)
    if isinstance(given, str):
        counts = labels.counts()
        return doubles(counts.sum() / len(classes) / counts)
    spellings = {str(value): value for value in classes}  # The keys of JSON can only be text.
    given = {spellings.get(key, key): weight for key, weight in given.items()}
    # A fold may lack a class, so a spare key is a mistake only if a class also goes without.
    if (unknown := list(given.keys() - set(classes))) and not given.keys() >= set(classes):
        raise InputError(f"class_weight has {listing(unknown)}, but the classes are {listing(classes)}.")
    return doubles([given.get(value, 1) for value in classes])


def _has_dropped_rows(codes: NDArray[np.int32]) -> bool:
    return any(piece.min() < 0 for _, piece in pieces_of(codes))


def _looked_up(classes: NDArray[Any], codes: Any) -> NDArray[Any]:
    return converted(on_host(codes), classes.__getitem__, classes.dtype, RESULT_SHARE)


def _require_few_classes(classes: NDArray[Any]) -> None:
    if len(classes) > _core.MAX_CLASSES:
        raise InputError(
            f"The number of classes must be between 1 and {_core.MAX_CLASSES}, not {len(classes)}. "
            "The target may hold ids, or numbers that call for a regressor."
        )
