"""The item job's protocols: replay, a given truth, or held-out items."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app.inputs import ITEM
from coldrec_spark.app.protocols.base import GIVEN_TRUTH, NO_VALIDATION, Goal, Protocol
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.evaluation import items, metrics, tuning
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.rounds import summarise
from coldrec_spark.inputs.source import Shape, Source
from coldrec_spark.items.job import ItemJob


class ItemProtocol(Protocol[ItemJob]):
    def logs(self, job: ItemJob) -> Sequence[DataFrame]:
        return [job.data.events] if job.data.events else []

    def findings(self) -> Iterator[Findings | None]:
        asked = self.config.evaluation
        if self.plan and (
            found := self._judge(self._replayed(), self.replay_described, metrics.GRADED)
        ):
            yield found
            return
        self.give_up_replay()
        if asked.truth:
            truth = self._truth(asked.truth)
            split, described = (
                items.against_truth(items.without_truth(self.job, truth), truth, asked),
                GIVEN_TRUTH,
            )
        else:
            split = items.hold_out(self.job, asked)
            described = (
                f"the latest {asked.holdout_share:.0%} of the co-viewed items held out, "
                "at random where dates do not tell"
            )
        yield self._judge(iter([split]), described, "MARp")

    def goal(self) -> Goal:
        asked, split = self.config.evaluation, next(self._replayed(for_tuning=True), None)
        if split is None and asked.truth:
            split = items.hold_out(items.without_truth(self.job, self._truth(asked.truth)), asked)
        elif split is None and (tested := items.hold_out(self.job, asked)):
            split = items.hold_out(tested.job, asked)
        if split is None:
            raise InputError(NO_VALIDATION)
        space = tuning.item_space(self.job.settings, self.job.data.is_dated)
        return space, lambda settings: split.quality(cast(ItemSettings, settings))

    def _replayed(self, for_tuning: bool = False) -> Iterator[items.Split | None]:
        for job, later in self.days(for_tuning):
            yield items.replayed(job, later(self.logs(self.whole)[0]), self.config.evaluation)

    def _judge(
        self, splits: Iterator[items.Split | None], described: str, headline: str
    ) -> Findings | None:
        found = Findings("items", described, self.config.method, "queries", headline=headline)
        rounds = (items.play(split, self.config.evaluation) for split in splits if split)
        return summarise(found, rounds, self.config.k)

    def _truth(self, source: Source) -> DataFrame:
        truth = self.inputs.read(
            "evaluation.truth", source, Shape({"query_id": "id", **ITEM}, {"count": "count"})
        )
        return (
            truth.where("count > 0")
            if "count" in truth.columns
            else truth.withColumn("count", F.lit(1.0))
        )
