"""`coldrec explain`: one list, published or imagined, with titles beside its ids."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from coldrec_spark.app import published
from coldrec_spark.app.config import Config, CrossDomainConfig, ItemsConfig
from coldrec_spark.core import columns, snapshot
from coldrec_spark.core.errors import ConfigError, InputError

Row = Mapping[str, Any]
Titles = Mapping[tuple[str | None, str], str]
"""By domain and id. The items that a job recommends have no domain."""
_CITATION = re.compile(
    r"(?:the audience of |lent by neighbour )(?P<one>[^;]+)"
    r"|^(?:resembles |goes with |liked in (?P<domain>.+?): )(?P<several>.+)"
)


def published_list(config: Config, key: str, limit: int) -> list[str]:
    """The lines to print."""
    reader, table = published.reader(config), columns.LISTS[config.job]
    found, where = reader.matching(table, columns.LIST_KEYS[table], [key]), config.output.where
    if found is None:
        raise InputError(f"There is no table {where(table)}: run the job first.")
    if not (rows := found.sort_by("rank").slice(0, max(limit, 0)).to_pylist()):
        near = reader.matching(table, columns.LIST_KEYS[table], [f"{key}.0"])
        advice = "To see what such a user would get, add --history or --field."
        if near is not None and near.num_rows:
            advice = f"It has one for '{key}.0': ids stay as the input writes them."
        elif config.job == "items":
            advice = "New items get one only with `scope: all`. For a what-if, add --field."
        raise InputError(f"{where(table)} has no list for '{key}'. {advice}")
    return _lines(config, reader, key, rows)


def what_if(
    config: Config, key: str | None, history: Sequence[str], fields: Sequence[str], limit: int
) -> list[str]:
    """The lines of the list that the live run would give a history, or a row of fields."""
    from coldrec_spark.scorer.scorer import Scorer

    if (tables := published.plain_tables(config)) is None:
        raise ConfigError("--history and --field need an output that can be read without Spark.")
    if history and config.job == "items":
        raise ConfigError("The item job has lists for items: give --field, and no --history.")
    row = dict(_pair(one, "--field", "NAME=VALUE") for one in fields)
    _check_names(config, row)
    scorer = Scorer(tables, config.job, kernel="scipy")  # one call does not repay numba's start
    if config.job == "items":
        found = scorer.for_item({"item_id": key, **row}, limit)
    elif isinstance(config, CrossDomainConfig):
        found = scorer.for_user(_by_domain(config, history), row, limit)
    else:
        found = scorer.for_user(history, row, limit)
    rows = [{"rank": rank, **asdict(one)} for rank, one in enumerate(found, 1)]
    lines = _lines(config, published.reader(config), key or "", rows)
    unknown = ", ".join(found.unknown_ids)
    return lines + [f"The live run knows nothing of {unknown}."] * bool(unknown)


def _check_names(config: Config, names: Iterable[str]) -> None:
    """The Scorer passes over columns that it has no use for, which would hide a slip here."""
    is_item = isinstance(config, ItemsConfig)
    fields = getattr(config, "fields" if is_item else "user_fields", {})
    known = [one.column or name for name, one in fields.items()]
    known += filter(None, [config.rules.same, is_item and "published"])
    source = config.catalog if is_item else getattr(config, "users", None)
    theirs = [str(source.theirs(name)) for name in known] if source else []
    for name in names:
        if columns.loosely(name) not in map(columns.loosely, [*known, *theirs]):
            raise ConfigError(f"--field takes {', '.join(known) or 'nothing here'}, not '{name}'.")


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


def _lines(config: Config, reader: published.Reader, key: str, rows: Sequence[Row]) -> list[str]:
    reasons = [reason for row in rows for reason in row["reasons"] or ()]
    cited = [
        one for reason in reasons for found in _CITATION.finditer(reason) for one in _ids(found)
    ]
    titles = _titles(config, reader, [key, *(row["item_id"] for row in rows), *cited])
    target = getattr(config, "target", None)

    def titled(found: re.Match[str]) -> str:
        domain = None if found["domain"] == target else found["domain"]
        named = [
            f"{one} ({titles[domain, one]})" if (domain, one) in titles else one
            for one in _ids(found)
        ]
        return found[0].removesuffix(found["one"] or found["several"]) + ", ".join(named)

    heading = f"{key}  {titles.get((None, key), '')}" if config.job == "items" else key
    lines = [heading.strip()] * bool(key)
    for row in rows:
        item, score = row["item_id"], f"[{row['score']:.3f}, {row['origin']}]"
        lines.append(f"{row['rank']:>3}. {item}  {titles.get((None, item), '')}  {score}")
        lines += [f"       {_CITATION.sub(titled, reason)}" for reason in row["reasons"] or ()]
    if rows and rows[0]["reasons"] is None:
        lines.append("This run stored no reasons: run it with --set reasons=true.")
    return lines


def _ids(citation: re.Match[str]) -> Iterator[str]:
    yield from [citation["one"]] if citation["one"] else citation["several"].split(", ")


def _titles(config: Config, reader: published.Reader, ids: list[str]) -> Titles:
    rows = reader.matching(columns.SNAPSHOTS[config.job], "id", ids)
    if rows is None and config.catalog:  # format 1 stored no titles
        from coldrec_spark.app.spark_reader import SparkReader

        return {(None, k): text for k, text in SparkReader(config).catalog_titles(ids).items()}
    if rows is None or snapshot.TITLE not in rows.column_names:
        return {}
    pairs = zip(rows["id"].to_pylist(), rows[snapshot.TITLE].to_pylist(), strict=True)
    return {(one["domain"], item): one["text"] for item, one in pairs if one and one["text"]}
