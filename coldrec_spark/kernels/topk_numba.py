"""The fast top-k kernel: score in float32, shortlist, and rescore in float64.

For each query, one float32 row holds a score for every candidate:

    1. BLAS fills it from the dense parts.
    2. A rare term's postings are added into it. A common term is one byte for each candidate,
       rounded up, and is added in a SIMD sweep.
    3. Folded into lanes, it gives each lane's maximum in one SIMD sweep:

           row:   .1 .0 .7 .2 | .3 .1 .0 .2 | .0 .9 .1 .1
           peaks: .3 .9 .7 .2

       The k-th largest peak is a floor under the k-th largest score, so only about k lanes
       are read again. A heap fed by a plain scan cannot use SIMD, and on short documents the
       scan is most of the work.
    4. Whatever lies within the error of the bytes and of float32 of the k-th score is rescored
       in float64, in the candidate's own order of terms, so that equal vectors tie exactly.

A search for shortlists uses no bytes. Without BLAS its float32 row is then the same in every batch
and block, so it skips step 4, which would be most of the work for a hundred rows. Its queries are
long, so `frequent_numba.py` first adds their frequent terms, for many queries at once.

The price is a sweep over all candidates for each query, however few of them share a term.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy import float32 as f4

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.compiled import borrowing, compiled
from coldrec_spark.kernels.frequent_numba import add_frequent
from coldrec_spark.kernels.intrinsics import LINE, WIDE_LANES, prefetch
from coldrec_spark.kernels.operands import ANY, Candidates, Queries
from coldrec_spark.kernels.sparse import arrays_of, with_data

AHEAD = 4  # how many terms before their use postings are prefetched
PREFETCHED = 16 * LINE  # the processor fetches the rest of a term's postings by itself
TILE_BYTES = 24 << 20
NARROW = 4  # so few dense columns are added in the cache, where BLAS would fill a whole tile
STRETCH, FEW_LEFT = 64, 100  # one SIMD test passes over a stretch of struck-out candidates
HALF_EPSILON = 2.0**-8
"""The most by which rounding to 16 bits changes a float, as a share of it."""
ONE = np.uint64(1)  # an unsigned index needs no test for a negative one
EPSILON = float(np.finfo(np.float32).eps)


def fill(
    queries: Queries, candidates: Candidates, scale: Array, cap: int, rows: Array, scores: Array
) -> None:
    """Fill `rows` and `scores`, both queries x k."""
    block, size = candidates.vectors, len(candidates.vectors)
    sparse = queries.vectors.onto(block.keys)
    width = min(queries.vectors.dense.shape[1], block.dense.shape[1])
    query_dense = np.ascontiguousarray(queries.vectors.dense[:, :width], np.float32)
    block_dense = np.ascontiguousarray(block.dense[:, :width], np.float32)
    query_terms, postings = arrays_of(sparse), arrays_of(candidates.postings)
    is_narrow, (frequent_columns, frequent) = width <= NARROW, candidates.frequent
    rescores = not (candidates.is_for_shortlists and is_narrow)
    columns = candidates.dense_columns[:width] if is_narrow else np.zeros((0, size), np.float32)
    margins = _margins(sparse, query_dense, candidates) if rescores else np.zeros(len(rows))
    fixed = (
        (query_terms, postings, tuple(candidates.common), frequent, query_dense, columns),
        (query_terms, query_dense, arrays_of(block.sparse), block_dense),
        (scale.astype(np.float32, copy=False), float(scale.max(initial=1))),
        (arrays_of(queries.excluded), queries.match, candidates.match),
        (np.ascontiguousarray(queries.spots), candidates.spot_columns),
        (*candidates.variants, candidates.prior.astype(np.float64, copy=False), candidates.product),
        (candidates.group, cap, candidates.fallback_order, candidates.longest_list(cap), rescores),
        margins,
        np.zeros(len(block.keys) * rescores, np.float32),
    )
    has_frequent = len(frequent_columns) > 0
    if is_narrow and not has_frequent:
        _search(0, len(rows), np.empty((1, size), np.float32), True, *fixed, rows, scores)
        return
    height = WIDE_LANES if is_narrow else np.clip(TILE_BYTES // (4 * size), WIDE_LANES, 256)
    height = min(len(rows), int(height) // WIDE_LANES * WIDE_LANES)
    tile = np.empty((height, size), np.float32)
    for start in range(0, len(rows), height):
        part = query_dense[start : start + height]
        if not is_narrow and len(rows) == 1:
            error = HALF_EPSILON * float(np.abs(part[0]) @ candidates.largest[1][:width])
            _roughly(tile[0], np.array(part[0]), candidates.dense_halves, error)
            margins += 2 * error
        elif not is_narrow:
            np.matmul(part, block_dense.T, out=tile[: len(part)])
        if has_frequent:
            add_frequent(tile[: len(part)], start, query_terms, postings, candidates, is_narrow)
        _search(start, start + len(part), tile, False, *fixed, rows, scores)


def _margins(sparse: sp.csr_matrix, dense: Array, candidates: Candidates) -> Array:
    """Each addition may round by EPSILON of the products' absolute sum, which `bound` exceeds."""
    (of_terms, of_dense), width = candidates.largest, dense.shape[1]
    bound = with_data(sparse, np.abs(sparse.data)) @ of_terms + np.abs(dense) @ of_dense[:width]
    return np.asarray((np.diff(sparse.indptr) + width + 8) * EPSILON * bound, np.float64)


