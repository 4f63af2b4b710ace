"""Leave out the partitions that `where` or the look-back rule out, before their files are listed.

The look-back is on the rows' own times, and a partition's name only suggests those. So the last
partition before the period is read too, and the reader checks on its rows that the names are true.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.columns import column_name
from coldrec_spark.engine.files import File
from coldrec_spark.model.cells.conditions import conjuncts, mentions
from coldrec_spark.settings.source import Source

_NULL = "__HIVE_DEFAULT_PARTITION__"


def key_of(entries: Sequence[File]) -> str | None:
    """The key of folders such as `day=2025-06-30`, if all the entries are such folders."""
    keys = {e.name.partition("=")[0] if e.is_folder and "=" in e.name else "" for e in entries}
    return (unquote(keys.pop()) or None) if len(keys) == 1 else None


def day_of(keys: Sequence[str]) -> Column:
    """A partition's day since 1970, from `2025-06-30`, `20250630`, or a year, month and day."""
    names = [column_name(key) for key in keys]
    if {"year", "month", "day"} <= {*names}:
        return F.unix_date(F.concat_ws("-", "year", "month", "day").try_cast("date"))
    pattern = r"^(\d{4})-?(\d\d)-?(\d\d)$"
    texts = [F.col(name).cast("string") for name in names]
    days = [F.when(t.rlike(pattern), F.regexp_replace(t, pattern, "$1-$2-$3")) for t in texts]
    return F.unix_date(F.coalesce(*days).try_cast("date"))


def select(
    spark: SparkSession,
    folders: list[File],
    keys: Sequence[str],
    source: Source,
    first_day: int | None,
) -> tuple[list[File], bool]:
    """The folders to read, and whether the look-back left any out. Bound: a row for a folder."""
    renamed = {column_name(name) for name in source.columns}
    names = {column_name(key) for key in keys} - renamed
    conditions = [part for part in conjuncts(source.where) if mentions(part, names)]
    if not conditions and first_day is None:
        return folders, False
    values = {
        column_name(key): [unquote(f.path.split("/")[at].partition("=")[2]) for f in folders]
        for at, key in enumerate(keys, -len(keys))
    }
    frame = _frame(spark, values)
    dated = [] if first_day is None else frame.select("_at", day_of(keys)).collect()
    days: dict[int, int | None] = {row[0]: row[1] for row in dated}
    kept = set(range(len(folders)))
    for condition in conditions:
        with suppress(PySparkException):  # it needs other columns too, so it waits for the rows
            found = frame.drop(*renamed).select("_at", F.expr(condition)).collect()
            kept -= {at for at, holds in found if holds is False}
    earlier = {at: d for at in kept if (d := days.get(at)) is not None and d < (first_day or 0)}
    last = max(earlier.values(), default=0)
    old = {at for at, moment in earlier.items() if moment < last}
    return [folders[at] for at in sorted(kept - old)], bool(old)


def _frame(spark: SparkSession, values: Mapping[str, list[str]]) -> DataFrame:
    columns = {name: _typed(texts) for name, texts in values.items()}
    count = len(next(iter(columns.values())))
    return spark.createDataFrame(pa.table({"_at": pa.array(range(count)), **columns}))


def _typed(texts: list[str]) -> pa.Array:
    """Give the value the type that Spark gives the column.

    Times stay unknown, so they rule nothing out.
    """
    for parse in (int, date.fromisoformat):
        with suppress(ValueError, OverflowError):
            if any(text != _NULL for text in texts):
                return pa.array([None if text == _NULL else parse(text) for text in texts])
    is_unknown = re.compile(rf"{_NULL}|-?\d*\.\d+|\d{{4}}-\d\d-\d\d .*").fullmatch
    return pa.array([None if is_unknown(text) else text for text in texts], pa.string())
