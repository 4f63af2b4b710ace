"""Business rules, as the columns that the top-k join obeys before it cuts a list."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from pydantic import Field
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.settings import DAY, Settings, epoch


class RuleSettings(Settings):
    eligible: str | None = None
    """A SQL condition on the catalog. Only items that meet it are recommended."""
    same: str | None = None
    """A catalog column that must equal the query item's, or the user's in `users`."""
    group: str | None = None
    """A catalog column. A list holds at most `max_per_group` items with one value of it."""
    max_per_group: int = Field(1, ge=1)
    """The most items of one group in a list."""

    @property
    def cap(self) -> int:
        return self.max_per_group if self.group else 0

    @property
    def columns(self) -> list[str]:
        return [column_name(name) for name in (self.same, self.group) if name]


@dataclass(frozen=True)
class RuleTables:
    eligible_items: DataFrame | None = None
    """`item_id`"""
    blocked: DataFrame | None = None
    """`item_id`"""
    exclusions: DataFrame | None = None
    """`user_id` or `query_id`, and `item_id`"""


def annotate(items: DataFrame, rules: RuleSettings, tables: RuleTables, as_of: date) -> DataFrame:
    """Adds `_eligible`, `_match` and `_group` to a catalog."""
    allowed = F.coalesce(F.expr(rules.eligible), F.lit(False)) if rules.eligible else F.lit(True)
    if "expires" in items.columns:
        allowed &= F.coalesce(F.unix_seconds("expires") >= epoch(as_of) + DAY, F.lit(True))
    try:
        items = items.withColumn("_eligible", allowed)
    except AnalysisException as error:
        raise ConfigError(f"rules.eligible: {str(error).splitlines()[0]}") from None
    for listed, must_be_in in ((tables.eligible_items, True), (tables.blocked, False)):
        if listed is not None:
            marks = listed.select("item_id", F.lit(True).alias("_listed")).distinct()
            is_allowed = F.col("_eligible") & (F.col("_listed").isNotNull() == must_be_in)
            items = items.join(marks, "item_id", "left").withColumn("_eligible", is_allowed)
            items = items.drop("_listed")
    return items.withColumns({"_match": rule_value(rules.same), "_group": rule_value(rules.group)})


def rule_value(name: str | None) -> Column:
    if name is None:
        return F.lit(None).cast("string")
    return F.nullif(F.trim(F.col(f"`{column_name(name)}`").cast("string")), F.lit(""))


def candidate_columns(rules: RuleSettings) -> list[Column]:
    chosen = (("match", rules.same), ("group", rules.group))
    return [F.col(f"_{name}").alias(name) for name, column in chosen if column]


def with_exclusions(queries: DataFrame, tables: RuleTables, key: str) -> DataFrame:
    """Adds each query's excluded items to its `exclude` column."""
    if tables.exclusions is None:
        return queries
    extra = tables.exclusions.groupBy(F.col(key).alias("id")).agg(
        F.collect_set("item_id").alias("_more")
    )
    merged = F.flatten(F.array_compact(F.array("exclude", "_more")))
    return queries.join(extra, "id", "left").withColumn("exclude", merged).drop("_more")
