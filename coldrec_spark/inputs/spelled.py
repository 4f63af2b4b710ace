"""Spark's way to the grammars of `model/cells`, for text that programs did not write."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import Columns, map_tasks
from coldrec_spark.kernels.arrays import single
from coldrec_spark.model.cells import moments, numbers, patterns, texts, types
from coldrec_spark.model.cells.types import ColumnType, Evidence


def evidence(frame: DataFrame, columns: Mapping[str, Column]) -> dict[str, Evidence]:
    """What the texts of each column show, in one pass. Bound: a few rows for each task."""
    count = len(columns)

    def findings(batches: Iterator[pa.Table]) -> Iterator[Columns]:
        found: list[dict[str, str]] = [{} for _ in range(count)]
        for batch in batches:
            for at, column in enumerate(batch.columns):
                more = types.evidence_in(single(column))
                found[at] = types.merged([*found[at].items(), *more.items()])
        for at, shown in enumerate(found):
            yield {"at": [at] * len(shown), "finding": [*shown], "example": [*shown.values()]}

    cells = frame.select(*(column.alias(f"c{at}") for at, column in enumerate(columns.values())))
    rows = map_tasks(cells, findings, "at int, finding string, example string").collect()
    return {
        name: types.merged((row[1], row[2]) for row in rows if row[0] == at)
        for at, name in enumerate(columns)
    }


def as_number(text: Column, column: ColumnType) -> Column:
    decimal = column.decimal or "."
    return _mapped(text, lambda cells: numbers.numbers_of(cells, decimal), "double")


def as_iso(text: Column, column: ColumnType) -> Column:
    month_first, pattern = bool(column.month_first), column.date_format
    if pattern:
        patterns.compiled(pattern)  # a wrong pattern is the config's fault, and not an executor's
    return _mapped(text, lambda cells: moments.as_iso_column(cells, month_first, pattern), "string")


def with_point(text: Column) -> Column:
    def rewritten(cells: pa.Array) -> pa.Array:
        return pa.array(map(texts.with_point, cells.to_pylist()), pa.string())

    return _mapped(text, rewritten, "string")


def _mapped(text: Column, function: Callable[[pa.Array], pa.Array], kind: str) -> Column:
    def apply(cells: pd.Series) -> pd.Series:
        return function(single(pa.array(cells, pa.string(), from_pandas=True))).to_pandas()

    mapped: Column = F.pandas_udf(apply, kind)(text)  # type: ignore[call-overload]
    return mapped
