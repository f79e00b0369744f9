"""A snapshot is a function with everything that it reads from outside, as one immutable value.

Numba takes globals, closure variables and defaults for constants. The snapshot is both the key of the compiled code and
the only thing that is compiled, so no change to any of them can meet stale code.
"""

import dataclasses
import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from orefold._errors import InputError, InputTypeError

Jit = Callable[[FunctionType], Any]

_LIBRARIES = sys.stdlib_module_names | {"numba", "numpy"}  # Numba has its own code for their functions.
_MAX_CONSTANT_BYTES = 10**6  # Numba refers to a larger array by its address, which only this process's CPU could use.


@dataclasses.dataclass(frozen=True)
class _Constant:
    """A constant is compared by its key, since == takes 1 for 1.0 and 0.0 for -0.0."""

    key: object
    value: Any = dataclasses.field(compare=False)

    def rebuilt(self, _jit: Jit) -> Any:
        return self.value


class _Tuple(NamedTuple):
    kind: type[tuple[Any, ...]]
    items: tuple["_Snapshot", ...]

    def rebuilt(self, jit: Jit) -> tuple[Any, ...]:
        return tuple.__new__(self.kind, (item.rebuilt(jit) for item in self.items))


class _Module(NamedTuple):
    """This is a user's module, with those of its attributes that a function names."""

    name: str
    attributes: tuple[tuple[str, "_Snapshot"], ...]

    def rebuilt(self, jit: Jit) -> ModuleType:
        module = ModuleType(self.name)
        vars(module).update((name, value.rebuilt(jit)) for name, value in self.attributes)
        return module


class FunctionSnapshot(NamedTuple):
    code: CodeType
    file: str  # Equal code may come from another file, which errors should name.
    global_values: tuple[tuple[str, "_Snapshot"], ...]
    cells: tuple["_Snapshot", ...]
    defaults: tuple["_Snapshot", ...]

    def rebuilt(self, jit: Jit) -> Any:
        """Returns a new function, which like its helpers has been through `jit`."""
        namespace = {name: value.rebuilt(jit) for name, value in self.global_values}
        defaults = tuple(value.rebuilt(jit) for value in self.defaults)
        cells = tuple(CellType(value.rebuilt(jit)) for value in self.cells)
        return jit(FunctionType(self.code, {"__name__": "orefold", **namespace}, None, defaults or None, cells))


_Snapshot = _Constant | _Tuple | _Module | FunctionSnapshot


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the globals and the attributes that the code reads, with the functions inside it."""
    instructions = list(_instructions(code))

    def named_by(*operations: str) -> tuple[str, ...]:
        return tuple(sorted({one.argval for one in instructions if one.opname in operations}))

    return named_by("LOAD_GLOBAL"), named_by("LOAD_ATTR", "LOAD_METHOD")


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


def _python_function(value: Any) -> Any:
    """Unwraps a function that is decorated with Numba's `jit`, whose options may lack our checks."""
    return getattr(value, "py_func", value) if type(value).__module__.startswith("numba.") else value


def _array_constant(name: str, array: np.ndarray[Any, Any]) -> _Constant:
    if array.nbytes > _MAX_CONSTANT_BYTES or array.dtype.hasobject:
        raise InputError(
            f"The function reads the array {name!r} from outside, which works only for numbers up to 1 MB. "
            "Pass it to of.reduce as an argument."
        )
    content = array.tobytes()
    return _Constant((array.dtype, array.shape, content), np.ndarray(array.shape, array.dtype, content))


def _snapshot(name: str, value: Any, attributes: tuple[str, ...], path: tuple[Any, ...]) -> _Snapshot:
    """`attributes` are those that the function reads, and `path` has the functions and modules that led here."""
    value = _python_function(value)
    if isinstance(value, np.generic):
        return _Constant((value.dtype, value.tobytes()), value)
    if isinstance(value, int | float | complex | str | bytes):
        return _Constant((type(value), repr(value)), value)
    if isinstance(value, np.ndarray):
        return _array_constant(name, value)
    if isinstance(value, tuple):
        return _Tuple(type(value), tuple(_snapshot(name, item, attributes, path) for item in value))
    if isinstance(value, FunctionType) and not _is_library(value.__module__):
        return _function_snapshot(value, path)
    if isinstance(value, ModuleType) and not _is_library(value.__name__):
        return _module_snapshot(value, attributes, path)
    return _Constant(id(value), value)  # Numba refuses whatever else could change, such as a list.


def _module_snapshot(module: ModuleType, attributes: tuple[str, ...], path: tuple[Any, ...]) -> _Module:
    found, inner = vars(module), (*path, (module, attributes))
    names = [] if inner[-1] in path else [name for name in attributes if name in found]  # Modules can form a cycle.
    return _Module(module.__name__, tuple((name, _snapshot(name, found[name], attributes, inner)) for name in names))


def _function_snapshot(function: FunctionType, path: tuple[Any, ...]) -> FunctionSnapshot:
    if (function.__module__ or "").startswith("pandas."):
        raise InputTypeError(f"A per-row function cannot call pandas' {function.__name__}. For gaps, use math.isnan.")
    if function in path:
        raise InputError(f"{function.__name__} calls itself, which a per-row function cannot. Write it as a loop.")
    code, namespace = function.__code__, function.__globals__
    if code.co_kwonlyargcount:
        raise InputError(f"{function.__name__} has keyword-only parameters, which Numba cannot compile.")
    global_names, attributes = _names_in(code)
    path = (*path, function)
    try:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        raise InputError(f"{function.__name__} reads a variable from outside that has no value yet.") from None
    return FunctionSnapshot(
        code,
        code.co_filename,
        tuple(
            [(name, _snapshot(name, namespace[name], attributes, path)) for name in global_names if name in namespace]
        ),
        tuple([_snapshot(code.co_freevars[at], value, attributes, path) for at, value in enumerate(cells)]),
        tuple([_snapshot("default", value, attributes, path) for value in function.__defaults__ or ()]),
    )


def snapshot_of(function: Any) -> FunctionSnapshot:
    function = _python_function(function)
    if not isinstance(function, FunctionType):
        raise InputTypeError(f"The per-row function must be written with def or lambda, not be {function!r:.80}.")
    if function.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise InputTypeError(f"{function.__name__} has yield or async, so calling it would do nothing.")
    return _function_snapshot(function, ())
