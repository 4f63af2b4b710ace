"""Choose the job, give each file its part in it, and say on what evidence."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from coldrec_spark.columns import loosely
from coldrec_spark.commands.init import values
from coldrec_spark.commands.init.draft import Draft
from coldrec_spark.commands.init.sampling import joined, sample_all
from coldrec_spark.commands.init.tables import InputTable, link, with_role
from coldrec_spark.commands.init.writing import write_cross_domain, write_items
from coldrec_spark.errors import ConfigError, InputError

JOBS = ("items", "personal", "cross_domain")
_HELD_OUT = re.compile(r"(?i)(?<![a-z])(valid(ation)?|test|truth)(?![a-z])")
_LOOKS_LIKE = {
    "catalog": "a table of items",
    "log": "a log",
    "coviews": "pairs of items",
    "side": "values that describe items",
    "users": "a table of users",
    "queries": "a list of ids",
}


def guess_config(paths: Sequence[Path], folder: Path, encoding: str, job: str | None) -> Draft:
    """A config whose paths start at `folder`. Without a `job`, the files choose it."""
    if job not in (None, *JOBS):
        raise ConfigError(f"--job is one of {', '.join(JOBS)}, not '{job}'.")
    samples, unused = sample_all(paths, encoding)
    draft, tables = Draft(folder, unused), [InputTable(sample) for sample in samples]
    for table in [t for t in tables if _HELD_OUT.search(t.sample.name) and t.role == "log"]:
        if any(other.role in ("log", "coviews") for other in tables if other is not table):
            tables.remove(table)
            unused[table.sample.name] = "its name suggests held-out rows, for `evaluation.truth`."
    catalog = _catalog(tables)
    tables = [_with_shared_user(table, tables, catalog) for table in tables]
    tables = _with_parts_joined(tables, catalog)
    if job != "cross_domain":
        for table in _about_users(with_role(tables, "log"), catalog):
            tables.remove(table)
            unused[table.sample.name] = (
                "its rows name a user and no item. It can be the `source` of a field in "
                "`user_fields`."
            )
    logs = with_role(tables, "log")
    if job == "cross_domain" or (not job and len(logs) > 1 and not _are_one_domain(logs, catalog)):
        write_cross_domain(draft, tables)
    elif catalog or logs:
        log = max(logs, key=lambda table: table.sample.rows, default=None)
        write_items(draft, tables, catalog, log, job)
    else:
        seen = [f"{t.sample.name} looks like {_LOOKS_LIKE[t.role]}." for t in tables]
        raise InputError(
            "No file is a catalog (an id column with one row for each item) or a log (a user and "
            "an item in each row)." + "".join(f"\n  {line}" for line in [*seen, *unused.values()])
        )
    draft.add("k", 30, "the length of each list")
    draft.note("popularity: 0.5  # from 0, for lists that differ most, to 1, for best sellers")
    for table in tables:
        if table not in draft.used:
            why = f"it looks like {_LOOKS_LIKE[table.role]}, which has no place in this config."
            unused.setdefault(table.sample.name, why)
    return draft


def _catalog(tables: Sequence[InputTable]) -> InputTable | None:
    """The table of items that a log names, or else the one with the most text."""

    def merit(table: InputTable) -> tuple[bool, bool, int]:
        kinds = [field["kind"] for field in table.fields([table.key]).values()]
        is_named = any(link(t, table) for t in tables if t.role == "log") or any(
            t.share_in(t.named("item_a")[0], table, str(table.key)) > 0.2
            for t in with_role(tables, "coviews")
        )
        return is_named and bool(kinds), table.has_header, kinds.count("text")

    return max(with_role(tables, "catalog"), key=merit, default=None)


def _with_shared_user(
    table: InputTable, tables: Sequence[InputTable], catalog: InputTable | None
) -> InputTable:
    """Where no name tells the user, it is the id that other files have and the catalog lacks."""
    if table.user or table is catalog or not table.has_header or not catalog:
        return table

    def ids_in(other: InputTable) -> set[str]:
        return {name for name in map(loosely, other.ids) if re.fullmatch(r"\w+id", name)}

    logs = [(log, found) for log in with_role(tables, "log") if (found := link(log, catalog))]
    if any(log.user for log, _ in logs):
        return table
    shared = {
        name
        for log, found in logs
        for name in ids_in(log) - ids_in(catalog) - {loosely(found.column)}
        if any(name in ids_in(other) for other in tables if other is not log)
    }
    own = [name for name in table.ids if loosely(name) in shared]
    return InputTable(table.sample, own[0]) if own and len(shared) == 1 else table


def _about_users(logs: Sequence[InputTable], catalog: InputTable | None) -> list[InputTable]:
    """Tables such as the lines of CVs, which look like logs beside a log that has items."""
    with_items = [log for log in logs if log.named("item_id") or (catalog and link(log, catalog))]
    others = [log for log in logs if log not in with_items and log.user and log.has_header]
    described = [log for log in others if not log.rating and log.fields([log.user])]
    return described if with_items and catalog else []


def _are_one_domain(logs: Sequence[InputTable], catalog: InputTable | None) -> bool:
    """Domains have items of their own. Whole numbers overlap anyway, and so prove nothing."""
    first = logs[0]
    is_named_alike = len({log.sample.name[:3] for log in logs}) == 1
    if not all(log.ids for log in logs) or (first.rating and not is_named_alike):
        return False
    if not values.mostly(first.filled[first.ids[0]], re.compile(r"\d{1,6}").fullmatch):
        return all(log.share_in(log.ids[0], first, first.ids[0]) > 0.3 for log in logs[1:])
    links = [link(log, catalog) if catalog else None for log in logs]
    return all(found and found.share > 0.9 for found in links) and not any(
        log.rating for log in logs
    )


def _with_parts_joined(tables: list[InputTable], catalog: InputTable | None) -> list[InputTable]:
    logs = with_role(tables, "log")
    is_alike = len({(*log.sample.columns, log.sample.paths[0].suffix) for log in logs}) == 1
    if len(logs) > 1 and is_alike and _are_one_domain(logs, catalog):
        return [t for t in tables if t not in logs] + [
            InputTable(joined([log.sample for log in logs]))
        ]
    return tables
