"""How long two items have been out together, by which the paper reranks a list."""

from __future__ import annotations

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.moments import DAY


def coexistence(settings: ItemSettings, first: float | None, published: Array) -> Array:
    """Each item's age over the longest, in whole days. A pair's is the smaller of its two."""
    horizon = settings.moment // DAY + settings.duration.horizon_days
    if first is None or not settings.duration.enabled or horizon <= first // DAY:
        return np.ones(len(published))
    shares = (horizon - published // DAY) / (horizon - first // DAY)
    return np.asarray(np.nan_to_num(np.clip(shares, 0, 1), nan=1))
