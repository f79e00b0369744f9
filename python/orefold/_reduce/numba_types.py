"""This module teaches Numba the types that a per-row function receives: the row, and a group during a pass."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors, imputils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, signature
from numba.extending import (
    lower_builtin,
    lower_cast,
    lower_getattr,
    lower_getattr_generic,
    models,
    overload,
    register_model,
)
from numba.np.numpy_support import from_dtype

from orefold._reduce.arguments import ArgumentType, kind_of
from orefold._reduce.failures import INDEX_OUT_OF_RANGE
from orefold._sources.base import listing

INDEX = ir.IntType(64)
POINTER = ir.IntType(8).as_pointer()

COLUMN_PREFIX = "column "  # It marks an attribute of a row as a column's name.


class RowType(types.Array):
    """A row is a read-only array of float64, with its number and the names of its columns."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        super().__init__(types.float64, 1, "C", readonly=True, name="read-only row")

    @property
    def key(self) -> tuple[str, ...]:
        return self.names

    def is_ambiguous(self, name: str) -> bool:
        """Returns whether a column has the name of another attribute of the row, or is likely to be meant by it."""
        if name in ("size", "number"):
            return name in map(str.lower, self.names)
        return name in self.names and hasattr(np.ndarray, name)

    def position_of(self, name: str) -> int:
        if name not in self.names:
            known = f"Its columns are {listing(self.names)}." if self.names else "It has no names, so use row[0]."
            raise errors.TypingError(f"The data has no column {name!r}. {known}")
        return self.names.index(name)


class UpdatesType(types.Type):
    """This is a group during a pass. Its elements can be updated, and never read."""

    def __init__(self, operation: str, dtype: np.dtype[Any], ndim: int) -> None:
        self.kind = kind_of(operation, dtype).name
        self.value_type = None if operation == "count" else from_dtype(dtype)
        self.ndim = ndim
        super().__init__(f"{operation.title()}({dtype}, {ndim}d)")


def numba_type(argument: ArgumentType) -> types.Type:
    if argument.operation is not None:
        return UpdatesType(argument.operation, argument.dtype, argument.ndim)
    item = from_dtype(argument.dtype)
    return types.Array(item, argument.ndim, "C", readonly=True) if argument.ndim else item


