"""A log's rating scale, from how often each rating was given."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.progress import warn
from coldrec_spark.settings.events import RatingSettings

MAX_RATING_VALUES = 10_000


def scale_of(name: str, given: pa.Table, settings: RatingSettings) -> RatingScale:
    """`given` is `value, count`, with ratings in hundredths and null for a blank.

    It warns of oddities.
    """
    given = given.sort_by("value")
    rated = given.filter(given["value"].is_valid())
    values, counts = np.asarray(rated["value"]), np.asarray(rated["count"])
    scale, events = RatingScale.of(values, counts, settings), np.asarray(given["count"]).sum()
    on_scale = f"{scale.lowest:g} to {scale.highest:g}"
    if settings.unrated is None and (codes := [value for value in scale.unrated if value < 0]):
        warn(
            f"In {name}, {codes[0]:g} lies alone below the ratings of {on_scale}, so it is "
            f"read as had, and not rated. Set `ratings.unrated: [{codes[0]:g}]` to say so, or "
            "`[]` if it is a rating."
        )
    is_stray = ~np.isin(values, scale.unrated) & (scale.cleaned(values) != values)
    if strays := counts[is_stray].sum():
        warn(
            f"{strays:,} ratings in {name} lie far outside the others' scale of {on_scale}, "
            "and count as its end."
        )
    if 0 < counts.sum() < events / 2:
        warn(
            f"Only {counts.sum():,} of the {events:,} events in {name} have a rating. The others "
            "count as plain likes."
        )
    return scale
