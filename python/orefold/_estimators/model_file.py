"""This module saves and loads fitted estimators as archives. docs/formats.md describes the contents."""

import json
from collections.abc import Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import orefold
from orefold import _core
from orefold._atomic import replacing
from orefold._data.arrays import on_host
from orefold._data.scan import PathLike
from orefold._errors import FormatError, InputError, StorageError, as_input_errors
from orefold._text.read_spec import ReadSpec

if TYPE_CHECKING:
    from orefold._estimators.base import Estimator

_MODEL_VERSION = 2


def save(model: "Estimator", path: PathLike) -> None:
    kind = next(base.__name__ for base in type(model).__mro__ if base.__module__.startswith("orefold."))
    # The device is a fact about a machine, not about the model.
    parameters = {name: getattr(model, name) for name in getattr(orefold, kind)._get_param_names() if name != "device"}
    description: dict[str, Any] = {"estimator": kind, "version": _MODEL_VERSION}
    if model._read_spec:
        description["read_spec"] = model._read_spec.as_json()
    for name, value in parameters.items():
        if isinstance(value, dict):  # JSON's keys can only be text.
            parameters[name] = {"pairs": [[np.asarray(part).item() for part in pair] for pair in value.items()]}
    arrays = {}
    fitted = model._fitted_attributes() | {name: getattr(model, name) for name in model._saved_state}
    for section, values in (("parameters", parameters), ("fitted", fitted)):
        description[section] = {}
        for name, value in values.items():
            stored = _as_array(value)
            if stored.ndim > 0 and stored.dtype.kind in "iuf":
                arrays[f"{section}.{name}"] = np.ascontiguousarray(stored, stored.dtype.newbyteorder("="))
            else:
                description[section][name] = stored.tolist()
    arrays["model"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    try:
        with replacing(_path_of(path)) as file:
            file.write(_core.write_archive(arrays))
    except OSError as error:
        raise StorageError(error.errno, error.strerror, error.filename) from error


def _path_of(path: PathLike) -> Path:
    with as_input_errors():
        return Path(path)


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, Set):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
        return np.array([item if isinstance(item, str) else int(item) for item in value], dtype=object)
    return np.asarray(None if isinstance(value, np.random.RandomState) else on_host(value))


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. Loading checks the whole file, and runs no code from it.

    The model's `device` is `"auto"`. A damaged file, or one from a newer release, raises `FormatError`.
    """
    try:
        archive = _path_of(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    try:
        return _restore(_core.read_archive(archive))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise FormatError(f"{path}: The archive does not hold a valid model ({error}).") from None


def _is_estimator(name: str) -> bool:
    return name in orefold.__all__ and hasattr(getattr(orefold, name), "_saved_state")


def _restore(arrays: dict[str, Any]) -> "Estimator":
    description = json.loads(arrays.pop("model").tobytes())
    if description["version"] > _MODEL_VERSION or not _is_estimator(description["estimator"]):
        raise FormatError("The model comes from a newer release. Upgrade Orefold.")
    for key, array in arrays.items():
        section, name = key.split(".")
        description[section][name] = array
    given = description["parameters"].items()
    parameters = {name: dict(value["pairs"]) if isinstance(value, dict) else value for name, value in given}
    model: Estimator = getattr(orefold, description["estimator"])(**parameters)
    model._check_parameters()
    for name, value in description["fitted"].items():
        if (name.startswith("_") or not name.endswith("_")) and name not in model._saved_state:
            raise KeyError(name)
        if isinstance(value, list):
            value = np.array(value, dtype=bool if all(isinstance(item, bool) for item in value) else object)
        setattr(model, name, value)
    if "read_spec" in description:
        model._read_spec = ReadSpec.from_json(description["read_spec"])
    for name in model._always_fitted:
        getattr(model, name)
    model._check_loaded()
    return model
