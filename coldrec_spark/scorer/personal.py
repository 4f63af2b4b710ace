"""The personal job, one user at a time."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa

from coldrec_spark.core import snapshot
from coldrec_spark.core.columns import NEWEST, POPULAR
from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.vectors import index, lookup
from coldrec_spark.core.personal import likes
from coldrec_spark.core.personal.affinities import Affinities
from coldrec_spark.core.personal.encoders import ItemEncoder
from coldrec_spark.core.personal.model import PersonalModel
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.core.settings import day_number
from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.scorer.job import Job, Query
from coldrec_spark.scorer.lookalikes import Lookalikes
from coldrec_spark.scorer.rows import Cells, Period, event_table, events_of, terms_of, valued
from coldrec_spark.scorer.run import Run
from coldrec_spark.scorer.shelf import Hit, Recommendation, Shelf


class Personal(Job):
    settings: PersonalSettings

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        header, self._model = run.facts.header, PersonalModel.of(run.model())
        self.settings = settings = PersonalSettings.model_validate(header["settings"])
        self._vocabulary, self._user_vocabulary = (
            Vocabulary.of(fields, settings.text.buckets, header["stop_words"], False)
            for fields in (settings.fields, settings.user_fields)
        )
        self._affinities = Affinities.of(run.facts, run.stored(snapshot.OF_USERS), settings)
        index(self._affinities.warm.ids)
        self._users = self._affinities.user_encoder(self._model, settings)
        self.explain = self._affinities.explainer(self._model, settings)
        self.shelf = Shelf(run.part(snapshot.CANDIDATE))

    def for_user(self, history: object, fields: Cells, period: Period) -> Query:
        settings, like_from = self.settings, self._model.like_from
        events = events_of(history, self.names.get("events"), period)
        rows = event_table(valued(events, like_from, settings.ratings.zero_is_unrated))
        user = {
            "items": pa.nulls(1, pa.list_(pa.string())),
            "likes": pa.nulls(1, pa.list_(pa.float32())),
        }
        user = likes.histories(rows, like_from, settings.seed) if rows.num_rows else user
        batch = terms_of([fields], [""], self._user_vocabulary)
        batch = batch.append_column("items", user["items"]).append_column("likes", user["likes"])
        had, is_known = (
            rows["item_id"].to_pylist(),
            lookup(rows["item_id"], self._affinities.warm.ids) >= 0,
        )
        unknown = [one for one, known in zip(had, is_known, strict=True) if not known]
        return Query(self._users.encode(batch), had, fields.text(settings.rules.same), unknown)

    def candidates(self, rows: list[Cells], ids: list[str]) -> dict[str, object]:
        """They have no events yet. One without a date is published on the run's day."""
        (encoder, lookalikes), today = self._for_adding, day_number(self.settings.as_of)
        terms = terms_of(rows, ids, self._vocabulary)
        terms = lookalikes.added_to(terms) if lookalikes else terms
        days = [today if (day := row.day("published")) is None else day for row in rows]
        for name, values in (
            ("_users", np.zeros(len(ids))),
            ("_recent", np.zeros(len(ids))),
            ("_start", days),
        ):
            terms = terms.append_column(name, pa.array(values))
        return dict(encoder.encode(terms))

    def finished(self, hits: list[Hit], query: Query, k: int) -> list[Recommendation]:
        return [hit.shown(NEWEST if hit.prior < 0 else POPULAR) for hit in hits]

    def trial(self) -> Query:
        return self.for_user(self._affinities.warm.ids[:1].tolist(), Cells({}), Period(0, 0))

    @cached_property
    def _for_adding(self) -> tuple[ItemEncoder, Lookalikes | None]:
        """It can be larger than all the rest, so it is read at the first `add_items`."""
        settings, content, stored = (
            self.settings,
            self._model.content,
            self.run.stored(snapshot.FOR_ADDING),
        )
        assert stored
        affinities = self._affinities.with_co_use(stored)
        encoder = affinities.item_encoder(self._model, settings)
        if content is None:
            return encoder, None
        lenders, weighed = (
            Block(self.run.part(snapshot.LENDER)),
            ContentEncoder(content, content.safe_weights),
        )
        return encoder, Lookalikes(lenders, weighed, settings.hybrid.similar_items, self.run.kernel)
