"""Today's rules on lists that an earlier run published, for a rollback or an export on Spark.

Spark joins each row with what is known today, and `may_go_out` judges it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.commands import gating
from coldrec_spark.commands.context import Context
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import ddl, keep, map_whole_keys, together
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.model.rules.outgoing import JUDGED_FACTS, OWN_PLACE, RulesInForce, may_go_out
from coldrec_spark.output import gates
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.variants import product
from coldrec_spark.settings.gates import GateSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import moment_of
from coldrec_spark.stored.stamps import Stamp


@dataclass(frozen=True, eq=False)
class CurrentRules:
    data: Data
    settings: JobSettings
    facts: DataFrame
    """Those of today's items."""
    sizes: dict[str, int]
    """The rows of the inputs that say what may be shown to whom."""

    @staticmethod
    def of(context: Context, moment: int, published: DataFrame) -> CurrentRules:
        """Without a catalog, the items are those in the `item_id` of `published`."""
        config = context.config
        inputs = context.inputs(as_of=moment_of(moment), lookback_days=None, new_since=None)
        side_tables = {
            name: source
            for name, source in config.inputs.items()
            if name.startswith(("fields.", "user_fields."))
        }
        data = inputs.data(config.rule_inputs | side_tables)
        items = data.get("catalog") or published.select("item_id").distinct()
        facts = rules.with_facts(items, inputs.settings, data.under("rules"))
        facts = facts.select("item_id", "_facts.*")
        facts = keep(facts.withColumns({"is_new": F.lit(True), "in_scope": F.lit(True)}))
        sizes = {name: data.sizes[name] for name in config.rule_inputs}
        return CurrentRules(data, inputs.settings, facts, sizes)

    def checks(
        self, lists: DataFrame, runs: list[Stamp], settings: GateSettings
    ) -> Iterator[gates.Check]:
        """A run's gates on these inputs. `lists` are those of the first of the `runs`.

        A rule's table is also held against the later `runs`: what it has lost since then would
        come back with the earlier lists.
        """
        before = dict(runs[0].rows or {}) if runs else {}
        for run in runs[1:]:
            for name in ("rules.blocked", "rules.exclusions"):
                before[name] = max(before.get(name, 0), (run.rows or {}).get(name, 0))
        yield from gates.check_shrinkage(self.sizes, before, settings)
        yield from gating.of_spelling(self.data, self.settings.KEY, self.facts, lambda: lists)

    def applied(self, table: str, rows: DataFrame, had: DataFrame | None = None) -> DataFrame:
        """The rows of a published table that may go out. `had` holds pairs to leave out."""
        in_force = broadcast(rows.sparkSession, RulesInForce(self.settings.rules, self.data.pins))
        moment, key = self.settings.moment, columns.LIST_KEYS[table]
        judged = map_whole_keys(
            self._with_today_s_facts(rows, had).repartition(key).sortWithinPartitions(key),
            key,
            lambda lists: may_go_out(lists, table, in_force.value, moment),
            ddl(rows),
        )
        return keep(judged)

    def _with_today_s_facts(self, rows: DataFrame, had: DataFrame | None) -> DataFrame:
        """Add the columns that `may_go_out` reads."""
        key, is_struck = self.settings.KEY, F.lit(False)
        rows = rows.join(self.facts.select("item_id", *JUDGED_FACTS), "item_id", "left")
        rows = rows.withColumn("product", product())
        if key == "query_id":
            pages = self.facts.select("item_id", "match", *PLACE, product())
            rows = rows.join(pages.toDF(key, "wanted", *OWN_PLACE, "own_product"), key, "left")
            is_struck |= F.col("own_product").eqNullSafe(F.col("product"))
        elif (users := self.data.get("users")) is not None:
            wanted = rules.rule_value(self.settings.rules.same).alias("wanted")
            listed = users.select(
                key, wanted, F.lit(True).alias("is_listed"), *rules.place(self.settings)
            )
            listed = listed.withColumnsRenamed(dict(zip(PLACE, OWN_PLACE, strict=True)))
            rows = rows.join(listed, key, "left")
            is_struck |= F.col("is_listed").isNull()
        else:
            rows = rows.withColumn("wanted", F.lit(None).cast("string"))
        given = (self.data.get("rules.exclusions"), had)
        if pairs := [
            frame.select(key, F.col("item_id").alias("product"))
            for frame in given
            if frame is not None
        ]:
            excluded = together(*pairs).distinct().withColumn("is_excluded", F.lit(True))
            rows = rows.join(excluded, [key, "product"], "left")
            is_struck |= F.col("is_excluded").isNotNull()
        return rows.withColumn("is_struck", is_struck)
