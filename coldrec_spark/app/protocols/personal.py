"""The personal job's protocols: replay, a given truth, or held-out events."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from pyspark.sql import DataFrame

from coldrec_spark.app.inputs import ITEM
from coldrec_spark.app.protocols.base import GIVEN_TRUTH, NO_VALIDATION, Goal, Protocol
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.evaluation import personal, tuning
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.rounds import summarise
from coldrec_spark.features.likes import without_zeros
from coldrec_spark.inputs.source import Shape, Source
from coldrec_spark.personal.job import PersonalJob


class PersonalProtocol(Protocol[PersonalJob]):
    def logs(self, job: PersonalJob) -> Sequence[DataFrame]:
        return [job.data.events]

    def findings(self) -> Iterator[Findings | None]:
        asked = self.config.evaluation
        if self.plan and any(found := self._judge(self._replayed(), self.replay_described)):
            yield from found
            return
        self.give_up_replay()
        if asked.truth:
            truth = self._truth(asked.truth)
            split = personal.against_truth(personal.without_truth(self.job, truth), truth, asked)
            yield from self._judge(iter([split]), GIVEN_TRUTH)
            return
        own = self.job.settings
        hidden = ["items"] * bool(own.fields) + ["users"] * bool(own.user_fields)
        hidden += ["events"] * (own.scope == "all")
        described = f"some {' and '.join(hidden)} held out"
        yield from self._judge(iter([personal.hold_out(self.job, asked)]), described)

    def goal(self) -> Goal:
        asked, split = self.config.evaluation, next(self._replayed(for_tuning=True), None)
        if split is None and asked.truth:
            rest = personal.without_truth(self.job, self._truth(asked.truth))
            split = personal.hold_out(rest, asked)
        elif split is None and (tested := personal.hold_out(self.job, asked)):
            split = personal.hold_out(tested.job, asked, salt=1)
        if split is None:
            raise InputError(NO_VALIDATION)
        space = tuning.personal_space(self.job.settings, "time" in self.job.data.events.columns)
        return space, lambda settings: split.quality(cast(PersonalSettings, settings))

    def _replayed(self, for_tuning: bool = False) -> Iterator[personal.Split | None]:
        for job, later in self.days(for_tuning):
            yield personal.replayed(job, later(self.whole.data.events), self.config.evaluation)

    def _judge(
        self, splits: Iterator[personal.Split | None], described: str
    ) -> list[Findings | None]:
        own = self.job.settings
        rounds = [personal.play(split, self.config.evaluation) for split in splits if split]
        lists = Findings("personal", described, own.method, "users", headline=f"NDCG@{own.k}")
        found = [summarise(lists, (one for one, _ in rounds), own.k)]
        if own.audiences:
            k = own.audiences.k
            users = Findings("audiences", described, own.method, "items", headline=f"recall@{k}")
            found.append(summarise(users, (one for _, one in rounds if one), k))
        return found

    def _truth(self, source: Source) -> DataFrame:
        shape = Shape({"user_id": "id", **ITEM}, {"rating": "number"})
        truth = self.inputs.read("evaluation.truth", source, shape)
        return without_zeros(truth, self.job.settings.ratings.zero_is_unrated)
