"""Items that are used together, as a graph in blocks, counted from events.

The items are dealt to groups, and a user's likes go once to each group in which the user counts:

        user 1 likes a, b, d            group 0 (a, c): users 1, 2  ->  rows a, c
        user 2 likes a, c               group 1 (b, d): user 1      ->  rows b, d

An item counts a seeded sample of its users, so one that everyone has costs no more than another.
A self-join on users would shuffle a row for every pair of a user's items instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, found_or, lookup
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.sparse import (
    csr,
    largest_per_row,
    moved,
    rows_at,
    scale_rows,
    with_data,
)
from coldrec_spark.kernels.text import groups_of, unit_hashes
from coldrec_spark.learning.given_pairs import USERS_PER_LOG
from coldrec_spark.learning.log import Log
from coldrec_spark.model.events.histories import APART, Histories

USERS_OF_AN_ITEM = 5000
GROUP_LIKES = 16_000_000
"""A worker needs about 40 bytes for each."""


@dataclass(frozen=True)
class Counting:
    """How pairs are counted."""

    known: pa.Array
    """Ascending. Only these are partners."""
    people: Array
    """Of each. One with fewer than `min_users` is in no pair."""
    min_users: int
    most: int
    """Of a user's or a basket's likes."""
    limit: int
    """Of an item's partners."""
    seed: int = 0
    with_tail: bool = False
    """Whether the other items get rows too."""
    is_damped: bool = False
    """Whether a user counts less, the more they like."""

    @cached_property
    def draw(self) -> Array:
        return np.asarray(1 - unit_hashes(self.known, self.seed))


class Piece(NamedTuple):
    """What one block of users gives one group, in 9 bytes a like. It has no user without a like."""

    likes: Array
    """How many each user has here."""
    item: Array
    """Items of the tail are numbered after the known."""
    weight: Array
    key: Array | None
    """None where all of a user's likes are together."""
    is_source: Array
    tail: pa.Array


def from_events(log: Log, counting: Counting) -> Passes:
    """Blocks of Edges."""
    groups = groups_for(log.totals.likes_by_user, counting.most)
    return log.blocks.regroup(
        _deal, _count, counting, log.totals.usual, log.window, at_least=groups
    )


def groups_for(likes_by_user: Array, most: int) -> int:
    """The fewest groups of which each is sent at most about GROUP_LIKES."""
    likes, groups = np.minimum(np.arange(len(likes_by_user)), most), 1
    while likes_by_user @ (likes * (1 - (1 - 1 / groups) ** likes)) > GROUP_LIKES:
        groups += 1 + groups // 8
    return groups


def damped(visits: Visits, is_term: Array) -> Visits:
    """A user with many likes says less by each pair of them. `is_term` is for each visit."""
    likes = np.bincount(visits.user, ~is_term)[visits.user]
    return replace(visits, weight=(visits.weight / np.sqrt(likes + 2)).astype(np.float32))


def _deal(
    block: Histories, groups: int, counting: Counting, usual: float, window: float
) -> Iterator[Piece]:
    visits, size = block.together(usual, counting.most), len(counting.known)
    place = lookup(block.items, counting.known)
    people = found_or(counting.people, place, counting.min_users if counting.with_tail else 0)
    if counting.is_damped:
        visits = damped(visits, np.asarray(pc.starts_with(block.items, APART))[visits.item])
    visits = visits.take((people[visits.item] >= counting.min_users) & visits.has_company(window))
    is_counted = visits.draw * people[visits.item] < USERS_OF_AN_ITEM
    group = np.where(is_counted, groups_of(block.items, groups)[visits.item], -1)
    items = np.where(place < 0, size + np.cumsum(place < 0) - 1, place).astype("i4")[visits.item]
    tail, has_keys = block.items.filter(place < 0), visits.key.any()
    for number in range(groups):
        is_source, counts_here = group == number, np.zeros(len(block.ids), bool)
        counts_here[visits.user[is_source]] = True
        sent = np.flatnonzero(counts_here[visits.user] & ((items < size) | is_source))
        item, likes = items[sent], np.bincount(visits.user[sent])
        used, codes = np.unique(item[item >= size], return_inverse=True)
        item[item >= size] = size + codes
        yield Piece(
            likes=likes[likes > 0].astype(np.int32),
            item=item,
            weight=visits.weight[sent].astype(np.float32),
            key=visits.key[sent] if has_keys else None,
            is_source=is_source[sent],
            tail=tail.take(used - size),
        )


def _joined(pieces: list[Piece], size: int) -> tuple[Visits, pa.Array]:
    """The visits, without times or draws, and the items of the tail that they are numbered by."""
    tail = pc.dictionary_encode(pa.concat_arrays([piece.tail for piece in pieces]))
    ends = np.cumsum([len(piece.tail) for piece in pieces])
    codes = np.split(size + np.asarray(tail.indices), ends[:-1])
    items = [
        np.append(np.arange(size), own).astype(np.int32)[piece.item]
        for piece, own in zip(pieces, codes, strict=True)
    ]
    likes = np.concatenate([piece.likes for piece in pieces])
    key = zeros = np.zeros(likes.sum())
    if any(piece.key is not None for piece in pieces):
        key = np.concatenate([np.zeros(len(p.item)) if p.key is None else p.key for p in pieces])
    user = np.repeat(np.arange(len(likes), dtype=np.int32), likes)
    weight = np.concatenate([piece.weight for piece in pieces])
    return Visits(user, np.concatenate(items), weight, key, zeros, zeros), tail.dictionary


def _count(pieces: list[Piece], counting: Counting, _: float, window: float) -> Edges:
    size = len(counting.known)
    visits, tail = _joined(pieces, size)
    ids, in_tail = pa.concat_arrays([counting.known, tail]), visits.item >= size
    cells = np.unique(visits.user[in_tail].astype(np.int64) * len(ids) + visits.item[in_tail])
    people = np.append(counting.people, np.bincount(cells % len(ids) - size, minlength=len(tail)))
    is_source = np.concatenate([piece.is_source for piece in pieces])
    is_source &= (people >= counting.min_users)[visits.item]
    counts = count_pairs(
        visits, window, is_source, np.pad(counting.draw, (0, len(tail))), counting.limit
    )
    rows = np.flatnonzero(np.diff(counts.indptr))
    unsampled = np.where(rows < size, np.maximum(people[rows] / USERS_OF_AN_ITEM, 1), 1)
    counts = csr(counts.data, counts.indices, np.append(counts.indptr[rows], counts.nnz), size)
    return Edges(ids.take(rows), counting.known, scale_rows(counts, unsampled))


def among(graph: Passes, known: pa.Array, limit: int, is_given: bool) -> sp.csr_matrix:
    """Known x known items. Bound: `limit` entries in a row."""
    parts = graph.map(_among, known, limit).collect()
    rows = np.concatenate([np.zeros(0, int), *(rows for rows, _ in parts)])
    whole = sp.vstack(
        [sp.csr_matrix((0, len(known))), *(own for _, own in parts)], "csr", np.float32
    )
    place = np.full(len(known), -1)
    place[rows] = np.arange(len(rows))
    whole = rows_at(whole, place)
    whole.sort_indices()
    return with_data(whole, USERS_PER_LOG * np.log1p(whole.data)) if is_given else whole


def _among(block: Edges, known: pa.Array, limit: int) -> tuple[Array, sp.csr_matrix]:
    rows = lookup(block.sources, known)
    counts = moved(block.counts[rows >= 0], lookup(block.targets, known), len(known))
    return rows[rows >= 0], largest_per_row(counts, limit).astype(np.float32, copy=False)
