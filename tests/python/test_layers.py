"""The package's imports run one way. Those inside functions and under TYPE_CHECKING count too."""

import ast
import graphlib
from pathlib import Path

import pytest

import orefold as of

PACKAGE = Path(of.__file__).parent

# A module may import from its own package and from earlier layers. docs/architecture.md gives the same order.
LAYERS = [
    {"_core", "_errors", "_json_values", "_printable", "_progress"},
    {"_atomic", "_launchers", "_threads"},
    {"_config"},
    {"_generators", "_info", "_sources"},
    {"_text"},
    {"_data", "_record"},
    {"_cluster"},
    {"_onnx", "_scoring"},
    {"metrics"},
    {"_baskets", "_cube", "_estimators", "_reduce"},
    {"_live", "_report"},
    {"__init__"},
    {"_cli"},
    {"__main__"},
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def part_of(module):
    """Returns the package or the top-level module that a module belongs to."""
    return "__init__" if module == "orefold" else module.split(".")[1]


def imports_in(source, modules):
    """Yields each of `modules` that the source imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            if node.module in modules:
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in modules else node.module for name in names)


@pytest.fixture(scope="module")
def imports():
    sources = {module_name(path): path.read_text() for path in PACKAGE.rglob("*.py")} | {"orefold._core": ""}
    return {module: set(imports_in(source, sources)) for module, source in sources.items()}


def test_every_package_has_a_layer(imports):
    assert set(map(part_of, imports)) == set().union(*LAYERS)


def test_a_package_imports_only_from_earlier_layers(imports):
    height = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    crossing = [(one, other) for one in imports for other in imports[one] if part_of(one) != part_of(other)]
    assert crossing
    assert [(one, other) for one, other in crossing if height[part_of(other)] >= height[part_of(one)]] == []


def test_no_modules_import_each_other(imports):
    assert set(graphlib.TopologicalSorter(imports).static_order()) == set(imports)  # A cycle raises, and is named.
