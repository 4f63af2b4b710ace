"""What may be shown, and with what boost. Runs, the Scorer, exports and rollbacks all ask here.

An item's *facts* are these columns:

    item_id, title
    published, expires   in epoch seconds, or null
    allowed              it meets `rules.eligible`
    barred               it is in `rules.blocked`, or not in `rules.eligible_items`
    is_new, in_scope     only an item in scope gets into a list without a pin
    match, group         its values for `rules.same` and `rules.group`
    product_key          its value for `variants`
    variant_of           the first item of its product, or null if that is itself
    latitude, longitude  its place for `rules.near`
    boosts               a bit for each of `rules.boosts` that it meets
    listed               its cells in each of `attributes`, and in `shelves.by`
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, numbers
from coldrec_spark.settings.moments import epoch, moment_of
from coldrec_spark.settings.rules import Boost

FACTS = pa.schema(
    {
        "item_id": pa.string(),
        "title": pa.string(),
        "published": pa.int64(),
        "expires": pa.int64(),
        "allowed": pa.bool_(),
        "barred": pa.bool_(),
        "is_new": pa.bool_(),
        "in_scope": pa.bool_(),
        "match": pa.string(),
        "group": pa.string(),
        "product_key": pa.string(),
        "variant_of": pa.string(),
        "latitude": pa.float64(),
        "longitude": pa.float64(),
        "boosts": pa.int64(),
        "listed": pa.list_(pa.list_(pa.string())),
    }
)
RULE_VALUES = ("match", "group", "product_key", "variant_of", "latitude", "longitude", "boosts")
"""The facts that say nothing unless a setting asks for them."""
TITLE_LENGTH = 90


def plain_facts(ids: pa.Array, **given: object) -> pa.Table:
    """The facts of items of which nothing else is known."""
    usual = {"allowed": True, "barred": False, "is_new": True, "in_scope": True, "boosts": 0}
    filled = {f.name: pa.repeat(pa.scalar(usual.get(f.name), f.type), len(ids)) for f in FACTS}
    return pa.table({**filled, "item_id": ids, **given}).cast(FACTS)


def may_be_shown(facts: pa.Table, moment: float) -> Array:
    is_out = (numbers(facts["published"]) > moment) | (numbers(facts["expires"]) <= moment)
    return np.asarray(flags(facts["allowed"]) & ~flags(facts["barred"]) & ~is_out)


def flags(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.fill_null(False))


def boosted(facts: pa.Table, boosts: Sequence[Boost], moment: float) -> Array:
    factors, bits = np.ones(facts.num_rows, np.float32), np.asarray(facts["boosts"].fill_null(0))
    now = moment_of(moment)
    for number, boost in enumerate(boosts):
        if (boost.start or now) <= now <= (boost.until or now):
            factors[bits >> number & 1 > 0] *= boost.factor
    return factors


def changes(facts: pa.Table, boosts: Sequence[Boost]) -> Array:
    """The moments, ascending, between which nothing above changes."""
    ends = [
        epoch(end) + late
        for boost in boosts
        for late, end in enumerate((boost.start, boost.until))
        if end
    ]
    every = np.concatenate([numbers(facts["published"]), numbers(facts["expires"]), ends])
    return np.unique(every[~np.isnan(every)])
