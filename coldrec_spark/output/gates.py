"""Quality gates: checks on a run's inputs and results, before anything is published."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from coldrec_spark.errors import GateError
from coldrec_spark.progress import warn
from coldrec_spark.settings.gates import GATES, GateSettings
from coldrec_spark.settings.moments import DAY, day_end, day_start, duration_text, moment_text
from coldrec_spark.stored.stamps import Stamp

# Where no threshold is set, a gate warns above these, and the first two refuse.
USUAL = {
    "max_shrink": 0.5,
    "max_lost_lists": 0.5,
    "max_fallback_share": 0.5,
    "max_item_share": 0.8,
    "max_leader_share": 0.5,
    "max_change": 0.8,
    "max_staleness_days": 7,
}
# These inputs say who gets a list, or of what, and shrink for good reasons too.
_SELECTIONS = ("users", "queries", "rules.eligible_items")
_OPTIONAL = ("predict", "rules.pins")
FEW_EVENTS = 5
"""A rare kind of event can lose fewer rows than this by chance."""
FEW_LISTS = 5
MOST_IGNORED = 0.2
NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Check:
    gate: str
    outcome: Literal["passed", "warned", "refused", "accepted"]
    value: float
    message: str

    @property
    def flag(self) -> str:
        return self.gate.removeprefix("max_").replace("_", "-")


class Peak(NamedTuple):
    lists: int
    item: str
    """As a message names it."""


def refused_if(is_refused: object, gate: str, value: float, message: str) -> Check:
    return Check(gate, "refused" if is_refused else "passed", value, message)


def accepting(checks: Iterable[Check], accepted: Collection[str]) -> list[Check]:
    return [
        replace(check, outcome="accepted")
        if check.outcome == "refused" and check.flag in accepted
        else check
        for check in checks
    ]


def enforce(
    checks: Iterable[Check], opening: str = "Not published; the tables are as they were."
) -> None:
    refused = []
    for check in checks:
        if check.outcome == "refused":
            refused.append(check)
        elif check.outcome != "passed":
            warn(check.message)
    if refused:
        flags = " ".join(
            dict.fromkeys(f"--accept {check.flag}" for check in refused if check.flag in GATES)
        )
        remedy = f" If that is meant, add {flags} this once." if flags else ""
        raise GateError(f"{opening} {' '.join(check.message for check in refused)}{remedy}")


def check_backfill(live: Stamp | None, moment: int, zone: str = "UTC") -> Check:
    """A date as `as_of` lasts until its day's end, so runs of one day can follow each other in
    any order."""
    then = min(live.as_of_moment, live.moment) if live else moment
    message = (
        f"The published tables are of {moment_text(then, zone)}, and this run is of "
        f"{moment_text(moment, zone)}, which is earlier."
    )
    return refused_if(moment < then, "backfill", max(then - moment, 0) / DAY, message)


def check_future(moment: int, zone: str = "UTC") -> Check:
    """A date is not in the future while it is today somewhere."""
    ahead = moment - time.time() - (DAY + 14 * 3600 if moment == day_end(moment, zone) else 900)
    message = (
        f"as_of, {moment_text(moment, zone)}, is in the future: items would appear early, and "
        "expire early."
    )
    return refused_if(ahead > 0, "future", max(ahead, 0) / DAY, message)


def check_ignored(name: str, rows: int, later: int, moment: int, zone: str) -> Check:
    share = later / max(rows + later, 1)
    message = (
        f"{later:,} rows of {name} ({share:.0%}) are later than the config's `as_of: "
        f"{moment_text(moment, zone)}`, and are ignored. Remove that line to run as of now, or "
        "give the date with --as-of."
    )
    return refused_if(share > MOST_IGNORED, "ignored_log", share, message)


def check_history(name: str, rows: int, before: int) -> Check:
    message = (
        f"{name} has {rows:,} rows, and had {before:,} in the model's output. Scoring needs the "
        "whole history, or users are offered what they have had."
    )
    return refused_if(rows < before / 2, "short_history", 1 - rows / before, message)


def check_shrinkage(
    rows: Mapping[str, int],
    before: Mapping[str, int],
    settings: GateSettings,
    of_the_users: Collection[str] = (),
) -> Iterator[Check]:
    """Each input's rows now, and in the live run. Those `of_the_users` vary as `users` does."""
    dropped = {name: 0 for name in ("rules.blocked", "rules.exclusions") if name not in rows}
    for name, count in {**rows, **dropped}.items():
        if before.get(name):
            lost = max(0.0, 1 - count / before[name])
            message = f"{name} has {count:,} rows, and had {before[name]:,} in the published run"
            if name in _OPTIONAL or name in dropped:
                yield Check("max_shrink", "passed" if count else "warned", lost, f"{message}.")
            else:
                yield _limit(
                    settings,
                    "max_shrink",
                    lost,
                    message,
                    not (name in of_the_users or (name in _SELECTIONS and count)),
                )


