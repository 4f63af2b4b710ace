"""Keep an output's size level: delete what is beyond the retention, and merge small files."""

from __future__ import annotations

import time
from functools import partial

from coldrec_spark import columns
from coldrec_spark.engine.threads import side_by_side
from coldrec_spark.output import archive
from coldrec_spark.output.store import Store
from coldrec_spark.settings.moments import DAY
from coldrec_spark.stored import lineage

WEEK = 7 * DAY


def clean(store: Store, job: str) -> None:
    """A table that is ahead of the live run is left, since that run's files count as old there."""
    live = lineage.live_run(store, job)

    def clean_table(name: str) -> None:
        table = store.find(name)
        is_ours = table and columns.IDENTIFYING[name] <= {*table.names}
        if table and is_ours and not lineage.is_ahead(name, table.stamp, live):
            if name == columns.ARCHIVE:
                archive.drop_expired(store, store.retention_days)
            elif name in columns.ADDED_TO:
                store.sql(name, "OPTIMIZE")
            store.renew(name)
            store.sql(name, "VACUUM")

    names = (*columns.REPLACED[job], *columns.ADDED_TO)
    side_by_side(store.spark, {name: partial(clean_table, name) for name in names})


def is_due(store: Store, job: str) -> bool:
    """Listing a table's files is slow, so each job's first run of a week cleans."""
    name = columns.LISTS[job]
    if store.find(name) is None:
        return False
    return week_of(store.last_commit(name)[1]) < week_of(time.time())


def week_of(moment: float) -> float:
    return moment // WEEK
