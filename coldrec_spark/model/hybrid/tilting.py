"""Ways to lean a ranker's lists without changing its candidates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, flatten
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.tilt import Factors

VISITOR_S_LIKES = 20
VISITOR_S_SHARE = 0.5
"""On an item's page, all of a visitor's likes together count this much of that item."""
# Beyond this, a product of factors would leave the range of float32.
_LARGEST_SHIFT = 25


def factors_of(model: Hybrid, block: CandidateBlock, shift: Array, is_used: Array) -> Factors:
    """Those that add `shift` to each candidate's own part of a score."""
    assert block.traits
    join = model.leaning.for_shortlist(shift, shift) / model.steepness
    of_used = _exp(block.traits.standing[:, 1] + shift) + np.float32(0.01)
    cold_join = np.where(is_used, of_used / block.vectors.dense[:, -1], np.float32(1))
    head, tail = model.leaning.scores(shift, shift, np.zeros_like(shift))
    return Factors(shift, _exp(join), cold_join, _exp(head), _exp(tail))


def surging(
    model: Hybrid, block: CandidateBlock, factors: Factors, surge: Array, trust: float
) -> Factors:
    """The factors of a shift that includes a `surge`, which the latest likes have caused.

    The discount of a list's later rows was sized for the ranker's scores, so it gives way by the
    `trust` in those likes. They say nothing of a user's taste, so for users their part of a score
    is added, as in the mixture that earned that trust. A page must stay about its item, so there
    it remains a factor.
    """
    assert block.traits
    leaning, usual = model.leaning, block.traits.standing[:, 1] + factors.shift
    relief = np.float32(trust * (leaning.tail - leaning.head)) * usual
    factors = factors._replace(tail=factors.tail * _exp(relief))
    if model.settings.KEY != "user_id":
        return factors
    of_ranker, (head, tail) = _exp(-surge), leaning.scores(usual, usual, np.zeros_like(usual))
    return factors._replace(
        head=factors.head * of_ranker,
        tail=factors.tail * of_ranker,
        shared=((1 - of_ranker) * _exp(head), (1 - of_ranker) * _exp(tail + relief)),
    )


def affinities(queries: Vectors) -> Vectors:
    """Queries whose product with a candidate is 0 unless the two have something in common."""
    dense = queries.dense.copy()
    dense[:, -2:] = 0
    return Vectors(queries.keys, queries.sparse, dense)


def towards(model: Hybrid, visitor: pa.Table) -> Callable[[CandidateBlock, Array], Array] | None:
    """Factors for some rows of a block, by how well they suit the pages of a visitor's likes.

    `visitor` is one of QUERY_ROWS. Without a like that the model knows, there are none.
    """
    ids, strength, time = (flatten(visitor[name])[1] for name in ("items", "strengths", "times"))
    position, liked = model.known.index.find(ids), np.asarray(strength)
    rows = np.flatnonzero((position >= 0) & (liked > 0))
    if not len(rows):
        return None
    rows = rows[np.lexsort((position[rows], -np.asarray(time)[rows]))[:VISITOR_S_LIKES]]
    weights = np.zeros((len(rows), len(model.VIEWS)))
    weights[:, 0] = liked[rows] / liked[rows].sum()
    history = History.of_known(model.known, np.array([0, len(rows)]), position[rows], weights)

    def factors(block: CandidateBlock, candidate: Array) -> Array:
        assert block.traits
        fit = model.pairing(history, block.traits).scores(np.zeros(len(candidate), int), candidate)
        return _exp(VISITOR_S_SHARE * fit)

    return factors


def _exp(logarithms: Array) -> Array:
    return np.exp(np.clip(logarithms, -_LARGEST_SHIFT, _LARGEST_SHIFT), dtype=np.float32)
