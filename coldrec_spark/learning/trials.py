"""Trials: a past to count, some candidates, and which of them were then taken.

    events with times     a replay: an earlier moment, and the horizon that followed it
    no times              the events of some items are hidden, or some events of every user
    given co-views        the pairs of some items are hidden

A replay also launches the items that came out within its horizon, so that it has candidates
without any event.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows
from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.kernels.sparse import only_entries, row_sums
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.learning.clock import moments_of
from coldrec_spark.learning.co_use import damped
from coldrec_spark.learning.counts import Counts
from coldrec_spark.learning.sample import Sample, first_visits
from coldrec_spark.learning.sharing import Sharing, sharing_of
from coldrec_spark.model.activity import ItemCounts
from coldrec_spark.model.clock import BINS, Clock, by_age

REPLAY, HIDDEN_ITEMS, HIDDEN_EVENTS = "a replay", "hidden items", "hidden events"
HIDDEN_SHARE, FOLDS = 0.2, 2
MOST_HIDDEN_ITEMS = 1500
PARTNERS = 300
"""A sample has few pairs, and an item keeps at most this many of them."""


@dataclass(frozen=True, eq=False)
class Trial:
    kind: str
    is_candidate: Array
    """For each known item."""
    moment: float | None
    past: Visits | None = None
    later: Visits | None = None
    """The likes that are counted, and those that are held out."""
    pairs: sp.csr_matrix | None = None
    """With given co-views: candidates x queries, the pairs that are held out."""


def trials_of(sample: Sample, clock: Clock) -> Iterator[list[Trial]]:
    """The ways to try, the most lifelike first."""
    if (now := sample.counts.items.now) is not None:
        yield [
            _replayed(sample, own, clock.horizon)
            for own in moments_of(now, clock.horizon, sample.step)
        ]
    items, trials = sample.counts.items, []
    has_users = items.users[items.in_scope] > 0
    if sample.counts.settings.item_fields and has_users.sum() <= (1 - HIDDEN_SHARE) * len(
        has_users
    ):
        trials += [_hiding_items(sample, fold) for fold in range(FOLDS)]
    if has_users.any():
        trials += [_hiding_events(sample, fold) for fold in range(FOLDS)]
    yield trials


def _replayed(sample: Sample, moment: float, horizon: float) -> Trial:
    """An event without a time may have come later, so it is left out.

    A user's terms always count.
    """
    visits, age = sample.visits, moment - sample.counts.items.start
    is_out = (age > 0) & (age <= sample.new_span)
    if np.isinf(sample.new_span):
        is_out |= np.isnan(age)
    is_launched = (age <= 0) & (age > -horizon) & bool(sample.counts.settings.item_fields)
    past = visits.take((visits.time < moment) | sample.counts.is_term[visits.item])
    later = visits.take((visits.time >= moment) & (visits.time < moment + horizon))
    return Trial(REPLAY, sample.is_listed & (is_out | is_launched), moment, past, later)


def _hidden_items(counts: Counts, fold: int) -> Array:
    """The latest items that have users, at random among those of one day."""
    is_item = np.asarray(counts.known["in_scope"].is_valid()) & (counts.items.users > 0)
    day = np.nan_to_num(counts.items.start // 86_400, nan=-np.inf)
    order = np.lexsort((unit_hashes(counts.ids, counts.settings.seed), -day, ~is_item))
    size, is_hidden = (
        min(MOST_HIDDEN_ITEMS, int(HIDDEN_SHARE * is_item.sum())),
        np.zeros(len(order), bool),
    )
    is_hidden[order[fold * size : (fold + 1) * size]] = True
    return is_hidden


def _hiding_items(sample: Sample, fold: int) -> Trial:
    is_hidden, visits = _hidden_items(sample.counts, fold), sample.visits
    return Trial(HIDDEN_ITEMS, is_hidden, None, visits.take(~is_hidden[visits.item]), visits)


def _hiding_events(sample: Sample, fold: int) -> Trial:
    """Where users have fields, some of them lose all of their events."""
    counts, visits = sample.counts, sample.visits
    draw = unit_hashes(counts.ids, counts.settings.seed)[visits.item] + visits.draw * 1e3
    is_hidden = draw % 1 // HIDDEN_SHARE == fold
    if counts.is_term.any():
        is_hidden |= visits.draw * 1e2 % 1 // HIDDEN_SHARE == fold
    is_hidden &= ~counts.is_term[visits.item]
    is_candidate = counts.items.in_scope & (counts.items.users > 0)
    if counts.settings.KEY == "query_id":  # a page is judged by other people's baskets
        is_hidden = visits.draw * 1e2 % 1 // HIDDEN_SHARE == fold
    return Trial(HIDDEN_EVENTS, is_candidate, None, visits.take(~is_hidden), visits.take(is_hidden))


def trials_of_given(counts: Counts, sharing: Sharing) -> list[Trial]:
    """The truth of a hidden item is what was viewed with it, the more the likelier."""
    shared, scale, trials = sharing.shared, np.sqrt(sharing.company), []
    row = entry_rows(shared.indptr)
    pairs = sp.csr_matrix(
        (shared.data * scale[row] * scale[shared.indices], shared.indices, shared.indptr),
        shared.shape,
    )
    for fold in range(FOLDS):
        is_hidden = _hidden_items(counts, fold)
        held_out = only_entries(pairs, is_hidden[row] & ~is_hidden[shared.indices])
        trials.append(Trial(HIDDEN_ITEMS, is_hidden, None, pairs=held_out))
    return trials


def past_of(
    trial: Trial, counts: Counts, sample: Sample | None, whole: Sharing | None
) -> tuple[ItemCounts, Sharing]:
    """What a run would have counted. Given co-views need the `whole`, and events their sample."""
    size, is_term, min_users = len(trial.is_candidate), counts.is_term, counts.settings.min_users
    likes = np.zeros((size, BINS))
    if trial.past is None:
        assert whole
        shared, is_hidden = whole.shared, trial.is_candidate
        users, row = np.where(is_hidden, 0, counts.items.users), entry_rows(shared.indptr)
        shared = only_entries(shared, ~is_hidden[row] & ~is_hidden[shared.indices])
        has_pairs = row_sums(shared, shared.data) > 0
        sharing = Sharing(
            shared,
            np.where(has_pairs, whole.company, 0),
            np.where(has_pairs[:, None], whole.taste, 0),
        )
    else:
        assert sample
        past, counting = trial.past, counts.counting
        past = past.take(np.bincount(past.user, ~is_term[past.item])[past.user] > 0)
        firsts, items = first_visits(past, size), past.take(~is_term[past.item])
        users = np.bincount(firsts.item, firsts.weight, size)
        if trial.moment is not None:
            likes = by_age(
                firsts.item, trial.moment - firsts.time - sample.step / 2, firsts.weight, size
            )
        people = np.bincount(firsts.item, minlength=size)
        company = np.bincount(
            first_visits(items.take(items.has_company(sample.window)), size).item, minlength=size
        )
        company = np.where(is_term, people, company)
        past = damped(past, is_term[past.item]) if counting.is_damped else past
        counts_too = (people if is_term.any() else company) >= min_users
        past = past.take(counts_too[past.item])
        tie, limit = counting.draw, min(counting.limit, PARTNERS)
        pairs = count_pairs(past, sample.window, np.ones(len(past.item), bool), tie, limit)
        sharing = sharing_of(pairs, company, is_term, min_users)
    return ItemCounts(
        users, counts.items.start, trial.is_candidate, trial.moment, likes, likes[:, :0]
    ), sharing
