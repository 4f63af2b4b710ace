"""`rules.near`: places as the spots that the kernel compares. Every way out asks here.

A place is a point on the unit sphere. The chord between two grows with their distance along the
ground, and in float32 it is right to a metre, across the date line and at the poles too.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, numbers
from coldrec_spark.settings.rules import Near

EARTH_RADIUS_KM = 6371.0088
PLACE = ("latitude", "longitude")
"""The columns of a place, among an item's facts and in a query's row."""
# No chord's square is above 4, so these reaches decide alone, and the first outweighs the second.
_EVERYWHERE, _NOWHERE = 100.0, -10.0


def item_spots(facts: pa.Table, near: Near) -> Array:
    chord = 2 * np.sin(min(near.km / EARTH_RADIUS_KM, np.pi) / 2)
    reach = _EVERYWHERE if near.km >= np.pi * EARTH_RADIUS_KM else chord**2
    return _spots(facts, reach, _EVERYWHERE if near.keep_unplaced else _NOWHERE)


def query_spots(rows: pa.Table) -> Array:
    """A user or a page without a place is near everything."""
    return _spots(rows, 0, _EVERYWHERE)


def _spots(rows: pa.Table, reach: float, reach_without_a_place: float) -> Array:
    latitude, longitude = (np.radians(numbers(rows[name])) for name in PLACE)
    across = np.cos(latitude)
    spots = np.column_stack(
        [
            across * np.cos(longitude),
            across * np.sin(longitude),
            np.sin(latitude),
            np.full(rows.num_rows, reach),
        ]
    )
    spots[np.isnan(latitude + longitude)] = (0, 0, 0, reach_without_a_place)
    return spots.astype(np.float32)
