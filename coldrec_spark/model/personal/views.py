"""How much each entry of a user's history counts in each view.

    even        a like's share of the user's likes
    latest      the same, where a like fades from the user's last one
    fresh       `latest`, faded by the time since that last like
    disliked    a dislike's share of all of the user's opinions
    user fields a term's share of those that lend, which fades as the user's likes grow

A like without a time counts as the user's latest, and as of now.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coldrec_spark.kernels.arrays import Array, fixed
from coldrec_spark.kernels.switch import compiled_if_used

LIKES = ("even", "latest", "fresh")
DISLIKED, TERMS, OWN_WORDS = "disliked", "user fields", "own words"
LEAST = 1e-12
"""A processor is many times slower on denormal numbers, so a smaller weight is 0."""


def view_weights(
    entries: tuple, of_terms: Array, now: float, half_life: float, views: Sequence[str]
) -> Array:
    """Entries x views. The entries ascend by user: `user, strength, time, is_item, lends`.

    `of_terms` is what each user's terms count together.
    """
    kinds = (np.int32, np.float32, np.float64, bool, bool)
    entries = tuple(map(fixed, entries, kinds))
    weights = np.zeros((len(entries[0]), len(views)), np.float32)
    columns = tuple(map(views.index, (*LIKES, DISLIKED, TERMS)))
    _weigh(entries, fixed(of_terms, np.float64), float(now), float(half_life), columns, weights)
    return weights


@compiled_if_used
def _weigh(
    entries: tuple, of_terms: Array, now: float, half_life: float, columns: tuple, weights: Array
) -> None:
    of_even, of_latest, of_fresh, of_disliked, of_fields = columns
    (user, strength, time, is_item, lends), first = entries, 0
    faded = np.zeros(len(user))
    while first < len(user):
        end, latest, liked, disliked, lent, fading = first, -np.inf, 0.0, 0.0, 0.0, 0.0
        while end < len(user) and user[end] == user[first]:
            if is_item[end] and strength[end] > 0:
                liked += strength[end]
                latest = time[end] if time[end] > latest else latest
            disliked -= min(strength[end], 0) if is_item[end] else 0
            lent += strength[end] if lends[end] else 0
            end += 1
        for at in range(first, end):
            if is_item[at] and strength[at] > 0:
                age = latest - time[at] if latest > time[at] else 0
                faded[at] = strength[at] * np.exp2(-age / half_life)
                fading += faded[at]
        idle = now - latest if now > latest > -np.inf else 0
        freshness = np.exp2(-idle / half_life)
        for at in range(first, end):
            own = weights[at]
            if is_item[at] and strength[at] > 0:
                own[of_even], own[of_latest] = strength[at] / liked, faded[at] / fading
                own[of_fresh] = faded[at] / fading * freshness
            elif is_item[at] and strength[at] < 0:
                own[of_disliked] = -strength[at] / (liked + disliked)
            if lends[at] and lent > 0:
                own[of_fields] = strength[at] / lent * of_terms[user[at]]
            for view in range(len(own)):
                own[view] = own[view] if own[view] >= LEAST else 0
        first = end
