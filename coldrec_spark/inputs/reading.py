"""Check every row of an input, and type it. No row is dropped without being counted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.files import Files
from coldrec_spark.engine.frames import totals
from coldrec_spark.inputs import delimited, values
from coldrec_spark.inputs.failures import explained
from coldrec_spark.inputs.header import loosely
from coldrec_spark.inputs.raw import Raw, open_source, renamed
from coldrec_spark.inputs.source import EmptyInputError, Shape, Source

EXAMPLES = 5
_SETTING_FOR = {"time": ("date_order", "day_first", "month_first"), "number": ("decimal", ",", ".")}
_SETTING_FOR |= {"count": _SETTING_FOR["number"], "date": _SETTING_FOR["time"]}
_IN_MEMORY = Source(table="a DataFrame")


@dataclass(frozen=True)
class Period:
    """The rows that exist for a run, by one time column, in epoch seconds."""

    column: str
    end: int
    start: int | None = None

    def holds(self, frame: DataFrame) -> Column:
        if self.column not in frame.columns:
            return F.lit(True)
        time = F.unix_seconds(self.column)
        inside = time < self.end if self.start is None else (time < self.end) & (time >= self.start)
        return F.coalesce(inside, F.lit(True))


@dataclass(frozen=True)
class Input:
    frame: DataFrame
    rows: int
    version: str | None = None
    latest: int | None = None
    """The latest time among the rows, in epoch seconds."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    rejected: DataFrame | None = None
    """`file, problem, row`: the bad rows that the config tolerates."""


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
    with explained(label, is_users_frame=source is _IN_MEMORY):
        try:
            if isinstance(given, Source):
                raw = open_source(spark, given, shape, label, {} if versions is None else versions)
            else:
                raw = Raw(renamed(given, None, shape, label))
        except EmptyInputError:
            if not shape.may_be_empty:
                raise
            columns = [F.lit(None).cast("string").alias(name) for name in shape.required]
            raw, source = Raw(spark.range(0).select(*columns), "no rows"), _IN_MEMORY
        return _Reader(raw, source, shape, period, label).read()


