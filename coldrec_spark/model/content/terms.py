"""Fields as terms. Executors split them here, and Spark ML's HashingTF or its twin counts them.

A *terms* row has one column for each field: an array of floats for a vector or a number, and
otherwise a struct of `indices` (buckets) and `values` (counts).
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from coldrec_spark.columns import column_name
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import text
from coldrec_spark.kernels.arrays import Array, flatten, lists, matrix_of, unit_dense
from coldrec_spark.kernels.sparse import compress
from coldrec_spark.model.content.embedding import Embedding
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.storable import storable

EMBEDDING_WEIGHT = 1.5  # beside the text's own words
# A number is a bell over BINS places, of which half go by its rank and half by its size.
KNOTS, BINS, BELL = 17, 32, 2.0


@storable
@dataclass(frozen=True)
class TermField:
    name: str
    kind: str
    weight: float
    column: str
    """Its column among the terms."""
    source: str
    """The input's column."""
    table: str
    """The field whose side table it reads: its own, or that of the text that it embeds."""
    separator: str | None = None
    embedding: Embedding | None = None
    """The source holds text, of which this makes the vector."""
    scale: Array | None = None
    """The mean of a vector, or the quantiles of a number."""

    @property
    def is_dense(self) -> bool:
        return self.kind in ("vector", "number")

    @property
    def width(self) -> int:
        """The number of columns of a dense field."""
        assert self.scale is not None
        return BINS if self.kind == "number" else len(self.scale)

    def fitted(self, sample: pa.ChunkedArray) -> TermField:
        if not len(given := matrix_of(sample, np.float64)[np.diff(flatten(sample)[0]) > 0]):
            raise InputError(f"The {self.kind} field '{self.name}' is empty in every row.")
        if self.kind == "vector":
            return replace(self, scale=given.mean(axis=0))
        return replace(
            self,
            scale=np.unique(np.quantile(given, np.linspace(0.01, 0.99, KNOTS), method="nearest")),
        )

    def dense(self, column: pa.Array | pa.ChunkedArray) -> Array:
        """Unit rows, and zeros for an empty cell."""
        assert self.scale is not None
        given, is_there = matrix_of(column), np.diff(flatten(column)[0])[:, None] > 0
        if self.kind == "number":
            value, knots = given[:, :1].sum(axis=1), self.scale
            by_rank = np.interp(value, knots, np.linspace(0, 1, len(knots)))
            place = (by_rank + np.interp(value, knots[[0, -1]], [0, 1])) / 2 * (BINS - 1)
            bell = np.exp(-0.5 * ((np.arange(BINS) - place[:, None]) / BELL) ** 2)
            return unit_dense((bell * (bell > 0.1) * is_there).astype(np.float32))
        if given.shape[1] == 0:
            return np.zeros((len(given), len(self.scale)), np.float32)
        if given.shape[1] != len(self.scale):
            raise InputError(
                f"The model's '{self.name}' has {len(self.scale)} numbers, not {given.shape[1]}."
            )
        return unit_dense(
            (given - self.scale.astype(np.float32)) * given.any(axis=1, keepdims=True)
        )


@storable
@dataclass(frozen=True)
class Vocabulary:
    """All that the terms depend on."""

    fields: list[TermField]
    buckets: int
    stop_words: list[str]
    is_hybrid: bool = False
    """`hybrid` has more terms than the paper: numbers such as a year or a size, and the words of a
    category's longer values, so that "History of Savoy" is a little like "History of France"."""
    splits_values: bool = True
    """Whether it has those words. A user's value, such as an address, is only ever one term."""

    @staticmethod
    def of(
        fields: Mapping[str, FieldSettings],
        buckets: int,
        stop_words: Iterable[str],
        is_hybrid: bool = False,
    ) -> Vocabulary:
        """The fields by name, and after them a vector for each text that is embedded."""
        own, meanings = [], []
        for name, field in sorted(fields.items()):
            source = column_name(field.column or name)
            own.append(TermField(name, field.kind, field.weight, "", source, name, field.separator))
            if field.model:
                weight, model = field.weight * EMBEDDING_WEIGHT, Embedding(field.model).pinned()
                meanings.append(
                    TermField(f"{name} (meaning)", "vector", weight, "", source, name, None, model)
                )
        names = sorted(field.name for field in own + meanings)
        every = [replace(field, column=f"f{names.index(field.name)}") for field in own + meanings]
        return Vocabulary(every, buckets, sorted(stop_words), is_hybrid)

    @staticmethod
    def of_users(
        fields: Mapping[str, FieldSettings], buckets: int, stop_words: Iterable[str]
    ) -> Vocabulary:
        return replace(Vocabulary.of(fields, buckets, stop_words, True), splits_values=False)

    @property
    def worded(self) -> list[TermField]:
        return [field for field in self.fields if not field.is_dense]

    @cached_property
    def stopped(self) -> frozenset[str]:
        return frozenset(self.stop_words)

    def split(self, batch: pa.Table) -> dict[str, pa.Array]:
        """The terms of each text (a string) and each category (a list of strings)."""
        return {
            field.column: text.split_text(batch[field.column], self.stopped, self.is_hybrid)
            if field.kind == "text"
            else text.split_categories(
                batch[field.column],
                field.name,
                field.separator,
                self.words_in if self.is_hybrid and self.splits_values else None,
            )
            for field in self.worded
        }

    def words_in(self, value: str) -> list[str]:
        """The terms that a category's value would have as a text."""
        return [
            word
            for chunk in value.split()
            for word in text.terms_of(chunk, self.stopped, self.is_hybrid)
        ]

    def embedded(self, cells: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        made = {
            f.column: f.embedding.load().column(cells[f.column]) for f in self.fields if f.embedding
        }
        return {**cells, **made}

    def count(
        self, cells: Mapping[str, pa.Array], split: Mapping[str, pa.Array] | None = None
    ) -> dict[str, pa.Array]:
        """The terms rows, from the fields' cells."""
        return self.embedded(cells) | self.hashed(split or self.split(cells))

    def hashed(self, split: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """The counts of these terms by bucket: the twin of Spark ML's HashingTF."""
        found = {}
        for column, terms in split.items():
            offsets, words = flatten(terms)
            keys, counts = compress(
                offsets, text.buckets_of(words, self.buckets), np.ones(len(words))
            )
            parts = (keys[counts.indices].astype(np.int32), counts.data)
            found[column] = pa.StructArray.from_arrays(
                [lists(counts.indptr, p) for p in parts], ["indices", "values"]
            )
        return found
