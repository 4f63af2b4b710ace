"""Quality gates: checks on a run's results and inputs, before anything is published."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FALLBACK_REASONS
from coldrec_spark.core.settings import DAY
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.stages import Noted
from coldrec_spark.tables.gate_settings import GateSettings

# Where no threshold is set, a gate warns above these.
WARN_ABOVE = {
    "max_fallback_share": 0.5,
    "max_item_share": 0.8,
    "max_leader_share": 0.5,
    "max_staleness_days": 7,
    "max_change": 0.8,
    "max_shrink": 0.5,
}
# These inputs say who gets a list, or of what, and shrink for good reasons too.
_SELECTIONS = ("users", "queries", "rules.eligible_items")
_OPTIONAL = ("rules.blocked", "rules.exclusions", "predict")
FEW_LISTS = 5
_REMEDY = "For lists that differ more, lower `popularity` (try 0.25), or put it in rules.blocked"
CHANGE_SAMPLE = 50_000
Outcome = Literal["passed", "warned", "refused"]


@dataclass(frozen=True)
class Check:
    gate: str
    outcome: Outcome
    value: float
    message: str


@dataclass(frozen=True)
class Checked(Noted):
    checks: list[Check]


def check_lists(lists: DataFrame, settings: GateSettings, candidates: int, k: int) -> Checked:
    is_fallback = F.col("origin").isin(*FALLBACK_REASONS)
    per_item = lists.groupBy("item_id").agg(
        F.count("*").alias("rows"),
        F.count_if(F.col("rank") == 1).alias("lists"),
        F.count_if(is_fallback).alias("fallback_rows"),
        F.count_if(is_fallback & (F.col("rank") == 1)).alias("fallback_lists"),
        F.count_if(_is_broken("score")).alias("broken"),
    )
    sums = {name: F.sum(name) for name in per_item.columns[1:]}
    peaks = {f"most_{name}": F.max(F.struct(name, "item_id")) for name in ("rows", "lists")}
    found = totals(per_item, **peaks, **sums)
    most, leader = found.pop("most_rows"), found.pop("most_lists")
    found = {name: value or 0 for name, value in found.items()}
    broken, rows = found.pop("broken"), found["rows"]
    if not candidates:
        message = "No item is an eligible candidate: the lists are empty."
        return Checked([Check("empty", "warned", 0, message)], counts=found)
    filled = Check("empty", "passed" if rows else "refused", rows, f"The lists have {rows:,} rows.")
    checks = [filled, _finite("scores", broken)]
    if rows:
        fallback, exposure = found["fallback_rows"] / rows, most[0] / found["lists"]
        message = f"{fallback:.0%} of the rows are fallbacks"
        checks.append(_limit(settings, "max_fallback_share", fallback, message))
        # With few candidates every item is in most lists, which is no news.
        if settings.max_item_share is not None or (candidates > 5 * k and most[0] >= FEW_LISTS):
            message = f"The item {most[1]!r} is in {exposure:.0%} of the lists. {_REMEDY}"
            checks.append(_limit(settings, "max_item_share", exposure, message))
        # Nor is it news that the only candidate leads, or that one does in a handful of lists.
        if settings.max_leader_share is not None or (candidates > 1 and leader[0] >= FEW_LISTS):
            led = leader[0] / found["lists"]
            message = f"The item {leader[1]!r} is first in {led:.0%} of the lists. {_REMEDY}"
            checks.append(_limit(settings, "max_leader_share", led, message))
    return Checked(checks, counts=found)


def check_predictions(predictions: DataFrame) -> Check:
    return _finite("predictions", totals(predictions, n=F.count_if(_is_broken("prediction")))["n"])


def check_change(
    lists: DataFrame, before: DataFrame, key: str, settings: GateSettings, size: int
) -> Check:
    """The share of the live rows that leave their list or lose it, in about CHANGE_SAMPLE lists."""
    sampled = F.pmod(F.xxhash64(key), F.lit(size // CHANGE_SAMPLE + 1)) == 0
    new, old = (
        frame.where(sampled).groupBy(key).agg(F.collect_list("item_id").alias(name))
        for frame, name in ((lists, "new"), (before, "old"))
    )
    gone = F.array_size(F.coalesce(F.array_except("old", "new"), "old"))
    found = totals(old.join(new, key, "left"), gone=F.sum(gone), rows=F.sum(F.array_size("old")))
    change = found["gone"] / found["rows"] if found["rows"] else 0.0
    return _limit(
        settings, "max_change", change, f"{change:.0%} of the published rows would change"
    )


def check_shrinkage(
    rows: Mapping[str, int],
    before: Mapping[str, int] | None,
    settings: GateSettings,
    of_the_users: Collection[str] = (),
) -> list[Check]:
    """Each input's rows now, and in the live run. Those `of_the_users` vary as `users` does."""
    if before is None:
        message = "The live run left no record of its inputs, so gates.max_shrink is not checked."
        return [Check("max_shrink", "warned", 0, message)]
    checks = []
    for name in [name for name in rows if before.get(name)]:
        lost = max(0.0, 1 - rows[name] / before[name])
        message = f"{name} has {rows[name]:,} rows, and had {before[name]:,} in the published run"
        may_shrink = name in of_the_users or (name in _SELECTIONS and rows[name])
        if name in _OPTIONAL:
            outcome: Outcome = "passed" if rows[name] else "warned"
            checks.append(Check("max_shrink", outcome, lost, f"{message}."))
        elif settings.max_shrink is not None or may_shrink:
            checks.append(_limit(settings, "max_shrink", lost, message))
        else:
            usual = GateSettings(max_shrink=WARN_ABOVE["max_shrink"])
            checks.append(_limit(usual, "max_shrink", lost, message))
    return checks


def check_staleness(latest: Mapping[str, int], as_of: int, settings: GateSettings) -> list[Check]:
    """The time of each input's latest row, and the run's date, in epoch seconds."""
    ages = {name: max(as_of // DAY - time // DAY, 0) for name, time in latest.items()}
    return [
        _limit(
            settings, "max_staleness_days", n, f"The latest row of {name} is {n} days before as_of"
        )
        for name, n in ages.items()
    ]


def _limit(settings: GateSettings, gate: str, value: float, message: str) -> Check:
    limit = getattr(settings, gate)
    if limit is None:
        return Check(gate, "warned" if value > WARN_ABOVE[gate] else "passed", value, f"{message}.")
    outcome: Outcome = "refused" if value > limit else "passed"
    return Check(gate, outcome, value, f"{message} (gates.{gate} is {limit}).")


def _finite(what: str, broken: int) -> Check:
    return Check(
        "finite", "refused" if broken else "passed", broken, f"{broken:,} {what} are not finite."
    )


def _is_broken(name: str) -> Column:
    return F.col(name).isNull() | F.isnan(name) | (F.abs(name) == float("inf"))
