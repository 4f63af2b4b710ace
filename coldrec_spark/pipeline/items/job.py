"""The item job, one line for a step."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.paths import NEIGHBORS
from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels.arrays import Index
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.learning.counts import Counts
from coldrec_spark.learning.given_pairs import given_usage
from coldrec_spark.model.items.cosine import Cosine
from coldrec_spark.model.items.hybrid import PageRanker
from coldrec_spark.model.method import Model
from coldrec_spark.pipeline import applying, content, histories
from coldrec_spark.pipeline.co_views import from_pairs
from coldrec_spark.pipeline.items.neighbors import nearest_neighbors, one_by_one
from coldrec_spark.pipeline.items.queries import query_items, query_rows
from coldrec_spark.pipeline.job import Counted, Fitted, Job, QueryRows, Results
from coldrec_spark.pipeline.variants import for_each_variant


def count(job: Job) -> Counted:
    """Without dates, an item is new until it is used together with another."""
    if {"coviews", "events"} <= {*job.data.frames}:
        raise ConfigError("Give `coviews` or `events`, not both.")
    scales = histories.scales_of(job)
    events = histories.events_of(job, scales) if "events" in job.data.frames else None
    co_views = _given_co_views(job)
    usage = events.usage() if events else co_views and co_views.map(given_usage)
    usage = usage.kept() if usage and not job.data.is_dated else usage
    return Counted(job, scales, events, usage, content.catalog_of(job, usage), co_views)


def learn(counted: Counted) -> Fitted:
    settings, first = counted.job.settings, counted.catalog.first_published
    if saved := counted.job.saved:
        return replace(saved, model=_refreshed(counted, saved.model))
    if settings.method == "trending":
        return Fitted(content.fit_trending(counted, content.counts_of(counted)))
    if settings.method == "cosine":
        return Fitted(fit_cosine(counted))
    if settings.method == "paper":
        model, graph = fit_cosine(counted), counted.co_views
        if counted.events:
            graph = content.graph_of(counted, content.counts_of(counted))
        return Fitted(model, _neighbors(counted, graph))
    learned, graph = content.fit_hybrid(counted, content.counts_of(counted), first_published=first)
    neighbors = _neighbors(counted, graph)
    return Fitted(learned(), neighbors)


def candidates(counted: Counted) -> DataFrame:
    return counted.catalog.select("is_candidate")


def queries(counted: Counted, fitted: Fitted) -> QueryRows:
    return query_rows(counted, fitted, query_items(counted))


def apply(counted: Counted, fitted: Fitted) -> Results:
    pages = query_items(counted)
    rows = query_rows(counted, fitted, pages)
    results = applying.results_of(applying.offer_of(counted, fitted, candidates(counted)), rows)
    tables = {}
    if counted.job.settings.method in ("paper", "hybrid"):
        neighbors = fitted.neighbors or counted.job.engine.spark.createDataFrame([], NEIGHBORS)
        of_pages = neighbors.join(pages.select("item_id"), "item_id", "left_semi")
        tables[columns.COVIEW_NEIGHBORS] = one_by_one(of_pages.coalesce(rows.partitions))
    return results.beside(tables, content.from_side_tables(counted))


def inspect(counted: Counted) -> dict[str, int]:
    content.count_all(counted)
    catalog = counted.catalog
    old_items = catalog.size - (0 if counted.job.takes_all else catalog.in_scope)
    return {"old_items": old_items, "queries": query_items(counted).count()}


def fit_cosine(counted: Counted) -> Cosine:
    """Where all items are candidates and have no dates, their users order the fallback."""
    job, ids, users = counted.job, pa.array([], pa.string()), np.zeros(0)
    if job.takes_all and not job.data.is_dated and counted.usage:
        counts: Counts = content.counts_of(counted)
        ids, users = counts.ids, counts.sums("people")
    return Cosine(
        settings=job.settings,
        scales=counted.scales,
        content=content.fit_content(counted, is_hybrid=False),
        words=content.words_of(counted),
        first_published=counted.catalog.first_published,
        items=Index(ids),
        users=users,
    )


def _neighbors(counted: Counted, graph: Blocks[Edges] | None) -> DataFrame | None:
    if not graph:
        return None
    settings, items = counted.job.settings, counted.catalog.items
    neighbors = nearest_neighbors(graph, items, settings)
    return for_each_variant(neighbors, items) if settings.variants else neighbors


def _refreshed(counted: Counted, saved: Model) -> Model:
    if isinstance(saved, Cosine):
        saved = replace(saved, words=content.words_of(counted))
    if isinstance(saved, Cosine | PageRanker):
        saved = replace(saved, first_published=counted.catalog.first_published)
    return content.refreshed(counted, saved)


def _given_co_views(job: Job) -> Blocks[Edges] | None:
    data = job.data
    if (pairs := data.get("coviews")) is None:
        return None
    graph = from_pairs(
        job.engine, pairs, data.sizes["coviews"], data.frames["catalog"], data.sizes["catalog"]
    )
    return graph if data.hidden_pairs is None else graph.map(Edges.without, data.hidden_pairs)
