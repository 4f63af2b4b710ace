"""The rules on Spark: from a catalog's rows to the facts that `availability` judges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, TimestampType

from coldrec_spark.columns import column_name
from coldrec_spark.engine.frames import counts, keep, totals
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.inputs import spelled
from coldrec_spark.inputs.log_catalog import filled
from coldrec_spark.inputs.reading import Input
from coldrec_spark.inputs.values import as_text
from coldrec_spark.inputs.views import Views, in_words
from coldrec_spark.model.cells import conditions, faults, shapes
from coldrec_spark.model.cells.moments import date_flag
from coldrec_spark.model.cells.texts import BETWEEN_COLUMNS, DISPUTED, WHOLE
from coldrec_spark.model.rules.availability import TITLE_LENGTH
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.pipeline.tf_idf import as_list
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.rules import Columns, names_in
from coldrec_spark.settings.source import Source

_ONE_TASK_ROWS = 100_000


def judged(catalog: Input, settings: JobSettings, source: Source) -> Input:
    """With `_allowed`, which is null where a row cannot tell, `_boosts`, and the columns' types."""
    rows, keyed = catalog.frame, settings.rules.conditions
    filtered = shapes.filtered_columns(settings)
    try:
        views = Views.of(rows, keyed, source, settings.timezone, catalog.ids, filtered)
    except InputError as error:
        raise InputError(f"{source.label('catalog')}: {error}") from None
    except PySparkException as error:
        raise ConfigError(f"{', '.join(keyed)}: {in_words(error)}") from None
    made = {"_allowed": F.lit(True), "_boosts": F.lit(0).cast("long")}
    for key, condition in keyed.items():
        try:
            rows, holds = views.holding(rows, condition)
            # Spark Connect checks a plan only when it is asked for a schema that it lacks.
            _ = rows.where(holds).select("item_id").schema
        except PySparkException as error:
            raise ConfigError(f"{key}: {in_words(error)}") from None
        if key == "rules.eligible":
            made["_allowed"] = holds
        else:
            made["_boosts"] += F.when(holds, conditions.boost_bit(key)).otherwise(0)
    for name in filtered:
        if shapes.has_decimal_commas(settings, name, views.types):
            made[f"_listed_{name}"] = spelled.with_point(F.col(name))
        elif isinstance(stored := rows.schema[name].dataType, TimestampType):  # with its offset
            made[f"_listed_{name}"] = as_text(F.col(name), stored)
    rows = rows.withColumns(made).select(*dict.fromkeys([*catalog.frame.columns, *made]))
    return replace(catalog, frame=rows, types={**views.types, **catalog.types})


