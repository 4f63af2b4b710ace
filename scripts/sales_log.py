"""The tutorial's data: the order lines of a generated homeware shop.

A later last day gives the same lines and then more, as a shop's next export would.
"""

from __future__ import annotations

import argparse
import csv
import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

FIRST_DAY, LAST_DAY = date(2025, 3, 3), date(2025, 6, 30)
HEADER = ("order_id", "customer_id", "product_id", "product_name", "quantity", "order_date")
SITE_HEADER = ("customer_id", "event", "product_id", "product_name", "room", "event_date")
ROOM_NAMES = ("Kitchen", "Garden", "Study", "Bathroom", "Outdoors", "Living room")
ROOMS = (
    ("teapot", "mug", "milk jug", "cake stand", "sugar bowl", "tea towel"),
    ("watering can", "plant pot", "trowel", "bird feeder", "seed tin", "kneeling pad"),
    ("notebook", "pencil case", "desk tidy", "letter rack", "diary", "bookend"),
    ("soap dish", "bath mat", "wash bag", "shower cap", "bathrobe", "laundry basket"),
    ("picnic rug", "flask", "cool box", "deckchair", "parasol", "hamper"),
    ("cushion", "candle", "lampshade", "throw", "vase", "photo frame"),
)
STYLES = (
    "Striped",
    "Dotted",
    "Floral",
    "Tartan",
    "Coral",
    "Indigo",
    "Mustard",
    "Woodland",
    "Harbour",
    "Vintage",
)
OPENING_RANGE, LAUNCHES_A_DAY, ORDERS_A_DAY, CUSTOMERS = 150, 1.7, 30, 400


class Product(NamedTuple):
    code: str
    name: str
    room: int
    style: str
    launch: float
    appeal: float


def order_lines(last_day: date) -> Iterator[tuple[object, ...]]:
    """An order keeps to one room and leans to one style. No name says which room it is for."""
    luck = random.Random(1)
    kinds = [(n, thing, s) for n, room in enumerate(ROOMS) for thing in room for s in STYLES]
    luck.shuffle(kinds)
    launches = [(n - OPENING_RANGE) / LAUNCHES_A_DAY for n in range(len(kinds))]
    products = [
        Product(f"P{n + 1:03}", f"{style} {thing}", room, style, day, luck.lognormvariate(0, 0.5))
        for n, ((room, thing, style), day) in enumerate(zip(kinds, launches, strict=True))
    ]
    tastes = [(luck.randrange(len(ROOMS)), luck.choice(STYLES)) for _ in range(CUSTOMERS)]
    for order in range(ORDERS_A_DAY * ((last_day - FIRST_DAY).days + 1)):
        day, customer = order // ORDERS_A_DAY, luck.randrange(CUSTOMERS)
        room, style = tastes[customer]
        room = room if luck.random() < 0.7 else luck.randrange(len(ROOMS))
        shelf = [product for product in products if product.room == room and product.launch <= day]
        chances = [product.appeal * (6 if product.style == style else 1) for product in shelf]
        for chosen in sorted(set(luck.choices(shelf, chances, k=luck.randint(2, 5)))):
            quantity = -1 if luck.random() < 0.01 else luck.randint(1, 3)
            who = (f"O{order + 1:05}", f"C{customer + 1:03}")
            yield (*who, chosen.code, chosen.name, quantity, FIRST_DAY + timedelta(day))


def site_events(last_day: date) -> Iterator[tuple[object, ...]]:
    """Each purchase follows a view, and a page on which something else was shown."""
    luck, seen = random.Random(2), []
    for _, customer, code, name, quantity, day in order_lines(last_day):
        room = next(ROOM_NAMES[n] for n, own in enumerate(ROOMS) if str(name).endswith(own))
        seen.append(product := (code, name, room))
        yield customer, "impression", *luck.choice(seen[-500:]), day
        yield customer, "view", *product, day
        if luck.random() < 0.6:
            yield customer, "purchase", *product, day
            yield from [(customer, "refund", *product, day)] * (quantity == -1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("last_day", nargs="?", type=date.fromisoformat, default=LAST_DAY)
    parser.add_argument("--site", action="store_true", help="write the site's log of events")
    asked = parser.parse_args()
    asked.file.parent.mkdir(parents=True, exist_ok=True)
    header, lines = (SITE_HEADER, site_events) if asked.site else (HEADER, order_lines)
    with asked.file.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *lines(asked.last_day)])
