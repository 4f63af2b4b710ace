"""A catalog in one process: the facts and the terms that a run makes on Spark."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import lookup, numbers, single
from coldrec_spark.kernels.passes import OneBlock
from coldrec_spark.kernels.text import distinct_terms
from coldrec_spark.learning.catalog import KNOWN_FACTS, CatalogBlocks
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import MAX_WORDS, Words
from coldrec_spark.model.jobs import takes_all
from coldrec_spark.model.rules import newness
from coldrec_spark.model.rules.availability import FACTS
from coldrec_spark.model.rules.products import products_of
from coldrec_spark.model.rules.scope import is_candidate
from coldrec_spark.scorer.tables import LocalInputs
from coldrec_spark.settings.jobs import ContentSettings


@dataclass(frozen=True, eq=False)
class LocalCatalog(CatalogBlocks):
    items: pa.Table
    """The facts and the terms."""
    candidates: pa.Table
    words: Words


def describe(
    inputs: LocalInputs, vocabulary: Vocabulary, ids: pa.Array | None, used: pa.Array | None
) -> LocalCatalog:
    """Without a catalog, `ids` are the items. Without dates, an item is new unless it is `used`."""
    settings, cells = inputs.settings, inputs.items(vocabulary, ids)
    is_new = np.full(cells.num_rows, isinstance(settings, ContentSettings))
    if isinstance(settings, ContentSettings) and inputs.is_dated:
        is_new = newness.is_new(settings, numbers(cells["published"]), inputs.is_date)
    elif used is not None:
        is_new = lookup(products_of(cells), used) < 0
    has_all = takes_all(settings, inputs.tables, inputs.is_dated)
    in_scope, fields = is_new | has_all, [field.column for field in vocabulary.fields]
    split = vocabulary.split(cells)
    terms = vocabulary.count({name: single(cells[name]) for name in fields}, split)
    items = pa.table(
        {
            **{name: cells[name] for name in FACTS.names},
            "is_new": is_new,
            "in_scope": in_scope,
            **terms,
        }
    )
    words = distinct_terms(split.values()).sort()
    return LocalCatalog(
        facts=OneBlock(items.select(KNOWN_FACTS.names).filter(items["variant_of"].is_null())),
        terms=OneBlock(items.select(["item_id", *fields])),
        size=items.num_rows,
        in_scope=int(in_scope.sum()),
        first_published=pc.min(items["published"].filter(in_scope)).as_py(),
        is_dated=inputs.is_dated,
        takes_all=has_all,
        items=items,
        candidates=items.filter(is_candidate(items, in_scope, inputs.pins, settings.moment)),
        words=Words.of(words[:MAX_WORDS], vocabulary.buckets)
        if settings.explains and split
        else Words(),
    )
