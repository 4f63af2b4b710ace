"""A catalog from a log, for users who have only their order lines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.engine.frames import keep
from coldrec_spark.inputs.conditions import mentions
from coldrec_spark.settings.source import Kind, Shape, Source

_NUMBERS: dict[str, Kind] = {"rating": "number", "weight": "count"}


def log_shape(source: Source, columns: Mapping[str, Kind]) -> Shape:
    """A row without a user still shows that its item exists."""
    compared = {n: kind for n, kind in _NUMBERS.items() if mentions(source.where or "", [n])}
    optional: dict[str, Kind] = {"time": "time", "expires": "date", "title": "any", **compared}
    return Shape({**columns, "item_id": "id"}, optional)


def items_of(log: DataFrame, columns: Iterable[str]) -> DataFrame:
    """An item is published at its first event, and each column takes its commonest value.

    Empty values do not count, and of equally common ones the smallest wins.
    """
    wanted = {*columns, "title", "name", "expires"} - {"item_id", "published"}
    values = [
        F.mode(filled(field), deterministic=True).alias(field.name)
        for field in log.schema
        if field.name in wanted
    ]
    if "time" in log.columns:
        values.append(F.min("time").alias("published"))
    items = log.groupBy("item_id").agg(*values) if values else log.select("item_id").distinct()
    items = keep(items, eager=False)
    return items


def filled(field: T.StructField) -> Column:
    """The column, with null for blank text and for an empty list."""
    column = F.col(field.name)
    if isinstance(field.dataType, T.ArrayType):
        return F.when(F.array_size(column) > 0, column)
    return F.when(F.trim(column) != "", column) if field.dataType == T.StringType() else column
