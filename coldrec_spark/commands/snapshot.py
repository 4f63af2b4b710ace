"""What a run keeps beside its model, so that a Scorer can give its lists again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.stored.parts import Snapshot


def snapshot_of(loaded: Loaded, job: Job[Any]) -> Snapshot:
    """It holds no secret that a rule's SQL has from the environment, and no user's pins."""
    rules, hide, pins = job.settings.rules, loaded.secrets.hide, job.data.pins
    boosts = tuple(one.model_copy(update={"where": hide(one.where)}) for one in rules.boosts)
    rules = rules.model_copy(
        update={"eligible": rules.eligible and hide(rules.eligible), "boosts": boosts}
    )
    model = replace(job.fitted.model, settings=job.settings.model_copy(update={"rules": rules}))
    names = {
        name: {k: v for k, v in one.columns.items() if isinstance(v, str)}
        for name, one in loaded.config.inputs.items()
    }
    return Snapshot(
        model, pins.general() if pins and job.settings.KEY == "user_id" else pins, names
    )
