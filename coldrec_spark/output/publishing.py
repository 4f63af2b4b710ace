"""Commit a run's tables. The commit of the lists comes last, and makes the run live."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame

from coldrec_spark import columns
from coldrec_spark.engine.messages import without_error_classes
from coldrec_spark.engine.threads import side_by_side
from coldrec_spark.errors import ConfigError, GateError
from coldrec_spark.log import log
from coldrec_spark.output import gates
from coldrec_spark.output.store import Store
from coldrec_spark.progress import stage
from coldrec_spark.stored import lineage
from coldrec_spark.stored.stamps import Stamp

# An earlier run's would go on being mailed or shown, whatever today's rules say.
_EMPTIED = (columns.ITEM_AUDIENCES, columns.PERSONAL_SHELVES, *columns.USER_RULES.values())


@stage("publishing")
def publish(
    store: Store, job: str, tables: Mapping[str, DataFrame], stamp: Stamp, allow_backfill: bool
) -> dict[str, int]:
    """Returns the version of each table that it wrote. The frames have no `run_id` yet."""
    live, lists = lineage.live_run(store, job), columns.LISTS[job]
    if (
        not allow_backfill
        and (check := gates.check_backfill(live, stamp.as_of_moment)).outcome == "refused"
    ):
        raise GateError(check.message)
    found = {name: store.find(name) for name in columns.REPLACED[job] if name not in tables}
    others = {
        name: table
        for name, table in found.items()
        if table and columns.IDENTIFYING[name] <= {*table.names}
    }
    tables = {
        **tables,
        **{name: table.frame.limit(0) for name, table in others.items() if name in _EMPTIED},
    }
    stamp = replace(stamp, published=None).after(live)

    def commit(name: str) -> int:
        own = (
            replace(stamp, run_id=str(stamp.model_run_id)) if name == columns.MODELS[job] else stamp
        )
        return store.overwrite(name, tables[name], own)

    try:
        for name in others.keys() - tables.keys():
            put_back(store, name, live, stamp.ticket)
        versions = side_by_side(
            store.spark, {name: partial(commit, name) for name in sorted({*tables} - {lists})}
        )
        return versions | {lists: commit(lists)}
    except Exception:
        for name in sorted({*tables} - {lists}):
            try:
                put_back(store, name, lineage.live_run(store, job), stamp.ticket + 1)
            except Exception as error:  # readers go by the live run
                log.warning("%s could not be put back, so the next run will do it.", name)
                log.debug("%s", without_error_classes(error))
        raise


def put_back(store: Store, name: str, live: Stamp | None, ticket: int) -> None:
    """Undo what a run that never became live did to a table.

    A later ticket is a rival's, and stays.
    """
    latest = store.find(name)
    if (
        latest
        and latest.stamp
        and latest.stamp.ticket < ticket
        and lineage.is_ahead(name, latest.stamp, live)
    ):
        before = lineage.as_of_run(store, name, live)
        stamp = (before and before.stamp) or Stamp("", "")
        stamp = replace(
            stamp, action="restore", ticket=ticket, published=stamp.published or stamp.ticket
        )
        store.overwrite(name, before.frame if before else latest.frame.limit(0), stamp)


def save_model(store: Store, job: str, model: DataFrame, stamp: Stamp) -> None:
    store.output.check_folder()
    if store.find(columns.LISTS[job]):
        raise ConfigError(
            f"{store.output.path} is a run's output, and its live lists need their own model: "
            "save to another folder, and name that in `model`."
        )
    store.overwrite(columns.MODELS[job], model, replace(stamp, action="save").after())
