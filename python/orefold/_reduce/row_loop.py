"""This module emits the loop that calls a compiled per-row function. It is the `RowLoop` of src/jit/interface.hpp."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from orefold._reduce.cursors import CURSOR_WORDS
from orefold._reduce.machine_code import PORTABLE_LOOP
from orefold._reduce.numba_types import INDEX, POINTER, UpdatesType, call_backend

_BLOCK = ir.LiteralStructType([ir.DoubleType().as_pointer(), INDEX, INDEX, INDEX])  # Values, rows, columns, first row.
_FAILURE = ir.LiteralStructType([INDEX, POINTER, INDEX])  # Row, report, the report's size.
_ROW_LOOP = ir.FunctionType(
    ir.VoidType(), [_BLOCK.as_pointer(), INDEX, INDEX, POINTER.as_pointer(), INDEX.as_pointer(), _FAILURE.as_pointer()]
)


class _LoopBuilder:
    """The number of columns is a constant of the loop, so that loops over a row can be unrolled."""

    def __init__(self, compiled: Any, columns: int, passed: int) -> None:
        self._compiled, self._context, self._columns = compiled, compiled.target_context, columns
        self._row_type, *self._types = compiled.signature.args[: 1 + passed]
        self._defaults = [None] * (len(compiled.signature.args) - 1 - passed)
        self._cursors: list[tuple[str, ir.Value]] = []  # Each open group has its kind and its cursor.
        self.module = self._context.create_module(PORTABLE_LOOP)
        self._function = ir.Function(self.module, _ROW_LOOP, PORTABLE_LOOP)
        self._builder = ir.IRBuilder(self._function.append_basic_block())

    def emit(self) -> None:
        builder = self._builder
        block, first, step, addresses, shapes, failure = self._function.args
        values, rows, _, first_row = cgutils.unpack_tuple(builder, builder.load(block), 4)
        arguments = self._arguments(addresses, shapes)
        end = self._function.append_basic_block()
        with cgutils.for_range_slice(builder, first, rows, step, INDEX) as (position, _):
            start = builder.gep(values, [builder.mul(position, INDEX(self._columns))])
            row = self._array(self._row_type, start, [INDEX(self._columns)])
            row.number = number = builder.add(first_row, position)
            status, _ = self._context.call_internal_no_propagate(
                builder, self._compiled.fndesc, self._compiled.signature, [row._getvalue(), *arguments, *self._defaults]
            )
            with cgutils.if_unlikely(builder, status.is_error):
                self._report(failure, number, status)
                builder.branch(end)
        builder.branch(end)
        builder.position_at_end(end)
        for kind, cursor in self._cursors:  # The threads of a GPU close a group together, even if some have failed.
            call_backend(builder, f"close_{kind}", cursor)
        builder.ret_void()

    def _report(self, failure: ir.Value, number: ir.Value, status: Any) -> None:
        """Reports the pickled exception, which Numba has made a constant of the code."""
        builder = self._builder
        report, size = cgutils.unpack_tuple(builder, builder.load(status.excinfoptr), 2)
        builder.store(cgutils.make_anonymous_struct(builder, [number, report, builder.sext(size, INDEX)]), failure)

    def _items(self, array: ir.Value) -> Iterator[ir.Value]:
        return (self._builder.load(self._builder.gep(array, [INDEX(at)])) for at in itertools.count())

    def _arguments(self, addresses: ir.Value, shapes: ir.Value) -> list[ir.Value]:
        lengths = self._items(shapes)
        return [
            self._argument(kind, memory, list(itertools.islice(lengths, getattr(kind, "ndim", 0))))
            for kind, memory in zip(self._types, self._items(addresses), strict=False)
        ]

    def _argument(self, kind: types.Type, memory: ir.Value, shape: Sequence[ir.Value]) -> ir.Value:
        context, builder = self._context, self._builder
        for length in shape:
            builder.assume(builder.icmp_signed(">=", length, INDEX(0)))
        if isinstance(kind, UpdatesType):
            cursor = builder.bitcast(cgutils.alloca_once(builder, INDEX, CURSOR_WORDS), POINTER)
            call_backend(builder, f"open_{kind.kind}", cursor, memory)
            self._cursors.append((kind.kind, cursor))
            return cgutils.make_anonymous_struct(builder, [cursor, cgutils.pack_array(builder, shape, INDEX)])
        item = kind.dtype if shape else kind
        start = builder.bitcast(memory, context.get_data_type(item).as_pointer())
        return self._array(kind, start, shape)._getvalue() if shape else context.unpack_value(builder, item, start)

    def _array(self, kind: types.Array, start: ir.Value, shape: Sequence[ir.Value]) -> Any:
        item_bytes = INDEX(self._context.get_abi_sizeof(start.type.pointee))
        strides = list(itertools.accumulate(reversed(shape[1:]), self._builder.mul, initial=item_bytes))[::-1]
        array = self._context.make_array(kind)(self._context, self._builder)
        return populate_array(array, start, list(shape), strides, item_bytes, None)


def row_loop(compiled: Any, columns: int, passed: int) -> str:
    """Returns the loop's LLVM IR, for Numba's result of compiling the function for a row and `passed` arguments."""
    builder = _LoopBuilder(compiled, columns, passed)
    builder.emit()
    return str(builder.module)
