"""The fast kernel of `signals.py`. Each view of a query has a SIMD lane.

A query's sources are spread out once for all of its pairs. Its links are read from the sources'
side, since a user has far fewer items than a candidate has links.

Below, `own` are one query's entries, `paired` its candidates, and `sums` has a row of lanes for
each of those candidates and each channel.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.compiled import borrowing, compiled
from coldrec_spark.kernels.intrinsics import (
    BITS,
    LANES,
    LINE,
    add_lanes,
    add_rows,
    lowest_bit,
    prefetch,
)

SEARCHED = 24
"""A source with this many links for each of a query's pairs is searched, and not read through."""
WAITING = 1024
"""So many links are asked for from memory before the first is added."""


@compiled()
def add_signals(
    entries: Any, sources: Any, targets: Any, postings: Any, layout: Any, pairs: Any, found: Any
) -> None:
    (entry_offsets, entry_sources, weights), (queries, candidates) = entries, pairs
    (slots, cited, terms), (values, strongest, strengths) = layout, found
    (firsts, most), size, channels = _runs(queries), len(targets[0]), slots.shape[1]
    room = np.empty((most * channels, LANES), np.float32)
    for_links = (
        np.zeros(size, np.uint8),
        np.empty(size, np.uint32),
        np.empty((2, WAITING + most + 1), np.uint32),
        np.empty((most, 3), np.float32),
    )
    spread = np.empty((terms + 1, LANES), np.float32)
    for_terms = (np.zeros(terms, np.uint32), np.empty(terms + 2, np.uint32), spread)
    strongest[:], strengths[:] = -1, 0
    for run in range(len(firsts) - 1):
        first, last = firsts[run], firsts[run + 1]
        start, end = entry_offsets[queries[first]], entry_offsets[queries[first] + 1]
        own, paired = (entry_sources[start:end], weights[start:end]), candidates[first:last]
        sums = room[: len(paired) * channels]
        citing = cited, start, strongest[first:last], strengths[first:last]
        sums[:] = 0
        _ask_for_memory(own[0], paired, sources, targets, postings)
        _add_links(sums, own, paired, sources[4], postings, for_links, citing)
        _add_terms(sums, own, paired, sources, targets, for_terms)
        for view in range(len(slots)):
            if not _add_dense(sums, own, paired, sources[3], targets, slots, view):
                continue
            for channel in range(channels):
                slot = slots[view, channel]
                for pair in range(len(paired) if slot >= 0 else 0):
                    values[slot, first + pair] = sums[pair * channels + channel, view]


@compiled()
def _runs(queries: Array) -> tuple[Array, int]:
    """Where each query's pairs start and the last one's end, and the most pairs of one."""
    firsts, runs, most = np.zeros(len(queries) + 1, np.int64), 0, 0
    for end in range(1, len(queries) + 1):
        if end == len(queries) or queries[end] != queries[end - 1]:
            firsts[runs + 1], most, runs = end, max(most, end - firsts[runs]), runs + 1
    return firsts[: runs + 1], most


@borrowing()
def _ask_for_memory(rows: Array, paired: Array, sources: Any, targets: Any, postings: Any) -> None:
    """Most of the time would go to waiting for it."""
    offsets, terms, values, dense, columns = sources
    bounds, target_terms, target_values, _, target_dense, _ = targets
    (starts, linked, _), width = postings, dense.shape[1]
    for source in rows:
        for at in range(offsets[source], offsets[source + 1] + LINE - 1, LINE):
            prefetch(terms, at)
            prefetch(values, at)
        for at in range(0, width + LINE - 1, LINE):
            prefetch(dense, source * width + at)
        column = columns[source]
        if column >= 0 and starts[column + 1] - starts[column] <= SEARCHED * len(paired):
            for at in range(starts[column], starts[column + 1] + LINE - 1, LINE):
                prefetch(linked, at)
    for target in paired:
        for at in range(bounds[target, 0], bounds[target, -1] + LINE - 1, LINE):
            prefetch(target_terms, at)
            prefetch(target_values, at)
        for at in range(0, width + LINE - 1, LINE):
            prefetch(target_dense, target * width + at)


