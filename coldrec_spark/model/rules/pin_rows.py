"""Pins from the typed rows of their input."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import single
from coldrec_spark.model.cells.moments import Spelling, date_flag, moments_of
from coldrec_spark.model.rules.pins import MAX_PINS, Pins
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import day_end


def check_count(rows: int, label: str) -> None:
    if rows > MAX_PINS:
        raise InputError(f"{label} has over {MAX_PINS:,} rows.")


def pins_of(rows: pa.Table, settings: JobSettings, label: str) -> Pins:
    """A date in `until` is that day's end."""
    ends = {name: np.full(rows.num_rows, np.nan) for name in ("from", "until")}
    for name in ends.keys() & rows.column_names:
        ends[name] = moments_of(single(rows[name]), Spelling())[0]
    if "until" in rows.column_names:
        is_date = np.asarray(rows[date_flag("until")]) & ~np.isnan(ends["until"])
        days, places = np.unique(ends["until"][is_date], return_inverse=True)
        ends["until"][is_date] = np.array([day_end(day, settings.timezone) for day in days])[places]
    has_keys = settings.KEY in rows.column_names
    columns = {
        "item_id": rows["item_id"],
        "rank": rows["rank"],
        "key": rows[settings.KEY] if has_keys else pa.nulls(rows.num_rows, pa.string()),
        **{name: pa.array(end, from_pandas=True).cast(pa.int64()) for name, end in ends.items()},
    }
    pins = Pins(pa.table(columns).combine_chunks())
    pins.check(settings.k, label)
    return pins
