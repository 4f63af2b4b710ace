"""A log as blocks of users' histories, with its totals and its sums by item."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, row_lists
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.text import groups_of
from coldrec_spark.model.clock import BINS, by_age
from coldrec_spark.model.events.histories import APART, Histories
from coldrec_spark.progress import count, warn
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import DAY, day_start

SUMS = {
    "had": "The people who have had the item.",
    "raters": "Those who liked, disliked or rated it in the period.",
    "people": "Those who liked it.",
    "users": "The sum of their likes' weights.",
    "company": "Those who liked it together with another item, or who have the term.",
    "together": "Those who have had it, and another item too.",
    "followed": "The weight of its likes that followed a showing.",
}
USAGE = pa.schema(
    {
        "item_id": pa.string(),
        "first": pa.float64(),
        "likes": pa.list_(pa.float32()),
        "showings": pa.list_(pa.float32()),
        **dict.fromkeys(SUMS, pa.float32()),
    }
)
"""A row for each item or term: its first like's time, its likes and showings by age, and SUMS."""
MOST_LIKES = 5000
"""In the count of users by their number of likes, the last place holds all who have more."""


@dataclass(frozen=True)
class Totals:
    """Sums over the blocks."""

    likes_by_user: Array
    """How many users have each number of likes."""
    likes: int = 0
    strength: float = 0.0
    users: int = 0
    listed: int = 0
    listed_without_events: int = 0
    events: int = 0
    repeats: int = 0
    timed_to_the_second: int = 0
    latest: float = -np.inf
    heaviest: tuple[int, str] = (0, "")
    """The events and the id of the user who has most."""

    def __add__(self, other: Totals) -> Totals:
        def combined(name: str) -> object:
            ours, theirs = getattr(self, name), getattr(other, name)
            return max(ours, theirs) if name in ("latest", "heaviest") else ours + theirs

        return Totals(**{field.name: combined(field.name) for field in fields(self)})  # type: ignore[arg-type]

    @property
    def usual(self) -> float:
        """The mean strength of a like."""
        return float(np.float32(self.strength / self.likes)) if self.likes else 1.0

    @property
    def step(self) -> float:
        """A day where events have only dates, and else 0."""
        return 0 if self.timed_to_the_second else DAY

    @property
    def now(self) -> float | None:
        """The end of the log. The clock stops there, so that a late export fades nothing."""
        return float(self.latest + (self.step or 1)) if np.isfinite(self.latest) else None

    @property
    def busy(self) -> float:
        """Three times the likes that only one user in twenty exceeds."""
        below = np.cumsum(self.likes_by_user[1:])
        return 3.0 * (1 + int(np.searchsorted(below, 0.95 * below[-1])))


@dataclass(frozen=True, eq=False)
class Log:
    blocks: Passes
    """Of Histories."""
    totals: Totals
    window: float = 0.0
    """Likes are together if they are in one basket, and within this many seconds."""


def sign_of_use(settings: JobSettings) -> str:
    """In a catalog without dates, an item is new while it lacks this one of the SUMS."""
    return "together" if settings.JOB == "items" else "had"


def totals_of(blocks: Passes, zone: str) -> Totals:
    """It notes the counts for the run's summary, and warns of a user who may be a bot."""
    (totals,) = blocks.sum_once(_totals, zone) or (Totals(np.zeros(MOST_LIKES + 1)),)
    count(
        {
            "users_with_events": totals.users,
            "likes": totals.likes,
            "repeated_events": totals.repeats,
        }
    )
    if totals.listed:
        outside = totals.users - totals.listed + totals.listed_without_events
        count(
            {
                "users_without_events": totals.listed_without_events,
                "users_with_events_outside_users": outside,
            }
        )
    most, user = totals.heaviest
    if most > max(0.2 * totals.events, 20 * totals.events / max(totals.users, 1), 200):
        warn(
            f"One user has {most / totals.events:.0%} of all events, and counts as one user. "
            "If it is a bot, leave it out with the input's `where`.\n  Its id: "
            f"{user.removeprefix(APART)!r}"
        )
    return totals  # type: ignore[no-any-return]


