"""An input's rows with their types and their faults, and one pass that counts them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import column_name
from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.inputs.conditions import conjuncts, mentions
from coldrec_spark.inputs.raw import Raw
from coldrec_spark.inputs.times import SMALL
from coldrec_spark.inputs.values import Reading
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import Period, Shape, Source

_ONE_TASK_BYTES = 1 << 22
Spellings = Mapping[str, str | None]


@dataclass(frozen=True)
class RowCounts:
    all: int
    """The rows that meet `where`. The next four counts add up to this."""
    bad: int
    without_user: int
    outside_period: int
    rows: int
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

    @cached_property
    def readings(self) -> dict[str, Reading]:
        stored = {field.name: field.dataType for field in self.raw.frame.schema}
        return {
            name: Reading(
                name,
                stored[name],
                kind,
                name in self.shape.required,
                self.source.date_format,
                name in self.shape.may_be_blank,
                self.shape.event_types,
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
    def _aliases(self) -> dict[str, str]:
        """The file's own names for our columns, which `where` and the rules may use."""
        theirs = {column_name(self.source.theirs(ours)): ours for ours in self.readings}
        columns = {*self.raw.frame.columns} - {*self.readings}
        return {name: ours for name, ours in theirs.items() if name in columns}

    def typed(self, ways: Spellings) -> DataFrame:
        """Text is parsed once and kept. Other formats are quicker to read again."""
        columns, fixed = self.raw.frame.columns, [n for n in self.readings if n not in self.spelled]
        others = [name for name in columns if name not in {*self.readings, *self._aliases}]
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
        ).select("*", *(self.readings[name].value().alias(name) for name in fixed))
        fault = F.coalesce(F.concat(F.lit("the row "), "_malformed"), *map(self._fault, fixed))
        frame = frame.withColumn("_fault", fault).drop(*(f"_given_{name}" for name in fixed))
        return self.retyped(frame, ways)

    def retyped(self, frame: DataFrame, ways: Spellings) -> DataFrame:
        if ways:
            frame = frame.withColumns({n: self.readings[n].value(way) for n, way in ways.items()})
        frame = frame.withColumn("_problem", F.coalesce("_fault", *map(self._fault, self.spelled)))
        if not self.raw.is_text:
            return frame
        if not self.vectors:  # whose rows may yet turn out bad, by their length
            is_odd = F.expr("_problem IS NOT NULL OR _open_end IS NOT NULL")
            frame = frame.withColumns({n: F.when(is_odd, F.col(n)) for n in ("_file", "_row")})
        return keep(frame, eager=False)

    def judged(self, frame: DataFrame) -> DataFrame:
        """With `_wanted`, for the rows that meet `where`, or that a fault keeps from telling.

        A part of `where` that no fault can touch is a plain filter, which Spark can push down to
        partitions and files.
        """
        wanted = F.lit(True)
        if self._aliases:
            frame = frame.withColumns({name: F.col(ours) for name, ours in self._aliases.items()})
        for condition in conjuncts(self.source.where):
            if any(self._is_in(condition, name) for name in self.spelled):
                wanted &= F.coalesce(F.expr(condition), F.col("_problem").isNotNull())
            elif self.raw.is_text:
                wanted &= F.coalesce(F.expr(condition), F.col("_malformed").isNotNull())
            else:
                frame = frame.where(condition)
        return frame.withColumn("_wanted", wanted)

    def used(self, judged: DataFrame, counts: RowCounts) -> DataFrame:
        """With the rows that have no user."""
        names = [
            n for n in self.raw.frame.columns if n[0] != "_" and not self.source.switches_off(n)
        ]
        tests = [self._is_inside, "_wanted"] + ["_problem IS NULL"] * bool(counts.bad)
        return judged.where(" AND ".join(tests)).select(*names)

    def counted(self, judged: DataFrame) -> RowCounts:
        fine, user, inside = "_wanted AND _problem IS NULL", self._has_user, self._is_inside
        time = f"unix_seconds(`{self.time}`)" if self.time else "CAST(NULL AS BIGINT)"
        facts = {
            "all": "count_if(_wanted)",
            "bad": "count_if(_wanted AND _problem IS NOT NULL)",
            "without_user": f"count_if({fine} AND NOT {user})",
            "rows": f"count_if({fine} AND {user} AND {inside})",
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
            matters = F.col("_wanted") | F.lit(self._is_in(self.source.where or "", name))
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
        return next((name for name, one in self.readings.items() if one.kind == "user"), None)

    @property
    def _has_user(self) -> str:
        return f"({self.user} IS NOT NULL)" if self.user else "true"

    @property
    def _is_inside(self) -> str:
        return self.period.condition if self.period and self.time else "true"

    def _is_in(self, condition: str, name: str) -> bool:
        return mentions(condition, [name, column_name(self.source.theirs(name))])

    def _fault(self, name: str) -> Column:
        fault = self.readings[name].fault()
        return F.concat(F.lit(f"column '{self.source.theirs(name)}' "), fault)
