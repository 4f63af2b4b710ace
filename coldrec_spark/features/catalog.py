"""Small facts about a catalog's rows."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.settings import DAY


def day_published(catalog: DataFrame) -> Column:
    """Days since 1970, or null."""
    if "published" not in catalog.columns:
        return F.lit(None).cast("long")
    return F.floor(F.unix_seconds("published") / DAY)


def is_listed(items: DataFrame, listed: DataFrame, name: str) -> DataFrame:
    """Adds a column that says whether each `item_id` is in `listed`."""
    marks = listed.select("item_id", F.lit(True).alias(name)).distinct()
    return items.join(marks, "item_id", "left").withColumn(name, F.col(name).isNotNull())
