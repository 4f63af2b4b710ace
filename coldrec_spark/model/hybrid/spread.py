"""How far lists lean away from what is the same for everybody.

A list's accuracy lies in its first rows. So its later rows can go by

    score - discount · usual score

which favours what this query likes more than the average one does.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array, found_or
from coldrec_spark.storable import storable

LAST_TASTE = 0.05
"""At a `popularity` of 1, so much of a query's own taste is left."""
FULL_DISCOUNT = 1.0


class Leaning(NamedTuple):
    head: float
    tail: float
    """The discounts of a list's first rows, and of the later ones."""
    taste: float
    """The weight of what sets a query's score apart from the usual one."""

    def scores(self, score: Array, usual: Array, penalty: Array) -> tuple[Array, Array]:
        """The scores for the first rows and for the later ones, as logarithms."""
        taste = np.float32(self.taste)
        head = (score - usual) * taste + usual * np.float32(1 - self.head)
        tail = (score - usual - penalty) * taste + usual * np.float32(1 - self.tail)
        return head, tail

    def for_shortlist(self, own: Array, usual: Array) -> Array:
        """The item's own part of a score, for a shortlist that serves both ends of a list."""
        return np.asarray(own - usual + usual * (1 - (self.head + self.tail) / 2) / self.taste)


@storable
@dataclass(frozen=True)
class Spread:
    """What a fit chose for the default `popularity`."""

    discount: float = 0.0
    is_throughout: bool = False
    """Whether the discount holds for a list's first rows too, as on an item page."""
    penalties: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """For each known item, or for none: what keeps it off too many item pages."""

    def leaning(self, popularity: float) -> Leaning:
        head = self.discount if self.is_throughout else 0.0
        lean = abs(2 * popularity - 1)
        if popularity > 0.5:
            return Leaning(
                head * (1 - lean), self.discount * (1 - lean), 1 - lean * (1 - LAST_TASTE)
            )
        head, tail = (own + lean * (FULL_DISCOUNT - own) for own in (head, self.discount))
        return Leaning(head, tail, 1.0)

    def penalty(self, position: Array) -> Array:
        if not len(self.penalties):
            return np.zeros(len(position), np.float32)
        return found_or(self.penalties, position)
