"""A job's logs on Spark: packed once into blocks of users' histories, and summed by item."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, keep, together
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.text import hashes
from coldrec_spark.kernels.vectors import Array, row_lists
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.histories import APART, Histories
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.pace import BINS, by_age
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.settings.moments import DAY

BYTES_PER_ROW = 32
MAX_RATING_VALUES = 10_000
_SUMS = ("had", "raters", "people", "users", "together", "followed")
USAGE = (
    "item_id string, first double, likes array<float>, showings array<float>, "
    f"{' float, '.join(_SUMS)} float"
)
"""For each item: the people who have `had` it, of whom in the period the `raters` liked, disliked
or rated it and the `people` liked it, and their weight, `users`. `likes` and `showings` are by age.
"""
_MOST_LIKES = 5000


@stage("ratings")
def rating_scales(
    logs: Mapping[str, DataFrame], settings: RatingSettings
) -> dict[str, RatingScale]:
    """Of the logs that have ratings. Bound: MAX_RATING_VALUES."""
    rated = [
        one.select(F.lit(name).alias("log"), (F.rint(F.col("rating") * 100) / 100).alias("value"))
        for name, one in logs.items()
    ]
    found = (
        together(*rated)
        .groupBy("log", "value")
        .count()
        .orderBy(F.desc("count"), "value")
        .limit(MAX_RATING_VALUES)
        .toArrow()
    )
    scales = {}
    for name in logs:
        rows = found.filter(pc.equal(found["log"], name)).sort_by("value")
        values, counts, blank = (
            np.asarray(one)
            for one in (rows["value"].drop_null(), rows["count"], rows["value"].is_null())
        )
        scales[name] = scale = RatingScale.of(values, counts[~blank], settings)
        on_scale = f"{scale.lowest:g} to {scale.highest:g}"
        if settings.unrated is None and (codes := [one for one in scale.unrated if one < 0]):
            warn(
                f"In {name}, {codes[0]:g} lies alone below the ratings of {on_scale}, so it is "
                f"read as had, and not rated. Set `ratings.unrated: [{codes[0]:g}]` to say so, or "
                "`[]` if it is a rating."
            )
        if strays := counts[~blank][
            ~np.isin(values, scale.unrated) & (scale.cleaned(values) != values)
        ].sum():
            warn(
                f"{strays:,} ratings in {name} lie far outside the others' scale of {on_scale}, "
                "and count as its end."
            )
        if counts[blank].sum() > counts.sum() / 2 and len(values):
            warn(
                f"Only {counts[~blank].sum():,} of the {counts.sum():,} events in {name} have a "
                "rating. The others count as plain likes."
            )
    return scales


def log_rows(log: DataFrame, domain: int | None) -> DataFrame:
    """The columns that `histories` reads. A basket without a user is a user of its own."""
    own, made = log.columns, {}
    if "basket_id" in own:
        alone = F.concat(F.lit(APART), "basket_id")
        made = (
            {"user_id": F.coalesce("user_id", alone), "basket": F.col("basket_id")}
            if "user_id" in own
            else {"user_id": alone}
        )
    made |= {"time": F.unix_seconds("time")} if "time" in own else {}
    made |= (
        {"quantity": F.translate(F.col("quantity").cast("string"), ",", ".").try_cast("double")}
        if "quantity" in own
        else {}
    )
    made |= {} if domain is None else {"domain": F.lit(domain).cast("byte")}
    return (log.withColumns(made) if made else log).drop("basket_id")


def marked(rows: DataFrame, role: int) -> DataFrame:
    return rows.withColumn("role", F.lit(role).cast("byte"))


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

    @staticmethod
    def of(block: Histories) -> tuple[Totals]:
        times = np.concatenate(
            [block.time, block.showings[1], block.visits[2] if block.visits else []]
        )
        times, top = times[~np.isnan(times)], int(np.argmax(block.events))
        by_user = np.bincount(np.minimum(block.likes, _MOST_LIKES), minlength=_MOST_LIKES + 1)
        totals = Totals(
            by_user,
            likes=int(block.is_like.sum()),
            strength=block.strength[block.is_like].sum(dtype=float),
            users=int(np.count_nonzero(block.events)),
            listed=int(block.is_listed.sum()),
            listed_without_events=int((block.is_listed & (block.events == 0)).sum()),
            events=int(block.events.sum()),
            repeats=block.repeats,
            timed_to_the_second=int((times % DAY > 0).sum()),
            latest=times.max(initial=-np.inf),
            heaviest=(int(block.events[top]), block.ids[top].as_py()),
        )
        return (totals,)

    def __add__(self, other: Totals) -> Totals:
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))
        return Totals(*(a + b for a, b in pairs[:-2]), *(max(pair) for pair in pairs[-2:]))

    @property
    def usual(self) -> float:
        """The mean strength of a like."""
        return float(np.float32(self.strength / self.likes)) if self.likes else 1.0

    @property
    def step(self) -> float:
        """A day where events have only dates."""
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
class Events:
    blocks: Blocks[Histories]
    totals: Totals

    @staticmethod
    @stage("histories")
    def of(engine: Engine, rows: Sequence[DataFrame], size: int, meaning: Meaning) -> Events:
        """`size` is about the number of all rows."""
        blocks = Blocks.pack(
            engine,
            together(*rows),
            "user_id",
            size * BYTES_PER_ROW,
            partial(histories, meaning=meaning),
        )
        (totals,) = blocks.sum_once(Totals.of) or (Totals(np.zeros(_MOST_LIKES + 1)),)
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
        return Events(blocks, totals)

    @property
    def cells(self) -> DataFrame:
        """A row for each user and item that they have had. Items of other domains are qualified."""
        return self.blocks.emit(
            _cells,
            "user_id string, item_id string, strength float, rating float, time double, hides "
            "boolean",
        )

    @cached_property
    def usage(self) -> DataFrame:
        """USAGE, for each item that anyone has had or was shown, and for each term."""
        totals = self.totals
        summed = self.blocks.regroup(
            _sums_by_item, _added_up, totals.usual, totals.now, totals.step
        )
        return keep(summed.emit(_usage_rows, USAGE), eager=False)


def _cells(block: Histories) -> Columns:
    blank = {
        name: pa.array(getattr(block, name), from_pandas=True)
        for name in ("strength", "rating", "time", "hides")
    }
    return pa.table(
        {"user_id": block.ids.take(block.user), "item_id": block.items.take(block.item), **blank}
    ).filter(block.has_had)


ItemSums = tuple[pa.Array, Array, Array, Array]
"""Ids, their first likes' times, their _SUMS, and their likes and then showings by age."""