@borrowing()
def _add_links(
    sums: Array, own: Any, paired: Array, columns: Array, postings: Any, room: Any, citing: Any
) -> None:
    """It also notes each pair's strongest link of each kind."""
    (rows, weights), (starts, linked, links) = own, postings
    (is_paired, pair_of, waiting, largest), (cited, first_entry, strongest, strengths) = (
        room,
        citing,
    )
    channels, count, cites = len(sums) // len(paired), 0, cited.any()
    largest[: len(paired)] = 0
    for pair, target in enumerate(paired):
        pair_of[target], is_paired[target] = pair, 1
    for entry, source in enumerate(rows):
        column, before = columns[source], count
        if column >= 0:
            span = np.int64(starts[column]), np.int64(starts[column + 1])
            count = _find_links(linked, span, paired, is_paired, waiting, count)
        for match in range(before, count):
            waiting[1, match] = entry
            prefetch(links, 3 * waiting[0, match])
        if count < WAITING and entry + 1 < len(rows):
            continue
        for match in range(count):
            at, owner, standing = waiting[0, match], waiting[1, match], np.float32(0)
            pair = pair_of[linked[at]]
            for link in range(3):
                add_lanes(sums, pair * channels + link, weights, owner, links[at, link])
            for view in range(len(cited) if cites else 0):
                standing += cited[view] * weights[owner, view]
            for link in range(3 if cites else 0):
                if standing * links[at, link] > largest[pair, link]:
                    largest[pair, link] = standing * links[at, link]
                    strongest[pair, link], strengths[pair, link] = (
                        first_entry + owner,
                        links[at, link],
                    )
        count = 0
    for target in paired:
        is_paired[target] = 0


@borrowing()
def _find_links(
    linked: Array, span: Any, paired: Array, is_paired: Array, waiting: Array, count: int
) -> int:
    """Add those of a source's links that lead to a paired candidate to the `count` that wait."""
    start, end = span
    if end - start > SEARCHED * len(paired):
        absent = len(is_paired) - (end - start)
        for target in paired:  # in a list of nearly all candidates, few places are possible
            at = start + max(target - absent, 0)
            places = min(start + target + 1, end) - at
            while places > 1:
                half = places // 2
                at += half * (linked[np.uint32(at + half)] <= target)
                places -= half
            waiting[0, count] = at
            count += linked[at] == target
        return count
    for base in range(start, end, BITS):
        bits = 0  # gathering the tests in a number takes neither a branch nor a store
        for at in range(min(base + BITS, end) - 1, base - 1, -1):
            bits = 2 * bits + is_paired[linked[np.uint32(at)]]
        while bits:
            waiting[0, count] = base + lowest_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    return count


@borrowing()
def _add_terms(sums: Array, own: Any, paired: Array, sources: Any, targets: Any, room: Any) -> None:
    """`spread` has a row for each of the query's terms, after an empty one for all others."""
    (rows, weights), (offsets, terms, values, _, _) = own, sources
    (bounds, their_terms, their_values, of_parts, _, _), (place_of, met, spread) = targets, room
    channels, used, spread[0] = len(sums) // len(paired), 1, 0
    for entry, source in enumerate(rows):
        spread[used : used + np.int64(offsets[source + 1] - offsets[source])] = 0
        for at in range(offsets[source], offsets[source + 1]):
            term = terms[at]  # no branch could foresee whether it is new
            is_new, met[used] = place_of[term] == 0, term
            place = place_of[term] = place_of[term] + used * is_new
            used += is_new
            add_lanes(spread, place, weights, entry, values[at])
    for pair, target in enumerate(paired):
        for part, channel in enumerate(of_parts):
            row = pair * channels + channel
            span = np.int64(bounds[target, part]), np.int64(bounds[target, part + 1])
            add_rows(sums, row, spread, place_of, their_terms, their_values, span)
    for place in range(1, used):
        place_of[met[place]] = 0


@compiled(fastmath={"reassoc"})
def _add_dense(
    sums: Array, own: Any, paired: Array, dense: Array, targets: Any, slots: Array, view: int
) -> bool:
    """One view's dense channels. Returns whether the query has that view at all."""
    (rows, weights), (_, _, _, _, their_dense, ranges) = own, targets
    if not weights[:, view].any():
        return False
    mean = np.zeros(dense.shape[1], np.float32)
    for entry, source in enumerate(rows):
        weight = weights[entry, view]
        for column in range(len(mean) if weight else 0):
            mean[column] += weight * dense[source, column]
    for part in range(len(ranges)):
        channel, start, end = ranges[part, 0], ranges[part, 1], ranges[part, 2]
        for pair in range(len(paired) if slots[view, channel] >= 0 else 0):
            total, target = np.float32(0), paired[pair]
            for column in range(np.uint32(start), np.uint32(end)):
                total += mean[column] * their_dense[target, column]
            sums[pair * slots.shape[1] + channel, view] = total
    return True
