"""What a run keeps beside its model, so that a Scorer can give its lists again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.stored.parts import Snapshot


def snapshot_of(loaded: Loaded, job: Job[Any]) -> Snapshot:
    """Its rules are as they were written, so it holds no secret from the environment."""
    rules, written, masked = job.settings.rules, loaded.written.get("rules"), loaded.secrets.masked
    if written:
        boosts = tuple(
            boost.model_copy(update={"where": masked(as_written["where"])})
            for boost, as_written in zip(rules.boosts, written.get("boosts", ()), strict=True)
        )
        eligible = rules.eligible and masked(written["eligible"])
        rules = rules.model_copy(update={"eligible": eligible, "boosts": boosts})
    model = replace(job.fitted.model, settings=job.settings.model_copy(update={"rules": rules}))
    names = {
        name: {ours: theirs for ours, theirs in source.columns.items() if isinstance(theirs, str)}
        for name, source in loaded.config.inputs.items()
    }
    return Snapshot.of(model, job.data.pins, names, job.data.types)