def add_up(
    queries: sp.csr_matrix,
    candidates: sp.csr_matrix,
    pairs: tuple[Array, Array],
    sums: Array,
    columns: Array,
) -> None:
    """A query's row is spread out once for all of its pairs, where SciPy would copy it for each."""
    weights = np.zeros(candidates.shape[1], np.float32)
    _add_up(arrays_of(queries), arrays_of(candidates), pairs, weights, sums, columns)


@compiled()
def _search(
    start: int,
    stop: int,
    tile: Array,
    clear: bool,
    index: Any,
    exact: Any,
    scaling: Any,
    filters: Any,
    spots: Any,
    variants: Any,
    limits: Any,
    margins: Array,
    weights: Array,
    rows: Array,
    scores: Array,
) -> None:
    group, cap, fallback_order, longest, rescores = limits
    size, k = tile.shape[1], min(rows.shape[1], longest)
    leaders = np.empty((group.max() + 2 if len(group) else 0) * (cap if cap < k else 0), np.float32)
    found = np.empty(size + 1, np.int32)
    peaks = np.empty(size, np.float32)
    taken = np.zeros(group.max() + 2 if len(group) else 0, np.int32)
    scale, largest_scale = scaling
    prior, product = variants[2:]
    met_in, attempt = np.zeros(product.max() + 1 if len(product) else 0, np.int64), 0
    for q in range(start, stop):
        row = tile[0] if clear else tile[q - start]
        if clear:
            row[:] = 0
        margin = (margins[q] + _add_terms(row, q, index)) * largest_scale
        _apply_rules(row, q, scale, filters)
        if len(spots[0]):
            _strike_far(row, spots[0][q], spots[1])
        want, is_thinned = k, len(leaders) == 0
        must_thin = 4 * k > longest
        while True:
            if must_thin and not is_thinned:
                if len(product):  # else variants of one product would count as a group's leaders
                    count = _contenders(row, variants, margin, found)
                    rescored = _exactly(
                        row, q, found[:count], rescores, exact, weights, scale, filters
                    )
                    _keep_best_variants(row, variants, found[:count], rescored)
                is_thinned = _thin(row, group, cap, margin, leaders)
            count = _shortlist(row, want, margin, peaks, found)
            rescored = _exactly(row, q, found[:count], rescores, exact, weights, scale, filters)
            best, kept, attempt = _best(rescored, found, want), 0, attempt + 1
            for at in best:
                is_first = kept < k and _meet(found[at], product, met_in, attempt)
                if is_first and _admit(found[at], group, cap, taken):
                    rows[q, kept], scores[q, kept] = found[at], rescored[at]
                    kept += 1
            if kept == k or len(best) < want:
                break
            _release(rows[q, :kept], group, taken)  # the cap cut too many: look deeper
            must_thin = want > (4 * k if len(product) else k)
            if is_thinned or not must_thin:
                want *= 4
        if kept < k:
            for at in best:
                row[found[at]] = -np.inf
            for candidate in _left(row, fallback_order, prior, found):
                is_first = row[candidate] > -np.inf and _meet(candidate, product, met_in, attempt)
                if is_first and _admit(candidate, group, cap, taken):
                    rows[q, kept], scores[q, kept] = candidate, 0.0
                    kept += 1
                    if kept == k:
                        break
        _release(rows[q, :kept], group, taken)


