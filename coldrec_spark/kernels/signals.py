"""The signals of some pairs of a query and a candidate.

A query is a few *sources*, such as the items that a user likes, under several weightings, called
*views*. A source meets a candidate in several *channels*: each of LINKS, and each range of their
vectors' columns. A signal is one view's weighted sum over the sources in one channel:

                 shared  inherited  near | title  genre | embedding
        even        0        1       2   |   3      4   |     5          the table `slots`
        latest      6        7       8   |   9      -   |    10

A query's sources are spread out once for all of its pairs. Its links are read from the sources'
side, since a user has far fewer items than a candidate has links.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.links import LINKS
from coldrec_spark.kernels.vectors import Array, entry_rows, offsets_of, only_entries, with_data


class Sources(NamedTuple):
    """The queries' side, in the candidates' columns."""

    offsets: Array
    """Of each query's entries."""
    rows: Array
    """For each entry, its source."""
    weights: Array
    """Entries x views."""
    sparse: sp.csr_matrix
    dense: Array
    columns: Array
    """For each source, the column of the links to it, or -1."""


class Targets(NamedTuple):
    """The candidates' side."""

    sparse: sp.csr_matrix
    dense: Array
    channels: Array
    """The channel of each sparse column."""
    ranges: Array
    """For each dense channel: its number, its first column and its end."""
    postings: sp.csr_matrix
    """Columns of links x candidates, with sorted indices."""
    links: Array
    """The postings' entries x LINKS."""


class Signals(NamedTuple):
    values: Array
    """Pairs x signals."""
    strongest: Array
    """Pairs x LINKS: the query's entry with the largest link of that kind, or -1."""
    strengths: Array
    """The values of those links."""


def pair_signals(
    sources: Sources, targets: Targets, slots: Array, cited: Array, query: Array, candidate: Array
) -> Signals:
    """The pairs ascend by query, and none stands twice.

    `slots` is views x channels, with -1 where no signal is wanted. `cited` weighs the views in
    choosing the strongest entries.
    """
    if not switch.uses_numba:
        return plain_signals(sources, targets, slots, cited, query, candidate)
    found = Signals(
        np.zeros((len(query), slots.max(initial=-1) + 1), np.float32),
        np.full((len(query), len(LINKS)), -1, np.int32),
        np.zeros((len(query), len(LINKS)), np.float32),
    )
    _add_signals(
        (_ints(sources.offsets), _ints(sources.rows), _floats(sources.weights)),
        (*_arrays(sources.sparse), _floats(sources.dense), _ints(sources.columns)),
        (*_arrays(targets.sparse), _floats(targets.dense), _ints(targets.channels)),
        (_ints(targets.postings.indptr), _ints(targets.postings.indices), _floats(targets.links)),
        (_ints(slots), _ints(targets.ranges), _floats(cited)),
        (_ints(offsets_of(query, len(sources.offsets) - 1)), _ints(candidate)),
        tuple(found),
    )
    return found


def _ints(values: Array) -> Array:
    """In a fixed type, so that there is one compiled form."""
    return np.require(values, np.int32, ["C", "W"])


def _floats(values: Array) -> Array:
    return np.require(values, np.float32, ["C", "W"])


def _arrays(matrix: sp.csr_matrix) -> tuple[Array, Array, Array]:
    return _ints(matrix.indptr), _ints(matrix.indices), _floats(matrix.data)


