"""How far the very latest likes overrule the ranker about what is taken right now.

A ranker learns what is taken over a horizon, so it follows a burst of minutes only slowly. The
chance that the next like is of a product is therefore a mixture:

    (1 - trust) · the ranker's chance  +  trust · the product's share of the latest likes

The trust, and the half-life of that share, are those that would have foretold the last few hundred
likes best. On a news site the share takes over. Where it is only noise, as in a shop, it counts
for nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array

LATEST_LIKES = 8192
"""A share rests on at most about this many."""
FOLDS, FOLD_LIKES = 8, 48
"""The last likes are foretold in so many steps of this size, each from all before it."""
HALF_LIVES = 2.0 ** np.arange(7)
"""In the time that one such step takes."""
TRUSTS = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
DOUBT = 10
"""So many likes more are taken to have gone the ranker's way, so that a handful decide nothing."""


class Surges(NamedTuple):
    trust: float
    shift: Array
    """For each product, the logarithm of the factor by which the mixture raises its chance."""


def surges(product: Array, time: Array, people: Array, chance: Array) -> Surges:
    """The rows of the first three ascend by time, and `product` holds places in `chance`."""
    firsts = np.arange(len(time) - FOLD_LIKES, 0, -FOLD_LIKES)[:FOLDS]
    starts = np.unique(np.searchsorted(time, time[firsts]))  # likes of one moment stay together
    if not len(starts := starts[starts > 0]):
        return Surges(0.0, np.zeros(len(chance)))
    ends, step = [*starts[1:], len(time)], max((time[-1] - time[starts[0]]) / len(starts), 1)
    best, trust, odds = 0.0, 0.0, np.zeros(len(chance))
    for half_life in HALF_LIVES * step:
        weight = people * np.exp2(np.maximum((time - time[-1]) / half_life, -500))
        counts, foretold = np.bincount(product[: starts[0]], weight[: starts[0]], len(chance)), []
        for start, end in zip(starts, ends, strict=True):
            foretold.append(counts[product[start:end]] / counts.sum())
            np.add.at(counts, product[start:end], weight[start:end])
        ratios = np.concatenate(foretold) / chance[product[starts[0] :]]
        gains = np.log1p(TRUSTS[:, None] * (ratios - 1)) @ people[starts[0] :]
        gains += DOUBT * np.log1p(-TRUSTS)
        if gains.max() > best:
            best, trust = gains.max(), TRUSTS[gains.argmax()]
            odds = trust / (1 - trust) * counts / counts.sum()
    return Surges(trust, np.log1p(np.divide(odds, chance, out=np.zeros(len(odds)), where=odds > 0)))
