"""Whether this process uses Numba. Either way the results are the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, wraps
from importlib.util import find_spec
from typing import Any

uses_numba = find_spec("numba") is not None


def use(kernel: str) -> None:
    global uses_numba
    uses_numba = kernel == "numba"


def current() -> str:
    return "numba" if uses_numba else "scipy"


def compiled_if_used(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a kernel at its first call. Without Numba, Python runs it.

    Of our own functions, it may call only `kth_largest` and those in `intrinsics.py`.
    """
    if function is None:
        return partial(compiled_if_used, **options)

    @cache
    def fast() -> Any:
        from coldrec_spark.kernels.compiled import compiled

        return compiled(**options)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return (fast() if uses_numba else function)(*arguments)

    return call
