"""What events since the run make of the ranker's scores.

An item's own part of a score is linear in signals that only its counts and its age decide. So a
later activity shifts it, by the weights times the change of those signals.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.model.activity import Activity
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.rules.availability import flags


def shift_of(model: Hybrid, block: CandidateBlock, activity: Activity, published: Array) -> Array:
    """`activity` has a row for each candidate."""
    assert block.traits
    describing = replace(model.describing, known=replace(model.known, activity=activity))
    signals = describing.own_signals(np.arange(len(block)), published, flags(block.facts["is_new"]))
    shift = np.zeros(len(block), np.float32)
    for weight, now, then in zip(
        model.ranker.of_items(), signals, block.traits.signals.T, strict=False
    ):
        shift += weight * (now.astype(np.float32) - then)
    return shift
