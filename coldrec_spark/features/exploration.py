"""Exploration: the last slots of each list go to new items that the lists hardly show.

A new item is under-exposed if it is in no more lists than the average candidate. Each query
takes its best few of those, and draws among them: the better an item fits and the fewer lists
show it, the likelier it is. The draw depends on the seed, the day, the query and the item alone.
"""

from __future__ import annotations

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.columns import EXPLORATION, EXPLORATION_REASON, MAINLY_POPULAR
from coldrec_spark.core.exploration import ExploringSettings
from coldrec_spark.core.kernels.topk import Explainer
from coldrec_spark.engine.frames import counts, keep, seeded_hash
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Rows, stage
from coldrec_spark.engine.topk import first_rows, top_k_join
from coldrec_spark.features.lists import JoinInputs

NO_FIT = 1e-9  # so that a list which no item fits draws evenly


@stage("exploration")
def explore(
    engine: Engine,
    lists: DataFrame,
    both: JoinInputs,
    new_items: DataFrame,
    settings: ExploringSettings,
    explain: Explainer | None,
) -> Rows:
    """`both` are the inputs of the join that made the lists. `new_items` has `item_id`."""
    slots, cap, day = settings.exploration.slots, settings.rules.cap, F.lit(str(settings.as_of))
    pool = _under_exposed(lists, both.candidates, new_items)
    pool = keep(pool.withColumn("prior", seeded_hash(settings.seed, day, "id")), eager=False)
    listed = lists.groupBy(F.col("query_id").alias("id")).agg(
        F.collect_list("item_id").alias("_in")
    )
    queries = both.queries.join(listed, "id", "inner").repartition(engine.partitions)
    queries = queries.withColumn("exclude", F.flatten(F.array_compact(F.array("exclude", "_in"))))
    depth = slots * settings.exploration.choices
    offers = top_k_join(engine, queries.drop("_in"), pool, depth, cap, explain)
    offers = offers.join(pool.select(F.col("id").alias("item_id"), "shown"), "item_id", "inner")
    if cap:
        groups = both.candidates.select(F.col("id").alias("item_id"), "group")
        offers = _within_cap(offers, lists, groups, cap)

    draw = seeded_hash(settings.seed, day, "query_id", "item_id")
    wait = -F.log1p(-draw) * F.sqrt(F.col("shown") + 1) / (F.col("score") + NO_FIT) ** 2
    drawn = first_rows(offers, "query_id", [wait, F.col("item_id")], slots)
    reasons = F.array(F.lit(EXPLORATION_REASON))
    fit = F.array_remove("reasons", MAINLY_POPULAR)
    reasons = F.when(F.col("score") > 0, F.concat(reasons, fit)).otherwise(reasons)
    # A list that is not full holds every item that its rules allow, and so has no offer.
    drawn = drawn.withColumns(
        {
            "rank": settings.k + 1 - F.col("rank"),
            "origin": F.lit(EXPLORATION),
            "reasons": reasons if explain else F.col("reasons"),
        }
    )
    drawn = keep(drawn.select(*lists.columns), eager=False)
    found = counts(drawn, exploration_rows=F.count("*"))
    kept = lists.join(drawn, ["query_id", "rank"], "left_anti")
    return Rows(keep(kept.unionByName(drawn)), counts=found)


def _under_exposed(lists: DataFrame, candidates: DataFrame, new_items: DataFrame) -> DataFrame:
    """The new candidates that are in no more lists than the average one, with `shown`."""
    shown = lists.groupBy(F.col("item_id").alias("id")).agg(F.count("*").alias("shown"))
    pool = keep(candidates.join(shown, "id", "left").fillna(0, ["shown"]), eager=False)
    pool = pool.where(F.col("shown") <= counts(pool, usual=F.floor(F.avg("shown")))["usual"])
    return pool.join(new_items.select(F.col("item_id").alias("id")), "id", "left_semi")


def _within_cap(offers: DataFrame, lists: DataFrame, groups: DataFrame, cap: int) -> DataFrame:
    """The offers for which a list's groups have room, whichever of its rows they replace."""
    taken = lists.join(groups, "item_id", "inner").groupBy("query_id", "group").count()
    offers = offers.join(groups, "item_id", "left").join(taken, ["query_id", "group"], "left")
    place = F.row_number().over(Window.partitionBy("query_id", "group").orderBy("rank"))
    offers = offers.withColumn("place", place + F.coalesce("count", F.lit(0)))
    return offers.where(F.col("group").isNull() | (F.col("place") <= cap))
