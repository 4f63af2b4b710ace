"""The titles of items, for people to read beside their ids."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app.config import Config, CrossDomainConfig
from coldrec_spark.app.inputs import ITEM, Inputs
from coldrec_spark.core.columns import SNAPSHOTS, column_name
from coldrec_spark.core.snapshot import TITLE
from coldrec_spark.engine.frames import together
from coldrec_spark.inputs.source import Shape
from coldrec_spark.tables.store import Store

TITLE_LENGTH = 90


def of_catalogs(config: Config, inputs: Inputs, catalog: DataFrame | None) -> DataFrame | None:
    """`id, text, domain`. The domain is null for the items that the job recommends."""
    frames = [] if catalog is None else [_titled(config, catalog, None)]
    for domain, source in getattr(config, "source_catalogs", {}).items():
        rows = inputs.read(f"source_catalogs.{domain}", source, Shape({**ITEM, "title": "any"}))
        frames.append(_titled(config, rows, domain))
    return together(*frames) if frames else None


def todays_catalog(config: Config, inputs: Inputs) -> DataFrame | None:
    """For an output of format 1, which holds no titles."""
    fields = getattr(config, "fields", {})
    inputs.mentioned = " ".join(column_name(f.column or n) for n, f in fields.items())
    return inputs.catalog(config.catalog, {}) if config.catalog else None


def published(config: Config, inputs: Inputs, store: Store) -> DataFrame | None:
    """`id, text` of the items that the job recommends."""
    rows = store.find(SNAPSHOTS[config.job])
    if rows is not None and TITLE in rows.columns:
        named = rows.where(F.col("part") == TITLE).select("id", f"{TITLE}.*")
        return named.where(F.col("domain").isNull()).select("id", "text")
    catalog = todays_catalog(config, inputs)
    return catalog and _titled(config, catalog, None).select("id", "text")


def by_id(config: Config, catalog: DataFrame | None, ids: list[str]) -> dict[str, str]:
    """Bound: `ids`."""
    rows = (
        []
        if catalog is None
        else _titled(config, catalog, None).where(F.col("id").isin(ids)).collect()
    )
    return {row["id"]: row["text"] for row in rows if row["text"]}


def _titled(config: Config, catalog: DataFrame, domain: str | None) -> DataFrame:
    """From the catalog's `title` or `name`, or else its first text field."""
    names = ["title", "name"]
    if not isinstance(config, CrossDomainConfig):
        names += [column_name(f.column or n) for n, f in config.fields.items() if f.kind == "text"]
    found = next((F.col(name) for name in names if name in catalog.columns), F.lit(None))
    text = F.trim(F.regexp_replace(F.left(found.cast("string"), F.lit(TITLE_LENGTH)), r"\s+", " "))
    return catalog.select("item_id", text, F.lit(domain).cast("string")).toDF(
        "id", "text", "domain"
    )
