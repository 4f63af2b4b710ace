"""The steps that `items` and `personal` share: from a catalog and a log to a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.threads import in_background
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.learning import co_use, hybrid
from coldrec_spark.learning.catalog import terms_of, with_scales
from coldrec_spark.learning.clock import clock_of
from coldrec_spark.learning.counts import Counts, count_items, count_sharing
from coldrec_spark.learning.log import sign_of_use
from coldrec_spark.learning.sample import sample_of
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import Content, Words
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.norms import with_norms
from coldrec_spark.model.method import Model
from coldrec_spark.model.trending import Trending
from coldrec_spark.pipeline import tf_idf
from coldrec_spark.pipeline.catalog import Catalog, describe
from coldrec_spark.pipeline.job import Counted, Job
from coldrec_spark.progress import stage


def vocabulary_of(job: Job) -> Vocabulary:
    """That of the saved model, if there is one."""
    if job.saved and (content := getattr(job.saved.model, "content", None)):
        return content.vocabulary  # type: ignore[no-any-return]
    method, text = job.settings.method, job.settings.text
    fields = job.settings.fields if method != "trending" else {}
    return Vocabulary.of(fields, text.buckets, tf_idf.spark_s_stop_words(text), method == "hybrid")


def catalog_of(job: Job, usage: Blocks[pa.Table] | None) -> Catalog:
    """Without dates, an item is new while it lacks the job's sign of use."""
    items, used = job.data.get("catalog"), None
    if usage and not job.data.is_dated:
        sign = sign_of_use(job.settings)
        rows = usage.emit(lambda block: block, f"item_id string, {sign} float")
        used = rows.where(F.col(sign) > 0)
        if items is None:
            items = rows.where(~F.col("item_id").startswith(APART)).select("item_id")
    assert items is not None
    return describe(
        job.engine, job.data, job.settings, vocabulary_of(job), items, used, job.takes_all
    )


def counts_of(counted: Counted) -> Counts:
    """The known items, and how much each is used."""
    return count_items(counted.job.settings, counted.catalog, counted.events, counted.usage)


def graph_of(counted: Counted, counts: Counts) -> Blocks[Edges] | None:
    """The items that are used together: as given, or counted from the events."""
    if not counted.events:
        return counted.co_views
    with stage("co-use"):
        graph = co_use.from_events(counted.events, counts.counting).kept()
    assert isinstance(graph, Blocks)
    hidden = counted.job.data.hidden_pairs
    return graph if hidden is None else graph.map(Edges.without, hidden)


def fit_content(counted: Counted, is_hybrid: bool) -> Content:
    catalog, text = counted.catalog, counted.job.settings.text
    vocabulary = with_scales(catalog.terms, "item_id", catalog.vocabulary)
    return Content.of(
        vocabulary,
        tf_idf.fit_idf(counted.job.engine, catalog.items, catalog.size, text.buckets),
        text.log_counts,
        is_hybrid,
    )


@stage("words")
def words_of(counted: Counted) -> Words:
    settings = counted.job.settings
    if not (settings.explains and counted.catalog.vocabulary.worded):
        return Words()
    return tf_idf.words_of(counted.catalog.items, settings.text.buckets)


def fit_hybrid(
    counted: Counted, counts: Counts, **more: Any
) -> tuple[Callable[[], Hybrid], Blocks[Edges] | None]:
    """What waits for the model, and the graph. The executors are free while the driver learns."""
    with stage("known items"):
        terms = terms_of(counted.catalog, counts.ids)
    sample = sample_of(counts)
    model = hybrid.untaught(
        counts, terms, fit_content(counted, True), clock_of(sample), scales=counted.scales, **more
    )
    given = count_sharing(counts, counted.co_views) if counted.co_views else None
    learning = in_background(
        counted.job.engine.spark, partial(hybrid.taught, model, counts, terms, sample or given)
    )
    graph = graph_of(counted, counts)
    sharing, words = given or count_sharing(counts, graph), words_of(counted)
    of_today = in_background(
        counted.job.engine.spark, lambda: hybrid.for_today(learning(), counts, terms, sharing)
    )

    @stage("learning")
    def learned() -> Hybrid:
        hybrid.warn_if_untaught(of_today())
        return replace(of_today(), words=words)

    return learned, graph


def fit_trending(counted: Counted, counts: Counts) -> Trending:
    return hybrid.trending(counts, clock_of(sample_of(counts)), counted.scales)


def refreshed(counted: Counted, saved: Model) -> Model:
    """A saved model under today's settings and counts. Without events, those of its fit count."""
    model = replace(saved, settings=counted.job.settings)
    if isinstance(model, Trending) and counted.usage:
        return hybrid.trending(counts_of(counted), model.clock, counted.scales)
    if not isinstance(model, Hybrid):
        return model
    model = replace(model, words=words_of(counted))
    if counted.usage:
        counts = counts_of(counted)
        terms, sharing = (
            terms_of(counted.catalog, counts.ids),
            count_sharing(counts, graph_of(counted, counts)),
        )
        return hybrid.for_today(replace(model, scales=counted.scales), counts, terms, sharing)
    if not model.known.content.norms().any():  # format 1 stored none
        content = model.content.vectors(terms_of(counted.catalog, model.known.index.ids))
        return with_norms(replace(model, known=replace(model.known, content=content)))
    return model


def from_side_tables(counted: Counted) -> list[DataFrame]:
    """By `item_id`, the terms that items have from side tables, which a Scorer is not given."""
    sides = [
        F.col(field.column).alias(f"side_{field.column}")
        for field in counted.catalog.vocabulary.fields
        if f"fields.{field.table}" in counted.job.data.frames
    ]
    return [counted.catalog.items.select("item_id", *sides)] if sides else []


def count_all(counted: Counted) -> None:
    """For `coldrec check`: note the counts that a fit would, of the items and of their pairs."""
    if counted.usage:
        counts = counts_of(counted)
        count_sharing(counts, graph_of(counted, counts))
