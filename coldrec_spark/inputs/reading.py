"""Check every row of an input, and type it. No row is dropped without being counted."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import totals
from coldrec_spark.errors import InputError
from coldrec_spark.inputs import failures, spelled
from coldrec_spark.inputs.naming import renamed
from coldrec_spark.inputs.raw import Raw, open_source
from coldrec_spark.inputs.rows import RowCounts, TypedRows
from coldrec_spark.inputs.views import Views
from coldrec_spark.model.cells import conditions, faults, moments, types
from coldrec_spark.model.cells.names import overlooked
from coldrec_spark.model.cells.types import ColumnType, Types
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import IN_MEMORY, EmptyInputError, Period, Shape, Source

_REJECTED_IN_A_TASK = 1_000_000


@dataclass(frozen=True)
class Input:
    frame: DataFrame
    """Beside each time column stands its `date_flag`."""
    rows: int
    version: str | None = None
    latest: int | None = None
    """The latest time among the rows, in epoch seconds."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    rejected: DataFrame | None = None
    """`file, problem, row, user_id`: the bad rows that the config tolerates. The user is null
    where the row has none, or where its cells cannot be told apart."""
    warnings: list[str] = field(default_factory=list)
    later: int = 0
    """The rows after the period."""
    size: int = 0
    """Of the files, in bytes."""
    with_anonymous: DataFrame | None = None
    """The rows, and those that have no user."""
    is_kept: bool = False
    """Whether the rows are held in Spark already, so that using them twice costs no reading."""
    types: Types = field(default_factory=dict)
    """How its numbers and times were read."""
    ids: Collection[str] = ()
    """The columns that are text whatever their values."""
    undated: int = 0
    """The rows that are used although they have no time."""


@dataclass(frozen=True)
class _Settled:
    typed: DataFrame
    views: Views
    types: Types
    counts: RowCounts
    warnings: list[str]


def read_input(
    spark: SparkSession,
    name: str,
    given: Source | DataFrame,
    shape: Shape,
    period: Period | None = None,
    versions: dict[str, int] | None = None,
    zone: str = "UTC",
) -> Input:
    """Inputs that share `versions` read a Delta table that they share at one version."""
    if isinstance(given, Source) and given.where:  # partitions and rows then go by one clock
        given = given.model_copy(update={"where": conditions.at_present(given.where, zone)})
    source = given if isinstance(given, Source) else IN_MEMORY
    label = source.label(name)
    versions = {} if versions is None else versions
    with failures.explained(label, is_users_frame=source is IN_MEMORY):
        try:
            if isinstance(given, Source):
                raw = open_source(spark, given, shape, label, period, versions)
            else:
                raw = Raw(renamed(given, source, shape, label))
        except EmptyInputError:
            if not shape.may_be_empty:
                raise
            columns = [F.lit(None).cast("string").alias(name) for name in shape.required]
            return Input(spark.range(0).select(*columns), 0, "no rows")
        rows = TypedRows(raw, source, shape, period, zone)
        settled = _settled(rows)
        counts, warnings = settled.counts, settled.warnings
        if "_day" not in raw.frame.columns or _are_days_true(rows, counts):
            found = _checked(rows, settled, label)
            warnings += overlooked(raw.frame.columns, source, shape)
            warnings += raw.listing.warnings if raw.listing else ()
            # Warnings are stored, and a path may hold a secret.
            return replace(found, warnings=[f"{name}: {warning}" for warning in warnings])
    whole = source.model_copy(update={"skip_old_partitions": False})
    found = read_input(spark, name, whole, shape, period, versions, zone)
    late = (
        f"{name}: rows are later than the days that their partitions name, so lookback_days "
        "reads every partition. Choose them in `where`, or set `skip_old_partitions: false`."
    )
    is_late = (counts.lag or 0) > 2 * DAY
    return replace(found, warnings=[*found.warnings, late]) if is_late else found


def _are_days_true(rows: TypedRows, counts: RowCounts) -> bool:
    """Whether the partitions that were read show that older ones hold no row of the period."""
    if counts.first_day is None:  # no partition names a day, or no row was read
        return bool(counts.all) and rows.time is not None
    assert rows.period and rows.period.start is not None
    is_probed = counts.first_day < rows.period.start // DAY
    return is_probed and counts.lag is not None and counts.lag <= 2 * DAY


