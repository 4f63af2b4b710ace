"""From a config to a Spark session, a store and a job."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.app.config import (
    Config,
    CrossDomainConfig,
    FieldConfig,
    ItemsConfig,
    PersonalConfig,
)
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.personal_inputs import personal_data
from coldrec_spark.core.columns import column_name
from coldrec_spark.core.log import log
from coldrec_spark.core.terms import load_models
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine import checkpoints, session
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.inputs.source import Source
from coldrec_spark.items.job import ItemJob
from coldrec_spark.personal.job import PersonalJob
from coldrec_spark.tables.embeddings import EmbeddingTable
from coldrec_spark.tables.store import Store

TITLE_LENGTH = 90
AnyJob = ItemJob | CrossDomainJob | PersonalJob


def start(config: Config) -> tuple[Inputs, Store]:
    catalog_folder = config.base if config.uses_catalog else None
    spark = session.start(f"coldrec {config.job}", config.properties, catalog_folder)
    store = Store(spark, config.output, config.retention_days)
    engine = Engine(spark, config.engine, EmbeddingTable(store))
    return Inputs(engine, config.as_of, config.lookback_days), store


def read_job(inputs: Inputs, config: Config, scoring: bool = False) -> AnyJob:
    given = {**dict(config.rules), **dict(config)}
    inputs.mentioned = config.rules.eligible or ""
    if isinstance(config, ItemsConfig):
        settings, side_tables = config.job_settings(), _side_tables(config.fields)
        return ItemJob(inputs.engine, inputs.item_data(settings, given, side_tables), settings)
    if isinstance(config, PersonalConfig):
        own, sides = config.job_settings(), map(_side_tables, (config.fields, config.user_fields))
        return PersonalJob(inputs.engine, personal_data(inputs, own, given, *sides), own)
    data = inputs.cross_domain_data(config.job_settings(), given, config.domains, scoring)
    return CrossDomainJob(inputs.engine, data, config.job_settings())


def without_embeddings(config: Config) -> Config:
    """For a look at the inputs: it makes sure of the models, and leaves out their long work."""
    for key in ("fields", "user_fields"):
        if fields := getattr(config, key, None):
            load_models(fields.values())
            plain = {name: one.model_copy(update={"embed": False}) for name, one in fields.items()}
            config = config.model_copy(update={key: plain})
    return config


def _side_tables(fields: Mapping[str, FieldConfig]) -> dict[str, Source]:
    return {name: field.source for name, field in fields.items() if field.source}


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
    if not isinstance(config, CrossDomainConfig):
        names += [column_name(f.column or n) for n, f in config.fields.items() if f.kind == "text"]
    if catalog is None or not (usable := [name for name in names if name in catalog.columns]):
        return {}
    title = F.left(F.col(usable[0]).cast("string"), F.lit(TITLE_LENGTH))
    rows = catalog.where(F.col("item_id").isin(ids)).select("item_id", title).collect()
    return {item: " ".join(text.split()) for item, text in rows if text}
