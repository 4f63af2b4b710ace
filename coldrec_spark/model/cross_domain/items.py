"""The items' side of a cross-domain model: their columns, and their vectors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, Index, ends_of
from coldrec_spark.model.events.histories import qualified
from coldrec_spark.storable import storable


@storable
@dataclass(frozen=True, eq=False)
class ItemColumns:
    """The matrix's columns: each domain's ids in ascending order, the target's last."""

    domains: list[str]
    ids: list[pa.Array]
    names: pa.Array
    """As reasons cite them."""

    @property
    def offsets(self) -> Array:
        return ends_of(np.array([len(ids) for ids in self.ids], int))

    @cached_property
    def index(self) -> Index:
        """By the ids that histories have, in which the target is domain 0."""
        return Index(
            pa.concat_arrays(
                [qualified((at + 1) % len(self.ids), ids) for at, ids in enumerate(self.ids)]
            )
        )


@storable
@dataclass(frozen=True)
class Scores:
    """The items' side of the scores, of at most items x (components + svd_rank + cooccurring)."""

    embedding: Array
    """Items x dense columns."""
    loadings: Array
    """Target items x dense columns."""
    channel: Array
    """Each dense column's place in CHANNELS."""
    cooccurrence: sp.csr_matrix
    """Items x target items."""
