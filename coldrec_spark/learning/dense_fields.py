"""Learn how much a number or a vector counts in finding an item's lookalikes.

Two items with the same price have a cosine of 1 in that field, and two with the same subject one
of perhaps 0.3 in their words. Left at its given weight, the price would choose the lookalikes.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, entry_rows
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.learning.sample import Sample
from coldrec_spark.learning.sharing import Sharing
from coldrec_spark.model.content.vectors import Content

FEWEST_PAIRS, MOST_PAIRS = 200, 10_000
LEAST_SHARE = 0.02
"""A field keeps this share of its weight, so that the ranker still has it as a signal."""


def with_dense_weights(content: Content, terms: pa.Table, source: Sample | Sharing) -> Content:
    """Lower each dense field by how much worse than the best it tells co-used items apart.

    `terms` has a row for each known item.
    """
    names = [name for name, weight in content.weights.items() if weight]
    if not content.dense_widths or len(names) < 2:
        return content
    first, second = _used_together(source)
    if len(first) < FEWEST_PAIRS:
        return content
    ours, theirs = terms.take(first), terms.take(second)
    gaps = {
        name: _separation(content.channel(ours, name), content.channel(theirs, name))
        for name in names
    }
    if (best := max(gaps.values())) <= 0:
        return content
    lowered = {
        name: content.weights[name] * max(round((gaps[name] / best) ** 2, 2), LEAST_SHARE)
        for name in content.dense_widths
    }
    return content.weighted({**content.weights, **lowered})


def _used_together(source: Sample | Sharing) -> tuple[Array, Array]:
    """Some pairs of known items: given co-views, or likes that follow each other."""
    if isinstance(source, Sample):
        visits = source.visits.take(~source.counts.is_term[source.visits.item])
        # Without times, a user's likes are in the order of their ids, which may go with a field.
        draws = np.random.default_rng(0).random(len(visits.user))
        visits = visits.take(np.lexsort((draws, visits.time, visits.key, visits.user)))
        is_pair = (np.diff(visits.user) == 0) & (np.diff(visits.key) <= source.window)
        first, second = visits.item[:-1][is_pair], visits.item[1:][is_pair]
    else:
        first, second = entry_rows(source.shared.indptr), source.shared.indices
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(first != second))[:MOST_PAIRS]
    return first[chosen], second[chosen]


def _separation(ours: Vectors, theirs: Vectors) -> float:
    """By how many standard deviations the pairs' cosines exceed those of mismatched pairs."""
    paired = _cosines(ours, theirs)
    mismatched = _cosines(ours, theirs.take(np.roll(np.arange(len(theirs)), 1)))
    spread = np.sqrt((paired.var() + mismatched.var()) / 2)
    return float(max(paired.mean() - mismatched.mean(), 0) / max(spread, 1e-9))


def _cosines(ours: Vectors, theirs: Vectors) -> Array:
    sparse = ours.sparse.multiply(theirs.onto(ours.keys)).sum(axis=1)
    return np.asarray(np.asarray(sparse).ravel() + (ours.dense * theirs.dense).sum(axis=1))
