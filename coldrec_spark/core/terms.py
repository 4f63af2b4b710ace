"""Fields as terms. Executors split them here, and Spark ML's HashingTF then counts them.

A *terms* row has one column for each field: an array of floats for a vector, and otherwise a
struct of `indices` (buckets), `values` (counts) and, for reasons, `words`. Those are joined into
one string, which the JVM moves many times faster than a list of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.embedding import DEFAULT_MODEL, embedder
from coldrec_spark.core.kernels import text
from coldrec_spark.core.kernels.vectors import compress, flatten, lists
from coldrec_spark.core.settings import Settings

EMBEDDING_WEIGHT = 1.5  # beside the text's own words
BETWEEN_WORDS = "\x1f"  # white space, so no term holds it
_EMBEDDED = " (meaning)"


class FieldSettings(Settings):
    kind: Literal["text", "category", "vector"]
    """`text` is split into words, a `category` value is one term, a `vector` is an embedding."""
    weight: float = Field(1, ge=0)
    """The field's weight in the query. `hybrid` starts from it."""
    separator: str | None = Field(None, min_length=1)
    """Splits a category cell into several values."""
    column: str | None = None
    """The column to read. Default: the field's name."""
    embed: bool | str = False
    """Also compare a text by its embedding: `true`, a model's name on Hugging Face, or a folder."""

    @model_validator(mode="after")
    def _only_text_is_embedded(self) -> Self:
        if self.embed and self.kind != "text":
            raise ValueError("`embed` is for a field of kind text")
        return self

    @property
    def model(self) -> str | None:
        return DEFAULT_MODEL if self.embed is True else self.embed or None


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
    model: str | None = None
    """The column holds text, of which this model makes the vector."""
    table: str = ""
    """The field whose side table it reads: its own, or that of the text that it embeds."""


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
        described, every = {}, with_embeddings(fields)
        for name, column in term_columns(every).items():
            own = name if name in fields else name.removesuffix(_EMBEDDED)
            field, source = every[name], column_name(every[name].column or own)
            model = None if name in fields else field.model
            described[column] = TermField(name, field.kind, source, field.separator, model, own)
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

    def words_of(self, terms: pa.Array) -> pa.Array:
        has_any = (np.diff(flatten(terms)[0]) > 0) & self.keeps_words
        joined = pc.binary_join(terms.filter(has_any), BETWEEN_WORDS)
        return lists(np.append(0, np.cumsum(has_any)), joined)

    def count(self, batch: pa.Table) -> pa.Table:
        """The terms rows, without Spark: the twin of `features.content.count_terms`."""
        for column, field in self.fields.items():
            if field.model:
                vectors = embedder(field.model).column(batch[column])
                batch = batch.set_column(batch.column_names.index(column), column, vectors)
        for column, terms in self.split(batch).items():
            offsets, words = flatten(terms)
            buckets = text.buckets_of(words, self.buckets)
            keys, counts = compress(offsets, buckets, np.ones(len(buckets)))
            parts = {
                "indices": lists(counts.indptr, keys[counts.indices].astype(np.int32)),
                "values": lists(counts.indptr, counts.data),
                "words": self.words_of(terms),
            }
            counted = pa.StructArray.from_arrays(list(parts.values()), list(parts))
            batch = batch.set_column(batch.column_names.index(column), column, counted)
        return batch


def with_embeddings(fields: Mapping[str, FieldSettings]) -> dict[str, FieldSettings]:
    """The fields, and after them a vector field for each text that is embedded."""
    return dict(fields) | {
        name + _EMBEDDED: field.model_copy(
            update={"kind": "vector", "weight": field.weight * EMBEDDING_WEIGHT}
        )
        for name, field in fields.items()
        if field.embed
    }


def load_models(fields: Iterable[FieldSettings]) -> None:
    """Fails at once, with the remedy, if a model cannot be had."""
    for model in filter(None, (field.model for field in fields)):
        embedder(model)


def term_columns(fields: Iterable[str]) -> dict[str, str]:
    """Each field's column among the terms, whatever the order of the config's keys."""
    return {name: f"f{at}" for at, name in enumerate(sorted(fields))}
