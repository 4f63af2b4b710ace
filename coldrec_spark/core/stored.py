"""A model as the rows of one table, so that one commit saves it whole. No pickles.

part       what the row belongs to: `header`, an array's name, or a per-item part
id         a chunk's number, or an item's id
labels     strings; the header's one label is JSON
indices    integers
values     floats
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.vectors import Array, flatten, lists
from coldrec_spark.core.stamps import FORMAT_VERSION, check_format

CHUNK = 250_000
LIST_TYPES = {"labels": "string", "indices": "long", "values": "double"}
_ARROW_TYPES = {"labels": pa.string(), "indices": pa.int64(), "values": pa.float64()}


class Stored(NamedTuple):
    """What a driver holds of a model. The per-item parts stay in the table."""

    header: Mapping[str, Any]
    """JSON, with the key `job`."""
    arrays: Mapping[str, Array]
    """Numbers, or strings as objects."""

    def to_columns(self) -> dict[str, pa.ChunkedArray]:
        shapes = {name: [_column_for(array), array.shape] for name, array in self.arrays.items()}
        described = json.dumps({**self.header, "format_version": FORMAT_VERSION, "arrays": shapes})
        rows: dict[str, list[pa.Array]] = {name: [] for name in ("part", "id", *LIST_TYPES)}
        for name, array in {"header": np.array([described], object), **self.arrays}.items():
            flat = np.ravel(array)
            for number, start in enumerate(range(0, len(flat), CHUNK)):
                rows["part"].append(pa.array([name]))
                rows["id"].append(pa.array([str(number)]))
                for column, kind in _ARROW_TYPES.items():
                    is_its = column == _column_for(array)
                    chunk = flat[start : start + CHUNK] if is_its else np.zeros(0, object)
                    rows[column].append(lists(np.array([0, len(chunk)]), pa.array(chunk, kind)))
        return {name: pa.chunked_array(chunks) for name, chunks in rows.items()}

    @staticmethod
    def from_rows(rows: pa.Table, job: str) -> Stored:
        header = json.loads(rows.filter(pc.equal(rows["part"], "header"))["labels"][0][0].as_py())
        check_format(header["format_version"], "The model")
        if header["job"] != job:
            raise InputError(f"The model is of the job '{header['job']}', not of '{job}'.")
        arrays = {}
        for name, (column, shape) in header["arrays"].items():
            chunks = rows.filter(pc.equal(rows["part"], name))
            chunks = chunks.take(pc.sort_indices(chunks["id"].cast(pa.int32())))
            arrays[name] = np.array(flatten(chunks[column])[1]).reshape(shape)
        return Stored(header, arrays)


def _column_for(array: Array) -> str:
    return {"O": "labels", "f": "values"}.get(array.dtype.kind, "indices")
