"""Remove users from an output, history included."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import ColdrecError
from coldrec_spark.core.snapshot import OF_USERS
from coldrec_spark.core.stamps import FORMAT_VERSION, Stamp
from coldrec_spark.engine.properties import meanwhile
from coldrec_spark.tables import lineage, publishing
from coldrec_spark.tables.store import Store

_INPUTS_WITH_USERS = r"^(events|users|predict|domains\.|user_fields\.|rules\.exclusions)"
# The profile of a term that one user holds is that user's history. The next run counts them anew.
_PROFILES = columns.SNAPSHOTS["personal"]
_BETWEEN_CELLS = r"""[\s"']*(?:[,;|\t{}:]|^|$)[\s"']*"""


def erase(store: Store, user_ids: list[str]) -> dict[str, int]:
    """Returns the rows removed from each table."""
    names = (*columns.WITH_USER_IDS, columns.REJECTED_ROWS, _PROFILES)
    tables = {name: frame for name in names if (frame := store.find(name)) is not None}
    removed = {}
    with meanwhile(store.spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"):
        for name in tables:
            _check_vacuum(store, name)
        for name, frame in tables.items():
            is_rejected = name == columns.REJECTED_ROWS
            theirs = _in_row(frame, user_ids) if is_rejected else F.col("user_id").isin(user_ids)
            theirs = F.col("part").startswith(OF_USERS) if name == _PROFILES else theirs
            removed[name] = frame.where(theirs).count()
            stamp = (not is_rejected and lineage.stamp_at(store, name, None)) or Stamp("", "")
            stamp = replace(stamp, action="erase", format_version=FORMAT_VERSION)
            rest = frame.where(~theirs)
            if name == columns.ITEM_AUDIENCES:
                place = F.row_number().over(Window.partitionBy("item_id").orderBy("rank"))
                rest = rest.withColumn("rank", place)
            # DELETE would write the ids into the log, as its predicate.
            store.overwrite(name, rest, publishing.with_next_ticket(stamp, stamp))
            store.sql(name, f"VACUUM {store.sql_name(name)} RETAIN 0 HOURS")
    return removed


def _in_row(rejected: DataFrame, user_ids: list[str]) -> Column:
    """A bad row is a user's if its user is known, and else if one of its cells is their id."""

    def is_a_cell(user: Column) -> Column:
        literal = F.concat(F.lit(r"\Q"), F.replace(user, F.lit(r"\E"), F.lit(r"\E\\E\Q")))
        pattern = F.concat(F.lit(_BETWEEN_CELLS), literal, F.lit(rf"\E{_BETWEEN_CELLS}"))
        return F.regexp_like("row", pattern)

    in_cell = F.col("input").rlike(_INPUTS_WITH_USERS) & F.exists(F.lit(user_ids), is_a_cell)
    known = [F.col("user_id").isin(user_ids)] if "user_id" in rejected.columns else []
    return F.coalesce(*known, in_cell, F.lit(False))


def _check_vacuum(store: Store, table: str) -> None:
    try:
        store.spark.sql(f"VACUUM {store.sql_name(table)} RETAIN 0 HOURS DRY RUN")
    except Exception as error:
        raise ColdrecError(
            f"Nothing was erased: the old files of {store.where(table)} cannot be deleted from "
            f"here, as on tables that a catalog manages.\n  {str(error).splitlines()[0]}"
        ) from error
