"""Items that are used together, as a graph in blocks: counted from events, or given as co-views.

The items are dealt to groups, and a user's likes go once to each group in which the user counts:

        user 1 likes a, b, d            group 0 (a, c): users 1, 2  ->  rows a, c
        user 2 likes a, c               group 1 (b, d): user 1      ->  rows b, d

An item counts a seeded sample of its users, so one that everyone has costs no more than another.
A self-join on users would shuffle a row for every pair of a user's items instead.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.kernels.text import hashes, unit_hashes
from coldrec_spark.kernels.vectors import (
    Array,
    keep_entries,
    largest_per_row,
    lookup,
    row_lists,
    scale_rows,
    selector,
    with_data,
)
from coldrec_spark.model.events.histories import Histories
from coldrec_spark.model.usage import USERS_PER_LOG
from coldrec_spark.pipeline.events import USAGE, Events
from coldrec_spark.progress import count, stage

USERS_OF_AN_ITEM = 5000
BYTES_PER_PAIR = 64
SAMPLED_LIKES, SAMPLED_USERS = 300_000, 50_000


@dataclass(frozen=True)
class Counting:
    """How pairs are counted."""

    known: pa.Array
    """Ascending. Only these are partners."""
    people: Array
    min_users: int
    usual: float
    most: int
    """Of a user's or a basket's likes."""
    window: float
    limit: int
    """Of an item's partners."""
    seed: int
    with_tail: bool
    """Whether the other items get rows too."""

    @property
    def draw(self) -> Array:
        return np.asarray(1 - unit_hashes(self.known, self.seed))


def from_events(events: Events, counting: Counting) -> Blocks[Edges]:
    """An item that fewer than `min_users` people have is in no edge."""
    return events.blocks.regroup(_deal, _count, counting, counting.draw).kept()


def _deal(
    block: Histories, groups: int, counting: Counting, _: Array
) -> list[tuple[Visits, Array, pa.Array]]:
    """Items beyond the known ones are numbered after them."""
    visits = block.together(counting.usual, counting.most)
    size = len(counting.known)
    place = lookup(block.items, counting.known)
    people = np.append(counting.people, counting.min_users * counting.with_tail)[place]
    visits, tail = visits.take(people[visits.item] >= counting.min_users), place < 0
    group = (
        (hashes(block.items) % np.uint64(groups)).astype(int)[visits.item]
        if groups > 1
        else np.zeros(len(visits.item))
    )
    group = np.where(visits.draw * people[visits.item] < USERS_OF_AN_ITEM, group, -1)
    visits = replace(visits, item=np.where(tail, size + np.cumsum(tail) - 1, place)[visits.item])
    pieces = []
    for number in range(groups):
        is_sent = (np.bincount(visits.user, group == number) > 0)[visits.user] & (
            (visits.item < size) | (group == number)
        )
        own = visits.take(is_sent)
        used, codes = np.unique(own.item[own.item >= size], return_inverse=True)
        own.item[own.item >= size] = size + codes
        pieces.append((own, (group == number)[is_sent], block.items.filter(tail).take(used - size)))
    return pieces


def _count(pieces: list[tuple[Visits, Array, pa.Array]], counting: Counting, draw: Array) -> Edges:
    size = len(counting.known)
    tail = pc.dictionary_encode(pa.concat_arrays([ids for *_, ids in pieces]))
    codes = np.split(size + np.asarray(tail.indices), np.cumsum([len(ids) for *_, ids in pieces]))
    visits = Visits.joined(
        [
            replace(v, item=np.append(np.arange(size), own)[v.item])
            for (v, *_), own in zip(pieces, codes, strict=False)
        ]
    )
    ids = pa.concat_arrays([counting.known, tail.dictionary])
    is_source = np.concatenate([piece[1] for piece in pieces])
    own = np.unique(
        visits.user[visits.item >= size] * len(ids) + visits.item[visits.item >= size]
    ) % len(ids)
    people = np.append(counting.people, np.bincount(own - size, minlength=len(ids) - size))
    is_source &= people[visits.item] >= counting.min_users
    counts = count_pairs(
        visits, counting.window, is_source, np.pad(draw, (0, len(ids) - size)), counting.limit
    )
    rows = np.flatnonzero(np.diff(counts.indptr))
    sampled = np.maximum(people[rows] / USERS_OF_AN_ITEM, 1) ** (rows < size)
    return Edges(ids.take(rows), counting.known, scale_rows(counts[rows][:, :size], sampled))


def sample(events: Events, counting: Counting) -> Visits | None:
    """The likes of some users, on the known items. Bound: about SAMPLED_LIKES."""
    totals = events.totals
    if not totals.likes:
        return None
    share = min(SAMPLED_LIKES / totals.likes, SAMPLED_USERS / totals.users)
    visits = Visits.joined(events.blocks.map(_sampled, counting, share).collect())
    # In the order of the draws, so that the blocks do not show.
    visits = visits.take(np.lexsort((visits.item, visits.time, visits.key, visits.draw)))
    return replace(visits, user=np.unique(visits.draw, return_inverse=True)[1])


