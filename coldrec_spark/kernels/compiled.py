"""Numba compilation, cached on disk."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from inspect import getsource
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from coldrec_spark.kernels import intrinsics, selection, simd

_SHARED_CODE = f"_{zlib.crc32(''.join(map(getsource, (intrinsics, selection, simd))).encode()):x}"
"""Numba's cache knows only of a kernel's own file, so the rest of its code goes into its name."""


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
        function.__qualname__ += _SHARED_CODE
        jit = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
        try:
            return jit(function)
        except RuntimeError:
            _use_private_cache()
            return jit(function)

    return decorate


def borrowing(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`compiled`, for a function that makes no array and returns none.

    It need not count references, which would take an atomic step for each array at each call.
    """
    return compiled(_nrt=False, **options)


def _use_private_cache() -> Path:
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="coldrec-numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    numba.core.config.reload_config()
    return Path(folder)
