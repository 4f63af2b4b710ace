"""The table in which runs keep their embeddings, by model and by the hash of the text."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import EMBEDDINGS, IDENTIFYING
from coldrec_spark.tables.store import Store


@dataclass(frozen=True)
class EmbeddingTable:
    store: Store

    def find(self, version: str) -> DataFrame | None:
        rows = self.store.find(EMBEDDINGS)
        if rows is None or not IDENTIFYING[EMBEDDINGS] <= set(rows.columns):
            return None
        return rows.where(F.col("model_version") == version).select("text_hash", "vector")

    def add(self, model: str, version: str, vectors: DataFrame) -> None:
        named = F.lit(model).alias("model"), F.lit(version).alias("model_version")
        self.store.append(EMBEDDINGS, vectors.select(*named, "text_hash", "vector"))
