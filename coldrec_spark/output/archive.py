"""What earlier runs published. Delta's old versions hold it, until `erase` must delete those:
it first moves the other users' rows to the table `archived_rows`."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.output.store import Store
from coldrec_spark.stored import lineage
from coldrec_spark.stored.stamps import Stamp


@dataclass(frozen=True)
class Publication:
    stamp: Stamp
    rows: Callable[[], DataFrame | None]
    """None once its files are gone."""
    is_archived: bool

    @property
    def ticket(self) -> int:
        return self.stamp.published or self.stamp.ticket


def publications(store: Store, name: str) -> list[Publication]:
    """The latest first. Bound: the retention."""

    def version(number: int) -> DataFrame | None:
        return table.frame if (table := store.find(name, number)) else None

    found = [
        Publication(generation.stamp, partial(version, generation.last_version), False)
        for generation in lineage.generations(store, name)
    ]
    if found and (archive := store.find(columns.ARCHIVE)):
        own = archive.frame.where(F.col("table_name") == name)
        for text, names in own.select("stamp", "columns").distinct().collect():
            if stamp := Stamp.parse(text, archive.where):
                found.append(
                    Publication(
                        stamp, partial(own.where(F.col("stamp") == text).select, *names), True
                    )
                )
    return sorted(
        found,
        key=lambda publication: (
            -publication.ticket,
            not publication.is_archived,
            -publication.stamp.ticket,
        ),
    )


def archived(name: str, stamp: Stamp, rows: DataFrame, replaced: int) -> DataFrame:
    """`replaced` is the ticket of the next publication, from which the retention counts."""
    marks = {
        "table_name": name,
        "stamp": stamp.to_json(),
        "columns": rows.columns,
        "replaced": replaced // 10**6,
    }
    return rows.withColumns({key: F.lit(value) for key, value in marks.items()}).withColumn(
        "replaced", F.col("replaced").cast("long")
    )


def drop_expired(store: Store, days: int) -> None:
    store.sql(
        columns.ARCHIVE, "DELETE FROM", f"WHERE replaced < {int(time.time()) - days * 86_400}"
    )


def earlier_run(store: Store, job: str, run_id: str | None) -> Stamp:
    """The stamp of a run that was once live: by default, of the one before the live one."""
    stamps = [publication.stamp for publication in publications(store, columns.LISTS[job])]
    choices = [stamp for stamp in stamps if stamp.run_id == run_id]
    if run_id is None and stamps:
        choices = stamps[
            1 + max(at for at, stamp in enumerate(stamps) if stamp.run_id == stamps[0].run_id) :
        ]
    if not choices:
        what = f"no run {run_id}" if run_id else "no earlier run"
        raise InputError(
            f"{store.where(columns.LISTS[job])} has {what} within its retention. `coldrec runs` "
            "lists the runs."
        )
    return choices[0]


def rows_of(store: Store, name: str, run_id: str) -> DataFrame | None:
    """A run's copy of a table, or None if it wrote none. A rollback's copy may lack rows."""
    copies = [
        publication
        for publication in publications(store, name)
        if publication.stamp.run_id == run_id
    ]
    for copy in sorted(copies, key=lambda publication: publication.stamp.action == "rollback"):
        if (rows := copy.rows()) is not None:
            return rows
    if copies and not any(copy.stamp.action == "erase" for copy in copies):
        raise InputError(f"The files of run {run_id} in {store.where(name)} have been cleaned up.")
    return None