@compiled(fastmath={"reassoc", "contract"})
def _roughly(row: Array, query: Array, halves: Array, error: float) -> None:
    """A lone query waits for memory, so it reads half of each float. No product is understated."""
    for j in range(len(row)):
        own, total = halves[j], f4(0)
        for at in range(len(query)):
            total += query[at] * np.uint32(np.uint32(own[at]) << np.uint32(16)).view(f4)
        row[j] = total + error


@compiled()
def _exactly(
    row: Array,
    q: int,
    found: Array,
    rescores: bool,
    exact: Any,
    weights: Array,
    scale: Array,
    filters: Any,
) -> Array:
    """The scores by which these candidates are ordered."""
    if not rescores:
        scores = np.empty(len(found))
        for at in range(len(found)):
            scores[at] = row[found[at]]
        return scores
    scores = _rescore(q, found, exact, weights)
    _rescale(scores, q, found, scale, filters[0])
    return scores


@borrowing()
def _meet(candidate: int, product: Array, met_in: Array, attempt: int) -> bool:
    """Whether it is the first variant of its product in this attempt at a list, and so the best."""
    if len(product) == 0 or product[candidate] == ANY:
        return True
    is_first = met_in[product[candidate]] != attempt
    met_in[product[candidate]] = attempt
    return bool(is_first)


@compiled()
def _left(row: Array, fallback_order: Array, prior: Array, found: Array) -> Array:
    """The fallback's order. Where the rules have left few candidates, it holds only those."""
    count, bits, never = 0, row.view(np.int32), f4(-np.inf).view(np.int32)
    for start in range(0, len(fallback_order), STRETCH):
        stretch, differences = bits[start : start + STRETCH], np.int32(0)
        for j in range(len(stretch)):
            differences = np.int32(differences | (stretch[j] ^ never))
        for j in range(len(stretch) if differences else 0):
            found[count] = start + j
            count += stretch[j] != never
        if count > FEW_LEFT:
            return fallback_order
    left = np.empty(count, np.int64)
    for at in range(count):  # Numba's own sort would take seconds to compile
        slot = at
        while slot and prior[left[slot - 1]] < prior[found[at]]:
            left[slot] = left[slot - 1]
            slot -= 1
        left[slot] = found[at]
    return left


@compiled()
def _thin(row: Array, group: Array, cap: int, margin: float, leaders: Array) -> bool:
    """Strike out what `cap` others of its group clearly beat, so that no search need pass it."""
    leaders[:] = 0  # each group's `cap` best scores, ascending; the first slots are ANY's
    leaders[0] = np.inf
    for j in range(len(row)):
        at = (group[j] + 1) * cap
        if row[j] > leaders[at]:
            end = at + cap - 1
            while at < end and leaders[at + 1] < row[j]:
                leaders[at] = leaders[at + 1]
                at += 1
            leaders[at] = row[j]
    for at in range(cap, len(leaders), cap):
        leaders[at] = leaders[at] - margin if leaders[at] > margin else -np.inf
    leaders[0] = -np.inf
    for j in range(len(row)):
        row[j] = row[j] if row[j] >= leaders[(group[j] + 1) * cap] else -np.inf
    return True


