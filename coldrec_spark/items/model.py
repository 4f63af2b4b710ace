"""The item job's model with its rows for each item, and their stored form."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.model import JOB, PER_ITEM_PARTS, ItemModel
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.stored import Stored
from coldrec_spark.features.stored import from_frame, item_part, part_of
from coldrec_spark.items.data import Items
from coldrec_spark.items.warmup import Activity


@dataclass(frozen=True)
class FittedItems:
    model: ItemModel
    popularity: DataFrame | None = None
    """`item_id, coviews`: the fallback's order where there are no dates."""
    neighbors: DataFrame | None = None
    """`item_id, rank, neighbor_id, distance, hops`, for every item with co-views."""
    audiences: DataFrame | None = None
    """`item_id, seen_with, counts`: positions among the warm items, and co-views with them."""
    activity: Activity | None = None
    """That of the fit's day, for scoring that is given no events."""
    tail: DataFrame | None = None
    """`item_id, tail_ids, tail_counts`: co-views with the items that are not among the warm."""

    @property
    def settings(self) -> ItemSettings:
        return self.model.settings

    @property
    def summary(self) -> dict[str, object]:
        return self.model.summary

    def activity_for(self, items: Items) -> Activity | None:
        """Today's events, or where none are given those that the fit saw."""
        return self.activity if items.pairs is None else items.activity

    def stored(self) -> Stored:
        return self.model.stored()

    def parts(self) -> dict[str, DataFrame]:
        neighbor = {"labels": F.array("neighbor_id"), "indices": F.array("rank", "hops")}
        described = {
            "neighbor": (self.neighbors, {**neighbor, "values": F.array("distance")}),
            "audience": (
                self.audiences,
                {"indices": F.col("seen_with"), "values": F.col("counts")},
            ),
            "tail": (self.tail, {"labels": F.col("tail_ids"), "values": F.col("tail_counts")}),
            "popularity": (self.popularity, {"values": F.array("coviews")}),
        }
        if self.activity:
            numbers = {"values": F.array("users", "recent", "first_day")}
            described["activity"] = (self.activity.candidates, numbers)
            described["own"] = (
                self.activity.own,
                {"labels": F.col("own_ids"), "values": F.col("own_counts")},
            )
        return {n: item_part(rows, n, **lists) for n, (rows, lists) in described.items() if rows}

    @staticmethod
    def from_frame(rows: DataFrame) -> FittedItems:
        stored = from_frame(rows, JOB, PER_ITEM_PARTS)
        numbers, values = F.col("indices").cast("array<int>"), F.col("values")
        neighbor = {"rank": numbers[0], "neighbor_id": F.col("labels")[0], "distance": values[0]}
        described = {
            "popularity": {"coviews": values[0]},
            "neighbor": {**neighbor, "hops": numbers[1]},
            "audience": {"seen_with": numbers, "counts": values.cast("array<float>")},
            "own": {"own_ids": F.col("labels"), "own_counts": values.cast("array<float>")},
            "activity": {"users": values[0], "recent": values[1], "first_day": values[2]},
            "tail": {"tail_ids": F.col("labels"), "tail_counts": values.cast("array<float>")},
        }
        popularity, neighbors, audiences, own, active, tail = (
            part_of(rows, name, **columns) if name in stored.header["parts"] else None
            for name, columns in described.items()
        )
        activity = Activity(own, active) if own and active else None
        return FittedItems(ItemModel.of(stored), popularity, neighbors, audiences, activity, tail)
