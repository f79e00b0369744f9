import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError as SklearnNotFittedError
from sklearn.utils import Tags, check_random_state

from orefold import _core
from orefold._cluster.mpi import all_gather
from orefold._cluster.rows import read_rows
from orefold._config import Devices, changed_settings, current_settings
from orefold._data.id_columns import numbered_features
from orefold._data.inputs import ExpectedColumns, Rows, category_counts
from orefold._data.paths import PathLike
from orefold._errors import InputError
from orefold._estimators import model_file
from orefold._estimators.constraints import Constraints, check_parameters
from orefold._estimators.derived import derived, forget
from orefold._onnx.export import export
from orefold._sources.expressions import Expressions
from orefold._text.read_spec import ReadSpec

MAX_COUNT = 2**31 - 1
UNLIMITED = 2**63 - 1

Kind = TypeVar("Kind", bound=type)


class NotFittedError(InputError, SklearnNotFittedError):
    """A method that needs a fitted model was called before `fit`."""

    pass


class Estimator(BaseEstimator):
    """This base of every estimator checks parameters, matches columns, and saves the model."""

    _constraints: ClassVar[Constraints]
    _always_fitted: ClassVar[tuple[str, ...]]  # A model file is incomplete without these attributes.
    _saved_state: ClassVar[tuple[str, ...]] = ()  # A model file also holds these private attributes.
    _takes_sparse: ClassVar[bool] = False  # If it is true, a SciPy sparse matrix reaches the engine as it is.
    _read_spec: ReadSpec | None = None  # It says how the model's first text file was read.
    _expressions = Expressions()  # These derive the model's columns.
    n_features_in_: int
    device: Devices

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def __setattr__(self, name: str, value: Any) -> None:
        # shap clears the names of its copy of a model, but categories are kept by the names of their columns.
        if not (name == "feature_names_in_" and value is None and getattr(self, "categories_", None)):
            super().__setattr__(name, value)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file that `orefold.load` reads on any device, in this and later releases."""
        self._require_fitted()
        # A user's subclass is saved as the class of ours that it extends.
        kind: Any = next(base for base in type(self).__mro__ if base.__module__.startswith("orefold."))
        # The device is a fact about a machine, not about the model.
        parameters = {name: self._saved_parameter(name) for name in kind._get_param_names() if name != "device"}
        fitted = self._fitted_attributes() | {name: self._saved_value(name) for name in self._saved_state}
        model_file.write(
            model_file.SavedModel(kind.__name__, parameters, fitted, self._read_spec, self._expressions), path
        )

    def to_onnx(self, path: PathLike, *, missing_text: str = "") -> None:
        """Write the fitted model as an ONNX graph that takes the raw columns. Nearest neighbours cannot be exported.

        It needs the extra `orefold[onnx]`. In the graph's columns of text, `missing_text` stands for a gap.
        """
        export(self, path, missing_text)

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """Caches the names. scikit-learn reads the signature anew each time, which takes as long as a small fit."""
        return sorted(inspect.signature(cls).parameters)

    def _keep_parameters(self, given: Mapping[str, Any]) -> None:
        for name in self._constraints:
            setattr(self, name, given[name])

    def _saved_parameter(self, name: str) -> Any:
        if callable(value := getattr(self, name)):
            raise InputError(f"A model file holds no code, and {name} is a function. Use pickle for this model.")
        return value

    def _saved_value(self, name: str) -> Any:
        """Returns what a model file holds under one of the names of `_saved_state`."""
        return getattr(self, name)

    def _check_parameters(self) -> None:
        derived(self, "checked", lambda: check_parameters(self, self._get_param_names(), self._constraints))

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _needs_client(self) -> bool:
        """Returns whether the model's state is on Dask's workers, so that no task can use it."""
        return False

    def _check_loaded(self) -> None:
        """Raise a `FormatError` for what the engine would not catch."""

    def _fitted_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_") and not name.startswith("_")}

    def _set_fitted(self, rows: Rows, **attributes: Any) -> None:
        """Replace the whole fitted state at once, so that a failed fit leaves the earlier one as it was."""
        attributes["n_features_in_"] = rows.columns
        if rows.names is not None:
            attributes["feature_names_in_"] = np.array(rows.names, dtype=object)
        if rows.id_columns:
            attributes["id_columns_"] = dict(rows.id_columns)
        if rows.read_spec:
            attributes["_read_spec"] = rows.read_spec
        if rows.expressions:
            attributes["_expressions"] = rows.expressions
        stale = {*self._fitted_attributes(), "_read_spec", "_expressions"}
        self.__dict__ = {name: value for name, value in vars(self).items() if name not in stale} | attributes
        forget(self)

    def _column_names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return numbered_features(self.n_features_in_, getattr(self, "id_columns_", {}))

    def _category_counts(self) -> NDArray[np.int32]:
        if not getattr(self, "categories_", None):
            return np.zeros(self.n_features_in_, np.int32)
        return category_counts(self._column_names(), self.categories_)

    def _expected(self) -> ExpectedColumns:
        self._require_fitted()
        names = getattr(self, "feature_names_in_", None)
        expected = ExpectedColumns(
            names, takes_sparse=self._takes_sparse, read_spec=self._read_spec, expressions=self._expressions
        )
        if not (hasattr(self, "categories_") or hasattr(self, "id_columns_")):
            return expected
        categories: list[list[Any] | None] = [None] * self.n_features_in_
        if hasattr(self, "categories_") and self.categories_:
            categories = [self.categories_.get(name) for name in self._column_names()]
        return dataclasses.replace(expected, categories=categories, id_columns=getattr(self, "id_columns_", {}))

    def _require_width(self, columns: int) -> None:
        if columns != self.n_features_in_:
            raise InputError(
                f"X has {columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    @contextmanager
    def _job(self, rows: Rows, *, verbose: bool = False) -> Iterator[_core.Job]:
        with self._own_threads(), rows.job(self.device, verbose=verbose) as job:
            yield job

    def _own_threads(self) -> AbstractContextManager[None]:
        jobs = getattr(self, "n_jobs", None)
        return capped_threads(jobs) if jobs else nullcontext()

    def _read_new_rows(self, data: Any, sample_weight: Any = None) -> Rows:
        rows = read_rows(data, sample_weight, self._expected())
        self._require_width(rows.columns)
        return rows


def documented(shared: str) -> Callable[[Kind], Kind]:
    """Returns a decorator that puts some text in place of {shared} in a class's docstring."""

    def decorate(kind: Kind) -> Kind:
        kind.__doc__ = (kind.__doc__ or "").replace("{shared}", shared.strip())
        return kind

    return decorate


def capped_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """Applies scikit-learn's `n_jobs`, within the threads that the settings allow."""
    most, jobs = current_settings().thread_count(), int(n_jobs or -1)
    return changed_settings(threads=min(jobs, most) if jobs > 0 else max(most + 1 + jobs, 1))


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    """Returns the engine's seed. All ranks take the one that the first of them draws."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return all_gather(int(check_random_state(random_state).randint(2**63, dtype=np.int64)))[0]
