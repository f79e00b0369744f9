"""This is Numba's compiler with more checks. Whatever would be undefined, and so differ between devices, raises."""

import math
import operator
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import (
    callconv,
    cgutils,
    compiler,
    compiler_machinery,
    cpu,
    errors,
    ir_utils,
    lowering,
    typed_passes,
    untyped_passes,
)
from numba.core.ir import Arg, Assign, Del, Var

from orefold._reduce.numba_types import COLUMN_PREFIX, RowType, require

NO_VECTORS = "noimplicitfloat"  # This attribute keeps Numba's LLVM from vectorising for this machine's CPU.

_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)
_SHIFTS = (operator.lshift, operator.rshift, operator.ilshift, operator.irshift)
_UNCHECKED_ATTRIBUTES = ("ctypes", "flat")


class _LocatingCallConv(callconv.CPUCallConv):
    """This calling convention gives each error the line that is being lowered, which Numba's own checks leave out."""

    def set_static_user_exc(
        self, builder: ir.IRBuilder, exc: Any, exc_args: Any = None, loc: Any = None, func_name: str | None = None
    ) -> None:
        self._builder = builder
        super().set_static_user_exc(builder, exc, exc_args, loc, func_name)

    def build_excinfo_struct(self, exc: Any, exc_args: Any, loc: Any, func_name: str | None) -> Any:
        if self._builder is not (lower := self.context.lower).builder:  # This is a function of Numba's own.
            return exc, exc_args, None
        return exc, exc_args, (lower.func_ir.func_id.func_name, lower.loc.filename, lower.loc.line)


class _LocatingContext(cpu.CPUContext):
    lower: lowering.Lower

    @property
    def call_conv(self) -> _LocatingCallConv:
        return _LocatingCallConv(self)


def _source_names(variables: Iterable[Var]) -> list[str]:
    return [variable.unversioned_name for variable in variables if not variable.is_temp]


def _is_inserted(inst: Any) -> bool:
    """Returns whether Numba made this assignment, where the paths to several versions of one variable meet."""
    if not isinstance(inst, Assign):
        return False
    if isinstance(inst.value, Var):
        return bool(inst.value.unversioned_name == inst.target.unversioned_name)
    return getattr(inst.value, "op", None) in ("null", "undef")


class _CheckedLower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self.context.__class__ = _LocatingContext  # The context is this lowering's own copy.
        self.context.lower = self
        self.context.error_model = callconv.create_error_model("python", self.context)
        self._is_assigned: dict[str, ir.Value] = {}

    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add(NO_VECTORS)

    def lower_inst(self, inst: Any) -> None:
        """Numba would read zero from a variable that has no value yet, so each gets a flag, which LLVM mostly drops."""
        if isinstance(inst, Del) or _is_inserted(inst) or self.generator_info:  # A flag would not outlast a yield.
            super().lower_inst(inst)
            return
        assigned = [inst.target] if isinstance(inst, Assign) else []
        for name in _source_names(variable for variable in inst.list_vars() if variable not in assigned):
            text = f"the variable {name!r} has no value yet"
            require(self.context, self.builder, self.builder.load(self._flag(name)), UnboundLocalError, text)
        super().lower_inst(inst)
        for name in _source_names(assigned):
            self.builder.store(cgutils.true_bit, self._flag(name))

    def _flag(self, name: str) -> ir.Value:
        if name not in self._is_assigned:
            self._is_assigned[name] = cgutils.alloca_once(self.builder, cgutils.bool_t)  # It starts as zero.
        return self._is_assigned[name]

    def lower_dynamic_raise(self, inst: Any) -> None:
        raise errors.UnsupportedError("An exception's message must be a constant. Orefold adds the row.", inst.loc)

    def lower_expr(self, resty: types.Type, expr: Any) -> ir.Value:
        if expr.op == "getattr" and isinstance(owner := self.typeof(expr.value.name), types.Array):
            if isinstance(owner, RowType) and owner.is_ambiguous(expr.attr):
                raise errors.UnsupportedError(f"Write row[{expr.attr!r}] for that column here.", expr.loc)
            if expr.attr in _UNCHECKED_ATTRIBUTES:
                raise errors.UnsupportedError(f"Reads through .{expr.attr} are not checked. Use an index.", expr.loc)
        return super().lower_expr(resty, expr)

    def lower_call(self, resty: types.Type, expr: Any) -> ir.Value:
        callee, result = self.typeof(expr.func.name), self.fndesc.calltypes[expr].return_type
        function = getattr(callee, "typing_key", None)
        if function is np.lib.stride_tricks.as_strided:
            raise errors.UnsupportedError("Reads through as_strided are not checked. Use an index.", expr.loc)
        converts = isinstance(callee, types.NumberClass) or function in _TO_INTEGER
        if converts and isinstance(result, types.Integer) and expr.args:
            self._check_conversion(expr.args[0], result)
        return super().lower_call(resty, expr)

    def lower_binop(self, resty: types.Type, expr: Any, op: Any) -> ir.Value:
        if op in _SHIFTS and isinstance(result := self.fndesc.calltypes[expr].return_type, types.Integer):
            count = self._cast_var(expr.rhs, types.int64)
            fits = self.builder.icmp_unsigned("<", count, count.type(result.bitwidth))
            require(self.context, self.builder, fits, ValueError, "a shift count is negative or too large")
        return super().lower_binop(resty, expr, op)

    def _check_conversion(self, variable: Any, integer: types.Integer) -> None:
        given = self.typeof(variable.name)
        if not isinstance(given.type if isinstance(given, types.Optional) else given, types.Float):
            return
        value = self._cast_var(variable, types.float64)
        fits = self.builder.and_(
            self.builder.fcmp_ordered(">", value, value.type(float(integer.minval - 1))),
            self.builder.fcmp_ordered("<", value, value.type(float(integer.maxval + 1))),
        )
        text = f"cannot convert NaN, infinity or too large a number to {integer}"
        require(self.context, self.builder, fits, ValueError, text)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(typed_passes.BaseNativeLowering):
    _name = "orefold_checked_lowering"
    lowering_class = _CheckedLower


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _PreferColumns(compiler_machinery.FunctionPass):
    """This pass makes `row.size` the column, where there is one of that name, and not the array's attribute."""

    _name = "orefold_prefer_columns"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for read in block.find_exprs("getattr"):
                owner = ir_utils.guard(ir_utils.get_definition, state.func_ir, read.value)
                kind = state.args[owner.index] if isinstance(owner, Arg) else None
                if isinstance(kind, RowType) and kind.is_ambiguous(read.attr):
                    read.attr = COLUMN_PREFIX + read.attr
        return True


class _CheckedCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_CheckedLowering if step is typed_passes.NativeLowering else step, title) for step, title in manager.passes
        ]
        manager.add_pass_after(_PreferColumns, untyped_passes.ReconstructSSA)
        manager.finalize()
        return [manager]


def checked_jit(function: FunctionType) -> Any:
    """Returns Numba's dispatcher for the function, with every check."""
    return numba.njit(
        function,
        pipeline_class=_CheckedCompiler,
        boundscheck=True,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
