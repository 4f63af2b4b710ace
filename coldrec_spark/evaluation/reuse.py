"""Trials and rival methods share the stages whose arguments are the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import TypeVar, cast

from coldrec_spark.core.settings import Settings

T = TypeVar("T")
_BY_VALUE = (Settings, tuple, str, int, float, date)


@dataclass
class Reuse:
    """A watcher of stages. Settings count by their value, and data by its identity."""

    _done: list[tuple[list[object], object]] = field(default_factory=list)

    def __call__(self, name: str, call: partial[T], proceed: Callable[[], T]) -> T:
        asked = [call.func, *call.args, *call.keywords, *call.keywords.values()]
        for earlier, result in self._done:
            if len(earlier) == len(asked) and all(map(_same, earlier, asked)):
                return cast(T, result)
        self._done.append((asked, found := proceed()))
        return found


def _same(one: object, other: object) -> bool:
    return one is other or (
        isinstance(one, _BY_VALUE) and type(one) is type(other) and one == other
    )
