"""What the stages of one run share: timing, counts, warnings and reusable results."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from coldrec_spark.core.log import log
from coldrec_spark.core.settings import EngineSettings
from coldrec_spark.engine.session import parallelism

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")


@dataclass
class Work:
    spark: SparkSession
    engine: EngineSettings = field(default_factory=EngineSettings)
    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _results: dict[str, Any] = field(default_factory=dict)
    _open: list[str] = field(default_factory=list)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, show it, and label its Spark jobs. An inner stage's time is its own."""
        context = self.spark.sparkContext
        label = context.getLocalProperty("spark.job.description")
        context.setJobDescription(f"coldrec: {name}")
        log.info("%s ...", name, extra={"running": name})
        self._open.append(name)
        start, booked = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            took = time.perf_counter() - start - (sum(self.seconds.values()) - booked)
            self.seconds[name] = self.seconds.get(name, 0.0) + took
            self._open.pop()
            context.setLocalProperty("spark.job.description", label)  # type: ignore[arg-type]
        log.info("%s: %.1f s", name, took, extra={"resumed": self._open[-1:]})

    def reuse(self, name: str, depends_on: object, compute: Callable[[], T]) -> T:
        """Run a stage once for each value of the settings that it depends on.

        The data is no part of the key, so one Work serves one set of inputs.
        """
        key = f"{name}{depends_on!r}"
        if key not in self._results:
            with self.stage(name):
                self._results[key] = compute()
        result: T = self._results[key]
        return result

    def for_other_data(self) -> Work:
        """A Work that reports to this one, and reuses nothing of it."""
        return Work(self.spark, self.engine, self.seconds, {}, self.warnings, {}, self._open)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)

    @property
    def partitions(self) -> int:
        return self.engine.partitions or parallelism(self.spark)
