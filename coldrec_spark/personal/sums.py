"""Co-use and profiles. Each is a sum of users' rows for each key: an item, or a term.

The keys are dealt to groups, and a user's row goes once to each group in which the user counts:

        user 1 likes a, b, d            group 0 (a, c): rows 1, 2  ->  C[a], C[c]
        user 2 likes a, c               group 1 (b, d): row 1      ->  C[b], C[d]

A key counts a seeded sample of its users, so an item that everyone has costs no more than
another. A self-join on users would shuffle a row for every pair of a user's items instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content
from coldrec_spark.core.kernels.vectors import (
    Array,
    entry_rows,
    flatten,
    lists,
    only_entries,
    positions,
)
from coldrec_spark.core.personal import sums
from coldrec_spark.core.personal.likes import liked
from coldrec_spark.core.personal.model import Profiles, WarmItems
from coldrec_spark.core.personal.settings import ProfileSettings
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, map_batches, map_groups
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.personal.data import Histories

USERS_OF_AN_ITEM = 500
USERS_OF_A_TERM = 5000
LIKES_IN_A_GROUP = 25_000_000
_ROW = "columns array<int>, values array<float>"


@stage("co-use")
def fit_co_use(
    engine: Engine, histories: Histories, warm: WarmItems, count: int, max_items: int
) -> sp.csr_matrix:
    """C. Bound: hybrid.warm_items x hybrid.co_used_items."""
    sent = broadcast(engine.spark, warm)

    def read(batch: pa.Table) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        rows = sums.strongest(liked(batch, sent.value.ids), sent.value.users, max_items)
        return rows, _sampled(rows, batch, USERS_OF_AN_ITEM / sent.value.users)

    def add(members: sp.csr_matrix, items: Array, rows: sp.csr_matrix) -> sp.csr_matrix:
        return sums.co_use(members, items, rows, sent.value.users, count)

    groups = _groups(engine, histories, np.minimum(warm.users, USERS_OF_AN_ITEM))
    users = histories.frame.select("draw", "items", "likes")
    return _summed(users, read, add, groups, (len(warm), len(warm)))


@stage("profiles")
def fit_profiles(
    engine: Engine,
    histories: Histories,
    users: DataFrame,
    content: Content,
    warm: WarmItems,
    settings: ProfileSettings,
    max_items: int,
) -> Profiles:
    """`users` has both histories and the terms of the user fields."""
    users = users.where("liked > 0").select("draw", "items", "likes", *content.columns.values())
    weigh = broadcast(engine.spark, content)

    def holders_in(batch: pa.Table) -> Columns:
        terms = sums.field_terms(weigh.value, batch)
        return {"term": terms.keys, "users": terms.sparse.getnnz(axis=0)}

    counted = map_batches(users.drop("items", "likes"), holders_in, "term long, users long")
    counted = counted.groupBy("term").agg(F.sum("users").alias("users")).where("users > 0")
    found = counted.orderBy(F.desc("users"), "term").limit(settings.max_terms).toArrow()
    terms, holders = (np.array(column) for column in found.sort_by("term").columns)
    sent = broadcast(engine.spark, (warm, terms, holders))

    def read(batch: pa.Table) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        warm, terms, holders = sent.value
        held = sums.field_terms(weigh.value, batch).onto(terms)
        rows = sums.strongest(liked(batch, warm.ids), warm.users, max_items)
        return rows, _sampled(held, batch, USERS_OF_A_TERM / holders)

    def add(members: sp.csr_matrix, keys: Array, rows: sp.csr_matrix) -> sp.csr_matrix:
        return sums.profiles(members, sent.value[2][keys], rows, settings.entries)

    groups = _groups(engine, histories, np.minimum(holders, USERS_OF_A_TERM))
    return Profiles(terms, _summed(users, read, add, groups, (len(terms), len(warm))))


def _sampled(members: sp.csr_matrix, batch: pa.Table, shares: Array) -> sp.csr_matrix:
    draws = np.asarray(batch["draw"])[entry_rows(members.indptr)]
    return only_entries(members, draws < shares[members.indices])


def _groups(engine: Engine, histories: Histories, members: Array) -> int:
    """A group gets no more than all likes, and no more than the rows of its keys' members."""
    if histories.likes <= LIKES_IN_A_GROUP:
        return min(engine.partitions, 8)
    copied = members.sum() * histories.likes / histories.users
    return max(engine.partitions, math.ceil(copied / LIKES_IN_A_GROUP))


def _summed(
    users: DataFrame,
    read: Callable[[pa.Table], tuple[sp.csr_matrix, sp.csr_matrix]],
    add: Callable[[sp.csr_matrix, Array, sp.csr_matrix], sp.csr_matrix],
    groups: int,
    shape: tuple[int, int],
) -> sp.csr_matrix:
    """`read` gives a batch's rows, and its users x keys. `add` sums the rows for some keys."""

    def deal(batch: pa.Table) -> Columns:
        rows, members = read(batch)
        cell = entry_rows(members.indptr).astype(np.int64) * groups + members.indices % groups
        order = np.argsort(cell, kind="stable")
        cells, starts = np.unique(cell[order], return_index=True)
        offsets = np.append(starts, len(cell))
        return {
            "group": cells % groups,
            "keys": lists(offsets, members.indices[order]),
            "weights": lists(offsets, members.data[order]),
            **_as_lists(rows[cells // groups]),
        }

    def total(group: pa.Table) -> Columns:
        members = _matrix(group["keys"], group["weights"], shape[0]).T.tocsr()
        keys = np.flatnonzero(np.diff(members.indptr))
        rows = _matrix(group["columns"], group["values"], shape[1])
        return {"key": keys, **_as_lists(add(members[keys], keys, rows))}

    dealt = map_batches(users, deal, f"group int, keys array<int>, weights array<float>, {_ROW}")
    found = map_groups(dealt, 4 * groups + 1, total, f"key int, {_ROW}").toArrow().sort_by("key")
    row = positions(np.arange(shape[0]), np.array(found["key"]))
    found = found.take(pa.array(row, mask=row < 0))
    return _matrix(found["columns"], found["values"], shape[1])


def _as_lists(matrix: sp.csr_matrix) -> dict[str, pa.Array]:
    return {
        "columns": lists(matrix.indptr, matrix.indices),
        "values": lists(matrix.indptr, matrix.data),
    }


def _matrix(columns: pa.ChunkedArray, values: pa.ChunkedArray, width: int) -> sp.csr_matrix:
    offsets, indices = flatten(columns)
    data = np.array(flatten(values)[1], np.float32)
    return sp.csr_matrix((data, np.array(indices), offsets), (len(offsets) - 1, width))
