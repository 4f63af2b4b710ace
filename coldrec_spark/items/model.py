"""What the item job learns, and its stored form."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.items.audience import Audiences
from coldrec_spark.items.learning import Blend
from coldrec_spark.items.settings import ItemSettings
from coldrec_spark.items.terms import Idf
from coldrec_spark.ranking.stored import item_part, load, part_of, store

JOB = "items"


@dataclass(frozen=True)
class ItemModel:
    # The settings that a model was fitted with, and that scoring must therefore keep.
    FITTED_SETTINGS: ClassVar = (
        "method",
        "fields",
        "text",
        "neighbors",
        "hybrid",
        "sessions",
        "seed",
    )

    settings: ItemSettings
    idf: Idf
    means: dict[str, Array]
    blend: Blend
    neighbors: DataFrame | None
    """`item_id, rank, neighbor_id, distance, hops`, for every item with co-views."""
    audiences: Audiences | None
    popularity: DataFrame | None
    """`item_id, coviews`: the fallback's order where there are no dates."""

    @property
    def summary(self) -> dict[str, Any]:
        return {"blend": asdict(self.blend)}

    def to_frame(self, spark: SparkSession) -> DataFrame:
        arrays = {"idf_buckets": self.idf.buckets, "idf": self.idf.weights}
        arrays |= {f"mean_{column}": mean for column, mean in self.means.items()}
        parts = {}
        if self.neighbors is not None:
            parts["neighbor"] = item_part(
                self.neighbors,
                "neighbor",
                labels=F.array("neighbor_id"),
                indices=F.array("rank", "hops"),
                values=F.array("distance"),
            )
        if self.audiences is not None:
            arrays["warm"] = self.audiences.warm
            parts["audience"] = item_part(
                self.audiences.rows, "audience", indices=F.col("seen_with"), values=F.col("counts")
            )
        if self.popularity is not None:
            parts["popularity"] = item_part(
                self.popularity, "popularity", values=F.array("coviews")
            )
        header = {
            "job": JOB,
            "settings": self.settings.model_dump(mode="json"),
            "unseen_idf": self.idf.unseen,
            "parts": list(parts),
            **self.summary,
        }
        return store(spark, header, arrays, list(parts.values()))

    @classmethod
    def from_frame(cls, frame: DataFrame) -> ItemModel:
        header, arrays = load(frame, JOB)
        neighbors = part_of(frame, "neighbor").select(
            "item_id",
            F.col("indices")[0].cast("int").alias("rank"),
            F.col("labels")[0].alias("neighbor_id"),
            F.col("values")[0].alias("distance"),
            F.col("indices")[1].cast("int").alias("hops"),
        )
        audiences = part_of(frame, "audience").select(
            "item_id",
            F.col("indices").cast("array<int>").alias("seen_with"),
            F.col("values").cast("array<float>").alias("counts"),
        )
        popularity = part_of(frame, "popularity").select(
            "item_id", F.col("values")[0].alias("coviews")
        )
        return cls(
            ItemSettings.model_validate(header["settings"]),
            Idf(arrays["idf_buckets"], arrays["idf"], header["unseen_idf"]),
            {name[5:]: mean for name, mean in arrays.items() if name.startswith("mean_")},
            Blend(**header["blend"]),
            neighbors if "neighbor" in header["parts"] else None,
            Audiences(arrays["warm"], audiences) if "audience" in header["parts"] else None,
            popularity if "popularity" in header["parts"] else None,
        )
