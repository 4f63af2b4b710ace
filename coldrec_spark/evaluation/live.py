"""How the published lists did: each run's rows, joined with the likes that followed it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import CONTROL
from coldrec_spark.engine.frames import from_columns, keep, together
from coldrec_spark.evaluation.metrics import ratio
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.moments import DAY

WAITS = {
    3600: "an hour",
    6 * 3600: "6 hours",
    DAY: "a day",
    3 * DAY: "3 days",
    7 * DAY: "a week",
    30 * DAY: "a month",
    math.inf: "longer",
}
NONE_YET = "none yet"
FEW_LIKES = 20
"""With fewer in a group, a normal interval cannot be trusted."""
TELLING_LIFT = 0.1


class LivePeriod(NamedTuple):
    start: int
    end: int
    lists: DataFrame


@dataclass(frozen=True)
class Lift:
    measure: str
    ours: float
    theirs: float
    """For each list, outside the control group and in it."""
    error: float
    """The standard error of the logarithm of their ratio, or infinity."""
    units: tuple[int, int]

    @property
    def interval(self) -> tuple[float, float]:
        low, high = (
            self.ours / self.theirs * math.exp(sign * 1.96 * self.error) - 1 for sign in (-1, 1)
        )
        return low, high

    @property
    def text(self) -> str:
        figures = (
            f"{self.measure}: {self.ours:.4f}, against {self.theirs:.4f} in the control group, "
            f"which has {self.units[1]:,} of the {sum(self.units):,} lists."
        )
        if math.isinf(self.error):
            return f"{figures} Too early to say: each group needs {FEW_LIKES} or more such likes."
        low, high = self.interval
        lift = f"{self.ours / self.theirs - 1:+.1%} (95% interval {low:+.1%} to {high:+.1%})"
        if low > 0 or high < 0:
            return (
                f"{figures} The lift is {lift}: the lists do {'better' if low > 0 else 'worse'} "
                "than the simple rule."
            )
        # With 80% power, a test tells a difference of 2.8 standard errors.
        more = (2.8 * self.error / math.log1p(TELLING_LIFT)) ** 2
        needed = (
            f"To tell a lift of {TELLING_LIFT:.0%} takes about {math.ceil(more):,} times this "
            "much data."
            if more > 1
            else f"A lift of {TELLING_LIFT:.0%} would have been clear."
        )
        return f"{figures} No clear lift: {lift} may be chance. {needed}"


@dataclass(frozen=True)
class Results:
    periods: Sequence[LivePeriod]
    uptake: pd.DataFrame
    """`origin, rank, rows, taken`"""
    waits: dict[str, int]
    """The items that were published in these periods, by their wait for a first like."""
    lifts: list[Lift]

    def by(self, column: str) -> Iterator[tuple[Any, ...]]:
        """A value of the column, its rows, those taken up, and how many in a thousand that is."""
        for value, (rows, taken) in self.uptake.groupby(column)[["rows", "taken"]].sum().iterrows():
            yield value, int(rows), int(taken), 1000 * taken / rows

    @property
    def verdict(self) -> list[str]:
        return [one.text for one in self.lifts] or [
            "These figures are no proof of cause: people may have found these items without the "
            "lists. Set `control: 0.05`, and later runs can measure that."
        ]


def results(job: Job[Any], periods: Sequence[LivePeriod]) -> Results:
    """A row is taken up if its user first likes its item while it is live.

    In the item job, that is a user who liked the list's own item no later, in the same period.
    """
    key, spark = job.settings.KEY, job.engine.spark
    spans = from_columns(
        spark,
        {
            "period": range(len(periods)),
            "start": [p.start for p in periods],
            "end": [p.end for p in periods],
        },
        "period int, start long, end long",
    )
    every = job.events.cells.where((F.col("strength") > 0) & ~F.col("item_id").startswith(APART))
    # An event that has only a date counts from that day's noon.
    every = keep(
        every.select(
            "user_id", "item_id", (F.col("time") + job.events.totals.step / 2).alias("time")
        )
    )
    likes = keep(
        every.join(F.broadcast(spans), F.expr("time > start AND time <= end")).select(
            "period", "user_id", "item_id", "time"
        )
    )
    lists = together(
        *(
            one.lists.select(key, "item_id", "rank", "origin").withColumn("period", F.lit(at))
            for at, one in enumerate(periods)
        )
    )
    taken = likes
    if key == "query_id":
        taken = (
            lists.join(likes.toDF("period", "user_id", key, "seen"), ["period", key])
            .join(likes, ["period", "user_id", "item_id"])
            .where("time >= seen")
        )
    taken = taken.groupBy("period", key, "item_id").agg(F.count("*").alias("taken"))
    rows = keep(lists.join(taken, ["period", key, "item_id"], "left").fillna(0, "taken"))
    uptake = (
        rows.groupBy("origin", "rank")
        .agg(F.count("*").alias("rows"), F.sum("taken").alias("taken"))
        .toArrow()
        .to_pandas()
    )
    lifts = list(_lifts(rows, likes, key)) if (uptake["origin"] == CONTROL).any() else []
    return Results(periods, uptake, _waits(job, every, periods[0].start), lifts)


def _lifts(rows: DataFrame, likes: DataFrame, key: str) -> Iterator[Lift]:
    """Users or queries are the sample, since the control group is a draw of them."""
    lists = rows.groupBy("period", key).agg(
        F.bool_or(F.col("origin") == CONTROL).alias("is_control"), F.sum("taken").alias("taken")
    )
    lists = lists.join(lists.where("is_control").select("period"), "period", "left_semi")
    measures = {"taken": "Listed items taken up, for each list and run"}
    if key == "user_id":
        lists = lists.join(
            likes.groupBy("period", key).agg(F.count("*").alias("likes")), ["period", key], "left"
        ).fillna(0, "likes")
        measures = {"likes": "Likes of any item, for each user and run", **measures}
    units = keep(
        lists.groupBy(key, "is_control").agg(
            F.count("*").alias("lists"), *(F.sum(name).alias(name) for name in measures)
        )
    )
    for name, measure in measures.items():
        gain, out_of = F.col(name), F.col("lists")
        sums = units.groupBy("is_control").agg(
            F.count("*"),
            *(F.sum(x) for x in (gain, out_of, gain * gain, gain * out_of, out_of * out_of)),
        )
        if len(groups := [row[1:] for row in sorted(sums.collect())]) == 2:
            (ours, our_error), (theirs, their_error) = (ratio(*one) for one in groups)
            is_enough = (
                min(one[1] for one in groups) >= FEW_LIKES and min(one[0] for one in groups) > 1
            )
            yield Lift(
                measure,
                ours,
                theirs,
                math.hypot(our_error / ours, their_error / theirs) if is_enough else math.inf,
                (groups[0][0], groups[1][0]),
            )


def _waits(job: Job[Any], likes: DataFrame, since: int) -> dict[str, int]:
    if not job.data.is_dated:
        return {}
    items = (
        job.data.frames["catalog"]
        .select("item_id", F.unix_seconds("published").alias("published"))
        .where(F.col("published") > since - DAY)
    )
    wait, name = F.col("first") - F.col("published"), F.lit(NONE_YET)
    for most, text in reversed(WAITS.items()):
        name = F.when(wait <= most, text).otherwise(name)
    found = dict(
        map(
            tuple,
            items.join(
                likes.groupBy("item_id").agg(F.min("time").alias("first")), "item_id", "left"
            )
            .groupBy(name)
            .count()
            .collect(),
        )
    )
    return {text: found.get(text, 0) for text in (*WAITS.values(), NONE_YET)} if found else {}