@dataclass(frozen=True)
class _Reader:
    raw: Raw
    source: Source
    shape: Shape
    period: Period | None
    label: str

    def read(self) -> Input:
        """One pass for a clean input; more only where it has faults or needs evidence."""
        ways: dict[str, str | None] = {
            name: self._configured(name) or values.PLAIN for name in self._spelled_columns
        }
        rows = self._typed(ways)
        found = self._survey(rows)
        if found["bad"] and ways:
            rows = self._typed(self._settle())
            found = self._survey(rows)
        if found["undecoded"]:
            self._check_encoding()
        if found["open_ends"]:
            self._check_last_quotes()
        if all((found[end] or 0) in values.SPREADSHEET_DAYS for end in ("earliest", "latest")):
            raise InputError(
                f"{self.label}: column '{self._theirs('time')}' holds a spreadsheet's day numbers. "
                "Format it as dates before saving."
            )
        rows = self._check_vectors(rows, found)
        bad = rows.where(F.col("_problem").isNotNull())
        if found["bad"] > self.source.max_bad_share * found["all"]:
            raise self._bad_rows(bad, found)
        if not found["rows"] and not self.shape.may_be_empty:
            left = (
                " after `where`, the period and bad rows"
                if found["all"] or self.source.where
                else ""
            )
            raise InputError(f"{self.label} is empty: it has no rows{left}.")
        own = [name for name in rows.columns if not name.startswith("_")]
        skipped = {
            name: found[name] for name in ("outside_period", "without_user", "bad") if found[name]
        }
        rejected = bad.select(F.substring_index("_file", "/", -1), "_problem", "_row").toDF(
            "file", "problem", "row"
        )
        return Input(
            rows.where(self._is_used(rows, checked=bool(found["bad"]))).select(*own),
            found["rows"],
            self.raw.version,
            found["latest"],
            skipped,
            rejected if found["bad"] else None,
        )

    @property
    def _kinds(self) -> dict[str, Any]:
        return {n: kind for n, kind in self.shape.kinds.items() if n in self.raw.frame.columns}

    @property
    def _spelled_columns(self) -> list[str]:
        types = dict(self.raw.frame.dtypes)
        return [
            n for n, kind in self._kinds.items() if kind in _SETTING_FOR and types[n] == "string"
        ]

    def _configured(self, name: str) -> str | None:
        chosen: str | None = getattr(self.source, _SETTING_FOR[self._kinds[name]][0])
        return chosen

    def _reading(self, name: str, way: str | None) -> values.Reading:
        stored, required = self.raw.frame.schema[name].dataType, name in self.shape.required
        return values.read(F.col(name), stored, self._kinds[name], required, way)

    def _typed(self, ways: Mapping[str, str | None]) -> DataFrame:
        frame = self.raw.frame
        readings = {name: self._reading(name, ways.get(name)) for name in self._kinds}
        faults = [
            F.concat(F.lit(f"column '{self._theirs(n)}' "), r.fault) for n, r in readings.items()
        ]
        described = {
            "_file": F.lit(self.source.path or self.source.table),
            "_row": F.to_json(F.struct(*(F.col(name).cast("string") for name in readings))),
            "_malformed": F.lit(None).cast("string"),
            "_undecoded": F.lit(False),
            "_open_end": F.lit(None).cast("string"),
        }
        frame = frame.select(
            "*", *(c.alias(n) for n, c in described.items() if n not in frame.columns)
        )
        typed = {name: reading.value for name, reading in readings.items()}
        for ours in readings:  # `where` may use the file's own name for a column
            theirs = column_name(self._theirs(ours))
            if theirs in frame.columns and theirs not in readings:
                typed[theirs] = typed[ours]
        problem = F.coalesce(F.concat(F.lit("the row "), "_malformed"), *faults)
        frame = frame.withColumns({**typed, "_problem": problem})
        if self.source.where:
            is_bad = F.col("_problem").isNotNull()
            frame = frame.where(F.coalesce(F.expr(self.source.where), is_bad))
        return frame

    def _theirs(self, ours: str) -> str:
        named = (
            theirs for name, theirs in self.source.columns.items() if loosely(name) == loosely(ours)
        )
        return str(next(named, ours))

    def _has_user(self) -> Column:
        return F.col("user_id").isNotNull() if self._kinds.get("user_id") == "user" else F.lit(True)

    def _is_used(self, rows: DataFrame, checked: bool = True) -> Column:
        used = self._has_user() & (self.period.holds(rows) if self.period else F.lit(True))
        return used & F.col("_problem").isNull() if checked else used

    def _survey(self, rows: DataFrame) -> dict[str, Any]:
        timed = self.period.column if self.period else "time"
        vectors = [name for name, kind in self._kinds.items() if kind == "vector"]
        facts = rows.select(
            F.col("_problem").isNull().alias("fine"),
            self._has_user().alias("user"),
            (self.period.holds(rows) if self.period else F.lit(True)).alias("inside"),
            (F.unix_seconds(timed) if timed in self._kinds else F.lit(None).cast("long")).alias(
                "time"
            ),
            "_undecoded",
            "_open_end",
            *(F.array_size(name).alias(f"size_{name}") for name in vectors),
        )
        fine, user, inside = F.col("fine"), F.col("user"), F.col("inside")
        return totals(
            facts,
            all=F.count("*"),
            bad=F.count_if(~fine),
            rows=F.count_if(fine & user & inside),
            without_user=F.count_if(fine & ~user),
            outside_period=F.count_if(fine & user & ~inside),
            latest=F.max(F.when(fine & inside, F.col("time"))),
            earliest=F.min("time"),
            undecoded=F.count_if("_undecoded"),
            open_ends=F.count("_open_end"),
            **{f"sizes_{n}": F.collect_set(F.when(fine, F.col(f"size_{n}"))) for n in vectors},
        )

    def _settle(self) -> dict[str, str | None]:
        """How to read each column, from the config or else from the column's own values."""
        ways = {name: self._configured(name) for name in self._spelled_columns}
        examples = {
            f"{name} {proves}": F.min(F.when(condition, F.col(name)))
            for name, way in ways.items()
            if way is None
            for proves, condition in self._reading(name, None).evidence.items()
        }
        found = totals(self.raw.frame, **examples) if examples else {}
        for name in [name for name, way in ways.items() if way is None]:
            setting, *choices = _SETTING_FOR[self._kinds[name]]
            proved = [choice for choice in choices if found[f"{name} {choice}"]]
            if len(proved) > 1 or (not proved and found[f"{name} unsettled"]):
                shown = [found[f"{name} {choice}"] for choice in proved or ["unsettled"]]
                raise InputError(
                    f"{self.label}: column '{self._theirs(name)}' "
                    f"{'is written in two ways' if proved else 'can be read in two ways'}. Set "
                    f"`{setting}` on this input to '{choices[0]}' or '{choices[1]}'.\n"
                    f"  For example: {' and '.join(shown)}"
                )
            ways[name] = proved[0] if proved else None
        return ways

    def _check_encoding(self) -> None:
        """Spark turns bad bytes into U+FFFD, but sound UTF-8 files hold that character too."""
        if self.source.encoding == "utf-8":
            paths = delimited.literal_paths([file.path for file in self.raw.text_files])
            lines = self.raw.frame.sparkSession.read.text(paths)
            if lines.where(~F.is_valid_utf8("value")).isEmpty():
                return
        elif self.source.encoding.startswith("utf"):
            return
        raise delimited.undecodable(self.source, self.label)

    def _check_last_quotes(self) -> None:
        """A quote that is never closed makes the rest of the file one cell, with no quote after."""
        cells = self.raw.frame.withColumn("_at", F.monotonically_increasing_id())
        lasts = (
            cells.where(F.col("_open_end").isNotNull())
            .groupBy("_file")
            .agg(
                F.max_by(
                    F.struct(
                        F.right("_open_end", F.lit(200)).alias("end"),
                        F.left("_row", F.lit(80)).alias("start"),
                    ),
                    "_at",
                ).alias("cell")
            )
        )
        files = {file.name: file for file in self.raw.text_files}
        quote = self.source.reader_options.get("quote", '"')
        for path, (end, start) in lasts.collect():  # bound: one row for each file
            if file := files.get(path.rpartition("/")[2]):
                (tail,) = Files(cells.sparkSession).tails([file], 4096)
                text = "".join(tail.decode(self.source.encoding, "ignore").split())
                if not text.endswith(quote) and text.endswith("".join(end.split())):
                    raise InputError(
                        f"{self.label}: a quote is never closed, so the rows after it would be "
                        f"lost.\n  It opens in: {start!r}"
                    )

    def _check_vectors(self, rows: DataFrame, found: dict[str, Any]) -> DataFrame:
        for name in [name for name in self._kinds if len(found.get(f"sizes_{name}", ())) > 1]:
            size = F.array_size(name)
            usual = totals(rows, usual=F.mode(size, deterministic=True))["usual"]
            fault = F.when(
                size != usual, F.format_string(f"column '{name}' has %d numbers, not {usual}", size)
            )
            rows = rows.withColumn("_problem", F.coalesce("_problem", fault))
            found.update(self._survey(rows))
        return rows

    def _bad_rows(self, bad: DataFrame, found: Mapping[str, Any]) -> InputError:
        examples = bad.select("_problem", F.left("_row", F.lit(160)), "_file").take(EXAMPLES)
        several = len(self.raw.text_files) > 1
        lines = [
            f"\n  {problem}: {row.strip()!r}{f' in {file}' * several}"
            for problem, row, file in examples
        ]
        return InputError(
            f"{self.label}: {found['bad']:,} of {found['all']:,} rows are bad, for example because "
            f"{examples[0][0]}. Mend them, or tolerate them with `max_bad_share` on this input."
            + "".join(lines)
        )
