"""The personal job, one line for a step.

A fit learns the idf, the clock and the ranker. Everything that comes from events is counted anew
by each run, so that `mode: score` sees today's first events on today's new items.
"""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark import columns
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.lists import lists_of
from coldrec_spark.model.method import Model
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.personal.shelves import SHELVES, shelves_of
from coldrec_spark.model.request import Request
from coldrec_spark.model.search import Search
from coldrec_spark.pipeline import applying, content, histories
from coldrec_spark.pipeline.job import Batch, Counted, Fitted, Job, QueryRows, Results
from coldrec_spark.pipeline.personal.audiences import audiences_of
from coldrec_spark.pipeline.personal.user_fields import user_terms
from coldrec_spark.settings.personal import AudienceSettings, PersonalSettings


def count(job: Job) -> Counted:
    vocabulary, terms = user_terms(job)
    scales = histories.scales_of(job)
    events = histories.events_of(job, scales, terms)
    usage = events.usage() if job.data.is_dated else events.usage().kept()
    return Counted(
        job, scales, events, usage, content.catalog_of(job, usage), user_fields=vocabulary
    )


def learn(counted: Counted) -> Fitted:
    if saved := counted.job.saved:
        model = content.refreshed(counted, saved.model)
        return Fitted(
            replace(model, of_users=counted.user_fields) if isinstance(model, UserRanker) else model
        )
    counts = content.counts_of(counted)
    if counted.job.settings.method == "trending":
        return Fitted(content.fit_trending(counted, counts))
    learned, _ = content.fit_hybrid(counted, counts, of_users=counted.user_fields)
    return Fitted(learned())


def candidates(counted: Counted) -> DataFrame:
    return counted.catalog.select("is_candidate")


def queries(counted: Counted, fitted: Fitted) -> QueryRows:
    return histories.user_queries(counted, fitted)


def apply(counted: Counted, fitted: Fitted) -> Results:
    settings, users = counted.job.settings, queries(counted, fitted)
    offer = applying.offer_of(counted, fitted, candidates(counted))
    if settings.shelves:
        offer.in_one_block("`shelves`")
    results = applying.results_of(
        offer, users, _with_shelves if settings.shelves else applying.lists_alone
    )
    tables = {}
    if settings.shelves:
        tables[columns.PERSONAL_SHELVES] = applying.rows_of(
            results.batches, columns.PERSONAL_SHELVES, SHELVES
        )
    if settings.audiences:
        tables[columns.ITEM_AUDIENCES] = audiences_of(offer, users, settings.audiences)
    return results.beside(tables, content.from_side_tables(counted))


def audiences(counted: Counted, fitted: Fitted) -> DataFrame:
    """Make the audiences, without making the users' own lists."""
    offer = applying.offer_of(counted, fitted, candidates(counted))
    return audiences_of(
        offer, queries(counted, fitted), counted.job.settings.audiences or AudienceSettings()
    )


def inspect(counted: Counted) -> dict[str, int]:
    content.count_all(counted)
    return {"lists": counted.query_count}


def _with_shelves(
    model: Model, rows: pa.Table, blocks: list[CandidateBlock], request: Request
) -> Batch:
    assert isinstance(model.settings, PersonalSettings) and model.settings.shelves
    search = Search(model, rows, model.queries(rows), blocks[0], request)
    shelves = shelves_of([search], model.settings.shelves)
    return {columns.PERSONAL_RECOMMENDATIONS: lists_of([search]), columns.PERSONAL_SHELVES: shelves}
