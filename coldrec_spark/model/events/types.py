"""The settings' `event_types` as arrays, so that a column of types is read in one step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array
from coldrec_spark.model.events.histories import DISLIKE, IGNORED, LIKE, SHOWN, UNDO
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.events import EventMeaning, Like, Undo

_KINDS = {"dislike": DISLIKE, "undo": UNDO, "shown": SHOWN, "ignore": IGNORED}


@dataclass(frozen=True)
class TypeTable:
    """The types in the order of their names. After them comes that of a row without one: a like."""

    names: list[str]
    kind: Array
    weight: Array
    hides: Array
    is_selective: Array
    """Whether it is an undo that names the types that it takes back."""
    undoes: Array
    """Types x types: what a row of the first takes back whole."""
    returns: Array
    """Types x types: whose units a row of the first takes back when it returns some."""

    @staticmethod
    def of(event_types: Mapping[str, EventMeaning]) -> TypeTable:
        names = sorted(event_types)
        meanings = [*(event_types[name] for name in names), Like()]
        kind, weight, hides = map(np.array, zip(*map(_facts, meanings), strict=True))
        is_like = kind == LIKE
        # Where purchases may be offered again they do not hide, and are still the strongest type.
        is_strongest = is_like & (weight == weight[:-1].max(initial=0))
        is_unit = is_like & hides
        if not (is_strongest & hides)[:-1].any():
            is_unit |= is_strongest
        undoes, returns = np.zeros((len(kind), len(kind)), bool), np.diag(is_like)
        returns[-1] = is_unit
        for at, meaning in enumerate(meanings):
            if isinstance(meaning, Undo):
                undoes[at, :-1] = returns[at, :-1] = [name in meaning.undo for name in names]
            elif meaning == "undo":
                undoes[at], returns[at] = is_like, is_unit
        is_selective = np.array([isinstance(meaning, Undo) for meaning in meanings])
        return TypeTable(names, kind.astype(np.int8), weight, hides, is_selective, undoes, returns)

    def codes(self, types: pa.Array | None, size: int) -> Array:
        """Each row's place in this table."""
        untyped = len(self.names)
        if types is None:
            return np.full(size, untyped, np.int32)
        encoded = pc.dictionary_encode(types.cast(pa.string()))
        found = encoded.dictionary.to_pylist()
        for name in found:
            if name not in self.names:
                raise InputError(
                    f"`event_types` does not list the type '{name}'.{suggestion(name, self.names)}"
                )
        places = np.array([*map(self.names.index, found), untyped], np.int32)
        return places[np.asarray(encoded.indices.fill_null(-1))]


def _facts(meaning: EventMeaning) -> tuple[int, float, bool]:
    """A type's kind, its weight, and whether it hides its item."""
    if isinstance(meaning, Like):
        return LIKE, float(meaning.weight), meaning.hides
    if isinstance(meaning, Undo):
        return UNDO, 0.0, False
    return _KINDS[meaning], 0.0, meaning in ("dislike", "undo")
