"""Fields as terms. Executors split them here, and Spark ML's HashingTF then counts them.

A *terms* row has one column for each field: an array of floats for a vector, and otherwise a
struct of `indices` (buckets), `values` (counts) and, for reasons, `words`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.kernels import text
from coldrec_spark.core.kernels.vectors import compress, flatten, lists, single
from coldrec_spark.core.settings import Settings


class FieldSettings(Settings):
    kind: Literal["text", "category", "vector"]
    """`text` is split into words, a `category` value is one term, a `vector` is an embedding."""
    weight: float = Field(1, ge=0)
    """The field's weight in the query. `hybrid` starts from it."""
    separator: str | None = Field(None, min_length=1)
    """Splits a category cell into several values."""
    column: str | None = None
    """The column to read. Default: the field's name."""


class TextSettings(Settings):
    languages: tuple[
        Literal[
            "danish", "dutch", "english", "finnish", "french", "german", "hungarian",
            "italian", "norwegian", "portuguese", "russian", "spanish", "swedish", "turkish",
        ],
        ...,
    ] = ("english",)  # fmt: skip
    """Whose stop words to drop, from Spark's lists."""
    stop_words: tuple[str, ...] = ()
    """More words to drop."""
    buckets: int = Field(2**22, ge=2**10, le=2**26)
    """HashingTF's number of buckets."""
    log_counts: bool | None = None
    """Use 1 + ln(count) for a term's count. Default: on for `hybrid`."""


class TermField(NamedTuple):
    name: str
    kind: str
    source: str
    """The input's column."""
    separator: str | None


class Vocabulary(NamedTuple):
    """All that the terms depend on. Weights are no part of it."""

    fields: Mapping[str, TermField]
    """By the column of the terms."""
    buckets: int
    stop_words: frozenset[str]
    keeps_words: bool

    @staticmethod
    def of(
        fields: Mapping[str, FieldSettings], buckets: int, stop_words: Iterable[str], words: bool
    ) -> Vocabulary:
        described = {
            column: TermField(name, field.kind, column_name(field.column or name), field.separator)
            for name, column in term_columns(fields).items()
            for field in [fields[name]]
        }
        return Vocabulary(described, buckets, frozenset(stop_words), words)

    @property
    def worded(self) -> list[str]:
        return [column for column, field in self.fields.items() if field.kind != "vector"]

    def split(self, batch: pa.Table) -> dict[str, pa.Array]:
        """The terms of each text (a string) and each category (a list of strings)."""
        return {
            column: text.split_text(batch[column], self.stop_words)
            if field.kind == "text"
            else text.split_categories(batch[column], field.name, field.separator)
            for column, field in self.fields.items()
            if field.kind != "vector"
        }

    def count(self, batch: pa.Table) -> pa.Table:
        """The terms rows, without Spark: the twin of `features.content.count_terms`."""
        for column, terms in self.split(batch).items():
            offsets, words = flatten(terms)
            buckets = text.buckets_of(words, self.buckets)
            keys, counts = compress(offsets, buckets, np.ones(len(buckets)))
            parts = {
                "indices": lists(counts.indptr, keys[counts.indices].astype(np.int32)),
                "values": lists(counts.indptr, counts.data),
                "words": single(terms),
            }
            counted = pa.StructArray.from_arrays(list(parts.values()), list(parts))
            batch = batch.set_column(batch.column_names.index(column), column, counted)
        return batch


def term_columns(fields: Iterable[str]) -> dict[str, str]:
    """Each field's column among the terms, whatever the order of the config's keys."""
    return {name: f"f{at}" for at, name in enumerate(sorted(fields))}
