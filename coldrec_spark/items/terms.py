"""Fields to hashed term counts, with Spark ML's HashingTF and IDF."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import IDF, HashingTF
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels import text
from coldrec_spark.core.kernels.vectors import Array, flatten, positions
from coldrec_spark.engine.frames import Columns, columns_of, ddl, keep, map_batches, totals
from coldrec_spark.engine.work import Work
from coldrec_spark.items.settings import ItemSettings
from coldrec_spark.items.stop_words import stop_words

CARRIED = ("item_id", "_day", "_new", "_eligible", "_match", "_group")


@dataclass(frozen=True)
class Idf:
    """ln((N + 1) / (n + 1)) for the buckets in use. Bound: text.buckets."""

    buckets: Array
    weights: Array
    unseen: float

    def of(self, buckets: Array) -> Array:
        return np.asarray(np.append(self.weights, self.unseen)[positions(buckets, self.buckets)])


def count_terms(
    work: Work, items: DataFrame, sides: Mapping[str, DataFrame], settings: ItemSettings
) -> DataFrame:
    """The CARRIED columns, `_all` (the counts of all terms, as a vector) and one for each field.

    The i-th field is `f<i>`: an array of floats for a vector, else a struct of `indices`,
    `values` and, for reasons, `words`.
    """
    fields = {f"f{at}": item for at, item in enumerate(settings.fields.items())}
    for column, (name, field) in fields.items():
        items = _with_field(items, sides.get(name), settings.column_of(name), field.kind, column)
    items = items.select(*CARRIED, *fields).repartition(work.partitions)
    words = {column: item for column, item in fields.items() if item[1].kind != "vector"}
    plain = [(column, name, field.kind, field.separator) for column, (name, field) in words.items()]
    dropped = stop_words(settings.text)

    def split(batch: pa.Table) -> Columns:
        terms = {
            column: text.split_text(batch[column], dropped)
            if kind == "text"
            else text.split_categories(batch[column], name, separator)
            for column, name, kind, separator in plain
        }
        return {**columns_of(batch), **terms}

    unchanged = [column for column in items.columns if column not in words]
    schema = ddl(items, *unchanged) + [f"{column} array<string>" for column in words]
    items = map_batches(items, split, ", ".join(schema))
    items = items.withColumn("_terms", F.concat(F.array().cast("array<string>"), *words))
    for column in ["_terms", *words] if len(words) != 1 else words:
        hashing = HashingTF(inputCol=column, outputCol=f"{column}_tf")
        items = hashing.setNumFeatures(settings.text.buckets).transform(items)

    def counts(column: str) -> Column:
        vector = F.unwrap_udt(F.col(f"{column}_tf"))
        known = F.array_distinct(column) if settings.explains else F.array().cast("array<string>")
        return F.struct(
            vector["indices"].alias("indices"),
            vector["values"].cast("array<float>").alias("values"),
            known.alias("words"),
        ).alias(column)

    everything = F.col("_terms_tf" if len(words) != 1 else f"{next(iter(words))}_tf")
    return keep(items.select(*unchanged, everything.alias("_all"), *map(counts, words)))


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
        gathered = F.max(value) if kind == "vector" else F.flatten(F.collect_list(value))
        items = items.join(side.groupBy("item_id").agg(gathered.alias(column)), "item_id", "left")
        value = F.col(column)
    return items.withColumn(column, F.array_join(value, " ") if kind == "text" else value)


def fit_idf(terms: DataFrame, documents: int, buckets: int) -> Idf:
    # Each task holds a dense count of every bucket, so few tasks are faster than many.
    few = terms.select("_all").coalesce(max(1, documents // 100_000))
    model = IDF(inputCol="_all", outputCol="idf").fit(few)
    # `model.idf` takes seconds to cross Py4J. It is mostly one value, so it travels compressed.
    jvm: Any = terms.sparkSession._jvm
    fitted: Any = model._java_obj
    packed = bytes(jvm.org.xerial.snappy.Snappy.compress(fitted.idf().toArray()))
    weights = np.frombuffer(pa.decompress(packed, 8 * buckets, "snappy"), np.float64)
    unseen = math.log(documents + 1)
    used = np.flatnonzero(weights < unseen - 1e-9)
    return Idf(used, weights[used], unseen)


def vector_means(terms: DataFrame, settings: ItemSettings) -> dict[str, Array]:
    """The mean of each vector field, by column. Bound: one vector for each Arrow batch."""
    means = {}
    for at, (name, field) in enumerate(settings.fields.items()):
        if field.kind == "vector":
            given = terms.select(F.col(f"f{at}").alias("v")).where(F.array_size("v") > 0)
            sums = map_batches(given, _sum_vectors, "rows long, total array<double>")
            found = totals(sums, rows=F.sum("rows"), totals=F.collect_list("total"))
            if not found["rows"]:
                raise InputError(f"The vector field '{name}' is empty for every item.")
            means[f"f{at}"] = np.sum(found["totals"], axis=0) / found["rows"]
    return means


def _sum_vectors(batch: pa.Table) -> Columns:
    values = flatten(batch["v"])[1].to_numpy().reshape(batch.num_rows, -1)
    return {"rows": [batch.num_rows], "total": [values.sum(axis=0, dtype=np.float64).tolist()]}
