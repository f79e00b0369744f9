"""This module compiles a per-row function and its loop to LLVM IR that is for no device in particular.

Both devices and all processes start from this one IR, so they do the same arithmetic and make the same checks.
"""

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from numba import none
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from orefold import _core
from orefold._errors import InputError, InputTypeError
from orefold._reduce.arguments import ArgumentType
from orefold._reduce.c_library import RESHAPE, is_portable, with_portable_names
from orefold._reduce.machine_code import PORTABLE_LOOP, keep_only
from orefold._reduce.numba_types import RowType, numba_type
from orefold._reduce.pipeline import NO_VECTORS, checked_jit
from orefold._reduce.row_loop import row_loop
from orefold._reduce.snapshots import FunctionSnapshot

_ALLOCATION_ADVICE = (
    "It needs memory of its own, as for a new array or a list, and a per-row function has none. "
    "Write a loop in place of arithmetic on a whole row, and take out any print."
)
_NUMBA_STAGES = re.compile(r"^(Failed in \w+ mode pipeline|During: Pass ).*\n?", re.MULTILINE)
# Numba reports these slips with a list of every signature that it knows.
_ADVICE_BY_SIGNATURE = {
    r">>> (\w*[gs]etitem|iadd|isub)\((Count|Sum|Min|Max)\(": "A group cannot be read. Call its update method.",
    r">>> getitem\((readonly array\(.*\)|read-only row), float64\)": "An index is a float. Convert it with int().",
}
_REFERENCE_COUNTING = re.compile(r"^.*call void @NRT_(in|de)cref\(.*\n", re.MULTILINE)

# Numba links what it compiles, so the updates need an address. That copy of the code is never run.
for _kind in _core.ArgumentKind:
    llvm.add_symbol(f"orefold_update_{_kind.name}", 1)


def _refusal(name: str, reason: str) -> InputTypeError:
    return InputTypeError(f"The function {name} cannot be compiled. {reason}")


def _check_parameters(function: Any, passed: int) -> None:
    signature = inspect.signature(function)
    if any(one.kind not in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) for one in signature.parameters.values()):
        raise _refusal(function.__name__, "It can have no * or ** among its parameters.")
    try:
        signature.bind(*range(1 + passed))
    except TypeError:
        given = f"It is called with the row and {passed} more"
        raise _refusal(function.__name__, f"{given}, but its parameters are {signature}.") from None


def _compiled(dispatcher: Any, types: Sequence[Any]) -> Any:
    try:
        _, _, with_defaults, _ = dispatcher.get_call_template(tuple(types), {})
    except Exception as error:  # Numba's errors have no common base.
        text = _NUMBA_STAGES.sub("", str(error)).strip() or f"Numba failed with {error!r}."
        for pattern, advice in _ADVICE_BY_SIGNATURE.items():
            if re.search(pattern, text):
                text = f"{advice}\n{''.join(text.partition('File ')[1:])}"
        raise _refusal(dispatcher.__name__, text) from None
    return dispatcher.overloads[tuple(with_defaults)]


def _portable_body(compiled: Any) -> str:
    """Code that allocates is refused, so there are no references to count."""
    body = compiled.library.get_llvm_str().replace(NO_VECTORS, "nounwind")
    return with_portable_names(_REFERENCE_COUNTING.sub("", body))


def _check_self_contained(name: str, module: llvm.ModuleRef) -> None:
    """Refuses code that calls or reads anything that only this process's CPU has."""
    missing = [one.name for one in module.functions if one.is_declaration and not is_portable(one.name)]
    missing += [one.name for one in module.global_variables if one.is_declaration or "dynamic.globals" in one.name]
    if any("NRT" in symbol for symbol in missing):
        raise _refusal(name, _ALLOCATION_ADVICE)
    if missing:
        raise _refusal(name, f"It needs {missing[0]}, but can only do arithmetic: no print, random numbers or BLAS.")


@functools.lru_cache(maxsize=256)
def portable_code(
    function: FunctionSnapshot, columns: int, names: tuple[str, ...], arguments: tuple[ArgumentType, ...]
) -> str:
    """Returns the IR of the function's loop over rows that have these columns."""
    if config.DISABLE_JIT or config.BOUNDSCHECK == 0:
        raise InputError("of.reduce needs Numba's compiler and checks. Unset NUMBA_DISABLE_JIT and NUMBA_BOUNDSCHECK.")
    with global_compiler_lock:
        dispatcher = function.rebuilt(checked_jit)
        _check_parameters(dispatcher.py_func, len(arguments))
        compiled = _compiled(dispatcher, [RowType(names), *map(numba_type, arguments)])
        body = _portable_body(compiled)
        if compiled.signature.return_type != none and "orefold_update_" not in body:
            raise _refusal(dispatcher.__name__, "It returns a value, but updates no group. Call a group's update.")
        module = llvm.parse_assembly(row_loop(compiled, columns, len(arguments)))
        module.link_in(llvm.parse_assembly(body))
        module.link_in(llvm.parse_assembly(RESHAPE))
        keep_only(module, PORTABLE_LOOP)
        _check_self_contained(dispatcher.__name__, module)
        return str(module)