def check_event_kinds(
    events: Mapping[str, int], before: Mapping[str, int], settings: GateSettings, refuses: bool
) -> Iterator[Check]:
    """Each kind of event now, and in the live run. A log's rows would hide the loss of one."""
    for kind, count in events.items():
        if had := before.get(kind, 0):
            lost = max(0.0, 1 - count / had)
            message = f"There are {count:,} {kind}, and the published run had {had:,}"
            if had - count < FEW_EVENTS:
                yield Check("max_shrink", "passed" if count else "warned", lost, f"{message}.")
            else:
                yield _limit(settings, "max_shrink", lost, message, refuses)


def check_staleness(
    name: str, latest: int, moment: int, horizon: float, settings: GateSettings, zone: str = "UTC"
) -> Check:
    """Without a setting, a log is stale once the clock's horizon has passed, or a week."""
    if latest == day_start(latest, zone):  # a date lasts until its day's end
        latest = day_end(latest, zone)
    age = max(moment - latest, 0) / DAY
    span = duration_text(age * DAY if age < 1 else round(age) * DAY)
    message = (
        f"The latest row of {name} is {span if span[0].isdigit() else f'1 {span}'} before as_of"
    )
    check = _limit(settings, "max_staleness_days", age, message)
    return (
        replace(check, outcome="warned")
        if settings.max_staleness_days is None and age * DAY > horizon
        else check
    )


def check_spelling(
    name: str, column: str, ids: int, unknown: int, misspelt: int
) -> Iterator[Check]:
    """Of the `ids` in a rule's table, some are `unknown`, and some of those only `misspelt`."""
    message = (
        f"{misspelt:,} of the {ids:,} values of {column} in {name} match nothing as they are "
        "written, but would if case, spaces, leading zeros and a final .0 were ignored. So the "
        "rule misses them."
    )
    yield refused_if(misspelt, "misspelt_ids", misspelt, message)
    if name == "rules.pins" and unknown > misspelt:
        lost = f"values of {column} in {name} are not known, so their pins are in no list"
        if column == "item_id":
            lost = f"items in {name} are not in the catalog, and so are in no list"
        yield Check("misspelt_ids", "warned", unknown, f"{unknown:,} of the {ids:,} {lost}.")
    elif ids and unknown == ids and not misspelt:
        yield Check("misspelt_ids", "warned", ids, f"No {column} in {name} is a known one.")


def check_candidates(eligible: int, in_scope: int) -> Check:
    """A day without new items is no accident."""
    if in_scope and not eligible:
        message = (
            f"The rules and `expires` leave none of the {in_scope:,} items that could be "
            "recommended."
        )
        return refused_if(
            True, "no_candidates", 0, f"{message} Has a value in the catalog changed its spelling?"
        )
    return Check(
        "empty",
        "passed" if eligible else "warned",
        eligible,
        "No item is a candidate: the lists are empty.",
    )


def check_lists(
    counts: Mapping[str, int],
    commonest: Peak,
    leader: Peak,
    settings: GateSettings,
    candidates: int,
    k: int,
    popularity: float = 0,
) -> Iterator[Check]:
    """`popularity` is the setting's value, or 0 where the method ignores it."""
    remedy = "For lists that differ more, put it in rules.blocked"
    if popularity:
        remedy += f", or lower `popularity` (try {popularity / 2:.2g})"
    rows, lists = counts["rows"], counts["lists"]
    if candidates:
        yield refused_if(not rows, "empty", rows, f"The lists have {rows:,} rows.")
    if not rows:
        return
    fallback = counts["fallback_rows"] / rows
    yield _limit(
        settings, "max_fallback_share", fallback, f"{fallback:.0%} of the rows are fallbacks"
    )
    # With few candidates every item is in most lists. Nor is it news that one leads a handful.
    for gate, peak, is_news, place in (
        ("max_item_share", commonest, candidates > 5 * k, "in"),
        ("max_leader_share", leader, candidates > 1, "first in"),
    ):
        if getattr(settings, gate) is not None or (is_news and peak.lists >= FEW_LISTS):
            yield _limit(
                settings,
                gate,
                peak.lists / lists,
                f"The item {peak.item} is {place} {peak.lists / lists:.0%} of the lists. {remedy}",
            )


def check_finite(what: str, broken: int) -> Check:
    return refused_if(broken, "finite", broken, f"{broken:,} {what} are not finite.")


def check_lost(before: float, after: float, kept: float, settings: GateSettings) -> Check:
    """`kept` of the lists `before` are among those `after`.

    Users come and go, but hardly all at once.
    """
    lost = 1 - kept / before if before else 0.0
    lost = (
        lost
        if lost > NEARLY_ALL and before >= 20
        else min(lost, max(1 - after / max(before, 1), 0))
    )
    message = (
        f"{lost:.0%} of the {before:,.0f} live lists would be removed, which leaves {after:,.0f}"
    )
    return _limit(settings, "max_lost_lists", lost, message, True)


def check_change(change: float, settings: GateSettings) -> Check:
    return _limit(
        settings, "max_change", change, f"{change:.0%} of the published rows would change"
    )


def _limit(
    settings: GateSettings, gate: str, value: float, message: str, refuses: bool = False
) -> Check:
    if (limit := getattr(settings, gate)) is None and not refuses:
        return Check(gate, "warned" if value > USUAL[gate] else "passed", value, f"{message}.")
    limit = USUAL[gate] if limit is None else limit
    return refused_if(value > limit, gate, value, f"{message} (gates.{gate} is {limit}).")
