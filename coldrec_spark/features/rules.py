"""Business rules, as the columns that the top-k join obeys before it cuts a list."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.settings import DAY, RuleSettings, epoch
from coldrec_spark.features.catalog import is_listed


@dataclass(frozen=True, eq=False)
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
        _ = items.schema  # Spark Connect checks a plan only when asked
    except AnalysisException as error:
        raise ConfigError(f"rules.eligible: {str(error).splitlines()[0]}") from None
    for listed, must_be_in in ((tables.eligible_items, True), (tables.blocked, False)):
        if listed is not None:
            is_allowed = F.col("_eligible") & (F.col("_listed") == must_be_in)
            items = is_listed(items, listed, "_listed").withColumn("_eligible", is_allowed)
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
