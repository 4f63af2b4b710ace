"""A model as rows of one DataFrame, so that one commit saves it whole. No pickles.

part       what the row belongs to: `header`, an array's name, or a per-item part
id         a chunk's number, or an item's id
labels     strings; the header's one label is JSON
indices    integers
values     floats
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.vectors import Array, flatten, lists
from coldrec_spark.core.stamps import FORMAT_VERSION, check_format
from coldrec_spark.engine.frames import from_columns

CHUNK = 250_000
_TYPES = {"labels": "string", "indices": "long", "values": "double"}
SCHEMA = "part string, id string, " + ", ".join(f"{n} array<{t}>" for n, t in _TYPES.items())


def store(
    spark: SparkSession,
    header: Mapping[str, Any],
    arrays: Mapping[str, Array],
    item_parts: list[DataFrame],
) -> DataFrame:
    """`header` must be JSON; `arrays` hold numbers, or strings as objects."""
    shapes = {name: [_column_for(array), array.shape] for name, array in arrays.items()}
    described = json.dumps({**header, "format_version": FORMAT_VERSION, "arrays": shapes})
    rows: dict[str, list[Any]] = {name: [] for name in ("part", "id", *_TYPES)}
    kinds = {"labels": pa.string(), "indices": pa.int64(), "values": pa.float64()}
    for name, array in {"header": np.array([described], object), **arrays}.items():
        flat = np.ravel(array)
        for number, start in enumerate(range(0, len(flat), CHUNK)):
            rows["part"].append(pa.array([name]))
            rows["id"].append(pa.array([str(number)]))
            for column, kind in kinds.items():
                chunk = (
                    flat[start : start + CHUNK]
                    if column == _column_for(array)
                    else np.zeros(0, object)
                )
                rows[column].append(lists(np.array([0, len(chunk)]), pa.array(chunk, kind)))
    columns = {name: pa.chunked_array(chunks) for name, chunks in rows.items()}
    return reduce(DataFrame.unionByName, item_parts, from_columns(spark, columns, SCHEMA))


def item_part(frame: DataFrame, part: str, **columns: Column) -> DataFrame:
    """Rows of a per-item part, from a frame with `item_id`."""
    lists_ = [
        columns.get(name, F.array()).cast(f"array<{kind}>").alias(name)
        for name, kind in _TYPES.items()
    ]
    return frame.select(F.lit(part).alias("part"), F.col("item_id").alias("id"), *lists_)


def part_of(model: DataFrame, part: str) -> DataFrame:
    return model.where(F.col("part") == part).withColumnRenamed("id", "item_id")


def load(model: DataFrame, job: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays. Bound: the arrays were on a driver when they were stored."""
    header = json.loads(part_of(model, "header").collect()[0]["labels"][0])
    check_format(header["format_version"], "The model")
    if header["job"] != job:
        raise InputError(f"The model is of the job '{header['job']}', not of '{job}'.")
    rows = model.where(F.col("part").isin(list(header["arrays"]))).toArrow()
    arrays = {}
    for name, (column, shape) in header["arrays"].items():
        chunks = rows.filter(pc.equal(rows["part"], name))
        chunks = chunks.take(pc.sort_indices(chunks["id"].cast(pa.int32())))
        arrays[name] = np.array(flatten(chunks[column])[1]).reshape(shape)
    return header, arrays


def _column_for(array: Array) -> str:
    return {"O": "labels", "f": "values"}.get(array.dtype.kind, "indices")
