"""A run's snapshot table: what its job left, with the settings, the titles and the block list."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import titles
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.core import snapshot
from coldrec_spark.engine.frames import together
from coldrec_spark.features.snapshot import Snapshot, prefixed, rows_of
from coldrec_spark.features.stop_words import stop_words


def table_of(left: Snapshot, config: Config, inputs: Inputs, model: DataFrame | None) -> DataFrame:
    """`model` is given where it is another output's, which this one cannot count on."""
    settings, parts = config.job_settings(), dict(left.parts)
    if (named := titles.of_catalogs(config, inputs, inputs.items)) is not None:
        parts[snapshot.TITLE] = named
    if blocked := inputs.seen.get("rules.blocked"):
        parts[snapshot.BLOCKED] = _ids(blocked.frame)
    sources = {name: getattr(config, name, None) for name in ("catalog", "events", "users")}
    sources |= {f"domains.{name}": one for name, one in getattr(config, "domains", {}).items()}
    text = getattr(settings, "text", None)
    rows = replace(left, parts=parts).to_frame(
        inputs.engine.spark,
        job=config.job,
        # The SQL of a rule may hold a secret, and the Scorer could not run it.
        settings=settings.model_dump(mode="json", exclude={"rules": {"eligible"}}),
        lookback_days=config.lookback_days,
        stop_words=sorted(stop_words(text)) if text else [],
        columns={
            name: {ours: theirs for ours, theirs in one.columns.items() if isinstance(theirs, str)}
            for name, one in sources.items()
            if one
        },
        has_model=model is not None,
    )
    return together(rows, prefixed(model.drop("run_id"), snapshot.OF_MODEL)) if model else rows


def with_blocked(rows: DataFrame, blocked: DataFrame) -> DataFrame:
    """An earlier snapshot under today's block list."""
    marks = _ids(blocked).withColumn("part", F.lit(snapshot.CANDIDATE))
    kept = rows.join(marks, ["part", "id"], "left_anti")
    return together(kept, rows_of(snapshot.BLOCKED, _ids(blocked)))


def _ids(items: DataFrame) -> DataFrame:
    return items.select(F.col("item_id").alias("id")).distinct()
