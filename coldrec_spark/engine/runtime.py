"""A Spark session, with the settings that say how to use it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine import session
from coldrec_spark.engine.handover import Handover
from coldrec_spark.kernels import switch
from coldrec_spark.settings.base import EngineSettings

ONE_TASK_BYTES = 8 << 20


class EmbeddingCache(Protocol):
    """Rows of `text_hash, vector` that outlive a run, for each version of a model."""

    def find(self, version: str) -> DataFrame | None: ...

    def add(self, model: str, version: str, vectors: DataFrame) -> None: ...


@dataclass(frozen=True)
class Engine:
    spark: SparkSession
    settings: EngineSettings = field(default_factory=EngineSettings)
    embeddings: EmbeddingCache | None = None

    def __post_init__(self) -> None:
        switch.use(self.settings.kernel)

    @cached_property
    def cores(self) -> int:
        return self.settings.partitions or session.parallelism(self.spark)

    @property
    def handover(self) -> Handover:
        return Handover.of(self.spark)

    def tasks(self, size: float) -> int:
        """The number of tasks that suits about so many bytes.

        The cluster's size is a ceiling, and never a reason for more.
        """
        worthwhile = max(math.sqrt(size / ONE_TASK_BYTES), size / self._block_bytes, 1)
        return self.settings.partitions or min(math.ceil(worthwhile), self.cores)

    def blocks(self, size: float) -> int:
        """The number of blocks for so many bytes. Each task gets as many."""
        tasks = self.tasks(size)
        return tasks * max(1, math.ceil(size / self._block_bytes / tasks))

    def can_broadcast(self, size: float) -> bool:
        return size <= self.settings.broadcast_mb * 2**20

    def small_side(self, frame: DataFrame, size: float) -> DataFrame:
        """Mark the small side of a join, so that the other side stays where it is."""
        return F.broadcast(frame) if self.can_broadcast(4 * size) else frame

    @property
    def driver_bytes(self) -> float:
        given = self.settings.driver_mb
        return given * 2**20 if given else session.driver_bytes(self.spark)

    @property
    def _block_bytes(self) -> float:
        return self.settings.block_mb * 2**20
