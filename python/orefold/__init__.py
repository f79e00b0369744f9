"""Exact, reproducible data mining on CPUs and GPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from orefold._config import config
from orefold._errors import DeviceError, Error, FormatError
from orefold._info import VERSION as __version__
from orefold._info import info

if TYPE_CHECKING:
    from orefold import metrics
    from orefold._baskets.itemsets import association_rules, frequent_itemsets
    from orefold._baskets.reading import baskets
    from orefold._cube.cube import Cube
    from orefold._data.scan import scan
    from orefold._estimators.bayes import GaussianNB, MultinomialNB, NaiveBayes
    from orefold._estimators.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from orefold._estimators.decomposition import PCA, TruncatedSVD
    from orefold._estimators.forest import RandomForestClassifier, RandomForestRegressor
    from orefold._estimators.kmeans import KMeans
    from orefold._estimators.latent import LatentClasses
    from orefold._estimators.least_squares import LinearRegression, Ridge
    from orefold._estimators.loading import load
    from orefold._estimators.logistic import LogisticRegression
    from orefold._estimators.mixture import GaussianMixture
    from orefold._estimators.mlp import MLPClassifier, MLPRegressor
    from orefold._estimators.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
    from orefold._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from orefold._reduce.dataset import dataset
    from orefold._reduce.groups import Count, Max, Min, Sum
    from orefold._reduce.reduce import reduce

__all__ = [
    "PCA",
    "Count",
    "Cube",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "DeviceError",
    "Error",
    "FormatError",
    "GaussianMixture",
    "GaussianNB",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LatentClasses",
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "Max",
    "Min",
    "MultinomialNB",
    "NaiveBayes",
    "NearestNeighbors",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "Sum",
    "TruncatedSVD",
    "__version__",
    "association_rules",
    "baskets",
    "config",
    "dataset",
    "frequent_itemsets",
    "info",
    "load",
    "metrics",
    "reduce",
    "scan",
]

# scikit-learn and pyarrow take a second to import, which `orefold --help` should not wait for.
_LAZY_MODULES = {
    "Count": "_reduce.groups",
    "Cube": "_cube.cube",
    "DecisionTreeClassifier": "_estimators.tree",
    "DecisionTreeRegressor": "_estimators.tree",
    "GaussianMixture": "_estimators.mixture",
    "GaussianNB": "_estimators.bayes",
    "HistGradientBoostingClassifier": "_estimators.boosting",
    "HistGradientBoostingRegressor": "_estimators.boosting",
    "KMeans": "_estimators.kmeans",
    "KNeighborsClassifier": "_estimators.neighbors",
    "KNeighborsRegressor": "_estimators.neighbors",
    "LatentClasses": "_estimators.latent",
    "LinearRegression": "_estimators.least_squares",
    "LogisticRegression": "_estimators.logistic",
    "MLPClassifier": "_estimators.mlp",
    "MLPRegressor": "_estimators.mlp",
    "Max": "_reduce.groups",
    "Min": "_reduce.groups",
    "MultinomialNB": "_estimators.bayes",
    "NaiveBayes": "_estimators.bayes",
    "NearestNeighbors": "_estimators.neighbors",
    "PCA": "_estimators.decomposition",
    "RandomForestClassifier": "_estimators.forest",
    "RandomForestRegressor": "_estimators.forest",
    "Ridge": "_estimators.least_squares",
    "Sum": "_reduce.groups",
    "TruncatedSVD": "_estimators.decomposition",
    "association_rules": "_baskets.itemsets",
    "baskets": "_baskets.reading",
    "dataset": "_reduce.dataset",
    "frequent_itemsets": "_baskets.itemsets",
    "load": "_estimators.loading",
    "reduce": "_reduce.reduce",
    "scan": "_data.scan",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return importlib.import_module("orefold.metrics")
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'orefold' has no attribute {name!r}")
    return getattr(importlib.import_module(f"orefold.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
