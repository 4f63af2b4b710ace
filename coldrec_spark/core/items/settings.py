"""The settings of the item job."""

from __future__ import annotations

from datetime import date, timedelta
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.exploration import ExploringSettings
from coldrec_spark.core.settings import EventSettings, Settings
from coldrec_spark.core.terms import FieldSettings, TextSettings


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
    """This many of the most co-viewed items are collected, and the weights are learned on them."""
    long_tail: bool = True
    """The other co-viewed items lend their audiences too, at the cost of one more top-k join."""
    audience_size: int = Field(300, ge=1, le=2000)
    """An audience keeps this many of its largest entries."""
    inherit: bool = True
    """Use inherited audiences at all."""
    learn: bool = True
    """Learn the weights from held-out co-views. If not, use the safe weights."""


class ItemSettings(ExploringSettings):
    FITTED: ClassVar = ("method", "fields", "text", "neighbors", "hybrid", "sessions", "seed")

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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(field.weight for field in self.fields.values()):
            raise ValueError("fields: at least one needs a weight above 0")
        return self

    @property
    def first_new_day(self) -> date:
        return self.new_since or self.as_of - timedelta(days=self.new_within_days)

    def column_of(self, field: str) -> str:
        return column_name(self.fields[field].column or field)
