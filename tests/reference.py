"""What docs/events.md and docs/rules.md promise, in dictionaries and loops, and without scores.

It imports nothing from the package, so that the two can only agree by both being right. Rows are
dictionaries by the docs' column names, in which None is a blank. Moments are epoch seconds.

    states = fold(events, event_types)
    promise = for_user(shop, "ann", states)        # or for_item(shop, "teapot")
    assert faults(promise, ["mug", "tray"]) == []
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple


class Scale(NamedTuple):
    lowest: float
    highest: float
    like_from: float
    unrated: Sequence[float] = ()


class State(NamedTuple):
    """What one user's events on one item add up to. A negative strength is a dislike."""

    strength: float = 0
    rating: float | None = None
    first_like: float | None = None
    last_like: float | None = None
    has_had: bool = False
    is_hidden: bool = False
    showings: Sequence[float | None] = []
    ignored_showings: Sequence[float | None] = []


def undated_first(time):
    return -math.inf if time is None else time


def fold(events, event_types, scale=None, start=None):
    """The State of each (user, item) that has one. `start` is that of the look-back."""
    timelines = defaultdict(list)
    for row in events:
        if event := _event(row, event_types, scale):
            timelines[row["user_id"], row["item_id"]].append(event)
    states = {pair: _state(timeline, scale, start) for pair, timeline in timelines.items()}
    return {pair: state for pair, state in states.items() if state != State()}


def _like(meaning):
    """The weight of a like's type and whether it hides, or None for another meaning."""
    if isinstance(meaning, int | float):
        return meaning, True
    if isinstance(meaning, dict) and "undo" not in meaning:
        return meaning.get("weight", 1), meaning.get("hides", True)
    return None


def _event(row, event_types, scale):
    """A row with its meaning spelled out, or None if it means nothing."""
    name, time, quantity = row.get("type"), row.get("time"), row.get("quantity") or 0
    meaning = 1 if name is None else event_types[name]
    likes = {other: _like(event_types[other]) for other in event_types if _like(event_types[other])}
    top = max((weight for weight, _ in likes.values()), default=None)
    likes_and_untyped = {**likes, None: (1, True)}
    units = {other for other, (_, hides) in likes_and_untyped.items() if hides}
    if (top, True) not in likes.values():
        units |= {other for other, (weight, _) in likes.items() if weight == top}

    event = {"row": row, "type": name, "time": time, "units": abs(quantity), "rating": None}
    event |= {"is": meaning, "hides": meaning != "shown", "is_low": False, "is_named": False}
    if meaning == "undo":
        event["takes"] = units if quantity else {*likes_and_untyped}
    elif isinstance(meaning, dict) and "undo" in meaning:
        event |= {"is": "undo", "takes": {*meaning["undo"]}, "hides": False, "is_named": True}
    elif _like(meaning) and quantity < 0:
        event |= {"is": "undo", "takes": {name} if name else units, "hides": _like(meaning)[1]}
    elif _like(meaning):
        weight = 1 if row.get("weight") is None else row["weight"]
        event |= {"is": "like", "weight": _like(meaning)[0], "hides": _like(meaning)[1]}
        event |= {"strength": event["weight"] * math.log2(1 + weight), "units": quantity or 1}
        if scale and row.get("rating") not in (None, *scale.unrated):
            event["rating"] = min(max(row["rating"], scale.lowest), scale.highest)
            event["is_low"] = event["rating"] < scale.like_from
        if not weight and not event["is_low"]:
            return None
    event["at"] = undated_first(time)
    if time is None and event["is"] in ("dislike", "undo"):
        event["at"] = math.inf
    return None if meaning == "ignore" else event


def _standing(timeline):
    """The events that no undo or return has taken back."""
    undos = [event for event in timeline if event["is"] == "undo"]
    left = list(timeline)
    for undo in undos:
        for event in [event for event in left if event["at"] <= undo["at"]]:
            is_dislike = event["is"] == "dislike" or event["is_low"]
            is_whole = undo["is_named"] if is_dislike else not undo["units"]
            if event["is"] != "undo" and event["type"] in undo["takes"] and is_whole:
                left = [other for other in left if other is not event]

    def lot(like):  # in this order, returns take from them
        return -like["weight"], -like["at"], like["type"] is None, like["type"]

    units = Counter()
    for like in (event for event in left if event["is"] == "like"):
        units[lot(like)] += like["units"]
    for undo in sorted(undos, key=lambda undo: (undo["at"], undo["type"] is None, undo["type"])):
        wanted = undo["units"]
        for key in sorted(units):
            if -key[1] <= undo["at"] and key[3] in undo["takes"]:
                taken = min(wanted, units[key])
                units[key], wanted = units[key] - taken, wanted - taken
    return [e for e in left if e["is"] != "like" or e["is_low"] or units[lot(e)] > 0]


def _grade(rating, scale):
    if rating < scale.like_from:
        return (rating - scale.like_from) / (scale.like_from - scale.lowest)
    return 0.5 + (rating - scale.like_from) / (scale.highest - scale.like_from)