def _totals(block: Histories, zone: str) -> tuple[Totals]:
    if not len(block.ids):
        return (Totals(np.zeros(MOST_LIKES + 1)),)
    times, top = (block.time, block.last_time, block.showings[1]), int(np.argmax(block.events))
    totals = Totals(
        likes_by_user=np.bincount(np.minimum(block.likes, MOST_LIKES), minlength=MOST_LIKES + 1),
        likes=int(block.is_like.sum()),
        strength=block.strength[block.is_like].sum(dtype=float),
        users=int(np.count_nonzero(block.events)),
        listed=int(block.is_listed.sum()),
        listed_without_events=int((block.is_listed & (block.events == 0)).sum()),
        events=int(block.events.sum()),
        repeats=block.repeats,
        timed_to_the_second=int(not all(_are_dates(own, zone) for own in times)),
        latest=max(np.fmax.reduce(own, initial=-np.inf) for own in times),
        heaviest=(int(block.events[top]), block.ids[top].as_py()),
    )
    return (totals,)


def _are_dates(times: Array, zone: str) -> bool:
    """In every zone, a day starts on a quarter of an hour."""
    if np.any(times[:1000] % 900 > 0):
        return False
    distinct = np.asarray(pc.unique(pa.array(times, from_pandas=True)).drop_null())
    return not np.any(distinct % 900) and all(day_start(t, zone) == t for t in distinct)


class ItemSums(NamedTuple):
    ids: pa.Array
    first: Array
    sums: Array
    """Items x SUMS."""
    ages: Array
    """Items x their likes' bins, and then their showings' if the block has any."""


def usage_of(log: Log) -> Passes:
    """Blocks of USAGE, for each item that anyone has had or was shown, and for each term."""
    return log.blocks.regroup(_sums_by_item, _added_up, log.totals, log.window)


def _sums_by_item(block: Histories, groups: int, totals: Totals, window: float) -> list[ItemSums]:
    size, weight = len(block.items), block.counted(totals.usual)
    shown, shown_at, was_ignored = block.showings
    was_prompted = np.bincount(shown[~was_ignored], minlength=len(weight)) > 0
    has_more = np.bincount(block.user, block.has_had, len(block.ids))[block.user] > 1
    parts: Mapping[str, Array] = {
        "had": block.has_had,
        "raters": (block.strength != 0) | ~np.isnan(block.rating),
        "people": weight > 0,
        "users": weight,
        "company": (weight > 0) & (block.is_term | block.has_company(window)),
        "together": block.has_had & has_more,
        "followed": np.where(was_prompted, weight, 0),
    }
    sums = np.column_stack([np.bincount(block.item, parts[name], size) for name in SUMS])
    first = np.full(size, np.inf)
    np.fmin.at(first, block.item[block.is_like], block.time[block.is_like])
    ages, end = np.zeros((size, 0)), (totals.now or 0) - totals.step / 2
    if totals.now is not None or len(shown):
        ages = by_age(block.item, end - block.time, weight, size)
    if len(shown):
        ages = np.hstack(
            [ages, by_age(block.item[shown], end - shown_at, np.ones(len(shown)), size)]
        )
    group = np.where(sums.any(axis=1) | ages.any(axis=1), groups_of(block.items, groups), -1)
    return [
        ItemSums(block.items.filter(own), first[own], sums[own], ages[own].astype(np.float32))
        for own in (group == number for number in range(groups))
    ]


def _added_up(pieces: list[ItemSums], *_: object) -> pa.Table:
    encoded = pc.dictionary_encode(pa.concat_arrays([piece.ids for piece in pieces]))
    size, ends = len(encoded.dictionary), np.cumsum([len(piece.ids) for piece in pieces])
    first, sums = np.full(size, np.inf), np.zeros((size, len(SUMS)))
    ages = np.zeros((size, max(piece.ages.shape[1] for piece in pieces)))
    for piece, rows in zip(pieces, np.split(np.asarray(encoded.indices), ends), strict=False):
        first[rows] = np.fmin(first[rows], piece.first)
        sums[rows] += piece.sums
        ages[rows, : piece.ages.shape[1]] += piece.ages
    by_bin = (row_lists(own.astype(np.float32)) for own in (ages[:, :BINS], ages[:, BINS:]))
    firsts = pa.array(first, mask=np.isinf(first))
    return pa.table([encoded.dictionary, firsts, *by_bin, *sums.T.astype(np.float32)], schema=USAGE)
