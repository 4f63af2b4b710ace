"""A model's stored rows as a DataFrame, with the parts that have a row for each item."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.settings import JobSettings
from coldrec_spark.core.stored import LIST_TYPES, Stored
from coldrec_spark.engine.frames import from_columns, together

SCHEMA = "part string, id string, " + ", ".join(f"{n} array<{t}>" for n, t in LIST_TYPES.items())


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


def to_frame(spark: SparkSession, fitted: Fitted, with_rules: bool) -> DataFrame:
    """A run's rules are that day's business, and their SQL may hold a secret."""
    (header, arrays), parts = fitted.stored(), fitted.parts()
    settings = {
        key: value for key, value in header["settings"].items() if with_rules or key != "rules"
    }
    stored = Stored({**header, "settings": settings, "parts": list(parts)}, arrays)
    return together(stored_rows(spark, stored), *parts.values())


def stored_rows(spark: SparkSession, stored: Stored) -> DataFrame:
    return together(*(from_columns(spark, piece, SCHEMA) for piece in stored.pieces()))


def from_frame(rows: DataFrame, job: str, per_item: Iterable[str] = ()) -> Stored:
    """Bound: all but the per-item parts was on a driver when it was stored."""
    return Stored.from_rows(rows.where(~F.col("part").isin(list(per_item))).toArrow(), job)


def item_part(frame: DataFrame, part: str, **columns: Column) -> DataFrame:
    """Rows of a per-item part, from a frame with `item_id`."""
    filled = [columns.get(n, F.array()).cast(f"array<{t}>").alias(n) for n, t in LIST_TYPES.items()]
    return frame.select(F.lit(part).alias("part"), F.col("item_id").alias("id"), *filled)


def part_of(rows: DataFrame, part: str, **columns: Column) -> DataFrame:
    named = (column.alias(name) for name, column in columns.items())
    return rows.where(F.col("part") == part).select(F.col("id").alias("item_id"), *named)
