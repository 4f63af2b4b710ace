"""Which users get a list, and which items may be in it."""

from __future__ import annotations

from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.settings import RuleSettings
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.engine.frames import counts, keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Rows, stage
from coldrec_spark.features import rules


@stage("users")
def asked(engine: Engine, users: DataFrame, data: CrossDomainData, same: str | None) -> Rows:
    """The rows of the users who get a list, with their rules. An unknown user has no vector."""
    found = {}
    if data.users is not None:
        match = F.min(rules.rule_value(same)).alias("match")
        given = data.users.groupBy(F.col("user_id").alias("id")).agg(match)
        users = given.join(users, "id", "left").repartition(engine.partitions)
        users = keep(users if same else users.drop("match"), eager=False)
        found = counts(users, unknown_users=F.count_if(F.col("exclude").isNull()))
    return Rows(rules.with_exclusions(users, data.rules, "user_id"), counts=found)


@stage("candidates")
def eligible(items: DataFrame, data: CrossDomainData, settings: RuleSettings, as_of: date) -> Rows:
    """The rows of the items that may be recommended. A catalog says which items exist."""
    items = items.select(
        F.col("id").alias("item_id"), F.struct(*items.columns[1:]).alias("_vector")
    )
    if data.catalog is not None:
        items = data.catalog.join(items, "item_id", "left")
    items = rules.annotate(items, settings, data.rules, as_of).where("_eligible")
    items = items.select(
        F.col("item_id").alias("id"), "_vector.*", *rules.candidate_columns(settings)
    )
    items = keep(items.fillna({"prior": 0.0}), eager=False)
    return Rows(items, counts=counts(items, eligible_candidates=F.count("*")))


def without_owned(
    users: DataFrame, data: CrossDomainData, known: DataFrame, target: str
) -> DataFrame:
    """A catalog may offer items that the matrix left out, so its rows cannot say who has them."""
    if target not in data.domains:
        return users
    owned = data.domains[target].join(
        known.select(F.col("id").alias("item_id")), "item_id", "left_anti"
    )
    return rules.with_exclusions(users, rules.RuleTables(exclusions=owned), "user_id")
