"""The settings that say what an event means."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from coldrec_spark.settings.base import Settings


class Like(Settings):
    weight: float = Field(1, gt=0, le=1000)
    """The strength of the like."""
    hides: bool = True
    """If false, the item may still be offered to that user."""


class Undo(Settings):
    undo: tuple[str, ...] = Field(min_length=1)
    """The types, of likes or dislikes, that it takes back. It hides nothing."""


EventMeaning = Like | Undo | Literal["dislike", "undo", "shown", "ignore"]


def _in_full(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {str(name): _meaning_in_full(name, meaning) for name, meaning in given.items()}


def _meaning_in_full(name: object, meaning: Any) -> Any:
    """A number is a like's weight. YAML may have read a type's name as a number or a flag."""
    if isinstance(meaning, int | float):
        return {"weight": meaning}
    if isinstance(meaning, str) and meaning not in ("dislike", "undo", "shown", "ignore"):
        raise ValueError(
            f"'{name}' must be a weight, dislike, undo, shown or ignore, not '{meaning}'"
        )
    if isinstance(meaning, dict) and "undo" in meaning:
        types = meaning["undo"]
        if len(meaning) > 1 or not isinstance(types, list | tuple) or not types:
            raise ValueError(f"'{name}' must list types and no more, as in {{undo: [cart_add]}}")
        return {"undo": [str(undone) for undone in types]}
    return meaning


def _check_undos(types: dict[str, EventMeaning]) -> dict[str, EventMeaning]:
    for name, meaning in types.items():
        for undone in meaning.undo if isinstance(meaning, Undo) else ():
            if undone not in types:
                listed = ", ".join(other for other in types if other != name)
                raise ValueError(f"'{name}' takes back '{undone}', which is not among {listed}")
            if not isinstance(types[undone], Like) and types[undone] != "dislike":
                raise ValueError(f"'{name}' takes back '{undone}', which is no like or dislike")
    return types


EventTypes = Annotated[
    dict[str, EventMeaning], BeforeValidator(_in_full), AfterValidator(_check_undos)
]


class RatingSettings(Settings):
    like_from: float | None = None
    """The lowest rating that counts as liking. Default: the scale's middle, or a lower mean."""
    unrated: tuple[float, ...] | None = None
    """Values that mean "had, and not rated". Default: a lone negative one below the scale."""
    zero_is_unrated: bool | None = None
    """0 is such a value too. Default: if it is far more common than the low ratings."""
