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

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.intrinsics import (
    BITS,
    LANES,
    LINE,
    add_lanes,
    add_rows,
    lowest_bit,
    prefetch,
)
from coldrec_spark.kernels.links import LINKS
from coldrec_spark.kernels.vectors import (
    Array,
    arrays_of,
    entry_rows,
    fixed,
    offsets_of,
    only_entries,
    spans,
    with_data,
)

SEARCHED = 24
"""A source with this many links for each of a query's pairs is searched, and not read through."""
WAITING = 1024
"""So many links are asked for from memory before the first is added."""


@dataclass(frozen=True, eq=False)
class Sources:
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

    @cached_property
    def compiled(self) -> tuple[tuple, tuple]:
        """The entries and the sources, in the kernel's types."""
        weights = np.zeros((len(self.weights), LANES), np.float32)
        weights[:, : self.weights.shape[1]] = self.weights
        rest = fixed(self.dense, np.float32), fixed(self.columns, np.int32)
        return (_places(self.offsets), _places(self.rows), weights), (
            *arrays_of(self.sparse),
            *rest,
        )


@dataclass(frozen=True, eq=False)
class Targets:
    """The candidates' side."""

    sparse: sp.csr_matrix
    dense: Array
    channels: Array
    """Those of the sparse columns, which come by channel."""
    bounds: Array
    """For each candidate, the first of its entries in each of those channels, and their end."""
    ranges: Array
    """For each dense channel: its number, its first column and its end."""
    postings: sp.csr_matrix
    """Columns of links x candidates, with sorted indices."""
    links: Array
    """The postings' entries x LINKS."""

    @cached_property
    def compiled(self) -> tuple[tuple, tuple]:
        """The vectors and the postings, in the kernel's types."""
        terms = _places(self.bounds), *arrays_of(self.sparse)[1:], fixed(self.channels, np.int32)
        dense = fixed(self.dense, np.float32), fixed(self.ranges, np.int32)
        return (*terms, *dense), arrays_of(self.postings, self.links)


class Signals(NamedTuple):
    values: Array
    """Pairs x signals."""
    strongest: Array
    """Pairs x LINKS: the query's entry with the largest link of that kind, or -1."""
    strengths: Array
    """The values of those links."""


def channel_bounds(sparse: sp.csr_matrix, channel: Array) -> tuple[Array, Array]:
    """The `channels` and `bounds` of Targets, from each column's channel. Rows are sorted."""
    channels, edges = np.unique(channel, return_index=True)
    starts = sparse.indptr[:-1]
    before = (np.append(0, np.cumsum(sparse.indices < edge))[sparse.indptr] for edge in edges[1:])
    inner = [starts + np.diff(counts) for counts in before]
    return channels, np.column_stack([starts, *inner, sparse.indptr[1:]]).astype(np.int32)


def pair_signals(
    sources: Sources, targets: Targets, slots: Array, cited: Array, query: Array, candidate: Array
) -> Signals:
    """The pairs ascend by query, and none stands twice.

    `slots` is views x channels, with -1 where no signal is wanted. `cited` weighs the views in
    choosing the strongest entries, and if it is all zeros none are chosen.
    """
    if not switch.uses_numba:
        return plain_signals(sources, targets, slots, cited, query, candidate)
    values = np.zeros((slots.max(initial=-1) + 1, len(query)), np.float32)
    strongest = np.empty((len(query), len(LINKS)), np.int32)
    strengths = np.empty((len(query), len(LINKS)), np.float32)
    layout = fixed(slots, np.int32), fixed(cited, np.float32), targets.sparse.shape[1]
    pairs = fixed(query, np.int64), _places(candidate)
    _add_signals(
        *sources.compiled, *targets.compiled, layout, pairs, (values, strongest, strengths)
    )
    return Signals(values.T, strongest, strengths)


