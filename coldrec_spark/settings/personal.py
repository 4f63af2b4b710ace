"""The settings of the personal job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.settings.base import MAX_LIST_LENGTH, Settings
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.settings.hybrid import HybridSettings
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.storable import storable


class PersonalHybridSettings(HybridSettings):
    max_items_per_user: int = Field(500, ge=1)
    """A user is described by at most this many items, the latest ones."""


class ProfileSettings(Settings):
    entries: int = Field(200, ge=1, le=2000)
    """The profile of a term of `user_fields` keeps at least this many items."""
    max_terms: int = Field(50_000, ge=1, le=500_000)
    """Only this many of the commonest terms have a profile. It bounds what is collected."""
    until_events: int = Field(20, ge=1)
    """A user's fields count less with each liked item, and not at all from this many on."""


class AudienceSettings(Settings):
    k: int = Field(100, ge=1, le=MAX_LIST_LENGTH)
    """The number of users in each new item's audience."""
    max_per_user: int | None = Field(None, ge=1)
    """A user is in at most this many audiences."""
    min_lift: float | None = Field(None, ge=0)
    """A user's match with the item must be above this many times the average user's."""
    skip_shown: bool = False
    """Leave out a user who was lately shown the item, as by an earlier mail, and ignored it."""


class ShelfSettings(Settings):
    by: str | None = None
    """A catalog column. Each of its values is a shelf."""
    per_user: int = Field(5, ge=1, le=100)
    """The shelves by value that each user gets."""
    k: int = Field(10, ge=1, le=1000)
    """The items on a shelf."""
    because: int = Field(0, ge=0, le=20)
    """So many of a user's latest likes each get a shelf, `because you liked` that item."""
    trending: bool = False
    """Add the shelf `trending`, of the items that most people have used lately."""

    @model_validator(mode="after")
    def _has_a_shelf(self) -> Self:
        if not (self.by or self.because or self.trending):
            raise ValueError("give `by`, `because` or `trending`")
        return self


@storable
class PersonalSettings(ContentSettings):
    JOB: ClassVar = "personal"
    FITTED: ClassVar = ("method", "fields", "user_fields", "text", "hybrid", "ratings", "seed")

    method: Literal["hybrid", "trending"] = "hybrid"
    """`hybrid` is a ranker that is learned from the log. `trending` is the best simple rule."""
    user_fields: dict[str, FieldSettings] = Field(default_factory=dict)
    """What describes a user, by name: columns of `users`."""
    scope: Literal["new", "all"] = "new"
    """`all` recommends old items too."""
    audiences: AudienceSettings | None = None
    shelves: ShelfSettings | None = None
    hybrid: PersonalHybridSettings = PersonalHybridSettings()
    profiles: ProfileSettings = ProfileSettings()

    @model_validator(mode="after")
    def _has_fields(self) -> Self:
        if self.scope == "new" and not self.fields and self.method == "hybrid":
            raise ValueError("give `fields`, which describe the new items, or set `scope: all`")
        if self.method != "hybrid" and self.audiences and self.audiences.min_lift is not None:
            raise ValueError("audiences.min_lift needs `method: hybrid`, which tells users apart")
        return self

    @property
    def person_fields(self) -> Mapping[str, FieldSettings]:
        return self.user_fields

    @property
    def listed_columns(self) -> list[str]:
        return [*self.attributes, *([self.shelves.by] if self.shelves and self.shelves.by else [])]
