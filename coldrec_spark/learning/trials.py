"""Trials: small tasks with known answers, cut from a bounded sample of the log.

    events with times     replay: an earlier moment's candidates and events, and what followed
    new items, no times   hide all events of some items
    all items, no times   hide some events of every user, and all of some users who have fields

A replay also launches the items that were first used soon after its moment, so that candidates
without any event are among those that it judges.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.kernels.topk import first_columns
from coldrec_spark.kernels.vectors import Array, Vectors, entry_rows, only_entries, selector
from coldrec_spark.model.affinity import CoUse, Inheritance, blended
from coldrec_spark.model.hybrid import Weights, lifts
from coldrec_spark.model.pace import LADDER, Clock, by_age
from coldrec_spark.model.usage import ItemCounts, Paces

MOMENTS = 4
HIDDEN_SHARE = 0.2
LAUNCHED_SHARE = 0.15
MAX_CANDIDATES = 1000
MAX_SCORES = 1_000_000
MIN_QUERIES = 30
MANY_USERS = 3000
CUT = 10
Marks = tuple[Array, float]
"""Each query's NDCG, and the share of a top ten that two queries have in common."""

Describe = Callable[[sp.csr_matrix, CoUse], tuple[sp.csr_matrix, sp.csr_matrix, sp.csr_matrix]]
"""From histories over the known items to their shares: own, of neighbours, and for content."""


@dataclass(frozen=True)
class Sample:
    """The known items, with the likes of some users, or with the given co-views."""

    counts: ItemCounts
    draw: Array
    """A seeded number in (0, 1] for each item."""
    is_term: Array
    is_listed: Array
    """Whether the catalog has it."""
    visits: Visits | None
    given: CoUse | None
    window: float
    step: float
    """A day where events have only dates, and else 0."""
    new_span: float | None
    """A candidate is at most this old. None: every item is one."""
    for_items: bool
    min_users: int
    limit: int

    def pairs(self, visits: Visits, min_users: int) -> sp.csr_matrix:
        size = len(self.draw)
        lends = np.bincount(_firsts(visits, size).item, minlength=size) >= min_users
        return count_pairs(visits, self.window, lends[visits.item], self.draw * lends, self.limit)

    def some(self, is_chosen: Array, most: int) -> Array:
        """In a random order, so that no tie goes by id."""
        chosen = np.flatnonzero(is_chosen)
        return np.asarray(chosen[np.argsort(self.draw[chosen])[:most]])


@dataclass(frozen=True, eq=False)
class Trial:
    """It scores as `Hybrid` does, from the same parts, with a matrix for each part."""

    sample: Sample
    past: ItemCounts
    counts: sp.csr_matrix
    population: float
    candidates: Array
    histories: sp.csr_matrix
    """Queries x known items."""
    gains: Array
    """Queries x candidates."""
    _parts: dict[bool, tuple[Array, ...]] = field(default_factory=dict)

    @cached_property
    def barriers(self) -> Array:
        """Queries x candidates: minus infinity for what a query has had, and else 0."""
        return np.where(self.histories[:, self.candidates].toarray(), -np.inf, 0).astype("f4")

    @property
    def is_launched(self) -> Array:
        return np.asarray(self.past.start[self.candidates] >= (self.past.now or np.inf))

    @cached_property
    def _ideal(self) -> Array:
        return _discounted(-np.sort(-self.gains, axis=1)[:, :CUT])

    def marks(self, fits: Array, floor: float = 0, factors: Array | None = None) -> Marks:
        """`fits` holds the barriers. The scores are those plus the floor, times the factors."""
        factors = np.ones(len(self.candidates)) if factors is None else factors.clip(1e-20)
        top = first_columns(fits, floor, factors, min(CUT, len(factors)))
        lists = np.bincount(top.ravel()).astype(float)
        overlap = lists @ (lists - 1) / max(top.size * (len(top) - 1), 1)
        return _discounted(np.take_along_axis(self.gains, top, 1)) / self._ideal, float(overlap)

    def pace(self, clock: Clock) -> Array:
        own = self._own_past
        return Paces.of(own, clock).pace(np.arange(len(own.users)), own.start, clock)

    def trending(self, clock: Clock) -> Array:
        own = self._own_past
        return Paces.of(own, clock).prior(np.arange(len(own.users)), own.start)

    @cached_property
    def _own_past(self) -> ItemCounts:
        parts = vars(self.past).values()
        own: list[Any] = [p[self.candidates] if isinstance(p, np.ndarray) else p for p in parts]
        return ItemCounts(*own)

    def counted(self) -> Array:
        """The simple rule of an item page: shared users, and among equals the most used."""
        users = self.past.users[self.candidates]
        shared = self.histories @ self.counts.maximum(self.counts.T)[:, self.candidates]
        return np.asarray(shared.toarray() + users / (users + 1e3) / 2)

    def co_use(self, content: Vectors) -> CoUse:
        return CoUse(content, self.counts, self.past.users, self.population)

    def cosines(self, content: Vectors, shares: sp.csr_matrix) -> Array:
        asked, offered = content.mixed(shares), content.take(self.candidates)
        return np.asarray(
            (asked.onto(offered.keys) @ offered.sparse.T).toarray() + asked.dense @ offered.dense.T
        )

    def fits(
        self, content: Vectors, describe: Describe, way: Inheritance, weights: Weights, entries: int
    ) -> Array:
        """Queries x candidates: the score before the floor and the pace."""
        if way.is_even not in self._parts:
            co_use = self.co_use(content)
            way, (own, near, of_content) = co_use.typical(way), describe(self.histories, co_use)
            found = co_use.affinities(content.take(self.candidates), self.candidates, way, entries)
            values = (found.own.data, found.inherited, found.inherited * found.cosine)
            sides = [
                sp.csr_matrix((one, found.own.indices, found.own.indptr), found.own.shape).T.tocsr()
                for one in values
            ]
            asked = [lifts(one, co_use, way) for one in (own, near)[: 1 + bool(self.sample.given)]]
            cosines = self.cosines(content, of_content).astype("f4") * found.trust
            parts = (np.stack([(one @ side).toarray() for side in sides]) for one in asked)
            self._parts[way.is_even] = (co_use.lent[self.candidates], cosines, *parts)
        users, cosines, direct, *through = self._parts[way.is_even]
        own, inherited, alike = direct + weights.neighbors * through[0] if through else direct
        affinity = blended(own, inherited, alike, users, weights.prior_users, weights.similarity)
        return np.asarray(affinity + weights.content * cosines + self.barriers)


