"""Numba compilation, cached on disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached in NUMBA_CACHE_DIR, the install or the user's cache folder.

    Where none of them is writable, the cache goes to a private temporary folder, which the
    processes forked from this one share.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        try:
            return jit(function)
        except RuntimeError:
            os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="coldrec-numba-")
            numba.core.config.reload_config()
            return jit(function)

    return decorate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)` starts to load an entry into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), generate
