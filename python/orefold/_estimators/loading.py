"""This module rebuilds a fitted estimator of any class from its model file."""

from typing import Any

from orefold._data.paths import PathLike
from orefold._errors import FormatError
from orefold._estimators import model_file
from orefold._estimators.base import Estimator
from orefold._estimators.bayes import GaussianNB, MultinomialNB, NaiveBayes
from orefold._estimators.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from orefold._estimators.decomposition import PCA, TruncatedSVD
from orefold._estimators.forest import RandomForestClassifier, RandomForestRegressor
from orefold._estimators.kmeans import KMeans
from orefold._estimators.latent import LatentClasses
from orefold._estimators.least_squares import LinearRegression, Ridge
from orefold._estimators.logistic import LogisticRegression
from orefold._estimators.mixture import GaussianMixture
from orefold._estimators.mlp import MLPClassifier, MLPRegressor
from orefold._estimators.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from orefold._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

_ESTIMATORS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        GaussianMixture,
        GaussianNB,
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
        KMeans,
        KNeighborsClassifier,
        KNeighborsRegressor,
        LatentClasses,
        LinearRegression,
        LogisticRegression,
        MLPClassifier,
        MLPRegressor,
        MultinomialNB,
        NaiveBayes,
        NearestNeighbors,
        PCA,
        RandomForestClassifier,
        RandomForestRegressor,
        Ridge,
        TruncatedSVD,
    )
}


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. Loading checks the whole file, and runs no code from it.

    The model's `device` is `"auto"`. A damaged file, or one from a newer release, raises `FormatError`.
    """
    archive = model_file.read(path)
    try:
        return _restore(model_file.parse(archive, _ESTIMATORS))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise FormatError(f"{path}: The archive does not hold a valid model ({error}).") from None


def _restore(saved: model_file.SavedModel) -> Estimator:
    model = _ESTIMATORS[saved.estimator](**saved.parameters)
    model._check_parameters()
    for name, value in saved.fitted.items():
        if (name.startswith("_") or not name.endswith("_")) and name not in model._saved_state:
            raise KeyError(name)
        setattr(model, name, value)
    if saved.read_spec is not None:
        model._read_spec = saved.read_spec
    if saved.expressions:
        model._expressions = saved.expressions
    for name in model._always_fitted:
        getattr(model, name)
    model._check_loaded()
    return model
