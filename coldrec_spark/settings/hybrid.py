"""The settings of `hybrid` in the item job and the personal job."""

from __future__ import annotations

from pydantic import Field

from coldrec_spark.settings.base import Settings


class HybridSettings(Settings):
    similar_items: int | None = Field(None, ge=1, le=1000)
    """An item inherits from this many lookalikes. Default: 50."""
    co_used_items: int | None = Field(None, ge=1, le=5000)
    """Each item keeps this many of the items that the same people use.

    Default: 100, or more in a small catalog.
    """
    entries: int | None = Field(None, ge=1, le=5000)
    """A candidate inherits links to this many items.

    Default: 100, or more among few candidates.
    """
    warm_items: int = Field(100_000, ge=10, le=1_000_000)
    """The model knows this many items, the most used ones. It bounds what is collected."""
    half_life_days: float | None = Field(None, gt=0)
    """In an item's pace, a user who came this long ago counts half.

    Default: a learned mix of four half-lives.
    """
    learn: bool = True
    """Learn the weights by replay, or from held-out events. If not, use the built-in weights."""
