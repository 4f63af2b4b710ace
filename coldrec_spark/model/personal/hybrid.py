"""`hybrid` for users. A user's query is their likes and dislikes, and what their fields say."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import (
    Array,
    Index,
    entry_rows,
    flatten,
    found_or,
    is_among_largest,
    offsets_of,
    single,
)
from coldrec_spark.kernels.links import INHERITED, LINKS, NEAR, SHARED
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, naming, said_if
from coldrec_spark.kernels.sparse import csr, unit_rows
from coldrec_spark.kernels.topk import contributions
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import SHARED_WORDS
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.pairing import Evidence, Profiles
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.hybrid.signals import DENSE, FIELD, TASTE, WORDS
from coldrec_spark.model.personal.built_in import FOR_USERS
from coldrec_spark.model.personal.user_terms import TERM_MARK, as_item_words, field_of
from coldrec_spark.model.personal.views import DISLIKED, LIKES, OWN_WORDS, TERMS, view_weights
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.storable import storable

HALF_LIFE = 1 / 16
"""In horizons. `latest` fades from the user's last like, and `fresh` from now."""
RESEMBLING_COSINE = 0.25


class Entries(NamedTuple):
    """The histories of a batch, ascending by user."""

    user: Array
    ids: pa.Array
    strength: Array
    time: Array
    known: Array
    """Each one's place among the known items, or -1."""


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class UserRanker(Hybrid):
    VIEWS: ClassVar = {
        "even": (*LINKS, TASTE, WORDS, FIELD, DENSE),
        "latest": (*LINKS, TASTE, WORDS, FIELD, DENSE),
        "fresh": (*LINKS, TASTE, WORDS),
        DISLIKED: ("shared", WORDS, DENSE),
        TERMS: ("shared", "inherited", TASTE),
        OWN_WORDS: (WORDS,),
    }
    BUILT_IN: ClassVar = FOR_USERS
    CITED: ClassVar = LIKES

    settings: PersonalSettings
    of_users: Vocabulary
    added: tuple[Index, Vectors] | None = None
    """The content of items that a Scorer was given, and that the run did not know."""

    def with_added(self, items: pa.Table) -> UserRanker:
        content = self.content.vectors(items)
        no_taste = np.zeros((items.num_rows, self.known.taste.shape[1]), np.float32)
        sources = Vectors(content.keys, content.sparse, np.hstack([content.dense, no_taste]))
        return replace(self, added=(Index(single(items["item_id"])), sources))

    def knows(self, ids: pa.Array) -> Array:
        return super().knows(ids) | (self._among_added(ids) >= 0)

    def usual_weights(self) -> Array:
        users, is_term = self.known.activity.users + np.float32(1e-3), self.known.is_term
        of_view = dict.fromkeys(LIKES[:2], np.where(is_term, 0, users)) | {
            TERMS: np.where(is_term, users, 0)
        }
        return np.column_stack([of_view.get(view, np.zeros(len(users))) for view in self.VIEWS])

    def history(self, rows: pa.Table) -> tuple[History, Array]:
        """A user is cold without a known like, a known term or a word that some item has."""
        (offsets, ids), size = flatten(rows["items"]), rows.num_rows
        strength, time = (flatten(rows[name])[1].to_numpy(False) for name in ("strengths", "times"))
        entries = Entries(entry_rows(offsets), ids, strength, time, self.known.index.find(ids))
        is_term = np.zeros(len(ids), bool)
        if self.of_users.fields:
            is_term = np.asarray(pc.starts_with(ids, TERM_MARK))
        is_source = entries.known >= 0
        if self.added:
            added = np.where(is_source, -1, self._among_added(ids))
            is_source |= added >= 0
        is_item = self._latest(entries, ~is_term & (strength != 0) & is_source, size)
        likes = np.bincount(entries.user[is_item & (strength > 0)], minlength=size)
        of_fields = np.maximum(1 - likes / self.settings.profiles.until_events, 0)
        weights = self._weights(entries, is_item, is_term, of_fields / (1 + likes))

        is_known = found_or(self.known.is_telling, entries.known) & weights.any(axis=1)
        offsets = offsets_of(entries.user[is_known], size)
        history = History.of_known(self.known, offsets, entries.known[is_known], weights[is_known])
        if self.added and (is_added := is_item & (added >= 0)).any():
            sources, unknown = self.added[1].take(added[is_added]), entries.known[is_added]
            history = history.with_sources(
                entries.user[is_added], sources, unknown, weights[is_added]
            )
        if is_term.any() and self.content.vocabulary.worded:
            history = self._with_own_words(
                history, entries, is_term, of_fields / np.sqrt(1 + likes)
            )
        says_taste = history.weights @ self._is_of_taste
        return history, np.bincount(entry_rows(history.offsets), says_taste, size) == 0

    @cached_property
    def _is_of_taste(self) -> Array:
        return np.array([view != DISLIKED for view in self.VIEWS], np.float32)

    def _latest(self, entries: Entries, is_item: Array, size: int) -> Array:
        """The `max_items_per_user` latest of these, and of equals the strongest of the rarest."""
        most = self.settings.hybrid.max_items_per_user
        if len(is_item) <= most:
            return is_item
        rows = np.flatnonzero(is_item & (np.bincount(entries.user, is_item) > most)[entries.user])
        rarity = (found_or(self.known.activity.users, entries.known[rows]) + 1) ** -0.25
        merit = np.nan_to_num(entries.time[rows]) + np.tanh(np.abs(entries.strength[rows]) * rarity)
        is_kept = is_item.copy()
        is_kept[rows] = is_among_largest(offsets_of(entries.user[rows], size), merit, most)
        return is_kept

    def _weights(self, entries: Entries, is_item: Array, is_term: Array, of_terms: Array) -> Array:
        """Entries x VIEWS."""
        lends = is_term & (found_or(self.known.company, entries.known) > 0)
        marked = (entries.user, entries.strength, entries.time, is_item, lends)
        now = self.known.activity.now or np.nan
        return view_weights(marked, of_terms, now, HALF_LIFE * self.clock.horizon, list(self.VIEWS))

    def _with_own_words(
        self, history: History, entries: Entries, is_term: Array, share: Array
    ) -> History:
        """Each user's words become one more source, which the items' own words can meet."""
        terms = pc.dictionary_encode(entries.ids.filter(is_term))
        added = self.added[1].keys if self.added else np.zeros(0, int)
        words = as_item_words(terms.dictionary.to_pylist(), self.of_users, self.content, added)
        offsets = offsets_of(entries.user[is_term], len(share))
        strengths = np.sqrt(entries.strength[is_term], dtype=np.float32)
        said = unit_rows(
            csr(strengths, np.asarray(terms.indices), offsets, len(words)) @ words.sparse
        )
        users = np.flatnonzero((np.diff(said.indptr) > 0) & (share > 0))
        sources = Vectors(
            words.keys,
            said[users].sorted_indices(),
            np.zeros((len(users), history.sources.dense.shape[1]), np.float32),
        )
        weights = share[users, None] * [view == OWN_WORDS for view in self.VIEWS]
        return history.with_sources(users, sources, np.full(len(users), -1), weights)

    def _among_added(self, ids: pa.Array) -> Array:
        return self.added[0].find(ids) if self.added else np.full(len(ids), -1)

    def phrases(
        self, rows: pa.Table, queries: Profiles, block: CandidateBlock, hits: Hits, why: Evidence
    ) -> list[Phrase]:
        """For each kind of signal that adds enough, the user's item or term behind it."""
        marks, names = self.table.marks, self.known.names
        alike = why.of(marks(LIKES, ("near", WORDS, FIELD, DENSE)))
        shared, inherited = (why.of(marks(LIKES, (link,))) for link in ("shared", "inherited"))
        is_close = (alike > 0) & (why.links.strengths[:, NEAR] >= RESEMBLING_COSINE**3)
        resembled = np.where(is_close, why.strongest(NEAR), -1)
        used_with = np.where(shared > 0, why.strongest(SHARED), -1)
        through = np.where(
            (inherited > 0) & ~is_close & (used_with < 0), why.strongest(INHERITED), -1
        )
        has_no_item = (resembled < 0) & (used_with < 0) & (through < 0)
        taste = why.of(marks(LIKES, (TASTE,)))
        return [
            naming("resembles ", names, resembled[:, None]).sized(alike),
            naming("goes with ", names, used_with[:, None]).sized(shared),
            naming("items like it go with ", names, through[:, None]).sized(inherited),
            said_if(has_no_item & (taste > 0), "suits users of similar taste").sized(taste),
            self._shared_words(
                queries, block, hits, why.of(marks(LIKES, (WORDS, FIELD))), ~is_close
            ),
            self.similar(why, marks(LIKES, (DENSE,))).only(~is_close),
            *self._of_fields(queries.history, block, hits, why),
        ]

    def _shared_words(
        self, queries: Profiles, block: CandidateBlock, hits: Hits, added: Array, is_wanted: Array
    ) -> Phrase:
        assert block.traits
        rows = np.flatnonzero(is_wanted & (added > 0))
        if not len(rows):
            return said_if(np.zeros(len(added), bool), "")
        found = contributions(
            queries, block.traits.content, hits.query[rows], hits.candidate[rows], SHARED_WORDS
        )
        return self.words.behind(found).of(rows, len(added)).sized(added)

    def _of_fields(
        self, history: History, block: CandidateBlock, hits: Hits, why: Evidence
    ) -> list[Phrase]:
        """The field whose term counts most, and the user's own words that the item has."""
        assert block.traits
        phrases, views = [], list(self.VIEWS)
        if (added := why.of(self.table.marks((TERMS,)))).any():
            cited = np.array([view == TERMS for view in views], np.float32)
            pairing = self.pairing(history, block.traits)
            of_terms = pairing.evidence(hits.query, hits.candidate, cited)
            term = np.where(
                of_terms.strongest(SHARED) >= 0,
                of_terms.strongest(SHARED),
                of_terms.strongest(INHERITED),
            )
            terms, codes = np.unique(term[(term >= 0) & (added > 0)], return_inverse=True)
            fields = pa.array(
                map(field_of, self.known.index.ids.take(terms).to_pylist()), pa.string()
            )
            named = np.full((len(term), 1), -1)
            named[(term >= 0) & (added > 0), 0] = codes
            phrases.append(naming("popular with users of similar ", fields, named).sized(added))
        if (added := why.of(self.table.marks((OWN_WORDS,)))).any():
            own = np.flatnonzero(history.weights[:, views.index(OWN_WORDS)])
            source = np.zeros(len(history.offsets) - 1, int)
            source[entry_rows(history.offsets)[own]] = history.rows[own]
            found = contributions(
                history.sources,
                block.traits.content,
                source[hits.query],
                hits.candidate,
                SHARED_WORDS,
            )
            phrases.append(
                self.words.behind(found, "matches the user's own: ").only(added > 0).sized(added)
            )
        return phrases
