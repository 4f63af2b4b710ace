"""A catalog from a log, for users who have only their order lines."""

from __future__ import annotations

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.engine.frames import keep
from coldrec_spark.model.cells.moments import date_flag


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
        is_date = F.min(F.when(F.col("time").isNotNull(), F.struct("time", date_flag("time"))))
        values.append(F.min("time").alias("published"))
        values.append(is_date[date_flag("time")].alias(date_flag("published")))
    items = log.groupBy("item_id").agg(*values) if values else log.select("item_id").distinct()
    return keep(items, eager=False)


def filled(field: T.StructField) -> Column:
    """The column, with null for blank text and for an empty list."""
    column = F.col(field.name)
    if isinstance(field.dataType, T.ArrayType):
        return F.when(F.array_size(column) > 0, column)
    return F.when(F.trim(column) != "", column) if field.dataType == T.StringType() else column
