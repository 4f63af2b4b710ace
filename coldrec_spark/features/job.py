"""What the commands and the Python API ask of a job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pyspark.sql import DataFrame

from coldrec_spark.features.snapshot import Snapshot
from coldrec_spark.features.stored import Fitted


@dataclass(frozen=True)
class Results:
    tables: Mapping[str, DataFrame]
    """The tables to publish, by name."""
    candidates: int
    snapshot: Snapshot


M = TypeVar("M", bound=Fitted)


class Job(Protocol[M]):
    """A job on one day's inputs."""

    def fit(self) -> M: ...

    @staticmethod
    def load(rows: DataFrame) -> M: ...

    def results(self, model: M) -> Results: ...
