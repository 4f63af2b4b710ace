"""Term counts to content vectors, one Arrow batch at a time.

Content is a weighted sum of cosines, called channels. The first is the paper's: one tf/idf
vector over all text and category fields. `hybrid` adds a channel for each field on its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels import text
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    compress,
    dense_vectors,
    entry_rows,
    flatten,
    lists,
    matrix_of,
    positions,
    row_lists,
    sparse_columns,
    sparse_vectors,
    unit_dense,
    unit_rows,
)
from coldrec_spark.core.terms import BETWEEN_WORDS, FieldSettings, term_columns

ALL_TERMS = "all terms"
# A sparse key is the channel's number in the high bits and a bucket in the low ones.
CHANNEL = 1 << 32


@dataclass(frozen=True)
class Idf:
    """ln((N + 1) / (n + 1)) for the buckets in use. Bound: text.buckets."""

    buckets: Array
    weights: Array
    unseen: float

    def of(self, buckets: Array) -> Array:
        return np.asarray(np.append(self.weights, self.unseen)[positions(buckets, self.buckets)])


@dataclass(frozen=True, eq=False)
class Content:
    """Everything that executors need to weigh a batch. Bound: the idf and the vector means."""

    fields: Mapping[str, FieldSettings]
    """In the order of their channels."""
    buckets: int
    idf: Idf
    means: Mapping[str, Array]
    """Of each vector field, by name."""
    logs_counts: bool
    has_field_channels: bool

    @cached_property
    def columns(self) -> dict[str, str]:
        return term_columns(self.fields)

    def names_of(self, *kinds: str) -> list[str]:
        return [name for name, field in self.fields.items() if field.kind in kinds]

    @property
    def safe_weights(self) -> dict[str, float]:
        """Every channel, with the weight that it has before any learning."""
        fields, worded = self.fields, self.names_of("text", "category")
        weights = {ALL_TERMS: 1.0} if worded else {}
        if self.has_field_channels and len(worded) > 1:
            only_text = self.names_of("text") if len(self.names_of("text")) == 1 else []
            weights |= {
                name: 0.0 for name in worded if name not in only_text and fields[name].weight
            }
        if self.has_field_channels or not worded:
            weights |= {name: fields[name].weight for name in self.names_of("vector")}
        return weights

    def channel(self, batch: pa.Table, name: str, is_query: bool) -> Vectors:
        """One channel's unit vectors."""
        if name in self.names_of("vector"):
            return dense_vectors(self._centred(batch, name))
        names = self.names_of("text", "category") if name == ALL_TERMS else [name]
        parts = []
        for field in names:
            counts = batch[self.columns[field]]
            offsets, buckets = flatten(pc.struct_field(counts, "indices"))
            values = flatten(pc.struct_field(counts, "values"))[1].to_numpy()
            if self.logs_counts:  # a lent count may be below 1
                values = np.minimum(values, 1) + np.log(np.maximum(values, 1))
            weight = self.fields[field].weight
            parts.append(
                (offsets, buckets.to_numpy(), values * (weight if is_query else weight > 0))
            )
        keys, counts = merge_rows(parts)
        counts.data *= self.idf.of(keys).astype(np.float32)[counts.indices]
        counts.eliminate_zeros()
        return sparse_vectors(unit_rows(counts), keys)

    def vectors(self, batch: pa.Table, weights: Mapping[str, float], is_query: bool) -> Vectors:
        """The channels side by side. Their weights go on the query's side."""
        keys, sparse = [np.zeros(0, np.int64)], []
        dense = [np.zeros((batch.num_rows, 0), np.float32)]
        for number, name in enumerate(self.safe_weights):
            if weights.get(name):
                channel = self.channel(batch, name, is_query)
                scale = np.float32(weights[name] if is_query else 1)
                keys.append(channel.keys + number * CHANNEL)
                sparse.append(channel.sparse * scale)
                dense.append(channel.dense * scale)
        sparse = sparse or [sp.csr_matrix((batch.num_rows, 0), dtype="f4")]
        joined = sp.hstack(sparse, format="csr") if len(sparse) > 1 else sparse[0]
        return Vectors(np.concatenate(keys), joined, np.hstack(dense))

    def words(self, batch: pa.Table) -> tuple[Array, pa.Array]:
        """Each row's terms, as the row number and the term."""
        rows, terms = [np.zeros(0, np.int32)], [pa.array([], pa.string())]
        for name in self.names_of("text", "category"):
            offsets, joined = flatten(pc.struct_field(batch[self.columns[name]], "words"))
            starts, found = flatten(pc.split_pattern(joined, BETWEEN_WORDS))
            rows.append(entry_rows(starts[offsets]))
            terms.append(found)
        return np.concatenate(rows), pa.concat_arrays(terms)

    def labels(self, batch: pa.Table, vectors: Vectors) -> pa.Array:
        """The word behind each sparse entry."""
        rows, terms = self.words(batch)
        slots = rows.astype(np.int64) * CHANNEL + text.buckets_of(terms, self.buckets)
        order = np.argsort(slots, kind="stable")
        entries = entry_rows(vectors.sparse.indptr).astype(np.int64) * CHANNEL
        found = positions(entries + (vectors.keys % CHANNEL)[vectors.sparse.indices], slots[order])
        return terms.take(pa.array(np.append(order, 0)[found], mask=found < 0))

    def _centred(self, batch: pa.Table, name: str) -> Array:
        mean, given = self.means[name], matrix_of(batch[self.columns[name]])
        if given.shape[1] == 0:
            return np.zeros((batch.num_rows, len(mean)), np.float32)
        if given.shape[1] != len(mean):
            raise InputError(f"The model's '{name}' has {len(mean)} numbers, not {given.shape[1]}.")
        return unit_dense((given - mean.astype(np.float32)) * given.any(axis=1, keepdims=True))


@dataclass(frozen=True)
class ContentEncoder:
    """Terms rows to the columns of the top-k join. A subclass adds parts to the vectors."""

    content: Content
    weights: Mapping[str, float]

    def vectors(self, batch: pa.Table, is_query: bool) -> Vectors:
        return self.content.vectors(batch, self.weights, is_query)

    def labels(self, batch: pa.Table, made: Vectors) -> pa.Array:
        return self.content.labels(batch, made)

    def encode(self, batch: pa.Table, is_query: bool, explains: bool) -> dict[str, pa.Array]:
        """`indices, values, dense`. For reasons, queries get `words` and candidates `labels`."""
        made = self.vectors(batch, is_query)
        columns = {**sparse_columns(made.keys, made.sparse), "dense": row_lists(made.dense)}
        if explains and is_query:
            rows, words = self.content.words(batch)
            offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=batch.num_rows)))
            columns["words"] = lists(offsets, words.take(np.argsort(rows, kind="stable")))
        elif explains:
            columns["labels"] = lists(made.sparse.indptr, self.labels(batch, made))
        return columns


def merge_rows(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, sp.csr_matrix]:
    """The sum of several (offsets, keys, values), as CSR over their distinct keys."""
    if len(parts) == 1:
        return compress(*parts[0])
    offsets = np.sum([part[0] for part in parts], axis=0)
    order = np.argsort(np.concatenate([entry_rows(part[0]) for part in parts]), kind="stable")
    keys, values = (np.concatenate([part[at] for part in parts])[order] for at in (1, 2))
    return compress(offsets, keys, values)
