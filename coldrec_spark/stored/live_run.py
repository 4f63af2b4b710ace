"""A run as its snapshot holds it. Nothing here needs Spark."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import Index, lookup, single, taken
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.model.rules.products import Products
from coldrec_spark.stored import lineage, parts
from coldrec_spark.stored.amendment import Amendment
from coldrec_spark.stored.parts import Snapshot
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.tables import Rows, Table, Tables
from coldrec_spark.stored.upgrade.format_2 import with_item_rows
from coldrec_spark.stored.upgrade.rows import upgrade
from coldrec_spark.stored.user_rules import COLUMNS, UserRules

_AVAILABILITY = ("published", "expires", "allowed", "barred")
_EVERY_ROW = 2**31 - 1
_FIT_AGAIN = "Run the job once more with mode: fit, and the Scorer can load it."


@dataclass(frozen=True, eq=False)
class LiveRun:
    """All that a Scorer needs of a run. It is all in memory, and refers to no table."""

    job: str
    stamp: Stamp
    snapshot: Snapshot
    blocks: list[CandidateBlock]
    """The candidates as one block, or as none."""
    facts: pa.Table
    """Those of the whole catalog, by which added items are judged."""
    rule_ids: Mapping[str, pa.Array] = field(default_factory=dict)
    """The ids of `parts.BLOCKED` and `parts.ELIGIBLE`, where those tables were given."""
    item_rows: Sequence[pa.Table] = ()
    """By `item_id`: what an item has from other inputs, and cannot bring in its own row."""
    earlier_products: Products | None = None
    """Those that the model was fitted on, if a rollback has brought others."""
    user_rules: UserRules | None = None

    @staticmethod
    def of(tables: Tables[Table], job: str, stamp: Stamp) -> LiveRun:
        """The run with this stamp. If a rollback restored it, it is under that day's rules."""
        table = lineage.as_of_run(tables, columns.SNAPSHOTS[job], stamp)
        if table is None or (table.stamp and table.stamp.run_id != stamp.run_id):
            raise InputError(f"The live run, {stamp.run_id}, has no snapshot. {_FIT_AGAIN}")
        model = lineage.model_of(tables, job, str(stamp.model_run_id))
        rows = upgrade(model, str(stamp.model_run_id), table)
        sources = [rows, model] if model else [rows]
        (snapshot,), blocks = parts.values_in(sources, parts.HEADER, parts.BLOCK)
        blocks = [CandidateBlock.merged(blocks)] if blocks else []
        own, earlier_products = _facts(rows), None
        facts = _as_of_rollback(own, table)
        if not facts["variant_of"].equals(own["variant_of"]):
            earlier_products = Products(own)
        if stamp.action == "rollback":
            current = [facts.select(["item_id", *_AVAILABILITY])]
            if amendment := _amendment(table):
                snapshot = amendment.applied_to(snapshot)
                current += parts.streams_in(table, parts.CURRENT_VALUES)
            for values in current:
                blocks = [replace(block, facts=_overruled(block.facts, values)) for block in blocks]
        rule_ids = {
            part: ids
            for part in (parts.BLOCKED, parts.ELIGIBLE)
            if len(ids := single(rows.matching("part", [part], ["id"])[0]))
        }
        item_rows = parts.streams_in(rows, parts.QUERIES, parts.EXCLUDED)
        return LiveRun(job, stamp, snapshot, blocks, facts, rule_ids, item_rows, earlier_products)

    @cached_property
    def listed(self) -> dict[str, frozenset[str]]:
        """`rule_ids` as sets, which only added items need."""
        return {part: frozenset(ids.to_pylist()) for part, ids in self.rule_ids.items()}

    @cached_property
    def index(self) -> Index:
        """The index of the `facts` by item."""
        return Index(single(self.facts["item_id"]))

    def remembered(self) -> list[pa.Table]:
        return list(self.item_rows)


def read_live(tables: Tables[Table], job: str | None, known: Stamp | None = None) -> LiveRun | None:
    """The live run, or None if it is the `known` one. Without a `job`, the output must hold one."""
    jobs = [job] if job else list(columns.LISTS)
    found = {name: stamp for name in jobs if (stamp := lineage.live_run(tables, name))}
    if not found:
        raise InputError(
            f"No run has published lists in {tables.where('')}: give a config's `output`."
        )
    if len(found) > 1:
        raise InputError(f"{tables.where('')} holds the jobs {list(found)}: choose one with job=.")
    ((job, stamp),) = found.items()
    return None if stamp == known else LiveRun.of(tables, job, stamp)


def with_user_rules(tables: Tables[Table], run: LiveRun) -> LiveRun:
    """Bound: the rules' tables, which a Scorer must hold in memory."""
    name = columns.USER_RULES.get(run.job)
    table = lineage.as_of_run(tables, name, run.stamp) if name else None
    if table is None or not columns.IDENTIFYING[str(name)] <= {*table.names}:
        return run
    rows = table.head(_EVERY_ROW, COLUMNS).combine_chunks()
    return replace(run, user_rules=UserRules(rows)) if rows.num_rows else run


def item_facts(tables: Tables[Table], job: str, live: Stamp | None) -> pa.Table:
    """The facts of every item of the run's catalog."""
    table = lineage.as_of_run(tables, columns.SNAPSHOTS[job], live)
    if table is None:
        return plain_facts(pa.array([], pa.string()))
    return _as_of_rollback(_facts(with_item_rows(table)), table)


def _facts(rows: Rows) -> pa.Table:
    def part(name: str) -> pa.Table:
        found = rows.matching("part", [name], ["id", "item"])
        return plain_facts(
            single(found["id"]), **dict(zip(parts.FACTS, found["item"].flatten(), strict=True))
        )

    facts, current = part(parts.ITEM), part(parts.CURRENT)
    if current.num_rows:
        facts = _overruled(facts, current.select(["item_id", *_AVAILABILITY]))
    return _with_values(facts, rows, parts.VALUES)


def _as_of_rollback(facts: pa.Table, rows: Rows) -> pa.Table:
    return _with_values(facts, rows, parts.CURRENT_VALUES).combine_chunks()


def _with_values(facts: pa.Table, rows: Rows, part: str) -> pa.Table:
    for values in parts.streams_in(rows, part) if "data" in rows.names else ():
        facts = _overruled(facts, values)
    return facts


def _overruled(facts: pa.Table, current: pa.Table) -> pa.Table:
    """The facts with the columns of `current`, which are null for an item that it lacks."""
    found = taken(current, lookup(facts["item_id"], single(current["item_id"])))
    for name in current.column_names:
        if name != "item_id":
            facts = facts.set_column(facts.schema.get_field_index(name), name, found[name])
    return facts


def _amendment(table: Rows) -> Amendment | None:
    """None where the rollback was made by a release that stored none."""
    (found,) = parts.values_in([table], parts.CURRENT_RULES) if "data" in table.names else ([],)
    return found[0] if found else None
