"""This module describes a saved model."""

import json
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from orefold._cli.ensemble_summary import show_boosting, show_forest
from orefold._cli.linear_summary import show_coefficients, show_components
from orefold._cli.output import json_ready
from orefold._cli.tree_summary import show_rules
from orefold._estimators.forest_base import RandomForest
from orefold._estimators.regressor import quantiles_of
from orefold._estimators.tree import DecisionTree
from orefold._sources.base import listing


def model_facts(model: Any) -> dict[str, Any]:
    names = model._column_names()
    facts = {"estimator": type(model).__name__, "columns": names, "derived": dict(model._expressions.derive)}
    if is_classifier(model):
        facts |= {"task": "classify", "classes": _plain(model.classes_)}  # Several outputs have a list each.
    if is_regressor(model):
        facts |= {"task": "regress", "quantiles": quantiles_of(model)}
    if hasattr(model, "n_iter_"):
        facts["n_iter"] = int(np.max(model.n_iter_))
    if hasattr(model, "feature_importances_"):
        facts["feature_importances"] = json_ready(model.feature_importances_)
    parameters = {name: _plain(value) for name, value in model.get_params().items() if name != "device"}
    return facts | {"parameters": parameters}


def _plain(value: Any) -> Any:
    """Converts a parameter for JSON. It may nest arrays and sets, or have keys that are not text."""
    if isinstance(value, dict):
        return {str(key): _plain(one) for key, one in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple | set) else json_ready(value)


def show_model(model: Any) -> None:
    facts, defaults = model_facts(model), type(model)().get_params()
    print(facts["estimator"])
    for name in ("columns", "classes", "quantiles"):
        if facts.get(name):
            print(f"{name.capitalize()}: {listing(facts[name])}")
    for name, expression in facts["derived"].items():
        print(f"Derived: {name!r} = {expression!r}")
    changed = [
        f"{name}={json.dumps(one)}" for name, one in facts["parameters"].items() if one != _plain(defaults[name])
    ]
    print(f"Parameters: {', '.join([*changed, 'and otherwise the defaults']) if changed else 'the defaults'}")
    if hasattr(model, "train_score_"):
        show_boosting(model)
    if isinstance(model, RandomForest):
        show_forest(model)
    if isinstance(model, DecisionTree) and model.n_outputs_ == 1:
        show_rules(model)
    if hasattr(model, "coef_"):
        show_coefficients(model)
    if hasattr(model, "components_"):
        show_components(model)
