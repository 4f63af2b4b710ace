"""Users and candidates as the two sides of the top-k join, and its lists."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FALLBACK_REASONS, NEWEST, POPULAR
from coldrec_spark.core.kernels.topk import Explainer
from coldrec_spark.core.personal.encoders import ItemEncoder, UserEncoder
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, columns_of, keep, map_batches
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.features import rules
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.features.rules import RuleTables

_VECTOR = "id string, indices array<long>, values array<float>"


def user_vectors(
    engine: Engine, users: DataFrame, encoder: UserEncoder, tables: RuleTables, same: bool
) -> DataFrame:
    """The join's queries, and each one's `activity`."""
    sent = broadcast(engine.spark, encoder)

    def encode(batch: pa.Table) -> Columns:
        plain = {"id": batch["user_id"], "exclude": batch["items"], "match": batch["_match"]}
        return {**plain, **sent.value.encode(batch)}

    schema = f"{_VECTOR}, activity double, exclude array<string>{', match string' * same}"
    queries = map_batches(users.drop("draw", "days", "liked"), encode, schema)
    return rules.with_exclusions(queries, tables, "user_id")


@stage("candidates")
def item_vectors(
    engine: Engine, terms: DataFrame, similar: DataFrame | None, encoder: ItemEncoder
) -> DataFrame:
    """The join's candidates, with `_new`, `_match` and `_group`."""
    sent = broadcast(engine.spark, encoder)
    rows = terms.select("item_id", "_new", "_match", "_group", "_users", "_recent", "_start")
    rows = rows.join(similar, "item_id", "left") if similar else rows

    def encode(batch: pa.Table) -> Columns:
        return {**columns_of(batch), "id": batch["item_id"], **sent.value.encode(batch)}

    schema = f"{_VECTOR}, prior double, _new boolean, _match string, _group string"
    return keep(map_batches(rows.repartition(engine.partitions), encode, schema))


def best(
    engine: Engine, both: JoinInputs, settings: PersonalSettings, explain: Explainer | None
) -> DataFrame:
    """`query_id, rank, item_id, score, prior, origin, reasons`

    The fallback offers the items that have users, by pace, and after them the newest.
    """
    lists = ranked(engine, both, settings.k, settings.rules.cap, POPULAR, explain)
    is_newest = (F.col("score") == 0) & (F.col("prior") < 0)
    newest = {"origin": F.lit(NEWEST)}
    newest |= {"reasons": F.array(F.lit(FALLBACK_REASONS[NEWEST]))} if explain else {}
    return lists.withColumns(
        {name: F.when(is_newest, value).otherwise(F.col(name)) for name, value in newest.items()}
    )
