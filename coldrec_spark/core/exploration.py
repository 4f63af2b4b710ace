"""Exploration: some slots of each list go to new items that the lists hardly show."""

from __future__ import annotations

from pydantic import Field

from coldrec_spark.core.settings import Settings


class ExplorationSettings(Settings):
    slots: int = Field(0, ge=0)
    """The last this many rows of each list go to new items that few lists show."""
    choices: int = Field(5, ge=1, le=100)
    """For each slot, the day's item is drawn from this many that fit the list best."""
