"""Every classifier shares this handling of classes and scoring."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from orefold import _core
from orefold._cluster.mpi import collective
from orefold._cluster.rows import read_rows
from orefold._data.arrays import library_of, on_host
from orefold._data.inputs import ExpectedColumns, Rows
from orefold._data.labels import Labels
from orefold._errors import InputError, as_input_errors
from orefold._estimators.base import Estimator
from orefold._estimators.distributed_methods import for_each_part, per_row
from orefold._estimators.dropped_rows import scorable
from orefold._estimators.scores import AccuracySums, accuracy, label_mismatch_message, warn_of_respelled_labels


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
        codes = self._predict_codes(X)
        if getattr(self, "on_missing", None) == "drop" and on_host(codes).min(initial=0) < 0:
            return np.array([*self.classes_.tolist(), None], dtype=object)[on_host(codes)]
        library = None if isinstance(codes, np.ndarray) else library_of(codes)
        if library is None or self.classes_.dtype.kind not in "biuf":
            return self.classes_[on_host(codes)]
        return library.asarray(self.classes_, device=codes.device)[codes]

    @collective
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly. With a table, `y` and `sample_weight` may name columns."""
        parts = for_each_part(self, type(self)._accuracy_sums, X, y, sample_weight)
        share = accuracy(parts)
        given = list(dict.fromkeys(label for part in parts for label in part.classes))
        if complaint := label_mismatch_message(given, self.classes_.tolist()):
            if isinstance(y, str):
                raise InputError(complaint)
            warnings.warn(complaint, stacklevel=3)  # Cross-validation may hold out a whole class, and needs the 0.
        else:
            warn_of_respelled_labels(given, self.classes_.tolist())
        return share

    def _accuracy_sums(self, X: Any, y: Any, sample_weight: Any) -> AccuracySums:
        expected = dataclasses.replace(self._expected(), reads_weights=True)
        rows, labels = self._read_labelled(X, y, sample_weight, expected)
        self._require_width(rows.columns)
        return self._accuracy_sums_of(on_host(self._predict_codes(rows)), rows, labels)

    def _accuracy_sums_of(self, codes: NDArray[np.int32], rows: Rows, labels: Labels) -> AccuracySums:
        if len(truth := on_host(labels.codes)) != len(codes):
            raise InputError(f"y has {len(truth)} labels, but the data has {len(codes)} rows.")
        positions = {value: code for code, value in enumerate(labels.classes.tolist())}
        predicted = np.array([positions.get(value, -1) for value in self.classes_.tolist()])
        return AccuracySums.of(rows, list(positions), codes >= 0, predicted[codes] == truth)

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


def _require_few_classes(classes: NDArray[Any]) -> None:
    if len(classes) > _core.MAX_CLASSES:
        raise InputError(
            f"The number of classes must be between 1 and {_core.MAX_CLASSES}, not {len(classes)}. "
            "The target may hold ids, or numbers that call for a regressor."
        )