def _state(timeline, scale, start):
    standing = _standing(timeline)
    recent = [e for e in standing if start is None or e["time"] is None or e["time"] >= start]
    likes = [event for event in recent if event["is"] == "like" and not event["is_low"]]
    strength = max((like["strength"] for like in likes), default=0)

    # An opinion is its moment, its rank at that moment, and the strength of a dislike.
    opinions = [(like["at"], 0, None) for like in likes if like["hides"]]
    opinions += [(event["at"], 2, -1) for event in recent if event["is"] == "dislike"]
    rating, grade = None, 0
    if rated := [event for event in recent if event["rating"] is not None]:
        last = max(event["at"] for event in rated)
        ratings = [event["rating"] for event in rated if event["at"] == last]
        grade = _grade(rating := sum(ratings) / len(ratings), scale)
        opinions.append((last, 0, None) if grade > 0 else (last, 1, grade))
        strength *= grade if grade > 0 else 1
    if opinions and (dislike := max(opinions, key=lambda opinion: opinion[:2])[2]):
        strength, likes = dislike, []

    had = [event for event in standing if event["is"] != "shown" and not event["is_named"]]
    columns = ("type", "time", "weight", "rating", "quantity", "basket_id")
    shown = {(*map(e["row"].get, columns),): e["time"] for e in recent if e["is"] == "shown"}
    showings = sorted(shown.values(), key=undated_first)[-10:]
    times = [like["time"] for like in likes if like["time"] is not None]
    return State(
        strength=round(strength, 4),
        rating=None if rating is None else round(rating, 4),
        first_like=min(times, default=None),
        last_like=max(times, default=None),
        has_had=bool(had),
        is_hidden=any(event["hides"] or (event["is_low"] and grade <= 0) for event in had),
        showings=showings,
        ignored_showings=[
            time for time in showings if all(like["at"] < undated_first(time) for like in likes)
        ],
    )


class Shop(NamedTuple):
    """A catalog and its rules at one moment."""

    catalog: Sequence[dict]
    """A row for each item. `expires` is the first moment at which it is gone."""
    moment: int
    k: int
    new_since: int | None = None
    """Only items that are published from then on are offered. None is `scope: all`."""
    eligible: Callable[[dict], bool | None] | None = None
    eligible_items: Collection[str] | None = None
    blocked: Collection[str] = ()
    exclusions: Collection[tuple[str, str]] = ()
    """Pairs of a list's user or item, and an item that it must not hold."""
    same: str | None = None
    group: str | Sequence[str] | None = None
    max_per_group: int = 1
    pins: Sequence[dict] = ()
    """`item_id, rank, key, from, until`. Both ends are moments at which the pin holds."""
    variants: str | Sequence[str] | None = None
    near: dict | None = None
    """`km`, and perhaps `keep_unplaced`. Places are in the columns `lat` and `lon`."""


class Promise(NamedTuple):
    """What one list may and must hold."""

    hidden: set[str]
    allowed: set[str]
    """What may be in it without a pin."""
    pinned: dict[int, str]
    """By rank."""
    groups: dict[str, object]
    """Of each item that has one."""
    max_per_group: int
    k: int
    products: dict[str, str] | None = None
    """Of each item of the catalog, under `variants`."""

    def product(self, item):
        return (self.products or {}).get(item, item)

    def narrowed(self, items):
        """Under a caller's `only`, `exclude` or `where`, which leave these items."""
        pinned = {rank: item for rank, item in self.pinned.items() if item in items}
        return self._replace(allowed=self.allowed & {*items}, pinned=pinned)


def _value(row, columns):
    """That of one column, or of several together. It is None if all of them are blank."""
    if columns is None or isinstance(columns, str):
        return row.get(columns)
    values = tuple(row.get(name) for name in columns)
    return values if any(value is not None for value in values) else None


def products_of(shop):
    """For each item that is published, some one item that stands for its product."""
    out = [row for row in shop.catalog if undated_first(row.get("published")) <= shop.moment]
    keys = {row["item_id"]: _value(row, shop.variants) for row in out}
    firsts = {key: item for item, key in keys.items()}
    return {item: item if key is None else firsts[key] for item, key in keys.items()}


def as_products(shop, events):
    """The events to fold where there are `variants`, which share theirs."""
    products = products_of(shop)
    return [row | {"item_id": products.get(row["item_id"], row["item_id"])} for row in events]


def kilometres(here, there):
    """Along the ground, by the haversine formula, or None if either has no place."""
    degrees = [row.get(name) for row in (here, there) for name in ("lat", "lon")]
    if None in degrees:
        return None
    lat, lon, other_lat, other_lon = map(math.radians, degrees)
    across = math.cos(lat) * math.cos(other_lat) * math.sin((other_lon - lon) / 2) ** 2
    return 2 * 6371.0088 * math.asin(math.sqrt(math.sin((other_lat - lat) / 2) ** 2 + across))


def _is_near(near, fields, row):
    if near is None or kilometres(fields, fields) is None:
        return True
    distance = kilometres(fields, row)
    return near.get("keep_unplaced", False) if distance is None else distance <= near["km"]


