"""The item job's queries: each page's item, with what it has from its neighbours."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import counts, keep
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM
from coldrec_spark.pipeline.items import expansion
from coldrec_spark.pipeline.job import Counted, Fitted, QueryRows
from coldrec_spark.pipeline.variants import product
from coldrec_spark.progress import count

BYTES_PER_NEIGHBOR, BYTES_PER_EXCLUSION = 12, 50


def query_items(counted: Counted) -> DataFrame:
    """The facts and terms of each query. One that is not in the catalog has none."""
    if (given := counted.job.data.get("queries")) is None:
        return counted.catalog.select("true" if counted.job.takes_all else "NOT is_new")
    found = given.select("item_id").distinct().join(counted.catalog.select(), "item_id", "left")
    found = keep(found.coalesce(_partitions(counted)), eager=False)
    count(counts(found, queries_outside_catalog=F.count_if(F.col("is_new").isNull())))
    return found


def query_rows(counted: Counted, fitted: Fitted, items: DataFrame) -> QueryRows:
    """`items` are the `query_items`. No page lists its own product."""
    job, lent = counted.job, _from_neighbors(counted, fitted, items)
    rows = items.select(
        "item_id", "published", "match", "variant_of", *PLACE, *counted.catalog.columns
    )
    for more, size in lent:
        rows = rows.join(job.engine.small_side(more, size), "item_id", "left")
    exclude = F.array(product())
    if (pairs := job.data.get("rules.exclusions")) is not None:
        by_query = pairs.groupBy(F.col("query_id").alias("item_id")).agg(
            F.collect_set("item_id").alias("excluded")
        )
        size = job.data.sizes["rules.exclusions"] * BYTES_PER_EXCLUSION
        rows = rows.join(job.engine.small_side(by_query, size), "item_id", "left")
        exclude = F.array_union(exclude, F.coalesce("excluded", F.array()))
    rows = rows.withColumn("exclude", exclude).drop("excluded").withColumnRenamed("item_id", "id")
    return QueryRows(rows, _partitions(counted), lent)


def _partitions(counted: Counted) -> int:
    return counted.job.engine.tasks(counted.query_count * BYTES_PER_ITEM)


def _from_neighbors(
    counted: Counted, fitted: Fitted, items: DataFrame
) -> list[tuple[DataFrame, float]]:
    """The fields that queries borrow, and the neighbours of the long tail, with about their
    bytes."""
    settings, catalog, neighbors = counted.job.settings, counted.catalog, fitted.neighbors
    found: list[tuple[DataFrame, float]] = []
    if neighbors is None:
        return found
    mode, may_have_gaps = (
        settings.expansion.mode,
        catalog.with_gaps or "queries" in counted.job.data.frames,
    )
    if mode == "blend" or (mode == "fill" and may_have_gaps):
        loans = expansion.loans(
            items, catalog.items, neighbors, catalog.vocabulary, settings.expansion
        )
        borrowers = catalog.size if mode == "blend" else catalog.with_gaps
        found.append((keep(loans, eager=False), borrowers * BYTES_PER_ITEM))
    if (
        settings.method == "hybrid"
        and settings.hybrid.long_tail
        and catalog.size > settings.hybrid.warm_items
    ):
        size = catalog.size * settings.neighbors.k * BYTES_PER_NEIGHBOR
        found.append((neighbors.select("item_id", "neighbor_ids"), size))
    return found
