"""Query expansion: a query borrows fields from its neighbours in the co-view graph."""

from __future__ import annotations

import operator
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import LOAN
from coldrec_spark.pipeline.items.neighbors import one_by_one
from coldrec_spark.pipeline.tf_idf import is_empty
from coldrec_spark.settings.items import ExpansionSettings


def loans(
    queries: DataFrame,
    items: DataFrame,
    neighbors: DataFrame,
    vocabulary: Vocabulary,
    settings: ExpansionSettings,
) -> DataFrame:
    """`item_id`, LOAN columns, and `lent`, which says who lent what."""
    near = one_by_one(neighbors).where(F.col("distance") <= (settings.max_distance or float("inf")))
    lenders = items.select(
        F.col("item_id").alias("neighbor_id"), *(f.column for f in vocabulary.fields)
    )
    if settings.mode == "fill":
        return _fill(queries, near, lenders, vocabulary)
    return _blend(near.where("rank <= 2").join(lenders, "neighbor_id"), vocabulary, settings.weight)


def _fill(
    queries: DataFrame, near: DataFrame, lenders: DataFrame, vocabulary: Vocabulary
) -> DataFrame:
    """An empty field takes the value of the nearest neighbour that has one."""
    fields = vocabulary.fields
    needy = queries.where(reduce(operator.or_, map(is_empty, fields)))
    needy = needy.select("item_id", *(is_empty(f).alias(f"lacks_{f.column}") for f in fields))
    firsts = [
        F.min_by(
            F.struct("neighbor_id", f.column),
            F.when(F.col(f"lacks_{f.column}") & ~is_empty(f), F.col("rank")),
        ).alias(f.column)
        for f in fields
    ]
    found = near.join(needy, "item_id").join(lenders, "neighbor_id").groupBy("item_id").agg(*firsts)
    notes = (
        F.concat(F.lit(f"{f.name} lent by neighbour "), F.col(f.column)["neighbor_id"])
        for f in fields
    )
    lent = (F.col(f.column)[f.column].alias(LOAN + f.column) for f in fields)
    return found.select("item_id", F.concat_ws("; ", *notes).alias("lent"), *lent).where(
        "lent != ''"
    )


def _blend(offers: DataFrame, vocabulary: Vocabulary, weight: float) -> DataFrame:
    """The terms of the two nearest neighbours join the query's, at a lower weight."""
    columns = [field.column for field in vocabulary.worded]
    both = F.sort_array(F.collect_list(F.struct("rank", "neighbor_id", *columns))).alias("both")

    def loan(column: str) -> Column:
        indices, values = (F.flatten(F.col("both")[column][part]) for part in ("indices", "values"))
        lowered = F.transform(values, lambda count: (count * weight).cast("float"))
        return F.struct(indices.alias("indices"), lowered.alias("values")).alias(LOAN + column)

    lent = F.concat(F.lit("terms lent by neighbours "), F.array_join("both.neighbor_id", ", "))
    return (
        offers.groupBy("item_id")
        .agg(both)
        .select("item_id", lent.alias("lent"), *map(loan, columns))
    )
