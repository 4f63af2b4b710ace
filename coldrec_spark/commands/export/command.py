"""Write an export: in this process where it is small and no rule has changed, and else on Spark."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.commands import published
from coldrec_spark.commands.export import formats
from coldrec_spark.commands.export.replacing import replacing
from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.engine.files import Files, plain
from coldrec_spark.kernels.vectors import lookup, single, taken
from coldrec_spark.log import log
from coldrec_spark.model.rules.availability import may_be_shown
from coldrec_spark.output import gates
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.moments import DAY
from coldrec_spark.stored import lineage
from coldrec_spark.stored.live_run import item_facts

MAX_ROWS = 1_000_000
REFUSAL = "Not exported: today's rules and `expires` leave too little."


def export(config: Config, request: ExportRequest, moment: int, accepted: Collection[str]) -> None:
    tables = published.plain_tables(config)
    if tables is None or not published.is_local(request.destination):
        return _on_spark(
            "only Spark can reach the output or the destination", config, request, moment, accepted
        )
    live = lineage.live_run(tables, config.job)
    table = lineage.live_table(tables, config.job, request.table)
    if table.count() > MAX_ROWS:
        return _on_spark(f"the table has over {MAX_ROWS:,} rows", config, request, moment, accepted)
    if live is None or live.rules is None or live.rules != published.fingerprint(config):
        return _on_spark(
            "the rules or their inputs may have changed since the run",
            config,
            request,
            moment,
            accepted,
        )
    if config.rules.pins and moment // DAY > live.as_of_moment // DAY:
        return _on_spark("a pin may have ended since the run", config, request, moment, accepted)
    with replacing(Files(None), request) as scratch:
        rows, facts = table.head(MAX_ROWS), item_facts(tables, config.job, live)
        found = lookup(rows["item_id"], single(facts["item_id"]))
        rows = rows.append_column("title", taken(facts["title"], found))
        kept = rows.filter(
            np.append(may_be_shown(facts, max(moment, live.as_of_moment)), True)[found]
        )
        before, after = (pc.count_distinct(one[request.key]).as_py() for one in (rows, kept))
        gates.enforce(
            gates.accepting([gates.check_lost(before, after, after, config.gates)], accepted),
            REFUSAL,
        )
        os.makedirs(plain(scratch))
        formats.write(
            _in_order(kept, request), Path(plain(scratch), f"part-00000.{request.kind}"), request
        )
        Path(plain(scratch), "_SUCCESS").touch()
    return None


def _in_order(rows: pa.Table, request: ExportRequest) -> pa.Table:
    """With the ranks closed up."""
    keys = pc.dictionary_encode(single(rows[request.key]))
    places = np.asarray(pc.rank(keys.dictionary))[np.asarray(keys.indices)].astype(np.int64) << 16
    shelves = places + (np.asarray(rows["shelf_rank"]) if "shelf_rank" in rows.column_names else 0)
    order = np.lexsort((np.asarray(rows["rank"]), shelves))
    number = np.cumsum(np.diff(shelves[order], prepend=-1) > 0)
    ranks = {"rank": np.arange(len(order)) - np.searchsorted(number, number) + 1}
    if "shelf_rank" in rows.column_names:
        ranks["shelf_rank"] = number - number[np.searchsorted(places[order], places[order])] + 1
    rows = rows.take(order).drop_columns(list(ranks))
    return pa.table(
        [*rows.columns, *(one.astype(np.int32) for one in ranks.values())],
        [*rows.column_names, *ranks],
    )


def _on_spark(
    why: str, config: Config, request: ExportRequest, moment: int, accepted: Collection[str]
) -> None:
    from coldrec_spark.commands.export import on_spark

    log.info("Spark writes this export, since %s.", why)
    on_spark.export(config, request, moment, accepted, REFUSAL)
