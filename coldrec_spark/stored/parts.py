"""Models and snapshots as rows of `part, id, data`, so that one commit saves each whole.

A stored value is a row of JSON in which each array stands by the hashes of its chunks. The chunks
are the rows of the part `blob`, and a snapshot leaves out those that its model's table holds.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import mmh3
import pyarrow as pa

from coldrec_spark import storable
from coldrec_spark.errors import InputError
from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.method import Model
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.stored.tables import Rows

HEADER, BLOB = "header", "blob"
NEIGHBORS, QUERIES, EXCLUDED = "neighbors", "queries", "excluded"
"""Arrow streams with a row for each item."""
BLOCK = "block"
"""A stored CandidateBlock."""
ITEM, CURRENT = "item", "current"
"""A row for each item with its FACTS in the column `item`: the run's, and those at a rollback."""
CURRENT_RULES = "current_rules"
"""A rollback's stored Amendment."""
VALUES, CURRENT_VALUES = "values", "current_values"
"""Arrow streams with each item's RULE_VALUES: the run's if it has any, and those at a rollback."""
BLOCKED, ELIGIBLE = "blocked", "eligible_items"
"""Nothing but an id."""
FACTS = ("title", "published", "expires", "allowed", "barred", "is_new", "in_scope")
SCHEMA = "part string, id string, data binary"
CHUNK_BYTES = 1 << 24


@storable.storable
@dataclass(frozen=True)
class Snapshot:
    """With its other parts, all that it takes to give a run's lists again."""

    model: Model
    pins: Pins | None
    columns: Mapping[str, Mapping[str, str]]
    """By input: the config's `columns`, with an empty name for one that is switched off."""
    types: Mapping[str, Types] = field(default_factory=dict)
    """By input: how the run read its columns. Formats before 4 have none."""
    is_caseless: bool = False
    """The values of `rules.same` and `rules.group` are in lower case, as from format 4 on."""
    spark_only: Sequence[str] = ()
    """The keys of the conditions that DuckDB judged otherwise than Spark, on the run's catalog."""

    @staticmethod
    def of(
        model: Model,
        pins: Pins | None,
        columns: Mapping[str, Mapping[str, str]],
        types: Mapping[str, Types],
    ) -> Snapshot:
        """It holds no user's pins."""
        if pins and model.settings.KEY == "user_id":
            pins = pins.general()
        return Snapshot(model, pins, columns, types, is_caseless=True)


def as_rows(cells: Iterable[tuple[str, str, bytes]]) -> pa.Table:
    parts, ids, data = list(zip(*cells, strict=True)) or [()] * 3
    return pa.table(
        {
            "part": pa.array(parts, pa.string()),
            "id": pa.array(ids, pa.string()),
            "data": pa.array(data, pa.large_binary()),
        }
    )


def rows_of(part: str, value: object, held: Collection[str] = ()) -> pa.Table:
    """The rows to store, without the blobs that are `held` elsewhere."""
    blobs = {}

    def name_of(array: object) -> str:
        data = storable.to_bytes(array)
        chunks = [data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
        names = [mmh3.hash_bytes(chunk).hex() for chunk in chunks]
        blobs.update(
            {name: chunk for name, chunk in zip(names, chunks, strict=True) if name not in held}
        )
        return " ".join(names)

    text = json.dumps(storable.described(value, name_of)).encode()
    return as_rows([(part, "", text), *((BLOB, name, chunk) for name, chunk in blobs.items())])


def stream_row(part: str, rows: pa.Table) -> pa.Table:
    return as_rows([(part, "", storable.to_bytes(rows))])


def streams_in(rows: Rows, *parts: str) -> list[pa.Table]:
    """A table for each set of columns."""
    found = defaultdict(list)
    for piece in rows.matching("part", parts, ["data"])[0]:
        table = storable.from_bytes(piece.as_py())
        found[tuple(table.column_names)].append(table)
    return [pa.concat_tables(tables).combine_chunks() for tables in found.values()]


def blobs_in(rows: Rows) -> frozenset[str]:
    return frozenset(rows.matching("part", [BLOB], ["id"])[0].to_pylist())


def values_in(
    sources: Sequence[Rows], *parts: str, earlier: Mapping[str, Any] | None = None
) -> list[list[Any]]:
    """For each part of the first source, its values. Their blobs may be in any source."""
    found = sources[0].matching("part", parts, ["part", "data"]).to_pylist()
    wanted = {name for row in found for name in storable.blob_names(row["data"].decode())}
    chunks: dict[str, bytes] = {}
    for source in sources:
        if missing := wanted - chunks.keys():
            rows = source.matching("id", sorted(missing), ["id", "data"])
            chunks |= zip(*(column.to_pylist() for column in rows.columns), strict=True)
            del rows
            pa.default_memory_pool().release_unused()
    if wanted - chunks.keys():
        raise InputError("The stored model lacks some of its rows: run with mode: fit.")

    @cache
    def blob(names: str) -> Any:
        return storable.from_bytes(b"".join(chunks[name] for name in names.split()))

    return [
        [
            storable.restored(json.loads(row["data"]), blob, earlier or {})
            for row in found
            if row["part"] == part
        ]
        for part in parts
    ]
