"""The personal job on Spark.

A fit learns the idf, the clock and the weights. Everything that comes from events is counted anew
by each run, so that `mode: score` sees today's first events on today's new items.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.frames import keep, map_batches
from coldrec_spark.kernels.vectors import single
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid import Weights
from coldrec_spark.model.lists import Model, Request
from coldrec_spark.model.personal.hybrid import PersonalHybrid, describing, term_rows
from coldrec_spark.model.personal.shelves import SHELVES, shelves_of
from coldrec_spark.pipeline import tf_idf
from coldrec_spark.pipeline.content_job import ContentJob
from coldrec_spark.pipeline.job import Batch, Fitted
from coldrec_spark.pipeline.personal.audiences import audiences_of
from coldrec_spark.pipeline.stop_words import stop_words
from coldrec_spark.progress import count, warn
from coldrec_spark.settings.personal import PersonalSettings


@dataclass(frozen=True, eq=False)
class PersonalJob(ContentJob[PersonalSettings]):
    def fit(self) -> Fitted:
        if self.settings.method == "trending":
            return Fitted(self.fit_trending())
        return Fitted(
            self.fit_hybrid(
                PersonalHybrid, describing(self.settings), Weights(), of_users=self.user_fields[0]
            )
        )

    def refresh(self, saved: Fitted) -> Fitted:
        fitted = super().refresh(saved)
        if isinstance(model := fitted.model, PersonalHybrid):
            model = replace(model, of_users=self.user_fields[0])
        return replace(fitted, model=model)

    @staticmethod
    def tables_of(
        model: Model, rows: pa.Table, blocks: list[CandidateBlock], request: Request
    ) -> Batch:
        vectors, shelves = model.queries(rows), cast(PersonalSettings, model.settings).shelves
        tables = {columns.PERSONAL_RECOMMENDATIONS: model.recommend(rows, blocks, request, vectors)}
        return tables | (
            {
                columns.PERSONAL_SHELVES: shelves_of(
                    model, rows, vectors, blocks[0], shelves, request
                )
            }
            if shelves
            else {}
        )

    def other_tables(self) -> dict[str, DataFrame]:
        tables, settings = {}, self.settings
        if settings.shelves:
            self.in_one_block("`shelves`")
            tables[columns.PERSONAL_SHELVES] = self.rows_of(
                self.batches, columns.PERSONAL_SHELVES, SHELVES
            )
        if settings.audiences:
            tables[columns.ITEM_AUDIENCES] = audiences_of(self, settings.audiences)
        return tables

    @property
    def most_likes(self) -> int:
        return self.settings.hybrid.max_items_per_user

    @property
    def partners(self) -> int:
        return max(
            super().partners, self.settings.profiles.entries * bool(self.settings.user_fields)
        )

    @cached_property
    def user_fields(self) -> tuple[Vocabulary, DataFrame | None]:
        """They come from users, so each run measures them anew."""
        settings, users = self.settings, self.data.get("users")
        vocabulary = Vocabulary.of(
            settings.user_fields,
            settings.text.buckets,
            stop_words(settings.text) if settings.user_fields else (),
        )
        if users is None or not settings.user_fields:
            return vocabulary, None
        # What users wrote stays out of the table of embeddings, where `erase` could not find it.
        uncached, sides = replace(self.engine, embeddings=None), self.data.under("user_fields")
        rows = tf_idf.with_fields(
            uncached, users, "user_id", sides, vocabulary, self.data.sizes["users"]
        )
        rows = keep(
            rows.select("user_id", *(field.column for field in vocabulary.fields)), eager=False
        )
        return tf_idf.with_scales(rows, "user_id", vocabulary), rows

    def user_rows(self) -> list[DataFrame]:
        vocabulary, rows = self.user_fields
        if rows is None:
            return super().user_rows()
        schema = "user_id string, item_id string, weight double, role byte"
        return [
            *super().user_rows(),
            map_batches(
                rows, lambda batch: term_rows(vocabulary, single(batch["user_id"]), batch), schema
            ),
        ]

    def known_terms(self, rows: DataFrame) -> list[pa.Table]:
        """Bound: profiles.max_terms."""
        if not (fields := self.settings.user_fields):
            return []
        least, most = self.settings.min_users, self.settings.profiles.max_terms
        terms = (
            rows.where(F.col("people") >= least)
            .orderBy(F.desc("people"), "item_id")
            .limit(most)
            .toArrow()
        )
        shared = {one.split(APART)[2] for one in terms["item_id"].to_pylist()}
        for name in [name for name in fields if name not in shared and self.events.totals.likes]:
            warn(
                f"No value of the user field '{name}' is shared by {least} users with events "
                "(`min_users`). It identifies users, so it is not used: remove it."
            )
        return [terms]

    def inspect(self) -> None:
        super().inspect()
        count({"lists": self.query_count})
