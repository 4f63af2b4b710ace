"""Which items are new by their dates. Runs and the Scorer both ask here."""

from __future__ import annotations

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.settings.moments import day_start


def is_new(settings: ContentSettings, published: Array, is_date: Array) -> Array:
    """`published` is in epoch seconds. NaN stands for an empty cell, and such an item is old.

    A date lasts until its day's end, so it is new if any of its day is within `new_within_days`.
    """
    first = settings.first_new_moment
    first_date = first if settings.new_since or first < 0 else day_start(first, settings.timezone)
    return np.asarray(published >= np.where(is_date, first_date, first))
