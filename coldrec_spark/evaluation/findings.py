"""What an evaluation found. All of it is small, and on the driver."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

ERRORS = ("RMSE", "MAE")
EVERYONE = "all"
# Baselines that give every query the same list, and then all baselines.
ONE_LIST = ("popularity", "trending", "newest", "average_list")
BASELINES = (
    *ONE_LIST,
    *("mix", "cooccurrence", "cosine", "random", "mean", "item_means", "sd_svd", "cd_svd"),
    "most_active",
)
OVERLAP = "overlap"
SAMENESS = (OVERLAP, "top share", "leader share", "coverage", "cold coverage")
FIRST_TIME, NO_EVENTS = "first-time visitors", "0 events"
AGES = {
    1: "up to a day",
    7: "up to a week",
    30: "up to a month",
    90: "up to 3 months",
    365: "up to a year",
}
LEAD = "lead in "
POPULARITY = "popularity="


@dataclass(frozen=True)
class Estimate:
    metric: str
    segment: str
    value: float
    low: float | None
    high: float | None
    units: int


@dataclass
class Findings:
    task: str
    protocol: str
    method: str
    unit: str
    """What gets a list, in the plural: `queries`, `users` or `items`."""
    estimates: dict[str, list[Estimate]] = field(default_factory=dict)
    """By method. The metric `lead in X` is the paired difference of the config's method to it."""
    headline: str = ""
    concentration: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By method: (share of the candidates, share of the slots that they take), most shown first."""
    exposure: dict[str, dict[str, float]] = field(default_factory=dict)
    """By method, and for the `candidates` themselves: the share that each age of item has."""
    samples: dict[str, dict[str, list[tuple[str, bool]]]] = field(default_factory=dict)
    """By query and method: the first items, and whether each is in the truth."""
    histories: dict[str, list[str]] = field(default_factory=dict)
    """What the users of those samples like, the strongest first."""
    windows: list[str] = field(default_factory=list)
    """That of `trending`, in each split."""
    titles: dict[str, str] = field(default_factory=dict)
    model: Mapping[str, object] = field(default_factory=dict)

    def overall(self, metric: str, segment: str = EVERYONE) -> dict[str, Estimate]:
        return {
            method: estimate
            for method, estimates in self.estimates.items()
            for estimate in estimates
            if (estimate.metric, estimate.segment) == (metric, segment)
        }

    @property
    def metrics(self) -> list[str]:
        """The headline first, and those of sameness last."""
        found = {
            e.metric for found in self.estimates.values() for e in found if e.segment == EVERYONE
        }
        accuracy = sorted(m for m in found - {*SAMENESS} if not m.startswith(LEAD))
        return list(dict.fromkeys([self.headline, *accuracy, *(m for m in SAMENESS if m in found)]))

    def breakdowns(self) -> dict[str, list[str]]:
        """The segments of each metric that has several."""
        segments: dict[str, set[str]] = {}
        for estimate in self.estimates[self.method]:
            if estimate.segment != EVERYONE and not estimate.segment.startswith(POPULARITY):
                segments.setdefault(estimate.metric, set()).add(estimate.segment)
        return {
            m: sorted(found, key=_by_number)
            for m, found in segments.items()
            if len(found) > 1 or NO_EVENTS in found
        }

    def trade_off(self) -> list[tuple[str, float, float]]:
        """The config's method at other values of `popularity`: (value, overlap, headline)."""
        segments = {
            e.segment for e in self.estimates[self.method] if e.segment.startswith(POPULARITY)
        }
        return [
            (
                segment.removeprefix(POPULARITY),
                *(self.overall(m, segment)[self.method].value for m in (OVERLAP, self.headline)),
            )  # type: ignore[misc]
            for segment in sorted(segments)
        ]


def _by_number(segment: str) -> tuple[int, str]:
    digits = "".join(sign if sign.isdigit() else " " for sign in segment).split()
    return int(digits[0]) if digits else -1, segment
