"""The settings of the business rules."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import Field, model_validator

from coldrec_spark.columns import column_name
from coldrec_spark.settings.base import Settings
from coldrec_spark.settings.moments import End, Start
from coldrec_spark.storable import storable

Columns = str | Annotated[tuple[str, ...], Field(min_length=1)]
"""One column, or several whose values count together."""


def names_in(columns: Columns | None) -> list[str]:
    """The columns of such a setting, by the names under which they are read."""
    given = [columns] if isinstance(columns, str) else columns or ()
    return [column_name(name) for name in given if name]


class Near(Settings):
    km: float = Field(gt=0, le=20_100)
    """The longest distance between an item and the user, or the item of the page."""
    columns: tuple[str, str] = ("lat", "lon")
    """The latitude and the longitude, in degrees. The catalog and `users` both have them."""
    keep_unplaced: bool = False
    """An item without a place, such as a remote job, is near everybody. If not, it is far."""

    @model_validator(mode="after")
    def _are_two(self) -> Self:
        if len({*names_in(self.columns)}) != 2:
            raise ValueError("`columns` must name two columns: the latitude and the longitude")
        return self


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
    near: Near | None = None
    group: Columns | None = None
    """A catalog column, or several. A list holds at most `max_per_group` items that agree in it."""
    max_per_group: int = Field(1, ge=1)
    """The most items of one group in a list."""
    boosts: tuple[Boost, ...] = Field((), max_length=60)

    @property
    def cap(self) -> int:
        return self.max_per_group if self.group else 0

    @property
    def eligibility(self) -> str | None:
        """The one SQL condition that every recommended item meets."""
        return self.eligible

    @property
    def conditions(self) -> dict[str, str]:
        """All SQL conditions on the catalog, by their keys in the config."""
        found = {"rules.eligible": self.eligibility} if self.eligibility else {}
        return found | {f"rules.boosts.{at}": boost.where for at, boost in enumerate(self.boosts)}


class ExplorationSettings(Settings):
    slots: int = Field(0, ge=0)
    """The last this many rows of each list go to new items that few lists show."""
    choices: int = Field(5, ge=1, le=100)
    """For each slot, the run's item is drawn from this many that fit the list best."""
