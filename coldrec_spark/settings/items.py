"""The settings of the item job."""

from __future__ import annotations

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.settings.base import Settings
from coldrec_spark.settings.hybrid import HybridSettings
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.storable import storable


class SessionSettings(Settings):
    window_hours: float | None = Field(None, gt=0)
    """Two views are a co-view only within this time of each other."""
    max_items_per_user: int = Field(200, ge=2)
    """Only a user's or a basket's latest items count, so that one bot cannot make pairs without
    end."""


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
    """The duration's exponent. Default: 1.

    Where events have times, `hybrid` by default learns what an item's age says instead.
    """


class ItemHybridSettings(HybridSettings):
    long_tail: bool = True
    """An item beyond `warm_items` is described by its neighbours. If not, by its lookalikes."""
    audience_size: int = Field(50, ge=1, le=2000)
    """An item page also draws on this many of the items that its own is used with."""
    inherit: bool = True
    """Use inherited audiences at all."""


@storable
class ItemSettings(ContentSettings):
    JOB: ClassVar = "items"
    KEY: ClassVar = "query_id"
    FITTED: ClassVar = ("method", "fields", "text", "neighbors", "hybrid", "sessions", "seed")

    method: Literal["hybrid", "paper", "cosine", "trending"] = "hybrid"
    """`cosine` has no expansion and no duration. `trending` is the best simple rule."""
    scope: Literal["old_to_new", "all"] = "old_to_new"
    """`all` makes every item a query and a candidate."""
    sessions: SessionSettings = SessionSettings()
    neighbors: NeighborSettings = NeighborSettings()
    expansion: ExpansionSettings = ExpansionSettings()
    duration: DurationSettings = DurationSettings()
    hybrid: ItemHybridSettings = ItemHybridSettings()

    @model_validator(mode="after")
    def _has_fields(self) -> Self:
        if not self.fields and self.method != "trending":
            raise ValueError("give `fields`, which describe the items")
        return self
