"""Measure what the gates judge: a run's inputs before the work, and its lists after it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.frames import (
    Columns,
    counts,
    in_large_tables,
    map_tasks,
    together,
    totals,
)
from coldrec_spark.kernels.arrays import ends_of, single
from coldrec_spark.output import gates
from coldrec_spark.output.gates import Check, Peak
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Data, Inputs, is_log
from coldrec_spark.pipeline.job import Batch, Counted, Results
from coldrec_spark.progress import count
from coldrec_spark.settings.gates import GateSettings
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.stored.stamps import Stamp

CHANGE_SAMPLE = 50_000
_WITHOUT_POPULARITY = ("paper", "cosine", "trending")
_ALWAYS_COUNTED = ("rows", "lists", "fallback_rows", "fallback_lists")
_COUNTED_IF_ANY = ("exploration_rows", "pinned_rows", "control_lists")
_PER_ITEM = (*_ALWAYS_COUNTED, *_COUNTED_IF_ANY, "broken", "chosen", "leading")


def of_inputs(
    loaded: Loaded,
    inputs: Inputs,
    counted: Counted,
    live: Stamp | None,
    of_model: Stamp | None,
    events: Mapping[str, int] | None = None,
) -> Iterator[Check]:
    """`of_model` is the live run of another output whose model is used.

    `events` is what `event_kinds` gives, if the caller has it already.
    """
    config, rows = loaded.config, {name: seen.rows for name, seen in inputs.seen.items()}
    for name, seen in inputs.seen.items():
        if is_log(name) and loaded.has_fixed_moment:
            yield gates.check_ignored(name, seen.rows, seen.later, config.moment, config.timezone)
    # Across domains, scoring some users with another output's model needs only their own rows.
    theirs = [name for name in rows if of_model and "users" in rows and name.startswith("domains.")]
    if of_model and of_model.as_of_moment <= config.moment:
        for name, before in (of_model.rows or {}).items():
            if is_log(name) and name in rows and name not in theirs and before:
                yield gates.check_history(name, rows[name], before)
    # A backfill has fewer dated rows by its nature.
    if gates.check_backfill(live, config.moment).outcome == "refused":
        rows = {name: n for name, n in rows.items() if inputs.seen[name].latest is None}
    elif live and live.events:
        events = event_kinds(counted) if events is None else events
        yield from gates.check_event_kinds(events, live.events, config.gates, not theirs)
    yield from gates.check_shrinkage(rows, (live and live.rows) or {}, config.gates, theirs)
    yield from of_spelling(
        counted.job.data, config.KEY, counted.catalog.items, lambda: _active_users(counted)
    )
    yield gates.check_candidates(counted.catalog.eligible, counted.catalog.in_scope)


def of_staleness(inputs: Inputs, horizon: float, settings: GateSettings) -> Iterator[Check]:
    for name, seen in inputs.seen.items():
        if seen.latest is not None:
            yield gates.check_staleness(
                name,
                seen.latest,
                inputs.settings.moment,
                horizon if is_log(name) else np.inf,
                settings,
                inputs.settings.timezone,
            )


def event_kinds(counted: Counted) -> dict[str, int]:
    """The logs' events of each kind, by its name in a message. A log of plain likes has none."""
    job, logs = counted.job, counted.job.data.logs
    found: dict[str, int] = {}
    types = [name for name, meaning in job.settings.event_types.items() if meaning != "ignore"]
    for name, log in logs.items():
        kinds = {}
        if "type" in log.columns:
            kinds = {f"rows of the type '{t}' in {name}": F.col("type") == t for t in types}
        if "quantity" in log.columns:
            kinds[f"returns in {name}"] = F.col("quantity") < 0
        if kinds:
            sums = counts(
                log, **{f"n{n}": F.count_if(is_it) for n, is_it in enumerate(kinds.values())}
            )
            found.update(zip(kinds, sums.values(), strict=True))
    # Within `lookback_days`, the likes also shrink when a shop is merely quiet.
    has_grades = any({"weight", "rating", "quantity"} & {*log.columns} for log in logs.values())
    if has_grades and counted.events and not job.settings.lookback_days:
        found["likes"] = counted.events.totals.likes
    return found


def _active_users(counted: Counted) -> DataFrame:
    assert counted.events
    return counted.events.blocks.emit(
        lambda block: {"user_id": block.ids.filter(block.events > 0)}, "user_id string"
    )


def of_spelling(
    data: Data, key: str, items: DataFrame, users: Callable[[], DataFrame]
) -> Iterator[Check]:
    """Whether the rules' tables spell their ids as the `items` and the users do.

    Without the input `users`, the known ones are those in the `user_id` of `users()`.
    """
    for name, column in (
        ("rules.blocked", "item_id"),
        ("rules.eligible_items", "item_id"),
        ("rules.pins", "item_id"),
        ("rules.pins", key),
        ("rules.exclusions", "item_id"),
        ("rules.exclusions", key),
    ):
        if not data.sizes.get(name) or column not in data.frames[name].columns:
            continue
        if column == "user_id":
            known = (data.get("users") or users()).select(column).distinct()
        else:
            known = items.select(F.col("item_id").alias(column))
        listed = data.frames[name].where(F.col(column).isNotNull())
        yield from gates.check_spelling(name, column, *rules.misspelt(listed, known, column))