@register_model(RowType)
class _RowModel(models.StructModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        array = manager[row.copy()]
        super().__init__(manager, row, [*zip(array._fields, array._members, strict=True), ("number", types.int64)])


@register_model(UpdatesType)
class _UpdatesModel(models.StructModel):
    """The cursor is storage whose meaning the device's backend gives."""

    def __init__(self, manager: Any, group: UpdatesType) -> None:
        members = [("cursor", types.voidptr), ("shape", types.UniTuple(types.int64, group.ndim))]
        super().__init__(manager, group, members)


def _fields(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
    return cgutils.create_struct_proxy(kind)(context, builder, value=value)


def require(context: Any, builder: ir.IRBuilder, condition: ir.Value, error: type[Exception], text: str) -> None:
    """Emits code that raises the error unless the condition holds."""
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        context.call_conv.return_user_exc(builder, error, (text,))


def call_backend(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> None:
    """Emits a call of a function that each device's backend defines."""
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, f"orefold_{name}"), arguments)


@lower_cast(RowType, types.Array)
def _row_as_array(context: Any, builder: ir.IRBuilder, row: RowType, array: types.Array, value: ir.Value) -> ir.Value:
    result = context.get_constant_undef(array)
    for position in range(len(result.type.elements)):
        result = builder.insert_value(result, builder.extract_value(value, position), position)
    return result


@infer_getattr
class _RowAttributes(AttributeTemplate):
    """Numba's own code for arrays gets rows too, so an array's attributes keep their meaning."""

    key = RowType

    def generic_resolve(self, row: RowType, name: str) -> types.Type | None:
        if name == "number":
            return types.int64
        if hasattr(np.ndarray, name):
            return None
        row.position_of(name.removeprefix(COLUMN_PREFIX))
        return types.float64


@lower_getattr_generic(RowType)
def _row_attribute(context: Any, builder: ir.IRBuilder, row: RowType, value: ir.Value, name: str) -> ir.Value:
    fields = _fields(context, builder, row, value)
    if name == "number":
        return fields.number
    return builder.load(builder.gep(fields.data, [INDEX(row.position_of(name.removeprefix(COLUMN_PREFIX)))]))


@overload(operator.getitem, prefer_literal=True, strict=False)
def _column_by_name(row: types.Type, name: types.Type) -> Callable[..., Any] | None:
    if not (isinstance(row, RowType) and isinstance(name, types.StringLiteral)):
        return None
    position = row.position_of(name.literal_value)
    return lambda row, name: row[position]


def _check_index(group: UpdatesType, index: types.Type) -> None:
    parts = list(index) if isinstance(index, types.BaseTuple) else [index]
    if not all(isinstance(part, types.Integer | types.Boolean) for part in parts):
        raise errors.TypingError(f"A group's index must be made of integers, not {index}. Convert a float with int().")
    if len(parts) != group.ndim:
        raise errors.TypingError(f"The group has {group.ndim} dimensions, but the index has {len(parts)}.")


def _check_value(group: UpdatesType, value: types.Type) -> None:
    is_float = isinstance(value, types.Float) and isinstance(group.value_type, types.Float)
    if isinstance(value, types.Integer | types.Boolean) or (is_float and value <= group.value_type):
        return
    advice = f" It would be rounded, so convert it with np.{group.value_type}()." * isinstance(value, types.Float)
    raise errors.TypingError(f"The group takes values of {group.value_type}, not {value}.{advice}")


class _UpdateMethod(AbstractTemplate):
    key = "orefold.update"

    def generic(self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> Any:
        group = self.this
        names = ["index"] * (group.ndim > 0) + ["value"] * (group.value_type is not None)
        if keywords or len(arguments) != len(names):
            advice = " Its index is one tuple." * (group.ndim > 1)
            raise errors.TypingError(f"This group is updated as update({', '.join(names)}), without keywords.{advice}")
        arguments = [types.unliteral(one.type if isinstance(one, types.Optional) else one) for one in arguments]
        if group.ndim > 0:
            _check_index(group, arguments[0])
        if group.value_type is not None:
            _check_value(group, arguments[-1])
        return signature(types.none, *arguments, recvr=group)


@infer_getattr
class _UpdatesAttributes(AttributeTemplate):
    key = UpdatesType

    def resolve_update(self, group: UpdatesType) -> types.Type:
        return types.BoundFunction(_UpdateMethod, group)

    def resolve_shape(self, group: UpdatesType) -> types.Type:
        return types.UniTuple(types.int64, group.ndim)


@lower_getattr(UpdatesType, "shape")
def _shape_of_group(context: Any, builder: ir.IRBuilder, group: UpdatesType, value: ir.Value) -> ir.Value:
    return _fields(context, builder, group, value).shape


@overload(len, strict=False)
def _length_of_group(group: types.Type) -> Callable[..., Any] | None:
    return (lambda group: group.shape[0]) if isinstance(group, UpdatesType) and group.ndim > 0 else None


def _element(context: Any, builder: ir.IRBuilder, shape: ir.Value, kind: types.Type, index: ir.Value) -> ir.Value:
    """Emits the number of an element in row-major order, with a check of each part of its index."""
    is_tuple = isinstance(kind, types.BaseTuple)
    parts = zip(kind, cgutils.unpack_tuple(builder, index), strict=True) if is_tuple else [(kind, index)]
    element = INDEX(0)
    for (part_kind, part), length in zip(parts, cgutils.unpack_tuple(builder, shape), strict=True):
        position = context.cast(builder, part, part_kind, types.int64)
        require(context, builder, builder.icmp_unsigned("<", position, length), IndexError, INDEX_OUT_OF_RANGE)
        element = builder.add(builder.mul(element, length), position)
    return element


@lower_builtin(_UpdateMethod.key, UpdatesType, types.VarArg(types.Any))
def _update(context: Any, builder: ir.IRBuilder, call: Any, values: Sequence[ir.Value]) -> ir.Value:
    group = call.args[0]
    fields = _fields(context, builder, group, values[0])
    element = _element(context, builder, fields.shape, call.args[1], values[1]) if group.ndim else INDEX(0)
    value = INDEX(0)
    if group.value_type is not None:
        value = context.cast(builder, values[-1], call.args[-1], group.value_type)
    if (call.args[-1], group.value_type) == (types.uint64, types.int64):
        require(context, builder, builder.icmp_signed(">=", value, INDEX(0)), OverflowError, "the value exceeds int64")
    call_backend(builder, f"update_{group.kind}", fields.cursor, element, value)
    return imputils.impl_ret_untracked(context, builder, types.none, context.get_dummy_value())
