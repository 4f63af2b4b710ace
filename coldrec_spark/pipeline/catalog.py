"""One row for each item: its facts, its terms, and whether it is a candidate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.vectors import Array, lookup, single
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.rules.availability import FACTS, flags, may_be_shown
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.tf_idf import count_terms, is_empty, with_fields
from coldrec_spark.progress import count, stage
from coldrec_spark.settings.jobs import ContentSettings, JobSettings
from coldrec_spark.settings.moments import DAY

BYTES_PER_ITEM = 1000


@dataclass(frozen=True, eq=False)
class Catalog:
    items: DataFrame
    """The facts, the fields' terms, and `is_candidate`."""
    terms: list[str]
    size: int
    in_scope: int
    eligible: int
    candidates: int
    """The eligible ones, and those that are only pinned."""
    with_gaps: int
    """The items that have an empty field."""
    first_published: int | None
    """Of those in scope. No pair has coexisted for longer."""

    def select(self, where: str = "true") -> DataFrame:
        return self.items.where(where).select(*FACTS.names, *self.terms)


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
    size, pinned = data.sizes.get("catalog", 0), data.pins and single(data.pins.rows["item_id"])
    items, is_new = rules.with_facts(items, settings, data.under("rules")), F.lit(False)
    if data.new_items is not None or (used is not None and not data.is_dated):
        items = rules.is_listed(items, data.new_items or used, "_in")  # type: ignore[arg-type]
        is_new = F.col("_in") == (data.new_items is not None)
    elif isinstance(settings, ContentSettings):
        published = F.col("_facts.published")  # a date lasts until its day's end
        latest = published + F.when(
            (published % DAY == 0) & F.lit(not settings.new_since), DAY - 1
        ).otherwise(0)
        is_new = F.coalesce(latest >= settings.first_new_moment, F.lit(not data.is_dated))
    items = with_fields(engine, items, "item_id", data.under("fields"), vocabulary, size)
    terms = [field.column for field in vocabulary.fields]
    items = items.select(
        "item_id",
        "_facts.*",
        is_new.alias("is_new"),
        (is_new | F.lit(takes_all)).alias("in_scope"),
        *terms,
    )
    tasks, moment = engine.tasks(size * BYTES_PER_ITEM), settings.moment

    def is_candidate(batch: pa.Table) -> Array:
        is_pinned = lookup(batch["item_id"], pinned) >= 0 if pinned else False
        return np.asarray(may_be_shown(batch, moment) & (flags(batch["in_scope"]) | is_pinned))

    items = count_terms(
        items.repartition(tasks) if tasks > 1 else items.coalesce(1),
        vocabulary,
        {"is_candidate": is_candidate},
    )
    empty = {f"fields.{field.name}.empty": is_empty(field) for field in vocabulary.fields}
    found = totals(
        items,
        items=F.count("*"),
        new_items=F.count_if("is_new"),
        eligible_candidates=F.count_if(F.expr("is_candidate AND in_scope")),
        **{name: F.count_if(one) for name, one in empty.items()},
        _in_scope=F.count_if("in_scope"),
        _candidates=F.count_if("is_candidate"),
        _gaps=F.count_if(F.array_contains(F.array(F.lit(False), *empty.values()), True)),
        _first=F.min(F.when(F.col("in_scope"), F.col("published"))),
    )
    shown = (
        found
        if isinstance(settings, ContentSettings)
        else {"eligible_candidates": found["eligible_candidates"]}
    )
    count({name: n for name, n in shown.items() if name[0] != "_"})
    sizes = (
        found[name]
        for name in ("items", "_in_scope", "eligible_candidates", "_candidates", "_gaps", "_first")
    )
    return Catalog(items, terms, *sizes)
