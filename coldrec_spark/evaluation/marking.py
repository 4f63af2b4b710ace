"""Mark every method on one split."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import seeded_hash
from coldrec_spark.errors import InputError
from coldrec_spark.evaluation import als, metrics
from coldrec_spark.evaluation.baselines import BY_ALS
from coldrec_spark.evaluation.findings import FIRST_TIME, NO_EVENTS, POPULARITY
from coldrec_spark.evaluation.metrics import CUT
from coldrec_spark.evaluation.ranking import Ranking
from coldrec_spark.evaluation.rivals import OWN_METHODS, Rivals
from coldrec_spark.kernels.arrays import entry_rows, flatten, lookup, numbers, single
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline.personal import job as personal
from coldrec_spark.progress import stage
from coldrec_spark.settings.evaluation import EvaluationSettings

SIMPLE = ("trending", "mix", "cooccurrence", "popularity", "cosine", "average_list")
FOR_RATINGS = ("mean", "item_means", *BY_ALS)
POPULARITIES = (0.0, 0.25, 0.5, 0.75, 1.0)
PROFILES = {0: "0", 2: "1-2", 5: "3-5", 10: "6-10", 20: "11-20", np.inf: "21+"}
HISTORIES = {0: "0 items", 9: "1-9 items", np.inf: "10+ items"}
EVENTS = {0: NO_EVENTS, 9: "1-9 events", np.inf: "10+ events"}

Strength = Callable[[str, str], float]
"""An ALS baseline's ridge or confidence, by its name and the metric."""


