"""The personal job's inputs, as one row for each user and one for each item."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.kernels.vectors import single
from coldrec_spark.core.personal import likes
from coldrec_spark.core.personal.model import WarmItems
from coldrec_spark.core.personal.pace import Clock, numbers
from coldrec_spark.core.settings import RuleSettings, day_number
from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.engine.frames import counts, keep, map_groups, seeded_hash, totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, stage
from coldrec_spark.features import rules
from coldrec_spark.features.catalog import day_published
from coldrec_spark.features.content import count_terms
from coldrec_spark.features.rules import RuleTables

EVENTS_IN_A_GROUP = 500_000
# Faded users are summed as integers, so that the order of the sum does not show.
_WHOLE = 2**24


@dataclass(frozen=True, eq=False)
class PersonalData:
    """Checked and typed, and without what is later than `as_of`."""

    events: DataFrame
    """`user_id, item_id`, and optionally `time`, `weight` and `rating`."""
    rows: int
    """About how many events there are."""
    catalog: DataFrame | None = None
    """`item_id` (distinct), the fields' columns, and optionally `published`."""
    side_tables: Mapping[str, DataFrame] = field(default_factory=dict)
    users: DataFrame | None = None
    """`user_id` (distinct), and the user fields' columns."""
    user_side_tables: Mapping[str, DataFrame] = field(default_factory=dict)
    rules: RuleTables = field(default_factory=RuleTables)
    new_items: DataFrame | None = None
    """`item_id`: the new items, whatever the dates say. Evaluation holds items out with it."""

    @property
    def is_dated(self) -> bool:
        return self.catalog is not None and "published" in self.catalog.columns


@dataclass(frozen=True, eq=False)
class Histories(Noted):
    frame: DataFrame
    """likes.HISTORIES, for each user with an event."""
    users: int
    likes: int
    last_day: int | None


@dataclass(frozen=True, eq=False)
class Catalog(Noted):
    terms: DataFrame
    """`item_id, _day, _new, _candidate, _match, _group, _users, _recent, _start`, and terms."""
    size: int
    candidates: int
    warm: WarmItems
    clock: Clock


@stage("ratings")
def lowest_like(events: DataFrame) -> float:
    """The scale's middle, or the mean rating if that is lower."""
    found = totals(events, low=F.min("rating"), high=F.max("rating"), mean=F.avg("rating"))
    return min(((found["low"] or 0) + (found["high"] or 0)) / 2, round(found["mean"] or 0, 6))


