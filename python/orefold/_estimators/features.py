"""This module implements `standardize`, `categorical` and `on_missing`, for the estimators that need numbers."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from orefold import _core
from orefold._cluster.rows import read_rows
from orefold._config import current_settings
from orefold._data.arrays import doubles
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._errors import InputError
from orefold._estimators.base import Estimator
from orefold._estimators.constraints import BOOLEAN, Constraints, one_of

FEATURE_CONSTRAINTS: Constraints = {
    "standardize": [BOOLEAN],
    "categorical": [one_of("error", "onehot")],
    "on_missing": [one_of("error", "drop", "mean")],
}

_MANY_CATEGORIES = 1000


def encoded_names(rows: Rows) -> list[str]:
    names = []
    for name in rows.shown_names:
        names += [f"{name}={value}" for value in rows.categories.get(name, ())] or [name]
    return names


def _note_wide_encodings(rows: Rows) -> None:
    for name, values in rows.categories.items():
        if len(values) >= _MANY_CATEGORIES:
            text = f"Column {name!r} becomes {len(values):,} inputs, one for each of its values, which is slow."
            current_settings().tell(f"{text} To leave it out, give --exclude {name}.", True)


class NumericEstimator(Estimator):
    """This base encodes columns as numeric features: one-hot, imputed and standardised, as its options say."""

    standardize: bool
    categorical: str
    on_missing: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.on_missing != "error"
        tags.input_tags.sparse &= not self.standardize
        return tags

    def _untrained(self) -> ExpectedColumns:
        return ExpectedColumns(learns_categories=self.categorical == "onehot", takes_sparse=self._takes_sparse)

    def _read_training_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        self._check_parameters()
        return read_rows(data, sample_weight, self._untrained())

    def _feature_options(self, rows: Rows) -> _core.FeatureOptions:
        _note_wide_encodings(rows)
        options = _core.FeatureOptions()
        options.categories = (
            category_counts(rows.shown_names, rows.categories) if rows.categories else np.zeros(rows.columns, np.int32)
        )
        options.on_missing = _core.OnMissing[self.on_missing]
        options.standardize = bool(self.standardize)
        return options

    def _feature_attributes(self, rows: Rows, features: _core.Features) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        if self.categorical == "onehot":
            attributes["categories_"] = dict(rows.categories)
            attributes["encoded_names_"] = np.array(encoded_names(rows), dtype=object)
        if self.on_missing == "mean":
            attributes["fill_values_"] = features.fill
        if self.standardize:
            attributes |= {"mean_": features.mean, "scale_": features.scale}
        return attributes

    def _features(self) -> _core.Features:
        self._check_parameters()
        features = _core.Features()
        features.categories = self._category_counts()
        features.on_missing = _core.OnMissing[self.on_missing]
        if self.on_missing == "mean":
            if not hasattr(self, "fill_values_"):
                raise InputError("on_missing='mean' needs the training rows' means. Fit the model with it.")
            features.fill = doubles(self.fill_values_)
        if hasattr(self, "scale_"):
            features.mean, features.scale = doubles(self.mean_), doubles(self.scale_)
        return features
