"""`coldrec explain`: one list, published or imagined, with titles beside its ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark import columns
from coldrec_spark.commands import published
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels.arrays import lookup, taken
from coldrec_spark.settings.config import Config, CrossDomainConfig, ItemsConfig
from coldrec_spark.stored import lineage
from coldrec_spark.stored.live_run import item_facts, read_live
from coldrec_spark.stored.tables import Table, Tables

Row = Mapping[str, Any]


class Titles:
    """The items' titles, of which there are at most as many as in the live run's catalog."""

    def __init__(self, tables: Tables[Table], job: str) -> None:
        self._rows = (
            item_facts(tables, job, lineage.live_run(tables, job))
            .select(["item_id", "title", "is_new"])
            .combine_chunks()
        )

    def of(self, ids: list[str]) -> list[str]:
        found = lookup(pa.array(ids, pa.string()), self._rows["item_id"].combine_chunks())
        return [title or "" for title in taken(self._rows["title"], found).to_pylist()]

    def is_new(self, item: str) -> bool | None:
        """Whether the item is new, or None for one that is not in the catalog."""
        found = self._rows.filter(pc.equal(self._rows["item_id"], item))
        return bool(found["is_new"][0].as_py()) if found.num_rows else None

    def item(self, text: str) -> str:
        """The item with this id, or with this title, or the only one with these words in its
        title."""
        if not text or text in self._rows["item_id"].to_pylist():
            return text
        found = self._rows.filter(
            pc.match_substring(self._rows["title"], text, ignore_case=True)
        ).to_pylist()
        found = [row for row in found if row["title"].casefold() == text.casefold()] or found
        if len(found) > 1:
            choices = "".join(f"\n  {row['item_id']}  {row['title']}" for row in found[:10])
            raise InputError(
                f"{len(found):,} items have '{text}' in their title. Give the id of one:{choices}"
            )
        return str(found[0]["item_id"]) if found else text


def published_list(config: Config, key: str, limit: int) -> list[str]:
    """The lines to print."""
    tables, name = published.tables_of(config), columns.LISTS[config.job]
    table, titles = lineage.live_table(tables, config.job, name), Titles(tables, config.job)
    key = titles.item(key) if config.job == "items" else key
    if not (
        rows := table.matching(config.KEY, [key])
        .sort_by("rank")
        .slice(0, max(limit, 0))
        .to_pylist()
    ):
        advice = "To see what such a user would get, add --history or --field."
        if table.matching(config.KEY, [f"{key}.0"]).num_rows:
            advice = f"It has one for '{key}.0': ids stay as the input writes them."
        elif isinstance(config, ItemsConfig):
            advice = f"{_why_no_list(config, key, titles)} For a what-if, add --field."
        raise InputError(f"{tables.where(name)} has no list for '{key}'. {advice}")
    return _lines(config, titles, key, rows)


def _why_no_list(config: ItemsConfig, item: str, titles: Titles) -> str:
    if config.queries:
        return "Only the items in `queries` get one."
    if (is_new := titles.is_new(item)) is None:
        return "The live run's catalog has no such item."
    if is_new and config.scope != "all":
        return "New items get one only with `scope: all`."
    return "The live run gave it none, or its rules left no candidate."


def what_if(
    config: Config, key: str | None, history: Sequence[str], fields: Sequence[str], limit: int
) -> list[str]:
    """The lines of the list that the live run would give a history, or a row of fields."""
    from coldrec_spark.scorer.scorer import Scorer

    if history and config.job == "items":
        raise ConfigError("The item job has lists for items: give --field, and no --history.")
    tables = published.tables_of(config)
    row = dict(_pair(text, "--field", "NAME=VALUE") for text in fields)
    run = read_live(tables, config.job)
    assert run
    # One call does not repay Numba's start.
    scorer, titles = Scorer(run, kernel="scipy"), Titles(tables, config.job)
    wanted = scorer.field_names
    if strays := [
        name for name in row if columns.loosely(name) not in map(columns.loosely, wanted)
    ]:
        raise ConfigError(
            f"--field takes {', '.join(wanted) or 'nothing here'}, not '{strays[0]}'."
        )
    as_of = run.snapshot.model.settings.as_of
    if config.job == "items":
        found = scorer.for_item(
            {"item_id": (key := key and titles.item(key)), **row}, limit, as_of=as_of
        )
    elif isinstance(config, CrossDomainConfig):
        found = scorer.for_user(_by_domain(config, history), row, limit, as_of=as_of)
    else:
        found = scorer.for_user(list(map(titles.item, history)), row, limit, as_of=as_of)
    rows = [{"rank": rank, **asdict(entry)} for rank, entry in enumerate(found, 1)]
    lines = _lines(config, titles, key or "", rows)
    if found.unknown_ids:
        lines.append(f"The live run knows nothing of {', '.join(found.unknown_ids)}.")
    return lines


def _pair(text: str, flag: str, form: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (name and sign):
        raise ConfigError(f"{flag} takes {form}, not '{text}'.")
    return name, value


def _by_domain(config: CrossDomainConfig, history: Sequence[str]) -> dict[str, list[str]]:
    sources = [name for name in config.domains if name != config.target]
    found: dict[str, list[str]] = {}
    for entry in history:
        is_bare = len(sources) == 1 and entry.partition("=")[0] not in config.domains
        domain, item = (sources[0], entry) if is_bare else _pair(entry, "--history", "DOMAIN=ID")
        found.setdefault(domain, []).append(item)
    return found


def _lines(config: Config, titles: Titles, key: str, rows: Sequence[Row]) -> list[str]:
    own, *names = titles.of([key, *(row["item_id"] for row in rows)])
    heading = f"{key}  {own}".strip() if config.job == "items" else key
    lines = [heading] if key else []
    for row, title in zip(rows, names, strict=True):
        lines.append(
            f"{row['rank']:>3}. {row['item_id']}  {title}  [{row['score']:.3f}, {row['origin']}]"
        )
        lines += [f"       {reason}" for reason in row["reasons"] or ()]
    if rows and rows[0]["reasons"] is None:
        lines.append("This run stored no reasons: run it with --set reasons=true.")
    return lines
