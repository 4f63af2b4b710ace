"""The settings that the jobs share."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, time
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from coldrec_spark.columns import column_name
from coldrec_spark.settings import (
    DAY,
    MAX_LIST_LENGTH,
    End,
    EngineSettings,
    Settings,
    Start,
    epoch,
    now,
)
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


class Like(Settings):
    weight: float = Field(1, gt=0, le=1000)
    """The strength of the like."""
    hides: bool = True
    """If false, the item may still be offered to that user."""


class RatingSettings(Settings):
    like_from: float | None = None
    """The lowest rating that counts as liking. Default: the scale's middle, or a lower mean."""
    unrated: tuple[float, ...] | None = None
    """Values that mean "had, and not rated". Default: a lone negative one below the scale."""
    zero_is_unrated: bool = False
    """0 is such a value too."""


class Boost(Settings):
    where: str
    """A SQL condition on the catalog."""
    factor: float = Field(gt=0, le=1000)
    """It multiplies the scores of the items that meet it. Below 1, it lowers them."""
    start: Start | None = Field(None, alias="from")
    """The first day or moment on which it holds."""
    until: End | None = None
    """The last day or moment on which it holds."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start and self.until and self.start > self.until:
            raise ValueError("`from` is later than `until`")
        return self


class RuleSettings(Settings):
    eligible: str | None = None
    """A SQL condition on the catalog. Only items that meet it are recommended."""
    same: str | None = None
    """A catalog column that must equal the query item's, or the user's in `users`."""
    group: str | None = None
    """A catalog column. A list holds at most `max_per_group` items with one value of it."""
    max_per_group: int = Field(1, ge=1)
    """The most items of one group in a list."""
    boosts: tuple[Boost, ...] = Field((), max_length=60)

    @property
    def cap(self) -> int:
        return self.max_per_group if self.group else 0

    @property
    def conditions(self) -> list[str]:
        return [*filter(None, [self.eligible]), *(boost.where for boost in self.boosts)]


class ExplorationSettings(Settings):
    slots: int = Field(0, ge=0)
    """The last this many rows of each list go to new items that few lists show."""
    choices: int = Field(5, ge=1, le=100)
    """For each slot, the run's item is drawn from this many that fit the list best."""


