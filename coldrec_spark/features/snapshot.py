"""What a job leaves for the Scorer. `core.snapshot` describes the table that it becomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.stored import Stored
from coldrec_spark.engine.frames import together
from coldrec_spark.features.stored import stored_rows


@dataclass(frozen=True)
class Snapshot:
    facts: Stored
    parts: Mapping[str, DataFrame]
    """By name: `id`, and the part's own columns."""
    beside: Mapping[str, Stored] = field(default_factory=dict)
    """By prefix."""

    def to_frame(self, spark: SparkSession, **header: object) -> DataFrame:
        facts = Stored({**self.facts.header, **header, "parts": [*self.parts]}, self.facts.arrays)
        frames = [
            prefixed(stored_rows(spark, stored), prefix)
            for prefix, stored in {"": facts, **self.beside}.items()
        ]
        frames += [rows_of(name, frame) for name, frame in self.parts.items()]
        return together(*frames)


def rows_of(part: str, frame: DataFrame) -> DataFrame:
    own = [name for name in frame.columns if name != "id"]
    return frame.select(F.lit(part).alias("part"), "id", *[F.struct(*own).alias(part)] * bool(own))


def prefixed(rows: DataFrame, prefix: str) -> DataFrame:
    return rows.withColumn("part", F.concat(F.lit(prefix), "part"))
