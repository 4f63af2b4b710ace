"""The settings of the personal job."""

from __future__ import annotations

from datetime import date, timedelta
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.core.exploration import ExploringSettings
from coldrec_spark.core.settings import MAX_LIST_LENGTH, Settings
from coldrec_spark.core.terms import FieldSettings, TextSettings


class AffinitySettings(Settings):
    similar_items: int = Field(200, ge=1, le=1000)
    """A candidate is described by this many of the items with events that it resembles most."""
    co_used_items: int = Field(100, ge=1, le=1000)
    """Each item keeps this many of the items that the same people use."""
    entries: int = Field(300, ge=1, le=5000)
    """A candidate's vector keeps this many of its largest entries."""
    warm_items: int = Field(200_000, ge=10, le=1_000_000)
    """Only this many of the most used items describe users. It bounds what is collected."""
    max_items_per_user: int = Field(500, ge=1)
    """A user is described by at most this many items: the strongest likes of the rarest."""
    half_life_days: float = Field(14, gt=0)
    """In an item's pace, a user who came this long ago counts half."""
    learn: bool = True
    """Learn the weights from held-out events. If not, use the safe weights."""


class ProfileSettings(Settings):
    entries: int = Field(200, ge=1, le=2000)
    """The profile of a term of `user_fields` keeps this many items."""
    max_terms: int = Field(50_000, ge=1, le=500_000)
    """Only this many of the commonest terms have a profile. It bounds what is collected."""
    until_events: int = Field(20, ge=1)
    """A user's fields count less with each liked item, and not at all from this many on."""


class AudienceSettings(Settings):
    k: int = Field(100, ge=1, le=MAX_LIST_LENGTH)
    """The number of users in each new item's audience."""
    max_per_user: int | None = Field(None, ge=1)
    """A user is in at most this many audiences."""


class LikeSettings(Settings):
    like_from: float | None = None
    """The lowest rating that counts as liking. Default: the scale's middle, or a lower mean."""
    zero_is_unrated: bool = False
    """Skip ratings of 0."""


class PersonalSettings(ExploringSettings):
    FITTED: ClassVar = ("method", "fields", "user_fields", "text", "hybrid", "ratings", "seed")

    method: Literal["hybrid"] = "hybrid"
    """`hybrid` blends content, co-use and pace, with learned weights."""
    fields: dict[str, FieldSettings] = Field(default_factory=dict)
    """What describes an item, by name. They may be left out with `scope: all`."""
    user_fields: dict[str, FieldSettings] = Field(default_factory=dict)
    """What describes a user, by name: columns of `users`."""
    new_since: date | None = None
    """Items published on or after this day are new."""
    new_within_days: int = Field(30, ge=0)
    """Without `new_since`, items published up to this many days before `as_of` are new."""
    scope: Literal["new", "all"] = "new"
    """`all` recommends old items too."""
    audiences: AudienceSettings | None = None
    text: TextSettings = TextSettings()
    ratings: LikeSettings = LikeSettings()
    hybrid: AffinitySettings = AffinitySettings()
    profiles: ProfileSettings = ProfileSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scope == "new" and not self.fields:
            raise ValueError("give `fields`, which describe the new items, or set `scope: all`")
        for key, fields in (("fields", self.fields), ("user_fields", self.user_fields)):
            if fields and not any(field.weight for field in fields.values()):
                raise ValueError(f"{key}: at least one needs a weight above 0")
        return self

    @property
    def first_new_day(self) -> date:
        return self.new_since or self.as_of - timedelta(days=self.new_within_days)
