"""A job's logs on Spark, packed once into blocks of users' histories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, together
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.learning.log import Log, totals_of, usage_of
from coldrec_spark.learning.scales import MAX_RATING_VALUES, scale_of
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.histories import APART, QUERY_ROWS, Histories
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.progress import stage
from coldrec_spark.settings.events import RatingSettings

BYTES_PER_ROW = 32


@stage("ratings")
def rating_scales(
    logs: Mapping[str, DataFrame], settings: RatingSettings
) -> dict[str, RatingScale]:
    """The scale of each log that has ratings. Bound: MAX_RATING_VALUES."""
    value = (F.rint(F.col("rating") * 100) / 100).alias("value")
    rated = together(*(log.select(F.lit(name).alias("log"), value) for name, log in logs.items()))
    given = rated.groupBy("log", "value").count().orderBy(F.desc("count"), "value")
    found = given.limit(MAX_RATING_VALUES).toArrow()
    return {
        name: scale_of(name, found.filter(pc.equal(found["log"], name)), settings) for name in logs
    }


def log_rows(log: DataFrame, domain: int | None) -> DataFrame:
    """The columns that `histories` reads. A basket without a user is a user of its own."""
    own, made = log.columns, {}
    if "basket_id" in own:
        made["user_id"] = F.concat(F.lit(APART), "basket_id")
        if "user_id" in own:
            made = {"user_id": F.coalesce("user_id", made["user_id"]), "basket": F.col("basket_id")}
    if "time" in own:
        made["time"] = F.unix_seconds("time")
    if domain is not None:
        made["domain"] = F.lit(domain).cast("byte")
    return (log.withColumns(made) if made else log).drop("basket_id")


def marked(rows: DataFrame, role: int) -> DataFrame:
    return rows.withColumn("role", F.lit(role).cast("byte"))


@dataclass(frozen=True, eq=False)
class Events(Log):
    blocks: Blocks[Histories]

    @staticmethod
    @stage("histories")
    def of(
        engine: Engine, rows: Sequence[DataFrame], size: int, meaning: Meaning, zone: str
    ) -> Events:
        """`size` is about the number of all rows."""
        fold = partial(histories, meaning=meaning)
        blocks = Blocks.pack(engine, together(*rows), "user_id", size * BYTES_PER_ROW, fold)
        return Events(blocks, totals_of(blocks, zone), meaning.window or 0.0)

    def usage(self) -> Blocks[pa.Table]:
        """USAGE, which is computed at each use."""
        found = usage_of(self)
        assert isinstance(found, Blocks)
        return found

    def cells(self) -> DataFrame:
        """A row for each user and item that they have had. Items of other domains are qualified."""
        schema = "user_id string, item_id string, strength float, rating float, time double"
        return self.blocks.emit(_cells, f"{schema}, hides boolean")

    def query_rows(
        self, moment: float, recovery: float, are_listed: bool, are_placed: bool = False
    ) -> DataFrame:
        """QUERY_ROWS of the listed users, or of those who have events."""

        def rows(block: Histories) -> Columns:
            return block.queries(moment, recovery, are_listed)

        places = [f"{name} double" for name in PLACE] if are_placed else []
        return self.blocks.emit(rows, ", ".join([QUERY_ROWS, *places]))


def _cells(block: Histories) -> Columns:
    names = ("strength", "rating", "time", "hides")
    values = {name: pa.array(getattr(block, name), from_pandas=True) for name in names}
    ids = {"user_id": block.ids.take(block.user), "item_id": block.items.take(block.item)}
    return pa.table(ids | values).filter(block.has_had)