class JobSettings(Settings):
    JOB: ClassVar[str]
    KEY: ClassVar[str] = "user_id"
    """The column that says whose list a row is in."""
    FITTED: ClassVar[tuple[str, ...]] = ()
    """The settings that a model is fitted with, and that scoring must therefore keep."""

    method: str
    k: int = Field(30, ge=1, le=MAX_LIST_LENGTH)
    """The length of each list."""
    as_of: End = Field(default_factory=now)
    """The run's moment, by default now.

    A date is that day's end. Later rows do not exist for it.
    """
    lookback_days: float | None = Field(None, gt=0)
    """Only the events of this many days count. Older ones still say what a user has had."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds every sample, cap, hold-out and random start."""
    reasons: bool | None = None
    """Fill the `reasons` column. Default: on for `hybrid` and `trending`."""
    popularity: float = Field(0.5, ge=0, le=1)
    """From 0, distinctive lists, to 1, popular ones. `paper`, `cosine` and `trending` ignore it."""
    min_users: int = Field(3, ge=1)
    """A term or an item that fewer people have lends nothing of theirs."""
    event_types: dict[str, Like | Literal["dislike", "undo", "shown", "ignore"]] = Field(
        default_factory=dict
    )
    """What each value of the events' `type` means: a like's weight, or one of these words."""
    attributes: tuple[str, ...] = ()
    """Catalog columns that the Scorer can filter by."""
    control: float = Field(0, ge=0, lt=1)
    """This share of the users or queries gets the best simple rule, with the origin `control`."""
    ratings: RatingSettings = RatingSettings()
    engine: EngineSettings = EngineSettings()
    rules: RuleSettings = RuleSettings()

    @field_validator("event_types", mode="before")
    @classmethod
    def _likes_in_full(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name, meaning in given.items():
            if isinstance(meaning, str) and meaning not in ("dislike", "undo", "shown", "ignore"):
                raise ValueError(
                    f"'{name}' must be a weight, dislike, undo, shown or ignore, not '{meaning}'"
                )
        return {
            str(n): {"weight": one} if isinstance(one, int | float) else one
            for n, one in given.items()
        }

    @property
    def moment(self) -> int:
        return epoch(self.as_of)

    @property
    def lookback_start(self) -> int | None:
        return self.moment + 1 - round(self.lookback_days * DAY) if self.lookback_days else None

    @property
    def explains(self) -> bool:
        return self.method in ("hybrid", "trending") if self.reasons is None else self.reasons

    @property
    def item_fields(self) -> Mapping[str, FieldSettings]:
        return {}

    @property
    def person_fields(self) -> Mapping[str, FieldSettings]:
        return {}

    @property
    def listed_columns(self) -> list[str]:
        """The catalog's columns whose values candidates carry."""
        return list(self.attributes)

    @property
    def explored(self) -> ExplorationSettings:
        return ExplorationSettings()

    def at(self, moment: datetime) -> Self:
        """As a run at an earlier moment would have had them."""
        return self.model_copy(update={"as_of": moment})

    def separator_of(self, column: str) -> str | None:
        own = (
            f
            for name, f in self.item_fields.items()
            if column_name(f.column or name) == column_name(column)
        )
        return next((field.separator for field in own), None)


class HybridSettings(Settings):
    similar_items: int | None = Field(None, ge=1, le=1000)
    """An item inherits from this many lookalikes. Default: 10 or 50, as learned."""
    co_used_items: int | None = Field(None, ge=1, le=5000)
    """Each item keeps this many of the items that the same people use.

    Default: 100, or more in a small catalog.
    """
    entries: int | None = Field(None, ge=1, le=5000)
    """A candidate keeps its affinities to this many items.

    Default: 100, or more among few candidates.
    """
    warm_items: int = Field(100_000, ge=10, le=1_000_000)
    """The model knows this many items, the most used ones. It bounds what is collected."""
    half_life_days: float | None = Field(None, gt=0)
    """In an item's pace, a user who came this long ago counts half. Default: learned."""
    learn: bool = True
    """Learn the weights by replay, or from held-out events. If not, use the safe weights."""


class ContentSettings(JobSettings):
    """The settings of a job that has new items."""

    fields: dict[str, FieldSettings] = Field(default_factory=dict)
    """What describes an item, by name."""
    new_since: Start | None = None
    """Items published on or after this day or moment are new."""
    new_within_days: float = Field(30, ge=0)
    """Without `new_since`, items published up to this many days before `as_of` are new."""
    scope: str
    exploration: ExplorationSettings = ExplorationSettings()
    text: TextSettings = TextSettings()
    hybrid: HybridSettings = HybridSettings()

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        if self.exploration.slots > self.k:
            raise ValueError("exploration.slots cannot be more than k")
        for key, fields in (("fields", self.fields), ("user_fields", self.person_fields)):
            if fields and not any(field.weight for field in fields.values()):
                raise ValueError(f"{key}: at least one needs a weight above 0")
        return self

    @property
    def item_fields(self) -> Mapping[str, FieldSettings]:
        return self.fields

    @property
    def explored(self) -> ExplorationSettings:
        return self.exploration

    @property
    def first_new_moment(self) -> int:
        """With a date as `as_of`, whole days are calendar days."""
        if self.new_since:
            return epoch(self.new_since)
        is_by_day = self.as_of.time() == time(23, 59, 59) and self.new_within_days % 1 == 0
        return self.moment - round(self.new_within_days * DAY) - (DAY - 1) * is_by_day

    def at(self, moment: datetime) -> Self:
        since = self.new_since and self.new_since + (moment - self.as_of)
        return self.model_copy(update={"as_of": moment, "new_since": since})
