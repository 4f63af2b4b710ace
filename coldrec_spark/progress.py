"""What a command notes as it works: the time of each stage, counts, and warnings."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

from coldrec_spark.log import log


@dataclass
class Record:
    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """Their first lines, which never hold a user's id."""
    label: Callable[[str], AbstractContextManager[object]] = nullcontext
    """Names a stage's jobs in Spark."""


_record: ContextVar[Record | None] = ContextVar("record", default=None)


@contextmanager
def recording(record: Record) -> Iterator[Record]:
    token = _record.set(record)
    try:
        yield record
    finally:
        _record.reset(token)


@contextmanager
def under_way(name: str) -> Iterator[None]:
    """Tell a progress display what is being waited for, and when that ends, however it ends."""
    log.debug("%s ...", name, extra={"started": name})
    try:
        yield
    finally:
        log.debug("%s ended", name, extra={"ended": name})


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Show and time a block or a function. An inner stage's time is its own."""
    record = _record.get() or Record()
    start, booked = time.perf_counter(), sum(record.seconds.values())
    try:
        with under_way(name), record.label(f"coldrec: {name}"):
            yield
    finally:
        took = time.perf_counter() - start - (sum(record.seconds.values()) - booked)
        record.seconds[name] = record.seconds.get(name, 0.0) + took
    log.info("%s: %.1f s", name, took)


def count(found: Mapping[str, float]) -> None:
    (_record.get() or Record()).counts.update({name: int(n) for name, n in found.items()})


def warn(message: str) -> None:
    warnings, first = (_record.get() or Record()).warnings, message.partition("\n")[0]
    if first not in warnings:
        warnings.append(first)
        log.warning("%s", message)
