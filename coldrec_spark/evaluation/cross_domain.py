"""Evaluate the cross-domain job and its baselines, on one fold or one replayed day."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.cross_domain.model import CrossDomainModel
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.settings import DAY, day_number, epoch
from coldrec_spark.cross_domain import predictions
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.cross_domain.methods import METHODS
from coldrec_spark.engine.frames import keep, together
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage, watching
from coldrec_spark.engine.topk import score_pairs
from coldrec_spark.evaluation import baselines, folds, metrics, simple
from coldrec_spark.evaluation.folds import Fold
from coldrec_spark.evaluation.metrics import CUT
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.evaluation.rounds import Round, at_popularities, by_method
from coldrec_spark.evaluation.settings import EvaluationSettings
from coldrec_spark.features.lists import JoinInputs

BY_ALS = ("sd_svd", "cd_svd")
FOR_RATINGS = (*METHODS, "mean", "item_means", *BY_ALS)
FOR_LISTS = (*METHODS, "popularity", "trending", "cooccurrence", "average_list", *BY_ALS)
NDCG = f"NDCG@{CUT}"
Strength = Callable[[str, str], float]


@dataclass(frozen=True)
class Judge:
    """Gives any method its marks on one fold. `strength` is an ALS baseline's tuned setting."""

    engine: Engine
    fold: Fold
    settings: CrossDomainSettings
    asked: EvaluationSettings

    def play(self, strength: Strength) -> Round:
        ours, asked, has_ratings = (
            self.settings.method,
            self.asked,
            "rating" in self.fold.truth.columns,
        )
        if asked.measure == "ratings" and not has_ratings:
            raise InputError(
                f"Ratings cannot be scored: '{self.settings.target}' has no rating column."
            )
        named: tuple[str, ...] = asked.methods or FOR_LISTS + FOR_RATINGS
        wanted = list(dict.fromkeys([str(ours), *named]))
        if "time" not in self.fold.data.domains[self.settings.target].columns:
            wanted = [name for name in wanted if name != "trending"]
        marks, lists, summary, ages = [], None, {}, self.fold.truth
        if has_ratings and asked.measure != "lists":
            predicted = {
                n: self._predictions(n, strength(n, "RMSE")) for n in wanted if n in FOR_RATINGS
            }
            marks.append(metrics.rating_marks(by_method(predicted), self.fold.truth))
        if asked.measure != "ratings":
            job = self._job(ours)
            inputs = {n: self._vectors(n, strength(n, NDCG)) for n in wanted if n in FOR_LISTS}
            found = {name: job.lists(both) for name, both in inputs.items()}
            if not (asked.methods or asked.sampled_items):
                found |= at_popularities(
                    self.settings.popularity,
                    lambda to: self._job(ours, popularity=to).recommend(self._model),
                )
            lists, summary, ages = (
                by_method(found),
                self._model.summary,
                self._ages(inputs[ours].candidates),
            )
            marks.append(self._list_marks(inputs, lists))
        segmented = metrics.also_by_segment(together(*marks), self.fold.segments)
        return Round(segmented, lists, self._likes, ages, summary)

    def quality(self, method: str, metric: str, strength: float = 0.0) -> float:
        """The larger, the better. Lists are ranked against all items."""
        if metric == "RMSE":
            marks = metrics.rating_marks(
                by_method({method: self._predictions(method, strength)}), self.fold.truth
            )
        else:
            lists = self._job(self.settings.method).lists(self._vectors(method, strength))
            marks = metrics.list_marks(by_method({method: lists}), self._likes, CUT)
        found = metrics.estimates(marks).get(method, ())
        value = next((one.value for one in found if one.metric == metric), 0.0)
        return -value if metric == "RMSE" else value

    def _predictions(self, method: str, ridge: float) -> DataFrame:
        pairs = self.fold.truth.select(*folds.PAIR).distinct()
        if method in METHODS:
            job = self._job(method)
            return predictions.predict(job.matrix, job.fit_ratings(), pairs).frame
        if method not in BY_ALS:
            return baselines.predict_means(self._rows(False), pairs, method == "item_means")
        biased = stage("baseline biases")(baselines.BiasedALS)
        als = biased(self._rows(method == "cd_svd"), self.settings.target)
        return als.predict(pairs, ridge, self.settings.seed)

    def _vectors(self, method: str, confidence: float) -> JoinInputs:
        settings, target = self.settings, self.settings.target
        if method == settings.method:
            return self._ours
        job = self._job(method if method in METHODS else settings.method)
        if method in METHODS:
            return job.vectors(job.fit(), job.matrix)[0]
        both, rows = simple.bare(self._ours), self._rows(method in ("cd_svd", "cooccurrence"))
        likes = baselines.liked(rows, self._like_from)
        users = simple.users_of(likes.where(F.col("domain") == target))
        if method == "trending":
            users = simple.users_of(self.fold.data.domains[target], day_number(settings.as_of))
        elif method == "average_list":
            users = simple.average_of(job.lists(self._ours))
        if method == "cooccurrence":
            return baselines.co_used(simple.one_list(both, users), likes, target, settings.seed)
        if method in BY_ALS:
            return baselines.factorised(
                simple.one_list(both, users), likes, target, confidence, settings.seed
            )
        return simple.one_list(both, users)

    def _list_marks(self, inputs: dict[str, JoinInputs], lists: DataFrame) -> DataFrame:
        if (sampled := self.asked.sampled_items) is None:
            return metrics.list_marks(lists, self._likes, CUT)
        wanted, scores = (
            keep(_wanted(self._ours.candidates, self._likes, sampled, self.settings.seed)),
            {},
        )
        is_new = F.filter(
            "wanted", lambda i: ~F.coalesce(F.array_contains("exclude", i), F.lit(False))
        )
        for method, both in inputs.items():
            queries = both.queries.join(wanted, "id", "inner").withColumn("wanted", is_new)
            candidates = both.candidates
            if not {"dense", "indices"} & {*candidates.columns}:
                queries = queries.withColumn("dense", F.array(F.lit(1)).cast("array<float>"))
                candidates = candidates.withColumn("dense", F.array("prior").cast("array<float>"))
            queries = queries.repartition(self.engine.partitions)
            scores[method] = score_pairs(self.engine, queries, candidates, sampled)
        return metrics.sampled_marks(by_method(scores), self._likes, CUT)

    def _job(self, method: str, **changes: object) -> CrossDomainJob:
        """Lists go one row deeper than any metric looks, and need no reasons."""
        ratings, depth = (
            self.settings.ratings.model_copy(update={"fit": False}),
            max(self.settings.k, CUT) + 1,
        )
        changes |= {"method": method, "reasons": False, "ratings": ratings, "k": depth}
        job = CrossDomainJob(self.engine, self.fold.data, self.settings.model_copy(update=changes))
        _ = job.matrix  # as after a fit
        return job

    def _rows(self, joined: bool) -> DataFrame:
        return baselines.stacked(self.fold.data.domains, self.settings.target, joined)

    @cached_property
    def _model(self) -> CrossDomainModel:
        return self._job(self.settings.method).fit()

    @cached_property
    def _ours(self) -> JoinInputs:
        job = self._job(self.settings.method)
        both, _ = job.vectors(self._model, job.matrix)
        return replace(both, queries=keep(both.queries))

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


def play(judges: Iterable[Judge]) -> Iterator[Round]:
    strengths = None
    for judge in judges:
        strengths = strengths or _Strengths(judge)
        with watching(Reuse()):
            played = judge.play(strengths)
        yield played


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


@dataclass(frozen=True)
class _Strengths:
    """The ALS baselines' ridge or confidence, chosen once on the first fold's validation users."""

    first: Judge
    _chosen: dict[tuple[str, str], float] = field(default_factory=dict)

    def __call__(self, method: str, metric: str) -> float:
        if method in BY_ALS and (method, metric) not in self._chosen:
            choices, judge = (
                baselines.RIDGES if metric == "RMSE" else baselines.CONFIDENCES,
                self._judge,
            )
            best = max(choices, key=partial(judge.quality, method, metric)) if judge else choices[0]
            self._chosen[method, metric] = best
        return self._chosen.get((method, metric), 0.0)

    @cached_property
    def _judge(self) -> Judge | None:
        first, settings = self.first, self.first.settings
        fold = folds.validation_fold(first.fold.data, settings.target, first.asked, settings.seed)
        return replace(first, fold=fold) if fold else None
