"""The settings that say what an event means."""

from __future__ import annotations

from pydantic import Field

from coldrec_spark.settings.base import Settings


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
