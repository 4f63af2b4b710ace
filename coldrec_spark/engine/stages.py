"""A stage is a typed function. Its counts and warnings are part of its result.

Whoever wants to time stages, or to reuse their results, watches from outside.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import ParamSpec, Protocol, TypeVar

from pyspark.sql import DataFrame

from coldrec_spark.core.log import log
from coldrec_spark.engine.session import labelled, under_way

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, eq=False)
class Noted:
    """The base of a result that has something to report."""

    counts: Mapping[str, int] = field(default_factory=dict)
    warnings: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Rows(Noted):
    frame: DataFrame


class Watcher(Protocol):
    def __call__(self, name: str, call: partial[T], proceed: Callable[[], T]) -> T:
        """`call` holds the stage's function and arguments, and `proceed` runs it."""


@dataclass
class Record:
    """Shows and times each stage, and gathers its notes. An inner stage's time is its own."""

    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __call__(self, name: str, call: partial[T], proceed: Callable[[], T]) -> T:
        start, booked = time.perf_counter(), sum(self.seconds.values())
        try:
            with under_way(name), labelled(f"coldrec: {name}"):
                result = proceed()
        finally:
            took = time.perf_counter() - start - (sum(self.seconds.values()) - booked)
            self.seconds[name] = self.seconds.get(name, 0.0) + took
        log.info("%s: %.1f s", name, took)
        if isinstance(result, Noted):
            self.counts.update(result.counts)
            for warning in result.warnings:
                self.warn(warning)
        return result

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning("%s", message)


_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """A watcher that is added later stands further outside."""
    inner = _watchers.get() or (() if isinstance(watcher, Record) else (Record(),))
    token = _watchers.set((*inner, watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def stage(name: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A stage may depend on nothing but its arguments, and should take no more than it needs."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def watched(*arguments: P.args, **named: P.kwargs) -> T:
            proceed = call = partial(function, *arguments, **named)
            for watcher in _watchers.get() or (Record(),):
                proceed = partial(watcher, name, call, proceed)
            return proceed()

        return watched

    return decorate


def warn(message: str) -> None:
    """For code between the stages, which has no result to put a warning into."""
    records = [one for one in _watchers.get() if isinstance(one, Record)]
    (records[0] if records else Record()).warn(message)


@contextmanager
def unwatched() -> Iterator[None]:
    """For a stage that calls others on part of the data, whose counts would mislead."""
    token = _watchers.set((_unseen,))
    try:
        yield
    finally:
        _watchers.reset(token)


def _unseen(name: str, call: partial[T], proceed: Callable[[], T]) -> T:
    return proceed()
