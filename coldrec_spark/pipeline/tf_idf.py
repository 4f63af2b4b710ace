"""Fields to terms and their idf, with Spark ML's HashingTF and IDF, or with their twins."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import IDF, HashingTF, StopWordsRemover
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, ddl, keep, map_batches
from coldrec_spark.engine.idf import weights_of
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.arrays import Array, flatten, lists, single
from coldrec_spark.kernels.text import distinct_terms
from coldrec_spark.model.content.stop_words import stop_words
from coldrec_spark.model.content.terms import TermField, Vocabulary
from coldrec_spark.model.content.vectors import MAX_WORDS, Idf, Words, holders_of
from coldrec_spark.pipeline.embedding_stage import embedded
from coldrec_spark.progress import stage
from coldrec_spark.settings.fields import TextSettings

FEW_ITEMS = 20_000
_COUNTS = "struct<indices: array<int>, values: array<float>>"
_BYTES_PER_DOCUMENT = 100


def spark_s_stop_words(settings: TextSettings) -> frozenset[str]:
    return stop_words(settings, StopWordsRemover.loadDefaultStopWords)


def with_fields(
    engine: Engine,
    rows: DataFrame,
    key: str,
    sides: Mapping[str, DataFrame],
    vocabulary: Vocabulary,
    size: int,
) -> DataFrame:
    """With a column for each field: text as one string, a category as a list, the rest as
    floats."""
    for field in vocabulary.fields:
        side, kind = sides.get(field.table), "text" if field.embedding else field.kind
        value = F.col(f"`{field.source}`")
        if kind == "number":
            value = F.array_compact(F.array(value.cast("float")))
        elif kind != "vector":
            value = as_list(rows if side is None else side, field.source)
        if side is not None:
            is_one = kind in ("vector", "number")
            gathered = F.max(value) if is_one else F.flatten(F.sort_array(F.collect_list(value)))
            rows = rows.join(side.groupBy(key).agg(gathered.alias(field.column)), key, "left")
            value = F.col(field.column)
        rows = rows.withColumn(field.column, F.array_join(value, " ") if kind == "text" else value)
        if field.embedding:
            rows = embedded(engine, rows, field.column, field.table, field.embedding, size)
    return rows


def as_list(frame: DataFrame, name: str) -> Column:
    value, is_list = F.col(f"`{name}`"), isinstance(frame.schema[name].dataType, ArrayType)
    return (value if is_list else F.array(value)).cast("array<string>")


def uses_spark_ml(engine: Engine, method: str, items: int) -> bool:
    """Both ways give the same counts. HashingTF takes about a microsecond for each word."""
    choice = engine.settings.hashing
    return method == "paper" or items <= FEW_ITEMS if choice == "auto" else choice == "spark_ml"


def count_terms(
    rows: DataFrame,
    vocabulary: Vocabulary,
    marks: Sequence[str],
    mark: Callable[[pa.Table], Mapping[str, object]],
    by_spark_ml: bool,
) -> DataFrame:
    """Turn the fields into terms, and add a column for each of `marks`, which `mark` gives.

    The first row of a batch has its `_words`. For the idf, Spark ML's way has the counts of all
    terms as a vector in `_all`, and the other has the batch's `_buckets` and their `_holders`.
    """
    worded = [field.column for field in vocabulary.worded]
    unchanged = [column for column in rows.columns if column not in worded]
    schema = [ddl(rows, *unchanged), *(f"{name} boolean" for name in marks), "_words array<string>"]
    hashes = bool(worded) and not by_spark_ml
    schema += [f"{name} {_COUNTS if hashes else 'array<string>'}" for name in worded]
    schema += ["_buckets array<int>", "_holders array<int>"] if hashes else []

    def split(batch: pa.Table) -> Columns:
        terms = vocabulary.split(batch)
        of_batch = {"_words": distinct_terms(terms.values())}
        if hashes:
            terms = vocabulary.hashed(terms)
            of_batch["_buckets"], of_batch["_holders"] = holders_of(list(terms.values()))
        is_later = np.minimum(np.arange(batch.num_rows + 1), 1)
        firsts = {name: lists(is_later * len(own), own) for name, own in of_batch.items()}
        return {**{name: batch[name] for name in unchanged}, **terms, **mark(batch), **firsts}

    rows = map_batches(rows, split, ", ".join(schema))
    if worded and by_spark_ml:
        rows = _hashed(rows, worded, vocabulary.buckets)
    return keep(rows, eager=False)


def _hashed(rows: DataFrame, worded: list[str], buckets: int) -> DataFrame:
    others = [column for column in rows.columns if column not in worded]
    rows = rows.withColumn("_terms", F.concat(*worded))
    for column in ["_terms", *worded] if len(worded) > 1 else worded:
        rows = HashingTF(inputCol=column, outputCol=f"{column}_tf", numFeatures=buckets).transform(
            rows
        )

    def counts(column: str) -> Column:
        vector = F.unwrap_udt(F.col(f"{column}_tf"))
        return F.struct(
            vector["indices"].alias("indices"),
            vector["values"].cast("array<float>").alias("values"),
        ).alias(column)

    everything = F.col("_terms_tf" if len(worded) > 1 else f"{worded[0]}_tf").alias("_all")
    return rows.select(*others, everything, *map(counts, worded))


def is_empty(field: TermField) -> Column:
    entries = F.col(field.column) if field.is_dense else F.col(field.column)["indices"]
    return F.coalesce(F.array_size(entries), F.lit(0)) == 0


@stage("idf")
def fit_idf(engine: Engine, terms: DataFrame, documents: int, buckets: int) -> Idf:
    if "_holders" in terms.columns:
        firsts = terms.select("_buckets", "_holders").where(F.array_size("_buckets") > 0)
        batches = Blocks.of_batches(engine, firsts, engine.tasks(documents * _BYTES_PER_DOCUMENT))
        (holders,) = batches.sum_once(_by_bucket, buckets) or (np.zeros(0),)
        return Idf.of_holders(np.flatnonzero(holders), holders[holders > 0], documents)
    unseen = math.log(documents + 1)
    if "_all" not in terms.columns:
        return Idf(np.zeros(0, np.int64), np.zeros(0), unseen)
    # Each task holds a dense count of every bucket, so few tasks are faster than many.
    few = terms.select("_all").coalesce(max(1, documents // 100_000))
    weights = weights_of(
        terms.sparkSession, IDF(inputCol="_all", outputCol="idf").fit(few), buckets
    )
    used = np.flatnonzero(weights < unseen - 1e-9)
    return Idf(used, weights[used], unseen)


def _by_bucket(firsts: pa.Table, buckets: int) -> tuple[Array]:
    found, holders = (np.asarray(flatten(column)[1]) for column in firsts.columns)
    return (np.bincount(found, holders, buckets).astype(np.int32),)


def words_of(terms: DataFrame, buckets: int) -> Words:
    """Collect the words for reasons, at most MAX_WORDS."""
    words = terms.select(F.explode("_words").alias("word")).distinct().orderBy("word")
    return Words.of(single(words.limit(MAX_WORDS).toArrow()[0]), buckets)
