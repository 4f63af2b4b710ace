"""What Numba compiles for the functions in `intrinsics.py`, and for `kth_largest`.

LLVM unrolls a loop of eight before it would vectorise it, so the vectors are spelled out. No
product is fused with its sum, so the results are those of the plain forms to the last bit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, overload

from coldrec_spark.kernels import intrinsics
from coldrec_spark.kernels.intrinsics import LANES, WIDE_LANES
from coldrec_spark.kernels.selection import kth_largest, quickselect

_SPAN = numba.types.UniTuple(numba.int64, 2)


@dataclass(frozen=True)
class _Writer:
    """It writes one call's instructions. An array is named by its place among the arguments."""

    context: Any
    builder: Any
    signature: Any
    arguments: Any

    def address(self, place: int, index: Any, lanes: int = 0) -> Any:
        """Of an entry, or with `lanes` of a matrix's row."""
        kind, builder = self.signature.args[place], self.builder
        array = self.context.make_array(kind)(self.context, builder, self.arguments[place])
        if self.context.enable_boundscheck:
            size = builder.extract_value(array.shape, 0)
            cgutils.do_boundscheck(self.context, builder, index, size)
        row = ir.VectorType(ir.FloatType(), lanes).as_pointer()
        return builder.gep(builder.bitcast(array.data, row) if lanes else array.data, [index])

    def lanes_at(self, place: int, row: Any, column: Any) -> Any:
        """The address of LANES entries in a row of a matrix."""
        kind, context, builder = self.signature.args[place], self.context, self.builder
        array = context.make_array(kind)(context, builder, self.arguments[place])
        where = partial(cgutils.get_item_pointer, context, builder, kind, array)
        if context.enable_boundscheck:
            where([row, builder.add(column, column.type(LANES - 1))], boundscheck=True)
        vector = ir.VectorType(ir.FloatType(), LANES)
        return builder.bitcast(where([row, column]), vector.as_pointer())

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Each round swaps the corners of the squares of one size."""
        order, lanes = ir.VectorType(cgutils.int32_t, LANES), range(LANES)
        for step in (1, 2, 4):
            upper = order([LANES + at - step if at & step else at for at in lanes])
            lower = order([LANES + at if at & step else at + step for at in lanes])
            rows = [
                self.builder.shuffle_vector(
                    rows[at & ~step], rows[at | step], lower if at & step else upper
                )
                for at in lanes
            ]
        return rows

    def index(self, place: int, at: Any) -> Any:
        return self.builder.zext(self.builder.load(self.address(place, at)), cgutils.intp_t)

    def plus_product(self, total: Any, address: Any, factor: Any) -> Any:
        builder, lanes = self.builder, total.type.count
        first = builder.insert_element(total.type(None), factor, cgutils.int32_t(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes)(None))
        return builder.fadd(total, builder.fmul(builder.load(address, align=4), factors))

    def add_rows(self, lanes: int, maps: list[int]) -> None:
        """An entry's row of the matrix is found through each of `maps` in turn."""
        builder, ours = self.builder, self.address(0, self.arguments[1], lanes)
        total = cgutils.alloca_once_value(builder, builder.load(ours, align=4))
        start, end = cgutils.unpack_tuple(builder, self.arguments[-1])
        with cgutils.for_range(builder, end, start) as loop:
            row = loop.index
            for place in maps:
                row = self.index(place, row)
            value = builder.load(self.address(-2, loop.index))
            added = self.plus_product(builder.load(total), self.address(2, row, lanes), value)
            builder.store(added, total)
        builder.store(builder.load(total), ours, align=4)


@intrinsic
def _add_lanes(_: Any, sums: Any, row: Any, values: Any, their_row: Any, factor: Any) -> Any:
    def generate(*call: Any) -> None:
        writer = _Writer(*call)
        builder, arguments = writer.builder, writer.arguments
        ours, theirs = (writer.address(at, arguments[at + 1], LANES) for at in (0, 2))
        added = writer.plus_product(builder.load(ours, align=4), theirs, arguments[4])
        builder.store(added, ours, align=4)

    return numba.void(sums, numba.int64, values, numba.int64, numba.float32), generate


@intrinsic
def _add_rows(
    _: Any, sums: Any, row: Any, matrix: Any, places: Any, terms: Any, values: Any, span: Any
) -> Any:
    signature = numba.void(sums, numba.int64, matrix, places, terms, values, _SPAN)
    return signature, lambda *call: _Writer(*call).add_rows(LANES, [4, 3])


@intrinsic
def _add_wide_rows(
    _: Any, sums: Any, row: Any, matrix: Any, terms: Any, values: Any, span: Any
) -> Any:
    signature = numba.void(sums, numba.int64, matrix, terms, values, _SPAN)
    return signature, lambda *call: _Writer(*call).add_rows(WIDE_LANES, [3])


@intrinsic
def _put_transposed(_: Any, target: Any, source: Any, row: Any, column: Any, shift: Any) -> Any:
    def generate(*call: Any) -> None:
        writer = _Writer(*call)
        builder, (row, column, shift) = writer.builder, writer.arguments[2:]
        steps = [row.type(step) for step in range(LANES)]
        places = (writer.lanes_at(1, builder.add(row, step), column) for step in steps)
        square = writer.transposed([builder.load(place, align=4) for place in places])
        for step, values in zip(steps, square, strict=True):
            place = writer.lanes_at(0, builder.add(column, step), builder.add(shift, row))
            builder.store(values, place, align=4)

    return numba.void(target, source, numba.int64, numba.int64, numba.int64), generate


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), generate


def _compile_as(plain: Any, compiled: Any) -> None:
    overload(plain, strict=False)(lambda *_: lambda *arguments: compiled(*arguments))


_compile_as(intrinsics.add_lanes, _add_lanes)
_compile_as(intrinsics.add_rows, _add_rows)
_compile_as(intrinsics.add_wide_rows, _add_wide_rows)
_compile_as(intrinsics.put_transposed, _put_transposed)
_compile_as(intrinsics.prefetch, _prefetch)
_compile_as(intrinsics.lowest_bit, trailing_zeros)
overload(kth_largest, strict=False)(lambda values, k: quickselect)
