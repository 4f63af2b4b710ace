"""The settings of the item job."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.settings import JobSettings, Settings
from coldrec_spark.ranking.rules import RuleSettings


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


class EventSettings(Settings):
    window_hours: float | None = Field(None, gt=0)
    """Two views are a co-view only within this time of each other."""
    max_items_per_user: int = Field(200, ge=2)
    """Only a user's latest items count, so that one bot cannot make pairs without end."""


class NeighborSettings(Settings):
    k: int = Field(10, ge=1, le=1000)
    """Neighbours for each item."""
    cost: Literal["paper", "log"] = "paper"
    """An edge's cost: largest count - count + 1, or -ln(count / (largest count + 1))."""
    max_distance: float | None = Field(None, gt=0)
    """No neighbour is farther than this, in the units of `cost`."""
    per_coexistence: bool = False
    """Divide each count by the days that the pair has coexisted, before the search."""
    max_iterations: int | None = Field(None, ge=1)
    """Reaching this many Pregel iterations is an error. Default: k + 1, which always suffices."""


class ExpansionSettings(Settings):
    mode: Literal["fill", "blend", "none"] = "fill"
    """`fill` gives an empty field the nearest neighbour's; `blend` adds the two nearest's."""
    max_distance: float | None = Field(None, gt=0)
    """Only neighbours within this distance lend."""
    weight: float = Field(0.25, gt=0)
    """With `blend`, the weight of a neighbour's terms beside the query's own."""


class DurationSettings(Settings):
    enabled: bool = True
    """Multiply scores by how long the two items have coexisted."""
    horizon_days: float = Field(30, ge=0)
    """Coexistence is counted up to this long after `as_of`. The paper has 0."""
    power: float | None = Field(None, ge=0)
    """The duration's exponent. Default: 1 in `paper`; in `hybrid` learned, or else 0.5."""


class HybridSettings(Settings):
    similar_items: int = Field(10, ge=1, le=200)
    """An item inherits the audiences of this many warm items."""
    warm_items: int = Field(20_000, ge=10, le=200_000)
    """Only this many of the most co-viewed items lend audiences. It bounds what is collected."""
    audience_size: int = Field(300, ge=1, le=2000)
    """An audience keeps this many of its largest entries."""
    inherit: bool = True
    """Use inherited audiences at all."""
    learn: bool = True
    """Learn the weights from held-out co-views. If not, use the safe weights."""


class ItemSettings(JobSettings):
    method: Literal["hybrid", "paper", "cosine"] = "hybrid"
    """`cosine` has no expansion and no duration."""
    fields: dict[str, FieldSettings] = Field(min_length=1)
    """What describes an item, by name."""
    new_since: date | None = None
    """Items published on or after this day are new."""
    new_within_days: int = Field(30, ge=0)
    """Without `new_since`, items published up to this many days before `as_of` are new."""
    scope: Literal["old_to_new", "all"] = "old_to_new"
    """`all` makes every item a query and a candidate."""
    text: TextSettings = TextSettings()
    sessions: EventSettings = EventSettings()
    neighbors: NeighborSettings = NeighborSettings()
    expansion: ExpansionSettings = ExpansionSettings()
    duration: DurationSettings = DurationSettings()
    hybrid: HybridSettings = HybridSettings()
    rules: RuleSettings = RuleSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(field.weight for field in self.fields.values()):
            raise ValueError("fields: at least one needs a weight above 0")
        return self

    @property
    def first_new_day(self) -> date:
        return self.new_since or self.as_of - timedelta(days=self.new_within_days)

    @property
    def explains(self) -> bool:
        return self.method == "hybrid" if self.reasons is None else self.reasons

    def with_fields_in(self, order: Iterable[str]) -> Self:
        """Fields are known by position. A fit sorts them, and scoring follows the model."""
        return self.model_copy(update={"fields": {name: self.fields[name] for name in order}})

    def column_of(self, field: str) -> str:
        return column_name(self.fields[field].column or field)
