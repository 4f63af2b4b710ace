"""A trial's questions: queries as a run would have them, each with an item that was then taken."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, entry_rows, lists, offsets_of, spans
from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.learning.counts import Counts
from coldrec_spark.learning.trials import HIDDEN_ITEMS, Trial

EVENTS_OF_A_USER = 2
"""However much a user takes in a trial, it counts as at most this many events."""


class Questions(NamedTuple):
    rows: pa.Table
    """What the model makes its queries from, with `exclude`."""
    taken: Array
    """For each, a known item."""
    weights: Array
    is_live: Array
    """Whether the query knows events from after the trial's moment, as a Scorer's does."""


def of_users(trial: Trial, counts: Counts, most: int) -> Questions:
    """In a replay each event is asked twice: from the moment, and from just before the event."""
    assert trial.past is not None and trial.later is not None
    later = trial.later
    if trial.moment is None:
        later = later.take(trial.is_candidate[later.item])
    both = Visits(
        *(np.append(a, b) for a, b in zip(trial.past.columns(), later.columns(), strict=True))
    )
    is_past = np.arange(len(both.user)) < len(trial.past.user)
    order = np.lexsort((both.time, both.item, ~is_past, both.user))
    both, is_past = both.take(order), is_past[order]
    offsets = offsets_of(both.user, int(both.user.max(initial=-1)) + 1)
    is_event = ~is_past & trial.is_candidate[both.item]
    # A run knows nothing of what comes out after it, and so neither does a Scorer.
    is_usable = is_past | (counts.items.start[both.item] < (trial.moment or -np.inf))

    events = np.flatnonzero(is_event)
    has_past = np.bincount(both.user, is_past)[both.user[events]] > 0
    earliest = np.full(len(offsets), np.inf)
    np.fmin.at(earliest, both.user[is_usable & ~is_past], both.time[is_usable & ~is_past])
    knows_more = earliest[both.user[events]] < both.time[events]
    weights = np.minimum(EVENTS_OF_A_USER / np.bincount(both.user[events])[both.user[events]], 1)
    from_the_moment = np.where(has_past, np.where(knows_more, weights / 2, weights), 0)
    weights = np.append(from_the_moment, np.where(knows_more, weights / 2, 0))
    chosen, weights = thinned(weights, most)
    event, is_live = np.tile(events, 2)[chosen], chosen >= len(events)

    entries, ends = spans(offsets, both.user[event])
    asking = entry_rows(ends)
    is_before = (
        is_live[asking] & is_usable[entries] & (both.time[entries] < both.time[event][asking])
    )
    is_kept = is_past[entries] | is_before
    entries, ends = entries[is_kept], offsets_of(asking[is_kept], len(event))
    ids = lists(ends, counts.ids.take(both.item[entries]))
    times = both.time[entries] if counts.items.now is not None else np.full(len(entries), np.nan)
    history = {
        "items": ids,
        "strengths": lists(ends, both.weight[entries]),
        "times": lists(ends, times),
    }
    rows = pa.table({"id": pa.repeat("", len(event)), **history, "exclude": ids})
    return Questions(rows, both.item[event], weights, is_live)


def of_pages(trial: Trial, counts: Counts, terms: pa.Table, window: float, most: int) -> Questions:
    """A pair counts by its people, over the root of all of its page's, so that small pages
    count."""
    size, pairs = len(trial.is_candidate), trial.pairs
    if pairs is None:
        assert trial.later is not None
        later = trial.later
        pairs = count_pairs(
            later, window, trial.is_candidate[later.item], counts.counting.draw, size
        )
    is_page = ~(counts.items.start >= (trial.moment or np.inf))
    if not counts.catalog.takes_all or trial.kind == HIDDEN_ITEMS:
        is_page &= ~trial.is_candidate
    taken, page = entry_rows(pairs.indptr), pairs.indices
    people = np.where(is_page[page] & (taken != page), pairs.data, 0)
    chosen, weights = thinned(people / np.sqrt(np.bincount(page, people, size)[page].clip(1)), most)
    ids = counts.ids.take(page[chosen])
    rows = terms.take(page[chosen]).drop_columns("item_id").append_column("id", ids)
    rows = rows.append_column("exclude", lists(np.arange(len(ids) + 1), ids))
    return Questions(rows, taken[chosen], weights, np.zeros(len(chosen), bool))


def thinned(weights: Array, most: int) -> tuple[Array, Array]:
    """At most `most` places and their new weights, by systematic sampling where there are more."""
    chosen = np.flatnonzero(weights > 0)
    if len(chosen) <= most:
        return chosen, weights[chosen]
    total = weights.sum()
    drawn = np.searchsorted(np.cumsum(weights), (np.arange(most) + 0.5) * total / most)
    chosen, times = np.unique(drawn, return_counts=True)
    return chosen, times * min(total / most, 1)
