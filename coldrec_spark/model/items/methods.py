"""The item job's methods, without Spark.

A query's row has its terms, and what its neighbours lend.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, naming, said_if
from coldrec_spark.kernels.topk import contributions, dense_scores
from coldrec_spark.kernels.vectors import (
    Array,
    Index,
    Vectors,
    csr,
    entry_rows,
    flatten,
    keep_entries,
    largest_per_row,
    numbers,
    only_entries,
    reciprocal,
    row_sums,
    scale_rows,
    selector,
    single,
    spans,
)
from coldrec_spark.model.affinity import CoUse
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import SHARED_WORDS, Content, Words
from coldrec_spark.model.hybrid import CO_USED, LENDER, Grounds, Hybrid, Weights, shares_of
from coldrec_spark.model.lists import Model
from coldrec_spark.model.usage import newest_first
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.moments import DAY
from coldrec_spark.storable import storable

QUERY_LOOKALIKES = 10


def safe_weights(has_events: bool) -> Weights:
    """Given co-views are few and faint, so there an item's neighbours and its content say more."""
    return (
        Weights(pace_power=1.0) if has_events else Weights(prior_users=30, content=3, neighbors=1)
    )


def coexistence(settings: ItemSettings, first: float | None, published: Array) -> Array:
    """Each item's age over the longest, in whole days. A pair's is the smaller of its two."""
    horizon = settings.moment // DAY + settings.duration.horizon_days
    if first is None or not settings.duration.enabled or horizon <= first // DAY:
        return np.ones(len(published))
    return np.nan_to_num(
        np.clip((horizon - published // DAY) / (horizon - first // DAY), 0, 1), nan=1
    )


def _lent(rows: pa.Table, hits: Hits) -> list[Phrase]:
    if "lent" not in rows.column_names or rows["lent"].null_count == rows.num_rows:
        return []
    notes = single(rows["lent"]).take(hits.query)
    return [Phrase(np.asarray(notes.is_valid()), notes)]


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class Cosine(Model):
    """`cosine`, and `paper`, which reranks a shortlist by how long each pair has coexisted."""

    settings: ItemSettings
    content: Content
    words: Words
    first_published: float | None
    items: Index
    users: Array
    """Where there are no dates: those of the `items`, which order the fallback."""

    @property
    def summary(self) -> dict[str, Any]:
        return {**super().summary, "blend": {"fields": dict(self.content.weights)}}

    @property
    def reranks(self) -> bool:
        return (
            self.settings.method == "paper"
            and self.first_published is not None
            and self.settings.duration.enabled
        )

    def candidates(self, items: pa.Table) -> CandidateBlock:
        users = np.append(self.users, 0)[self.items.find(items["item_id"])]
        prior = np.where(users > 0, users, newest_first(numbers(items["published"])))
        return CandidateBlock.of(items, self.content.vectors(items), prior)

    def queries(self, rows: pa.Table) -> Vectors:
        return self.content.vectors(rows, is_query=True)

    def depth(self, k: int) -> int:
        return -(-4 * k // 3) if self.reranks else k

    def rerank_factors(self, rows: pa.Table, block: CandidateBlock, hits: Hits) -> Array | None:
        if not self.reranks:
            return None
        later = np.fmax(
            numbers(rows["published"])[hits.query],
            numbers(block.facts["published"].take(hits.candidate)),
        )
        power = self.settings.duration.power
        return np.asarray(
            coexistence(self.settings, self.first_published, later)
            ** (1 if power is None else power)
        )

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        pairs = (hits.query, hits.candidate)
        words = self.words.shared(*contributions(vectors, block.vectors, *pairs, (), SHARED_WORDS))
        alike = dense_scores(vectors.dense, block.vectors.dense, *pairs)
        return np.zeros(len(alike), bool), [
            words,
            said_if(alike > 0, f"similar {self.content.dense_names}"),
            *_lent(rows, hits),
        ]


def described(
    size: int, own: sp.csr_matrix, co_use: CoUse
) -> tuple[sp.csr_matrix, sp.csr_matrix, sp.csr_matrix]:
    """An item page's history is its item. Its neighbours are the `size` most used with it."""
    entries, offsets = spans(co_use.counts.indptr, own.indices)
    rows = csr(
        co_use.counts.data[entries],
        co_use.counts.indices[entries],
        offsets[own.indptr],
        own.shape[1],
    )
    others = only_entries(rows, rows.indices != np.repeat(own.indices, np.diff(offsets)))
    return own, shares_of(largest_per_row(others, size), co_use), own


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class ItemHybrid(Hybrid):
    NAMES_LENDERS: ClassVar = True
    OTHERWISE: ClassVar = "similar content"

    settings: ItemSettings
    first_published: float | None

    def factors(self, published: Array) -> Array | float:
        """Where events have times, the pace says more than the age does."""
        paces, power = self.usage.paces, self.settings.duration.power
        if power is None and paces.now is not None and paces.usual > 0:
            return 1.0
        return coexistence(self.settings, self.first_published, published) ** (
            self.weights.duration_power if power is None else power
        )

    def queries(self, rows: pa.Table) -> Vectors:
        """An item without users is described by its neighbours, or else by its lookalikes."""
        co_use = self.usage.co_use
        settings = self.settings.hybrid
        content = self.content.vectors(rows)
        position = self.usage.items.find(rows["id"])
        is_cold = (
            np.append(co_use.lent, 0)[position] == 0
            if len(position) > 1 or position[0] < 0
            else co_use.lent[position] == 0
        )
        shares = selector(np.where(is_cold, -1, position), len(co_use.users))
        if self.weights.neighbors:
            shares = shares + described(settings.audience_size, shares, co_use)[1] * np.float32(
                self.weights.neighbors
            )
        if is_cold.any() and settings.long_tail and "neighbor_ids" in rows.column_names:
            offsets, ids = flatten(rows["neighbor_ids"])
            found = self.usage.items.find(ids)
            near = keep_entries(
                csr(np.ones(len(found), "f4"), found, offsets, 1),
                (found >= 0) & is_cold[entry_rows(offsets)],
                found,
                shares.shape[1],
            )
            shares = shares + shares_of(near, co_use)
            is_cold = is_cold & (np.diff(near.indptr) == 0)
        if is_cold.any() and settings.inherit and len(co_use.leaders):
            cold = np.flatnonzero(is_cold)
            alike = co_use.lookalikes(content.take(cold), position[cold], QUERY_LOOKALIKES)
            members = largest_per_row(
                alike @ scale_rows(co_use.pools, reciprocal(np.diff(co_use.pools.indptr))),
                settings.audience_size,
            )
            closest = np.sqrt(row_sums(alike, alike.data) / QUERY_LOOKALIKES).clip(max=1) ** 0.5
            shares = shares + selector(cold, len(is_cold)).T.tocsr() @ scale_rows(
                shares_of(members, co_use), closest
            )
        return self.query_vectors(content.scaled(self.weights.content), shares.sorted_indices())

    def phrases(self, rows: pa.Table, hits: Hits, grounds: Grounds) -> list[Phrase]:
        is_own = grounds.items == self.usage.items.find(rows["id"])[hits.query, None]
        is_shared = grounds.codes & CO_USED > 0
        is_co_used, lender = (is_shared & is_own).any(axis=1), grounds.codes[:, :1] // LENDER - 1
        return [
            grounds.words,
            naming("inherits the audience of ", self.usage.names, lender),
            said_if(is_co_used, "viewed by the same people"),
            said_if(
                is_shared[:, 0] & ~is_co_used, "viewed with items that are related to this one"
            ),
            grounds.similar,
            *_lent(rows, hits),
        ]


def describing(settings: ItemSettings) -> Any:
    return lambda _: partial(described, settings.hybrid.audience_size)
