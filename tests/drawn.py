"""Hypothesis strategies for small logs, catalogs and combinations of settings.

Ids, times and values come from small sets, so that ties, copies and clashes are common. What is
drawn goes to reference.py as it is, and to the package through its `table` or `inputs`.
"""

from typing import NamedTuple

import pyarrow as pa
from hypothesis import strategies as st
from reference import Scale, Shop

DAY = 86_400
MOMENT = 1_750_000_000
"""The `as_of` of all that is drawn. No time that is drawn is a midnight."""
USERS = ("ann", "bob", "cy", "di")
ITEMS = ("mug", "pot", "tray", "cup", "jug", "pan", "urn")
STARS = Scale(1, 5, 3, [-1])
_MEANINGS = {
    "view": [{"hides": False}, 1],
    "cart": [{"weight": 3, "hides": False}, 3, 5],
    "buy": [5, {"weight": 5, "hides": False}],
    "no": ["dislike"],
    "back": ["undo"],
    "remove": [{"undo": names} for names in (["cart"], ["no"], ["cart", "buy", "no"])],
    "seen": ["shown"],
    "ping": ["ignore"],
}
_CELLS = {
    "time": [*(MOMENT - days * DAY for days in (1, 2, 3, 10, 40)), None],
    "weight": [1, 0, 3, None],
    "rating": [None, 1, 2, 3, 5, -1, 9],
    "quantity": [None, 1, 2, -1, -2, 0, 0.5],
}
_CONDITIONS = {
    "stock > 0": lambda row: row["stock"] is not None and row["stock"] > 0,
    "stock > 9": lambda row: row["stock"] is not None and row["stock"] > 9,
    "brand <> 'oak'": lambda row: row["brand"] not in (None, "oak"),
}


class Log(NamedTuple):
    events: list[dict]
    event_types: dict
    scale: Scale | None = None
    start: int | None = None
    """Of the look-back."""

    def having(self, events):
        return self._replace(events=events)

    def table(self):
        names = {"user_id", "item_id", *(name for event in self.events for name in event)}
        kinds = {name: pa.float64() if name in _CELLS else pa.string() for name in sorted(names)}
        return pa.Table.from_pylist(self.events, pa.schema(kinds))


@st.composite
def logs(draw, users=USERS[:2], items=ITEMS[:2], typed=None, max_size=14):
    """Any of the optional columns, with any mix of meanings, and perhaps a look-back."""
    names = sorted(draw(st.sets(st.sampled_from(sorted(_CELLS)))) | {"time"})
    if draw(st.integers(0, 4)) == 4:
        names.remove("time")
    cells = {"user_id": users, "item_id": items, **{name: _CELLS[name] for name in names}}
    event_types = {}
    if typed or (typed is None and draw(st.integers(0, 4)) < 4):
        event_types = {name: draw(st.sampled_from(own)) for name, own in _MEANINGS.items()}
        cells["type"] = ["buy", *event_types, None]
    event = st.fixed_dictionaries({name: st.sampled_from(own) for name, own in cells.items()})
    events = draw(st.lists(event, min_size=draw(st.sampled_from([1, 6])), max_size=max_size))
    start = draw(st.sampled_from([None, MOMENT - 3 * DAY, MOMENT - 30 * DAY]))
    return Log(events, event_types, STARS if "rating" in names else None, start)


class Site(NamedTuple):
    """A Shop for the reference, with the same in the config's words."""

    shop: Shop
    users: list[dict]
    settings: dict
    """All but `as_of`, which is MOMENT, and the rules that are tables."""

    def inputs(self, key):
        """Rows by their key in the config, with times as epoch seconds. `key` names the column
        that says whose list a row is for: `user_id` or `query_id`."""
        shop = self.shop
        tables = {
            "catalog": shop.catalog,
            "users": self.users if key == "user_id" else [],
            "rules.blocked": [{"item_id": item} for item in shop.blocked],
            "rules.eligible_items": [{"item_id": item} for item in shop.eligible_items or ()],
            "rules.exclusions": [{key: whose, "item_id": item} for whose, item in shop.exclusions],
            "rules.pins": [
                {key if name == "key" else name: value for name, value in pin.items()}
                for pin in shop.pins
            ],
        }
        return {name: rows for name, rows in tables.items() if rows}


