"""From contributions to short phrases, a whole batch at a time."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.vectors import Array, lists


class Phrase(NamedTuple):
    holds: Array
    """For each row, whether it is said."""
    texts: pa.Array
    """One for all rows, or one for each row."""
    sizes: Array | None = None
    """How much it adds to each row's score. The largest is said first, after those with none."""

    def only(self, rows: Array) -> Phrase:
        return Phrase(self.holds & rows, self.texts, self.sizes)

    def sized(self, sizes: Array) -> Phrase:
        return Phrase(self.holds, self.texts, sizes)


def said_if(holds: Array, text: str) -> Phrase:
    return Phrase(holds, _one(text))


def naming(opening: str, names: pa.Array, codes: Array) -> Phrase:
    """For each row of codes, the opening and the distinct names. A code of -1 names nothing."""
    is_named = codes >= 0
    for place in range(1, codes.shape[1]):
        is_named[:, place] &= (codes[:, :place] != codes[:, place, None]).all(axis=1)
    if not (lengths := is_named.sum(axis=1)).any():
        return said_if(lengths > 0, "")
    named = lists(np.append(0, np.cumsum(lengths)), names.take(codes[is_named]))
    joined = pc.binary_join(named, _one(", ")[0])
    return Phrase(lengths > 0, pc.binary_join_element_wise(_one(opening)[0], joined, _one("")[0]))


def worded(phrases: list[Phrase], otherwise: str) -> pa.Array:
    """A list for each row: the phrases that hold, or else `otherwise`."""
    rest = said_if(~np.any([phrase.holds for phrase in phrases], axis=0), otherwise)
    phrases = [phrase for phrase in (*phrases, rest) if phrase.holds.any()] or [rest]
    holds, sizes = (
        np.column_stack([phrase.holds for phrase in phrases]),
        [len(p.texts) for p in phrases],
    )
    row, which = np.nonzero(holds)
    if any(phrase.sizes is not None for phrase in phrases):
        first = np.full(len(holds), np.inf)
        added = np.column_stack([first if p.sizes is None else p.sizes for p in phrases])
        order = np.argsort(-added, axis=1, kind="stable")
        row, place = np.nonzero(np.take_along_axis(holds, order, 1))
        which = order[row, place]
    chosen = np.cumsum([0, *sizes])[which] + np.minimum(row, np.array(sizes)[which] - 1)
    texts = pa.concat_arrays([phrase.texts for phrase in phrases]).take(chosen)
    return lists(np.append(0, np.cumsum(holds.sum(axis=1))), texts)


@lru_cache(maxsize=256)
def _one(text: str) -> pa.Array:
    return pa.array([text], pa.string())
