"""Co-views that are given as pairs, as blocks of Edges.

A pair that is given several times, in either direction, keeps its largest count.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, lookup, row_lists, used_ids
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.learning.log import SUMS, USAGE
from coldrec_spark.progress import count

# Given co-views come without users. Their logarithms stand in for users at this rate.
USERS_PER_LOG = 15
SKIPPED = ("pairs_outside_catalog", "self_pairs", "weightless_pairs")


class Numbered(NamedTuple):
    """Edges between places in the catalog's ascending ids."""

    source: Array
    target: Array
    counts: Array
    skipped: Array
    """The number of edges for each of SKIPPED."""


def numbered(pairs: pa.Table, groups: int, ids: pa.Array) -> Iterator[Numbered]:
    """Each group's share of the edges both ways, from `item_a, item_b` and any `count`."""
    ends = pairs["item_a"], pairs["item_b"]
    a, b = np.split(
        lookup(pa.chunked_array([*ends[0].chunks, *ends[1].chunks], pa.string()), ids), 2
    )
    counts = np.asarray(pairs["count"], float) if "count" in pairs.column_names else np.ones(len(a))
    is_used, skipped = _sorted_out((a < 0) | (b < 0), a == b, counts)
    used = np.flatnonzero(is_used)
    source, target = np.append(a[used], b[used]), np.append(b[used], a[used])
    counts, skipped = np.tile(counts[used], 2), 2 * skipped
    group = (source % groups).astype(np.min_scalar_type(groups))
    order = np.argsort(group, kind="stable")
    for number, own in enumerate(np.split(order, np.bincount(group, None, groups).cumsum()[:-1])):
        yield Numbered(source[own], target[own], counts[own], skipped * (number == 0))


def edges_of_numbered(pieces: list[Numbered], ids: pa.Array) -> Edges:
    *columns, skipped = zip(*pieces, strict=True)
    source, target, counts = map(np.concatenate, columns)
    (sources, row), (targets, column) = used_ids(ids, source), used_ids(ids, target)
    edges = Edges.between(sources, targets, row, column, counts)
    return replace(edges, skipped=(len(counts) - edges.counts.nnz, *np.sum(skipped, axis=0)))


def edges_of_marked(rows: pa.Table) -> Edges:
    """From `src, dst, count`, in which a count of -1 marks an end that is not in the catalog."""
    counts, is_loop = np.asarray(rows["count"]), np.asarray(pc.equal(rows["src"], rows["dst"]))
    is_used, skipped = _sorted_out(counts < 0, is_loop, counts)
    edges = Edges.of(rows if is_used.all() else rows.filter(is_used))
    return replace(edges, skipped=(is_used.sum() - edges.counts.nnz, *skipped))


def _sorted_out(is_outside: Array, is_loop: Array, counts: Array) -> tuple[Array, Array]:
    """Which pairs are used, and how many each of SKIPPED is the first reason against."""
    reason = np.select([is_outside, is_loop, ~(counts > 0)], [1, 2, 3])
    return reason == 0, np.bincount(reason, minlength=1 + len(SKIPPED))[1:]


def count_given(graph: Passes) -> None:
    """Note how many of the given pairs are used, and why the others are not."""
    names = ("coview_pairs", "repeated_pairs", *SKIPPED)
    (found,) = graph.sum_once(_both_ways) or (np.zeros(len(names)),)
    count(dict(zip(names, found / 2, strict=True)))


def _both_ways(block: Edges) -> tuple[Array]:
    return (np.array([block.counts.nnz, *block.skipped]),)


def given_usage(block: Edges) -> pa.Table:
    """USAGE, for given co-views. An item has at least as many users as its largest count."""
    block, size = block.only(block.counts.data > 0), len(block.sources)
    largest = np.zeros(size)
    np.maximum.at(largest, block.rows, block.counts.data)
    users = USERS_PER_LOG * np.log1p(largest)
    sums = dict.fromkeys(SUMS, np.bincount(block.rows, block.counts.data, size))
    sums |= {"users": users, "company": users, "followed": np.zeros(size)}
    no_bins = row_lists(np.zeros((size, 0), np.float32))
    values = (own.astype(np.float32) for own in sums.values())
    return pa.table(
        [block.sources, pa.nulls(size, pa.float64()), no_bins, no_bins, *values], schema=USAGE
    )
