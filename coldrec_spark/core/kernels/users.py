"""A row block of users, with the items of all domains side by side and the target's last."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.text import unit_hashes
from coldrec_spark.core.kernels.vectors import (
    Array,
    entry_rows,
    keep_entries,
    only_entries,
    reciprocal,
    single,
    with_data,
)


@dataclass(frozen=True)
class Layout:
    offsets: Array
    """Where each domain's columns start, and where the last one's end."""
    is_rated: Array
    """For each domain: are its values ratings? If not, they are the weights of events."""
    like_from: Array

    @property
    def domains(self) -> int:
        return len(self.is_rated)

    @property
    def sources(self) -> int:
        """The number of source columns."""
        return int(self.offsets[-2])

    @cached_property
    def domain_of(self) -> Array:
        return np.repeat(np.arange(self.domains), np.diff(self.offsets))

    def cells(self, matrix: sp.csr_matrix) -> Array:
        """Each entry's place in a users x domains matrix."""
        rows = entry_rows(matrix.indptr).astype(np.int64)
        return np.asarray(rows * self.domains + self.domain_of[matrix.indices])

    def per_domain(self, matrix: sp.csr_matrix, values: Array | None = None) -> Array:
        """Users x domains: the sums of the values, or the counts of the entries."""
        sums = np.bincount(self.cells(matrix), values, matrix.shape[0] * self.domains)
        return sums.reshape(-1, self.domains)

    def likes(self, matrix: sp.csr_matrix) -> sp.csr_matrix:
        """1 for a rating that is not low; log2(1 + weight) for an event."""
        domain = self.domain_of[matrix.indices]
        strength = np.where(
            self.is_rated[domain],
            matrix.data >= self.like_from[domain],
            np.log2(1 + np.maximum(matrix.data, 0)),
        )
        return only_entries(with_data(matrix, strength), strength > 0)

    def unit(self, likes: sp.csr_matrix) -> sp.csr_matrix:
        """Each user's row with length 1 within each domain."""
        scale = reciprocal(np.sqrt(self.per_domain(likes, likes.data**2))).ravel()
        return with_data(likes, likes.data * scale[self.cells(likes)])

    def split(self, matrix: sp.csr_matrix) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        return matrix[:, : self.sources], matrix[:, self.sources :]


@dataclass(frozen=True)
class Users:
    ids: pa.Array
    draw: Array
    """A seeded hash of each id, in [0, 1): it decides every sample and hold-out."""
    matrix: sp.csr_matrix


@dataclass(frozen=True)
class Packed:
    """Users whose columns are still the block's own (domain, item) pairs."""

    users: Users
    domains: Array
    items: pa.Array
    repeats: Array
    """For each column, how many repeated rows were merged."""

    def onto(self, columns: Array, width: int) -> Users:
        """Entries whose column is -1 are dropped."""
        places = columns[self.users.matrix.indices]
        moved = keep_entries(self.users.matrix, places >= 0, places, width)
        return replace(self.users, matrix=moved.sorted_indices())


def pack(rows: pa.Table, is_rated: Array, seed: int) -> Packed:
    """`user_id, domain, item_id, value, time` to one entry for each user and item.

    Of repeated ratings the latest counts, or the mean of the latest; of events, the heaviest.
    """
    users, items = (pc.dictionary_encode(single(rows[name])) for name in ("user_id", "item_id"))
    names = len(items.dictionary)
    in_domain = np.asarray(rows["domain"]).astype(np.int64) * names + np.asarray(items.indices)
    columns = pc.dictionary_encode(pa.array(in_domain))
    width, keys = len(columns.dictionary), np.asarray(columns.dictionary)
    cell = np.asarray(users.indices).astype(np.int64) * width + np.asarray(columns.indices)
    order = np.argsort(cell)
    cell, values = cell[order], np.asarray(rows["value"])[order]
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    sizes = np.diff(starts, append=len(cell))
    row, column = np.divmod(cell[starts], width)
    if len(starts) < len(cell):
        times = np.asarray(rows["time"].fill_null(-(2**62)))[order]
        is_latest = times == np.repeat(np.maximum.reduceat(times, starts), sizes)
        mean = np.add.reduceat(values * is_latest, starts) / np.add.reduceat(is_latest * 1, starts)
        values = np.where(
            is_rated[keys // names][column], mean, np.maximum.reduceat(values, starts)
        )
    offsets = np.append(0, np.cumsum(np.bincount(row)))
    matrix = sp.csr_matrix((values.astype(np.float32), column, offsets), (len(offsets) - 1, width))
    block = Users(users.dictionary, unit_hashes(users.dictionary.to_pylist(), seed), matrix)
    repeats = np.bincount(column, sizes - 1, width)
    return Packed(block, keys // names, items.dictionary.take(keys % names), repeats)
