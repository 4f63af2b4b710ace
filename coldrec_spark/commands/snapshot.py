"""What a run keeps beside its model, so that a Scorer can give its lists again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from pyspark.sql import functions as F

from coldrec_spark.errors import InputError
from coldrec_spark.inputs.views import Views, cell
from coldrec_spark.kernels.arrays import single
from coldrec_spark.model.cells import conditions
from coldrec_spark.model.method import Model
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.job import Job
from coldrec_spark.scorer.conditions import Judge
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.stored.parts import Snapshot

COMPARED_ITEMS = 1000


def snapshot_of(loaded: Loaded, job: Job, fitted: Model) -> Snapshot:
    rules = rules_as_written(loaded, job.settings.rules)
    model = replace(fitted, settings=job.settings.model_copy(update={"rules": rules}))
    snapshot = Snapshot.of(model, job.data.pins, column_names(loaded), job.data.types)
    return replace(snapshot, spark_only=spark_only(job.data, job.settings))


def spark_only(data: Data, settings: JobSettings) -> list[str]:
    """The conditions that the Scorer would judge wrongly. Bound: COMPARED_ITEMS."""
    if not (keyed := settings.rules.conditions):
        return []
    views = Views(data.types["catalog"], settings.timezone)
    rows, verdicts = data.frames["catalog"], []
    for condition in keyed.values():
        rows, holds = views.holding(rows, condition)
        verdicts.append(F.coalesce(holds, F.lit(False)))
    named = {path for condition in keyed.values() for path in conditions.columns_in(condition)}
    paths = sorted(named & views.types.keys())
    selected = [own.alias(f"c{at}") for at, own in enumerate([*verdicts, *map(cell, paths)])]
    sample = rows.limit(COMPARED_ITEMS).select(*selected).toArrow()
    cells = dict(zip(paths, map(single, sample.columns[len(keyed) :]), strict=True))
    judge, found = Judge(cells, sample.num_rows, views.types, settings.timezone), []
    for (key, condition), on_spark in zip(keyed.items(), sample.columns, strict=False):
        with suppress(InputError):  # the Scorer will refuse it in the same words
            if not judge.verdicts(condition, key).fill_null(False).equals(single(on_spark)):
                found.append(key)
    return found


def rules_as_written(loaded: Loaded, rules: RuleSettings) -> RuleSettings:
    """The rules to store, which hold no secret from the environment."""
    written, masked = loaded.written.get("rules"), loaded.secrets.masked
    if not written:
        return rules
    boosts = tuple(
        boost.model_copy(update={"where": masked(as_written["where"])})
        for boost, as_written in zip(rules.boosts, written.get("boosts", ()), strict=True)
    )
    eligible = rules.eligible and masked(written["eligible"])
    return rules.model_copy(update={"eligible": eligible, "boosts": boosts})


def column_names(loaded: Loaded) -> dict[str, dict[str, str]]:
    """The config's `columns` of each input."""
    return {
        name: {
            ours: theirs or ""
            for ours, theirs in source.columns.items()
            if not isinstance(theirs, int)
        }
        for name, source in loaded.config.inputs.items()
    }
