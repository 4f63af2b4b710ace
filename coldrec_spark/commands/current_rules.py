"""Today's rules on lists that an earlier run published, for a rollback or an export."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.commands.context import Context
from coldrec_spark.engine.frames import Columns, ddl, from_columns, keep, map_batches, together
from coldrec_spark.model.rules.availability import may_be_shown
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Data
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import moment_of


@dataclass(frozen=True, eq=False)
class CurrentRules:
    data: Data
    settings: JobSettings
    published: DataFrame
    """`item_id`. Without a catalog, these are the items."""

    @staticmethod
    def of(context: Context, moment: int, published: DataFrame) -> CurrentRules:
        inputs = context.inputs(as_of=moment_of(moment), lookback_days=None, new_since=None)
        given = context.config.rule_inputs
        given |= {
            name: one
            for name, one in context.config.inputs.items()
            if name.startswith(("fields.", "user_fields."))
        }
        return CurrentRules(inputs.data(given), inputs.settings, published)

    @cached_property
    def facts(self) -> DataFrame:
        """With `is_shown`."""
        items = self.data.get("catalog") or self.published.select("item_id").distinct()
        facts = rules.with_facts(items, self.settings, self.data.under("rules")).select(
            "item_id", "_facts.*"
        )
        facts = facts.withColumns({"is_new": F.lit(True), "in_scope": F.lit(True)})
        moment = self.settings.moment

        def judged(batch: pa.Table) -> Columns:
            return batch.append_column("is_shown", pa.array(may_be_shown(batch, moment)))

        return keep(map_batches(facts, judged, f"{ddl(facts)}, is_shown boolean"))

    def applied(self, name: str, rows: DataFrame, had: DataFrame | None = None) -> DataFrame:
        """Without what they forbid, and with the ranks closed up."""
        key, own, users = self.settings.KEY, self.settings.rules, self.data.get("users")
        kept = rows.join(
            self.facts.where("is_shown").select("item_id", "match", "group"), "item_id"
        )
        for pairs in filter(None, (self.data.get("rules.exclusions"), had)):
            kept = kept.join(pairs, [key, "item_id"], "left_anti")
        kept = self._without_ended_pins(kept) if name in columns.LISTS.values() else kept
        if key == "query_id":
            kept = kept.join(self.facts.select("item_id", "match").toDF(key, "wanted"), key, "left")
        elif users is not None:
            kept = kept.join(users.select(key, rules.rule_value(own.same).alias("wanted")), key)
        kept = kept.where("wanted IS NULL OR wanted = match") if "wanted" in kept.columns else kept
        whose = [columns.LIST_KEYS[name], *["shelf_rank"] * (name == columns.PERSONAL_SHELVES)]
        if own.cap and name != columns.ITEM_AUDIENCES:
            place = F.row_number().over(Window.partitionBy(*whose, "group").orderBy("rank"))
            kept = kept.withColumn("place", place).where(
                F.col("group").isNull() | (F.col("place") <= own.cap)
            )
        kept = kept.withColumn(
            "rank", F.row_number().over(Window.partitionBy(*whose).orderBy("rank"))
        )
        if name == columns.PERSONAL_SHELVES:
            kept = kept.withColumn(
                "shelf_rank", F.dense_rank().over(Window.partitionBy(key).orderBy("shelf_rank"))
            )
        return keep(kept.select(*rows.columns))

    def _without_ended_pins(self, rows: DataFrame) -> DataFrame:
        is_pinned = F.col("origin") == columns.PINNED
        if (pins := self.data.pins) is None:
            return rows.where(~is_pinned)
        holding = pins.rows.filter(pins.holding(self.settings.moment))
        made = {"pin": holding["item_id"], "whose": holding["key"]}
        today = from_columns(rows.sparkSession, made, "pin string, whose string")
        holds = F.expr(f"pin = item_id AND (whose IS NULL OR whose = {self.settings.KEY})")
        return together(rows.where(~is_pinned), rows.where(is_pinned).join(today, holds, "semi"))
