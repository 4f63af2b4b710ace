"""Term counts to content vectors, one Arrow batch at a time.

Content is a weighted sum of cosines, called channels. The first is the paper's: one tf/idf
vector over all text and category fields. `hybrid` adds a channel for each field on its own.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels import text
from coldrec_spark.kernels.arrays import Array, entry_rows, flatten, positions, single
from coldrec_spark.kernels.operands import Contributions
from coldrec_spark.kernels.phrases import Phrase, naming
from coldrec_spark.kernels.sparse import compress, unit_rows
from coldrec_spark.kernels.vectors import Vectors, dense_vectors, sparse_vectors
from coldrec_spark.model.content.terms import TermField, Vocabulary
from coldrec_spark.storable import storable

ALL_TERMS = "all terms"
# A sparse key is the channel's number in the high bits and a bucket in the low ones.
CHANNEL = 1 << 32
LOAN = "loan_"
"""Before a field's column: terms that a query has from its neighbours."""
SHARED_WORDS = 4
MAX_WORDS = 2_000_000
# Several texts each have a channel for the ranker, which says little about what looks alike.
OWN_TEXT_SHARE = 0.1


@storable
@dataclass(frozen=True)
class Idf:
    """ln((N + 1) / (n + 1)) for the buckets in use. Bound: text.buckets."""

    buckets: Array
    weights: Array
    unseen: float

    @staticmethod
    def counted(terms: pa.Table, vocabulary: Vocabulary) -> Idf:
        columns = [terms[field.column] for field in vocabulary.worded]
        return Idf.of_holders(*holders_of(columns), terms.num_rows)

    @staticmethod
    def of_holders(buckets: Array, holders: Array, documents: int) -> Idf:
        """The twin of Spark ML's IDF."""
        return Idf(buckets, np.log((documents + 1) / (holders + 1)), math.log(documents + 1))

    def of(self, buckets: Array) -> Array:
        found = positions(buckets, self.buckets)
        return np.where(found < 0, self.unseen, self.weights[found] if len(self.weights) else 0)


@storable
@dataclass(frozen=True)
class Words:
    """The word in each bucket, for reasons. A bucket that two words share has none."""

    buckets: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    words: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))

    @staticmethod
    def of(words: pa.Array, buckets: int) -> Words:
        found, first, sharing = np.unique(
            text.buckets_of(words, buckets), return_index=True, return_counts=True
        )
        return Words(found[sharing == 1], words.take(first[sharing == 1]))

    def behind(self, found: Contributions, opening: str = "shares: ") -> Phrase:
        """The opening, and the words behind the largest products of each pair's content."""
        columns, keys = found.columns, found.keys
        if columns.size > len(keys):
            codes = np.append(positions(keys % CHANNEL, self.buckets), -1).take(columns)
        else:
            codes = np.full(columns.shape, -1, np.int32)
            codes[columns >= 0] = positions(keys[columns[columns >= 0]] % CHANNEL, self.buckets)
        return naming(opening, self.words, codes)