def of_lists(results: Results, settings: GateSettings) -> tuple[list[Check], int]:
    """With the number of lists. Each task sums its lists by item, where they lie."""
    own = results.counted.job.settings
    name = columns.LISTS[own.JOB]
    schema = f"item_id string, {' long, '.join(_PER_ITEM)} long"
    sums = map_tasks(results.batches.emit(_by_item, schema, name), _added_up, schema)
    per_item = sums.groupBy("item_id").agg(*(F.sum(what).alias(what) for what in _PER_ITEM))
    peaks = {f"most_{what}": F.max(F.struct(what, "item_id")) for what in ("chosen", "leading")}
    found = totals(per_item, **peaks, **{what: F.sum(what) for what in _PER_ITEM})
    most = [found.pop(peak) or (0, "") for peak in peaks]
    found = {what: n or 0 for what, n in found.items()}
    checks = [gates.check_finite("scores", found["broken"])]
    count({what: found[what] for what in _ALWAYS_COUNTED})
    count({what: found[what] for what in _COUNTED_IF_ANY if found[what]})
    commonest, leader = (Peak(n, _named(results, item)) for n, item in most)
    popularity = 0 if own.method in _WITHOUT_POPULARITY else own.popularity
    checks += gates.check_lists(
        found, commonest, leader, settings, results.counted.catalog.eligible, own.k, popularity
    )
    return checks, found["lists"]


def _by_item(batch: Batch, name: str) -> Columns:
    rows = batch[name]
    items, origins = (
        pc.dictionary_encode(single(rows[column])) for column in ("item_id", "origin")
    )

    def has(*wanted: str) -> np.ndarray:
        return np.isin(origins.dictionary.to_pylist(), wanted)[np.asarray(origins.indices)]

    rank, is_pinned = np.asarray(rows["rank"]), has(columns.PINNED)
    is_first, is_fallback = rank == 1, has(*columns.FALLBACK_REASONS)
    chosen = ends_of(~is_pinned)  # a list's kind is that of its first such row
    tells_kind = chosen[:-1] == chosen[np.arange(len(rank)) - rank + 1]
    marks = (
        None,
        is_first,
        is_fallback,
        is_fallback & tells_kind,
        has(columns.EXPLORATION),
        is_pinned,
        tells_kind & has(columns.CONTROL),
        ~np.isfinite(rows["score"]),
        ~is_pinned,
        is_first & ~is_pinned,
    )
    sums = (np.bincount(np.asarray(items.indices), mark).astype(np.int64) for mark in marks)
    return {"item_id": items.dictionary, **dict(zip(_PER_ITEM, sums, strict=True))}


def _added_up(sums: Iterator[pa.Table]) -> Iterator[Columns]:
    for table in in_large_tables(sums):
        by_item = table.group_by("item_id", use_threads=False)
        found = by_item.aggregate([(what, "sum") for what in _PER_ITEM])
        yield found.rename_columns({f"{what}_sum": what for what in _PER_ITEM})


def _named(results: Results, item: str) -> str:
    for block in results.merged or ():
        if (at := block.index.find(pa.array([item]))[0]) >= 0 and (
            title := block.facts["title"][at].as_py()
        ):
            return f"{item!r} ({title})"
    return repr(item)


def of_predictions(predictions: DataFrame) -> Check:
    is_broken = F.expr("prediction IS NULL OR isnan(prediction) OR abs(prediction) = double('inf')")
    return gates.check_finite(
        "predictions", counts(predictions, broken=F.count_if(is_broken))["broken"]
    )


def of_change(
    lists: DataFrame, before: DataFrame, key: str, size: int, settings: GateSettings
) -> tuple[Check, Check]:
    """The live lists that go, and the live rows that leave their list, in about CHANGE_SAMPLE
    lists."""
    step = size // CHANGE_SAMPLE + 1
    sides = (
        rows.select(key, F.col("item_id").alias(name))
        for name, rows in (("new", lists), ("old", before))
    )
    both = together(*sides).where(F.pmod(F.xxhash64(key), F.lit(step)) == 0)
    both = both.groupBy(key).agg(*(F.collect_list(name).alias(name) for name in ("new", "old")))
    new, old = F.array_size("new"), F.array_size("old")
    found = counts(
        both,
        before=F.count_if(old > 0),
        after=F.count_if(new > 0),
        kept=F.count_if(old * new > 0),
        rows=F.sum(old),
        gone=F.sum(F.array_size(F.array_except("old", "new"))),
    )
    lost = gates.check_lost(
        step * found["before"], step * found["after"], step * found["kept"], settings
    )
    return lost, gates.check_change(found["gone"] / max(found["rows"], 1), settings)
