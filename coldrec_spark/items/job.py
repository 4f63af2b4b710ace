"""The item job, as the commands see it. `methods.py` holds its steps."""

from __future__ import annotations

from pyspark.sql import DataFrame

from coldrec_spark.core import columns
from coldrec_spark.engine.paths import NEIGHBORS
from coldrec_spark.features.job import Results
from coldrec_spark.features.lists import public_lists
from coldrec_spark.items.data import Items
from coldrec_spark.items.methods import METHODS
from coldrec_spark.items.model import FittedItems
from coldrec_spark.items.snapshot import snapshot_of


class ItemJob(Items):
    def fit(self) -> FittedItems:
        return METHODS[self.settings.method].fit(self)

    @staticmethod
    def load(rows: DataFrame) -> FittedItems:
        return FittedItems.from_frame(rows)

    def recommend(self, model: FittedItems) -> DataFrame:
        """`query_id, rank, item_id, score, prior, origin, reasons`"""
        return METHODS[self.settings.method].recommend(self, model).lists

    def results(self, model: FittedItems) -> Results:
        listed = METHODS[self.settings.method].recommend(self, model)
        tables = {columns.ITEM_RECOMMENDATIONS: public_lists(listed.lists, "query_id")}
        if self.settings.method != "cosine":
            neighbors = model.neighbors or self.engine.spark.createDataFrame([], NEIGHBORS)
            tables[columns.COVIEW_NEIGHBORS] = neighbors.join(self.queries, "item_id", "left_semi")
        return Results(tables, self.catalog.candidates, snapshot_of(self, model, listed))