@compiled()
def _add_terms(row: Array, q: int, index: Any) -> float:
    """Add the sparse part's products. Returns the most by which the bytes can overstate one."""
    (offsets, terms, weights), (starts, candidates, values), common, frequent, dense, columns = (
        index
    )
    slots, levels, steps = common
    for at in range(len(columns)):
        weight, column = dense[q, at], columns[at]
        for j in range(len(row) if weight else 0):
            row[j] += weight * column[j]
    first, size = np.int64(offsets[q]), np.int64(offsets[q + 1] - offsets[q])
    chosen, scaled, count = np.empty(size, np.int32), np.empty(size, np.float32), 0
    spans = np.zeros((size + AHEAD, 3), np.uint32)  # of the rare terms: start, end and entry
    for at in range(size):
        term = terms[first + at]
        spans[at, 0], spans[at, 1] = starts[term], starts[term + 1]
        chosen[at] = -2 if frequent[term] >= 0 else slots[term]
    rare = 0
    for at in range(size):
        slot, weight = chosen[at], weights[first + at]
        is_common = slot >= 0 and weight > 0
        if is_common:
            chosen[count], scaled[count] = slot, weight * steps[slot]
            count += 1
        spans[rare, 0], spans[rare, 1], spans[rare, 2] = spans[at, 0], spans[at, 1], first + at
        rare += (slot > -2) & (not is_common)
    for at in range(rare):
        coming = spans[at + AHEAD, 0]
        for j in range(coming, min(spans[at + AHEAD, 1], coming + PREFETCHED) + LINE - 1, LINE):
            prefetch(candidates, j)
            prefetch(values, j)
        start, end, weight = spans[at, 0], spans[at, 1], weights[spans[at, 2]]
        if end - start == len(row):
            every = values[start:end]
            for j in range(len(row)):
                row[j] += weight * every[j]
        else:
            for j in range(start, end):
                row[candidates[j]] += weight * values[j]
    _add_levels(row, levels, chosen[:count], scaled[:count])
    return float(scaled[:count].sum())


@borrowing(fastmath={"contract"})
def _add_levels(row: Array, levels: Array, chosen: Array, weights: Array) -> None:
    """Four terms at a time, so that the row is read and written a quarter as often."""
    whole = len(chosen) // 4 * 4
    for at in range(0, whole, 4):
        a, b = levels[chosen[at]], levels[chosen[at + 1]]
        c, d = levels[chosen[at + 2]], levels[chosen[at + 3]]
        p, q, r, s = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for j in range(len(row)):
            row[j] = row[j] + p * f4(a[j]) + q * f4(b[j]) + r * f4(c[j]) + s * f4(d[j])
    for at in range(whole, len(chosen)):
        a, p = levels[chosen[at]], weights[at]
        for j in range(len(row)):
            row[j] += p * f4(a[j])


@borrowing()
def _apply_rules(row: Array, q: int, scale: Array, filters: Any) -> None:
    (offsets, excluded, lost), query_match, candidate_match = filters
    never = np.float32(-np.inf)
    for j in range(len(scale)):
        row[j] = row[j] * scale[j] if scale[j] > 0 else never
    if len(query_match) and query_match[q] != ANY:
        key = query_match[q]
        for j in range(len(row)):
            row[j] = row[j] if candidate_match[j] == key else never
    for i in range(offsets[q], offsets[q + 1]):
        row[excluded[i]] = row[excluded[i]] * (1 - lost[i]) if lost[i] < 1 else never


