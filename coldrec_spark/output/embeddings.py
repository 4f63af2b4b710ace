"""The table in which runs keep their embeddings, by model and by the hash of the text."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import EMBEDDINGS, IDENTIFYING
from coldrec_spark.output.store import Store


@dataclass(frozen=True)
class EmbeddingTable:
    store: Store

    def find(self, version: str) -> DataFrame | None:
        table = self.store.find(EMBEDDINGS)
        if table is None or not IDENTIFYING[EMBEDDINGS] <= {*table.names}:
            return None
        return table.frame.where(F.col("model_version") == version).select("text_hash", "vector")

    def add(self, model: str, version: str, vectors: DataFrame) -> None:
        named = F.lit(model).alias("model"), F.lit(version).alias("model_version")
        self.store.append(EMBEDDINGS, vectors.select(*named, "text_hash", "vector"))
