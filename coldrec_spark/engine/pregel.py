"""The nearest vertices by GraphFrames' Pregel, for graphs of any size.

Each vertex *receives* along its own edges what is new in its neighbours' lists. (Sending along
them would be wrong: b may be among a's cheapest without a being among b's.) Lists are ordered by
(distance, id), and hold the vertex itself.
"""

from __future__ import annotations

from collections.abc import Callable

from graphframes import GraphFrame
from graphframes.lib import Pregel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine import checkpoints
from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.errors import ColdrecError


def nearest(vertices: DataFrame, k: int, limit: float, max_iterations: int | None) -> DataFrame:
    """`id, direct` (its sorted entries) to `item_id, neighbor_ids, distances, hops`."""
    size = k + 1
    own = F.array(_entry(F.lit(0.0), F.col("id"), F.lit(0)))
    start = F.slice(F.concat(own, "direct"), 1, size)

    def bound(nearest: Column) -> Column:
        return F.coalesce(F.get(nearest, size - 1)["distance"], F.lit(limit))

    searched = _search(vertices, start, bound, k, max_iterations or k + 1)
    found = vertices.join(searched, "id", "left").select(
        "id", F.slice(F.coalesce("nearest", start), 2, k).alias("to")
    )
    return found.select("id", "to.id", "to.distance", "to.hops").toDF(
        "item_id", "neighbor_ids", "distances", "hops"
    )


def _search(
    vertices: DataFrame,
    start: Column,
    bound: Callable[[Column], Column],
    k: int,
    iterations: int,
) -> DataFrame:
    """`id, nearest` for the vertices on edges that could give a shorter or a further path."""
    edges = vertices.select(
        F.col("id").alias("src"), bound(start).alias("bound"), F.inline("direct")
    )
    onward = vertices.select("id", F.get("direct", 0)["distance"].alias("cheapest"))
    edges = edges.join(onward, "id", "inner")
    edges = edges.where(F.col("distance") + F.col("cheapest") <= F.col("bound"))
    edges = keep(edges.select("src", F.col("id").alias("dst"), F.col("distance").alias("cost")))
    ends = edges.select(F.explode(F.array("src", "dst")).alias("id"))
    active = keep(vertices.join(ends, "id", "left_semi").select("id", start.alias("start")))

    def best(entries: Column) -> Column:
        return _first_of_each_id(F.sort_array(entries), k + 1)

    def onward_path(entry: Column) -> Column:
        return _entry(entry["distance"] + Pregel.edge("cost"), entry["id"], entry["hops"] + 1)

    def may_enter(entry: Column) -> Column:
        near_enough = entry["distance"] + Pregel.edge("cost") <= Pregel.src("bound")
        return near_enough & (entry["id"] != Pregel.src("id"))

    def if_message(then: Column, otherwise: Column) -> Column:
        return F.when(Pregel.msg().isNotNull(), then).otherwise(otherwise)

    offer = F.transform(F.filter(Pregel.dst("fresh"), may_enter), onward_path)
    merged = best(F.concat("nearest", Pregel.msg()))
    # Inside a lambda, Spark would take "nearest" for the updated column beside this one.
    fresh = F.array_except(merged, "nearest")
    result = (
        GraphFrame(active, edges)
        .pregel.setMaxIter(iterations)
        .setEarlyStopping(True)
        .setCheckpointInterval(1)
        .setUseLocalCheckpoints(not checkpoints.has_folder(vertices.sparkSession))
        .required_src_columns("bound")
        .required_dst_columns("fresh")
        .required_edge_columns("cost")
        .withVertexColumn("nearest", F.col("start"), if_message(merged, F.col("nearest")))
        .withVertexColumn("bound", bound(F.col("start")), if_message(bound(merged), F.col("bound")))
        .withVertexColumn("fresh", F.slice("start", 2, k), if_message(fresh, F.lit(None)))
        .withVertexColumn("rounds", F.lit(0), F.col("rounds") + 1)
        .sendMsgToSrc(_let(offer, lambda paths: F.when(F.array_size(paths) > 0, paths)))
        .aggMsgs(best(F.flatten(F.collect_list(Pregel.msg()))))
        .run()
    )
    searched = keep(result.select("id", "nearest", "rounds"), eager=False)
    rounds = totals(searched, rounds=F.max("rounds"))["rounds"] or 0
    result.unpersist()
    if rounds >= iterations:
        raise ColdrecError(
            f"The neighbour search reached its limit of {iterations} iterations, so distances "
            "may be wrong: raise neighbors.max_iterations, or leave it unset."
        )
    return searched.drop("rounds")


def _entry(distance: Column, to: Column, hops: Column) -> Column:
    return F.struct(distance.alias("distance"), to.alias("id"), hops.alias("hops"))


def _first_of_each_id(entries: Column, count: int) -> Column:
    def firsts(known: Column, ids: Column) -> Column:
        wanted = F.slice(F.array_distinct(ids), 1, count)
        return F.transform(wanted, lambda part: known[F.array_position(ids, part).cast("int") - 1])

    return _let(entries, lambda known: _let(known["id"], lambda ids: firsts(known, ids)))


def _let(value: Column, body: Callable[[Column], Column]) -> Column:
    """`body(value)`, with the value computed once: Spark would repeat it inside a lambda."""
    return F.get(F.transform(F.array(value), body), 0)