def _settled(rows: TypedRows) -> _Settled:
    """One pass for a clean input, and more only for values that need evidence."""
    typed, warnings = rows.typed(), []
    views = rows.views(typed)
    counts = rows.counted(rows.judged(typed, views))
    changed = _by_evidence(rows, typed, [name for name in rows.spelled if counts.unread[name]])
    has_dates = rows.time in changed or (counts.last or 0) >= 100 * moments.SMALL
    if rows.time and counts.small_times and not has_dates:
        changed[rows.time] = replace(rows.first_types[rows.time], takes_small=True)
        warnings.append(
            f"column '{rows.source.theirs(rows.time)}' holds small numbers, which are "
            f"read as seconds in 1970. If they are no times, set `columns: {{{rows.time}: null}}`."
        )
    uneven = [name for name, sizes in counts.sizes.items() if len(sizes) > 1]
    for name in uneven:
        size, wanted = F.array_size(name), rows.judged(typed, views).where("_wanted")
        usual = totals(wanted, n=F.mode(size, deterministic=True))["n"]
        fault = F.format_string(f"column '{name}' has %d numbers, not {usual}", size)
        typed = typed.withColumn("_fault", F.coalesce("_fault", F.when(size != usual, fault)))
    if changed or uneven:
        typed = rows.retyped(typed, changed)
        counts = rows.counted(rows.judged(typed, views))
    found = {**rows.first_types, **changed}
    if rows.time and not counts.timed:
        found[rows.time] = replace(found[rows.time], kind="date")
    found |= {name: found[ours] for name, ours in rows.aliases.items() if ours in found}
    return _Settled(typed, views, found, counts, warnings)


def _by_evidence(rows: TypedRows, typed: DataFrame, unread: list[str]) -> dict[str, ColumnType]:
    """How to read the columns that the fast path has not read in full, by their own values."""
    cells = {}
    for name in unread:
        reading = rows.readings[name]
        if reading.is_text and not rows.first_types[name].is_spelled:
            # A date that has been read is no evidence, but a number such as 1.5 is.
            is_open = F.col(name).isNull() if reading.is_time else F.lit(True)
            cells[name] = F.when(is_open, reading.given)
    if not cells:
        return {}
    found = {}
    for name, evidence in spelled.evidence(rows.meant(typed), cells).items():
        first, source, kind = rows.first_types[name], rows.source, rows.readings[name].kind
        if rows.readings[name].is_time:
            found[name] = types.as_moments(first, evidence, source, source.theirs(name))
        else:
            is_count = kind == "count"
            found[name] = types.as_numbers(
                first, evidence, source, source.theirs(name), is_count, name == "quantity"
            )
    return {name: own for name, own in found.items() if own.is_spelled or own.decimal}


def _checked(rows: TypedRows, settled: _Settled, label: str) -> Input:
    raw, source, typed, counts = rows.raw, rows.source, settled.typed, settled.counts
    judged = rows.judged(typed, settled.views)
    if counts.undecoded:
        failures.check_encoding(raw, source, label)
    if counts.open_ends:
        failures.check_last_quotes(typed, raw, source, label)
    if rows.time == "time" and all(
        (end or 0) in moments.SPREADSHEET_DAYS for end in (counts.first, counts.last)
    ):
        raise InputError(f"{label}: column '{source.theirs('time')}' {faults.DAY_NUMBERS}.")
    rejected = None
    if counts.bad:
        bad = judged.where("_wanted AND _problem IS NOT NULL")
        if counts.bad > source.max_bad_share * counts.all:
            raise failures.bad_rows(bad, rows, counts, label)
        file = F.substring_index(failures.file_path(), "/", -1)
        user = F.col("user_id").cast("string") if "user_id" in bad.columns else F.lit(None)
        whose = F.when(F.col("_malformed").isNull(), user).cast("string")
        rejected = bad.select(file, "_problem", "_row", whose)
        rejected = rejected.toDF("file", "problem", "row", "user_id")
        # The shuffle keeps the search for them parallel, however few tasks write them.
        rejected = rejected.repartition(1 + counts.bad // _REJECTED_IN_A_TASK)
    unplaced = counts.undated if rows.leaves_undated_out(counts) else 0
    if counts.rows == unplaced and not rows.shape.may_be_empty:
        raise failures.no_rows(rows, counts, label)
    skipped = {
        "outside_period": counts.outside_period,
        "without_user": counts.without_user,
        "bad": counts.bad,
        "without_time": unplaced,
        "total_rows" if rows.shape.may_have_total else "ignored": counts.meaningless,
    }
    used = rows.used(judged, counts)
    return Input(
        used.where(F.col(rows.user).isNotNull()) if rows.user else used,
        counts.rows - unplaced,
        raw.version,
        counts.latest,
        {why: count for why, count in skipped.items() if count},
        rejected,
        later=counts.later,
        size=sum(file.size for file in raw.listing.files) if raw.listing else 0,
        with_anonymous=used,
        is_kept=raw.is_text,
        types=settled.types,
        ids=rows.ids,
        undated=counts.undated - unplaced if rows.time == "time" else 0,
    )
