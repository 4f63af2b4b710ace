"""`variants` on Spark: each item's product, and the inputs in which it stands for that."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.pipeline.rules import joint_value
from coldrec_spark.settings.jobs import JobSettings

BYTES_PER_VARIANT = 64


def product() -> Column:
    """Of a row that has an item's facts."""
    return F.coalesce("variant_of", "item_id")


def with_products(catalog: DataFrame, settings: JobSettings) -> DataFrame:
    """Add `_product_key` and `_variant_of`. This is the twin of `products.variant_of`."""
    key = F.col("_product_key")
    order = [F.asc_nulls_last("published")] if "published" in catalog.columns else []
    # Items without a key would otherwise all go to one task.
    alike = Window.partitionBy(key, F.when(key.isNull(), F.col("item_id"))).orderBy(
        *order, "item_id"
    )
    catalog = catalog.withColumn("_product_key", joint_value(catalog, settings.variants))
    first = F.nullif(F.first("item_id").over(alike), F.col("item_id"))
    return keep(catalog.withColumn("_variant_of", first), eager=False)


def as_products(
    engine: Engine, rows: DataFrame, name: str, catalog: DataFrame, size: int
) -> DataFrame:
    """Put the product in the place of the item in this column. `size` is the catalog's."""
    variants = catalog.where("_variant_of IS NOT NULL").select(
        F.col("item_id").alias(name), "_variant_of"
    )
    found = rows.join(engine.small_side(variants, size * BYTES_PER_VARIANT), name, "left")
    return found.withColumn(name, F.coalesce("_variant_of", name)).select(*rows.columns)


def for_each_variant(rows: DataFrame, items: DataFrame) -> DataFrame:
    """Rows that go by a product's `item_id`, once for each of its `items`, which are facts."""
    own = items.select(F.col("item_id").alias("_own"), product().alias("item_id"))
    found = rows.join(own, "item_id", "left")
    return found.withColumn("item_id", F.coalesce("_own", "item_id")).select(*rows.columns)
