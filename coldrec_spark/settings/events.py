"""The settings that say what an event means."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from coldrec_spark.settings.base import Settings


class Like(Settings):
    weight: float = Field(1, gt=0, le=1000)
    """The strength of the like."""
    hides: bool = True
    """If false, the item may still be offered to that user."""


def _likes_in_full(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    for name, meaning in given.items():
        if isinstance(meaning, str) and meaning not in ("dislike", "undo", "shown", "ignore"):
            raise ValueError(
                f"'{name}' must be a weight, dislike, undo, shown or ignore, not '{meaning}'"
            )
    return {
        str(name): {"weight": meaning} if isinstance(meaning, int | float) else meaning
        for name, meaning in given.items()
    }


EventTypes = Annotated[
    dict[str, Like | Literal["dislike", "undo", "shown", "ignore"]], BeforeValidator(_likes_in_full)
]


class RatingSettings(Settings):
    like_from: float | None = None
    """The lowest rating that counts as liking. Default: the scale's middle, or a lower mean."""
    unrated: tuple[float, ...] | None = None
    """Values that mean "had, and not rated". Default: a lone negative one below the scale."""
    zero_is_unrated: bool = False
    """0 is such a value too."""
