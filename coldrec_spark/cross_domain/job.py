"""The cross-domain job, step by step. It takes DataFrames and returns DataFrames."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.cca import CCA
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.users import Layout
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.cross_domain import learning, predictions, scores, sides
from coldrec_spark.cross_domain.matrix import CrossDomainData, Items, Matrix, build_matrix
from coldrec_spark.cross_domain.model import CrossDomainModel
from coldrec_spark.cross_domain.scores import Joint, Scores
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.cross_domain.sides import Scorer
from coldrec_spark.engine.frames import from_columns, keep, share, totals
from coldrec_spark.engine.topk import top_k_join
from coldrec_spark.engine.work import Work
from coldrec_spark.ranking import rules
from coldrec_spark.ranking.lists import Sides, public_lists, with_origin

# With fewer of the shared users held out, fitting again with them would change too little.
REFIT_ABOVE = 0.05


@dataclass(frozen=True)
class CrossDomainJob:
    work: Work
    data: CrossDomainData
    settings: CrossDomainSettings

    def fit(self, predicts: bool = False) -> CrossDomainModel:
        """`predicts` asks for the rating model, unless the settings say otherwise."""
        settings, matrix = self.settings, self.matrix()
        if settings.method == "hybrid":
            found, fitted, blend, learned = self._fit_hybrid()
        else:
            found, learned = self._lcca(0.0, None), False
            fitted = scores.lcca_scores(found)
            blend = np.tile(np.eye(len(scores.CHANNELS))[0], (len(learning.USES), 1))
        predicts = predicts if settings.ratings.fit is None else settings.ratings.fit
        return CrossDomainModel(
            settings,
            matrix.items,
            matrix.layout,
            fitted,
            blend,
            learned,
            [correlations.tolist() for correlations in found.history],
            found.converged,
            self.fit_ratings() if predicts or self.data.predict is not None else None,
            self._popularity(),
        )

    def fit_ratings(self) -> RatingModel:
        key = (self.settings.lcca, self.settings.ratings)
        matrix = self.matrix()
        return self.work.reuse(
            "rating model", key, lambda: predictions.fit_ratings(matrix, self.settings)
        )

    def tables(self, model: CrossDomainModel) -> dict[str, DataFrame]:
        """The published tables, by name."""
        tables = {
            columns.USER_RECOMMENDATIONS: public_lists(self.recommend(model), "user_id"),
            columns.CANONICAL_CORRELATIONS: self._correlations(model),
        }
        if self.data.predict is not None:
            tables[columns.RATING_PREDICTIONS] = self.predict(model, self.data.predict)
        return tables

    def recommend(self, model: CrossDomainModel) -> DataFrame:
        """`query_id, rank, item_id, score, prior, origin, reasons`"""
        settings, both = self.settings, self.sides(model)
        with self.work.stage("top-k join"):
            explain = None
            if settings.explains:
                explain = partial(sides.explain, share(self.work.spark, self._scorer(model)))
            lists = top_k_join(
                self.work, both.queries, both.candidates, settings.k, settings.rules.cap, explain
            )
            return keep(with_origin(lists, columns.POPULAR, settings.explains))

    def predict(self, model: CrossDomainModel, pairs: DataFrame) -> DataFrame:
        if model.ratings is None:
            raise InputError("The model cannot predict ratings: fit it with ratings.fit: true.")
        matrix, places = self._today(model)
        with self.work.stage("predictions"):
            fitted = predictions.onto(model.ratings, places, matrix.layout.sources)
            return predictions.predict(self.work, matrix, fitted, pairs)

    def sides(self, model: CrossDomainModel) -> Sides:
        (matrix, places), scorer = self._today(model), self._scorer(model)
        users = matrix.blocks.emit(
            sides.user_vectors, sides.QUERIES, scorer, self.settings.explains
        )
        popularity = np.maximum(self._popularity(), np.append(model.popularity, 0)[places])
        vectors = sides.item_vectors(scorer, popularity[scorer.layout.sources :])
        items = from_columns(self.work.spark, vectors, sides.CANDIDATES)
        return Sides(self.asked(users), self.eligible(items))

    def asked(self, users: DataFrame) -> DataFrame:
        """The rows of the users who get a list, with their rules. An unknown user has no vector."""
        if self.data.users is not None:
            match = rules.rule_value(self.settings.rules.same)
            given = self.data.users.groupBy(F.col("user_id").alias("id")).agg(
                F.min(match).alias("match")
            )
            users = given.join(users, "id", "left").repartition(self.work.partitions)
            users = keep(users if self.settings.rules.same else users.drop("match"), eager=False)
            self.work.counts.update(
                totals(users, unknown_users=F.count_if(F.col("exclude").isNull()))
            )
        return rules.with_exclusions(users, self.data.rules, "user_id")

    def eligible(self, items: DataFrame) -> DataFrame:
        """The rows of the items that may be recommended. A catalog says which items exist."""
        own, known = self.settings.rules, items.columns[1:]
        items = items.select(F.col("id").alias("item_id"), F.struct(*known).alias("_vector"))
        if self.data.catalog is not None:
            items = self.data.catalog.join(items, "item_id", "left")
        items = rules.annotate(items, own, self.data.rules, self.settings.as_of).where("_eligible")
        items = items.select(
            F.col("item_id").alias("id"), "_vector.*", *rules.candidate_columns(own)
        )
        items = keep(items.fillna({"prior": 0.0}), eager=False)
        self.work.counts.update(totals(items, eligible_candidates=F.count("*")))
        return items

    def matrix(self, fitted: tuple[Items, Layout] | None = None) -> Matrix:
        key = self.settings.ratings.like_from
        return self.work.reuse(
            "row blocks", key, lambda: build_matrix(self.work, self.data, self.settings, fitted)
        )

    def _fit_hybrid(self) -> tuple[CCA, Scores, Array, bool]:
        settings, matrix = self.settings, self.matrix()
        held_out = learning.held_out_share(matrix.shared_users) if settings.hybrid.learn else 0.0
        found, joint = self._lcca(held_out, None), self._joint(held_out, None)
        with self.work.stage("weights"):
            blend, learned = learning.learn_blend(
                joint.added_to(scores.lcca_scores(found)),
                learning.collect_sample(matrix, held_out),
                matrix.layout,
                held_out > 0,
                settings.engine.kernel,
                settings.seed,
            )
        if settings.hybrid.learn and not learned:
            self.work.warn(
                "There are too few shared users to learn weights from: using safe weights. "
                f"Learning needs {learning.MIN_SHARED_USERS} or more."
            )
        if held_out > REFIT_ABOVE:
            found, joint = self._lcca(0.0, found), self._joint(0.0, joint)
        return found, joint.added_to(scores.lcca_scores(found)), blend, learned

    def _lcca(self, held_out: float, start: CCA | None) -> CCA:
        key = (self.settings.lcca, self.settings.ratings.like_from, held_out)
        fit = partial(scores.fit_lcca, self.work, self.matrix(), self.settings, held_out, start)
        return self.work.reuse("LCCA", key, fit)

    def _joint(self, held_out: float, start: Joint | None) -> Joint:
        key = (self.settings.hybrid, self.settings.ratings.like_from, held_out)
        fit = partial(scores.fit_joint, self.work, self.matrix(), self.settings, held_out, start)
        return self.work.reuse("joint SVD", key, fit)

    def _popularity(self) -> Array:
        matrix = self.matrix()
        return self.work.reuse("popularity", (), lambda: scores.degrees(matrix, matrix.layout, 0.0))

    def _today(self, model: CrossDomainModel) -> tuple[Matrix, Array]:
        """Today's rows, and where each of their columns stands in the model, or -1."""
        matrix = self.matrix((model.items, model.layout))
        return matrix, matrix.items.columns_in(model.items)

    def _scorer(self, model: CrossDomainModel) -> Scorer:
        today, places = self._today(model)
        fitted = model.scores.onto(places, today.layout.sources, model.layout.sources)
        return Scorer(today.items, today.layout, fitted, model.blend, places >= 0)

    def _correlations(self, model: CrossDomainModel) -> DataFrame:
        """`pass_number, component, correlation, is_final, converged`"""
        rows = [
            (number, component, correlation, number == len(model.history), model.converged)
            for number, correlations in enumerate(model.history, 1)
            for component, correlation in enumerate(correlations, 1)
        ]
        names = ("pass_number", "component", "correlation", "is_final", "converged")
        values = {name: [row[at] for row in rows] for at, name in enumerate(names)}
        schema = (
            "pass_number int, component int, correlation double, "
            "is_final boolean, converged boolean"
        )
        return from_columns(self.work.spark, values, schema)
