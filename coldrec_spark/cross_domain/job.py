"""The cross-domain job, as the commands see it. `methods.py` holds its fitting steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark.core import columns
from coldrec_spark.core.cross_domain import reasons
from coldrec_spark.core.cross_domain.encoder import CANDIDATES, QUERIES, UserEncoder
from coldrec_spark.core.cross_domain.model import JOB, CrossDomainModel
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.kernels.operands import Hits
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.users import Users
from coldrec_spark.core.kernels.vectors import Vectors
from coldrec_spark.core.snapshot import CANDIDATE
from coldrec_spark.core.stored import Stored
from coldrec_spark.cross_domain import predictions, ranking
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.cross_domain.matrix import Matrix, MatrixSettings, build_matrix, check_size
from coldrec_spark.cross_domain.methods import METHODS
from coldrec_spark.engine.broadcast import Broadcast, broadcast
from coldrec_spark.engine.frames import Columns, from_columns
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.features.job import Results
from coldrec_spark.features.lists import JoinInputs, public_lists, ranked
from coldrec_spark.features.snapshot import Snapshot
from coldrec_spark.features.stored import from_frame


@dataclass(frozen=True)
class CrossDomainJob:
    engine: Engine
    data: CrossDomainData
    settings: CrossDomainSettings

    @cached_property
    def matrix(self) -> Matrix:
        return self._matrix(None)

    def fit(self, predicts: bool = False) -> CrossDomainModel:
        """`predicts` asks for the rating model, unless the settings say otherwise."""
        settings, matrix = self.settings, self.matrix
        check_size(matrix, settings)
        found, scores, learned = METHODS[settings.method](matrix, settings)
        predicts = predicts if settings.ratings.fit is None else settings.ratings.fit
        return CrossDomainModel(
            settings,
            matrix.items,
            matrix.layout,
            scores,
            learned.weights,
            learned.from_data,
            [correlations.tolist() for correlations in found.history],
            found.converged,
            self.fit_ratings() if predicts or self.data.predict is not None else None,
            matrix.likes,
        )

    def fit_ratings(self) -> RatingModel:
        settings = self.settings
        return predictions.fit_ratings(
            self.matrix, settings.lcca, settings.ratings.item_ridge, settings.seed
        )

    @staticmethod
    def load(rows: DataFrame) -> CrossDomainModel:
        return CrossDomainModel.of(from_frame(rows, JOB))

    def results(self, model: CrossDomainModel) -> Results:
        matrix = self._today(model)
        both, encoder = self.vectors(model, matrix)
        tables = {
            columns.USER_RECOMMENDATIONS: public_lists(self.lists(both, encoder), "user_id"),
            columns.CANONICAL_CORRELATIONS: self._correlations(model),
        }
        if self.data.predict is not None:
            tables[columns.RATING_PREDICTIONS] = self.predict(model, self.data.predict, matrix)
        return Results(tables, both.candidates.count(), _snapshot(matrix, both.candidates))

    def recommend(self, model: CrossDomainModel) -> DataFrame:
        """`query_id, rank, item_id, score, prior, origin, reasons`"""
        return self.lists(*self.vectors(model, self._today(model)))

    def predict(
        self, model: CrossDomainModel, pairs: DataFrame, matrix: Matrix | None = None
    ) -> DataFrame:
        matrix = matrix or self._today(model)
        fitted = model.ratings_onto(matrix.items.columns_in(model.items), matrix.layout.sources)
        return predictions.predict(matrix, fitted, pairs).frame

    def vectors(self, model: CrossDomainModel, matrix: Matrix) -> tuple[JoinInputs, UserEncoder]:
        encoder = UserEncoder.of(
            model, matrix.items, matrix.layout, matrix.likes, self.settings.popularity
        )
        users = matrix.blocks.emit(_encoded, QUERIES, encoder, self.settings.explains)
        items = from_columns(self.engine.spark, encoder.items(), CANDIDATES)
        both = self.with_rules(users, items)
        if matrix.left_out and self.data.catalog is not None:
            both = replace(
                both,
                queries=ranking.without_owned(both.queries, self.data, items, self.settings.target),
            )
        return both, encoder

    def with_rules(self, users: DataFrame, items: DataFrame) -> JoinInputs:
        rules = self.settings.rules
        return JoinInputs(
            ranking.asked(self.engine, users, self.data, rules.same).frame,
            ranking.eligible(items, self.data, rules, self.settings.as_of).frame,
        )

    def lists(self, both: JoinInputs, encoder: UserEncoder | None = None) -> DataFrame:
        settings, explain = self.settings, None
        if settings.explains and encoder:
            explain = partial(_explained, broadcast(self.engine.spark, reasons.Explainer(encoder)))
        return ranked(self.engine, both, settings.k, settings.rules.cap, columns.POPULAR, explain)

    def _matrix(self, model: CrossDomainModel | None) -> Matrix:
        return build_matrix(self.engine, self.data, MatrixSettings.of(self.settings), model)

    def _today(self, model: CrossDomainModel) -> Matrix:
        """Today's rows, with the model's items among their columns. A fit has built them."""
        built = vars(self).get("matrix")
        return built if built and built.items is model.items else self._matrix(model)

    def _correlations(self, model: CrossDomainModel) -> DataFrame:
        rows = [
            (number, component, correlation, number == len(model.history), model.converged)
            for number, correlations in enumerate(model.history, 1)
            for component, correlation in enumerate(correlations, 1)
        ]
        values = {name: [row[at] for row in rows] for at, name in enumerate(_CORRELATIONS)}
        schema = ", ".join(f"{name} {kind}" for name, kind in _CORRELATIONS.items())
        return from_columns(self.engine.spark, values, schema)


_CORRELATIONS = {
    "pass_number": "int",
    "component": "int",
    "correlation": "double",
    "is_final": "boolean",
    "converged": "boolean",
}


def _snapshot(matrix: Matrix, candidates: DataFrame) -> Snapshot:
    """The model has the candidates' vectors, so only their places and rules are kept."""
    arrays = {f"ids_{at}": np.array(ids, object) for at, ids in enumerate(matrix.items.ids)}
    parts = {CANDIDATE: candidates.drop("indices", "values", "dense")}
    return Snapshot(Stored({}, {**arrays, "likes": matrix.likes}), parts)


def _encoded(block: Users, encoder: UserEncoder, explains: bool) -> Columns:
    return encoder.users(block, explains)


def _explained(
    sent: Broadcast[reasons.Explainer], batch: pa.Table, users: Vectors, block: Block, hits: Hits
) -> pa.Array:
    return sent.value(batch, users, block, hits)
