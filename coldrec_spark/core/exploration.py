"""Exploration: some slots of each list go to new items that the lists hardly show."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from coldrec_spark.core.settings import JobSettings, Settings


class ExplorationSettings(Settings):
    slots: int = Field(0, ge=0)
    """The last this many rows of each list go to new items that few lists show."""
    choices: int = Field(5, ge=1, le=100)
    """For each slot, the day's item is drawn from this many that fit the list best."""


class ExploringSettings(JobSettings):
    """The settings of a job that has new items."""

    exploration: ExplorationSettings = ExplorationSettings()

    @model_validator(mode="after")
    def _slots_fit(self) -> Self:
        if self.exploration.slots > self.k:
            raise ValueError("exploration.slots cannot be more than k")
        return self
