"""The rules' SQL conditions on a caller's rows. DuckDB runs them, as sqlglot translates them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.vectors import Array
from coldrec_spark.scorer.rows import Cells


def meeting(condition: str, rows: Sequence[Cells], key: str, is_required: bool) -> Array:
    """A row that cannot tell does not meet it. `is_required`: it must have every column named."""
    import duckdb
    import sqlglot
    from sqlglot import exp

    try:
        tree, cells = sqlglot.parse_one(os.path.expandvars(condition), "spark"), {}
        for number, column in enumerate(list(tree.find_all(exp.Column))):
            if is_required and not all(column.name in row for row in rows):
                raise InputError(f"An item has no '{column.name}', which {key} needs.")
            cells[f"c{number}"], kind = _column(column, rows)
            typed = exp.TryCast(
                this=exp.column(f"c{number}"), to=exp.DataType.build(kind, "duckdb")
            )
            tree = typed if column is tree else (column.replace(typed) and tree)
        with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as database:
            database.register("items", pa.table({"at": np.arange(len(rows)), **cells}))
            found = database.sql(
                f'SELECT coalesce({tree.sql("duckdb")}, false) FROM items ORDER BY "at"'
            ).fetchall()
    except (duckdb.Error, sqlglot.errors.SqlglotError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"{key} cannot be judged without Spark, so no item can be added.\n  {cause}"
        ) from None
    return np.array([holds for (holds,) in found], bool)


def _column(column: Any, rows: Sequence[Cells]) -> tuple[pa.Array, str]:
    """The cells, and the type that Spark would compare them in."""
    from sqlglot import exp

    name, values, parent = column.name, [row.get(column.name) for row in rows], column.parent
    if name.lower() in ("published", "expires"):
        return pa.array([row.seconds(name) for row in rows], pa.timestamp("s")), "TIMESTAMP"
    if any(isinstance(one, list | tuple | np.ndarray) for one in values):
        return pa.array([row.values(name) for row in rows]), "VARCHAR[]"
    beside = (
        list(parent.iter_expressions()) if isinstance(parent, exp.Binary | exp.Predicate) else []
    )
    is_bare = parent is None or isinstance(parent, exp.Connector | exp.Not)
    given = [one for one in values if one is not None]
    if is_bare or any(isinstance(one, exp.Boolean) for one in beside):
        kind = "BOOLEAN"
    elif any(one.is_string for one in beside):
        kind = "VARCHAR"
    else:
        is_numeric = any(one.is_number for one in beside) or (
            given and all(isinstance(one, Real) for one in given)
        )
        kind = "DOUBLE" if is_numeric else "VARCHAR"
    return pa.array([row.text(name) for row in rows], pa.string()), kind