def catalogs(items=ITEMS):
    def row(item):
        cells = {
            "title": [f"red {item}", f"blue {item}", f"blue oak {item}"],
            "published": [MOMENT - DAY, MOMENT - 90 * DAY, MOMENT, MOMENT + DAY, None],
            "expires": [None, None, MOMENT + 1, MOMENT, MOMENT - DAY],
            "stock": [10, 9, 0, None],
            "brand": ["elm", "oak", None],
            "region": ["eu", "us", None],
        }
        drawn = {name: st.sampled_from(values) for name, values in cells.items()}
        return st.fixed_dictionaries({"item_id": st.just(item), **drawn})

    return st.tuples(*map(row, items)).map(list)


@st.composite
def sites(draw, keys=USERS, items=ITEMS):
    """A catalog under any mix of rules and pins. `keys` are the users, or the items with a page."""

    def among(*values):
        return draw(st.sampled_from(values))

    def some(strategy, fewest=0, most=2):
        return draw(st.lists(strategy, min_size=fewest, max_size=most, unique=True))

    k, item, scope = among(3, 1, 10), st.sampled_from(items), among("all", "new")
    condition = among(None, *_CONDITIONS)
    rules = {"same": among(None, "region"), "group": among(None, "brand")}
    rules["max_per_group"] = among(1, 2)
    pins = [  # each with its own rank and item, so that no two clash
        {
            "item_id": pinned,
            "rank": rank,
            "key": among(None, *keys),
            "from": among(None, MOMENT - DAY, MOMENT, MOMENT + DAY),
            "until": among(None, MOMENT + DAY, MOMENT, MOMENT - DAY),
        }
        for pinned, rank in zip(some(item), some(st.integers(1, k)), strict=False)
    ]
    shop = Shop(
        catalog=draw(catalogs(items)),
        moment=MOMENT,
        k=k,
        new_since=MOMENT - 30 * DAY if scope == "new" else None,
        eligible=_CONDITIONS.get(condition),
        eligible_items=some(item, 3, len(items)) if draw(st.booleans()) else None,
        blocked=some(item),
        exclusions=some(st.tuples(st.sampled_from(keys), item)),
        pins=[pin for pin in pins if (pin["from"] or 0) <= (pin["until"] or 2 * MOMENT)],
        **rules,
    )
    users = [{"user_id": user, "region": among("eu", "us", None)} for user in USERS]
    settings = {"k": k, "scope": scope, "new_within_days": 30}
    settings |= {"fields": {"title": {"kind": "text"}}, "rules": {**rules, "eligible": condition}}
    return Site(shop, users, settings)


# Two pairs of places are 22 km apart, one of them across the date line. The third is 111 km off.
_PLACES = [(0.0, 179.9), (0.0, -179.9), (1.0, 179.9), (89.9, 0.0), (89.9, 180.0), (None, None)]
_FILTERS = [
    {},
    {"brand": {"not": "oak"}},
    {"brand": {"not": ["oak", "elm"]}, "stock": {"min": 1}},
    {"stock": {"not": {"max": 9}}},
    {"stock": {"min": 9, "not": 10}},
    {"published": {"min": MOMENT - DAY}},
    {"published": {"max": MOMENT - 1}},
    {"expires": {"not": {"max": MOMENT + DAY}}},
]


@st.composite
def whole_sites(draw, keys=USERS, items=ITEMS):
    """`sites`, which may also have `variants`, `rules.near` and a group of several columns.

    Fold its events by `reference.as_products`. The users and the catalog have `lat` and `lon`.
    """

    def among(*values):
        return draw(st.sampled_from(values))

    def placed(row):
        return row | dict(zip(("lat", "lon"), among(*_PLACES, (0.0, None)), strict=True))

    shop, users, settings = draw(sites(keys, items))
    catalog = [placed(row) | {"model": among("x", "y", None)} for row in shop.catalog]
    variants = among("model", ["model", "region"], None)
    rules = {
        "near": among({"km": 50}, {"km": 200, "keep_unplaced": True}, None),
        "group": among(shop.group, ["brand", "region"]),
    }
    settings |= {"variants": variants, "rules": settings["rules"] | rules}
    settings |= {"attributes": ["brand", "stock"]}
    shop = shop._replace(catalog=catalog, variants=variants, **rules)
    return Site(shop, [*map(placed, users)], settings)


def filters():
    """A caller's `where`, on one of `whole_sites`."""
    return st.sampled_from(_FILTERS)