def _sampled(block: Histories, counting: Counting, share: float) -> Visits:
    visits = block.together(counting.usual, counting.most)
    place = lookup(block.items, counting.known)
    is_usual = (
        np.bincount(visits.user)[visits.user] <= SAMPLED_LIKES // 10 if len(visits.user) else True
    )
    visits = replace(visits, item=place[visits.item])
    return visits.take((visits.draw < share) & (visits.item >= 0) & is_usual)


@stage("co-views")
def from_pairs(
    engine: Engine, pairs: DataFrame, size: int, items: DataFrame, catalog_size: int
) -> Blocks[Edges]:
    """A pair given several times, in either direction, keeps its largest count."""
    known = engine.small_side(items.select("item_id"), 32 * catalog_size)
    for end in ("a", "b"):
        pairs = pairs.join(
            known.select(F.col("item_id").alias(f"known_{end}")),
            F.col(f"item_{end}") == F.col(f"known_{end}"),
            "left",
        )
    weight = F.col("count") if "count" in pairs.columns else F.lit(1.0)
    weight = F.when(F.expr("known_a IS NULL OR known_b IS NULL"), -1.0).otherwise(weight)
    ends = [
        F.struct(F.col(f"item_{src}").alias("src"), F.col(f"item_{dst}").alias("dst"))
        for src, dst in ("ab", "ba")
    ]
    graph = Blocks.pack(
        engine,
        pairs.select(F.inline(F.array(*ends)), weight.alias("count")),
        "src",
        size * BYTES_PER_PAIR,
        _given,
    )
    found = graph.sum_once(lambda block: (np.array([block.counts.nnz, *block.skipped]) / 2,))[0]
    count(
        dict(
            zip(
                ("coview_pairs", "repeated_pairs", "self_pairs", "pairs_outside_catalog"),
                found,
                strict=True,
            )
        )
    )
    return graph


def _given(rows: pa.Table) -> Edges:
    """A count of -1 marks an end that is not in the catalog."""
    counts, is_loop = np.asarray(rows["count"]), np.asarray(pc.equal(rows["src"], rows["dst"]))
    is_used = (counts > 0) & ~is_loop
    edges = Edges.of(rows if is_used.all() else rows.filter(is_used))
    return replace(
        edges, skipped=(is_used.sum() - edges.counts.nnz, is_loop.sum(), (counts < 0).sum())
    )


def usage_of(graph: Blocks[Edges]) -> DataFrame:
    """USAGE, for given co-views. An item has at least as many users as its largest count."""

    def rows(block: Edges) -> Columns:
        block, nothing = (
            block.only(block.counts.data > 0),
            row_lists(np.zeros((len(block.sources), 0), "f4")),
        )
        largest = (
            block.counts.max(axis=1).toarray()[:, 0]
            if block.counts.nnz
            else np.zeros(len(block.sources))
        )
        total = block.counts.sum(axis=1).A1
        sums = dict.fromkeys(("had", "raters", "people", "together"), total.astype("f4"))
        users = (USERS_PER_LOG * np.log1p(largest)).astype("f4")
        return {
            "item_id": block.sources,
            "first": pa.nulls(len(users)),
            "likes": nothing,
            "showings": nothing,
            **sums,
            "users": users,
            "followed": 0 * users,
        }

    return keep(graph.emit(rows, USAGE), eager=False)


def among(graph: Blocks[Edges], known: pa.Array, limit: int, users: Array | None) -> sp.csr_matrix:
    """Known x known items. With `users`, the counts are given co-views. Bound: `limit` in a row."""
    parts = graph.map(_among, known, limit).collect()
    rows = np.concatenate([np.zeros(0, int), *(rows for rows, _ in parts)])
    whole = sp.vstack(
        [sp.csr_matrix((0, len(known))), *(counts for _, counts in parts)], "csr", np.float32
    )
    whole = selector(rows, len(known)).T.tocsr() @ whole
    if users is not None:
        whole = with_data(whole, USERS_PER_LOG * np.log1p(whole.data)) + sp.diags(users, dtype="f4")
    return whole.sorted_indices()


def _among(block: Edges, known: pa.Array, limit: int) -> tuple[Array, sp.csr_matrix]:
    rows = lookup(block.sources, known)
    counts = block.counts[rows >= 0]
    columns = lookup(block.targets, known)[counts.indices]
    return rows[rows >= 0], largest_per_row(
        keep_entries(counts, columns >= 0, columns, len(known)), limit
    ).astype("f4")
