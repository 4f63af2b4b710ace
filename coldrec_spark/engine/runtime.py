"""A Spark session, with the settings that say how to use it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession

from coldrec_spark.core.settings import EngineSettings
from coldrec_spark.engine import session


class EmbeddingCache(Protocol):
    """Rows of `text_hash, vector` that outlive a run, for each version of a model."""

    def find(self, version: str) -> DataFrame | None: ...

    def add(self, model: str, version: str, vectors: DataFrame) -> None: ...


@dataclass(frozen=True)
class Engine:
    spark: SparkSession
    settings: EngineSettings = field(default_factory=EngineSettings)
    embeddings: EmbeddingCache | None = None

    @cached_property
    def partitions(self) -> int:
        return self.settings.partitions or session.parallelism(self.spark)

    @property
    def driver_bytes(self) -> float:
        given = self.settings.driver_mb
        return given * 2**20 if given else session.driver_bytes(self.spark)
