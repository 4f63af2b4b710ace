"""Remove users from an output, history included."""

from __future__ import annotations

import glob
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.files import File, Files, plain
from coldrec_spark.engine.frames import together
from coldrec_spark.engine.messages import without_error_classes
from coldrec_spark.engine.properties import with_property
from coldrec_spark.errors import ColdrecError, InputError
from coldrec_spark.log import log
from coldrec_spark.output import archive
from coldrec_spark.output.store import Store
from coldrec_spark.output.table_files import TableFiles
from coldrec_spark.stored import lineage
from coldrec_spark.stored.stamps import Stamp

_INPUTS_WITH_USERS = r"^(events|users|predict|domains\.|user_fields\.|rules\.(exclusions|pins))"
_BETWEEN_CELLS = r"""[\s"']*(?:[,;|\t{}:]|^|$)[\s"']*"""


class Erased(NamedTuple):
    rows: dict[str, int]
    """By table: the rows removed from its files, old and live."""
    broken_files: list[str]
    """The files that were deleted unsearched, since they were cut short."""


def erase(store: Store, user_ids: list[str], catalog_is_a_log: bool = False) -> Erased:
    """Remove these users. If the result is empty, nothing has changed."""
    names = (columns.ARCHIVE, *columns.WITH_USER_IDS, columns.REJECTED_ROWS)
    files = {name: TableFiles.of(store, name) for name in names if _is_ours(store, name)}
    is_theirs = {name: F.col("user_id").isin(user_ids) for name in files}
    is_theirs[columns.REJECTED_ROWS] = _is_their_bad_row(user_ids, catalog_is_a_log)
    found = {name: _search(store, name, own.whole, is_theirs[name]) for name, own in files.items()}
    removed = {name: sum(rows.values()) for name, rows in found.items() if rows}
    if removed and (unknown := {*user_ids}.difference(*found.values())):
        log.warning("No list was found for these ids: %s", ", ".join(sorted(unknown)))
    broken = [file.path for own in files.values() for file in own.cut_short]
    with with_property(
        store.spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"
    ):
        for name in removed:
            _check_vacuum(store, name)
        for path in broken:
            Files(store.spark).delete(path)
        for name in removed:
            _rewrite(store, name, is_theirs[name])
            store.sql(name, "VACUUM", "RETAIN 0 HOURS")
            # VACUUM passes over hidden folders, and over files whose time lies ahead of its clock.
            left = {*TableFiles.of(store, name).whole} & {*files[name].whole}
            for file in left:
                Files(store.spark).delete(file.path)
    return Erased(removed, [plain(path) for path in broken])


def _is_ours(store: Store, name: str) -> bool:
    table = store.find(name)
    return table is not None and columns.IDENTIFYING[name] <= {*table.names}


def _rewrite(store: Store, name: str, is_theirs: Column) -> None:
    """Replace all of a table's files. DELETE would write the ids into the log, as its predicate."""
    table, stamp = store.find(name), Stamp("", "", action="erase")
    assert table
    rows = table.frame
    if name in columns.WITH_USER_IDS:
        job = next(job for job, own in columns.REPLACED.items() if name in own)
        live = lineage.as_of_run(store, name, lineage.live_run(store, job))
        own = (live and live.stamp) or lineage.live_run(store, job) or stamp
        stamp = replace(own, published=own.published or own.ticket)
        # A rollback's copy stays one, so that the run's own copy is still preferred to it.
        if own.action != "rollback" or name != columns.LISTS[job]:
            stamp = replace(stamp, action="erase")
        rows = live.frame if live else rows.limit(0)
        _archive(store, name, is_theirs, own)
    store.overwrite(name, _without(name, rows, is_theirs), stamp.after(table.stamp))


def _archive(store: Store, name: str, is_theirs: Column, live: Stamp) -> None:
    """Keep the other users' rows of earlier runs, whose files are about to be deleted."""
    frames, done = [], {live.published or live.ticket}
    for later, earlier in pairwise(archive.publications(store, name)):
        is_due = earlier.ticket not in done and not earlier.is_archived
        if is_due and (rows := earlier.rows()) is not None:
            rest = _without(name, rows, is_theirs)
            frames.append(archive.archived(name, earlier.stamp, rest, later.ticket))
        done.add(earlier.ticket)
    if frames:
        store.append(columns.ARCHIVE, together(*frames))


def _without(name: str, rows: DataFrame, is_theirs: Column) -> DataFrame:
    if "user_id" not in rows.columns:  # earlier releases kept none with a bad row
        rows = rows.withColumn("user_id", F.lit(None).cast("string"))
    rest = rows.where(~is_theirs)
    if name == columns.ITEM_AUDIENCES:
        return rest.withColumn(
            "rank", F.row_number().over(Window.partitionBy("item_id").orderBy("rank"))
        )
    return rest


def _search(store: Store, name: str, files: list[File], is_theirs: Column) -> dict[str, int]:
    """The number of each user's rows in these files. One that cannot be read is an error."""
    if not files:
        return {}
    needed = "row" if name == columns.REJECTED_ROWS else "user_id"
    for file, found in zip(files, Files(store.spark).parquet_columns(files), strict=True):
        if needed not in dict(found):
            raise InputError(
                f"Nothing was erased: {plain(file.path)} has no column '{needed}', so it cannot "
                "be searched. Has the table been partitioned, or its columns mapped?"
            )
    reader = store.spark.read.schema("user_id string, input string, row string")
    reader = reader.option("ignoreCorruptFiles", "false")
    # Delta would refuse to let its files be read as plain Parquet.
    with with_property(store.spark, "spark.databricks.delta.formatCheck.enabled", "false"):
        theirs = reader.parquet(*(glob.escape(file.path) for file in files)).where(is_theirs)
        return {row[0]: row[1] for row in theirs.groupBy("user_id").count().collect()}


def _is_their_bad_row(user_ids: list[str], catalog_is_a_log: bool) -> Column:
    """Where a bad row's user could not be told, it is theirs if any of its cells is their id."""

    def is_a_cell(user: Column) -> Column:
        literal = F.concat(F.lit(r"\Q"), F.replace(user, F.lit(r"\E"), F.lit(r"\E\\E\Q")))
        return F.regexp_like(
            "row", F.concat(F.lit(_BETWEEN_CELLS), literal, F.lit(rf"\E{_BETWEEN_CELLS}"))
        )

    has_users = F.col("input").rlike(_INPUTS_WITH_USERS)
    if catalog_is_a_log:
        has_users |= F.col("input") == "catalog"
    names_them = has_users & F.exists(F.lit(user_ids), is_a_cell)
    return F.coalesce(F.col("user_id").isin(user_ids), names_them, F.lit(False))


def _check_vacuum(store: Store, name: str) -> None:
    try:
        store.spark.sql(f"VACUUM {store.sql_name(name)} RETAIN 0 HOURS DRY RUN")
    except Exception as error:
        raise ColdrecError(
            f"Nothing was erased: the old files of {store.where(name)} cannot be deleted from "
            f"here, as on tables that a catalog manages.\n  {without_error_classes(error)}"
        ) from error
