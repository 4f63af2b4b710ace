"""Numba compilation, cached on disk."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import caching, cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, overload

from coldrec_spark.kernels.intrinsics import LANES, add_lanes, lowest_bit, prefetch
from coldrec_spark.kernels.selection import kth_largest, quickselect


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached in NUMBA_CACHE_DIR, the install or the user's cache folder.

    Where none of them is writable, the cache goes to a private temporary folder, which the
    processes forked from this one share.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        own = Path(numba.config.CACHE_DIR or Path(__file__).with_name("__pycache__"))
        if not os.access(own, os.W_OK) and any(own.rglob("*.nbi")):
            # Numba ignores a cache that it cannot write, as in a read-only image.
            inner = caching.UserProvidedCacheLocator.get_suitable_cache_subpath(__file__)
            inner = "" if numba.config.CACHE_DIR else inner
            shutil.copytree(own, copy := _use_private_cache() / inner, dirs_exist_ok=True)
            for folder in (copy, *copy.rglob("*/")):
                folder.chmod(0o700)
        jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        try:
            return jit(function)
        except RuntimeError:
            _use_private_cache()
            return jit(function)

    return decorate


def _use_private_cache() -> Path:
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="coldrec-numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    numba.core.config.reload_config()
    return Path(folder)


@overload(kth_largest, strict=False)
def _kth_largest(values: Any, k: Any) -> Any:
    return quickselect


@overload(add_lanes, strict=False)
def _add_lanes(sums: Any, row: Any, values: Any, their_row: Any, factor: Any) -> Any:
    return lambda sums, row, values, their_row, factor: _simd(sums, row, values, their_row, factor)


@intrinsic
def _simd(_: Any, sums: Any, row: Any, values: Any, their_row: Any, factor: Any) -> Any:
    """LLVM unrolls a loop of eight before it would vectorise it, so the vectors are spelled out."""
    vector = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(at: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, arguments[at])
            if context.enable_boundscheck:
                rows = builder.extract_value(array.shape, 0)
                cgutils.do_boundscheck(context, builder, arguments[at + 1], rows)
            vectors = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(vectors, [arguments[at + 1]])

        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], cgutils.int32_t(lane))
        ours, theirs = address(0), address(2)
        product = builder.fmul(builder.load(theirs, align=4), factors)
        builder.store(builder.fadd(builder.load(ours, align=4), product), ours, align=4)

    return numba.void(sums, numba.int64, values, numba.int64, numba.float32), generate


@overload(lowest_bit, strict=False)
def _lowest_bit(bits: Any) -> Any:
    return lambda bits: trailing_zeros(bits)


@overload(prefetch, strict=False)
def _prefetch(array: Any, index: Any) -> Any:
    return lambda array, index: _start_loading(array, index)


@intrinsic
def _start_loading(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), generate
