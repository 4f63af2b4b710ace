"""Inherited behaviour: an item takes on the audiences of the warm items that it resembles.

With Y the co-view matrix (log counts, unit rows) and A each item's most similar warm items,

    inherited(q, t) = (Y[q] + unit(A[q] Y) / 2) . A[t]
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.kernels.vectors import (
    Array,
    flatten,
    largest_per_row,
    lookup,
    scale_rows,
    single,
    unit_rows,
)
from coldrec_spark.engine.frames import from_columns, keep, seeded_hash
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.items.coviews import both_ways
from coldrec_spark.items.settings import HybridSettings


@dataclass(frozen=True)
class Audiences:
    warm: Array
    """The ids of the items that lend audiences, ascending. Bound: hybrid.warm_items."""
    rows: DataFrame
    """`item_id, seen_with, counts`: positions in `warm`, and the co-view counts with them."""


@dataclass(frozen=True)
class WarmItems:
    """The warm items' own rows of Y. Bound: hybrid.warm_items x hybrid.audience_size."""

    ids: pa.Array
    counts: sp.csr_matrix

    def matrix(self, batch: pa.Table, ids: str, values: str) -> sp.csr_matrix:
        """Two list columns, of warm items (ids or positions) and of values, as CSR."""
        offsets, columns = flatten(batch[ids])
        columns = lookup(columns, self.ids) if columns.type == pa.string() else np.array(columns)
        data = np.array(flatten(batch[values])[1], np.float32)
        return sp.csr_matrix(
            (data, columns, offsets), (batch.num_rows, len(self.ids))
        ).sorted_indices()


def popularity(pairs: DataFrame) -> DataFrame:
    """`item_id, coviews`"""
    edges = both_ways(pairs)
    return edges.groupBy(F.col("src").alias("item_id")).agg(F.sum("count").alias("coviews"))


def fit_audiences(pairs: DataFrame, settings: HybridSettings, seed: int) -> Audiences:
    most_viewed = popularity(pairs).orderBy(F.desc("coviews"), seeded_hash(seed, "item_id"))
    ids = single(most_viewed.limit(settings.warm_items).select("item_id").toArrow()[0]).sort()
    numbered = {"dst": ids, "at": np.arange(len(ids))}
    warm = from_columns(pairs.sparkSession, numbered, "dst string, at int")
    edges = both_ways(pairs).join(F.broadcast(warm), "dst", "inner").drop("dst")
    order = [F.desc("count"), F.xxhash64("src", "at")]
    largest = first_rows(edges, "src", order, settings.audience_size)
    entries = F.collect_list(F.struct("at", F.col("count").cast("float").alias("count")))
    rows = largest.groupBy(F.col("src").alias("item_id")).agg(entries.alias("entries"))
    rows = rows.select(
        "item_id", F.col("entries.at").alias("seen_with"), F.col("entries.count").alias("counts")
    )
    return Audiences(np.array(ids, object), keep(rows))


def only_warm(frame: DataFrame, audiences: Audiences) -> DataFrame:
    warm = from_columns(frame.sparkSession, {"item_id": audiences.warm}, "item_id string")
    return frame.join(F.broadcast(warm), "item_id", "left_semi")


def collect_warm(audiences: Audiences) -> WarmItems:
    ids = pa.array(audiences.warm, pa.string())
    rows = only_warm(audiences.rows, audiences).toArrow()
    found = lookup(ids, single(rows["item_id"]))
    rows = rows.take(pa.array(found, mask=found < 0))
    empty = WarmItems(ids, sp.csr_matrix((0, 0)))
    return WarmItems(ids, empty.matrix(rows, "seen_with", "counts"))


def audience_rows(counts: sp.csr_matrix) -> sp.csr_matrix:
    """Co-view counts to rows of Y."""
    return unit_rows(counts.log1p())


def resemblance(
    similar: sp.csr_matrix, ids: pa.ChunkedArray, warm: WarmItems, size: int
) -> sp.csr_matrix:
    """A[t]. A warm candidate moves up to half of it onto itself, by how many co-views it has."""
    own = lookup(ids, warm.ids)
    rows = np.flatnonzero(own >= 0)
    known = np.diff(warm.counts.indptr)[own] * (own >= 0)
    share = known / (known + size)
    moved = (share * (similar @ np.ones(similar.shape[1])))[rows]
    itself = sp.csr_matrix((moved, (rows, own[rows])), similar.shape, np.float32)
    return scale_rows(similar, 1 - share) + itself


def inherit(
    own: sp.csr_matrix, similar: sp.csr_matrix, y: sp.csr_matrix, size: int
) -> sp.csr_matrix:
    """Y[q] + unit(A[q] Y) / 2, cut to each row's largest entries.

    Unscaled, the borrowed part would drown the query's own wherever many items are similar.
    """
    return largest_per_row(own + unit_rows(similar @ y) / 2, size)
