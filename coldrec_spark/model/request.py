"""What is asked of a model, and the kinds of row that its lists hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark import columns
from coldrec_spark.kernels.arrays import Array, Index, found_or
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.settings.jobs import JobSettings

ORIGINS = (
    columns.FROM_MODEL,
    columns.POPULAR,
    columns.NEWEST,
    columns.CONTROL,
    columns.PINNED,
    columns.EXPLORATION,
)
MODEL, POPULAR, NEWEST, CONTROL, PINNED, EXPLORED = range(len(ORIGINS))
CONTROL_SALT = 7919
"""It keeps the control group apart from every other sample that the seed draws."""


class Exposure(NamedTuple):
    """How many lists each item would be in without exploration."""

    items: Index
    lists: Array
    usual: float

    def of(self, ids: pa.Array | pa.ChunkedArray) -> Array:
        return found_or(self.lists, self.items.find(ids))


@dataclass(frozen=True)
class Request:
    k: int
    moment: float
    pins: Pins | None = None
    exposure: Exposure | None = None
    where: Mapping[str, object] = field(default_factory=dict)
    only: pa.Array | None = None
    without: pa.Array | None = None
    """Items to leave out. Other variants of their products stay."""
    types: Types = field(default_factory=dict)
    """How the catalog's columns were read, which `where` needs for dates."""
    lean: Callable[[CandidateBlock, Array], Array] | None = None
    """More factors for these rows of a shortlist, such as a visitor's on an item's page."""

    def seed(self, settings: JobSettings) -> int:
        """That of exploration, whose draws change with the moment."""
        return (settings.seed + int(self.moment)) % 2**31


def in_control(ids: pa.Array | pa.ChunkedArray, settings: JobSettings) -> Array:
    """Which lists get the simple rule: the same in every run, and never one with an empty id."""
    if not settings.control:
        return np.zeros(len(ids), bool)
    is_drawn = unit_hashes(ids, settings.seed + CONTROL_SALT) < settings.control
    return np.asarray(is_drawn & np.asarray(pc.not_equal(ids, "")))
