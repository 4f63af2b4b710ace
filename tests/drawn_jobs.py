"""A whole drawn job: its inputs, its settings, the reference's promises and a Scorer's answers."""

from datetime import UTC, datetime
from typing import NamedTuple

import drawn
import numpy as np
import pyarrow as pa
import reference
from drawn import DAY, ITEMS, MOMENT, USERS
from hypothesis import strategies as st

from coldrec_spark import Scorer

JOBS = ("personal", "items", "cross_domain")
AS_OF = datetime.fromtimestamp(MOMENT, UTC)
TIMES = ("time", "published", "expires", "from", "until")
NUMBERS = ("weight", "rating", "quantity", "stock", "rank")


class Case(NamedTuple):
    job: str
    shop: reference.Shop
    users: list[dict]
    log: drawn.Log
    """Across domains, that of the target."""
    books: list[dict]
    """The source's log. Only that job reads it."""
    settings: dict

    @property
    def key(self):
        return "query_id" if self.job == "items" else "user_id"

    def with_events(self, events):
        return self._replace(log=self.log.having(events))

    def with_settings(self, **settings):
        return self._replace(settings=self.settings | settings)

    def inputs(self):
        """Rows by their key in the config."""
        rows = drawn.Site(self.shop, self.users, {}).inputs(self.key)
        if self.job == "cross_domain":
            return rows | {"domains.films": self.log.events, "domains.books": self.books}
        return rows | {"events": self.log.events}

    def promises(self):
        if self.job == "items":
            items = [row["item_id"] for row in self.shop.catalog]
            return {item: reference.for_item(self.shop, item) for item in items}
        states = reference.fold(*self.log)
        return {
            user["user_id"]: reference.for_user(self.shop, user["user_id"], states, user)
            for user in self.users
        }

    def fitted(self, as_table=None):
        tables = {name: (as_table or typed)(rows) for name, rows in self.inputs().items()}
        arguments = {name.rpartition(".")[2]: table for name, table in tables.items()}
        if self.job == "cross_domain":
            arguments["domains"] = {name: arguments.pop(name) for name in ("books", "films")}
        return Scorer.fit(self.job, **arguments, **self.settings)

    def answers(self, scorer=None, **asked):
        """By user or by page."""
        scorer, asked = scorer or self.fitted(), {"as_of": AS_OF, **asked}
        if self.job == "items":
            pages = typed(self.shop.catalog).to_pylist()
            return {row["item_id"]: scorer.for_item(row, **asked) for row in pages}
        found = {}
        for fields in self.users:
            user = fields["user_id"]
            history = history_of(user, self.log.events)
            if self.job == "cross_domain":
                history = {"films": history, "books": history_of(user, self.books)}
            excluded = [item for whose, item in self.shop.exclusions if whose == user]
            found[user] = scorer.for_user(history, fields, user_id=user, exclude=excluded, **asked)
        return found


def history_of(user, events):
    return typed([event for event in events if event["user_id"] == user]).to_pylist()


def typed(rows):
    """An Arrow table with timestamps and numbers, as a Parquet file would hold them."""
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        if name in TIMES:
            columns[name] = pa.array(cells, pa.timestamp("s", "UTC"))
        else:
            columns[name] = pa.array(cells, pa.float64() if name in NUMBERS else pa.string())
    return pa.table(columns)


def as_text(rows):
    """A pandas table of the same cells, as a CSV file would spell them."""

    def spelled(cell):
        if isinstance(cell, datetime):
            return cell.strftime("%Y-%m-%dT%H:%M:%SZ")
        return f"{cell:g}" if isinstance(cell, float) else cell

    table = typed(rows)
    cells = {name: [*map(spelled, table[name].to_pylist())] for name in table.column_names}
    return pa.table(cells).to_pandas()


