"""What the commands and the Python API ask of a job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pyspark.sql import DataFrame

from coldrec_spark.core.settings import JobSettings
from coldrec_spark.core.stored import Stored


class Fitted(Protocol):
    """A model, with those of its parts that stay on the executors."""

    @property
    def settings(self) -> JobSettings: ...

    @property
    def summary(self) -> dict[str, object]:
        """What was learned, as JSON."""

    def stored(self) -> Stored: ...

    def parts(self) -> Mapping[str, DataFrame]:
        """The stored rows that are not on the driver, by the name of their part."""


@dataclass(frozen=True)
class Results:
    tables: Mapping[str, DataFrame]
    """The tables to publish, by name."""
    candidates: int


M = TypeVar("M", bound=Fitted)


class Job(Protocol[M]):
    """A job on one day's inputs."""

    def fit(self) -> M: ...

    @staticmethod
    def load(rows: DataFrame) -> M: ...

    def results(self, model: M) -> Results: ...
