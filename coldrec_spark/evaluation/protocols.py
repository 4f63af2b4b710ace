"""Which splits a config asks for: a replay, a given truth, or a hold-out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import totals
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.evaluation import splits
from coldrec_spark.evaluation.rivals import clock_for
from coldrec_spark.evaluation.splits import Split
from coldrec_spark.log import log
from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.evaluation import EvaluationSettings
from coldrec_spark.settings.moments import DAY, day_start, duration_text, moment_text
from coldrec_spark.settings.rules import RuleSettings


class Plan(NamedTuple):
    moments: list[int]
    """The earliest first. One's truth ends at the next."""
    horizon: int


@dataclass(frozen=True, eq=False)
class Protocol:
    job: Job
    asked: EvaluationSettings
    truth: DataFrame | None

    def tasks(self) -> Iterator[Protocol]:
        """With `all_pairs`, each pair of domains.

        The catalog and the rules are of the config's target.
        """
        job = self.job
        if not (self.asked.all_pairs and job.settings.JOB == "cross_domain"):
            yield self
            return
        if self.truth is not None:
            raise ConfigError(
                "evaluation.all_pairs cannot use evaluation.truth, which is of one target."
            )
        for pair in permutations(job.data.logs, 2):
            target = pair[1].removeprefix("domains.")
            frames = {
                name: frame
                for name, frame in job.data.frames.items()
                if name in pair or (target == job.settings.target and name not in job.data.logs)
            }
            other = (
                {}
                if target == job.settings.target
                else {"target": target, "rules": RuleSettings(), "attributes": ()}
            )
            data = replace(job.data, frames=frames, pins=None if other else job.data.pins)
            yield replace(
                self, job=replace(job, data=data, settings=job.settings.model_copy(update=other))
            )

    @property
    def task(self) -> str:
        target, *sources = (name.removeprefix("domains.") for name in self.job.log_names)
        return f"{' and '.join(sources)} to {target}" if sources else str(self.job.settings.JOB)

    def tests(self) -> Iterator[tuple[str, Iterator[Split | None]]]:
        """The ways to test, each with its description.

        One that has no truth gives way to the next.
        """
        job, asked = self.job, self.asked
        if plan := self.plan():
            moments = ", ".join(moment_text(own, job.settings.timezone) for own in plan.moments)
            horizon = duration_text(plan.horizon)
            described = f"replay of {moments}, each scored on the {horizon} after it"
            if asked.launch_days:
                early = duration_text(asked.launch_days * DAY)
                described += f", with the items of the next {early} launched early"
            yield described, (self._replayed(moment, plan) for moment in plan.moments)
        if asked.protocol == "replay":
            raise InputError(
                "There is nothing to replay: it needs events with times, and true items after an "
                "earlier moment."
            )
        if self.truth is not None:
            yield (
                "against the given truth",
                iter([splits.against(self._without_truth(), self.truth, asked)]),
            )
        elif job.domains:
            count = min(asked.folds, asked.max_folds or asked.folds)
            kept = "none" if asked.protocol == "cold" else f"{splits.KEPT_SHARE:.0%}"
            yield (
                f"{count} of {asked.folds} folds of shared users, who keep {kept} of their target "
                "rows",
                (splits.fold(job, asked, n) for n in range(count)),
            )
        elif job.settings.KEY == "query_id":
            described = (
                f"the latest {asked.holdout_share:.0%} of the co-viewed items held out, at random "
                "where dates do not tell"
            )
            yield described, iter([self._held_out(job, 0)])
        else:
            kinds = {
                "items": job.settings.fields,
                "users": job.settings.person_fields,
                "events": job.takes_all,
            }
            hidden = [kind for kind, is_hidden in kinds.items() if is_hidden]
            yield f"some {' and '.join(hidden)} held out", iter([self._held_out(job, 0)])

    def validation(self) -> Split:
        """It stays clear of what the tests use."""
        plan = self.plan()
        split = plan and self._replayed(plan.moments[0] - plan.horizon, plan)
        if not split and self.job.domains:
            split = splits.fold(self._without_truth(), self.asked, None)
        elif not split:
            tested = None if self.truth is not None else self._held_out(self.job, 0)
            split = self._held_out(
                replace(tested.job, data=tested.job.data.having({"queries": None}))
                if tested
                else self._without_truth(),
                1,
            )
        if not split:
            raise InputError(
                "There is nothing to tune on: no query or user of the validation data has truth."
            )
        return split

    def plan(self) -> Plan | None:
        """The moments of a replay, or None where there can be none.

        Unless it is given, the horizon is the clock's, or less so that two lie before the first.
        """
        job, asked, rows = self.job, self.asked, self.job.data.get(self.job.log_names[0])
        if (
            self.truth is not None
            or asked.protocol not in (None, "replay")
            or rows is None
            or "time" not in rows.columns
        ):
            return None
        time, zone = F.unix_seconds("time"), job.settings.timezone
        of_day = F.unix_seconds(F.from_utc_timestamp("time", zone)) % DAY
        found = totals(rows, first=F.min(time), last=F.max(time), timed=F.count_if(of_day != 0))
        if found["last"] is None:
            return None
        horizon = (asked.horizon_days or 0) * DAY
        if not horizon:
            clock = clock_for(splits.counted_of(job))
            horizon = min(clock.horizon, (found["last"] + 1 - found["first"]) / (asked.replays + 2))
        step = DAY if horizon >= DAY or not found["timed"] else 60
        horizon = int(horizon + 0.5) // step * step
        earlier = [horizon * back for back in range(asked.replays, 0, -1)]
        if step == DAY:
            moments = [day_start(found["last"], zone, 1 - back // DAY) - 1 for back in earlier]
        else:
            moments = [math.ceil((found["last"] + 1) / step) * step - back for back in earlier]
        return Plan(moments, horizon) if horizon and moments[0] >= found["first"] else None

    def _without_truth(self) -> Job:
        return self.job if self.truth is None else splits.without(self.job, self.truth)

    def _replayed(self, moment: int, plan: Plan) -> Split | None:
        log.info("replaying %s", moment_text(moment, self.job.settings.timezone))
        return splits.replayed(self.job, moment, plan.horizon, self.asked)

    def _held_out(self, job: Any, salt: int) -> Split | None:
        hide: Callable[..., Split | None] = (
            splits.held_out_items if job.settings.KEY == "query_id" else splits.held_out_events
        )
        return hide(job, self.asked, job.settings.seed + 1 + salt)
