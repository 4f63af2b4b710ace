"""The personal job's method, without Spark.

A term of a user's field counts as an item that they like.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, naming, said_if
from coldrec_spark.kernels.vectors import (
    Array,
    Index,
    Vectors,
    csr,
    entry_rows,
    flatten,
    is_among_largest,
    keep_entries,
    no_entries,
    only_entries,
    reciprocal,
    row_sums,
    scale_rows,
    single,
    with_data,
)
from coldrec_spark.model.affinity import CoUse
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.events.histories import APART, TERM
from coldrec_spark.model.hybrid import RESEMBLES, Grounds, Hybrid, shares_of
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.storable import storable

CITED = 2
# A vector becomes one term in each of TABLES partitions by PLANES random hyperplanes.
TABLES, PLANES = 24, 6


def term_rows(vocabulary: Vocabulary, users: pa.Array, cells: Mapping[str, pa.Array]) -> pa.Table:
    """`user_id, item_id, weight, role`: each term of the users' fields, as a row of their log."""
    split, parts = vocabulary.split(cells), []
    for field in vocabulary.fields:
        if field.kind == "number":
            dense = field.dense(cells[field.column])
            row, code = np.nonzero(dense)
            terms, weight = pa.array(code).cast(pa.string()), dense[row, code] ** 2
        elif field.kind == "vector":
            dense = field.dense(cells[field.column])
            planes = np.random.RandomState(0).standard_normal((dense.shape[1], TABLES * PLANES))
            sides = (dense[dense.any(axis=1)] @ planes > 0).reshape(-1, TABLES, PLANES)
            code = (sides @ (1 << np.arange(PLANES)) + (np.arange(TABLES) << PLANES)).ravel()
            row = np.repeat(np.flatnonzero(dense.any(axis=1)), TABLES)
            terms, weight = pa.array(code).cast(pa.string()), np.full(len(row), 1 / TABLES)
        else:
            offsets, terms = flatten(split[field.column])
            row = entry_rows(offsets)
            weight = reciprocal(np.diff(offsets))[row]
        ids = pc.binary_join_element_wise(f"{APART}{APART}{field.table}{APART}", terms, "")
        parts.append(
            pa.table(
                {
                    "user_id": users.take(row),
                    "item_id": ids,
                    "weight": weight.astype(float) * field.weight,
                }
            )
        )
    rows = pa.concat_tables(parts)
    return rows.append_column("role", pa.array(np.full(rows.num_rows, TERM, np.int8)))


def described(
    settings: PersonalSettings, is_term: Array, history: sp.csr_matrix, co_use: CoUse
) -> tuple[sp.csr_matrix, sp.csr_matrix, sp.csr_matrix]:
    """A user's shares of the known items: all of them, none of neighbours, and of items alone.

    The terms are all of a user with no likes, about a half of one with one, and a fifth with three.
    """
    of_term = is_term[history.indices]
    items = only_entries(history, ~of_term) if of_term.any() else history
    telling = np.abs(items.data) / co_use.base[items.indices] ** 0.25
    own = shares_of(
        only_entries(
            items, is_among_largest(items.indptr, telling, settings.hybrid.max_items_per_user)
        ),
        co_use,
    )
    if not of_term.any():
        return own, no_entries(*own.shape), own
    likes = row_sums(items, items.data > 0)
    terms = only_entries(history, of_term & (co_use.lent[history.indices] > 0))
    share = (
        np.maximum(1 - likes / settings.profiles.until_events, 0)
        / (1 + likes)
        * (np.diff(terms.indptr) > 0)
    )
    own = scale_rows(own, np.where(likes > 0, 1 - share, 1))
    return own + scale_rows(shares_of(terms, co_use), share), no_entries(*own.shape), own


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class PersonalHybrid(Hybrid):
    settings: PersonalSettings
    of_users: Vocabulary
    added: tuple[Index, Vectors] | None = None
    """The content of items that a Scorer was given, and that the run did not know."""

    def with_added(self, items: pa.Table) -> PersonalHybrid:
        return replace(self, added=(Index(single(items["item_id"])), self.content.vectors(items)))

    def knows(self, ids: pa.Array) -> Array:
        return super().knows(ids) | (self.added[0].find(ids) >= 0 if self.added else False)

    def queries(self, rows: pa.Table) -> Vectors:
        """A dislike takes away from what resembles it as much as the floor gives."""
        (offsets, ids), usage, weights = flatten(rows["items"]), self.usage, self.leaning
        found = usage.items.find(ids)
        strengths = csr(flatten(rows["strengths"])[1].to_numpy(), np.zeros(len(ids)), offsets, 1)
        history = keep_entries(
            strengths, (found >= 0) & (strengths.data != 0), found, len(usage.items)
        )
        shares, _, own = described(self.settings, usage.is_term, history, usage.co_use)
        content = usage.co_use.content.mixed(
            with_data(
                own, (own.data * (weights.content + weights.floor * (own.data < 0))).astype("f4")
            )
        )
        if (
            self.added
            and (is_added := (found < 0) & ((place := self.added[0].find(ids)) >= 0)).any()
        ):
            others = keep_entries(strengths, is_added, place, len(self.added[0]))
            others = self.added[1].mixed(
                scale_rows(
                    others,
                    weights.content * reciprocal(row_sums(strengths, np.abs(strengths.data))),
                )
            )
            content = Vectors.stacked([content, others]).mixed(
                sp.hstack([sp.identity(len(content), "f4")] * 2, "csr")
            )
        content.sparse.sort_indices()
        has_likes = row_sums(strengths, strengths.data > 0) > 0
        return self.query_vectors(content, shares.sorted_indices(), has_likes)

    def phrases(self, rows: pa.Table, hits: Hits, grounds: Grounds) -> list[Phrase]:
        """The user's items that add most. Where none adds anything, what the fields share."""
        cited, is_alike = grounds.items[:, :CITED], grounds.codes[:, :CITED] & RESEMBLES > 0
        fields = " and ".join(sorted(self.settings.user_fields))
        return [
            naming("resembles ", self.usage.names, np.where(is_alike, cited, -1)),
            naming("goes with ", self.usage.names, np.where(is_alike, -1, cited)),
            said_if(grounds.of_terms > hits.score / 10, f"popular with users of similar {fields}"),
            *(one.only(cited[:, 0] < 0) for one in (grounds.words, grounds.similar)),
        ]


def describing(settings: PersonalSettings) -> Any:
    return lambda is_term: partial(described, settings, is_term)
