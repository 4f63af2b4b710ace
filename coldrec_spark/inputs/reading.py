"""Check every row of an input, and type it. No row is dropped without being counted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import totals
from coldrec_spark.errors import InputError
from coldrec_spark.inputs import failures, times
from coldrec_spark.inputs.naming import overlooked, renamed
from coldrec_spark.inputs.raw import Raw, open_source
from coldrec_spark.inputs.rows import RowCounts, Spellings, TypedRows
from coldrec_spark.inputs.values import PLAIN, POSITIONS, Reading
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import EmptyInputError, Period, Shape, Source

_IN_MEMORY = Source(table="a DataFrame")
_REJECTED_IN_A_TASK = 1_000_000


@dataclass(frozen=True)
class Input:
    frame: DataFrame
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


def read_input(
    spark: SparkSession,
    name: str,
    given: Source | DataFrame,
    shape: Shape,
    period: Period | None = None,
    versions: dict[str, int] | None = None,
) -> Input:
    """Inputs that share `versions` read a Delta table that they share at one version."""
    source = given if isinstance(given, Source) else _IN_MEMORY
    label = f"{name} ({source.path or source.table})"
    versions = {} if versions is None else versions
    with failures.explained(label, is_users_frame=source is _IN_MEMORY):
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
        rows = TypedRows(raw, source, shape, period)
        typed, counts, warnings = _settled(rows, label)
        if "_day" not in raw.frame.columns or _are_days_true(rows, counts):
            found = _checked(rows, typed, counts, label)
            warnings += overlooked(raw.frame.columns, source, shape)
            warnings += raw.listing.warnings if raw.listing else ()
            # Warnings are stored, and a path may hold a secret.
            return replace(found, warnings=[f"{name}: {warning}" for warning in warnings])
    whole = source.model_copy(update={"skip_old_partitions": False})
    found = read_input(spark, name, whole, shape, period, versions)
    late = (
        f"{name}: rows are later than the days that their partitions name, so lookback_days "
        "reads every partition. Choose them in `where`, or set `skip_old_partitions: false`."
    )
    return replace(found, warnings=found.warnings + [late] * ((counts.lag or 0) > 2 * DAY))


def _are_days_true(rows: TypedRows, counts: RowCounts) -> bool:
    """Whether the partitions that were read show that older ones hold no row of the period."""
    if counts.first_day is None:  # no partition names a day, or no row was read
        return bool(counts.all) and rows.time is not None
    assert rows.period and rows.period.start is not None
    is_probed = counts.first_day < rows.period.start // DAY
    return is_probed and counts.lag is not None and counts.lag <= 2 * DAY


def _settled(rows: TypedRows, label: str) -> tuple[DataFrame, RowCounts, list[str]]:
    """One pass for a clean input, and more only for values that need evidence."""
    readings, warnings = rows.readings, []
    first = {
        n: PLAIN if readings[n].is_time else rows.source.decimal or PLAIN for n in rows.spelled
    }
    typed = rows.typed(first)
    counts = rows.counted(rows.judged(typed))
    unread = [name for name, way in first.items() if counts.unread[name] and way == PLAIN]
    ways = dict(_ways(rows, typed, unread, label))
    has_dates = rows.time in ways or (counts.last or 0) >= 100 * times.SMALL
    if rows.time and counts.small_times and not has_dates:
        ways[rows.time] = POSITIONS
        warnings.append(
            f"column '{rows.source.theirs(rows.time)}' holds small numbers, which are "
            f"read as seconds in 1970. If they are no times, set `columns: {{{rows.time}: null}}`."
        )
    for name in [name for name, sizes in counts.sizes.items() if len(sizes) > 1]:
        size = F.array_size(name)
        usual = totals(rows.judged(typed).where("_wanted"), n=F.mode(size, deterministic=True))["n"]
        fault = F.format_string(f"column '{name}' has %d numbers, not {usual}", size)
        typed = typed.withColumn("_fault", F.coalesce("_fault", F.when(size != usual, fault)))
    if ways or any(len(sizes) > 1 for sizes in counts.sizes.values()):
        typed = rows.retyped(typed, ways)
        counts = rows.counted(rows.judged(typed))
    return typed, counts, warnings


def _setting(reading: Reading) -> tuple[str, str, str]:
    return ("date_order", "day_first", "month_first") if reading.is_time else ("decimal", ",", ".")


def _ways(rows: TypedRows, typed: DataFrame, names: list[str], label: str) -> Spellings:
    """How to read the columns that PLAIN has not read in full, by their own values."""
    ways = {}
    for name in names:
        reading = rows.readings[name]
        if not reading.is_text or (reading.is_time and reading.date_format):
            continue
        # A date that PLAIN has read is no evidence, but a number such as 1.5 is.
        values = typed.where(F.col(name).isNull()) if reading.is_time else typed
        tests = reading.evidence().items()
        found = totals(values, **{way: F.min(F.when(test, reading.given)) for way, test in tests})
        setting, *choices = _setting(reading)
        proved = [choice for choice in choices if found[choice]]
        if chosen := getattr(rows.source, setting):
            proved = [chosen]
        if len(proved) > 1 or (not proved and found["unsettled"]):
            shown = [found[choice] for choice in proved or ["unsettled"]]
            raise InputError(
                f"{label}: column '{rows.source.theirs(name)}' "
                f"{'is written in two ways' if proved else 'can be read in two ways'}. Set "
                f"`{setting}` on this input to '{choices[0]}' or '{choices[1]}'.\n"
                f"  For example: {' and '.join(shown)}"
            )
        if found["readable"]:
            ways[name] = proved[0] if proved else None
    return ways


def _checked(rows: TypedRows, typed: DataFrame, counts: RowCounts, label: str) -> Input:
    raw, source, judged = rows.raw, rows.source, rows.judged(typed)
    if counts.undecoded:
        failures.check_encoding(raw, source, label)
    if counts.open_ends:
        failures.check_last_quotes(typed, raw, source, label)
    if rows.time == "time" and all(
        (end or 0) in times.SPREADSHEET_DAYS for end in (counts.first, counts.last)
    ):
        raise InputError(
            f"{label}: column '{source.theirs('time')}' holds a spreadsheet's day numbers. "
            "Format it as dates before saving."
        )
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
    if not counts.rows and not rows.shape.may_be_empty:
        raise failures.no_rows(rows, counts, label)
    skipped = {name: getattr(counts, name) for name in ("outside_period", "without_user", "bad")}
    used = rows.used(judged, counts)
    return Input(
        used.where(F.col(rows.user).isNotNull()) if rows.user else used,
        counts.rows,
        raw.version,
        counts.latest,
        {why: count for why, count in skipped.items() if count},
        rejected,
        later=counts.later,
        size=sum(file.size for file in raw.listing.files) if raw.listing else 0,
        with_anonymous=used,
        is_kept=raw.is_text,
    )
