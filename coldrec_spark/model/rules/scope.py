"""Which items of a catalog become a run's candidates."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, lookup, single
from coldrec_spark.model.rules.availability import may_be_shown
from coldrec_spark.model.rules.pins import Pins


def is_candidate(facts: pa.Table, in_scope: Array, pins: Pins | None, moment: float) -> Array:
    """An item that may be shown is one if it is in scope, or if some list pins it."""
    is_pinned = lookup(facts["item_id"], single(pins.rows["item_id"])) >= 0 if pins else False
    return np.asarray(may_be_shown(facts, moment) & (in_scope | is_pinned))
