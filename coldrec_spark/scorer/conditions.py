"""The rules' SQL conditions without Spark. DuckDB runs them, as sqlglot translates them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Array, flatten, lists, single
from coldrec_spark.model.cells import arrays, conditions, moments, numbers, types
from coldrec_spark.model.cells.conditions import View
from coldrec_spark.model.cells.types import FLAGS, NUMERIC, TEMPORAL, ColumnType, Types, ValueKind
from coldrec_spark.settings.loading import VARIABLE
from coldrec_spark.settings.moments import local_time
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.settings.source import IN_MEMORY


def stored_conditions(rules: RuleSettings) -> dict[str, str]:
    """A snapshot's conditions by their keys, with this process's environment in their variables."""
    found = rules.conditions
    for key, condition in found.items():
        if unset := [name for name in VARIABLE.findall(condition) if name not in os.environ]:
            raise InputError(
                f"{key} uses ${{{unset[0]}}}, which is not set in this process's environment, so "
                "no item can be added."
            )
        found[key] = VARIABLE.sub(lambda variable: os.environ[variable[1]], condition)
    return found


@dataclass(frozen=True)
class Judge:
    """Judges conditions on some items, as a run would."""

    columns: Mapping[str, pa.Array]
    """Those that the conditions name, as text or typed."""
    size: int
    types: Types
    zone: str

    def with_own_types(self, keyed: Mapping[str, str], attributes: Iterable[str] = ()) -> Judge:
        """Columns of which no type is known get one from their values, as in a run."""
        stored = {path: types.stored_type(cells.type) for path, cells in self.columns.items()}
        plain = replace(self, types={**stored, **self.types})
        evidence = {
            path: types.evidence_in(self.columns[path].filter(plain.verdicts(guard, "a rule")))
            for path, guard in conditions.guards(keyed.values(), plain.types, attributes).items()
        }
        found = conditions.settled(keyed, plain.types, evidence, IN_MEMORY, ids=["item_id"])
        return replace(self, types=found)

    def facts(self, keyed: Mapping[str, str]) -> tuple[pa.Array, Array]:
        """`allowed`, which is null where an item cannot tell, and `boosts`."""
        allowed, boosts = pa.repeat(True, self.size), np.zeros(self.size, np.int64)
        for key, condition in keyed.items():
            if key == "rules.eligible":
                allowed = self.verdicts(condition, key)
            else:
                boosts[arrays.holds(self.verdicts(condition, key))] |= conditions.boost_bit(key)
        return allowed, boosts

    def verdicts(self, condition: str, key: str) -> pa.Array:
        import duckdb

        bound = conditions.bound(condition, self.types, self.zone, keeps=lambda _: False)
        views = {view.name: self._values(view) for view in bound.views}
        for view in bound.views:
            if View(view.column, "text") not in bound.views:
                self._check_read(view, views[view.name], condition, key)
        try:
            tree = sqlglot.parse_one(bound.sql, "spark").transform(_as_spark_casts)
            sql = tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)
            config = {"enable_external_access": False, "threads": 1}
            with duckdb.connect(config=config) as database:  # type: ignore[arg-type]
                database.register("items", pa.table({"at": np.arange(self.size), **views}))
                rows = database.sql(f'SELECT CAST({sql} AS BOOLEAN) FROM items ORDER BY "at"')
                return pa.array([holds for (holds,) in rows.fetchall()], pa.bool_())
        except (duckdb.Error, sqlglot.errors.SqlglotError) as error:
            cause = conditions.with_column_names(str(error).splitlines()[0])
            raise InputError(f"{key} cannot be judged without Spark.\n  {cause}") from None

    def _values(self, view: View) -> pa.Array:
        cells, column = self.columns[view.column], self.types[view.column]
        if view.kind == "text":
            return arrays.as_texts(cells)
        if view.kind == "list":
            offsets, values = flatten(arrays.as_lists(cells))
            elements = _read(view.column, values, ColumnType(), column.element, self.zone)
            return pc.if_else(cells.is_valid(), lists(offsets, elements), None)
        if view.kind == "other":
            return _instants(cells, column, self.zone) if column.kind in TEMPORAL else cells
        return _read(view.column, arrays.without_blanks(cells), column, view.kind, self.zone)

    def _check_read(self, view: View, values: pa.Array, condition: str, key: str) -> None:
        """A cell need not be readable in a row that the rest of the condition rules out."""
        given = arrays.without_blanks(self.columns[view.column])
        is_unread = np.asarray(pc.and_(values.is_null(), given.is_valid()))
        guard = conditions.guards([condition], self.types).get(view.column)
        if guard and is_unread.any():
            is_unread = is_unread & arrays.holds(self.verdicts(guard, key))
        if is_unread.any():
            example = str(given[int(np.argmax(is_unread))].as_py())[:60]
            raise conditions.unreadable(key, view.column, view.kind, example)


def _read(name: str, cells: pa.Array, column: ColumnType, kind: ValueKind, zone: str) -> pa.Array:
    """Cells as values of a kind, with null for what cannot be read."""
    is_text = pa.types.is_string(cells.type)
    if kind in TEMPORAL:
        if is_text and column.month_first is None and not column.date_format:
            column = types.as_moments(column, types.evidence_in(cells), IN_MEMORY, name)
        instants = _instants(cells, column, zone).cast(pa.int64()).to_pylist()
        walls = [
            None if at is None else local_time(at, zone).replace(tzinfo=None) for at in instants
        ]
        is_date = kind == "date" and not any(w and (w.hour or w.minute or w.second) for w in walls)
        return pa.array(walls, pa.timestamp("s")).cast(
            pa.date32() if is_date else pa.timestamp("s")
        )
    if is_text and kind == "flag":
        return pa.array([FLAGS.get(str(cell).lower()) for cell in cells.to_pylist()], pa.bool_())
    if is_text and kind in NUMERIC:
        is_whole = pc.match_substring_regex(cells, r"^-?[0-9]{1,18}$").fill_null(True)
        if kind == "integer" and is_whole.false_count == 0:
            return cells.cast(pa.int64())
        return numbers.numbers_of(cells, column.decimal)
    return cells


def _instants(cells: pa.Array, column: ColumnType, zone: str) -> pa.Array:
    """A caller may write ISO 8601 where the run's file had a `date_format`."""
    spelling = column.spelling(zone, takes_years=True)
    seconds = moments.moments_of(single(cells), spelling)[0]
    if spelling.pattern:
        plain = moments.moments_of(single(cells), spelling._replace(pattern=None))[0]
        seconds = np.where(np.isnan(seconds), plain, seconds)
    return pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s"))


def _as_spark_casts(node: exp.Expression) -> exp.Expression:
    """Spark cuts 9.7 to 9 where DuckDB rounds it, and casts a moment to its epoch seconds.

    DuckDB's own zone is not the config's, so it must play no part.
    """
    if not isinstance(node, exp.Cast):
        return node
    if node.to.is_type("timestamptz"):
        node.set("to", exp.DataType.build("timestamp"))
    if node.to.is_type(*exp.DataType.NUMERIC_TYPES) and node.this.name.startswith("_other_x"):
        node.set("this", exp.Anonymous(this="epoch", expressions=[node.this]))
    is_whole_view = re.match(r"_(integer|text|flag)_x", node.this.name)
    if node.to.is_type(*exp.DataType.INTEGER_TYPES) and not is_whole_view:
        node.set("this", exp.Anonymous(this="trunc", expressions=[exp.cast(node.this, "double")]))
    return node
