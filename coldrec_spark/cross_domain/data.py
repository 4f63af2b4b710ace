"""The cross-domain job's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from coldrec_spark.features.rules import RuleTables


@dataclass(frozen=True, eq=False)
class CrossDomainData:
    """Checked and typed, and without what is later than `as_of`."""

    domains: Mapping[str, DataFrame]
    """`user_id, item_id`, and optionally `rating`, `time` and `weight`."""
    users: DataFrame | None = None
    """`user_id`"""
    predict: DataFrame | None = None
    """`user_id, item_id`"""
    catalog: DataFrame | None = None
    """The target's `item_id`s, distinct."""
    rules: RuleTables = field(default_factory=RuleTables)
    rows: int | None = None
    """About how many rows the domains have, where that is known already."""
