"""Evaluate the cross-domain job and its baselines, fold by fold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.cross_domain import predictions
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.topk import score_pairs, top_k_join
from coldrec_spark.evaluation import baselines, folds
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.folds import Fold
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.ranking import metrics
from coldrec_spark.ranking.lists import Sides, with_origin

OURS = ("hybrid", "lcca")
FOR_RATINGS = (*OURS, "mean", "item_means", "sd_svd", "cd_svd")
FOR_LISTS = (*OURS, "popularity", "sd_svd", "cd_svd")
CUT = 10


@dataclass(frozen=True)
class Judge:
    """Gives any method its marks on one fold. `strength` is a baseline's tuned setting."""

    fold: Fold
    settings: CrossDomainSettings
    own: EvaluationSettings

    def rating_marks(self, method: str, strength: float = 0.0) -> DataFrame:
        pairs = self.fold.truth.select(*folds.PAIR).distinct()
        if method in OURS:
            job = self._job(method)
            predicted = predictions.predict(job.work, job.matrix(), job.fit_ratings(), pairs)
        elif method in ("mean", "item_means"):
            predicted = baselines.predict_means(self._rows(False), pairs, method == "item_means")
        else:
            rows, target = self._rows(method == "cd_svd"), self.settings.target
            als = self.fold.work.reuse(
                "baseline biases", method, lambda: baselines.BiasedALS(rows, target)
            )
            predicted = als.predict(pairs, strength, self.settings.seed)
        return keep(metrics.rating_marks(predicted, self.fold.truth))

    def list_marks(
        self, method: str, strength: float = 0.0, findings: Findings | None = None
    ) -> DataFrame:
        work, sides = self.fold.work, self._sides(method, strength, findings)
        sides = replace(sides, queries=keep(sides.queries))
        depth, cap = max(self.settings.k, CUT) + 1, self.settings.rules.cap
        lists = with_origin(
            top_k_join(work, sides.queries, sides.candidates, depth, cap), columns.POPULAR, False
        )
        if findings is not None:
            lists = keep(lists)
            shown, ages = (
                lists.where(F.col("rank") <= self.settings.k),
                self._ages(sides.candidates),
            )
            findings.estimates[method] = [findings.describe_lists(method, shown, self._likes, ages)]
        if (sampled := self.own.sampled_items) is None:
            return keep(metrics.list_marks(lists, self._likes, CUT, marp=False))
        queries = sides.queries.join(self._wanted(sides.candidates, sampled), "id", "inner")
        queries = queries.withColumn(
            "wanted",
            F.filter("wanted", lambda i: ~F.coalesce(F.array_contains("exclude", i), F.lit(False))),
        )
        candidates = sides.candidates
        if method == "popularity":
            queries = queries.withColumn("dense", F.array(F.lit(1)).cast("array<float>"))
            candidates = candidates.withColumn("dense", F.array("prior").cast("array<float>"))
        scores = score_pairs(work, queries.repartition(work.partitions), candidates, sampled)
        return keep(metrics.sampled_marks(keep(scores), self._likes, CUT))

    def _job(self, method: str) -> CrossDomainJob:
        ratings = self.settings.ratings.model_copy(update={"fit": False})
        changes = {"method": method, "reasons": False, "ratings": ratings}
        return CrossDomainJob(
            self.fold.work, self.fold.data, self.settings.model_copy(update=changes)
        )

    def _sides(self, method: str, strength: float, findings: Findings | None) -> Sides:
        if method in OURS:
            job = self._job(method)
            model = job.fit()
            if findings is not None:
                findings.model = findings.model or model.summary
            return job.sides(model)
        rows, job = self._rows(method == "cd_svd"), self._job(self.settings.method)
        sides = baselines.list_sides(
            rows,
            baselines.liked(rows, self._like_from),
            self.settings.target,
            strength or None,
            self.settings.seed,
        )
        return Sides(job.asked(sides.queries), job.eligible(sides.candidates))

    def _rows(self, joined: bool) -> DataFrame:
        domains, target = self.fold.data.domains, self.settings.target
        return self.fold.work.reuse(
            "baseline rows", joined, lambda: baselines.stacked(domains, target, joined)
        )

    @cached_property
    def _like_from(self) -> dict[str, float]:
        matrix = self._job(self.settings.method).matrix()
        return dict(zip(matrix.items.names, matrix.layout.like_from.tolist(), strict=True))

    @cached_property
    def _likes(self) -> DataFrame:
        """The truth for lists: an item that the user rated low is no hit."""
        truth = self.fold.truth
        if "rating" in truth.columns:
            truth = truth.where(F.col("rating") >= self._like_from[self.settings.target])
        return truth.select(
            F.col("user_id").alias("query_id"), "item_id", F.lit(1.0).alias("count")
        )

    def _wanted(self, candidates: DataFrame, count: int) -> DataFrame:
        """`id, wanted`: each user's true items, and random candidates, the same for all methods."""

        def draw() -> DataFrame:
            items = keep(
                candidates.select(
                    F.col("id").alias("item_id"),
                    F.row_number().over(Window.orderBy("id")).alias("at"),
                )
            )
            true = self._likes.select("query_id", "item_id").distinct()
            draws = (
                true.select("query_id")
                .distinct()
                .withColumn("draw", F.explode(F.sequence(F.lit(1), F.lit(count))))
            )
            at = (
                F.pmod(
                    F.xxhash64(F.lit(self.settings.seed), "query_id", "draw"),
                    F.lit(max(items.count(), 1)),
                )
                + 1
            )
            drawn = (
                draws.withColumn("at", at).join(items, "at", "inner").select("query_id", "item_id")
            )
            return keep(
                true.union(drawn)
                .groupBy(F.col("query_id").alias("id"))
                .agg(F.collect_list("item_id").alias("wanted"))
            )

        return self.fold.work.reuse("sampled items", count, draw)

    def _ages(self, candidates: DataFrame) -> DataFrame:
        """Days since each candidate's `published`, or else since its first event."""
        data, items = self.fold.data, candidates.select(F.col("id").alias("item_id"))
        for frame, column in (
            (data.catalog, "published"),
            (data.domains[self.settings.target], "time"),
        ):
            if frame is not None and column in frame.columns:
                age = (epoch(self.settings.as_of) - F.unix_seconds(F.min(column))) / DAY
                return items.join(frame.groupBy("item_id").agg(age.alias("age")), "item_id", "left")
        return items.withColumn("age", F.lit(None).cast("double"))


