"""SQL conditions on a frame, with the typed views that `model/cells/conditions.py` gives them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.inputs import spelled, times
from coldrec_spark.inputs.naming import quoted
from coldrec_spark.inputs.values import plain_number
from coldrec_spark.model.cells import conditions
from coldrec_spark.model.cells.conditions import View
from coldrec_spark.model.cells.types import FLAGS, ColumnType, Types, ValueKind
from coldrec_spark.settings.source import Source

_KINDS: dict[type, ValueKind] = {
    T.StringType: "text",
    T.NullType: "text",
    T.IntegralType: "integer",
    T.FractionalType: "number",
    T.BooleanType: "flag",
    T.DateType: "date",
    T.TimestampType: "moment",
    T.TimestampNTZType: "moment",
    T.ArrayType: "list",
}


@dataclass(frozen=True)
class Views:
    types: Types
    """Of the columns that the conditions name."""
    zone: str

    @staticmethod
    def of(
        frame: DataFrame,
        keyed: Mapping[str, str],
        source: Source,
        zone: str,
        ids: Collection[str] = (),
        attributes: Iterable[str] = (),
        compares_text: bool = False,
    ) -> Views:
        """It takes one pass over the frame, and only if the values of a text column matter."""
        attributes = list(attributes)
        named = [path for sql in keyed.values() for path in conditions.columns_in(sql)]
        found = {path: _stored(frame.schema, path) for path in [*named, *attributes]}
        stored: Types = {path: _type_of(kind) for path, kind in found.items() if kind}
        if compares_text:
            stored = conditions.without_quoted(keyed.values(), stored)
        views, evidence = Views(stored, zone), {}
        if guards := conditions.guards(keyed.values(), stored, attributes):
            frame, anywhere = views.holding(frame, " OR ".join(sorted({*guards.values()})))
            frame, cells = frame.where(anywhere), {}
            for path, guard in guards.items():
                frame, holds = views.holding(frame, guard)
                cells[path] = F.when(holds, cell(path).cast("string"))
            evidence = spelled.evidence(frame, cells)
        return replace(views, types=conditions.settled(keyed, stored, evidence, source, ids))

    def holding(self, frame: DataFrame, condition: str) -> tuple[DataFrame, Column]:
        """The frame with the condition's views, and the condition on them."""

        def keeps(view: View) -> bool:
            if self.types[view.column].is_written:
                return view.kind == "text"
            # In the session's zone a timestamp needs no view, and Spark can push its filter down.
            return view.kind != "moment" or self.zone == frame.sparkSession.conf.get(
                "spark.sql.session.timeZone"
            )

        bound = conditions.bound(condition, self.types, self.zone, keeps)
        if bound.views:
            frame = frame.withColumns(
                {view.name: self._values(frame, view) for view in bound.views}
            )
        return frame, F.expr(bound.sql)

    def _values(self, frame: DataFrame, view: View) -> Column:
        given, column = cell(view.column), self.types[view.column]
        if not column.is_written:
            stored = _stored(frame.schema, view.column)
            return times.wall_time(given, self.zone) if stored == T.TimestampType() else given
        text = F.trim(given.cast("string"))
        if view.kind == "flag":
            truths = F.create_map(*(F.lit(part) for pair in FLAGS.items() for part in pair))
            return F.try_element_at(truths, F.lower(text))
        if view.kind == "integer":
            return text.try_cast("long")
        if view.kind == "number":
            number = spelled.as_number(text, column) if column.is_spelled else plain_number(text)
            return F.nanvl(number, F.lit(None))
        text = F.when(times.is_given(text, is_date=True), text)
        if column.is_spelled:
            text = spelled.as_iso(text, column)
        moment = times.from_plain_text(text, column.spelling(self.zone, takes_years=True))
        wall = times.wall_time(moment, self.zone)
        return wall.cast("date") if view.kind == "date" else wall


def in_words(error: Exception) -> str:
    """What Spark says is wrong, without its error class, its state and its advice on itself."""
    text = str(error)
    line = next((line for line in text.splitlines() if "SQLSTATE" in line), text.strip())
    line = re.sub(r"^.*?\[[A-Z_.0-9]+\] ", "", line.partition("\n")[0])
    line = re.split(r" ?SQLSTATE| Use `try_| If necessary set ", line)[0]
    return conditions.with_column_names(line)


def cell(path: str) -> Column:
    """A column, or with dots a part of one."""
    return F.col(".".join(map(quoted, path.split("."))))


def _stored(schema: T.DataType, path: str) -> T.DataType | None:
    """The type of a column, or of a part of it."""
    is_in_list = False
    for part in path.split("."):
        if isinstance(schema, T.ArrayType):
            schema, is_in_list = schema.elementType, True
        fields = schema.fields if isinstance(schema, T.StructType) else []
        if not (found := [field for field in fields if field.name.lower() == part]):
            return None
        schema = found[0].dataType
    return T.ArrayType(schema) if is_in_list else schema


def _type_of(stored: T.DataType) -> ColumnType:
    kind: ValueKind = next((k for of, k in _KINDS.items() if isinstance(stored, of)), "other")
    if isinstance(stored, T.ArrayType):
        return ColumnType(kind, is_written=False, element=_type_of(stored.elementType).kind)
    return ColumnType(kind, is_written=kind == "text")
