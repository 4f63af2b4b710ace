"""The rules on Spark: from a catalog's rows to the facts that `availability` judges."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.columns import column_name
from coldrec_spark.engine.frames import counts, keep, totals
from coldrec_spark.errors import ConfigError
from coldrec_spark.inputs.log_catalog import filled
from coldrec_spark.inputs.reading import Input
from coldrec_spark.model.rules.availability import TITLE_LENGTH
from coldrec_spark.pipeline.tf_idf import as_list
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.rules import RuleSettings

DISPUTED = "\x1e"
"""The value of `rules.same` where repeated rows disagree. It matches nothing."""
_ONE_TASK_ROWS = 100_000


def judged(catalog: DataFrame, rules: RuleSettings) -> DataFrame:
    """With `_allowed`, which is null where a row cannot tell, and `_boosts`."""

    def holds(key: str, condition: str) -> Column:
        try:
            # Spark Connect checks a plan only when it is asked for a schema that it lacks.
            _ = catalog.where(condition).select("item_id").schema
        except AnalysisException as error:
            raise ConfigError(f"{key}: {str(error).strip().splitlines()[0]}") from None
        return F.expr(condition)

    bits = (
        F.when(holds(f"rules.boosts.{at}", one.where), 1 << at).otherwise(0)
        for at, one in enumerate(rules.boosts)
    )
    allowed = holds("rules.eligible", rules.eligible) if rules.eligible else F.lit(True)
    return catalog.withColumns(
        {"_allowed": allowed, "_boosts": reduce(operator.add, bits, F.lit(0).cast("long"))}
    )


@stage("distinct ids")
def distinct(
    found: Input, what: str, key: str, columns: Sequence[str], same: Sequence[str]
) -> DataFrame:
    """Of a repeated id: a row with any of the `columns`, then the latest, then the fullest.

    Where its rows disagree on a rule, the stricter one wins.
    """
    rows = found.frame.coalesce(1) if found.rows < _ONE_TASK_ROWS else found.frame
    has = {field.name: filled(field).isNotNull() for field in rows.schema}
    facts = totals(rows, _ids=F.count_distinct(key), **{n: F.count_if(has[n]) for n in columns})
    if repeats := found.rows - facts["_ids"]:
        is_filled = F.array_contains(F.array(F.lit(False), *(has[n] for n in columns)), True)
        latest, own = [F.desc("published")] if "published" in has else [], Window.partitionBy(key)
        fullness = F.array_size(F.array_remove(F.array(*has.values()), False))
        content = F.xxhash64(F.to_json(F.struct(*sorted(has))))
        strictest = {name: F.min(name).over(own) for name in {"_allowed", "expires"} & {*has}}
        for name in same:
            low, high = (end(rule_value(name)).over(own) for end in (F.min, F.max))
            strictest[name] = F.when(low != high, F.lit(DISPUTED + what)).otherwise(low)
        place = F.row_number().over(
            own.orderBy(is_filled.desc(), *latest, fullness.desc(), content)
        )
        rows = rows.withColumns({"_at": place, **strictest}).where("_at = 1")
        rows = keep(rows.drop("_at"), eager=False)
    for name in [name for name in columns if found.rows and not facts[name]]:
        warn(
            f"The {what} column '{name}' is empty in every row, so it tells nothing. Name another "
            "with the field's `column`, or remove the field."
        )
    count({f"repeated_{what}_ids": repeats})
    return rows


def rule_value(name: str | None) -> Column:
    """As text, in which 2.0 is 2, as it is to the Scorer."""
    if name is None:
        return F.lit(None).cast("string")
    text = F.trim(F.col(f"`{column_name(name)}`").cast("string"))
    return F.nullif(F.regexp_replace(text, r"^(-?\d+)\.0$", "$1"), F.lit(""))


def title_columns(settings: JobSettings) -> list[str]:
    """The first of these that a catalog has holds its titles."""
    texts = (
        column_name(f.column or n) for n, f in settings.item_fields.items() if f.kind == "text"
    )
    return ["title", "name", *texts]


def title(catalog: DataFrame, settings: JobSettings) -> Column:
    found = next(
        (F.col(name) for name in title_columns(settings) if name in catalog.columns), F.lit(None)
    )
    text = F.trim(F.regexp_replace(F.left(found.cast("string"), F.lit(TITLE_LENGTH)), r"\s+", " "))
    return F.nullif(text, F.lit(""))


def with_facts(
    items: DataFrame, settings: JobSettings, lists: Mapping[str, DataFrame]
) -> DataFrame:
    """With `_facts`: all but `is_new` and `in_scope`. `lists` holds the rules' tables."""
    barred, own = F.lit(False), items.columns
    for name, must_be_in in (("eligible_items", True), ("blocked", False)):
        if name in lists:
            items = is_listed(items, lists[name], f"_{name}")
            barred |= F.col(f"_{name}") != must_be_in
    cells = [as_list(items, column_name(name)) for name in settings.listed_columns]
    facts = {
        "title": title(items, settings),
        **{
            n: F.unix_seconds(n) if n in own else F.lit(None).cast("long")
            for n in ("published", "expires")
        },
        "allowed": F.coalesce("_allowed", F.lit(False)) if "_allowed" in own else F.lit(True),
        "barred": barred,
        "match": rule_value(settings.rules.same),
        "group": rule_value(settings.rules.group),
        "boosts": F.col("_boosts") if "_boosts" in own else F.lit(0).cast("long"),
        "listed": F.array(*cells).cast("array<array<string>>"),
    }
    return items.withColumn("_facts", F.struct(*(one.alias(name) for name, one in facts.items())))


def is_listed(items: DataFrame, listed: DataFrame, name: str) -> DataFrame:
    """Adds a column that says whether each `item_id` is in `listed`."""
    marks = listed.select("item_id", F.lit(True).alias(name)).distinct()
    return items.join(marks, "item_id", "left").withColumn(name, F.col(name).isNotNull())


def misspelt(listed: DataFrame, known: DataFrame, key: str) -> tuple[int, int, int]:
    """The listed ids, those that are not known, and those of them that would be in another
    spelling."""
    loose = F.regexp_replace(F.lower(F.trim(key)), r"^0+(?=\d)|(?<=\d)\.0+$", "").alias("loose")
    spellings = (
        listed.select(loose, key)
        .distinct()
        .join(known.select(loose, F.col(key).alias("known")), "loose", "left")
    )
    ids = spellings.groupBy(key).agg(
        F.bool_or(F.col(key).eqNullSafe(F.col("known"))).alias("exact"),
        F.count("known").alias("alike"),
    )
    found = counts(
        ids,
        ids=F.count("*"),
        unknown=F.count_if(~F.col("exact")),
        misspelt=F.count_if(F.expr("NOT exact AND alike > 0")),
    )
    return found["ids"], found["unknown"], found["misspelt"]
