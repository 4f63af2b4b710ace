"""An input's rows with their types and their faults, and one pass that counts them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import column_name
from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.inputs.raw import Raw
from coldrec_spark.inputs.values import Reading
from coldrec_spark.inputs.views import Views
from coldrec_spark.model.cells.conditions import conjuncts, mentions
from coldrec_spark.model.cells.moments import SMALL, date_flag
from coldrec_spark.model.cells.shapes import TOTAL
from coldrec_spark.model.cells.types import Types
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import Period, Shape, Source

_ONE_TASK_BYTES = 1 << 22


@dataclass(frozen=True)
class RowCounts:
    all: int
    """The rows that meet `where` and mean something. The next four counts add up to this."""
    bad: int
    without_user: int
    outside_period: int
    rows: int
    meaningless: int
    """The rows of an ignored type, or a spreadsheet's totals."""
    undated: int
    """Those of `rows` that have no time."""
    timed: int
    """The rows whose time is more than a date."""
    later: int
    """The rows after the period."""
    latest: int | None
    """The latest time in the period."""
    first: int | None
    last: int | None
    """The first and the last time of any row."""
    small_times: int
    undecoded: int
    open_ends: int
    first_day: int | None
    lag: int | None
    """The most seconds by which a row's time follows the start of its partition's day."""
    unread: dict[str, int]
    sizes: dict[str, list[int]]


