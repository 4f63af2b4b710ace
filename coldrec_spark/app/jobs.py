"""From a config to a Spark session, a store and a job."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.app.config import Config, ItemsConfig
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.core.log import log
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine import checkpoints, session
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.items.job import ItemJob
from coldrec_spark.tables.store import Store

TITLE_LENGTH = 90
AnyJob = ItemJob | CrossDomainJob


def start(config: Config) -> tuple[Inputs, Store]:
    catalog_folder = config.base if config.uses_catalog else None
    spark = session.start(f"coldrec {config.job}", config.properties, catalog_folder)
    inputs = Inputs(Engine(spark, config.engine), config.as_of, config.lookback_days)
    return inputs, Store(spark, config.output, config.retention_days)


def read_job(inputs: Inputs, config: Config, scoring: bool = False) -> AnyJob:
    given = {**dict(config.rules), **dict(config)}
    inputs.mentioned = config.rules.eligible or ""
    if isinstance(config, ItemsConfig):
        settings = config.job_settings()
        side_tables = {name: field.source for name, field in config.fields.items() if field.source}
        return ItemJob(inputs.engine, inputs.item_data(settings, given, side_tables), settings)
    data = inputs.cross_domain_data(config.job_settings(), given, config.domains, scoring)
    return CrossDomainJob(inputs.engine, data, config.job_settings())


def checkpoint_root(spark: SparkSession, config: Config) -> str | None:
    if not checkpoints.can_set_folder(spark):
        return None
    if config.checkpoint_dir or checkpoints.is_on_one_machine(spark):
        return config.checkpoint_dir
    return config.output.path and config.output.where("_checkpoints")


def own_checkpoints(
    spark: SparkSession, config: Config, run_id: str
) -> AbstractContextManager[None]:
    """A checkpoint folder of the run's own, which is deleted at its end."""
    if root := checkpoint_root(spark, config):
        return checkpoints.in_folder(spark, f"{root}/coldrec-{run_id}")
    if config.checkpoint_dir:
        log.warning("checkpoint_dir has no effect here: set spark.checkpoint.dir on the server.")
    return nullcontext()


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
