"""From a config to a Spark session, a store and a job."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.app.config import Config, ItemsConfig
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine import session
from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.work import Work
from coldrec_spark.items.job import ItemJob
from coldrec_spark.tables.store import Store

TITLE_LENGTH = 90


def properties(config: Config) -> dict[str, str]:
    return {
        key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in config.spark.items()
    }


def start(config: Config) -> tuple[Inputs, Store]:
    catalog_folder = config.base if config.uses_catalog else None
    spark = session.start(f"coldrec {config.job}", properties(config), catalog_folder)
    inputs = Inputs(Work(spark, config.engine), config.as_of, config.lookback_days)
    return inputs, Store(spark, config.output, config.retention_days)


def read_job(inputs: Inputs, config: Config, scoring: bool = False) -> ItemJob | CrossDomainJob:
    given: dict[str, Any] = {**dict(config.rules), **dict(config)}
    if isinstance(config, ItemsConfig):
        settings = config.job_settings()
        sides = {name: field.source for name, field in config.fields.items() if field.source}
        return ItemJob(inputs.work, inputs.item_data(settings, given, sides), settings)
    own = config.job_settings()
    data = inputs.cross_domain_data(own, given, config.domains, scoring)
    return CrossDomainJob(inputs.work, data, own)


def checkpoint_root(spark: SparkSession, config: Config) -> str | None:
    if config.checkpoint_dir or str(spark.sparkContext.master).partition("[")[0] == "local":
        return config.checkpoint_dir
    return config.output.path and f"{config.output.path.rstrip('/')}/_checkpoints"


@contextmanager
def checkpoints(spark: SparkSession, config: Config, run_id: str) -> Iterator[None]:
    """A checkpoint folder of the run's own, which is deleted at its end."""
    if not (root := checkpoint_root(spark, config)):
        yield
        return
    context: Any = spark.sparkContext._jsc.sc()
    before = context.getCheckpointDir()
    spark.sparkContext.setCheckpointDir(as_uri(f"{root}/coldrec-{run_id}"))
    try:
        yield
    finally:
        getattr(context, "checkpointDir_$eq")(before)
        Files(spark).delete(f"{root}/coldrec-{run_id}")


def titles(config: Config, catalog: DataFrame | None, ids: list[str]) -> dict[str, str]:
    """From the catalog's `title` or `name`, or else its first text field. Bound: `ids`."""
    names = ["title", "name"]
    if isinstance(config, ItemsConfig):
        names += [config.column_of(n) for n, field in config.fields.items() if field.kind == "text"]
    if catalog is None or not (usable := [name for name in names if name in catalog.columns]):
        return {}
    title = F.left(F.col(usable[0]).cast("string"), F.lit(TITLE_LENGTH))
    rows = catalog.where(F.col("item_id").isin(ids)).select("item_id", title).collect()
    return {item: " ".join(text.split()) for item, text in rows if text}
