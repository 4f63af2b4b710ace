"""Remove users from an output, history included."""

from __future__ import annotations

import glob
from dataclasses import replace
from itertools import pairwise

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.files import Files
from coldrec_spark.engine.frames import together
from coldrec_spark.engine.properties import with_property
from coldrec_spark.errors import ColdrecError
from coldrec_spark.log import log
from coldrec_spark.output import archive
from coldrec_spark.output.store import Store
from coldrec_spark.stored import lineage
from coldrec_spark.stored.stamps import Stamp

_INPUTS_WITH_USERS = r"^(events|users|predict|domains\.|user_fields\.|rules\.(exclusions|pins))"
_BETWEEN_CELLS = r"""[\s"']*(?:[,;|\t{}:]|^|$)[\s"']*"""


def erase(store: Store, user_ids: list[str]) -> dict[str, int]:
    """Returns the rows removed from each table's files, old and live.

    With none, nothing has changed.
    """
    names = (columns.ARCHIVE, *columns.WITH_USER_IDS, columns.REJECTED_ROWS)
    found = {name: _in_files(store, name, user_ids) for name in names if store.find(name)}
    if not (removed := {name: sum(rows.values()) for name, rows in found.items() if rows}):
        return {}
    if unknown := {*user_ids}.difference(*found.values()):
        log.warning("No list was found for these ids: %s", ", ".join(sorted(unknown)))
    with with_property(
        store.spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"
    ):
        for name in removed:
            _check_vacuum(store, name)
        for name in removed:
            table, stamp = store.find(name), Stamp("", "", action="erase")
            assert table
            latest, rows = table.stamp, table.frame
            if name in columns.WITH_USER_IDS:
                job = next(job for job, own in columns.REPLACED.items() if name in own)
                live = lineage.as_of_run(store, name, lineage.live_run(store, job))
                own = (live and live.stamp) or lineage.live_run(store, job) or stamp
                # A rollback's copy stays one, so that the run's own copy is still preferred to it.
                action = (
                    "rollback"
                    if own.action == "rollback" and name == columns.LISTS[job]
                    else "erase"
                )
                stamp = replace(own, action=action, published=own.published or own.ticket)  # type: ignore[arg-type]
                rows = live.frame if live else rows.limit(0)
                _archive(store, name, user_ids, own)
            # DELETE would write the ids into the log, as its predicate.
            store.overwrite(name, _without(name, rows, user_ids), stamp.after(latest))
            store.sql(name, "VACUUM", "RETAIN 0 HOURS")
    return removed


def _archive(store: Store, name: str, user_ids: list[str], live: Stamp) -> None:
    every, frames, done = archive.publications(store, name), [], {live.published or live.ticket}
    for later, one in pairwise(every):
        if one.ticket not in done and not one.is_archived and (rows := one.rows()) is not None:
            frames.append(
                archive.archived(name, one.stamp, _without(name, rows, user_ids), later.ticket)
            )
        done.add(one.ticket)
    if frames:
        store.append(columns.ARCHIVE, together(*frames))


def _without(name: str, rows: DataFrame, user_ids: list[str]) -> DataFrame:
    rest = rows.where(~_is_theirs(name, user_ids))
    if name == columns.ITEM_AUDIENCES:
        return rest.withColumn(
            "rank", F.row_number().over(Window.partitionBy("item_id").orderBy("rank"))
        )
    return rest


def _in_files(store: Store, name: str, user_ids: list[str]) -> dict[str, int]:
    """The rows of each user. Every file counts, also one that no version lists any more."""
    reader = store.spark.read.schema("user_id string, input string, row string").option(
        "ignoreCorruptFiles", "true"
    )
    paths = [
        one.path
        for one in Files(store.spark).children(store.folder(name))
        if one.name.endswith(".parquet")
    ]
    # Delta would refuse to let its files be read as plain Parquet.
    with with_property(store.spark, "spark.databricks.delta.formatCheck.enabled", "false"):
        if not paths:
            return {}
        theirs = reader.parquet(*map(glob.escape, paths)).where(_is_theirs(name, user_ids))
        return {row[0]: row[1] for row in theirs.groupBy("user_id").count().collect()}


def _is_theirs(name: str, user_ids: list[str]) -> Column:
    """A bad row is a user's if one of its cells is their id."""
    if name != columns.REJECTED_ROWS:
        return F.col("user_id").isin(user_ids)

    def is_a_cell(user: Column) -> Column:
        literal = F.concat(F.lit(r"\Q"), F.replace(user, F.lit(r"\E"), F.lit(r"\E\\E\Q")))
        return F.regexp_like(
            "row", F.concat(F.lit(_BETWEEN_CELLS), literal, F.lit(rf"\E{_BETWEEN_CELLS}"))
        )

    return F.coalesce(
        F.col("input").rlike(_INPUTS_WITH_USERS) & F.exists(F.lit(user_ids), is_a_cell),
        F.lit(False),
    )


def _check_vacuum(store: Store, name: str) -> None:
    try:
        store.spark.sql(f"VACUUM {store.sql_name(name)} RETAIN 0 HOURS DRY RUN")
    except Exception as error:
        raise ColdrecError(
            f"Nothing was erased: the old files of {store.where(name)} cannot be deleted from "
            f"here, as on tables that a catalog manages.\n  {str(error).splitlines()[0]}"
        ) from error
