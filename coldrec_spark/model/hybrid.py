"""The default method of `items` and `personal`. An item page is a user whose history is that item.

    score(query, t) = pace(t)^p · (mean over the query's items q of affinity(q, t) / base(q)
                                   + content + floor)

`base(q)` is the share of all users who have q, so the mean is a lift, and it is counted in units of
the log's typical lift. `content` is a weight times the mean cosine, and the floor is what every
candidate gets for its pace alone. All of it is one dot product:

                 content keys      a key for each known item      two dense columns
    query        mean content      its share / its base           floor, or 1 if it is cold
    candidate    content · pace^p  affinity · pace^p              pace^p, and the fallback's order
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark import columns
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, said_if
from coldrec_spark.kernels.topk import contributions, dense_scores
from coldrec_spark.kernels.vectors import (
    Array,
    Index,
    Vectors,
    dense_vectors,
    entry_rows,
    numbers,
    only_entries,
    reciprocal,
    row_sums,
    scale_rows,
    with_data,
)
from coldrec_spark.model.affinity import CoUse, Inheritance, blended
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import SHARED_WORDS, Content, Words
from coldrec_spark.model.lists import Model
from coldrec_spark.model.usage import Paces, Usage
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.settings.moments import duration_text
from coldrec_spark.storable import storable

ITEM_KEYS = 1000 << 32
# An entry's code, for reasons: these two bits, and above them its lender's place plus 1.
RESEMBLES, CO_USED, LENDER = 1, 2, 4
RESEMBLING_COSINE = 0.25
# Among a user's items a common one counts a little more, as a rare one's lifts are mostly chance.
COMMON_POWER = 0.25


@storable
@dataclass(frozen=True)
class Weights:
    """The defaults are the safe weights, from which learning starts."""

    prior_users: float = 100.0
    """κ: with this many users of its own, half of an item's affinity is inherited."""
    similarity: float = 2.0
    """c: how much more an inherited item counts if it also resembles the candidate."""
    content: float = 1.0
    floor: float = 0.03
    pace_power: float = 0.25
    neighbors: float = 0.0
    """The weight of the items that an item page's own item is used with."""
    duration_power: float = 0.5
    """An item gets most of its views early, so co-views grow more slowly than coexistence does."""

    def leaning(self, popularity: float) -> Weights:
        """These weights, moved towards the distinctive (0) or the popular (1)."""
        if (lean := 2 * popularity - 1) <= 0:
            return replace(
                self, pace_power=self.pace_power * (1 + lean), floor=self.floor * (1 + 0.9 * lean)
            )
        return replace(self, pace_power=self.pace_power + 0.75 * lean, floor=self.floor + lean**2)


class Grounds(NamedTuple):
    """What each hit's score rests on."""

    items: Array
    """Hits x a few: the known items that add most, the largest first, then -1."""
    codes: Array
    """Of those items' entries."""
    of_terms: Array
    """What the terms of user fields add."""
    words: Phrase
    similar: Phrase


def shares_of(history: sp.csr_matrix, co_use: CoUse) -> sp.csr_matrix:
    """Rows of strengths over the known items, as shares whose sizes sum to 1."""
    weights = history.data * co_use.base[history.indices] ** COMMON_POWER
    return scale_rows(with_data(history, weights), reciprocal(row_sums(history, np.abs(weights))))


