"""Each job's config, from the tables that it has a place for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from coldrec_spark.columns import column_name
from coldrec_spark.commands.init import values
from coldrec_spark.commands.init.draft import Draft
from coldrec_spark.commands.init.tables import InputTable, link, with_role
from coldrec_spark.errors import InputError

NEW_WITHIN_DAYS = 30
Fields = dict[str, dict[str, object]]


def write_items(
    draft: Draft,
    tables: Sequence[InputTable],
    catalog: InputTable | None,
    log: InputTable | None,
    job: str | None,
) -> None:
    """For `items` and `personal`, whose configs differ in little but the job's name."""
    found = link(log, catalog) if log and catalog else None
    item = found.column if found else _item_of(log) if log and not catalog else None
    key = found.key if found else catalog.key if catalog else None
    variants = catalog.variants(key) if catalog and key else None
    fields = (
        catalog.fields([key, variants])
        if catalog
        else log.item_fields(item)
        if log and item
        else {}
    )
    job = job or ("items" if catalog or fields else "personal")
    if job == "personal" and not log:
        raise InputError("`personal` needs a log, with a user and an item in each row.")
    other = {"items": "`personal` makes a list for each user", "personal": ""}[job]
    draft.add("job", job, other if log else "")
    draft.add("output", f"out/{job}")
    pairs = with_role(tables, "coviews")[:1] if job == "items" else []
    for table in pairs:
        _coviews(draft, table, catalog, key)
    if log and not pairs:
        if found and catalog:
            draft.note(f"In {found.share:.0%} of the sampled rows, {item} is the catalog's {key}.")
        elif catalog:
            draft.note(f"No column clearly holds the values of {key} in {catalog.sample.name}.")
        _events(draft, log, item)
    if catalog and key:
        draft.note(f"{catalog.sample.rows:,} sampled rows hold {len(catalog.counts[key]):,} items.")
        dates = {"published": catalog.published, "expires": catalog.expires}
        draft.source("catalog", catalog, {"item_id": key, **dates})
        _variants(draft, catalog, key)
    elif fields or job == "items":
        draft.add("catalog", {"from_log": True}, "an item is published at its first event")
    if catalog or fields or job == "items":
        _fields(draft, tables, catalog, key, fields, job)
    for users in with_role(tables, "users")[:1] if job == "personal" else ():
        draft.source("users", users, {"user_id": users.user})
        _add_fields(draft, "user_fields", users.fields([users.user]), "they describe a user")
    for queries in with_role(tables, "queries")[:1] if job == "items" else ():
        if catalog and key and (asked := link(queries, catalog, key)):
            draft.source("queries", queries, {"item_id": asked.column})
    _period(draft, catalog, log if log in draft.used else None, bool(catalog or fields))


def _variants(draft: Draft, catalog: InputTable, key: str) -> None:
    if name := catalog.variants(key):
        items, products = len(catalog.filled[name]), len(catalog.counts[name])
        note = f"{items:,} sampled items are {products:,} products"
        draft.add("variants", name, f"{note}, and a list holds one variant of each")


def _events(draft: Draft, log: InputTable, item: str | None) -> None:
    columns = _log_columns(draft, log, item)
    roles = {"item_id": "items", "user_id": "users", "basket_id": "baskets"}
    counted = [
        f"{len(log.counts[name]):,} {what} ({name})"
        for role, what in roles.items()
        if (name := columns.get(role)) in log.counts
    ]
    if counted:
        draft.note(
            f"{log.sample.rows:,} sampled rows of {log.sample.name} hold {', '.join(counted)}."
        )
    if "basket_id" in columns:
        draft.note("`items` pairs the items of a basket, and `personal` follows the user.")
    draft.source("events", log, columns)
    _event_types(draft, [(log, item)])


def _quantity(draft: Draft, log: InputTable, depth: int) -> dict[str, str]:
    """Only returns need the quantity."""
    for name in log.named("quantity")[:1]:
        if returns := sum(n for value, n in log.counts[name].items() if str(value).startswith("-")):
            note = (
                f"{returns:,} sampled rows have a negative {name}: a return cancels its purchase."
            )
            draft.note(note, depth)
            return {"quantity": name}
        if log.type and "undo" in map(values.meaning_of, log.counts[log.type]):
            return {"quantity": name}
    return {}


