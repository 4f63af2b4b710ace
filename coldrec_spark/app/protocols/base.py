"""What every job's protocol has: the days to replay, each read as `run` would have read it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Generic, TypeVar, cast

from pyspark.sql import DataFrame

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.log import log
from coldrec_spark.core.settings import JobSettings
from coldrec_spark.engine.stages import warn
from coldrec_spark.evaluation import tuning
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.features import replay

J = TypeVar("J", bound=jobs.AnyJob)
Goal = tuple[tuning.Space, Callable[[JobSettings], float]]
GIVEN_TRUTH = "against the given truth"
NO_VALIDATION = "There is nothing to tune on: no query or user of the validation data has truth."


@dataclass(frozen=True)
class Protocol(Generic[J]):
    inputs: Inputs
    config: Config
    job: J

    def findings(self) -> Iterator[Findings | None]:
        """None for a task that has no truth."""
        raise NotImplementedError

    def goal(self) -> Goal:
        """The settings to search, and their quality on data that no test uses."""
        raise NotImplementedError

    def logs(self, job: J) -> Sequence[DataFrame]:
        """The inputs that a replay's truth comes from."""
        raise NotImplementedError

    def knows_titles(self, found: Findings) -> bool:
        return True

    @cached_property
    def whole(self) -> J:
        """A replay looks back from its own day, so its truth must not be cut by today's."""
        if not self.config.lookback_days:
            return self.job
        return cast(
            J, jobs.read_job(replace(self.inputs, lookback_days=None, seen={}), self.config)
        )

    @cached_property
    def plan(self) -> replay.Plan | None:
        asked = self.config.evaluation
        if asked.truth or not asked.may_replay:
            return None
        logs = self.logs(self.whole)
        plan = replay.plan(logs, asked.replays, asked.horizon_days) if logs else None
        if plan is None and asked.protocol == "replay":
            raise InputError("Replay needs events with times, over enough days for its horizons.")
        return plan

    def days(
        self, for_tuning: bool = False
    ) -> Iterator[tuple[J, Callable[[DataFrame], DataFrame]]]:
        """Each replayed day's job, read as `run` would have read it, and what cuts its truth.

        The day for tuning is the one whose truth ends on the first tested day.
        """
        if (plan := self.plan) is None:
            return
        for day in [plan.days[0] - plan.horizon] if for_tuning else plan.days:
            as_of = date(1970, 1, 1) + timedelta(day)
            log.info("replaying %s", as_of)
            changes = {"as_of": as_of}
            if since := getattr(self.config, "new_since", None):
                changes["new_since"] = since + (as_of - self.config.as_of)
            try:
                job = jobs.read_job(
                    replace(self.inputs, as_of=as_of, seen={}),
                    self.config.model_copy(update=changes),
                )
            except InputError as error:
                warn(f"{as_of} is not replayed: {error}")
                continue
            yield cast(J, job), lambda rows, day=day: replay.after(rows, day, plan.horizon)  # type: ignore[misc]

    @property
    def replay_described(self) -> str:
        assert self.plan
        days = ", ".join(str(date(1970, 1, 1) + timedelta(day)) for day in self.plan.days)
        return f"replay of {days}, each scored on the {self.plan.horizon} days after it"

    def give_up_replay(self) -> None:
        if self.config.evaluation.protocol == "replay":
            raise InputError("There is nothing to evaluate: no replayed day has a true item.")
        if self.plan:
            warn("No replayed day has a true item, so data is held out instead.")