@compiled()
def _strike_far(row: Array, spot: Array, columns: Array) -> None:
    """The twin of `are_near`."""
    xs, ys, zs, reaches, never = columns[0], columns[1], columns[2], columns[3], f4(-np.inf)
    own_x, own_y, own_z, own_reach = spot[0], spot[1], spot[2], spot[3]
    for j in range(len(row)):
        x, y, z = own_x - xs[j], own_y - ys[j], own_z - zs[j]
        row[j] = row[j] if x * x + y * y + z * z <= own_reach + reaches[j] else never


@compiled()
def _contenders(row: Array, variants: Any, margin: float, found: Array) -> int:
    """Strike out what another variant clearly beats, and put the close rivals into `found`."""
    members, offsets = variants[:2]
    count = 0
    for product in range(len(offsets) - 1):
        top, first, left = f4(-np.inf), count, 0
        for at in range(offsets[product], offsets[product + 1]):
            top = max(top, row[members[at]])
        for at in range(offsets[product], offsets[product + 1]):
            j = members[at]
            if top > margin and row[j] < top - margin:
                row[j] = -np.inf
            left += row[j] > -np.inf
            found[count] = j
            count += row[j] > 0
        if left == 1:
            count = first
    return count


@compiled()
def _keep_best_variants(row: Array, variants: Any, found: Array, scores: Array) -> None:
    """Of each product, keep the first in a list's order. `scores` are the exact ones of `found`."""
    members, offsets, prior = variants[:3]
    place = 0
    for product in range(len(offsets) - 1):
        best, best_merit, has_score = -1, -np.inf, False
        for at in range(offsets[product], offsets[product + 1]):
            j, score = members[at], 0.0
            if place < len(found) and found[place] == j:
                score = max(scores[place], 0.0)
                place += 1
            if row[j] == -np.inf:
                continue
            merit = score if score > 0 or len(prior) == 0 else prior[j]
            is_scored = score > 0
            if (has_score and not is_scored) or (is_scored == has_score and merit <= best_merit):
                row[j] = -np.inf
                continue
            if best >= 0:
                row[best] = -np.inf
            best, best_merit, has_score = j, merit, is_scored


@compiled()
def _rescale(scores: Array, q: int, found: Array, scale: Array, losses: Any) -> None:
    """What `_apply_rules` did to the row, in float64."""
    offsets, excluded, lost = losses
    for at in range(len(found) if len(scale) else 0):
        scores[at] *= scale[found[at]]
    for i in range(offsets[q], offsets[q + 1]):
        for at in range(len(found) if lost[i] < 1 else 0):
            if found[at] == excluded[i]:
                scores[at] *= 1 - np.float64(lost[i])


