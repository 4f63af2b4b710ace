"""Replay: go back to an earlier day, and take the days after it as the truth."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.settings import DAY
from coldrec_spark.engine.frames import totals

HORIZON_DAYS = 21


class Plan(NamedTuple):
    days: list[int]
    """In days since 1970, the earliest first. One day's truth ends at the next."""
    horizon: int


def plan(logs: Sequence[DataFrame], count: int, horizon: int | None = None) -> Plan | None:
    """The days that end with the logs' last event, or None without times or enough days.

    Unless it is given, the horizon shrinks so that a short log keeps two before the first day.
    """
    if not all("time" in log.columns for log in logs):
        return None
    days = reduce(lambda a, b: a.union(b), [log.select(_day().alias("day")) for log in logs])
    found = totals(days, first=F.min("day"), last=F.max("day"))
    if found["last"] is None:
        return None
    horizon = horizon or min(HORIZON_DAYS, (found["last"] - found["first"] + 1) // (count + 2))
    chosen = [found["last"] - horizon * back for back in range(count, 0, -1)]
    return Plan(chosen, horizon) if horizon and chosen[0] >= found["first"] else None


def until(log: DataFrame, day: int) -> DataFrame:
    """A row without a time has always existed, as it has for a run."""
    return log.where(F.coalesce(_day() <= day, F.lit(True))) if "time" in log.columns else log


def after(log: DataFrame, day: int, horizon: int) -> DataFrame:
    return log.where(_day().between(day + 1, day + horizon))


def _day() -> Column:
    return F.floor(F.unix_seconds("time") / DAY)
