"""Recommend new items, and recommend to users who are new to a domain, on Spark.

The names below are the public API. Every module is internal.
"""

from typing import TYPE_CHECKING, Any

from coldrec_spark.core.errors import ColdrecError, ConfigError, InputError

if TYPE_CHECKING:
    from coldrec_spark.api import CrossDomainRecommender, ItemRecommender, PersonalRecommender

__all__ = [
    "ColdrecError",
    "ConfigError",
    "CrossDomainRecommender",
    "InputError",
    "ItemRecommender",
    "PersonalRecommender",
]


def __getattr__(name: str) -> Any:
    """The recommenders are imported on first use, so that the kernels import without Spark."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from coldrec_spark import api

    return getattr(api, name)
