"""This module writes and reads the archives that hold fitted estimators. docs/formats.md describes the contents."""

import json
from collections.abc import Container, Sequence, Set
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orefold import _core
from orefold._atomic import replacing
from orefold._data.arrays import on_host
from orefold._data.paths import PathLike
from orefold._errors import FormatError, InputError, StorageError, as_input_errors
from orefold._sources.expressions import Expressions
from orefold._text.read_spec import ReadSpec

_MODEL_VERSION = 2


class SavedModel(NamedTuple):
    """This is what a model file holds."""

    estimator: str  # This is the name of the public class.
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    read_spec: ReadSpec | None
    expressions: Expressions


def write(model: SavedModel, path: PathLike) -> None:
    description: dict[str, Any] = {"estimator": model.estimator, "version": _MODEL_VERSION}
    if model.read_spec:
        description["read_spec"] = model.read_spec.as_json()
    if model.expressions:
        description["expressions"] = model.expressions.as_json()
    parameters = dict(model.parameters)
    for name, value in parameters.items():
        if isinstance(value, dict):  # JSON's keys can only be text.
            parameters[name] = {"pairs": [[np.asarray(part).tolist() for part in pair] for pair in value.items()]}
    arrays = {}
    for section, values in (("parameters", parameters), ("fitted", model.fitted)):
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
    if isinstance(value, list | tuple) and _holds_sets_of_columns(value):
        return np.fromiter((_as_array(item).tolist() for item in value), object)
    if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
        return np.array([item if isinstance(item, str) else int(item) for item in value], dtype=object)
    return np.asarray(None if isinstance(value, np.random.RandomState) else on_host(value))


def _holds_sets_of_columns(items: Sequence[Any]) -> bool:
    """Returns whether the items are collections of names or positions, which need not be equally long."""
    return bool(items) and all(
        isinstance(item, list | tuple | Set) and all(isinstance(one, str | Integral) for one in item) for item in items
    )


def read(path: PathLike) -> bytes:
    try:
        return _path_of(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def parse(archive: bytes, estimators: Container[str]) -> SavedModel:
    """Decodes an archive. `estimators` has the names of the classes that this release knows."""
    arrays = _core.read_archive(archive)
    description = json.loads(arrays.pop("model").tobytes())
    if description["version"] > _MODEL_VERSION or description["estimator"] not in estimators:
        raise FormatError("The model comes from a newer release. Upgrade Orefold.")
    for key, array in arrays.items():
        section, name = key.split(".")
        description[section][name] = array
    given = description["parameters"].items()
    parameters = {name: dict(value["pairs"]) if isinstance(value, dict) else value for name, value in given}
    fitted = {name: _from_json(value) for name, value in description["fitted"].items()}
    read_spec = ReadSpec.from_json(description["read_spec"]) if "read_spec" in description else None
    expressions = Expressions.from_json(description["expressions"]) if "expressions" in description else Expressions()
    return SavedModel(description["estimator"], parameters, fitted, read_spec, expressions.without_filter())


def _from_json(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return np.array(value, dtype=bool if all(isinstance(item, bool) for item in value) else object)
