"""Texts to embeddings on the executors. A text that an earlier run has seen is looked up."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import Columns, counts, keep, map_batches
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.model.content.embedding import Embedding
from coldrec_spark.progress import count, stage


@stage("embeddings")
def embedded(
    engine: Engine, items: DataFrame, column: str, name: str, model: Embedding, size: int
) -> DataFrame:
    """The items, with the text in `column` replaced by its vector. `name` is the field's."""
    version, cache = model.load().version, engine.embeddings
    items = keep(items.withColumn("text_hash", F.sha2(F.nullif(column, F.lit("")), 256)), False)
    texts = items.select("text_hash", F.col(column).alias("text")).dropna()
    texts = texts.dropDuplicates(["text_hash"])
    known = cache.find(version) if cache else None
    if known is not None:
        texts = texts.join(known, "text_hash", "left_anti")

    def embed(batch: pa.Table) -> Columns:
        return {"text_hash": batch["text_hash"], "vector": model.load().column(batch["text"])}

    schema = "text_hash string, vector array<float>"
    vectors = keep(
        map_batches(texts.repartition(engine.tasks(size << 20)), embed, schema), eager=False
    )
    found = counts(vectors, texts=F.count("*"))["texts"]
    if cache and found:
        cache.add(model.model, version, vectors)
    if known is not None:  # two runs at once may have added the same text
        vectors = vectors.unionByName(known).dropDuplicates(["text_hash"])
    items = items.join(vectors.withColumnRenamed("vector", "_vector"), "text_hash", "left")
    items = items.withColumn(column, F.col("_vector")).drop("text_hash", "_vector")
    count({f"{name}.texts_embedded": found})
    return items
