"""The signals of some pairs of a query and a candidate.

A query is a few *sources*, such as the items that a user likes, under several weightings, called
*views*. A source meets a candidate in several *channels*: each of LINKS, and each range of their
vectors' columns. A signal is one view's weighted sum over the sources in one channel:

                 shared  inherited  near | title  genre | embedding
        even        0        1       2   |   3      4   |     5          the table `slots`
        latest      6        7       8   |   9      -   |    10
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array, ends_of, entry_rows, fixed, offsets_of, spans
from coldrec_spark.kernels.intrinsics import (
    LANES,
)
from coldrec_spark.kernels.links import LINKS
from coldrec_spark.kernels.sparse import arrays_of, only_entries, with_data

FIRST_CONTENT = len(LINKS) + 1
"""The links' channels come first, then that of the taste, and then the content's."""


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
    before = (ends_of(sparse.indices < edge)[sparse.indptr] for edge in edges[1:])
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
    from coldrec_spark.kernels.signals_numba import add_signals

    values = np.zeros((slots.max(initial=-1) + 1, len(query)), np.float32)
    strongest = np.empty((len(query), len(LINKS)), np.int32)
    strengths = np.empty((len(query), len(LINKS)), np.float32)
    layout = fixed(slots, np.int32), fixed(cited, np.float32), targets.sparse.shape[1]
    pairs = fixed(query, np.int64), _places(candidate)
    add_signals(*sources.compiled, *targets.compiled, layout, pairs, (values, strongest, strengths))
    return Signals(values.T, strongest, strengths)


def _places(values: Array) -> Array:
    """An unsigned index needs no test for a negative one."""
    return fixed(values, np.int32).view(np.uint32)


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