@borrowing()
def _shortlist(row: Array, want: int, margin: float, peaks: Array, found: Array) -> int:
    """Put into `found` the positive entries within `margin` of the want-th largest."""
    size = len(row)
    # An odd number of cache lines, so that one lane's entries spread over the cache's sets.
    lanes = min(size, 16 * (int(1.2 * np.sqrt(size * want)) // 16 | 1))
    # Positive floats are ordered as their bits are, and integers' maxima need no care for NaN.
    bits, peak_bits = row.view(np.int32), peaks[:lanes].view(np.int32)
    peak_bits[:] = 0
    for base in range(0, size, lanes):
        fold = bits[base : base + lanes]
        for j in range(len(fold)):
            peak_bits[j] = max(peak_bits[j], fold[j])
    floor = f4(max(_floor(peak_bits, want) - margin, 1e-37))
    count = 0
    for lane in range(lanes):
        if peaks[lane] >= floor:
            for j in range(lane, size, lanes):
                found[count] = j
                count += row[j] >= floor
    return count


@borrowing()
def _floor(bits: Array, n: int) -> float:
    """A value with n of the floats at or above it, or 0. Bisection has no branch to mispredict."""
    low, high = 0, 0x7F800000
    while high - low > 1:
        middle, above = np.int32((low + high) // 2), np.int32(0)
        for j in range(len(bits)):
            above = np.int32(above + np.int32(bits[j] >= middle))
        if above < n:
            high = int(middle)
        else:
            low = int(middle)
            if above == n:
                break
    return float(np.int32(low).view(np.float32))


@compiled()
def _rescore(q: int, found: Array, exact: Any, weights: Array) -> Array:
    (offsets, terms, values), query_dense, (starts, block_terms, block_values), block_dense = exact
    for i in range(offsets[q], offsets[q + 1]):
        weights[terms[i]] = values[i]
    for candidate in found:
        for j in range(
            starts[candidate], min(starts[candidate + 1], starts[candidate] + 128), LINE
        ):
            prefetch(block_terms, j)
            prefetch(block_values, j)
    scores = np.empty(len(found))
    for at, candidate in enumerate(found):
        score = _dot(query_dense[q], block_dense[candidate]) if block_dense.shape[1] else 0.0
        for j in range(starts[candidate], starts[candidate + 1]):
            score += np.float64(weights[block_terms[j]]) * block_values[j]
        scores[at] = score
    for i in range(offsets[q], offsets[q + 1]):
        weights[terms[i]] = 0
    return scores


@borrowing(fastmath={"reassoc"})
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * np.float64(right[i])
    return total


@compiled()
def _best(scores: Array, ids: Array, want: int) -> Array:
    """The positions of the `want` best positive scores, in order, ties to the smaller id."""
    room = min(want, len(scores))
    best, ordered, count = np.empty(room + 2, np.int64), np.empty(room + 2), 0
    ordered[0] = np.nan  # so that no slot needs a test for the start
    for at in range(len(scores)):
        score, slot = scores[at], np.uint64(count)
        if score <= 0:
            continue
        while ordered[slot] < score or (ordered[slot] == score and ids[best[slot]] > ids[at]):
            best[slot + ONE], ordered[slot + ONE] = best[slot], ordered[slot]
            slot -= ONE
        best[slot + ONE], ordered[slot + ONE] = at, score
        count = min(count + 1, room)
    return best[1 : count + 1]


@borrowing()
def _admit(candidate: int, group: Array, cap: int, taken: Array) -> bool:
    if len(group) == 0 or group[candidate] == ANY:
        return True
    if taken[group[candidate]] >= cap:
        return False
    taken[group[candidate]] += 1
    return True


@borrowing()
def _release(candidates: Array, group: Array, taken: Array) -> None:
    if len(group):
        for candidate in candidates:
            taken[group[candidate]] = 0


@compiled()
def _add_up(
    asked: Any, offered: Any, pairs: Any, weights: Array, sums: Array, columns: Array
) -> None:
    (offsets, terms, values), (starts, block_terms, block_values) = asked, offered
    (query, candidate), count = pairs, columns.shape[1]
    largest, shared = np.empty(count, np.float32), np.empty(len(weights) + 1, np.uint32)
    for at, q in enumerate(query):
        if at == 0 or q != query[at - 1]:
            for i in range(offsets[q], offsets[q + 1]):
                weights[terms[i]] = values[i]
        ahead, size = candidate[min(at + AHEAD, len(query) - 1)], 0
        for j in range(starts[ahead], starts[ahead + 1] + LINE - 1, LINE):
            prefetch(block_terms, j)
            prefetch(block_values, j)
        for j in range(starts[candidate[at]], starts[candidate[at] + 1]):
            shared[size] = j  # without a branch, since few entries are shared
            size += weights[block_terms[j]] != 0
        for slot in range(count):
            largest[slot] = 0
        for match in range(size):
            term = block_terms[shared[match]]
            product, slot = weights[term] * block_values[shared[match]], count
            sums[at] += product
            while slot and largest[slot - 1] < product:
                if slot < count:
                    largest[slot], columns[at, slot] = largest[slot - 1], columns[at, slot - 1]
                slot -= 1
            if slot < count:
                largest[slot], columns[at, slot] = product, term
        if at + 1 == len(query) or q != query[at + 1]:
            for i in range(offsets[q], offsets[q + 1]):
                weights[terms[i]] = 0