def _event_types(draft: Draft, logs: Sequence[tuple[InputTable, str | None]]) -> None:
    """`logs` are each with its column of items."""
    counts, with_item = Counter[str](), Counter[str]()
    meanings: dict[str, str | int | None] = {}
    for log, item in logs:
        if not log.type:
            continue
        read = values.meaning_of_verdict if log.type == log.verdict else values.meaning_of
        meanings |= {str(name): read(name) for name in log.counts[log.type]}
        types, items = log.sample.columns[log.type], log.sample.columns[item or log.type]
        counts.update(map(str, log.filled[log.type]))
        with_item.update(str(name) for name, cell in zip(types, items, strict=True) if cell)
    if counts:
        draft.add("event_types", None, "a like's weight, or dislike, undo, shown or ignore")
    opinions = [
        name
        for name, meaning in meanings.items()
        if with_item[name] and (meaning == "dislike" or isinstance(meaning, int))
    ]
    has_purchases = any(meanings[name] == values.PURCHASE for name in opinions)
    for name, rows in counts.most_common():
        meaning: object = meanings[name]
        note = f"{rows:,} sampled rows"
        if not with_item[name]:
            meaning, note = "ignore", f"{note}, of which none has an item"
        elif undone := values.undone_by(name, opinions):
            meaning = {"undo": undone}
        elif meaning is None:
            meaning, note = "ignore", f"{note}. If it shows liking, give it a weight"
        elif has_purchases and isinstance(meaning, int) and meaning < values.PURCHASE:
            meaning = {"weight": meaning, "hides": False}  # what was only looked at may be offered
        draft.add(name, meaning, note, 1)


def _coviews(draft: Draft, pairs: InputTable, catalog: InputTable | None, key: str | None) -> None:
    columns = {role: next(iter(pairs.named(role)), None) for role in ("item_a", "item_b", "count")}
    if catalog and key:
        share = pairs.share_in(str(columns["item_a"]), catalog, key)
        draft.note(f"{share:.0%} of the sampled pairs start at an item of the catalog.")
        if not share and catalog.sample.is_whole:
            columns["item_a"] = draft.gap(f"values of the catalog's {key}", pairs, [])
    draft.source("coviews", pairs, columns)


def _fields(
    draft: Draft,
    tables: Sequence[InputTable],
    catalog: InputTable | None,
    key: str | None,
    fields: Fields,
    job: str,
) -> None:
    note = "they describe an item; kind: text, category, number or vector; each may take a weight"
    sides = [
        (table, found, own)
        for table in [*with_role(tables, "catalog"), *with_role(tables, "side")]
        if catalog and table is not catalog and table.has_header
        if (found := link(table, catalog, key)) and (own := table.fields([found.column]))
    ]
    if not fields and not sides:
        name = (catalog or with_role(tables, "log")[0]).sample.name
        raise InputError(
            f"{name} has no column that describes an item as text, a category or a vector, and "
            f"`{job}` needs one. A log alone is enough for `--job personal`."
        )
    _add_fields(draft, "fields", fields, note, always=True)
    taken = {*map(column_name, fields)}
    for table, found, own in sides:
        for name, field in own.items():
            if name in fields and table.role == "catalog":
                continue  # a second copy of the catalog
            stem = table.sample.paths[0].stem
            taken.add(
                own_key := column_name(f"{stem} {name}" if column_name(name) in taken else name)
            )
            draft.add(own_key, None, f"{found.share:.0%} of its rows name a catalog item", 1)
            for setting, value in (
                field | {"column": name} if own_key != column_name(name) else field
            ).items():
                draft.add(setting, value, depth=2)
            draft.source("source", table, {"item_id": found.column}, depth=2)


def _add_fields(draft: Draft, key: str, fields: Fields, note: str, always: bool = False) -> None:
    if fields or always:
        draft.add(key, None, note)
    for name, field in {column_name(name): field for name, field in fields.items()}.items():
        draft.add(name, field, depth=1)