def meets(row, where):
    """Whether a catalog's row meets a caller's filter. Dates are epoch seconds."""

    def holds(value, wanted):
        if not isinstance(wanted, dict):
            return value in (wanted if isinstance(wanted, list) else [wanted])
        if "not" in wanted and holds(value, wanted["not"]):
            return False
        if not {"min", "max"} & {*wanted}:
            return True
        return value is not None and wanted.get("min", value) <= value <= wanted.get("max", value)

    return all(holds(row.get(name), wanted) for name, wanted in where.items())


def for_user(shop, user, states, fields=None):
    """`fields` is the user's row of `users`."""
    hidden = {item for (whose, item), state in states.items() if whose == user and state.is_hidden}
    return _promise(shop, user, hidden, fields or {})


def for_item(shop, item):
    row = next((row for row in shop.catalog if row["item_id"] == item), {})
    return _promise(shop, item, {item}, row)


def _promise(shop, key, hidden, fields):
    hidden = hidden | {item for whose, item in shop.exclusions if whose == key}
    products = products_of(shop)
    gone = {products.get(item, item) for item in hidden}
    hidden |= {item for item, product in products.items() if product in gone}
    showable, allowed = set(), set()
    for row in shop.catalog:
        item, published, expires = row["item_id"], row.get("published"), row.get("expires")
        is_out = undated_first(published) <= shop.moment < (expires or math.inf)
        is_listed = shop.eligible_items is None or item in shop.eligible_items
        is_eligible = is_listed and (shop.eligible is None or shop.eligible(row))
        is_same = fields.get(shop.same) in (None, row.get(shop.same))
        is_same = is_same and _is_near(shop.near, fields, row)
        if is_out and is_eligible and is_same and item not in shop.blocked and item not in hidden:
            showable.add(item)
            if shop.new_since is None or undated_first(published) >= shop.new_since:
                allowed.add(item)
    pinned = {
        pin["rank"]: pin["item_id"]
        for pin in shop.pins
        if pin.get("key") in (None, key) and pin["item_id"] in showable
        if undated_first(pin.get("from")) <= shop.moment <= (pin.get("until") or math.inf)
    }
    values = {row["item_id"]: _value(row, shop.group) for row in shop.catalog}
    groups = {item: value for item, value in values.items() if value is not None}
    return Promise(hidden, allowed, pinned, groups, shop.max_per_group, shop.k, products)


def faults(promise, items, is_fresh=True):
    """How a list breaks its promise. An export or a rollback is not fresh: it may be short, and
    its pins may have moved up or not yet be in it."""
    pins, found = {*promise.pinned.values()}, []
    held = Counter(map(promise.product, items))
    found += [f"{product} is repeated" for product, count in held.items() if count > 1]
    found += [f"{item} is not allowed" for item in items if item not in promise.allowed | pins]
    sizes = Counter(promise.groups.get(item) for item in items)
    for group in {promise.groups.get(item) for item in items if item not in pins} - {None}:
        if sizes[group] > promise.max_per_group:
            found.append(f"the group {group} has {sizes[group]} items")
    if len(items) > promise.k:
        found.append("it is longer than k")
    if not is_fresh:
        return found
    firsts = {promise.product(i): rank for rank, i in sorted(promise.pinned.items(), reverse=True)}
    standing = {rank: promise.pinned[rank] for rank in firsts.values()}
    for later, (rank, item) in enumerate(sorted(standing.items(), reverse=True)):
        at = min(rank, len(items) - later)  # a short list closes up
        if at < 1 or items[at - 1] != item:
            found.append(f"{item} is not at its pin's rank {rank}")
    # A product stands for its best variant, which may be in a full group, or may have filled one
    # before a pin of another variant took its place.
    for item in promise.allowed - pins:
        if promise.product(item) in firsts:
            sizes[promise.groups.get(item)] += 1
    full = {group for group, size in sizes.items() if size >= promise.max_per_group} - {None}
    capped = {promise.product(item) for item in promise.allowed if promise.groups.get(item) in full}
    for item in sorted(promise.allowed) if len(items) < promise.k else ():
        if promise.product(item) not in {*held, *capped}:
            found.append(f"it is short, and lacks {item}")
    return found


def ranking_faults(promise, given, ranked):
    """How `rank` breaks the promise of a Shop without `new_since`, for a user with no history."""
    offered = {item for item in given if item in promise.allowed}
    found = [f"{item} is not allowed" for item in ranked if item not in offered]
    if sorted(map(promise.product, ranked)) != sorted({*map(promise.product, offered)}):
        found.append("it does not hold each product once")
    return found


def page_faults(promise, shelves):
    """How a page of shelves breaks its promise. No pin holds there, and no product repeats."""
    plain = promise._replace(pinned={})
    found = [fault for items in shelves for fault in faults(plain, items, is_fresh=False)]
    held = Counter(promise.product(item) for items in shelves for item in items)
    return found + [f"{product} is repeated" for product, count in held.items() if count > 1]