@stage("distinct ids")
def distinct(
    found: Input, what: str, key: str, columns: Sequence[str], same: Sequence[str]
) -> DataFrame:
    """Keep one row of an id: one with any of the `columns`, then the latest, then the fullest.

    Where its rows disagree on a rule, the stricter one wins.
    """
    rows = found.frame.coalesce(1) if found.rows < _ONE_TASK_ROWS else found.frame
    for name in same:
        if isinstance(rows.schema[name].dataType, ArrayType):
            raise InputError(f"rules.same: the {what} column '{name}' {faults.LISTS}.")
    has = {field.name: filled(field).isNotNull() for field in rows.schema if field.name[0] != "_"}
    # Counting the rules' verdicts makes a cell that they fail on fail here, where it is explained.
    verdicts = {name: F.max(name) for name in ("_allowed", "_boosts") if name in rows.columns}
    filled_cells = {name: F.count_if(has[name]) for name in columns}
    try:
        facts = totals(rows, _ids=F.count_distinct(key), **filled_cells, **verdicts)
    except PySparkException as error:
        if not (verdicts and (error.getSqlState() or "").startswith("22")):  # a fault of the data
            raise
        raise InputError(
            f"rules.eligible or rules.boosts fails on a row of the catalog.\n  {in_words(error)}"
        ) from None
    if repeats := found.rows - facts["_ids"]:
        is_filled = F.array_contains(F.array(F.lit(False), *(has[n] for n in columns)), True)
        latest, own = [F.desc("published")] if "published" in has else [], Window.partitionBy(key)
        fullness = F.array_size(F.array_remove(F.array(*has.values()), False))
        texts = [
            F.array_join(as_list(rows, n), " ") for n in shapes.deciding(columns, rows.columns)
        ]
        content = F.xxhash64(F.to_json(F.struct(*sorted(has))))
        strictest = {n: F.min(n).over(own) for n in {"_allowed", "expires"} & {*rows.columns}}
        for name in same:
            low, high = (end(rule_value(name)).over(own) for end in (F.min, F.max))
            strictest[name] = F.when(low != high, F.lit(DISPUTED + what)).otherwise(low)
        place = F.row_number().over(
            own.orderBy(is_filled.desc(), *latest, fullness.desc(), *texts, content)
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
    """The column of `rules.same`: the twin of `texts.rule_value`."""
    if name is None:
        return F.lit(None).cast("string")
    return _folded(F.col(f"`{column_name(name)}`").cast("string"))


def joint_value(items: DataFrame, columns: Columns | None) -> Column:
    """The twin of `texts.joint_value`. Equal lists of values, such as authors, are one value."""
    values = [_folded(F.array_join(as_list(items, name), " ")) for name in names_in(columns)]
    if len(values) < 2:
        return values[0] if values else rule_value(None)
    joined = F.array_join(F.array(*values), BETWEEN_COLUMNS, "")
    return F.when(F.coalesce(*values).isNotNull(), joined)


def place(settings: JobSettings) -> list[Column]:
    """The columns PLACE, of a catalog's or a user's row. There are none without `rules.near`."""
    own = shapes.place_columns(settings)
    return [F.col(f"`{theirs}`").alias(ours) for ours, theirs in zip(PLACE, own, strict=False)]


def _folded(text: Column) -> Column:
    return F.nullif(F.lower(F.upper(F.regexp_replace(F.trim(text), WHOLE, "$1"))), F.lit(""))


def is_date(items: DataFrame) -> Column:
    """Whether an item's `published` is a date, without a time of day, as `newness` takes it."""
    flag = date_flag("published")
    return F.coalesce(flag, F.lit(False)) if flag in items.columns else F.lit(False)


def title(catalog: DataFrame, settings: JobSettings) -> Column:
    found = next(
        (F.col(name) for name in shapes.title_columns(settings) if name in catalog.columns),
        F.lit(None),
    )
    text = F.trim(F.regexp_replace(F.left(found.cast("string"), F.lit(TITLE_LENGTH)), r"\s+", " "))
    return F.nullif(text, F.lit(""))


def with_facts(
    items: DataFrame, settings: JobSettings, lists: Mapping[str, DataFrame]
) -> DataFrame:
    """Add `_facts`: all but `is_new` and `in_scope`. `lists` holds the rules' tables."""
    barred, own = F.lit(False), items.columns
    for name, must_be_in in (("eligible_items", True), ("blocked", False)):
        if name in lists:
            items = is_listed(items, lists[name], f"_{name}")
            barred |= F.col(f"_{name}") != must_be_in
    listed = map(column_name, settings.listed_columns)
    cells = [as_list(items, f"_listed_{n}" if f"_listed_{n}" in own else n) for n in listed]
    facts = {
        "title": title(items, settings),
        **{
            n: F.unix_seconds(n) if n in own else F.lit(None).cast("long")
            for n in ("published", "expires")
        },
        "allowed": F.coalesce("_allowed", F.lit(False)) if "_allowed" in own else F.lit(True),
        "barred": barred,
        "match": rule_value(settings.rules.same),
        "group": joint_value(items, settings.rules.group),
        **{
            name: F.col(f"_{name}") if f"_{name}" in own else rule_value(None)
            for name in ("product_key", "variant_of")
        },
        **dict(zip(PLACE, place(settings) or [F.lit(None).cast("double")] * 2, strict=True)),
        "boosts": F.col("_boosts") if "_boosts" in own else F.lit(0).cast("long"),
        "listed": F.array(*cells).cast("array<array<string>>"),
    }
    return items.withColumn("_facts", F.struct(*(fact.alias(name) for name, fact in facts.items())))


def is_listed(items: DataFrame, listed: DataFrame, name: str, by: str = "item_id") -> DataFrame:
    """Adds a column that says whether each id in the column `by` is an `item_id` of `listed`."""
    marks = listed.select(F.col("item_id").alias(by), F.lit(True).alias(name)).distinct()
    return items.join(marks, by, "left").withColumn(name, F.col(name).isNotNull())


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
