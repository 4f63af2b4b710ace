"""The settings of the personal job."""

from __future__ import annotations

from pydantic import Field

from coldrec_spark.core.settings import MAX_LIST_LENGTH, Settings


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