def _period(
    draft: Draft, catalog: InputTable | None, log: InputTable | None, has_fields: bool
) -> None:
    """Data that ended long ago would have no new item today."""
    dated = [
        (t, name)
        for t, name in ((catalog, catalog and catalog.published), (log, log and log.time))
        if t and name
    ]
    days = [values.last_day(t.filled[name]) if t.sample.has_end else None for t, name in dated]
    if days and all(days):
        last = max(day for day in days if day)
        if last < datetime.now(UTC).date() - timedelta(NEW_WITHIN_DAYS):
            draft.last_day = last.isoformat()
            draft.note(
                f"The data ends on {last}. To run as of then, add --as-of {last} to a command."
            )
    if not has_fields:
        draft.add("scope", "all", "nothing describes the items, so new ones cannot be told apart")
        return
    if catalog.published if catalog else dated:
        draft.add("new_within_days", NEW_WITHIN_DAYS, "or new_since: 2024-01-31")
    elif not catalog:
        draft.add("scope", "all", "the log has no times, so no item is new")
        return
    else:
        draft.note("No date column was found, so an item is new if nobody has used it yet.")
    draft.note("scope: all  # recommends old items too")


def _item_of(log: InputTable) -> str | None:
    """Without a catalog to hold it against, only a name can tell."""
    repeated = [name for name in log.named("any_id", log.ids) if name.lower() != "id"]
    only = repeated or (log.ids if log.user and len(log.sample.columns) <= 4 else [])
    named = [*log.named("item_id", log.ids), *log.named("logged_item", log.ids)]
    return next(iter(named or (only if len(only) == 1 else [])), None)


def _log_columns(
    draft: Draft, log: InputTable, item: str | None, depth: int = 0
) -> dict[str, str | None]:
    others = [name for name in log.ids if name != item]
    user = log.user or log.basket
    if not user and not log.has_header and item and len(others) == 1:
        user = others[0]
    if log.verdict and log.verdict != log.type:
        draft.note(
            f"{log.verdict} is not used, so a row where it says no counts as liking. To leave such "
            "rows out, set `where`.",
            depth,
        )
    return {
        "user_id": user or draft.gap("the user", log, others, depth),
        **({"basket_id": log.basket} if log.user and log.basket else {}),
        "item_id": item or draft.gap("the item", log, others, depth),
        "time": log.time,
        "rating": log.rating,
        **({"type": log.type} if log.type else {}),
        **_quantity(draft, log, depth),
        **{
            n: None
            for n in ("weight",)
            if not values.mostly(log.filled.get(n) or ["1"], values.is_number)
        },
    }


def _domain_name(paths: list[Path]) -> str:
    """Numbered parts are known by what their names share, or else by their folder."""
    name = paths[0].name.partition(".")[0]
    if len(paths) > 1:
        name = re.split(r"\d|^part", name)[0] or paths[0].absolute().parent.name
    return column_name(name) or "domain"


def write_cross_domain(draft: Draft, tables: Sequence[InputTable]) -> None:
    if len(logs := with_role(tables, "log")) < 2:
        raise InputError("`cross_domain` needs two logs, each with a user and an item in each row.")
    names = [_domain_name(log.sample.paths) for log in logs]
    names = [n if names.count(n) == 1 else f"{n}_{at}" for at, n in enumerate(names, 1)]
    draft.add("job", "cross_domain")
    draft.add("output", "out/cross_domain")
    draft.add("domains")
    target = logs[-1]
    for name, log in zip(names, logs, strict=True):
        columns = _log_columns(draft, log, _item_of(log), depth=1)
        columns.pop("basket_id", None)
        if log is not target and log.user and target.user:
            shared = len(log.counts[log.user].keys() & target.counts[target.user].keys())
            draft.note(f"{shared:,} sampled users are in {target.sample.name} too.", 1)
            if not shared and log.sample.is_whole and target.sample.is_whole:
                columns["user_id"] = draft.gap("the users that both domains share", log, [], 1)
        if not log.rating:
            draft.note("No column holds ratings, so each row means liking.", 1)
        draft.source(name, log, columns, depth=1)
    _event_types(draft, [(log, _item_of(log)) for log in logs])
    draft.add("target", names[-1], "the domain to recommend in; the last file was taken")
    links = [(found, t) for t in with_role(tables, "catalog") if (found := link(target, t))]
    for found, catalog in sorted(links, key=lambda pair: -pair[0].share)[:1]:
        draft.note(f"{found.share:.0%} of the target's rows name an item of {catalog.sample.name}.")
        dates = {"published": catalog.published, "expires": catalog.expires}
        draft.source("catalog", catalog, {"item_id": found.key, **dates})
        _variants(draft, catalog, found.key)
    lists_of_ids = [table for table in with_role(tables, "users") if len(table.sample.columns) == 1]
    for users in lists_of_ids[:1]:
        draft.source("users", users, {"user_id": users.user})
