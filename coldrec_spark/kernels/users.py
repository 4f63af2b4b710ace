"""A row block of users, with the items of all domains side by side and the target's last."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows, reciprocal
from coldrec_spark.kernels.sparse import with_data
from coldrec_spark.storable import storable


@storable
@dataclass(frozen=True)
class Layout:
    offsets: Array
    """Where each domain's columns start, and where the last one's end."""
    is_rated: Array
    """For each domain: are its values ratings? If not, they are the weights of events."""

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

    def unit(self, likes: sp.csr_matrix) -> sp.csr_matrix:
        """Each user's row with length 1 within each domain."""
        scale = reciprocal(np.sqrt(self.per_domain(likes, likes.data**2))).ravel()
        return with_data(likes, likes.data * scale[self.cells(likes)])

    def split(self, matrix: sp.csr_matrix) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        return matrix[:, : self.sources], matrix[:, self.sources :]


@dataclass(frozen=True)
class Users:
    draw: Array
    """A seeded hash of each id, in [0, 1): it decides every sample and hold-out."""
    matrix: sp.csr_matrix