@dataclass
class Marked:
    """The marks and the lists of each method."""

    marks: dict[str, pd.DataFrame] = field(default_factory=dict)
    lists: dict[str, pd.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Marker:
    rivals: Rivals
    asked: EvaluationSettings

    @property
    def headline(self) -> str:
        settings = self.rivals.job.settings
        if settings.JOB == "items":
            return metrics.GRADED if self.rivals.split.is_replay else "MARp"
        return "RMSE" if self._measure == "ratings" else f"NDCG@{self._cut}"

    @cached_property
    def likes(self) -> pd.DataFrame:
        return self.rivals.split.truth.query("count > 0")

    @cached_property
    def segments(self) -> pd.Series:
        """Each user's segment goes by the items that they have in the candidates' domain."""
        rows, (offsets, ids) = self.rivals.ours.rows, flatten(self.rivals.ours.rows["items"])
        own = np.bincount(
            entry_rows(offsets), ~np.asarray(pc.starts_with(ids, APART)), rows.num_rows
        )
        named = _named(
            own, PROFILES if self.rivals.job.settings.JOB == "cross_domain" else HISTORIES
        )
        is_first_time = np.asarray(rows["items"].is_null()) & self.rivals.split.is_replay
        return pd.Series(np.where(is_first_time, FIRST_TIME, named), rows["id"].to_pylist())

    @cached_property
    def candidates(self) -> pd.Series:
        """The segment of each, by its own events."""
        return pd.Series(
            _named(np.nan_to_num(numbers(self.rivals.usage["people"])), EVENTS),
            self.rivals.items["item_id"].to_pylist(),
        )

    def marked(self, strength: Strength) -> Marked:
        rivals, asked, settings, found = self.rivals, self.asked, self.rivals.job.settings, Marked()
        usual = {
            "items": () if rivals.split.is_replay else ("newest", "random", *OWN_METHODS["items"]),
            "personal": ("newest",),
        }
        named: tuple[str, ...] = asked.methods or (
            *SIMPLE,
            *usual.get(settings.JOB, (*OWN_METHODS[settings.JOB], *FOR_RATINGS)),
        )
        for name in dict.fromkeys([settings.method, *named]):
            parts = []
            if self._measure != "lists" and name in (*OWN_METHODS[settings.JOB], *FOR_RATINGS):
                parts.append(self.of_ratings(name, strength(name, "RMSE")))
            if (
                self._measure != "ratings"
                and len(self.likes)
                and (ranking := rivals.rival(name, strength(name, self.headline)))
            ):
                with stage("marking"):
                    parts.append(self.of_lists(ranking))
                    found.lists[name] = ranking.lists
            if parts:
                found.marks[name] = pd.concat(parts)
        leans = (
            found.lists
            and settings.method in ("hybrid", "lcca")
            and not (asked.methods or asked.sampled_items)
        )
        for value in {*POPULARITIES} - {settings.popularity} if leans else ():
            with stage("marking"):
                name, ranking = f"{POPULARITY}{value:g}", rivals.leaning(value)
                found.marks[name], found.lists[name] = self.of_lists(ranking), ranking.lists
        return found

    def quality(self, name: str, metric: str, strength: float = 0.0) -> float:
        """The larger, the better."""
        ranking = None if metric == "RMSE" else self.rivals.rival(name, strength)
        marks = self.of_lists(ranking) if ranking else self.of_ratings(name, strength)
        value = next(
            (
                estimate.value
                for estimate in metrics.estimates(marks)
                if (estimate.metric, estimate.segment) == (metric, "all")
            ),
            0.0,
        )
        return -value if metric == "RMSE" else value

    def of_lists(self, ranking: Ranking) -> pd.DataFrame:
        job = self.rivals.job.settings.JOB
        if job == "cross_domain" and self.asked.sampled_items:
            return self._by_segment(
                metrics.sampled_marks(self._among_random(ranking, self.asked.sampled_items))
            )
        truth = metrics.placed(
            ranking.lists, self.likes, self.rivals.split.is_replay or job == "personal"
        )
        marks = self._by_segment(metrics.list_marks(truth, self._cut, [self.headline]))
        return pd.concat(
            [marks, metrics.captured_marks(truth, self.candidates, min(self._cut, CUT))]
        )

    def of_ratings(self, name: str, ridge: float) -> pd.DataFrame:
        job: Any = self.rivals.job
        if (truth := self.rivals.split.truth.dropna(subset="rating")).empty:
            raise InputError(
                f"Ratings cannot be scored: '{job.settings.target}' has no rating column."
            )
        if name in FOR_RATINGS:
            return self._by_segment(
                metrics.rating_marks(
                    truth, als.predictions(self.rivals.split.counted, name, ridge, truth)
                )
            )
        rows = self.rivals.ours.rows
        (users, items) = (pa.array(truth[name], pa.string()) for name in metrics.PAIR)
        model = self.rivals.with_ratings
        return self._by_segment(
            metrics.rating_marks(
                truth, model.predict(rows, lookup(users, single(rows["id"])), items)
            )
        )

    def of_audiences(self) -> Marked:
        """Here a new item is the query. Bound: evaluation.max_queries items, with their users."""
        job, counted, found = self.rivals.job, self.rivals.split.counted, Marked()
        wanted, truth = job.settings.audiences, self.rivals.split.whole.where("count > 0")
        lists = personal.audiences(counted, self.rivals.fitted).select("item_id", "user_id", "rank")
        chosen = (
            lists.where("rank = 1")
            .orderBy(seeded_hash(job.settings.seed, "item_id"))
            .limit(self.asked.max_queries)
        )
        lists, truth = (
            rows.join(chosen, "item_id", "left_semi")
            for rows in (lists, truth.select("item_id", "query_id", "count"))
        )
        ours = lists.toDF(*metrics.PAIR, "rank").toArrow().to_pandas()
        true = truth.toDF(*metrics.PAIR, "count").toArrow().to_pandas()
        active = (
            personal.queries(counted, self.rivals.fitted)
            .rows.orderBy(F.array_size("items").desc(), "id")
            .limit(wanted.k)
            .select(F.col("id").alias("item_id"))
            .toArrow()
            .to_pandas()
        )
        same = (
            ours[["query_id"]]
            .drop_duplicates()
            .merge(active.assign(rank=active.index + 1), "cross")
        )
        for name, own in ((job.settings.method, ours), ("most_active", same)) if len(true) else ():
            found.marks[name] = metrics.list_marks(metrics.placed(own, true, True), wanted.k)
        return found

    @property
    def _measure(self) -> str:
        job = self.rivals.job
        if job.settings.JOB != "cross_domain":
            return "lists"
        return (
            "lists"
            if self.asked.measure == "both" and self.rivals.split.truth["rating"].isna().all()
            else self.asked.measure
        )

    @property
    def _cut(self) -> int:
        settings = self.rivals.job.settings
        return CUT if settings.JOB == "cross_domain" else int(settings.k)

    def _by_segment(self, marks: pd.DataFrame) -> pd.DataFrame:
        """A run has no list for a first-time visitor, so they stand apart from all others."""
        if self.rivals.job.settings.JOB == "items":
            return marks
        own = marks["unit"].map(self.segments)
        return pd.concat([marks[own != FIRST_TIME], marks.assign(segment=own)])

    def _among_random(self, ranking: Ranking, count: int) -> pd.DataFrame:
        """The likes, each placed among the user's draws, which are the same for all methods."""
        rows, size, truth = ranking.rows, len(ranking.block), self.likes
        user, item = (
            lookup(pa.array(truth[name], pa.string()), single(ids))
            for name, ids in zip(metrics.PAIR, (rows["id"], ranking.block.index.ids), strict=True)
        )
        drawn = np.random.default_rng(ranking.model.settings.seed).integers(
            size, size=(rows.num_rows, count)
        )
        cells = np.arange(rows.num_rows)[:, None] * size + drawn
        had = ranking.block.queries(rows, ranking.block.vectors).excluded.tocoo()
        others = ranking.scores(cells.ravel() // size, drawn.ravel()).reshape(drawn.shape)
        others[
            np.isin(
                cells,
                np.append(
                    had.row.astype(int) * size + had.col,
                    (user.astype(int) * size + item)[item >= 0],
                ),
            )
        ] = -np.inf
        above = [
            (others[row] >= score).sum()
            for row, score in zip(user, ranking.scores(user, np.maximum(item, 0)), strict=True)
        ]
        return truth.assign(place=np.where(item >= 0, np.add(above, 1), np.inf))


def _named(counts: np.ndarray, names: dict[Any, str]) -> np.ndarray:
    return np.array(list(names.values()))[np.searchsorted(list(names), counts)]
