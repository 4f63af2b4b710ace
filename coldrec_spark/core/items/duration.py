"""How long two items have coexisted, for one item at a time. `items.duration` does it on Spark."""

from __future__ import annotations

from typing import NamedTuple

NO_PRIOR = -1e9
"""The place in the fallback's order of an item with neither a date nor co-views."""


class Coexistence(NamedTuple):
    """An item's age over the longest coexistence. A pair's duration is the smaller of its two."""

    horizon: float
    """The day up to which coexistence is counted."""
    first_day: int | None
    power: float

    @property
    def longest(self) -> float:
        return 0 if self.first_day is None else max(self.horizon - self.first_day, 0)

    def factor(self, day: int | None) -> float:
        if day is None or not self.longest:
            return 1.0
        return float(min(max(self.horizon - day, 0) / self.longest, 1) ** self.power)


def shortlist(k: int) -> int:
    """How many items the paper reranks for a list of k."""
    return -(-4 * k // 3)
