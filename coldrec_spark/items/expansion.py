"""Query expansion: a query borrows fields from its neighbours in the co-view graph."""

from __future__ import annotations

import operator
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content
from coldrec_spark.features.content import is_empty
from coldrec_spark.items.data import Items
from coldrec_spark.items.model import FittedItems


def expand(items: Items, fitted: FittedItems) -> DataFrame:
    """The queries with their fields expanded, and `_lent`, which says in words who lent what."""
    settings, neighbors, content = items.settings.expansion, fitted.neighbors, fitted.model.content
    queries = items.queries.drop("_all")
    if neighbors is None or settings.mode == "none":
        return queries
    if settings.max_distance is not None:
        neighbors = neighbors.where(F.col("distance") <= settings.max_distance)
    lenders = items.catalog.terms.select(
        F.col("item_id").alias("neighbor_id"), *content.columns.values()
    )
    if settings.mode == "fill":
        return _fill(queries, neighbors, lenders, content)
    return _blend(queries, neighbors, lenders, content, settings.weight)


def _fill(
    queries: DataFrame, neighbors: DataFrame, lenders: DataFrame, content: Content
) -> DataFrame:
    """An empty field takes the value of the nearest neighbour that has one."""
    names = {content.columns[name]: name for name in content.fields}
    empty = {column: is_empty(column, content.fields[name].kind) for column, name in names.items()}
    needy = queries.where(reduce(operator.or_, empty.values())).select("item_id")
    offers = neighbors.join(needy, "item_id", "left_semi").join(lenders, "neighbor_id", "inner")
    nearest = offers.groupBy("item_id").agg(
        *(
            F.min_by(F.struct("neighbor_id", column), F.when(~lacks, F.col("rank"))).alias(
                f"lent_{column}"
            )
            for column, lacks in empty.items()
        )
    )
    filled, notes = {}, []
    for column, lacks in empty.items():
        loan = F.col(f"lent_{column}")
        borrows = lacks & loan.isNotNull()
        filled[column] = F.when(borrows, loan[column]).otherwise(F.col(column))
        note = F.concat(F.lit(f"{names[column]} lent by neighbour "), loan["neighbor_id"])
        notes.append(F.when(borrows, note))
    lent = F.nullif(F.concat_ws("; ", *notes), F.lit(""))
    expanded = queries.join(nearest, "item_id", "left").withColumn("_lent", lent)
    return expanded.withColumns(filled).select(*queries.columns, "_lent")


def _blend(
    queries: DataFrame, neighbors: DataFrame, lenders: DataFrame, content: Content, weight: float
) -> DataFrame:
    """The terms of the two nearest neighbours join the query's, at a lower weight."""
    columns = [content.columns[name] for name in content.names_of("text", "category")]
    offers = neighbors.where(F.col("rank") <= 2).join(lenders, "neighbor_id", "inner")
    loans = F.sort_array(F.collect_list(F.struct("rank", "neighbor_id", *columns)))
    nearest = offers.groupBy("item_id").agg(loans.alias("loans"))

    def blended(column: str) -> Column:
        lent = {part: F.flatten(F.col("loans")[column][part]) for part in ("indices", "words")}
        counts = F.flatten(F.col("loans")[column]["values"])
        lent["values"] = F.transform(counts, lambda c: (c * weight).cast("float"))
        joined = [
            F.concat(F.col(column)[p], lent[p]).alias(p) for p in ("indices", "values", "words")
        ]
        return F.when(F.col("loans").isNull(), F.col(column)).otherwise(F.struct(*joined))

    lent = F.concat(F.lit("terms lent by neighbours "), F.array_join("loans.neighbor_id", ", "))
    expanded = queries.join(nearest, "item_id", "left").withColumn("_lent", lent)
    expanded = expanded.withColumns({column: blended(column) for column in columns})
    return expanded.select(*queries.columns, "_lent")
