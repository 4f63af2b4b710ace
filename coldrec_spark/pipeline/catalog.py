"""One row for each item: its facts, its terms, and whether it is a candidate."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.arrays import Array, numbers
from coldrec_spark.learning.catalog import KNOWN_FACTS, CatalogBlocks
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.rules import newness
from coldrec_spark.model.rules.availability import FACTS, flags
from coldrec_spark.model.rules.scope import is_candidate
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.tf_idf import count_terms, is_empty, uses_spark_ml, with_fields
from coldrec_spark.progress import count, stage
from coldrec_spark.settings.jobs import ContentSettings, JobSettings

BYTES_PER_ITEM = 1000


@dataclass(frozen=True, eq=False)
class Catalog(CatalogBlocks):
    items: DataFrame
    """The facts, the fields' terms, and `is_candidate`."""
    vocabulary: Vocabulary
    eligible: int
    candidates: int
    """The eligible ones, and those that are only pinned."""
    with_gaps: int
    """The items that have an empty field."""

    @property
    def columns(self) -> list[str]:
        """The columns of the terms."""
        return [field.column for field in self.vocabulary.fields]

    def select(self, where: str = "true") -> DataFrame:
        return self.items.where(where).select(*FACTS.names, *self.columns)


@stage("terms")
def describe(
    engine: Engine,
    data: Data,
    settings: JobSettings,
    vocabulary: Vocabulary,
    items: DataFrame,
    used: DataFrame | None,
    takes_all: bool,
) -> Catalog:
    """Without dates, an item is new unless it is among the `used`."""
    size, pins, is_dated = data.sizes.get("catalog", 0), data.pins, data.is_dated
    items = rules.with_facts(items, settings, data.under("rules"))
    given: Column = F.lit(isinstance(settings, ContentSettings))
    if data.new_items is not None:
        items, given = rules.is_listed(items, data.new_items, "_in"), F.col("_in")
    elif used is not None and not is_dated:
        items = items.withColumn("_product", F.coalesce("_facts.variant_of", "item_id"))
        items, given = rules.is_listed(items, used, "_in", "_product"), ~F.col("_in")
    goes_by_date = is_dated and data.new_items is None
    items = with_fields(engine, items, "item_id", data.under("fields"), vocabulary, size)
    terms = [field.column for field in vocabulary.fields]
    is_date = rules.is_date(items) if goes_by_date else F.lit(False)
    items = items.select(
        "item_id", "_facts.*", given.alias("_is_new"), is_date.alias("_is_date"), *terms
    )

    def marks(batch: pa.Table) -> dict[str, Array]:
        is_new = flags(batch["_is_new"])
        if goes_by_date and isinstance(settings, ContentSettings):
            is_new = newness.is_new(settings, numbers(batch["published"]), flags(batch["_is_date"]))
        in_scope = is_new | takes_all
        return {
            "is_new": is_new,
            "in_scope": in_scope,
            "is_candidate": is_candidate(batch, in_scope, pins, settings.moment),
        }

    tasks = engine.tasks(size * BYTES_PER_ITEM)
    items = items.repartition(tasks) if tasks > 1 else items.coalesce(1)
    by_spark_ml = uses_spark_ml(engine, settings.method, size)
    items = count_terms(
        items, vocabulary, ("is_new", "in_scope", "is_candidate"), marks, by_spark_ml
    )
    found = _totals(items, vocabulary, settings)
    products = items.where("variant_of IS NULL") if settings.variants else items
    return Catalog(
        facts=Blocks.of_batches(engine, products.select(KNOWN_FACTS.names), tasks),
        terms=Blocks.of_batches(engine, items.select("item_id", *terms), tasks),
        is_dated=is_dated,
        takes_all=takes_all,
        items=items,
        vocabulary=vocabulary,
        **found,
    )


def _totals(items: DataFrame, vocabulary: Vocabulary, settings: JobSettings) -> dict[str, int]:
    """The Catalog's numbers. It also notes those that describe the input."""
    empty = {f"fields.{field.name}.empty": is_empty(field) for field in vocabulary.fields}
    noted = dict(empty)
    if settings.variants:
        noted["variants"] = F.col("variant_of").isNotNull()
    if settings.rules.near:
        noted["items_without_place"] = F.expr("latitude + longitude IS NULL")
    found = totals(
        items,
        size=F.count("*"),
        new_items=F.count_if("is_new"),
        in_scope=F.count_if("in_scope"),
        eligible=F.count_if(F.expr("is_candidate AND in_scope")),
        candidates=F.count_if("is_candidate"),
        with_gaps=F.count_if(F.array_contains(F.array(F.lit(False), *empty.values()), True)),
        first_published=F.min(F.when(F.col("in_scope"), F.col("published"))),
        **{name: F.count_if(holds) for name, holds in noted.items()},
    )
    new_items, gaps = found.pop("new_items"), {name: found.pop(name) for name in noted}
    if isinstance(settings, ContentSettings):
        count({"items": found["size"], "new_items": new_items})
    count({"eligible_candidates": found["eligible"], **gaps})
    return found


def titles(catalog: Catalog, ids: pa.Array) -> dict[str, str]:
    """Those of a few items, by id."""
    rows = catalog.items.where(F.col("item_id").isin(ids.to_pylist()))
    return {row[0]: row[1] for row in rows.select("item_id", "title").dropna().collect()}
