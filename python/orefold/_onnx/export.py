"""This module is the way into the package, and can be imported without onnx."""

import importlib.util
from pathlib import Path
from typing import Any

from orefold._atomic import replacing
from orefold._data.paths import PathLike
from orefold._errors import InputTypeError, MissingExtra, StorageError, as_input_errors


def export(model: Any, path: PathLike, missing_text: str) -> None:
    if importlib.util.find_spec("onnx") is None:
        raise MissingExtra("Exporting a model needs onnx. Install it with: pip install 'orefold[onnx]'")
    from orefold._onnx.models import serialised

    if not isinstance(missing_text, str):
        raise InputTypeError(f"missing_text must be a string, not {missing_text!r}.")
    with as_input_errors():
        target = Path(path)
        missing_text.encode()
    content = serialised(model, missing_text)
    try:
        with replacing(target) as file:
            file.write(content)
    except OSError as error:
        raise StorageError(error.errno, error.strerror, error.filename) from error
