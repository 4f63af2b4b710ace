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
from numba.extending import intrinsic, overload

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
