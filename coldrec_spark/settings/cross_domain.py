"""The settings of the cross-domain job."""

from __future__ import annotations

from typing import ClassVar, Literal

from pydantic import Field

from coldrec_spark.settings.base import Settings
from coldrec_spark.settings.events import RatingSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.storable import storable


class LccaSettings(Settings):
    components: int = Field(64, ge=1, le=1024)
    """Canonical components. Fewer are kept where the data has a lower rank."""
    ridge: float = Field(4.0, gt=0)
    """λ, as a multiple of the mean diagonal of XᵀX (and of YᵀY)."""
    tolerance: float = Field(2e-3, gt=0)
    """Stop when no correlation grows by more than this share in one pass."""
    max_passes: int = Field(40, ge=2)
    """Stop, with a warning, after this many passes."""
    solved_items: int = Field(100_000, ge=10)
    """LCCA and the SVD are solved on this many of the most used items. The rest is folded in."""


class PredictionSettings(RatingSettings):
    fit: bool | None = None
    """Fit the model that predicts ratings. Default: when `predict` is given."""
    item_ridge: float = Field(30, gt=0)
    """The ridge in each target item's regression on the variates, in ratings."""


class BlendSettings(Settings):
    svd_rank: int = Field(64, ge=0, le=1024)
    """The rank of the joint SVD. 0 leaves it out."""
    svd_passes: int = Field(10, ge=2)
    """Passes of the SVD solver."""
    cooccurring: int = Field(50, ge=0, le=1000)
    """Target items kept for each item. 0 leaves co-occurrence out."""
    max_users: int = Field(2_000_000, ge=100)
    """Co-occurrence is counted on a sample of about this many users."""
    learn: bool = True
    """Learn the weights from held-out shared users. If not, use the built-in weights."""


@storable
class CrossDomainSettings(JobSettings):
    JOB: ClassVar = "cross_domain"
    FITTED: ClassVar = ("method", "target", "lcca", "hybrid", "seed", "min_users", "variants")

    method: Literal["hybrid", "lcca"] = "hybrid"
    """`hybrid` blends LCCA, a joint SVD and co-occurrence."""
    target: str
    """The domain to recommend in. Every other domain is a source."""
    max_items: int = Field(1_000_000, ge=10)
    """The model holds this many of the most used items, of all domains together."""
    lcca: LccaSettings = LccaSettings()
    ratings: PredictionSettings = PredictionSettings()
    hybrid: BlendSettings = BlendSettings()