@dataclass(frozen=True)
class TypedRows:
    """Besides ours and the user's columns, a typed frame has these:

    _given_NAME  a number or time as it was written, so that it can be read in another way
    _fault       what is wrong with the rest of the row
    _problem     what is wrong with the whole row
    """

    raw: Raw
    source: Source
    shape: Shape
    period: Period | None
    zone: str = "UTC"

    @cached_property
    def readings(self) -> dict[str, Reading]:
        stored = {field.name: field.dataType for field in self.raw.frame.schema}
        return {
            name: Reading(
                name,
                stored[name],
                kind,
                name in self.shape.required,
                self.zone,
                name in self.shape.may_be_blank,
                self.shape.event_types,
                self.shape.limits.get(name),
            )
            for name, kind in self.shape.kinds.items()
            if name in stored and not self.source.switches_off(name)
        }

    @cached_property
    def spelled(self) -> list[str]:
        return [name for name, reading in self.readings.items() if reading.is_spelled]

    @cached_property
    def vectors(self) -> list[str]:
        return [name for name, reading in self.readings.items() if reading.kind == "vector"]

    @cached_property
    def time(self) -> str | None:
        name = self.period.column if self.period else "time"
        return name if name in self.readings else None

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The file's own names for our columns, which `where` and the rules may use."""
        theirs = {column_name(self.source.theirs(ours)): ours for ours in self.readings}
        columns = {*self.raw.frame.columns} - {*self.readings}
        return {name: ours for name, ours in theirs.items() if name in columns}

    @cached_property
    def first_types(self) -> Types:
        """Of the numbers and the times, before their values are known."""
        return {
            name: reading.first_type(self.source)
            for name, reading in self.readings.items()
            if reading.is_spelled or reading.is_time
        }

    def typed(self) -> DataFrame:
        """Text is parsed once and kept. Other formats are quicker to read again."""
        columns, fixed = self.raw.frame.columns, [n for n in self.readings if n not in self.spelled]
        others = [name for name in columns if name not in {*self.readings, *self.aliases}]
        cells = [F.col(name).cast("string").alias(name) for name in self.readings]
        described = {
            "_file": F.lit(self.source.path or self.source.table),
            "_row": F.to_json(F.struct(*cells)),
            "_malformed": F.lit(None).cast("string"),
            "_undecoded": F.lit(False),
            "_open_end": F.lit(None).cast("string"),
        }
        frame = self.raw.frame.select(
            *others,
            *(column.alias(name) for name, column in described.items() if name not in columns),
            *(F.col(name).alias(f"_given_{name}") for name in self.readings),
        ).withColumns(self._values(fixed, self.first_types))
        fault = F.coalesce(F.concat(F.lit("the row "), "_malformed"), *map(self._fault, fixed))
        frame = frame.withColumn("_fault", fault).drop(*(f"_given_{name}" for name in fixed))
        return self.retyped(frame, {name: self.first_types[name] for name in self.spelled})

    def retyped(self, frame: DataFrame, types: Types) -> DataFrame:
        if types:
            frame = frame.withColumns(self._values(list(types), types))
        frame = frame.withColumn("_problem", F.coalesce("_fault", *map(self._fault, self.spelled)))
        if not self.raw.is_text:
            return frame
        if not self.vectors:  # whose rows may yet turn out bad, by their length
            is_odd = F.expr("_problem IS NOT NULL OR _open_end IS NOT NULL")
            frame = frame.withColumns({n: F.when(is_odd, F.col(n)) for n in ("_file", "_row")})
        return keep(frame, eager=False)

    def views(self, typed: DataFrame) -> Views:
        """What `where` sees of the columns that it names."""
        if not self.source.where:
            return Views({}, self.zone)
        return Views.of(
            self._with_aliases(self.meant(typed).where("_malformed IS NULL")),
            {"`where`": self.source.where},
            self.source,
            self.zone,
            ids=self.ids,
            compares_text=not self.raw.is_text,
        )

    @property
    def ids(self) -> list[str]:
        """The columns that are text whatever their values, under our names and the file's."""
        return [*self.shape.ids, *(n for n, ours in self.aliases.items() if ours in self.shape.ids)]

    def meant(self, typed: DataFrame) -> DataFrame:
        return typed.where(~self._is_meaningless)

    def judged(self, frame: DataFrame, views: Views) -> DataFrame:
        """With `_wanted`, for the rows that meet `where`, or that a fault keeps from telling.

        A part of `where` that no fault can touch is a plain filter, which Spark can push down to
        partitions and files.
        """
        frame, wanted = self._with_aliases(frame), F.lit(True)
        for condition in conjuncts(self.source.where):
            frame, holds = views.holding(frame, condition)
            if any(self._is_in(condition, name) for name in self.spelled):
                wanted &= F.coalesce(holds, F.col("_problem").isNotNull())
            elif self.raw.is_text:
                wanted &= F.coalesce(holds, F.col("_malformed").isNotNull())
            else:
                frame = frame.where(holds)
        meaningless = self._is_meaningless
        return frame.withColumns(
            {"_wanted": wanted & ~meaningless, "_meaningless": wanted & meaningless}
        )

    def used(self, judged: DataFrame, counts: RowCounts) -> DataFrame:
        """With the rows that have no user."""
        names = [
            n for n in self.raw.frame.columns if n[0] != "_" and not self.source.switches_off(n)
        ]
        flags = [date_flag(name) for name, reading in self.readings.items() if reading.is_time]
        tests = [self._is_inside, "_wanted"]
        if counts.bad:
            tests.append("_problem IS NULL")
        if self.leaves_undated_out(counts):
            tests.append(f"`{self.time}` IS NOT NULL")
        return judged.where(" AND ".join(tests)).select(*names, *flags)

    def leaves_undated_out(self, counts: RowCounts) -> bool:
        """Where a log goes on after `as_of`, an event without a time may lie on either side."""
        return self.time == "time" and counts.later > 0 and counts.undated > 0

    def counted(self, judged: DataFrame) -> RowCounts:
        fine, user, inside = "_wanted AND _problem IS NULL", self._has_user, self._is_inside
        time = f"unix_seconds(`{self.time}`)" if self.time else "CAST(NULL AS BIGINT)"
        facts = {
            "all": "count_if(_wanted)",
            "bad": "count_if(_wanted AND _problem IS NOT NULL)",
            "without_user": f"count_if({fine} AND NOT {user})",
            "rows": f"count_if({fine} AND {user} AND {inside})",
            "meaningless": "count_if(_meaningless)",
            "undated": f"count_if({fine} AND {user} AND {time} IS NULL)" if self.time else "0",
            "timed": f"count_if({time} IS NOT NULL AND NOT `{date_flag(self.time)}`)"
            if self.time
            else "0",
            "latest": f"max(IF({fine} AND {inside}, {time}, NULL))",
            "later": f"count_if({fine} AND {time} >= {self.period.end if self.period else 'NULL'})",
            "first": f"min({time})",
            "last": f"max({time})",
            "undecoded": "count_if(_undecoded)",
            "open_ends": "count(_open_end)",
        }
        if "_day" in self.raw.frame.columns:
            facts |= {"first_day": "min(_day)", "lag": f"max({time} - _day * {DAY}L)"}
        if self.time in self.spelled and self.readings[self.time].kind == "time":
            number = f"try_cast(`_given_{self.time}` AS DOUBLE)"
            facts["small_times"] = f"count_if(`{self.time}` IS NULL AND abs({number}) < {SMALL})"
        for name in self.vectors:
            facts[f"sizes {name}"] = f"collect_set(IF({fine}, array_size(`{name}`), NULL))"
        aggregates = {name: F.expr(text) for name, text in facts.items()}
        for name in self.spelled:
            is_unread = self.readings[name].is_unread()
            is_named = self._is_in(self.source.where or "", name)
            matters = ~self._is_meaningless if is_named else F.col("_wanted")
            aggregates[f"unread {name}"] = F.count_if(is_unread & matters)
        files = self.raw.listing.files if self.raw.listing else None
        is_small = files and sum(file.size for file in files) < _ONE_TASK_BYTES
        found = totals(judged.coalesce(1) if is_small else judged, **aggregates)
        return RowCounts(
            outside_period=found["all"] - found["bad"] - found["without_user"] - found["rows"],
            unread={name: found.pop(f"unread {name}") for name in self.spelled},
            sizes={name: found.pop(f"sizes {name}") for name in self.vectors},
            **{"small_times": 0, "first_day": None, "lag": None, **found},
        )

    @property
    def user(self) -> str | None:
        """The column without which a row is skipped."""
        return next(
            (name for name, reading in self.readings.items() if reading.kind == "user"), None
        )

    @property
    def _has_user(self) -> str:
        return f"({self.user} IS NOT NULL)" if self.user else "true"

    @property
    def _is_inside(self) -> str:
        return self.period.condition if self.period and self.time else "true"

    @cached_property
    def _is_meaningless(self) -> Column:
        found = F.lit(False)
        if self.shape.ignored_types and "type" in self.readings:
            found = F.col("type").isin(*self.shape.ignored_types)
        elif self.shape.may_have_total:
            worded = [name for name, reading in self.readings.items() if reading.kind == "any"]
            words = F.concat_ws("", *(F.col(name).cast("string") for name in worded))
            found = F.col("item_id").rlike(TOTAL) & ~words.rlike(r"\p{L}")
            if self.time in self.spelled:
                found &= ~F.coalesce(
                    F.col(f"_given_{self.time}").cast("string").rlike(r"\d"), F.lit(False)
                )
            elif self.time:
                found &= F.col(self.time).isNull()
        return F.coalesce(found & F.col("_malformed").isNull(), F.lit(False))

    def _values(self, names: list[str], types: Types) -> dict[str, Column]:
        values: dict[str, Column] = {}
        for name in names:
            values |= self.readings[name].values(types.get(name))
        return values

    def _with_aliases(self, frame: DataFrame) -> DataFrame:
        if not self.aliases:
            return frame
        return frame.withColumns({name: F.col(ours) for name, ours in self.aliases.items()})

    def _is_in(self, condition: str, name: str) -> bool:
        return mentions(condition, [name, column_name(self.source.theirs(name))])

    def _fault(self, name: str) -> Column:
        fault = self.readings[name].fault()
        return F.concat(F.lit(f"column '{self.source.theirs(name)}' "), fault)
