"""Exact, reproducible data mining on CPUs and GPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from orefold._config import config
from orefold._errors import DeviceError, Error, FormatError
from orefold._info import VERSION as __version__
from orefold._info import info

if TYPE_CHECKING:
    from orefold._baskets import baskets
    from orefold._bayes import GaussianNB, MultinomialNB, NaiveBayes
    from orefold._cube import Cube
    from orefold._itemsets import association_rules, frequent_itemsets
    from orefold._kmeans import KMeans
    from orefold._latent import LatentClasses
    from orefold._mixture import GaussianMixture
    from orefold._mlp import MLPClassifier, MLPRegressor
    from orefold._model_file import load
    from orefold._neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
    from orefold._scan import scan
    from orefold._tree import DecisionTreeClassifier

__all__ = [
    "Cube",
    "DecisionTreeClassifier",
    "DeviceError",
    "Error",
    "FormatError",
    "GaussianMixture",
    "GaussianNB",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LatentClasses",
    "MLPClassifier",
    "MLPRegressor",
    "MultinomialNB",
    "NaiveBayes",
    "NearestNeighbors",
    "__version__",
    "association_rules",
    "baskets",
    "config",
    "frequent_itemsets",
    "info",
    "load",
    "scan",
]

# scikit-learn and pyarrow take a second to import, which `orefold --help` should not wait for.
_LAZY_MODULES = {
    "Cube": "_cube",
    "DecisionTreeClassifier": "_tree",
    "GaussianMixture": "_mixture",
    "GaussianNB": "_bayes",
    "KMeans": "_kmeans",
    "KNeighborsClassifier": "_neighbors",
    "KNeighborsRegressor": "_neighbors",
    "LatentClasses": "_latent",
    "MLPClassifier": "_mlp",
    "MLPRegressor": "_mlp",
    "MultinomialNB": "_bayes",
    "NaiveBayes": "_bayes",
    "NearestNeighbors": "_neighbors",
    "association_rules": "_itemsets",
    "baskets": "_baskets",
    "frequent_itemsets": "_itemsets",
    "load": "_model_file",
    "scan": "_scan",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'orefold' has no attribute {name!r}")
    return getattr(importlib.import_module(f"orefold.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