def evaluate(
    tests: Iterable[Fold],
    settings: CrossDomainSettings,
    own: EvaluationSettings,
    task: str,
    protocol: str,
) -> Findings:
    findings = Findings(task, protocol, settings.method)
    wanted = dict.fromkeys([settings.method, *(own.methods or (*FOR_LISTS, *FOR_RATINGS))])
    marks: dict[str, list[DataFrame]] = defaultdict(list)
    tuning = None
    for number, fold in enumerate(tests):
        judge = Judge(fold, settings, own)
        tuning = tuning or _Tuning(judge)
        has_ratings = "rating" in fold.truth.columns
        if own.measure == "ratings" and not has_ratings:
            raise InputError(f"Ratings cannot be scored: '{settings.target}' has no rating column.")
        for method in wanted:
            with fold.work.stage(f"evaluating {method}, fold {number + 1}"):
                found = []
                if has_ratings and own.measure != "lists" and method in FOR_RATINGS:
                    found.append(judge.rating_marks(method, tuning.ridge(method)))
                if own.measure != "ratings" and method in FOR_LISTS:
                    found.append(
                        judge.list_marks(
                            method, tuning.confidence(method), None if number else findings
                        )
                    )
                marks[method] += [one.join(fold.segments, "unit", "inner") for one in found]
    findings.estimates = {
        method: metrics.estimate(reduce(DataFrame.unionByName, found))
        + findings.estimates.get(method, [])
        for method, found in marks.items()
        if found
    }
    return findings


def value_of(marks: DataFrame, metric: str) -> float:
    return next((one.value for one in metrics.estimate(marks) if one.metric == metric), 0.0)


@dataclass(frozen=True)
class _Tuning:
    """The ALS baselines' settings, chosen once on validation users from the first fold's data."""

    first: Judge

    def ridge(self, method: str) -> float:
        return self._best(
            method,
            baselines.RIDGES,
            lambda x: -value_of(self._judge.rating_marks(method, x), "RMSE"),
        )

    def confidence(self, method: str) -> float:
        return self._best(
            method,
            baselines.CONFIDENCES,
            lambda x: value_of(self._judge.list_marks(method, x), f"NDCG@{CUT}"),
        )

    def _best(
        self, method: str, choices: Sequence[float], quality: Callable[[float], float]
    ) -> float:
        if method not in ("sd_svd", "cd_svd"):
            return 0.0
        return self.first.fold.work.reuse(
            f"tuning {method}", choices, lambda: max(choices, key=quality)
        )

    @cached_property
    def _judge(self) -> Judge:
        first, settings = self.first, self.first.settings
        fold = folds.validation_fold(
            first.fold.work, first.fold.data, settings.target, first.own, settings.seed
        )
        return Judge(fold, settings, first.own.model_copy(update={"sampled_items": None}))
