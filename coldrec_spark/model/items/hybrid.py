"""`hybrid` for item pages. A page's query is its item, with that item's neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows, flatten, found_or, reciprocal
from coldrec_spark.kernels.links import INHERITED, LINKS, SHARED
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, naming, said_if
from coldrec_spark.kernels.sparse import (
    csr,
    keep_entries,
    largest_per_row,
    row_sums,
    rows_at,
    scale_rows,
    selector,
    with_data,
)
from coldrec_spark.kernels.topk import contributions
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import SHARED_WORDS
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.pairing import Evidence, Profiles
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.hybrid.signals import DENSE, FIELD, TASTE, WORDS
from coldrec_spark.model.hybrid.spread import Spread
from coldrec_spark.model.items.built_in import FOR_PAGES, PAGE_DISCOUNT
from coldrec_spark.model.items.coexistence import coexistence
from coldrec_spark.model.items.loans import loan_phrases
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.storable import storable

OWN, NEIGHBOURS, LOOKALIKES = "own", "neighbours", "lookalikes"
QUERY_LOOKALIKES = 10


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class PageRanker(Hybrid):
    VIEWS: ClassVar = {
        OWN: (*LINKS, TASTE, WORDS, FIELD, DENSE),
        NEIGHBOURS: (*LINKS, WORDS, DENSE),
        LOOKALIKES: (*LINKS, WORDS),
    }
    BUILT_IN: ClassVar = FOR_PAGES
    BUILT_IN_SPREAD: ClassVar = Spread(PAGE_DISCOUNT, is_throughout=True)
    CITED: ClassVar = (OWN,)
    POOL: ClassVar = 10
    """Penalties decide which ten items a page has, and the likeliest of those lead it."""

    settings: ItemSettings
    first_published: float | None = None

    def fixed_scores(self, published: Array) -> Array | float:
        """Where events have times, the ranker learns what an item's age says."""
        power = self.settings.duration.power
        if power is None and self.known.activity.now is not None:
            return 0.0
        shares = coexistence(self.settings, self.first_published, published)
        return np.asarray(np.log(shares.clip(1e-9)) * (1 if power is None else power))

    @property
    def inherited_entries(self) -> int:
        return self.entries if self.settings.hybrid.inherit else 0

    def usual_weights(self) -> Array:
        return np.tile([1.0, 1.0, 0.0], (len(self.known), 1))

    def history(self, rows: pa.Table) -> tuple[History, Array]:
        """An item that shares no user is described by its neighbours, or else by its lookalikes."""
        known, settings, size = self.known, self.settings.hybrid, rows.num_rows
        content, position = self.content.vectors(rows), known.index.find(rows["id"])
        near = largest_per_row(rows_at(known.shared, position), settings.audience_size)
        if settings.long_tail and "neighbor_ids" in rows.column_names:
            near = near + self._beyond_the_known(rows["neighbor_ids"], position < 0)
        others, lonely = _as_shares(near), np.flatnonzero(np.diff(near.indptr) == 0)
        if len(lonely) and settings.inherit:
            cosines = known.lookalikes(content.take(lonely), position[lonely], QUERY_LOOKALIKES)
            alike = selector(lonely, size).T.tocsr() @ with_data(cosines, cosines.data**2)
            others = others + _as_shares(alike)

        is_near = (np.diff(near.indptr) > 0)[entry_rows(others.indptr)]
        weights = others.data[:, None] * np.column_stack([np.zeros(others.nnz), is_near, ~is_near])
        history = History.of_known(known, others.indptr, others.indices, weights)
        dense = np.hstack([content.dense, found_or(known.taste, position)])
        own = Vectors(content.keys, content.sparse, dense)
        history = history.with_sources(
            np.arange(size), own, position, np.tile([1, 0, 0], (size, 1))
        )
        return history, (content.norms() == 0) & (np.diff(others.indptr) == 0)

    def _beyond_the_known(self, neighbors: pa.ChunkedArray, is_beyond: Array) -> sp.csr_matrix:
        offsets, ids = flatten(neighbors)
        found = self.known.index.find(ids)
        is_kept = (found >= 0) & is_beyond[entry_rows(offsets)]
        every = csr(np.ones(len(found), np.float32), found, offsets, 1)
        return keep_entries(every, is_kept, found, len(self.known))

    def phrases(
        self, rows: pa.Table, queries: Profiles, block: CandidateBlock, hits: Hits, why: Evidence
    ) -> list[Phrase]:
        assert block.traits
        marks, history = self.table.marks, queries.history
        worded = why.of(marks((OWN,), ("near", WORDS, FIELD)))
        own = history.sources.take(np.arange(-rows.num_rows, 0) + len(history.sources))
        shared_words = contributions(
            own, block.traits.content, hits.query, hits.candidate, SHARED_WORDS
        )
        inherited, shared = (why.of(marks((OWN,), (link,))) for link in ("inherited", "shared"))
        lender = block.traits.lender_of(hits.candidate, why.strongest(INHERITED))
        related = why.of(
            marks((NEIGHBOURS, LOOKALIKES), ("shared", "inherited")) | marks((OWN,), (TASTE,))
        )
        resembling = why.of(marks((NEIGHBOURS, LOOKALIKES), ("near", WORDS, DENSE)))
        return [
            self.words.behind(shared_words).sized(worded),
            naming("inherits the audience of ", self.known.names, lender[:, None])
            .only(inherited > 0)
            .sized(inherited),
            said_if(why.strongest(SHARED) >= 0, "viewed by the same people").sized(shared),
            said_if(
                (related > 0) & (why.strongest(SHARED) < 0), "suits the audience of related items"
            ).sized(related),
            said_if(resembling > worded, "resembles items that are related to this one").sized(
                resembling
            ),
            self.similar(why, marks((OWN,), (DENSE,))),
            *(phrase.sized(np.zeros(len(worded))) for phrase in loan_phrases(rows, hits)),
        ]


def _as_shares(matrix: sp.csr_matrix) -> sp.csr_matrix:
    return scale_rows(matrix, reciprocal(row_sums(matrix, matrix.data)))
