"""How the published lists did: each run's rows, joined with the likes that followed it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from scipy.stats import binomtest

from coldrec_spark.columns import CONTROL, PINNED
from coldrec_spark.engine.frames import from_columns, keep, together
from coldrec_spark.evaluation.metrics import ratio
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline.histories import events_of, scales_of
from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.moments import DAY, moment_text

WAITS = {
    3600: "an hour",
    6 * 3600: "6 hours",
    DAY: "a day",
    3 * DAY: "3 days",
    7 * DAY: "a week",
    30 * DAY: "a month",
    math.inf: "longer",
}
NONE_YET, BEFORE_LAUNCH = "none yet", "before its launch"
PINNED_IN_CONTROL = "pinned_in_control"
"""The origin under which the control group's pinned rows are counted."""
UNLIKELY_SIZES = 0.001
"""Groups whose sizes chance would give less often than this are no fair draw."""
FEW_LIKES = 20
"""With fewer in a group, a normal interval cannot be trusted."""
TELLING_LIFT = 0.1


class LivePeriod(NamedTuple):
    start: int
    end: int
    lists: DataFrame
    control: float | None = None
    """The share that was meant for the control group, if the run recorded it."""


@dataclass(frozen=True)
class Lift:
    measure: str
    ours: float
    theirs: float
    """For each list, outside the control group and in it."""
    error: float
    """The standard error of the logarithm of their ratio, or infinity."""
    lists: tuple[int, int]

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
            f"which has {self.lists[1]:,} of the {sum(self.lists):,} lists."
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
class Groups:
    """The lists of one run, outside its control group and in it."""

    period: int
    ours: int
    theirs: int
    intended: float | None

    @property
    def are_as_intended(self) -> bool:
        if self.intended is None:
            return True
        test = binomtest(self.theirs, self.ours + self.theirs, self.intended)
        return bool(test.pvalue >= UNLIKELY_SIZES)

    @property
    def weight(self) -> float:
        """The run's say in a lift: it is the inverse of the variance of its groups' difference."""
        return self.ours * self.theirs / (self.ours + self.theirs)


@dataclass(frozen=True)
class LiveResults:
    periods: Sequence[LivePeriod]
    uptake: pd.DataFrame
    """`origin, rank, rows, taken`"""
    waits: dict[str, int]
    """The items that were published in these periods, by their wait for a first like."""
    lifts: list[Lift]
    groups: list[Groups]
    """Those of each run that had a control group."""

    def by(self, column: str) -> Iterator[tuple[Any, ...]]:
        """A value of the column, its rows, those taken up, and how many in a thousand that is."""
        uptake = self.uptake
        if column == "rank":  # these are the ranks of our lists
            uptake = uptake[~uptake["origin"].isin([CONTROL, PINNED_IN_CONTROL])]
        for value, (rows, taken) in uptake.groupby(column)[["rows", "taken"]].sum().iterrows():
            yield value, int(rows), int(taken), 1000 * taken / rows

    @property
    def verdict(self) -> list[str]:
        lines = [lift.text for lift in self.lifts]
        if skewed := [groups for groups in self.groups if not groups.are_as_intended]:
            last = skewed[-1]
            lines.append(
                f"In {len(skewed)} of {len(self.groups)} runs the groups do not have their "
                "intended sizes, so those runs are in no lift. In that of "
                f"{moment_text(self.periods[last.period].start)} UTC, the control group has "
                f"{last.theirs:,} of the {last.ours + last.theirs:,} lists, and `control` was "
                f"{last.intended:g}. Has a rule or a filter taken users from one group only?"
            )
        if lines:
            return lines
        remedy = "Set `control: 0.05`, and later runs can measure that."
        if self.groups:
            remedy = "No run has had lists both in its control group and outside it."
        return [
            "These figures are no proof of cause: people may have found these items without the "
            f"lists. {remedy}"
        ]