def _places(values: Array) -> Array:
    """An unsigned index needs no test for a negative one."""
    return fixed(values, np.int32).view(np.uint32)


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
    """Each view has a lane."""
    entry_offsets, entry_sources, weights = entries
    source_offsets, source_terms, source_values, source_dense, link_columns = sources
    bounds, target_terms, target_values, channels, target_dense, ranges = targets
    starts, linked, links = postings
    slots, cited, term_count = layout
    queries, candidates = pairs
    values, strongest, strengths = found
    (views, kinds), (size, width) = slots.shape, target_dense.shape
    firsts, runs, most_pairs = np.zeros(len(queries) + 1, np.int64), 0, 0  # of each query's pairs
    for end in range(1, len(queries) + 1):
        if end == len(queries) or queries[end] != queries[end - 1]:
            firsts[runs + 1], most_pairs, runs = end, max(most_pairs, end - firsts[runs]), runs + 1
    strongest[:], strengths[:] = -1, 0
    sums = np.empty((most_pairs * kinds, LANES), np.float32)
    largest = np.empty((most_pairs, 3), np.float32)
    pair_of, is_paired = np.empty(size, np.uint32), np.zeros(size, np.bool_)
    place_of = np.zeros(term_count, np.uint32)  # in `spread`, whose first row stays empty
    spread = np.empty((term_count + 1, LANES), np.float32)
    spread[0] = 0
    terms, mean = np.empty(len(spread), np.uint32), np.empty(width, np.float32)
    matches = np.empty(WAITING + most_pairs + 1, np.uint32)
    owners, standings = np.empty(len(matches), np.uint32), np.empty(len(matches), np.float32)
    for run in range(runs):
        first, query = firsts[run], queries[firsts[run]]
        own = candidates[first : firsts[run + 1]]
        own_entries = range(entry_offsets[query], entry_offsets[query + 1])
        sums[: len(own) * kinds], largest[: len(own)] = 0, 0

        # Most of the time would go to waiting for memory, so all of it is asked for first.
        for entry in own_entries:
            source, column = entry_sources[entry], link_columns[entry_sources[entry]]
            for at in range(source_offsets[source], source_offsets[source + 1] + LINE - 1, LINE):
                prefetch(source_terms, at)
                prefetch(source_values, at)
            for at in range(0, width + LINE - 1, LINE):
                prefetch(source_dense, source * width + at)
            if column >= 0 and starts[column + 1] - starts[column] <= SEARCHED * len(own):
                for at in range(starts[column], starts[column + 1] + LINE - 1, LINE):
                    prefetch(linked, at)
        for pair, target in enumerate(own):
            pair_of[target], is_paired[target] = pair, True
            for at in range(bounds[target, 0], bounds[target, -1] + LINE - 1, LINE):
                prefetch(target_terms, at)
                prefetch(target_values, at)
            for at in range(0, width + LINE - 1, LINE):
                prefetch(target_dense, target * width + at)

        # The links.
        count = 0
        for entry in own_entries:
            column, before = link_columns[entry_sources[entry]], count
            start = np.int64(starts[column]) if column >= 0 else 0
            length = np.int64(starts[column + 1]) - start if column >= 0 else 0
            if length > SEARCHED * len(own):
                for target in own:  # in a list of nearly all candidates, few places are possible
                    at = max(target - (size - length), 0)
                    span = min(target + 1, length) - at
                    while span > 1:
                        half = span // 2
                        at += half * (linked[np.uint32(start + at + half)] <= target)
                        span -= half
                    matches[count] = start + at
                    count += linked[start + at] == target
            else:
                for base in range(start, start + length, BITS):
                    bits = 0
                    for at in range(min(base + BITS, start + length) - 1, base - 1, -1):
                        bits = 2 * bits + is_paired[linked[np.uint32(at)]]
                    while bits:
                        matches[count] = base + lowest_bit(bits)
                        count, bits = count + 1, bits & (bits - 1)
            standing = np.float32(0)
            for view in range(views):
                standing += cited[view] * weights[entry, view]
            for match in range(before, count):
                owners[match], standings[match] = entry, standing
                prefetch(links, 3 * matches[match])
            if count < WAITING and entry + 1 < entry_offsets[query + 1]:
                continue
            for match in range(count):
                at, owner, standing = matches[match], owners[match], standings[match]
                pair = pair_of[linked[at]]
                for link in range(3):
                    add_lanes(sums, pair * kinds + link, weights, owner, links[at, link])
                for link in range(3 if standing else 0):
                    if standing * links[at, link] > largest[pair, link]:
                        largest[pair, link] = standing * links[at, link]
                        strongest[first + pair, link] = owner
                        strengths[first + pair, link] = links[at, link]
            count = 0
        for target in own:
            is_paired[target] = False

        # The terms.
        used = 1
        for entry in own_entries:
            source = entry_sources[entry]
            start, end = source_offsets[source], source_offsets[source + 1]
            spread[used : used + np.int64(end - start)] = 0
            for at in range(start, end):
                term = source_terms[at]
                if place_of[term] == 0:
                    place_of[term], terms[used] = used, term
                    used += 1
                add_lanes(spread, place_of[term], weights, entry, source_values[at])
        for pair, target in enumerate(own):
            for part, channel in enumerate(channels):
                span = np.int64(bounds[target, part]), np.int64(bounds[target, part + 1])
                add_rows(
                    sums,
                    pair * kinds + channel,
                    spread,
                    place_of,
                    target_terms,
                    target_values,
                    span,
                )
        for place in range(1, used):
            place_of[terms[place]] = 0

        # The dense channels, and then each wanted lane to its slot.
        for view in range(views):
            is_used, mean[:] = False, 0
            for entry in own_entries:
                if weights[entry, view] != 0:
                    is_used, weight, source = True, weights[entry, view], entry_sources[entry]
                    for column in range(len(mean)):
                        mean[column] += weight * source_dense[source, column]
            for at in range(len(ranges) if is_used else 0):
                channel, columns = (
                    ranges[at, 0],
                    range(np.uint32(ranges[at, 1]), np.uint32(ranges[at, 2])),
                )
                for pair in range(len(own) if slots[view, channel] >= 0 else 0):
                    total, target = np.float32(0), own[pair]
                    for column in columns:
                        total += mean[column] * target_dense[target, column]
                    sums[pair * kinds + channel, view] = total
            for channel in range(kinds if is_used else 0):
                slot = slots[view, channel]
                for pair in range(len(own) if slot >= 0 else 0):
                    values[slot, first + pair] = sums[pair * kinds + channel, view]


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
        for part, channel in enumerate(targets.channels):
            stored, offsets = spans(targets.sparse.indptr, theirs)
            start, end = targets.bounds[theirs.repeat(np.diff(offsets)), part : part + 2].T
            of_channel = only_entries(terms, (stored >= start) & (stored < end))
            meetings[channel] = (sources.sparse[own] @ of_channel.T).toarray()
        for channel, start, end in targets.ranges:
            ours, others = sources.dense[own, start:end], targets.dense[theirs, start:end]
            meetings[channel] = np.einsum("ik,jk->ij", ours.astype(float), others)
        for channel, met in meetings.items():
            for view in np.flatnonzero(slots[:, channel] >= 0):
                values[pairs, slots[view, channel]] = (weights[:, view, None] * met).sum(axis=0)
    return Signals(values, strongest, strengths)
