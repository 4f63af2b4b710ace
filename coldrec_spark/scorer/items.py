"""The item job, one row at a time."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from coldrec_spark.core import snapshot
from coldrec_spark.core.columns import NEWEST, POPULAR
from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import reasons, warmup
from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.items.duration import NO_PRIOR, Coexistence, shortlist
from coldrec_spark.core.items.encoder import HybridEncoder
from coldrec_spark.core.items.model import PER_ITEM_PARTS, ItemModel
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.vectors import index, lookup, single
from coldrec_spark.core.settings import day_number
from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.scorer.job import Job, Query
from coldrec_spark.scorer.lookalikes import Lookalikes
from coldrec_spark.scorer.rows import Cells, as_id, terms_of
from coldrec_spark.scorer.run import Run
from coldrec_spark.scorer.shelf import Hit, Recommendation, Shelf


class _ById:
    def __init__(self, rows: pa.Table) -> None:
        self._rows, self._ids = rows.drop_columns("id"), index(single(rows["id"]))

    def row(self, ids: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
        """The row of one id, or nulls."""
        (at,) = lookup(ids, self._ids)
        if at < 0:
            return {
                field.name: pa.chunked_array([pa.nulls(1, field.type)])
                for field in self._rows.schema
            }
        return dict(zip(self._rows.column_names, self._rows.slice(at, 1).columns, strict=True))


class Items(Job):
    settings: ItemSettings

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        header, model = run.facts.header, ItemModel.of(run.model(PER_ITEM_PARTS))
        self.settings = settings = ItemSettings.model_validate(header["settings"])
        self._vocabulary = Vocabulary.of(
            settings.fields, settings.text.buckets, header["stop_words"], settings.explains
        )
        self._coexistence = header["coexistence"] and Coexistence(*header["coexistence"])
        self._is_dated, self._reranks = header["is_dated"], settings.method == "paper"
        self._encoder = ContentEncoder(model.content, model.weights.content)
        self._lookalikes: Lookalikes | None = None
        self._rows = [_ById(run.part(snapshot.QUERY))]
        if settings.method == "hybrid":
            encoder = HybridEncoder.of(model, settings.popularity)
            self._encoder = replace(encoder, warm=self._warm(model), **header["pace"])
        vectors = " and ".join(model.content.names_of("vector"))
        self.explain = partial(reasons.explain, vectors, run.kernel) if settings.explains else None
        self.shelf = Shelf(run.part(snapshot.CANDIDATE))

    def for_item(self, row: Cells, as_of: date) -> Query:
        item = "" if row.get("item_id") is None else as_id(row.get("item_id"), "item_id")
        terms = terms_of([row], [item], self._vocabulary)
        known = {
            name: cell for rows in self._rows for name, cell in rows.row(terms["item_id"]).items()
        }
        for column, field in self._vocabulary.fields.items():
            if field.source not in row and known.get(f"side_{column}", [_NULL])[0].is_valid:
                terms = _with(terms, **{column: known[f"side_{column}"]})
        terms = self._lookalikes.added_to(terms) if self._lookalikes else terms
        terms, lent = self._expanded(terms, known)
        made = self._encoder.encode(_with(terms, **known), True, self.settings.explains)
        made["lent"], duration = pa.array([lent], pa.string()), 1.0
        if self._coexistence:
            later = day_number(as_of) - day_number(self.settings.as_of)
            duration = self._coexistence._replace(horizon=self._coexistence.horizon + later).factor(
                row.day("published")
            )
            made |= {} if self._reranks else {"factor": pa.array([duration])}
        excluded = known["exclude"][0].as_py() if "exclude" in known else None
        return Query(
            made, [item, *(excluded or ())], row.text(self.settings.rules.same), [], duration
        )

    def candidates(self, rows: list[Cells], ids: list[str]) -> dict[str, object]:
        """They have no events yet. One without a date is published on the run's day."""
        terms, today = terms_of(rows, ids, self._vocabulary), day_number(self.settings.as_of)
        terms = self._lookalikes.added_to(terms) if self._lookalikes else terms
        days = [today if (day := row.day("published")) is None else day for row in rows]
        is_timed = isinstance(self._encoder, HybridEncoder) and self._encoder.is_timed
        alive = (
            warmup.faded_days(np.maximum(today + 1 - np.array(days), 1))
            if is_timed
            else np.ones(len(ids))
        )
        none = pa.array(np.zeros(len(ids)))
        terms = _with(terms, users=none, recent=none, days=pa.array(alive))
        made: dict[str, object] = {**self._encoder.encode(terms, False, self.settings.explains)}
        made["prior"] = [float(day) if self._is_dated else NO_PRIOR for day in days]
        if self._coexistence:
            made["duration" if self._reranks else "factor"] = [
                self._coexistence.factor(min(day, today)) for day in days
            ]
        return made

    def depth(self, k: int) -> int:
        return shortlist(k) if self._reranks and self._coexistence else k

    def finished(self, hits: list[Hit], query: Query, k: int) -> list[Recommendation]:
        shown = [hit.shown(NEWEST if self._is_dated else POPULAR) for hit in hits]
        if not (self._reranks and self._coexistence):
            return shown
        scored = [
            replace(one, score=one.score * min(query.duration, hit.duration))
            for one, hit in zip(shown, hits, strict=True)
            if hit.score > 0
        ]
        return [*sorted(scored, key=lambda one: (-one.score, one.item_id)), *shown[len(scored) :]][
            :k
        ]

    def trial(self) -> Query:
        return self.for_item(Cells({}), self.settings.as_of)

    def _warm(self, model: ItemModel) -> WarmItems | None:
        if model.warm is None:
            return None
        rows = self.run.model_rows(("audience",)).select(["id", "indices", "values"])
        audiences = rows.rename_columns(["id", "seen_with", "counts"])
        self._rows.append(_ById(audiences))
        if (tail := self.run.model_rows(("tail",))).num_rows:
            named = {"id": "id", "labels": "tail_ids", "values": "tail_counts"}
            self._rows.append(_ById(tail.select(list(named)).rename_columns(named)))
        lenders = Block(self.run.part(snapshot.LENDER))
        index(lenders.ids)
        encoder, count = (
            ContentEncoder(model.content, model.weights.similarity),
            model.settings.hybrid.similar_items,
        )
        self._lookalikes = Lookalikes(lenders, encoder, count, self.run.kernel)
        return WarmItems.of(index(model.warm), audiences.rename_columns({"id": "item_id"}))

    def _expanded(
        self, terms: pa.Table, known: dict[str, pa.ChunkedArray]
    ) -> tuple[pa.Table, str | None]:
        """With what the item's neighbours lent it in the run, and the reason that says so."""
        lent = None
        for column in self._vocabulary.fields:
            loan, own = known.get(f"loan_{column}", [_NULL])[0].as_py(), terms[column][0].as_py()
            is_empty = not (own["indices"] if isinstance(own, dict) else own)
            if loan and (is_empty or self.settings.expansion.mode == "blend"):
                joined = loan if is_empty else {part: own[part] + loan[part] for part in own}
                terms = _with(terms, **{column: pa.array([joined], terms[column].type)})
                lent = known["lent"][0].as_py()
        return terms, lent


_NULL = pa.scalar(None)


def _with(table: pa.Table, **columns: pa.Array | pa.ChunkedArray) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
