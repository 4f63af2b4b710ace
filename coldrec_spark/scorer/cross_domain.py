"""The cross-domain job, one user at a time."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core import snapshot
from coldrec_spark.core.columns import POPULAR
from coldrec_spark.core.cross_domain import reasons
from coldrec_spark.core.cross_domain.encoder import UserEncoder
from coldrec_spark.core.cross_domain.model import CrossDomainModel, ItemColumns
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.users import Layout, Users, pack
from coldrec_spark.core.kernels.vectors import index, lookup, single
from coldrec_spark.scorer.job import Job, Query
from coldrec_spark.scorer.rows import Cells, Period, event_table, events_of, valued
from coldrec_spark.scorer.run import Run
from coldrec_spark.scorer.shelf import Hit, Recommendation, Shelf

_NOBODY = pa.array([""])


class CrossDomain(Job):
    settings: CrossDomainSettings

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        (header, arrays), self._model = run.facts, CrossDomainModel.of(run.model())
        self.settings, names = (
            CrossDomainSettings.model_validate(header["settings"]),
            self._model.items.names,
        )
        ids = [index(pa.array(arrays[f"ids_{at}"], pa.string())) for at in range(len(names))]
        columns, fitted = ItemColumns(names, ids), self._model.layout
        layout = Layout(columns.offsets, fitted.is_rated, fitted.like_from)
        self._encoder = encoder = UserEncoder.of(
            self._model, columns, layout, arrays["likes"], self.settings.popularity
        )
        self.explain = reasons.Explainer(encoder) if self.settings.explains else None
        eligible = run.part(snapshot.CANDIDATE)
        found = lookup(single(eligible["id"]), ids[-1])
        rows = (
            pa.table(encoder.items())
            .drop_columns(["id", "prior"])
            .take(pa.array(found, mask=found < 0))
        )
        self.shelf = Shelf(
            pa.table(
                [*eligible.columns, *rows.columns], [*eligible.column_names, *rows.column_names]
            )
        )

    def for_user(self, history: object, fields: Cells, period: Period) -> Query:
        user, had, unknown = self._user(history, period)
        made = self._encoder.users(user, self.settings.explains)
        return Query(made, had, fields.text(self.settings.rules.same), unknown)

    def predict(self, history: object, ids: list[str], period: Period) -> list[float]:
        layout, user = self._encoder.layout, self._user(history, period)[0]
        profiles = self._ratings.profiles(user.matrix, layout)[np.zeros(len(ids), int)]
        places = lookup(pa.array(ids, pa.string()), self._encoder.columns.ids[-1])
        return list(self._ratings.predict(profiles, places, layout).tolist())

    def candidates(self, rows: list[Cells], ids: list[str]) -> dict[str, object]:
        """Only an item that the model knows has a score. Others can fill a list up."""
        found = lookup(pa.array(ids, pa.string()), self._encoder.columns.ids[-1])
        known = pa.table(self._encoder.items()).take(pa.array(found, mask=found < 0))
        return {
            **{name: known[name] for name in ("indices", "values", "dense")},
            "prior": known["prior"].fill_null(0),
        }

    def finished(self, hits: list[Hit], query: Query, k: int) -> list[Recommendation]:
        return [hit.shown(POPULAR) for hit in hits]

    def trial(self) -> Query:
        columns = self._encoder.columns
        return self.for_user(
            {columns.names[0]: columns.ids[0][:1].tolist()}, Cells({}), Period(0, 0)
        )

    @cached_property
    def _ratings(self) -> RatingModel:
        columns, sources = (
            self._encoder.columns.columns_in(self._model.items),
            self._encoder.layout.sources,
        )
        return self._model.ratings_onto(columns, sources)

    def _user(self, history: object, period: Period) -> tuple[Users, list[str], list[str]]:
        """Their row, all their items in the target, and the ids that the run does not know."""
        columns, layout = self._encoder.columns, self._encoder.layout
        history = history or {}
        if not isinstance(history, Mapping) or not {*history} <= {*columns.names}:
            raise InputError(f"A history must map some of the domains {columns.names} to lists.")
        tables, had, unknown = [], [], []
        for number, (name, ids) in enumerate(zip(columns.names, columns.ids, strict=True)):
            events = events_of(history.get(name, ()), self.names.get(f"domains.{name}"), period)
            like_from = float(layout.like_from[number]) if layout.is_rated[number] else None
            rows = event_table(valued(events, like_from, self.settings.ratings.zero_is_unrated))
            had, is_known = rows["item_id"].to_pylist(), lookup(rows["item_id"], ids) >= 0
            unknown += [one for one, known in zip(had, is_known, strict=True) if not known]
            tables.append(
                rows.append_column("domain", pa.array(np.full(len(had), number))).filter(is_known)
            )
        width = int(layout.offsets[-1])
        if not (rows := pa.concat_tables(tables)).num_rows:
            return (
                Users(_NOBODY, np.zeros(1), sp.csr_matrix((1, width), dtype=np.float32)),
                had,
                unknown,
            )
        packed = pack(rows, layout.is_rated, self.settings.seed)
        return packed.onto(columns.columns_of(packed.domains, packed.items), width), had, unknown
