"""An export without Spark. It holds the table in memory, so the table's size is bounded."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from coldrec_spark.app.config import Config
from coldrec_spark.app.export import arrow_text
from coldrec_spark.app.export.replacing import replacing
from coldrec_spark.app.export.request import BETWEEN_REASONS, FORMULA, WHOLE_NUMBER, Request
from coldrec_spark.app.published import is_local
from coldrec_spark.core import columns, snapshot
from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.files import Files, plain
from coldrec_spark.inputs.source import Source
from coldrec_spark.scorer.tables import Tables

MAX_ROWS = 1_000_000
ROWS_AT_A_TIME = 20_000
_ODD_ID = r'[\p{C}"\\;|]|^[\s\p{Z}]|[\s\p{Z}]$|^(?i:nan|null|none)$'


class NeedsSparkError(Exception):
    """Its text says why."""


def export(config: Config, tables: Tables | None, request: Request) -> None:
    if tables is None or not is_local(request.destination):
        raise NeedsSparkError("only Spark can reach the output or the destination")
    if (table := tables.find(request.table)) is None:
        raise InputError(
            f"There is no table {config.output.where(request.table)}: run the job first."
        )
    if table.count() > MAX_ROWS:
        raise NeedsSparkError(f"the table has over {MAX_ROWS:,} rows")
    blocked = _blocked(config.rules.blocked) if config.rules.blocked else pa.array([], pa.string())
    named = _titles(config, tables) if request.is_flat else None
    with replacing(Files(None), request) as scratch:
        rows, starts = _in_order(table.rows(), request.key, blocked)
        if named is None:
            rows = _by_key(rows, starts, request)
        else:
            title = named["text"].take(pc.index_in(rows["item_id"], named["id"]))
            rows = rows.append_column("title", title).select(request.flat_columns)
        os.makedirs(plain(scratch))
        _write(rows, Path(plain(scratch), f"part-00000.{request.kind}"), request)
        Path(plain(scratch), "_SUCCESS").touch()


def _blocked(source: Source) -> pa.Array:
    """Today's block list, if it is so plain that no reader could take it in another way."""
    path, wanted = plain(source.path or ""), columns.loosely(source.theirs("item_id"))
    odd = NeedsSparkError("rules.blocked is more than a plain local CSV or Parquet file")
    if source.model_fields_set - {"path", "columns"} or not os.path.isfile(path):
        raise odd
    try:
        if path.endswith(".parquet"):
            rows = pq.read_table(path)
        elif path.endswith(".csv"):
            types = dict.fromkeys(csv.open_csv(path).schema.names, pa.string())
            rows = csv.read_csv(path, convert_options=csv.ConvertOptions(column_types=types))
        else:
            raise odd
        (ids,) = (rows[name] for name in rows.column_names if columns.loosely(name) == wanted)
    except (ValueError, KeyError):
        raise odd from None
    if pa.types.is_integer(ids.type) or pa.types.is_large_string(ids.type):
        ids = ids.cast(pa.string())
    if ids.type != pa.string() or ids.null_count or "" in (values := ids.to_pylist()):
        raise odd
    if pc.any(pc.match_substring_regex(ids, _ODD_ID)).as_py():
        raise odd
    return pa.array(values, pa.string())


def _titles(config: Config, tables: Tables) -> pa.Table:
    """`id, text`."""
    if not config.catalog:
        return pa.table({name: pa.array([], pa.string()) for name in ("id", "text")})
    table = tables.find(columns.SNAPSHOTS[config.job])
    if table is None or snapshot.TITLE not in table.names:
        raise NeedsSparkError("the live run stored no titles")
    rows = table.rows(pc.field("part") == snapshot.TITLE, ["id", snapshot.TITLE]).flatten()
    rows = rows.rename_columns([name.rpartition(".")[2] for name in rows.column_names])
    return rows.filter(rows["domain"].is_null())


def _in_order(rows: pa.Table, key: str, blocked: pa.Array) -> tuple[pa.Table, np.ndarray]:
    """The allowed rows with their ranks closed up, and the row at which each list starts."""
    rows = rows.filter(pc.invert(pc.is_in(rows["item_id"], blocked))) if len(blocked) else rows
    keys = pc.dictionary_encode(rows[key].combine_chunks())
    places = np.asarray(pc.rank(keys.dictionary))[np.asarray(keys.indices)]
    order = np.lexsort((np.asarray(rows["rank"]), places))
    starts = np.flatnonzero(np.diff(places[order], prepend=0))
    ranks = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order))) + 1
    ranked = (
        rows.take(order).drop_columns("rank").append_column("rank", pa.array(ranks, pa.int32()))
    )
    return ranked, starts


def _by_key(rows: pa.Table, starts: np.ndarray, request: Request) -> pa.Table:
    entries = pa.StructArray.from_arrays(
        [rows[name].combine_chunks() for name in request.entry], request.entry
    )
    lists = pa.ListArray.from_arrays(pa.array([*starts, rows.num_rows], pa.int32()), entries)
    key, run_id = (rows[name].take(starts) for name in (request.key, "run_id"))
    return pa.table({request.key: key, request.entries: lists, "run_id": run_id})


def _write(rows: pa.Table, path: Path, request: Request) -> None:
    if request.kind == "parquet":
        pq.write_table(rows, path)
        return
    with path.open("wb") as file:
        if request.kind == "csv":
            file.write(f"{','.join(rows.column_names)}\n".encode())
        for batch in rows.to_batches(ROWS_AT_A_TIME):
            if request.kind == "csv":
                csv.write_csv(
                    _as_cells(batch, request), file, csv.WriteOptions(include_header=False)
                )
            else:
                file.write(arrow_text.lines(arrow_text.as_json(batch.to_struct_array())))


def _as_cells(rows: pa.RecordBatch, request: Request) -> pa.Table:
    cells = dict(zip(rows.column_names, rows.columns, strict=True))
    if request.is_flat:
        cells["reasons"] = pc.binary_join(cells["reasons"], BETWEEN_REASONS)
    else:
        cells[request.entries] = arrow_text.as_json(cells[request.entries])
    for name in request.guarded:
        starts, is_whole = (
            pc.match_substring_regex(cells[name], p) for p in (FORMULA, WHOLE_NUMBER)
        )
        marked = pc.binary_join_element_wise("'", cells[name], "")
        cells[name] = pc.if_else(pc.and_not(starts, is_whole), marked, cells[name])
    return pa.table(cells)