def _sums_by_item(
    block: Histories, groups: int, usual: float, now: float | None, step: float
) -> list[ItemSums]:
    size, weight, (cell, time, was_ignored) = len(block.items), block.counted(usual), block.showings
    was_prompted = np.bincount(cell[~was_ignored], minlength=len(weight)) > 0
    has_more = np.bincount(block.user, block.has_had, len(block.ids))[block.user] > 1
    has_say = (block.strength != 0) | ~np.isnan(block.rating)
    parts = (
        block.has_had,
        has_say,
        weight > 0,
        weight,
        block.has_had & has_more,
        was_prompted * weight,
    )
    sums = np.column_stack([np.bincount(block.item, one, size) for one in parts])
    first = np.full(size, np.inf)
    np.fmin.at(first, block.item[block.is_like], block.time[block.is_like])
    ages = np.zeros((size, 0))
    if now is not None or len(cell):
        ages = by_age(block.item, (now or 0) - step / 2 - block.time, weight, size)
    if len(cell):
        ages = np.hstack(
            [ages, by_age(block.item[cell], (now or 0) - step / 2 - time, np.ones(len(cell)), size)]
        )
    group = np.where(
        sums.any(axis=1) | ages.any(axis=1),
        (hashes(block.items) % np.uint64(groups)).astype(int) if groups > 1 else 0,
        -1,
    )
    return [
        (block.items.filter(own), first[own], sums[own], ages[own].astype("f4"))
        for own in (group == n for n in range(groups))
    ]


def _added_up(pieces: list[ItemSums], *_: object) -> ItemSums:
    encoded, start = pc.dictionary_encode(pa.concat_arrays([piece[0] for piece in pieces])), 0
    size = len(encoded.dictionary)
    first = np.full(size, np.inf)
    sums = np.zeros((size, len(_SUMS)))
    ages = np.zeros((size, max(p[3].shape[1] for p in pieces)))
    for ids, own_first, own_sums, own_ages in pieces:
        rows, start = np.asarray(encoded.indices)[start : start + len(ids)], start + len(ids)
        first[rows] = np.fmin(first[rows], own_first)
        sums[rows] += own_sums
        ages[rows, : own_ages.shape[1]] += own_ages
    return encoded.dictionary, first, sums, ages


def _usage_rows(summed: ItemSums) -> Columns:
    ids, first, sums, ages = summed
    by_bin = {
        "likes": row_lists(ages[:, :BINS].astype("f4")),
        "showings": row_lists(ages[:, BINS:].astype("f4")),
    }
    return {
        "item_id": ids,
        "first": pa.array(first, mask=np.isinf(first)),
        **by_bin,
        **dict(zip(_SUMS, sums.T.astype("f4"), strict=True)),
    }