def lifts(shares: sp.csr_matrix, co_use: CoUse, way: Inheritance) -> sp.csr_matrix:
    """The query's side of the item keys."""
    return with_data(shares, (shares.data / co_use.base[shares.indices] / way.lift).astype("f4"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Hybrid(Model):
    OTHERWISE: ClassVar = columns.MAINLY_POPULAR
    NAMES_LENDERS: ClassVar = False

    settings: ContentSettings
    content: Content
    weights: Weights
    way: Inheritance
    learned_from: list[str]
    usage: Usage
    words: Words

    @property
    def summary(self) -> dict[str, Any]:
        learned = {
            **asdict(self.weights),
            "fields": dict(self.content.weights),
            "lookalikes": self.way.lookalikes,
        }
        clock = self.clock.summary if self.usage.paces.now is not None else {}
        return {
            **super().summary,
            "blend": learned,
            "learned_from": self.learned_from,
            "clock": clock,
        }

    @property
    def leaning(self) -> Weights:
        return self.weights.leaning(self.settings.popularity)

    def refitted(self, usage: Usage, **changes: Any) -> Self:
        """The same weights, on another day's counts."""
        return replace(self, usage=usage, way=usage.co_use.typical(self.way), **changes)

    def knows(self, ids: pa.Array) -> Array:
        return self.usage.items.find(ids) >= 0

    def are_cold(self, vectors: Vectors) -> Array:
        return np.asarray(vectors.dense[:, -1] > 0)

    def factors(self, published: Array) -> Array | float:
        """What else multiplies a candidate's scores."""
        return 1.0

    def candidates(self, items: pa.Table) -> CandidateBlock:
        return self.of_content(items, self.content.vectors(items))

    def of_content(self, items: pa.Table, content: Vectors) -> CandidateBlock:
        usage, weights, co_use = self.usage, self.leaning, self.usage.co_use
        position = usage.items.find(items["item_id"])
        found = co_use.affinities(content, position, self.way, usage.entries)
        users = np.append(co_use.lent, 0)[position][entry_rows(found.own.indptr)]
        parts = (found.own.data, found.inherited, found.inherited * found.cosine)
        values = blended(*parts, users, weights.prior_users, weights.similarity)
        sources = None
        if self.settings.explains:
            is_alike = (found.cosine >= RESEMBLING_COSINE) & (
                found.own.data < values * (users + weights.prior_users) / 2
            )
            lender = co_use.chief_lenders(found) + 1 if self.NAMES_LENDERS else 0
            sources = with_data(
                found.own, lender * LENDER + (found.own.data > 0) * CO_USED + is_alike * RESEMBLES
            )
        affinity = with_data(found.own, values.astype("f4"))
        return self.block(items, content.scaled(found.trust), affinity, sources)

    def block(
        self,
        items: pa.Table,
        content: Vectors,
        affinity: sp.csr_matrix,
        sources: sp.csr_matrix | None,
    ) -> CandidateBlock:
        paces = self.usage.paces
        position = self.usage.items.find(items["item_id"])
        published = numbers(items["published"])
        pace, prior = paces.pace(position, published, self.clock), paces.prior(position, published)
        factor = pace**self.leaning.pace_power * self.factors(published)
        # The fallback offers the items in use by their pace, and after them the newest.
        order = np.where(
            prior > 0,
            pace + 0.01,
            0.01 / (1 + np.nan_to_num(self.settings.moment - published, nan=1e9).clip(0) / 1e6),
        )
        keys = ITEM_KEYS + np.arange(affinity.shape[1])
        vectors = content.beside(Vectors(keys, affinity, np.ones((len(prior), 2), "f4"))).scaled(
            factor
        )
        vectors.dense[:, -1] = order
        codes = None
        if sources is not None:
            codes = np.zeros(vectors.sparse.nnz, np.int32)
            codes[vectors.sparse.indices >= len(content.keys)] = sources.data
        return CandidateBlock.of(items, vectors, prior, codes)

    def query_vectors(
        self, content: Vectors, shares: sp.csr_matrix, has_likes: Array | bool = True
    ) -> Vectors:
        """From the queries' weighted content, and their shares of the known items.

        A query with dislikes alone is cold: it gets the fallback, less what resembles them.
        """
        shares = only_entries(shares, self.usage.co_use.lent[shares.indices] > 0)
        is_warm = ((np.diff(shares.indptr) > 0) | (content.norms() > 0)) & has_likes
        floor = self.leaning.floor * (self.usage.paces.usual > 0)
        dense = np.column_stack([is_warm * floor, ~is_warm]).astype("f4")
        used, own = np.unique(shares.indices, return_inverse=True)
        rows = lifts(shares, self.usage.co_use, self.way)
        rows.indices, rows._shape = own.astype(rows.indptr.dtype), (len(dense), len(used))
        return content.beside(Vectors(ITEM_KEYS + used.astype(np.int64), rows, dense))

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        """A row is mainly popular if half of its score would go with the floor and a pace above
        the usual."""
        ours, dense, pairs = block.vectors, vectors.dense, (hits.query, hits.candidate)
        starts = (ITEM_KEYS, ITEM_KEYS + self.usage.term_count)
        content, terms, items = contributions(vectors, ours, *pairs, starts, SHARED_WORDS)
        alike = dense_scores(dense[:, :-2], ours.dense[:, :-2], *pairs)
        paced, fit = ours.dense[hits.candidate, -2], content.sums + terms.sums + items.sums + alike
        is_popular = fit / np.maximum(paced, 1) < (fit + dense[hits.query, -2] * paced) / 2
        similar = said_if(alike > 0.1 * fit, f"similar {self.content.dense_names}")
        known = np.maximum(items.keys - ITEM_KEYS, -1)
        grounds = Grounds(
            known, block.codes_of(items.entries), terms.sums, self.words.shared(content), similar
        )
        return is_popular, self.phrases(rows, hits, grounds)

    def phrases(self, rows: pa.Table, hits: Hits, grounds: Grounds) -> list[Phrase]:
        raise NotImplementedError


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class Trending(Model):
    """The best simple rule: the most used within the clock's window."""

    items: Index
    paces: Paces

    @property
    def rule(self) -> str:
        return "most used" + f" in the last {duration_text(self.clock.window)}" * (
            self.paces.now is not None
        )

    @property
    def summary(self) -> dict[str, Any]:
        return {**super().summary, "rule": self.rule, "clock": self.clock.summary}

    def candidates(self, items: pa.Table) -> CandidateBlock:
        prior = self.paces.prior(self.items.find(items["item_id"]), numbers(items["published"]))
        return CandidateBlock.of(items, dense_vectors(np.maximum(prior, 0)[:, None]), prior)

    def queries(self, rows: pa.Table) -> Vectors:
        return dense_vectors(np.ones((rows.num_rows, 1)))

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        is_recent = hits.score > 0.5
        return ~is_recent, [said_if(is_recent, f"one of the {self.rule}")]
