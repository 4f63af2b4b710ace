"""A run as its snapshot holds it. Nothing here needs Spark."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.vectors import lookup, single, taken
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.stored import lineage, parts
from coldrec_spark.stored.parts import Snapshot
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.tables import Rows, Table, Tables
from coldrec_spark.stored.upgrade import upgrade, with_item_rows

_FIT_AGAIN = "Run the job once more with mode: fit, and the Scorer can load it."


def job_and_stamp(tables: Tables[Table], job: str | None) -> tuple[str, Stamp]:
    found = {
        name: stamp
        for name in ([job] if job else columns.LISTS)
        if (stamp := lineage.live_run(tables, name))
    }
    if not found:
        raise InputError(
            f"No run has published lists in {tables.where('')}: give a config's `output`."
        )
    if len(found) > 1:
        raise InputError(f"{tables.where('')} holds the jobs {list(found)}: choose one with job=.")
    return next(iter(found.items()))


def item_facts(tables: Tables[Table], job: str, live: Stamp | None) -> pa.Table:
    """Of every item of the run's catalog."""
    table = lineage.as_of_run(tables, columns.SNAPSHOTS[job], live)
    return _facts(with_item_rows(table)) if table else plain_facts(pa.array([], pa.string()))


def _facts(rows: Rows) -> pa.Table:
    def part(name: str) -> pa.Table:
        found = rows.matching("part", [name], ["id", "item"])
        return plain_facts(
            single(found["id"]), **dict(zip(parts.FACTS, found["item"].flatten(), strict=True))
        )

    return (
        _overruled(part(parts.ITEM), current)
        if (current := part(parts.CURRENT)).num_rows
        else part(parts.ITEM)
    )


def _overruled(facts: pa.Table, current: pa.Table) -> pa.Table:
    """An item that is not among the current ones has left the catalog."""
    found = taken(current, lookup(facts["item_id"], single(current["item_id"])))
    for name in ("expires", "allowed", "barred"):
        facts = facts.set_column(facts.schema.get_field_index(name), name, found[name])
    return facts


@dataclass(frozen=True, eq=False)
class LiveRun:
    job: str
    stamp: Stamp
    snapshot: Snapshot
    blocks: list[CandidateBlock]
    """One, or none."""
    _rows: Rows

    @staticmethod
    def of(tables: Tables[Table], job: str, stamp: Stamp) -> LiveRun:
        table = lineage.as_of_run(tables, columns.SNAPSHOTS[job], stamp)
        if table is None or (table.stamp and table.stamp.run_id != stamp.run_id):
            raise InputError(f"The live run, {stamp.run_id}, has no snapshot. {_FIT_AGAIN}")
        model = lineage.model_of(tables, job, str(stamp.model_run_id))
        rows = upgrade(model, str(stamp.model_run_id), table)
        (snapshot,), blocks = parts.values_in(
            [rows, *filter(None, [model])], parts.HEADER, parts.BLOCK
        )
        blocks = [CandidateBlock.merged(blocks)] if blocks else []
        if stamp.action == "rollback":
            blocks = [one.with_facts(_overruled(one.facts, _facts(rows))) for one in blocks]
        return LiveRun(job, stamp, snapshot, blocks, rows)

    @cached_property
    def facts(self) -> pa.Table:
        """Of the whole catalog, which only added items need."""
        return _facts(self._rows).combine_chunks()

    @cached_property
    def listed(self) -> dict[str, frozenset[str]]:
        """The ids in each of the rules' tables that was given."""
        found = {
            part: self._rows.matching("part", [part], ["id"])[0].to_pylist()
            for part in (parts.BLOCKED, parts.ELIGIBLE)
        }
        return {part: frozenset(ids) for part, ids in found.items() if ids}

    def remembered(self) -> list[pa.Table]:
        """By `item_id`: what an item has from other inputs, and cannot bring in its own row."""
        return parts.streams_in(self._rows, parts.QUERIES, parts.EXCLUDED)
