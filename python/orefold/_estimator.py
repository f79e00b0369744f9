from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError as SklearnNotFittedError
from sklearn.utils import check_random_state

from orefold import _model_file
from orefold._errors import InputError, as_input_errors
from orefold._inputs import Rows, read_rows
from orefold._scan import PathLike


class NotFittedError(InputError, SklearnNotFittedError):
    pass


class Estimator(BaseEstimator):
    """What every estimator shares: checking parameters, matching columns, and saving."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _always_fitted: ClassVar[tuple[str, ...]]  # The attributes without which a model file is incomplete.
    n_features_in_: int

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file that `orefold.load` reads on any device, in this and later releases."""
        self._require_fitted()
        _model_file.save(self, path)

    def _check_parameters(self) -> None:
        with as_input_errors():
            self._validate_params()

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _fitted_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_") and not name.startswith("_")}

    def _set_fitted(self, rows: Rows, **attributes: Any) -> None:
        """Replace the whole fitted state at once, so that a failed fit leaves the earlier one as it was."""
        attributes["n_features_in_"] = rows.columns
        if rows.names is not None:
            attributes["feature_names_in_"] = np.array(rows.names, dtype=object)
        stale = self._fitted_attributes()
        self.__dict__ = {name: value for name, value in vars(self).items() if name not in stale} | attributes

    def _read_new_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        self._require_fitted()
        rows = read_rows(data, sample_weight, getattr(self, "feature_names_in_", None))
        if rows.columns != self.n_features_in_:
            raise InputError(
                f"X has {rows.columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))