@storable
@dataclass(frozen=True, eq=False)
class Content:
    """Everything that executors need to weigh a batch. Bound: the idf."""

    vocabulary: Vocabulary
    idf: Idf
    logs_counts: bool
    is_hybrid: bool
    """The paper weighs fields in the query alone. `hybrid` gives both sides a weight's root."""
    weights: Mapping[str, float]
    """Of each channel. They sum to 1."""

    @staticmethod
    def of(vocabulary: Vocabulary, idf: Idf, logs_counts: bool | None, is_hybrid: bool) -> Content:
        """Give the channels the weights that they have before any learning."""
        worded = vocabulary.worded
        weights = {ALL_TERMS: 1.0} if worded else {}
        if is_hybrid and len(worded) > 1:
            texts = [field.name for field in worded if field.kind == "text"]
            weights |= {
                field.name: 0.0 for field in worded if texts != [field.name] and field.weight
            }
        kinds = ("number", "vector") if is_hybrid or not worded else ("number",)
        weights |= {field.name: field.weight for field in vocabulary.fields if field.kind in kinds}
        logs_counts = is_hybrid if logs_counts is None else logs_counts
        return Content(vocabulary, idf, logs_counts, is_hybrid, {}).weighted(weights)

    def with_categories(self, rows: pa.Table) -> Content:
        """Among all terms, a title's rare words drown a genre. So the categories together count as
        much again, each by how well it tells these rows apart."""
        fields = self.vocabulary.worded
        names = {
            f.name: f.weight for f in fields if f.kind == "category" and f.name in self.weights
        }
        texts = [f.name for f in fields if f.kind == "text" and f.name in self.weights]
        weights, total = dict(self.weights), len(names) * max([0.0, *(f.weight for f in fields)])
        for name, weight in names.items():
            own = self.channel(rows, name).sparse
            filled = int(np.count_nonzero(np.diff(own.indptr)))
            mean = np.bincount(own.indices, own.data) / max(filled, 1)
            weights[name] = float(
                weights[ALL_TERMS] * weight / total * (1 - mean @ mean) ** 2 * mean.any()
            )
        for name in texts:
            weights[name] = weights[ALL_TERMS] * OWN_TEXT_SHARE / len(texts)
        return self.weighted(weights)

    def weighted(self, weights: Mapping[str, float]) -> Content:
        total = sum(weights.values()) or 1
        return replace(
            self, weights={name: float(weight / total) for name, weight in weights.items()}
        )

    @property
    def dense_names(self) -> str:
        return " and ".join(
            field.name
            for field in self.vocabulary.fields
            if field.is_dense and self.weights.get(field.name)
        )

    @cached_property
    def dense_widths(self) -> dict[str, int]:
        """The number of columns of each dense channel, in their order."""
        widths = {field.name: field.width for field in self.vocabulary.fields if field.is_dense}
        return {n: widths[n] for n, weight in self.weights.items() if weight and n in widths}

    def channel(self, batch: pa.Table, name: str, is_query: bool = False) -> Vectors:
        """One channel's unit vectors. A loan counts where the row has one."""
        own = [field for field in self.vocabulary.fields if field.name == name]
        if own and own[0].is_dense:
            rows, loan = own[0].dense(batch[own[0].column]), LOAN + own[0].column
            return dense_vectors(
                rows + own[0].dense(batch[loan]) if loan in batch.column_names else rows
            )
        parts = [
            self._counts(batch[column], field, is_query)
            for field in own or self.vocabulary.worded
            for column in (field.column, LOAN + field.column)
            if column in batch.column_names
        ]
        keys, counts = merge_rows(parts)
        counts.data *= self.idf.of(keys).astype(np.float32)[counts.indices]
        counts.eliminate_zeros()
        return sparse_vectors(unit_rows(counts), keys)

    def vectors(self, batch: pa.Table, is_query: bool = False) -> Vectors:
        """The channels side by side."""
        found = None
        for number, (name, weight) in enumerate(self.weights.items()):
            if weight:
                channel = self.channel(batch, name, is_query)
                channel = channel if weight == 1 else channel.scaled(weight**0.5)
                channel.keys = channel.keys + number * CHANNEL
                found = channel if found is None else found.beside(channel)
        return dense_vectors(np.zeros((batch.num_rows, 0))) if found is None else found

    def _counts(
        self, column: pa.ChunkedArray, own: TermField, is_query: bool
    ) -> tuple[Array, Array, Array]:
        buckets, counts = single(column).flatten()[:2]
        offsets, keys = flatten(buckets)
        values = flatten(counts)[1].to_numpy()
        if self.logs_counts:  # a lent count may be below 1
            values = np.minimum(values, 1) + np.log(np.maximum(values, 1))
        weight = own.weight**0.5 if self.is_hybrid else own.weight if is_query else own.weight > 0
        return offsets, keys.to_numpy(), values * weight


def holders_of(columns: Sequence[pa.Array | pa.ChunkedArray]) -> tuple[Array, Array]:
    """The buckets that these columns of terms have, ascending, and how many rows have each."""
    if not columns:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    parts = [flatten(single(column).field("indices")) for column in columns]
    buckets, rows = merge_rows(
        [(ends, np.asarray(keys), np.ones(len(keys))) for ends, keys in parts]
    )
    return buckets, np.bincount(rows.indices, minlength=len(buckets))


def merge_rows(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, sp.csr_matrix]:
    """The sum of several (offsets, keys, values), as CSR over their distinct keys."""
    if len(parts := [part for part in parts if len(part[1])] or parts[:1]) == 1:
        return compress(*parts[0])
    offsets = np.sum([part[0] for part in parts], axis=0)
    order = np.argsort(np.concatenate([entry_rows(part[0]) for part in parts]), kind="stable")
    keys, values = (np.concatenate([part[at] for part in parts])[order] for at in (1, 2))
    return compress(offsets, keys, values)