def horizon_of(sample: Sample) -> Iterator[float]:
    """First the age within which new items get half of their later likes, and then longer ones.

    A list is seen soon after it is made, so a busy log starts with a third of that.
    """
    visits, start = sample.visits, sample.counts.start
    if visits is None or (now := sample.counts.now) is None or np.isnan(visits.time).all():
        return
    ages = visits.time - start[visits.item]
    is_new = (ages <= (sample.new_span or np.inf)) & (start[visits.item] >= np.nanmin(visits.time))
    longest = (now - np.nanquantile(visits.time, 0.01)) / (MOMENTS + 1)
    rungs = [rung for rung in LADDER if sample.step <= rung <= longest]
    ages = ages[is_new & (ages > 0)]
    usual = min(float(np.median(ages)) if len(ages) else np.inf, max(rungs, default=0))
    for rung in rungs:
        users = np.unique(visits.user[is_new & (visits.time >= now - MOMENTS * rung)])
        if rung >= usual or (rung >= usual / 3 and len(users) >= MANY_USERS):
            yield rung


def replayed(sample: Sample, horizon: float) -> list[Trial]:
    visits, counts, trials = sample.visits, sample.counts, []
    assert visits is not None and counts.now is not None
    for moment in counts.now - horizon * np.arange(1, MOMENTS + 1):
        age = moment - counts.start
        is_candidate = sample.is_listed & (age > 0) & (age <= (sample.new_span or np.inf))
        is_candidate &= sample.new_span != 0
        soon = np.flatnonzero(sample.is_listed & (age <= 0) & (age > -horizon))
        most = int(LAUNCHED_SHARE * is_candidate.sum()) if is_candidate.any() else None
        is_candidate[soon[np.lexsort((sample.draw[soon], -age[soon]))][:most]] = True
        later = visits.take((visits.time >= moment) & (visits.time < moment + horizon))
        trials += _trial(sample, visits.take(~(visits.time >= moment)), later, is_candidate, moment)
    return trials


