"""Recommend new items, and recommend to users who are new to a domain, on Spark.

The names below are the public API. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coldrec_spark.errors import ColdrecError, ConfigError, InputError

if TYPE_CHECKING:
    from coldrec_spark.api import CrossDomainRecommender, ItemRecommender, PersonalRecommender
    from coldrec_spark.scorer.scorer import Scorer

__all__ = [
    "ColdrecError",
    "ConfigError",
    "CrossDomainRecommender",
    "InputError",
    "ItemRecommender",
    "PersonalRecommender",
    "Scorer",
]


def __getattr__(name: str) -> Any:
    """The classes are imported on first use, so that the Scorer and the kernels need no Spark."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(f"{__name__}.{'scorer.scorer' if name == 'Scorer' else 'api'}"), name
    )
