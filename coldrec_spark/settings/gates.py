"""The thresholds of the quality gates."""

from __future__ import annotations

from pydantic import Field

from coldrec_spark.settings.base import Settings

GATES = (
    *(
        "shrink",
        "lost-lists",
        "no-candidates",
        "misspelt-ids",
        "future",
        "ignored-log",
        "short-history",
        "backfill",
    ),
    *("fallback-share", "item-share", "leader-share", "staleness-days", "change"),
)
"""What `--accept` takes."""


class GateSettings(Settings):
    max_shrink: float | None = Field(None, ge=0, le=1)
    """Refuse when an input has lost more than this share of its rows. Unset: 0.5, see Gates."""
    max_lost_lists: float | None = Field(None, ge=0, le=1)
    """Refuse when more than this share of the live lists would go. Unset: 0.5, see Gates."""
    max_fallback_share: float | None = Field(None, ge=0, le=1)
    """Refuse when more of the rows than this are fallbacks. Unset: warn above 0.5."""
    max_item_share: float | None = Field(None, ge=0, le=1)
    """Refuse when one item is in more of the lists than this. Unset: warn above 0.8."""
    max_leader_share: float | None = Field(None, ge=0, le=1)
    """Refuse when one item is first in more of the lists than this. Unset: warn above 0.5."""
    max_staleness_days: float | None = Field(None, ge=0)
    """Refuse when an input's latest row is older than this at `as_of`. Unset: warn, see Gates."""
    max_change: float | None = Field(None, ge=0, le=1)
    """Refuse when a larger share of the published rows would change. Unset: warn above 0.8."""
    allow_backfill: bool = False
    """Let a run replace lists of a later `as_of`."""
