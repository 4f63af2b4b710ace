"""A model as the rows of one table, so that one commit saves it whole. No pickles.

part       what the row belongs to: `header`, an array's name, or a per-item part
id         a chunk's number, or an item's id
labels     strings; the header's one label is JSON
indices    integers
values     floats
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.vectors import Array, lists
from coldrec_spark.core.stamps import FORMAT_VERSION, check_format

CHUNK = 250_000
CHUNKS_AT_A_TIME = 64
LIST_TYPES = {"labels": "string", "indices": "long", "values": "double"}
_ARROW_TYPES = {"labels": pa.string(), "indices": pa.int64(), "values": pa.float64()}
_NUMPY_TYPES = {"labels": object, "indices": np.int64, "values": np.float64}


class Stored(NamedTuple):
    """What a driver holds of a model. The per-item parts stay in the table."""

    header: Mapping[str, Any]
    """JSON, with the key `job`."""
    arrays: Mapping[str, Array]
    """Numbers, or strings as objects."""

    def pieces(self) -> Iterator[dict[str, pa.ChunkedArray]]:
        """The rows, some at a time, since the table's types take twice the memory."""
        shapes = {name: [_column_for(a), a.shape, a.dtype.str] for name, a in self.arrays.items()}
        described = json.dumps({**self.header, "format_version": FORMAT_VERSION, "arrays": shapes})
        named = {"header": np.array([described], object), **self.arrays}
        chunks = [
            (name, number, flat[start : start + CHUNK])
            for name, flat in zip(named, map(np.ravel, named.values()), strict=True)
            for number, start in enumerate(range(0, len(flat), CHUNK))
        ]
        for start in range(0, len(chunks), CHUNKS_AT_A_TIME):
            rows = [_row(*chunk) for chunk in chunks[start : start + CHUNKS_AT_A_TIME]]
            yield {name: pa.chunked_array([row[name] for row in rows]) for name in rows[0]}

    @staticmethod
    def from_rows(rows: pa.Table, job: str) -> Stored:
        header = json.loads(rows.filter(pc.equal(rows["part"], "header"))["labels"][0][0].as_py())
        check_format(header["format_version"], "The model")
        if header["job"] != job:
            raise InputError(f"The model is of the job '{header['job']}', not of '{job}'.")
        arrays, parts = {}, rows["part"].to_pylist()
        numbers = rows["id"].to_pylist()
        for name, (column, shape, *kind) in header["arrays"].items():
            array = np.empty(shape, kind[0] if kind else _NUMPY_TYPES[column])  # format 1 has none
            if parts.count(name) != -(-array.size // CHUNK):
                raise InputError(f"The model lacks rows of '{name}': run with mode: fit.")
            for at in (at for at, part in enumerate(parts) if part == name):
                chunk, start = np.asarray(rows[column][at].values), int(numbers[at]) * CHUNK
                array.reshape(-1)[start : start + len(chunk)] = chunk
            arrays[name] = array
        return Stored(header, arrays)


def _row(name: str, number: int, chunk: Array) -> dict[str, pa.Array]:
    row = {"part": pa.array([name]), "id": pa.array([str(number)])}
    for column, kind in _ARROW_TYPES.items():
        own = chunk if column == _column_for(chunk) else np.zeros(0, object)
        row[column] = lists(np.array([0, len(own)]), pa.array(own, kind))
    return row


def _column_for(array: Array) -> str:
    return {"O": "labels", "f": "values"}.get(array.dtype.kind, "indices")
