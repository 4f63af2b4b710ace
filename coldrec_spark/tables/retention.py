"""Keep an output's size level: delete what is beyond the retention, and merge small files."""

from __future__ import annotations

import time

from coldrec_spark.core import columns
from coldrec_spark.core.settings import DAY
from coldrec_spark.tables.store import Store

CLEAN_EVERY_DAYS = 7


def clean(store: Store, job: str) -> None:
    """`runs` goes last, since its history says when the output was last cleaned."""
    for name in (*columns.REPLACED[job], *columns.ADDED_TO):
        if store.find(name) is not None:
            if name in columns.ADDED_TO:
                store.sql(name, f"OPTIMIZE {store.sql_name(name)}")
            store.renew(name)
            store.sql(name, f"VACUUM {store.sql_name(name)}")


def is_due(store: Store) -> bool:
    """Listing a table's files is slow, so runs clean once a week."""
    commits = store.history(columns.RUNS)
    cleaned = [one for one in commits if one.operation == "SET TBLPROPERTIES"]
    if not cleaned and commits[-1].version > 0:
        return True
    return time.time() - (cleaned or commits[::-1])[0].time >= CLEAN_EVERY_DAYS * DAY
