"""The users' fields as terms, which travel with their events."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import keep, map_batches
from coldrec_spark.kernels.arrays import single
from coldrec_spark.learning.catalog import with_scales
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.personal.user_terms import term_rows
from coldrec_spark.pipeline import tf_idf
from coldrec_spark.pipeline.job import Job

_TERM_ROWS = "user_id string, item_id string, weight double, role byte"


def user_terms(job: Job) -> tuple[Vocabulary, list[DataFrame]]:
    """Their vocabulary, and their rows if there are any.

    They come from users, so no fit keeps them.
    """
    settings, users = job.settings, job.data.get("users")
    if users is None or not settings.user_fields:
        return Vocabulary([], 0, []), []
    stop_words = tf_idf.spark_s_stop_words(settings.text)
    vocabulary = Vocabulary.of_users(settings.user_fields, settings.text.buckets, stop_words)
    # What users wrote stays out of the table of embeddings, where `erase` could not find it.
    uncached, sides = replace(job.engine, embeddings=None), job.data.under("user_fields")
    rows = tf_idf.with_fields(
        uncached, users, "user_id", sides, vocabulary, job.data.sizes["users"]
    )
    rows = keep(rows.select("user_id", *(field.column for field in vocabulary.fields)), eager=False)
    vocabulary = with_scales(
        Blocks.of_batches(job.engine, rows, job.engine.cores), "user_id", vocabulary
    )

    def as_terms(batch: pa.Table) -> pa.Table:
        return term_rows(vocabulary, single(batch["user_id"]), batch)

    return vocabulary, [map_batches(rows, as_terms, _TERM_ROWS)]
