"""Evaluate the cross-domain job and its baselines, fold by fold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.cross_domain import predictions
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage, watching
from coldrec_spark.engine.topk import score_pairs
from coldrec_spark.evaluation import baselines, folds, metrics
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.folds import Fold
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.evaluation.settings import EvaluationSettings

OURS = ("hybrid", "lcca")
FOR_RATINGS = (*OURS, "mean", "item_means", "sd_svd", "cd_svd")
FOR_LISTS = (*OURS, "popularity", "sd_svd", "cd_svd")
CUT = 10


@dataclass(frozen=True)
class Judge:
    """Gives any method its marks on one fold. `strength` is a baseline's tuned setting."""

    engine: Engine
    fold: Fold
    settings: CrossDomainSettings
    protocol: EvaluationSettings

    def rating_marks(self, method: str, strength: float = 0.0) -> DataFrame:
        pairs = self.fold.truth.select(*folds.PAIR).distinct()
        if method in OURS:
            job = self._job(method)
            predicted = predictions.predict(job.matrix, job.fit_ratings(), pairs).frame
        elif method in ("mean", "item_means"):
            predicted = baselines.predict_means(self._rows(False), pairs, method == "item_means")
        else:
            biased = stage("baseline biases")(baselines.BiasedALS)
            als = biased(self._rows(method == "cd_svd"), self.settings.target)
            predicted = als.predict(pairs, strength, self.settings.seed)
        return keep(metrics.rating_marks(predicted, self.fold.truth))

    def list_marks(
        self, method: str, strength: float = 0.0, findings: Findings | None = None
    ) -> DataFrame:
        job = self._job(method if method in OURS else self.settings.method)
        if method in OURS:
            model = job.fit()
            both, _ = job.vectors(model, job.matrix)
            if findings is not None:
                findings.model = findings.model or model.summary
        else:
            rows, target = self._rows(method == "cd_svd"), self.settings.target
            likes = baselines.liked(rows, self._like_from)
            made = baselines.list_vectors(rows, likes, target, strength or None, self.settings.seed)
            both = job.with_rules(made.queries, made.candidates)
        both = replace(both, queries=keep(both.queries))
        lists = job.lists(both)
        if findings is not None:
            shown, ages = lists.where(F.col("rank") <= self.settings.k), self._ages(both.candidates)
            findings.estimates[method] = [findings.describe_lists(method, shown, self._likes, ages)]
        if (sampled := self.protocol.sampled_items) is None:
            return keep(metrics.list_marks(lists, self._likes, CUT, marp=False))
        wanted = _wanted(both.candidates, self._likes, sampled, self.settings.seed)
        queries, candidates = both.queries.join(wanted, "id", "inner"), both.candidates
        queries = queries.withColumn(
            "wanted",
            F.filter("wanted", lambda i: ~F.coalesce(F.array_contains("exclude", i), F.lit(False))),
        )
        if method == "popularity":
            queries = queries.withColumn("dense", F.array(F.lit(1)).cast("array<float>"))
            candidates = candidates.withColumn("dense", F.array("prior").cast("array<float>"))
        queries = queries.repartition(self.engine.partitions)
        scores = score_pairs(self.engine, queries, candidates, sampled)
        return keep(metrics.sampled_marks(keep(scores), self._likes, CUT))

    def quality(self, method: str, metric: str, strength: float = 0.0) -> float:
        """The larger, the better."""
        marks = (self.rating_marks if metric == "RMSE" else self.list_marks)(method, strength)
        value = next((one.value for one in metrics.estimate(marks) if one.metric == metric), 0.0)
        return -value if metric == "RMSE" else value

    def _job(self, method: str) -> CrossDomainJob:
        ratings = self.settings.ratings.model_copy(update={"fit": False})
        changes = {"method": method, "reasons": False, "ratings": ratings}
        settings = self.settings.model_copy(update={**changes, "k": max(self.settings.k, CUT) + 1})
        return CrossDomainJob(self.engine, self.fold.data, settings)

    def _rows(self, joined: bool) -> DataFrame:
        return baselines.stacked(self.fold.data.domains, self.settings.target, joined)

    @cached_property
    def _like_from(self) -> dict[str, float]:
        matrix = self._job(self.settings.method).matrix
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


def _wanted(candidates: DataFrame, likes: DataFrame, count: int, seed: int) -> DataFrame:
    """`id, wanted`: each user's true items, and random candidates, the same for all methods."""
    place = F.row_number().over(Window.orderBy("id"))
    items = keep(candidates.select(F.col("id").alias("item_id"), place.alias("at")))
    true = likes.select("query_id", "item_id").distinct()
    draws = true.select("query_id").distinct()
    draws = draws.withColumn("draw", F.explode(F.sequence(F.lit(1), F.lit(count))))
    at = F.pmod(F.xxhash64(F.lit(seed), "query_id", "draw"), F.lit(max(items.count(), 1))) + 1
    drawn = draws.withColumn("at", at).join(items, "at", "inner").select("query_id", "item_id")
    by_user = true.union(drawn).groupBy(F.col("query_id").alias("id"))
    return by_user.agg(F.collect_list("item_id").alias("wanted"))


def evaluate(judges: Iterable[Judge], task: str, protocol: str) -> Findings:
    """One judge for each fold."""
    marks: dict[str, list[DataFrame]] = defaultdict(list)
    for number, judge in enumerate(judges):
        settings, asked, fold = judge.settings, judge.protocol, judge.fold
        if not number:
            findings, strength = Findings(task, protocol, settings.method), _Strengths(judge)
        has_ratings = "rating" in fold.truth.columns
        if asked.measure == "ratings" and not has_ratings:
            raise InputError(f"Ratings cannot be scored: '{settings.target}' has no rating column.")
        with watching(Reuse()):
            for method in dict.fromkeys(
                [settings.method, *(asked.methods or (*FOR_LISTS, *FOR_RATINGS))]
            ):
                found = []
                if has_ratings and asked.measure != "lists" and method in FOR_RATINGS:
                    found.append(judge.rating_marks(method, strength(method, "RMSE")))
                if asked.measure != "ratings" and method in FOR_LISTS:
                    confidence = strength(method, f"NDCG@{CUT}")
                    found.append(judge.list_marks(method, confidence, None if number else findings))
                marks[method] += [one.join(fold.segments, "unit", "inner") for one in found]
    findings.estimates = {
        method: metrics.estimate(reduce(lambda a, b: a.unionByName(b), found))
        + findings.estimates.get(method, [])
        for method, found in marks.items()
        if found
    }
    return findings


@dataclass(frozen=True)
class _Strengths:
    """The ALS baselines' ridge or confidence, chosen once on the first fold's validation users."""

    first: Judge
    _chosen: dict[tuple[str, str], float] = field(default_factory=dict)

    def __call__(self, method: str, metric: str) -> float:
        if method in ("sd_svd", "cd_svd") and (method, metric) not in self._chosen:
            choices = baselines.RIDGES if metric == "RMSE" else baselines.CONFIDENCES
            quality = partial(self._judge.quality, method, metric)
            self._chosen[method, metric] = max(choices, key=quality)
        return self._chosen.get((method, metric), 0.0)

    @cached_property
    def _judge(self) -> Judge:
        first, settings = self.first, self.first.settings
        fold = folds.validation_fold(
            first.fold.data, settings.target, first.protocol, settings.seed
        )
        return replace(
            first, fold=fold, protocol=first.protocol.model_copy(update={"sampled_items": None})
        )