def results(job: Job, periods: Sequence[LivePeriod]) -> LiveResults:
    """A row is taken up if its user first likes its item while it is live.

    In the item job, that is a user who liked the list's own item no later, in the same period.
    """
    key, spark, events = job.settings.KEY, job.engine.spark, events_of(job, scales_of(job))
    spans = from_columns(
        spark,
        {
            "period": range(len(periods)),
            "start": [p.start for p in periods],
            "end": [p.end for p in periods],
        },
        "period int, start long, end long",
    )
    every = events.cells().where((F.col("strength") > 0) & ~F.col("item_id").startswith(APART))
    # An event that has only a date counts from that day's noon.
    every = keep(
        every.select("user_id", "item_id", (F.col("time") + events.totals.step / 2).alias("time"))
    )
    likes = keep(
        every.join(F.broadcast(spans), F.expr("time > start AND time <= end")).select(
            "period", "user_id", "item_id", "time"
        )
    )
    lists = together(
        *(
            period.lists.select(key, "item_id", "rank", "origin").withColumn("period", F.lit(at))
            for at, period in enumerate(periods)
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
    rows = lists.join(taken, ["period", key, "item_id"], "left").fillna(0, "taken")
    is_control = F.bool_or(F.col("origin") == CONTROL).over(Window.partitionBy("period", key))
    rows = keep(rows.withColumn("is_control", is_control))
    is_their_pin = F.col("is_control") & (F.col("origin") == PINNED)
    origin = F.when(is_their_pin, PINNED_IN_CONTROL).otherwise(F.col("origin"))
    uptake = (
        rows.groupBy(origin.alias("origin"), "rank")
        .agg(F.count("*").alias("rows"), F.sum("taken").alias("taken"))
        .toArrow()
        .to_pandas()
    )
    waits = _waits(job, events.totals.step, every, periods[0].start)
    if not ((uptake["origin"] == CONTROL).any() or any(period.control for period in periods)):
        return LiveResults(periods, uptake, waits, [], [])
    # Both groups get the same pins, which therefore say nothing of either.
    chosen = rows.where(F.col("origin") != PINNED)
    lists = keep(chosen.groupBy("period", key, "is_control").agg(F.sum("taken").alias("taken")))
    groups = _groups(lists, periods)
    fair = [sizes for sizes in groups if sizes.weight and sizes.are_as_intended]
    return LiveResults(periods, uptake, waits, list(_lifts(lists, likes, key, fair)), groups)


def _groups(lists: DataFrame, periods: Sequence[LivePeriod]) -> list[Groups]:
    sizes = lists.groupBy("period").agg(F.count_if(~F.col("is_control")), F.count_if("is_control"))
    return [
        Groups(period, ours, theirs, periods[period].control)
        for period, ours, theirs in sorted(sizes.collect())
        if theirs or periods[period].control
    ]


def _lifts(lists: DataFrame, likes: DataFrame, key: str, groups: list[Groups]) -> Iterator[Lift]:
    """Users or queries are the sample, since the control group is a draw of them.

    The groups are compared within each run: a run has the same weight in the means of both,
    whatever its share of each. Else a busy week with a small control group would pass for a lift.
    """
    if not groups:
        return
    weights = {
        "period": [sizes.period for sizes in groups] * 2,
        "is_control": [False] * len(groups) + [True] * len(groups),
        "weight": [g.weight / g.ours for g in groups] + [g.weight / g.theirs for g in groups],
    }
    schema = "period int, is_control boolean, weight double"
    lists = lists.join(
        F.broadcast(from_columns(lists.sparkSession, weights, schema)), ["period", "is_control"]
    )
    measures = {"taken": "Listed items taken up, for each list and run"}
    if key == "user_id":
        liked = likes.groupBy("period", key).agg(F.count("*").alias("likes"))
        lists = lists.join(liked, ["period", key], "left").fillna(0, "likes")
        measures = {"likes": "Likes of any item, for each user and run", **measures}
    sizes = sum(g.ours for g in groups), sum(g.theirs for g in groups)
    for name, measure in measures.items():
        units = lists.groupBy(key, "is_control").agg(
            F.sum(name).alias("events"),
            F.sum(F.col(name) * F.col("weight")).alias("gain"),
            F.sum("weight").alias("out_of"),
        )
        gain, out_of = F.col("gain"), F.col("out_of")
        terms = (gain, out_of, gain * gain, gain * out_of, out_of * out_of)
        sums = units.groupBy("is_control").agg(
            F.sum("events").alias("events"), F.count("*").alias("units"), *map(F.sum, terms)
        )
        both = sorted(sums.collect())
        (ours, our_error), (theirs, their_error) = (ratio(*row[2:]) for row in both)
        error = math.inf
        if all(row["events"] >= FEW_LIKES and row["units"] > 1 for row in both):
            error = math.hypot(our_error / ours, their_error / theirs)
        yield Lift(measure, ours, theirs, error, sizes)


def _waits(job: Job, step: float, likes: DataFrame, since: int) -> dict[str, int]:
    """The items that were published since then, by their wait for a first like."""
    if not job.data.is_dated:
        return {}
    items = (
        job.data.frames["catalog"]
        .select("item_id", F.unix_seconds("published").alias("published"))
        .where(F.col("published") > since - DAY)
    )
    # A like that has only a date stands at noon, and may have come half a day later.
    wait, slack = F.col("first") - F.col("published"), step / 2
    name = F.lit(NONE_YET)
    for most, text in reversed(WAITS.items()):
        name = F.when(wait.isNotNull() & (F.greatest(wait, F.lit(slack)) <= most), text).otherwise(
            name
        )
    is_early = wait + slack <= 0 if slack else wait < 0
    name = F.when(is_early, BEFORE_LAUNCH).otherwise(name)
    firsts = likes.groupBy("item_id").agg(F.min("time").alias("first"))
    counted = items.join(firsts, "item_id", "left").groupBy(name).count().collect()
    if not (found := {row[0]: row[1] for row in counted}):
        return {}
    early = [BEFORE_LAUNCH] if BEFORE_LAUNCH in found else []
    return {text: found.get(text, 0) for text in (*early, *WAITS.values(), NONE_YET)}
