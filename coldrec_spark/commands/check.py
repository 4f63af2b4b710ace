"""`coldrec check`: describe the inputs, and the size of the work. Nothing is published."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.commands import gating, input_warnings
from coldrec_spark.commands.context import Context
from coldrec_spark.engine.frames import totals
from coldrec_spark.evaluation.splits import given_truth
from coldrec_spark.model.content.embedding import Embedding
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.output import gates
from coldrec_spark.pipeline.jobs import steps_of
from coldrec_spark.pipeline.rules import place, rule_value
from coldrec_spark.progress import count
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.events import Like
from coldrec_spark.settings.jobs import JobSettings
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
        counted = steps_of(job).count(job)
        count(steps_of(job).inspect(counted))
        for name, seen in inputs.seen.items():
            if name.startswith(("fields.", "rules.", "predict")):
                unmatched = seen.frame.join(counted.catalog.items, "item_id", "left_anti")
                count({f"{name}.ids_matching_no_item": unmatched.count()})
        for name, log in job.data.logs.items():
            idle = _idle_rows(log, inputs.settings)
            count({f"{name}.{why}": rows for why, rows in idle.items() if rows})
        if config.rules.same and (users := job.data.get("users")) is not None:
            count(_same_counts(users, counted.catalog.items, config.rules.same))
        if config.rules.near and (users := job.data.get("users")) is not None:
            is_unplaced = F.expr("latitude + longitude IS NULL")
            places = users.select(*place(inputs.settings))
            count(totals(places, users_without_place=F.count_if(is_unplaced)))
        checks = [
            gates.check_future(config.moment, config.timezone),
            *gating.of_inputs(loaded, inputs, counted, live, of_model),
        ]
        if config.evaluation.truth:
            given_truth(inputs, config.evaluation.truth, job)
        lists, candidates = counted.query_count, counted.catalog.candidates
        count(
            {
                "pairs_to_score": lists * candidates,
                "rows_to_publish_at_most": lists * min(config.k, candidates),
            }
        )
        scales = dict(counted.scales)
    counts = {**{f"{name}.rows": seen.rows for name, seen in inputs.seen.items()}, **record.counts}
    refusals = [
        f"A run would be refused: {gate.message}" for gate in checks if gate.outcome == "refused"
    ]
    warnings = [
        gate.message for gate in checks if gate.outcome == "warned" and gate.gate != "empty"
    ]
    return Checked(  # the table shows the repeats of all logs in one row
        {key: rows for key, rows in counts.items() if not key.endswith(".repeated")},
        scales,
        [
            *refusals,
            *warnings,
            *record.warnings,
            *input_warnings.of_check(config, inputs, counts, scales),
        ],
    )


def _idle_rows(log: DataFrame, settings: JobSettings) -> dict[str, int]:
    """By cause, the rows that are read and add no like, dislike or showing of their own."""
    has = {*log.columns}
    is_old, is_weightless, is_showing = F.lit(False), F.lit(False), F.lit(False)
    is_like = F.lit(True)
    if "type" in has:
        types = settings.event_types.items()
        likes = [name for name, meaning in types if isinstance(meaning, Like)]
        is_like = F.col("type").isNull() | F.col("type").isin(likes)
        is_showing = F.col("type").isin([name for name, meaning in types if meaning == "shown"])
    if "time" in has and settings.lookback_start is not None:
        is_old = F.unix_seconds("time") < settings.lookback_start
    if "weight" in has:
        is_weightless = is_like & (F.col("weight") == 0)
    cause = F.when(is_old, "before_lookback").when(is_weightless, "weightless")
    # Likes repeat when their user and item do, and showings only when the whole row does.
    whose = [name for name in ("user_id", "basket_id", "item_id") if name in has]
    key = F.when(is_showing, F.xxhash64(*log.columns)).when(is_like, F.xxhash64(*whose))
    counted = F.when(cause.isNull(), key)
    return totals(
        log,
        before_lookback=F.count_if(cause == "before_lookback"),
        weightless=F.count_if(cause == "weightless"),
        repeated=F.count(counted) - F.count_distinct(counted),
    )


def _same_counts(users: DataFrame, items: DataFrame, column: str) -> dict[str, int]:
    offered = items.where("is_candidate").select("match", F.lit(True).alias("is_offered"))
    values = users.select(rule_value(column).alias("match"))
    is_blank = F.col("match").isNull()
    return totals(
        values.join(offered.distinct(), "match", "left"),
        users_without_same_value=F.count_if(is_blank),
        users_with_unmatched_same_value=F.count_if(~is_blank & F.col("is_offered").isNull()),
    )


def _without_embeddings(config: Config) -> Config:
    """It makes sure of the models, and leaves out their long work."""
    for key in ("fields", "user_fields"):
        if fields := getattr(config, key, None):
            for model in filter(None, (field.model for field in fields.values())):
                Embedding(model).load()
            plain = {
                name: field.model_copy(update={"embed": False}) for name, field in fields.items()
            }
            config = config.model_copy(update={key: plain})
    return config
