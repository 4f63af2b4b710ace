"""Fields to content vectors, with Spark ML's HashingTF and IDF."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import IDF, HashingTF
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StructType

from coldrec_spark.core.content import ContentEncoder, Idf
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.vectors import VECTORS, Array, flatten
from coldrec_spark.core.terms import FieldSettings, TextSettings, Vocabulary
from coldrec_spark.engine.broadcast import Broadcast
from coldrec_spark.engine.frames import Columns, columns_of, ddl, keep, map_batches, totals
from coldrec_spark.engine.idf import weights_of
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.embedding import embedded
from coldrec_spark.features.stop_words import stop_words


def vocabulary_of(
    fields: Mapping[str, FieldSettings], text: TextSettings, words: bool
) -> Vocabulary:
    return Vocabulary.of(fields, text.buckets, stop_words(text), words)


def count_terms(
    engine: Engine,
    items: DataFrame,
    side_tables: Mapping[str, DataFrame],
    vocabulary: Vocabulary,
    carried: Sequence[str],
) -> DataFrame:
    """The carried columns, the fields' terms, and `_all`: the counts of all terms, as a vector."""
    for column, field in vocabulary.fields.items():
        kind = "text" if field.model else field.kind
        items = _with_field(items, side_tables.get(field.table), field.source, kind, column)
    items, words = items.select(*carried, *vocabulary.fields), vocabulary.worded
    for column, field in vocabulary.fields.items():
        if field.model:
            items = embedded(engine, items, column, field.table, field.model).frame
    unchanged = [column for column in items.columns if column not in words]
    schema = ddl(items, *unchanged)
    schema += [f"{column} array<string>, {column}_words array<string>" for column in words]

    def split(batch: pa.Table) -> Columns:
        terms = vocabulary.split(batch)
        known = {f"{column}_words": vocabulary.words_of(one) for column, one in terms.items()}
        return {**columns_of(batch), **terms, **known}

    items = map_batches(items.repartition(engine.partitions), split, ", ".join(schema))
    items = items.withColumn("_terms", F.concat(F.array().cast("array<string>"), *words))
    for column in ["_terms", *words] if len(words) != 1 else words:
        hashing = HashingTF(inputCol=column, outputCol=f"{column}_tf")
        items = hashing.setNumFeatures(vocabulary.buckets).transform(items)

    def counts(column: str) -> Column:
        vector = F.unwrap_udt(F.col(f"{column}_tf"))
        return F.struct(
            vector["indices"].alias("indices"),
            vector["values"].cast("array<float>").alias("values"),
            F.col(f"{column}_words").alias("words"),
        ).alias(column)

    everything = F.col("_terms_tf" if len(words) != 1 else f"{words[0]}_tf")
    return keep(
        items.select(*unchanged, everything.alias("_all"), *map(counts, words)), eager=False
    )


def is_empty(column: str, kind: str) -> Column:
    entries = F.col(column) if kind == "vector" else F.col(column)["indices"]
    return F.coalesce(F.array_size(entries), F.lit(0)) == 0


def _with_field(
    items: DataFrame, side: DataFrame | None, source: str, kind: str, column: str
) -> DataFrame:
    """Text as one string, a category as a list of strings. A side table's rows are gathered."""
    frame = items if side is None else side
    value = F.col(f"`{source}`")
    if kind != "vector":
        is_list = isinstance(frame.schema[source].dataType, ArrayType)
        value = (value if is_list else F.array(value)).cast("array<string>")
    if side is not None:
        gathered = (
            F.max(value) if kind == "vector" else F.flatten(F.sort_array(F.collect_list(value)))
        )
        items = items.join(side.groupBy("item_id").agg(gathered.alias(column)), "item_id", "left")
        value = F.col(column)
    return items.withColumn(column, F.array_join(value, " ") if kind == "text" else value)


@stage("idf")
def fit_idf(
    terms: DataFrame, documents: int, vocabulary: Vocabulary
) -> tuple[Idf, dict[str, Array]]:
    """The idf, and the mean of each vector field."""
    # Each task holds a dense count of every bucket, so few tasks are faster than many.
    few = terms.select("_all").coalesce(max(1, documents // 100_000))
    model, unseen = IDF(inputCol="_all", outputCol="idf").fit(few), math.log(documents + 1)
    weights = weights_of(terms.sparkSession, model, vocabulary.buckets)
    used = np.flatnonzero(weights < unseen - 1e-9)
    fields = vocabulary.fields.items()
    means = {one.name: _mean(terms, at, one.name) for at, one in fields if one.kind == "vector"}
    return Idf(used, weights[used], unseen), means


def encode(
    terms: DataFrame,
    encoder: Broadcast[ContentEncoder],
    is_query: bool,
    carried: Sequence[Column] = (),
    explains: bool = False,
) -> DataFrame:
    """VECTORS and the carried columns. The encoder sees the columns without a leading `_`."""
    seen = [
        F.col(field.name).dropFields("words").alias(field.name)
        if isinstance(field.dataType, StructType) and not explains
        else F.col(field.name)
        for field in terms.schema
        if not field.name.startswith("_")
    ]
    rows = terms.select(*seen, *carried)
    schema = [VECTORS, *ddl(rows, *rows.columns[len(seen) :])]
    schema += [f"{'words' if is_query else 'labels'} array<string>"] * explains

    def weigh(batch: pa.Table) -> Columns:
        made = encoder.value.encode(batch, is_query, explains)
        return {**columns_of(batch), "id": batch["item_id"], **made}

    return map_batches(rows, weigh, ", ".join(schema))


def _mean(terms: DataFrame, column: str, name: str) -> Array:
    """Bound: one vector for each Arrow batch."""
    given = terms.select(F.col(column).alias("v")).where(F.array_size("v") > 0)
    sums = map_batches(given, _sum_vectors, "rows long, total array<double>")
    found = totals(sums, rows=F.sum("rows"), totals=F.collect_list("total"))
    if not found["rows"]:
        raise InputError(f"The vector field '{name}' is empty for every item.")
    return np.asarray(np.sum(found["totals"], axis=0) / found["rows"])


def _sum_vectors(batch: pa.Table) -> Columns:
    values = flatten(batch["v"])[1].to_numpy().reshape(batch.num_rows, -1)
    return {"rows": [batch.num_rows], "total": [values.sum(axis=0, dtype=np.float64).tolist()]}
