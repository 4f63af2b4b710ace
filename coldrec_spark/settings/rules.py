"""The settings of the business rules."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from coldrec_spark.settings.base import Settings
from coldrec_spark.settings.moments import End, Start
from coldrec_spark.storable import storable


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


@storable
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
