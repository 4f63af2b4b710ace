"""What the item job leaves for the Scorer."""

from __future__ import annotations

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import snapshot
from coldrec_spark.core.items.encoder import HybridEncoder
from coldrec_spark.core.stored import Stored
from coldrec_spark.features.similar import as_candidates
from coldrec_spark.features.snapshot import Snapshot
from coldrec_spark.items.audience import only
from coldrec_spark.items.data import Items
from coldrec_spark.items.expansion import LOAN
from coldrec_spark.items.model import FittedItems
from coldrec_spark.items.ranking import Listed


def snapshot_of(items: Items, fitted: FittedItems, listed: Listed) -> Snapshot:
    model, encoder, pace = fitted.model, listed.encoder, {}
    parts, known = {snapshot.CANDIDATE: listed.candidates}, _known(items, listed.queries)
    if model.warm is not None:
        warm = only(items.catalog.terms, model.warm)
        weighed = as_candidates(items.engine, warm, model.content, model.weights.similarity)
        parts[snapshot.LENDER] = weighed
    if isinstance(encoder, HybridEncoder) and encoder.usual_pace is not None:
        pace = {"usual_pace": encoder.usual_pace, "is_timed": encoder.is_timed}
        known += [activity.own] if (activity := fitted.activity_for(items)) else []
    if known:
        joined = reduce(lambda a, b: a.join(b, "item_id", "full"), known)
        parts[snapshot.QUERY] = joined.withColumnRenamed("item_id", "id")
    header = {"coexistence": listed.coexistence, "is_dated": items.data.is_dated, "pace": pace}
    return Snapshot(Stored(header, {}), parts)


def _known(items: Items, queries: DataFrame) -> list[DataFrame]:
    """What a query has from its neighbours, from side tables and from the exclusions."""
    found = []
    if loans := [name for name in queries.columns if name.startswith(LOAN)]:
        named = [F.col(name).alias(name.removeprefix("_")) for name in ("_lent", *loans)]
        found.append(queries.where(F.col("_lent").isNotNull()).select("item_id", *named))
    if sides := [
        c for c, f in items.vocabulary.fields.items() if f.table in items.data.side_tables
    ]:
        named = [F.col(column).alias(f"side_{column}") for column in sides]
        found.append(items.catalog.terms.select("item_id", *named))
    if (exclusions := items.data.rules.exclusions) is not None:
        by_query = exclusions.groupBy(F.col("query_id").alias("id"))
        found.append(by_query.agg(F.collect_set("item_id")).toDF("item_id", "exclude"))
    return found