def hidden(sample: Sample) -> tuple[str, list[Trial]]:
    visits, is_item = sample.visits, sample.is_listed & (sample.counts.users > 0)
    if visits is not None and sample.new_span is None and not sample.for_items:
        is_hidden = (sample.draw[visits.item] + visits.draw * 1e3) % 1 < HIDDEN_SHARE
        is_hidden |= sample.is_term.any() & (visits.draw * 1e2 % 1 < HIDDEN_SHARE)
        is_hidden &= ~sample.is_term[visits.item]
        most_used = is_item & (
            sample.counts.users >= np.sort(sample.counts.users[is_item])[-MAX_CANDIDATES:][:1].sum()
        )
        return "hidden events", _trial(
            sample, visits.take(~is_hidden), visits.take(is_hidden), most_used, None
        )
    # The latest, at random among those of one day.
    order = np.lexsort(
        (sample.draw, -np.nan_to_num(sample.counts.start // 86_400, nan=-np.inf), ~is_item)
    )
    is_candidate = np.zeros(len(order), bool)
    is_candidate[order[: min(MAX_CANDIDATES, int(HIDDEN_SHARE * is_item.sum()))]] = True
    if visits is None:
        return "hidden items", _of_given(sample, is_candidate)
    return "hidden items", _trial(
        sample, visits.take(~is_candidate[visits.item]), visits, is_candidate, None
    )


def _trial(
    sample: Sample, past: Visits, later: Visits, is_candidate: Array, moment: float | None
) -> list[Trial]:
    candidates, size = sample.some(is_candidate, MAX_CANDIDATES), len(sample.draw)
    firsts = _firsts(past, size)
    if not (len(candidates) and len(firsts.item) and len(later.item)):
        return []
    users = np.bincount(firsts.item, firsts.weight, size)
    if sample.for_items:
        is_wanted = selector(candidates, size).sum(axis=0).A1 > 0
        truth = count_pairs(later, sample.window, is_wanted[later.item], sample.draw, size)[
            candidates
        ].T.tocsr()
        histories, draw = sp.identity(size, "f4", "csr"), sample.draw
        is_asked = (
            ~is_candidate if sample.new_span is not None or moment is None else np.ones(size, bool)
        )
        is_asked = is_asked & (users > 0)
    else:
        shape = (int(max(past.user.max(), later.user.max())) + 1, size)
        histories = sp.csr_matrix((firsts.weight, (firsts.user, firsts.item)), shape)
        truth = sp.csr_matrix(
            (np.ones(len(later.user), "f4"), (later.user, later.item)), shape
        ).sign()[:, candidates]
        draw, is_asked = np.zeros(shape[0]), np.diff(histories.indptr) > 0
        draw[later.user] = later.draw
    likes = (
        by_age(
            firsts.item,
            (moment or 0) - firsts.time - sample.step / 2,
            firsts.weight,
            size * bool(moment),
        )
        if moment
        else users[:, None]
    )
    counts = ItemCounts(users, sample.counts.start, is_candidate, moment, likes, likes[:, :0])
    population = len(np.unique(firsts.user))
    return _asking(
        sample,
        counts,
        lambda: sample.pairs(past, sample.min_users),
        population,
        candidates,
        histories,
        truth,
        is_asked,
        draw,
    )


def _of_given(sample: Sample, is_hidden: Array) -> list[Trial]:
    if (given := sample.given) is None or not is_hidden.any():
        return []
    candidates, whole, users = (
        sample.some(is_hidden, MAX_CANDIDATES),
        given.counts,
        given.users * ~is_hidden,
    )
    shown = only_entries(whole, ~is_hidden[entry_rows(whole.indptr)] & ~is_hidden[whole.indices])
    counts = ItemCounts(
        users, sample.counts.start, is_hidden, None, users[:, None], users[:, None][:, :0]
    )
    histories, truth = sp.identity(len(users), "f4", "csr"), given.both_ways[:, candidates]
    return _asking(
        sample,
        counts,
        lambda: shown,
        given.population,
        candidates,
        histories,
        truth,
        ~is_hidden,
        sample.draw,
    )


def _asking(
    sample: Sample,
    past: ItemCounts,
    pairs: Callable[[], sp.csr_matrix],
    population: float,
    candidates: Array,
    histories: sp.csr_matrix,
    truth: sp.csr_matrix,
    is_asked: Array,
    draw: Array,
) -> list[Trial]:
    """A trial of some of the queries that have a true item which they had not had."""
    truth = (truth - truth.multiply(histories[:, candidates].sign())).tocsr()
    truth.eliminate_zeros()
    asked = np.flatnonzero(is_asked & (np.diff(truth.indptr) > 0))
    most = np.clip(MAX_SCORES // len(candidates) // (MOMENTS if past.now else 1), 400, 800)
    if not len(asked := asked[np.argsort(draw[asked])[:most]]):
        return []
    return [
        Trial(
            sample, past, pairs(), population, candidates, histories[asked], truth[asked].toarray()
        )
    ]


def _firsts(visits: Visits, size: int) -> Visits:
    """Each user's first visit of each item."""
    if not visits.key.any():
        return visits
    cells = visits.user.astype(np.int64) * size + visits.item
    order = np.lexsort((visits.time, cells))
    return visits.take(order[np.diff(cells[order], prepend=-1) > 0])


def _discounted(gains: Array) -> Array:
    return np.asarray(gains @ (1 / np.log2(np.arange(gains.shape[1]) + 2)))
