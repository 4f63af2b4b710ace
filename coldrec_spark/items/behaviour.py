"""`hybrid`'s steps that give queries and candidates what their co-views say of them."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.encoder import HybridEncoder
from coldrec_spark.core.items.model import ItemModel
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.catalog import is_listed
from coldrec_spark.features.similar import most_similar
from coldrec_spark.items import warmup
from coldrec_spark.items.audience import collect_warm, only, without
from coldrec_spark.items.data import Items
from coldrec_spark.items.model import FittedItems


class Encoding(NamedTuple):
    """Rows, and the encoder that knows their columns."""

    queries: DataFrame
    candidates: DataFrame
    encoder: HybridEncoder


def with_inherited_audiences(both: Encoding, items: Items, fitted: FittedItems) -> Encoding:
    model = fitted.model
    if model.warm is None or fitted.audiences is None:
        return both
    similar = similar_warm_items(items.engine, items.catalog.terms, items.data.queries, model)
    return Encoding(
        both.queries.join(similar, "item_id", "left").join(fitted.audiences, "item_id", "left"),
        both.candidates.join(similar, "item_id", "left"),
        replace(both.encoder, warm=collect_warm(model.warm, fitted.audiences)),
    )


@stage("similar items")
def similar_warm_items(
    engine: Engine, terms: DataFrame, queries: DataFrame | None, model: ItemModel
) -> DataFrame:
    """For the queries and the candidates, which may be few of the items."""
    assert model.warm is not None
    asked = is_listed(terms, queries, "_asked").where("_asked OR _candidate") if queries else terms
    count, weights = model.settings.hybrid.similar_items, model.weights.similarity
    return most_similar(engine, asked, only(terms, model.warm), model.content, weights, count)


def with_long_tail(both: Encoding, items: Items, fitted: FittedItems) -> Encoding:
    """A candidate inherits from its most similar items, whether they are warm or of the tail."""
    if fitted.tail is None or fitted.audiences is None:
        return both
    similar = similar_tail_items(items, fitted.audiences, fitted.tail, fitted.model)
    names = ("similarities", "tail_similarities")
    every = F.flatten(F.array_compact(F.array(*names)))
    last = F.get(F.sort_array(every, asc=False), fitted.model.settings.hybrid.similar_items - 1)
    candidates = both.candidates.join(similar, "item_id", "left").withColumn("_last", last)
    cut = {
        name: F.transform(name, lambda one: F.when(one < F.col("_last"), 0.0).otherwise(one))
        for name in names
    }
    return both._replace(
        queries=both.queries.join(fitted.tail, "item_id", "left"),
        candidates=candidates.withColumns(cut),
    )


@stage("long tail")
def similar_tail_items(
    items: Items, audiences: DataFrame, tail: DataFrame, model: ItemModel
) -> DataFrame:
    """`item_id, tail_ids, tail_similarities`, for the candidates."""
    assert model.warm is not None
    co_viewed = audiences.select("item_id").union(tail.select("item_id"))
    among = without(items.catalog.terms, model.warm).join(co_viewed, "item_id", "left_semi")
    count, weights = model.settings.hybrid.similar_items, model.weights.similarity
    similar = most_similar(items.engine, items.candidates, among, model.content, weights, count)
    return similar.toDF("item_id", "tail_ids", "tail_similarities")


def with_first_events(both: Encoding, items: Items, fitted: FittedItems) -> Encoding:
    if not fitted.model.weights.warms_up:
        return both
    if (activity := fitted.activity_for(items)) is None:
        return both
    pace = warmup.pace(activity, items.catalog.in_scope, day_number(items.settings.as_of))
    return Encoding(
        both.queries.join(activity.own, "item_id", "left"),
        both.candidates.join(pace.candidates, "item_id", "left"),
        replace(both.encoder, usual_pace=pace.usual, is_timed=pace.is_timed),
    )
