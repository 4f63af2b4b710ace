"""The settings that say what describes an item or a user."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.settings.base import Settings
from coldrec_spark.storable import storable

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


@storable
class FieldSettings(Settings):
    kind: Literal["text", "category", "number", "vector"]
    """`text` is split into words, a `category` value is one term, near values of a `number` are
    alike, a `vector` is an embedding."""
    weight: float = Field(1, ge=0)
    """The field's weight beside the others. `hybrid` starts from it."""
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
