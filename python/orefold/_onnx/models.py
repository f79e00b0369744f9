"""This module puts a model's graph together, from its inputs, its own operators and its outputs."""

import json
from collections.abc import Callable
from typing import Any

from orefold._config import current_settings
from orefold._errors import InputError
from orefold._onnx import boosting, densities, forests, kmeans, linear, networks
from orefold._onnx.graph import Graph
from orefold._onnx.inputs import Inputs
from orefold._onnx.outputs import Answers, add_outputs, plain_values
from orefold._sources.base import listing

_BUILDERS: dict[str, Callable[[Graph, Any, Inputs], Answers]] = {
    "DecisionTreeClassifier": forests.forest_classifier,
    "DecisionTreeRegressor": forests.forest_regressor,
    "GaussianMixture": densities.gaussian_mixture,
    "GaussianNB": densities.column_bayes,
    "HistGradientBoostingClassifier": boosting.boosted_classifier,
    "HistGradientBoostingRegressor": boosting.boosted_regressor,
    "KMeans": kmeans.kmeans,
    "LatentClasses": densities.latent_classes,
    "LinearRegression": linear.least_squares,
    "LogisticRegression": linear.logistic_regression,
    "MLPClassifier": networks.network_classifier,
    "MLPRegressor": networks.network_regressor,
    "MultinomialNB": densities.multinomial_bayes,
    "NaiveBayes": densities.column_bayes,
    "PCA": linear.decomposition,
    "RandomForestClassifier": forests.forest_classifier,
    "RandomForestRegressor": forests.forest_regressor,
    "Ridge": linear.least_squares,
    "TruncatedSVD": linear.decomposition,
}


def serialised(model: Any, missing_text: str) -> bytes:
    # A user's subclass is exported as the class of ours that it extends.
    kind = next(base for base in type(model).__mro__ if base.__module__.startswith("orefold.")).__name__
    if kind not in _BUILDERS:
        raise InputError(f"{kind} cannot be exported to ONNX. Use save, and orefold.load.")
    model._require_fitted()
    inputs, classes = Inputs(model, missing_text), plain_values(model.classes_) if hasattr(model, "classes_") else None
    graph = Graph(kind, inputs.ports)
    add_outputs(graph, _BUILDERS[kind](graph, model, inputs), classes, missing_text)
    facts: dict[str, Any] = {"missing_text": missing_text, "derived": inputs.derived}
    if classes is not None:
        facts["classes"] = classes
    content = graph.serialised({name: json.dumps(value) for name, value in facts.items()})
    if inputs.derived:
        formulas = "; ".join(f"{name} = {text}" for name, text in inputs.derived.items())
        current_settings().tell(
            f"An ONNX graph cannot run SQL, so it takes {listing(list(inputs.derived))} already derived: {formulas}",
            False,
        )
    return content
