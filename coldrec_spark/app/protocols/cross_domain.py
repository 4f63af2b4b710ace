"""The cross-domain job's protocols: replay, a given truth, or folds of users."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import cast

from pyspark.sql import DataFrame

from coldrec_spark.app.inputs import ITEM
from coldrec_spark.app.protocols.base import GIVEN_TRUTH, NO_VALIDATION, Goal, Protocol
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import ConfigError, InputError
from coldrec_spark.core.settings import JobSettings, RuleSettings
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.evaluation import cross_domain, folds, tuning
from coldrec_spark.evaluation.cross_domain import NDCG, Judge
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.rounds import summarise
from coldrec_spark.features.likes import without_zeros
from coldrec_spark.inputs.source import Kind, Shape, Source


class DomainProtocol(Protocol[CrossDomainJob]):
    def logs(self, job: CrossDomainJob) -> Sequence[DataFrame]:
        targets = job.data.domains if self.config.evaluation.all_pairs else [job.settings.target]
        return [job.data.domains[name] for name in targets]

    def knows_titles(self, found: Findings) -> bool:
        return found.task.endswith(f" to {self.job.settings.target}")

    def findings(self) -> Iterator[Findings | None]:
        asked, names, target = (
            self.config.evaluation,
            list(self.job.data.domains),
            self.job.settings.target,
        )
        if asked.truth and asked.all_pairs:
            raise ConfigError(
                "evaluation.all_pairs cannot use evaluation.truth, which is of one target."
            )
        sources = [name for name in names if name != target]
        for task in permutations(names, 2) if asked.all_pairs else [(*sources, target)]:
            if self.plan and (
                found := self._judge(task, self._replayed(task), self.replay_described)
            ):
                yield found
                continue
            self.give_up_replay()
            job, count = _narrowed(self.job, task), min(asked.folds, asked.max_folds or asked.folds)
            if asked.truth:
                yield self._judge(task, iter([(job, self._given(asked.truth))]), GIVEN_TRUTH)
                continue
            kept = f"{folds.KEPT_SHARE:.0%}" if asked.protocol == "paper" else "none"
            described = f"{count} of {asked.folds} folds of shared users"
            described += f", who keep {kept} of their target rows"
            tests = (
                (job, folds.test_fold(job.data, task[-1], asked, n, job.settings.seed))
                for n in range(count)
            )
            yield self._judge(task, tests, described)

    def goal(self) -> Goal:
        config, job, data = self.config, self.job, self.job.data
        asked, target = config.evaluation, job.settings.target
        task = (*(name for name in data.domains if name != target), target)
        job, fold = next(self._replayed(task, for_tuning=True), (job, None))
        if fold is None:
            job = self.job
            if asked.truth and (given := self._given(asked.truth)):
                data = replace(given.data, users=data.users)
            fold = folds.validation_fold(data, target, asked, config.seed)
        if fold is None:
            raise InputError(NO_VALIDATION)

        def quality(settings: JobSettings) -> float:
            on_the_day = cast(
                CrossDomainSettings, settings.model_copy(update={"as_of": job.settings.as_of})
            )
            judge = Judge(job.engine, fold, on_the_day, asked)
            return judge.quality(config.method, "RMSE" if config.tune.goal == "ratings" else NDCG)

        return tuning.cross_domain_space(job.settings, config.tune.goal), quality

    def _replayed(
        self, task: Sequence[str], for_tuning: bool = False
    ) -> Iterator[tuple[CrossDomainJob, folds.Fold | None]]:
        for whole_day, later in self.days(for_tuning):
            job = _narrowed(whole_day, task)
            yield job, folds.replayed(job.data, task[-1], later(self.whole.data.domains[task[-1]]))

    def _judge(
        self,
        task: Sequence[str],
        tests: Iterator[tuple[CrossDomainJob, folds.Fold | None]],
        described: str,
    ) -> Findings | None:
        asked = self.config.evaluation
        rivals = f"{asked.sampled_items} random" if asked.sampled_items else "all"
        found = Findings(
            f"{' and '.join(task[:-1])} to {task[-1]}",
            f"{described}; lists ranked against {rivals} items",
            self.config.method,
            "users",
            headline="RMSE" if asked.measure == "ratings" else NDCG,
        )
        judges = (Judge(job.engine, fold, job.settings, asked) for job, fold in tests if fold)
        return summarise(found, cross_domain.play(judges), self.config.k)

    def _given(self, source: Source) -> folds.Fold | None:
        data, settings = self.job.data, self.job.settings
        rating: dict[str, Kind] = (
            {"rating": "number"} if "rating" in data.domains[settings.target].columns else {}
        )
        truth = self.inputs.read(
            "evaluation.truth", source, Shape({"user_id": "id", **ITEM}, rating)
        )
        return folds.against_truth(
            data, settings.target, without_zeros(truth, settings.ratings.zero_is_unrated)
        )


def _narrowed(job: CrossDomainJob, task: Sequence[str]) -> CrossDomainJob:
    """The catalog and the rules are of the config's own target, so other targets go without."""
    domains = {name: job.data.domains[name] for name in task}
    if task[-1] == job.settings.target:
        return replace(job, data=replace(job.data, domains=domains))
    settings = job.settings.model_copy(update={"target": task[-1], "rules": RuleSettings()})
    return replace(job, data=CrossDomainData(domains, rows=job.data.rows), settings=settings)
