"""`coldrec check`: describe the inputs, and the size of the work. Nothing is published."""

from __future__ import annotations

from dataclasses import dataclass, replace

from coldrec_spark.commands import gating, input_warnings
from coldrec_spark.commands.context import Context
from coldrec_spark.evaluation.splits import given_truth
from coldrec_spark.model.content.embedding import Embedding
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.output import gates
from coldrec_spark.progress import count
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.stored import lineage


@dataclass(frozen=True)
class Checked:
    counts: dict[str, int]
    """They describe the inputs and the size of the work."""
    scales: dict[str, RatingScale]
    warnings: list[str]
    """What looks wrong, why, and the setting that mends it."""


def check(loaded: Loaded) -> Checked:
    config, context = loaded.config, Context.of(_without_embeddings(loaded.config))
    with context.working() as record:
        inputs = context.inputs()
        job, live = context.job(inputs), lineage.live_run(context.store, config.job)
        of_model = (
            lineage.live_run(replace(context.store, output=config.model), config.job)
            if config.model and config.scores_elsewhere
            else None
        )
        job.inspect()
        for name, seen in inputs.seen.items():
            if name.startswith(("fields.", "rules.", "predict")):
                count(
                    {
                        f"{name}.ids_matching_no_item": seen.frame.join(
                            job.catalog.items, "item_id", "left_anti"
                        ).count()
                    }
                )
        checks = [
            gates.check_future(config.moment, config.timezone),
            *gating.of_inputs(loaded, inputs, job, live, of_model),
        ]
        if config.evaluation.truth:
            given_truth(inputs, config.evaluation.truth, job)
        lists, candidates = job.query_count, job.catalog.candidates
        count(
            {
                "pairs_to_score": lists * candidates,
                "rows_to_publish_at_most": lists * min(config.k, candidates),
            }
        )
        scales = dict(job.scales)
    counts = {**{f"{name}.rows": seen.rows for name, seen in inputs.seen.items()}, **record.counts}
    refusals = [
        f"A run would be refused: {one.message}" for one in checks if one.outcome == "refused"
    ]
    warnings = [one.message for one in checks if one.outcome == "warned" and one.gate != "empty"]
    return Checked(
        counts,
        scales,
        [
            *refusals,
            *warnings,
            *record.warnings,
            *input_warnings.of_run(config, inputs, counts, scales),
        ],
    )


def _without_embeddings(config: Config) -> Config:
    """It makes sure of the models, and leaves out their long work."""
    for key in ("fields", "user_fields"):
        if fields := getattr(config, key, None):
            for model in filter(None, (one.model for one in fields.values())):
                Embedding(model).load()
            config = config.model_copy(
                update={
                    key: {
                        name: one.model_copy(update={"embed": False})
                        for name, one in fields.items()
                    }
                }
            )
    return config