@stage("histories")
def gather(
    engine: Engine, events: DataFrame, rows: int, like_from: float | None, seed: int
) -> Histories:
    """With `like_from`, the events are ratings."""
    names = events.columns
    weight = F.col("weight") if "weight" in names else F.lit(1.0)
    groups = max(4 * engine.partitions, math.ceil(rows / EVENTS_IN_A_GROUP))
    plain = events.select(
        "user_id",
        "item_id",
        (weight if like_from is None else F.col("rating")).cast("float").alias("value"),
        (F.unix_seconds("time") if "time" in names else F.lit(None)).cast("long").alias("time"),
        F.pmod(F.xxhash64("user_id"), F.lit(groups)).alias("group"),
    )
    tasks = max(engine.partitions, groups // 4)
    gathered = map_groups(
        plain, tasks, lambda part: likes.histories(part, like_from, seed), likes.HISTORIES
    )
    frame = keep(gathered, eager=False)
    found = totals(
        frame,
        users_with_events=F.count("*"),
        likes=F.coalesce(F.sum("liked"), F.lit(0)),
        last_day=F.max(F.array_max("days")),
    )
    last_day = found.pop("last_day")
    last_day = None if last_day in (None, likes.NO_DAY) else last_day
    return Histories(frame, found["users_with_events"], found["likes"], last_day, counts=found)


@stage("terms")
def describe(
    engine: Engine,
    data: PersonalData,
    histories: Histories,
    vocabulary: Vocabulary,
    rule_settings: RuleSettings,
    as_of: date,
    first_new_day: date,
    everything: bool,
    half_life: float,
    warm_items: int,
    seed: int,
) -> Catalog:
    """Without dates, an item is new if it has no events."""
    used = keep(_use(histories, half_life), eager=False)
    items = data.catalog or used.select("item_id")
    items = rules.annotate(items, rule_settings, data.rules, as_of)
    items = items.withColumn("_day", day_published(items)).join(used, "item_id", "left")
    is_new = F.col("_users").isNull()
    if data.new_items is not None:
        items = items.join(
            data.new_items.select("item_id", F.lit(1).alias("_in")), "item_id", "left"
        )
        is_new = F.col("_in").isNotNull()
    elif data.is_dated:
        is_new = F.coalesce(F.col("_day") >= day_number(first_new_day), F.lit(False))
    in_scope = F.col("_new") | F.lit(everything)
    items = items.withColumn("_new", is_new).withColumns(
        {"_candidate": F.col("_eligible") & in_scope, "_start": F.coalesce("_day", "_start")}
    )
    carried = ("item_id", "_day", "_new", "_candidate", "_match", "_group", *used.columns[1:])
    items = items.fillna(0, ["_users", "_recent"])
    terms = count_terms(engine, items, data.side_tables, vocabulary, carried)
    found = counts(
        terms,
        items=F.count("*"),
        new_items=F.count_if("_new"),
        eligible_candidates=F.count_if("_candidate"),
        likes_in_catalog=F.sum("_users"),
    )
    found["likes_outside_catalog"] = histories.likes - found.pop("likes_in_catalog")

    # An item that the catalog lacks is no candidate, but it still says what its users like.
    known = terms.select("item_id", "_new", "_start")
    liked = used.where("_users > 0").drop("_start").join(known, "item_id", "left")
    order = [F.desc("_new"), F.desc("_users"), seeded_hash(seed, "item_id")]
    rows = liked.orderBy(*order).limit(warm_items).toArrow().sort_by("item_id")
    warm = WarmItems(single(rows["item_id"]).cast(pa.string()), np.array(rows["_users"]))
    scoped = rows.filter(rows["_new"].is_valid() if everything else rows["_new"])
    recent, start = numbers(scoped["_recent"]), numbers(scoped["_start"])
    in_all = found["items" if everything else "new_items"]
    clock = Clock(histories.last_day, half_life).calibrated(recent, start, in_all)
    found["warm_items"] = len(warm)
    return Catalog(terms, found["items"], found["eligible_candidates"], warm, clock, counts=found)


def _use(histories: Histories, half_life: float) -> DataFrame:
    """`item_id`, its `_users` who like it, their faded sum `_recent`, and its first day."""
    entries = histories.frame.select(F.inline(F.arrays_zip("items", "likes", "days")))
    is_liked, last_day = F.col("likes") > 0, histories.last_day
    faded = F.lit(1) if last_day is None else F.pow(0.5, (last_day - F.col("days")) / half_life)
    return entries.groupBy(F.col("items").alias("item_id")).agg(
        F.count_if(is_liked).alias("_users"),
        (F.sum(F.when(is_liked, (faded * _WHOLE).cast("long"))) / _WHOLE).alias("_recent"),
        F.min(F.nullif("days", F.lit(likes.NO_DAY))).cast("long").alias("_start"),
    )


@stage("users")
def describe_users(
    engine: Engine,
    users: DataFrame,
    side_tables: Mapping[str, DataFrame],
    vocabulary: Vocabulary,
    same: str | None,
) -> DataFrame:
    """`user_id`, `match` for `rules.same`, and with user fields their terms and `_all`."""
    match = rules.rule_value(same).alias("_match")
    if not vocabulary.fields:
        return users.select("user_id", match)
    renamed = {
        name: side.drop("item_id").withColumnRenamed("user_id", "item_id")
        for name, side in side_tables.items()
    }
    rows = users.withColumns({"item_id": F.col("user_id"), "_match": match})
    # What users wrote stays out of the table of embeddings, where `erase` could not find it.
    uncached = Engine(engine.spark, engine.settings)
    return count_terms(uncached, rows, renamed, vocabulary, ("user_id", "_match"))
