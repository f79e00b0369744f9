"""Whatever is public must keep working, so fixtures/public_surface.txt lists it, and nothing joins by accident."""

import inspect
import re
import warnings

import numpy as np
import typer.main
from sklearn.base import BaseEstimator

import orefold as of
from orefold._cli import app
from paths import FIXTURES, ROOT

FEATURES = {"standardize": True, "categorical": "onehot", "on_missing": "mean"}


def signature_of(function):
    signature = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return str(inspect.Signature(plain))


def members_of(kind):
    """Those that Orefold defines. The rest are scikit-learn's, or Python's."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("orefold.")]
    for name in sorted({name for base in own for name in vars(base) if not name.startswith("_")}):
        member = getattr(kind, name)
        if not re.fullmatch(r"set_\w+_request", name):
            yield f"{kind.__name__}.{name}{signature_of(member) if callable(member) else ''}"


def fitted_attributes_of(kind):
    table = {"x": np.arange(30.0), "y": np.arange(30.0) % 7}
    model = kind()
    extras = FEATURES | {"n_components": 1 if hasattr(kind, "transform") else "auto", "max_iter": 3}
    model.set_params(**{name: value for name, value in extras.items() if name in model.get_params()})
    with warnings.catch_warnings(action="ignore"):
        names = model.fit(table, np.arange(30) % 2)._fitted_attributes()
    return f"{kind.__name__}: {' '.join(sorted(names))}"


def python_names():
    for name in of.__all__:
        value = getattr(of, name)
        is_called = callable(value) and not (inspect.isclass(value) and issubclass(value, Exception | of.Cube))
        yield f"{name}{signature_of(value) if is_called else ''}"
        if inspect.ismodule(value):
            yield from (f"{name}.{one}{signature_of(getattr(value, one))}" for one in value.__all__)
        if inspect.isclass(value):
            yield from members_of(value)
            if issubclass(value, BaseEstimator):
                yield fitted_attributes_of(value)
    for result in (of.scan(__file__), of.baskets([["a"]]), of.dataset([[1]])):
        yield from members_of(type(result))
    yield f"info(): {' '.join(of.info())}"
    yield f"Cube.info(): {' '.join(of.Cube.build({'a': [1]}, ['a'], []).info())}"


def command_lines(command, path):
    flags = [flag for one in command.params for flag in (*one.opts, *one.secondary_opts) if flag[0] == "-"]
    if flags:
        yield f"{path}: {' '.join(sorted(flags))}"
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from command_lines(inner, f"{path} {name}")


def surface():
    yield from python_names()
    yield from command_lines(typer.main.get_command(app), "orefold")
    yield f"include/orefold: {' '.join(sorted(path.name for path in ROOT.glob('include/orefold/*.*')))}"


def test_the_public_surface_is_as_listed():
    listed = (FIXTURES / "public_surface.txt").read_text().splitlines()
    assert list(surface()) == listed


def test_every_other_module_is_private():
    assert sorted(path.name for path in (ROOT / "python" / "orefold").glob("[!_]*")) == ["metrics.py", "py.typed"]