@switch.compiled_if_used(fastmath={"reassoc"})
def _add_signals(
    entries: tuple,
    sources: tuple,
    targets: tuple,
    postings: tuple,
    layout: tuple,
    pairs: tuple,
    found: tuple,
) -> None:
    entry_offsets, entry_sources, weights = entries
    source_offsets, source_terms, source_values, source_dense, link_columns = sources
    target_offsets, target_terms, target_values, target_dense, channels = targets
    starts, linked, links = postings
    slots, ranges, cited = layout
    pair_offsets, candidates = pairs
    values, strongest, strengths = found
    views, width = weights.shape[1], source_dense.shape[1]
    pair_of = np.full(len(target_offsets) - 1, -1, np.int32)
    place_of = np.full(len(channels), -1, np.int32)
    terms, spread = np.empty(len(channels), np.int32), np.empty((len(channels), views), np.float32)
    means, is_used = np.empty((views, width), np.float32), np.empty(views, np.bool_)
    for query in range(len(pair_offsets) - 1):
        first, last = pair_offsets[query], pair_offsets[query + 1]
        if first == last:
            continue
        for pair in range(first, last):
            pair_of[candidates[pair]] = pair
        largest, size = np.zeros((last - first, 3), np.float32), 0
        means[:], is_used[:] = 0, False
        for entry in range(entry_offsets[query], entry_offsets[query + 1]):
            source, weight, standing = entry_sources[entry], weights[entry], np.float32(0)
            for view in range(views):
                if weight[view] != 0:
                    is_used[view] = True
                    standing += cited[view] * weight[view]
                    for column in range(width):
                        means[view, column] += weight[view] * source_dense[source, column]
            for at in range(source_offsets[source], source_offsets[source + 1]):
                term = source_terms[at]
                if place_of[term] < 0:
                    place_of[term], terms[size] = size, term
                    for view in range(views):
                        spread[size, view] = 0
                    size += 1
                for view in range(views):
                    spread[place_of[term], view] += weight[view] * source_values[at]
            if link_columns[source] < 0:
                continue
            for at in range(starts[link_columns[source]], starts[link_columns[source] + 1]):
                pair = pair_of[np.uint32(linked[np.uint32(at)])]
                if pair < 0:
                    continue
                for link in range(3):
                    value = links[at, link]
                    if value == 0:
                        continue
                    for view in range(views):
                        if slots[view, link] >= 0:
                            values[pair, slots[view, link]] += weight[view] * value
                    if standing * value > largest[pair - first, link]:
                        largest[pair - first, link], strongest[pair, link] = standing * value, entry
                        strengths[pair, link] = value
        for pair in range(first, last):
            target = candidates[pair]
            pair_of[target] = -1
            for at in range(target_offsets[target], target_offsets[target + 1]):
                term = np.uint32(target_terms[np.uint32(at)])
                place = place_of[term]
                if place >= 0:
                    for view in range(views):
                        slot = slots[view, channels[term]]
                        if slot >= 0:
                            values[pair, slot] += spread[place, view] * target_values[at]
            for at in range(len(ranges)):
                start, end = np.uint32(ranges[at, 1]), np.uint32(ranges[at, 2])
                for view in range(views):
                    if is_used[view] and slots[view, ranges[at, 0]] >= 0:
                        total = np.float32(0)
                        for column in range(start, end):
                            total += means[view, column] * target_dense[target, column]
                        values[pair, slots[view, ranges[at, 0]]] = total
        for at in range(size):
            place_of[terms[at]] = -1


def plain_signals(
    sources: Sources, targets: Targets, slots: Array, cited: Array, query: Array, candidate: Array
) -> Signals:
    """The same in SciPy, with a sources x candidates matrix for each query and channel."""
    values = np.zeros((len(query), slots.max(initial=-1) + 1), np.float32)
    strongest = np.full((len(query), len(LINKS)), -1, np.int32)
    strengths = np.zeros(strongest.shape, np.float32)
    links = [with_data(targets.postings, column) for column in targets.links.T]
    bounds, owners = offsets_of(query, len(sources.offsets) - 1), entry_rows(sources.offsets)
    for asking in np.intersect1d(query, owners):
        pairs = slice(bounds[asking], bounds[asking + 1])
        entries = np.flatnonzero(owners == asking)
        own, theirs, weights = sources.rows[entries], candidate[pairs], sources.weights[entries]
        is_linked, terms, meetings = sources.columns[own] >= 0, targets.sparse[theirs], {}
        for link, matrix in enumerate(links):
            meetings[link] = np.zeros((len(own), len(theirs)))
            meetings[link][is_linked] = matrix[sources.columns[own[is_linked]]][:, theirs].toarray()
            standing = (weights @ cited)[:, None] * meetings[link]
            best, has_any = standing.argmax(axis=0), standing.max(axis=0) > 0
            strongest[pairs, link] = np.where(has_any, entries[best], -1)
            strengths[pairs, link] = np.where(has_any, meetings[link][best, range(len(best))], 0)
        for channel in np.unique(targets.channels[terms.indices]):
            of_channel = only_entries(terms, targets.channels[terms.indices] == channel)
            meetings[channel] = (sources.sparse[own] @ of_channel.T).toarray()
        for channel, start, end in targets.ranges:
            ours, others = sources.dense[own, start:end], targets.dense[theirs, start:end]
            meetings[channel] = np.einsum("ik,jk->ij", ours.astype(float), others)
        for channel, met in meetings.items():
            for view in np.flatnonzero(slots[:, channel] >= 0):
                values[pairs, slots[view, channel]] = (weights[:, view, None] * met).sum(axis=0)
    return Signals(values, strongest, strengths)
