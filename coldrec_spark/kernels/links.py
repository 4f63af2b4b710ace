"""Link each candidate to the known items that speak for it.

    shared      the candidate's own row of shared users
    inherited   the mean of its lookalikes' rows, each weighted by its squared cosine
    near        the cubed cosine of each lookalike, which finds the next item of a series

The three stand on the entries of one candidates x known items matrix.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.intrinsics import BITS, LINE, lowest_bit, prefetch
from coldrec_spark.kernels.selection import kth_largest
from coldrec_spark.kernels.sparse import arrays_of, csr

LINKS = ("shared", "inherited", "near")
SHARED, INHERITED, NEAR = range(len(LINKS))


class Links(NamedTuple):
    """CSR arrays of candidates x known items, with sorted columns."""

    offsets: Array
    known: Array
    values: Array
    """Entries x LINKS."""
    lenders: Array
    """For each entry, the lookalike that gives most of what it inherits, or -1."""

    def matrix(self, data: Array, width: int) -> sp.csr_matrix:
        return csr(data, self.known, self.offsets, width)


def linked(own: sp.csr_matrix, lookalikes: sp.csr_matrix, lent: sp.csr_matrix, most: int) -> Links:
    """`own` and `lookalikes` have a row for each candidate, and `lent` one for each known item.

    A candidate keeps its own entries, its lookalikes, and the `most` largest of the others. Those
    that tie at the cut all go, so that the order of the ids never decides.
    """
    if not switch.uses_numba:
        return plain_linked(own, lookalikes, lent, most)
    room = own.nnz + lookalikes.nnz + own.shape[0] * min(most, own.shape[1])
    links = Links(
        np.zeros(own.shape[0] + 1, np.int64),
        np.empty(room, np.int32),
        np.empty((room, len(LINKS)), np.float32),
        np.empty(room, np.int32),
    )
    _link(arrays_of(own), arrays_of(lookalikes), arrays_of(lent), most, tuple(links))
    return Links(links.offsets, *(part[: links.offsets[-1]].copy() for part in links[1:]))


@switch.compiled_if_used
def _link(own: tuple, lookalikes: tuple, lent: tuple, most: int, links: tuple) -> None:
    own_offsets, own_items, own_values = own
    alike_offsets, alike_items, cosines = lookalikes
    lent_offsets, lent_items, lent_values = lent
    offsets, known, values, lenders = links
    width = len(lent_offsets) - 1
    place = np.full(width, -1, np.int32)
    touched, chief = np.empty(width, np.int32), np.empty(width, np.int32)
    sums, largest = np.empty((width, 3)), np.empty(width)
    rounded, is_kept = np.empty(width, np.float32), np.zeros(width // BITS + 1, np.int64)
    for row in range(len(offsets) - 1):
        size = 0
        for at in range(own_offsets[row], own_offsets[row + 1]):
            place[own_items[at]], touched[size] = size, own_items[at]
            sums[size, 0], sums[size, 1], sums[size, 2] = own_values[at], 0, 0
            largest[size], chief[size] = 0, -1
            size += 1
        total = 0.0
        for at in range(alike_offsets[row], alike_offsets[row + 1]):
            item, cosine = alike_items[at], np.float64(cosines[at])
            if place[item] < 0:
                place[item], touched[size] = size, item
                sums[size, 0], sums[size, 1], largest[size], chief[size] = 0, 0, 0, -1
                size += 1
            sums[place[item], 2] = cosine**3
            if lent_offsets[item + 1] > lent_offsets[item]:
                total += cosine**2
            for entry in range(lent_offsets[item], lent_offsets[item + 1], LINE):
                prefetch(lent_items, entry)
                prefetch(lent_values, entry)
        certain = size
        for at in range(alike_offsets[row], alike_offsets[row + 1]):
            lender, weight = alike_items[at], np.float64(cosines[at]) ** 2
            for entry in range(lent_offsets[lender], lent_offsets[lender + 1]):
                item, gift = lent_items[entry], weight * lent_values[entry] / total
                slot = place[item]
                if slot < 0:
                    slot, place[item], touched[size] = size, size, item
                    sums[slot, 0], sums[slot, 1], sums[slot, 2], largest[slot] = 0, 0, 0, 0
                    size += 1
                sums[slot, 1] += gift
                if gift > largest[slot]:
                    largest[slot], chief[slot] = gift, lender
        cut = np.float32(-1)
        if size - certain > most:
            for slot in range(certain, size):
                rounded[slot] = sums[slot, 1]
            cut = kth_largest(rounded[certain:size], most + 1)
        for slot in range(size):  # bits put them in order faster than a sort does
            if slot < certain or np.float32(sums[slot, 1]) > cut:
                is_kept[touched[slot] // BITS] |= 1 << (touched[slot] % BITS)
        end = offsets[row]
        for word in range(len(is_kept)):
            while is_kept[word]:
                item = word * BITS + lowest_bit(is_kept[word])
                is_kept[word] &= is_kept[word] - 1
                known[end], lenders[end] = item, chief[place[item]]
                for link in range(3):
                    values[end, link] = sums[place[item], link]
                end += 1
        offsets[row + 1] = end
        for slot in range(size):
            place[touched[slot]] = -1


def plain_linked(
    own: sp.csr_matrix, lookalikes: sp.csr_matrix, lent: sp.csr_matrix, most: int
) -> Links:
    """The same in SciPy, one candidate at a time."""
    nothing = np.zeros(0, np.int32)
    rows = [(nothing, np.zeros((0, len(LINKS)), np.float32), nothing)]
    for row in range(own.shape[0]):
        alike = lookalikes.indices[lookalikes.indptr[row] : lookalikes.indptr[row + 1]]
        cosines = lookalikes.data[lookalikes.indptr[row] : lookalikes.indptr[row + 1]].astype(float)
        mine, theirs = own[row], lent[alike]
        items = np.unique(np.concatenate([mine.indices, alike, theirs.indices]))
        weights = cosines**2 * (theirs.getnnz(axis=1) > 0)
        gifts = weights[:, None] * theirs[:, items].toarray() / (weights.sum() or 1)
        values = np.zeros((len(items), len(LINKS)), np.float32)
        values[:, SHARED], values[:, INHERITED] = mine[:, items].toarray()[0], gifts.sum(axis=0)
        values[np.searchsorted(items, alike), NEAR] = cosines**3
        chief = np.vstack([np.zeros(len(items)), gifts]).argmax(axis=0)
        is_kept = np.isin(items, np.append(mine.indices, alike))
        others = np.sort(values[~is_kept, INHERITED])[::-1]
        is_kept |= values[:, INHERITED] > (others[most] if len(others) > most else -1)
        rows.append((items[is_kept], values[is_kept], np.append(-1, alike)[chief][is_kept]))
    known, values, lenders = (np.concatenate(part) for part in zip(*rows, strict=True))
    offsets = np.cumsum([len(items) for items, _, _ in rows])
    return Links(offsets, known.astype(np.int32), values, lenders.astype(np.int32))
