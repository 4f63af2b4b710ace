"""Items as the vectors of the top-k join."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.kernels.vectors import Vectors, lists, row_lists, sparse_columns
from coldrec_spark.engine.frames import Columns, Shared, columns_of, ddl, keep, map_batches, share
from coldrec_spark.engine.topk import top_k_join
from coldrec_spark.engine.work import Work
from coldrec_spark.items import audience
from coldrec_spark.items.audience import Audiences, WarmItems
from coldrec_spark.items.content import Content
from coldrec_spark.items.reasons import AUDIENCE_KEYS


@dataclass(frozen=True)
class Inheritance:
    warm: Shared[tuple[WarmItems, sp.csr_matrix]]
    """The warm items, and their rows of Y."""
    similar: DataFrame
    """`item_id, similar_ids, similarities`: the rows of A."""
    own: DataFrame
    weight: float


def inheritance(
    work: Work,
    terms: DataFrame,
    content: Shared[Content],
    weights: Mapping[str, float],
    audiences: Audiences,
    warm: WarmItems,
    weight: float,
) -> Inheritance:
    """Find each item's most similar other warm items, through the top-k join."""
    itself = [F.array("item_id").alias("exclude")]
    asked = vectors(terms, content, weights, True, itself)
    lenders = vectors(audience.only_warm(terms, audiences), content, weights, False, [])
    hits = top_k_join(work, asked, lenders, content.value.settings.hybrid.similar_items)
    rows = hits.groupBy("query_id").agg(F.collect_list(F.struct("item_id", "score")).alias("row"))
    similar = rows.select(
        F.col("query_id").alias("item_id"),
        F.col("row.item_id").alias("similar_ids"),
        F.col("row.score").alias("similarities"),
    )
    shared = share(work.spark, (warm, audience.audience_rows(warm.counts)))
    return Inheritance(shared, keep(similar), audiences.rows, weight)


def vectors(
    items: DataFrame,
    content: Shared[Content],
    weights: Mapping[str, float],
    is_query: bool,
    carried: list[Column],
    inherited: Inheritance | None = None,
    explains: bool = False,
) -> DataFrame:
    """`id, indices, values, dense` and the carried columns.

    With `explains`, queries also get their `words`, and candidates their `labels`.
    """
    fields = list(content.value.columns.values())
    if not explains:
        worded = [content.value.columns[n] for n in content.value.names_of("text", "category")]
        items = items.withColumns({name: F.col(name).dropFields("words") for name in worded})
    items = items.select("item_id", *fields, *carried)
    schema = ["id string, indices array<long>, values array<float>, dense array<float>"]
    schema += ddl(items, *items.columns[1 + len(fields) :])
    if explains:
        schema.append(f"{'words' if is_query else 'labels'} array<string>")
    warm, weight = (inherited.warm, inherited.weight) if inherited else (None, 0.0)
    if inherited:
        items = items.join(inherited.similar, "item_id", "left")
        items = items.join(inherited.own, "item_id", "left") if is_query else items

    def weigh(batch: pa.Table) -> Columns:
        made = content.value.vectors(batch, weights, is_query)
        columns = {**columns_of(batch), "id": batch["item_id"], "dense": row_lists(made.dense)}
        if warm:
            size = content.value.settings.hybrid.audience_size
            made = _with_audience(made, batch, *warm.value, weight if is_query else None, size)
        if explains and is_query:
            rows, words = content.value.words(batch)
            offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=batch.num_rows)))
            columns["words"] = lists(offsets, words.take(np.argsort(rows, kind="stable")))
        elif explains:
            labels = _labels(
                made, content.value.labels(batch, made), warm.value[0] if warm else None
            )
            columns["labels"] = lists(made.sparse.indptr, labels)
        return {**columns, **sparse_columns(made.keys, made.sparse)}

    return map_batches(items, weigh, ", ".join(schema))


def _with_audience(
    made: Vectors,
    batch: pa.Table,
    warm: WarmItems,
    y: sp.csr_matrix,
    query_weight: float | None,
    size: int,
) -> Vectors:
    """A candidate gains A[t], and a query its audience."""
    part = warm.matrix(batch, "similar_ids", "similarities")
    if query_weight is None:
        part = audience.resemblance(part, batch["item_id"], warm, size)
    else:
        own = audience.audience_rows(warm.matrix(batch, "seen_with", "counts"))
        part = audience.inherit(own, part, y, size) * np.float32(query_weight)
    keys = np.append(made.keys, AUDIENCE_KEYS + np.arange(len(warm.ids)))
    return Vectors(keys, sp.hstack([made.sparse, part], format="csr"), made.dense)


def _labels(made: Vectors, words: pa.Array, warm: WarmItems | None) -> pa.Array:
    if warm is None:
        return words
    lender = made.keys[made.sparse.indices] - AUDIENCE_KEYS
    chosen = np.where(lender >= 0, len(words) + lender, np.arange(len(words)))
    return pa.concat_arrays([words, warm.ids]).take(chosen)
