"""Write an export: in this process where it is small and no rule has changed, and else on Spark."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark import columns
from coldrec_spark.commands import published
from coldrec_spark.commands.export import formats
from coldrec_spark.commands.export.replacing import replacing
from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.engine.files import Files, plain
from coldrec_spark.kernels.arrays import lookup, single, taken
from coldrec_spark.log import log
from coldrec_spark.model.rules.outgoing import (
    JUDGED_FACTS,
    OWN_PLACE,
    RulesInForce,
    by_person,
    may_go_out,
)
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.output import gates
from coldrec_spark.settings.config import Config
from coldrec_spark.stored import lineage
from coldrec_spark.stored.live_run import item_facts
from coldrec_spark.stored.plain_tables import PlainTables

MAX_ROWS = 1_000_000
REFUSAL = "Not exported: today's rules and their inputs look wrong, or leave too little."


def export(config: Config, request: ExportRequest, moment: int, accepted: Collection[str]) -> None:
    tables = published.plain_tables(config)
    if why := _why_spark(config, tables, request, moment):
        from coldrec_spark.commands.export import on_spark

        log.info("Spark writes this export, since %s.", why)
        on_spark.export(config, request, moment, accepted, REFUSAL)
        return
    assert tables
    with replacing(Files(None), request) as scratch:
        rows = lineage.live_table(tables, config.job, request.table).head(MAX_ROWS)
        rows = by_person(rows) if request.is_by_person else rows
        kept = _allowed(config, tables, request, rows, moment)
        before, after = (pc.count_distinct(table[request.key]).as_py() for table in (rows, kept))
        lost = gates.check_lost(before, after, after, config.gates)
        gates.enforce(gates.accepting([lost], accepted), REFUSAL)
        os.makedirs(plain(scratch))
        formats.write(kept, Path(plain(scratch), f"part-00000.{request.kind}"), request)
        Path(plain(scratch), "_SUCCESS").touch()


def _why_spark(
    config: Config, tables: PlainTables | None, request: ExportRequest, moment: int
) -> str | None:
    """None if the run's own facts are still today's, so that no input needs to be read."""
    if tables is None or not published.is_local(request.destination):
        return "only Spark can reach the output or the destination"
    if lineage.live_table(tables, config.job, request.table).count() > MAX_ROWS:
        return f"the table has over {MAX_ROWS:,} rows"
    live = lineage.live_run(tables, config.job)
    if live is None or live.rules is None or live.rules != published.fingerprint(config):
        return "the rules or their inputs may have changed since the run"
    if lineage.as_of_run(tables, columns.SNAPSHOTS[config.job], live) is None:
        return "the run has no snapshot to tell which items have expired"
    if config.rules.pins and (live.pins_until is None or moment > live.pins_until):
        return "a pin may have ended since the run"
    return None


def _allowed(
    config: Config, tables: PlainTables, request: ExportRequest, rows: pa.Table, moment: int
) -> pa.Table:
    """The rows that may go out, with titles. The run has applied these very rules to each pair."""
    live = lineage.live_run(tables, config.job)
    assert live
    facts = item_facts(tables, config.job, live)
    found = lookup(rows["item_id"], single(facts["item_id"]))
    for name in ("title", *JUDGED_FACTS):
        rows = rows.append_column(name, taken(facts[name], found))
    rows = rows.append_column("wanted", pa.nulls(rows.num_rows, pa.string()))
    for name in OWN_PLACE:
        rows = rows.append_column(name, pa.nulls(rows.num_rows, pa.float64()))
    rows = rows.append_column("is_struck", pa.repeat(False, rows.num_rows))
    pinned = rows.filter(pc.equal(rows["origin"], columns.PINNED))
    in_force = RulesInForce(config.rules, Pins.behind(pinned, request.key, live.pins_until))
    return may_go_out(rows, request.judged_as, in_force, max(moment, live.as_of_moment))
