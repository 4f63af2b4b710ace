"""The thresholds of the quality gates."""

from pydantic import Field

from coldrec_spark.core.settings import Settings


class GateSettings(Settings):
    max_shrink: float | None = Field(None, ge=0, le=1)
    """Refuse when an input has lost more than this share of its rows. Unset: 0.5, see Gates."""
    max_fallback_share: float | None = Field(None, ge=0, le=1)
    """Refuse when more of the rows than this are fallbacks. Unset: warn above 0.5."""
    max_item_share: float | None = Field(None, ge=0, le=1)
    """Refuse when one item is in more of the lists than this. Unset: warn above 0.8."""
    max_leader_share: float | None = Field(None, ge=0, le=1)
    """Refuse when one item is first in more of the lists than this. Unset: warn above 0.5."""
    max_staleness_days: float | None = Field(None, ge=0)
    """Refuse when an input's latest row is older than this at `as_of`. Unset: warn above 7."""
    max_change: float | None = Field(None, ge=0, le=1)
    """Refuse when a larger share of the published rows would change. Unset: warn above 0.8."""
    allow_backfill: bool = False
    """Let a run replace lists of a later `as_of`."""