def like(log, user, item, days_ago=1, **cells):
    """A plain like, with the columns that the log has."""
    blank = _as_in_a_file(dict.fromkeys(log.events[0]))
    event = blank | {"user_id": user, "item_id": item} | cells
    return event | {"time": MOMENT - round(days_ago * DAY)} if "time" in blank else event


def _as_in_a_file(event):
    """There a type or a weight is never blank, and the ratings themselves set the scale."""
    instead = {("type", None): "buy", ("weight", None): 1, ("rating", 9): 5}
    return {name: instead.get((name, cell), cell) for name, cell in event.items()}


def _crowd(log, size, seed):
    """Other users' likes. Their ratings span the reference's scale, so that a fit infers it."""
    random, events = np.random.default_rng(seed), []
    for number in range(size):
        for place, item in enumerate(random.permutation(ITEMS)[:3].tolist()):
            stars = {"rating": (5, 4, 1)[place]} if log.scale else {}
            days_ago = random.uniform(0.1, 2.9 if number < 4 else 45)
            events.append(like(log, f"other{number}", item, days_ago, **stars))
    return events


@st.composite
def cases(draw, job, crowds=(4, 12, 12, 120)):
    """The largest crowd is enough to learn weights from."""

    def among(*values):
        return draw(st.sampled_from(values))

    site = draw(drawn.sites(ITEMS if job == "items" else USERS))
    log = draw(drawn.logs(USERS[:3], ITEMS, max_size=20))
    events = [_as_in_a_file(event) for event in log.events]
    crowd = _crowd(log, among(*crowds), draw(st.integers(0, 9)))
    types = log.event_types | ({"trial": 2, "cancel": "undo"} if log.event_types else {})
    log = log._replace(events=events + crowd, event_types=types)
    if "time" not in events[0]:
        log = log._replace(start=None)

    shop, settings = site.shop, dict(site.settings)
    boosts = among(
        [], [{"where": "brand = 'elm'", "factor": 50}], [{"where": "stock < 10", "factor": 0.1}]
    )
    settings["rules"] = settings["rules"] | {"boosts": boosts}
    settings |= {
        "as_of": AS_OF,
        "event_types": types,
        "lookback_days": log.start and (MOMENT + 1 - log.start) / DAY,
        "ratings": {"like_from": 3, "unrated": [-1]} if log.scale else {},
        "min_users": among(3, 1, 2),
        "popularity": among(0.5, 0, 1),
        "reasons": among(None, True, False),
        "timezone": among("UTC", "Asia/Tokyo"),
        "engine": {"kernel": among("numba", "numba", "scipy")},
    }
    if job == "cross_domain":
        shop = shop._replace(new_since=None)
        settings = {
            name: settings[name]
            for name in settings.keys() - {"scope", "new_within_days", "fields"}
        }
        settings |= {"target": "films", "method": among("hybrid", "lcca")}
        settings |= {
            "lcca": {"components": among(2, 1, 64)},
            "hybrid": {"svd_rank": among(2, 0, 64)},
        }
    else:
        more = among({}, {"brand": {"kind": "category"}}, {"stock": {"kind": "number"}})
        settings["fields"] = settings["fields"] | more
        settings |= {"method": among("hybrid", "hybrid", "hybrid", "trending")}
        settings["hybrid"] = among({}, {"learn": False}, {"similar_items": 1, "entries": 1})
    if job == "items":
        settings["scope"] = settings["scope"].replace("new", "old_to_new")
        settings["sessions"] = among({}, {"window_hours": 48} if "time" in events[0] else {})
        settings["expansion"] = {"mode": among("fill", "blend", "none")}
    if job == "personal":
        settings["user_fields"] = among({}, {"region": {"kind": "category"}})
    readers = sorted({event["user_id"] for event in log.events})
    books = [
        {"user_id": reader, "item_id": f"book{(number + step) % 3}"}
        for number, reader in enumerate(readers)
        for step in range(2)
    ]
    return Case(job, shop, site.users, log, books, settings)
