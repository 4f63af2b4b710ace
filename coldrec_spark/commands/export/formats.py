"""Rows in order, as an export's rows. Small exports and those on Spark both come here."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from coldrec_spark.commands.export import arrow_text
from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.kernels.arrays import lists, single

ROWS_AT_A_TIME = 20_000
# A spreadsheet would run a cell that starts like a formula, unless it is a whole number.
FORMULA, WHOLE_NUMBER = r"^[=+\-@\t\r]", r"^-?\d+$"
BETWEEN_REASONS = " | "


def shaped(rows: pa.Table, request: ExportRequest) -> pa.Table:
    """A row for each key, or for each recommendation."""
    if request.is_flat:
        return rows.select(request.flat_columns)
    keys = single(rows[request.key])
    starts = np.flatnonzero(np.diff(np.asarray(pc.dictionary_encode(keys).indices), prepend=-1))
    entries = pa.StructArray.from_arrays(
        [single(rows[name]) for name in request.entry], request.entry
    )
    return pa.table(
        {
            request.key: keys.take(starts),
            request.entries: lists(np.append(starts, len(keys)), entries),
            "run_id": rows["run_id"].take(starts),
        }
    )


def as_text(rows: pa.Table, request: ExportRequest) -> pa.Table:
    """For JSON lines, one column. For CSV, cells."""
    cells = {name: single(rows[name]) for name in rows.column_names}
    if request.kind == "jsonl":
        return pa.table(
            {
                "line": arrow_text.as_json(
                    pa.StructArray.from_arrays(list(cells.values()), list(cells))
                )
            }
        )
    if request.is_flat:
        cells["reasons"] = pc.binary_join(cells["reasons"], BETWEEN_REASONS)
    else:
        cells[request.entries] = arrow_text.as_json(cells[request.entries])
    for name in request.guarded:
        starts, is_whole = (
            pc.match_substring_regex(cells[name], pattern) for pattern in (FORMULA, WHOLE_NUMBER)
        )
        cells[name] = pc.if_else(
            pc.and_not(starts, is_whole),
            pc.binary_join_element_wise("'", cells[name], ""),
            cells[name],
        )
    return pa.table(cells)


def write(rows: pa.Table, path: Path, request: ExportRequest) -> None:
    rows = shaped(rows, request)
    if request.kind == "parquet":
        pq.write_table(rows, path)
        return
    with path.open("wb") as file:
        file.write(f"{','.join(rows.column_names)}\n".encode() * (request.kind == "csv"))
        for at in range(0, rows.num_rows, ROWS_AT_A_TIME):
            cells = as_text(rows.slice(at, ROWS_AT_A_TIME), request)
            if request.kind == "csv":
                csv.write_csv(cells, file, csv.WriteOptions(include_header=False))
            else:
                file.write(arrow_text.lines(single(cells["line"])))
