"""The tutorial's data: the order lines of a generated homeware shop.

    python scripts/sales_log.py FILE [LAST_DAY]

A later last day gives the same lines and then more, as a shop's next export would.
"""

from __future__ import annotations

import csv
import random
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

FIRST_DAY, LAST_DAY = date(2025, 3, 3), date(2025, 6, 30)
HEADER = ("order_id", "customer_id", "product_id", "product_name", "quantity", "order_date")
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
        shelf = [one for one in products if one.room == room and one.launch <= day]
        chances = [one.appeal * (6 if one.style == style else 1) for one in shelf]
        for one in sorted(set(luck.choices(shelf, chances, k=luck.randint(2, 5)))):
            quantity = -1 if luck.random() < 0.01 else luck.randint(1, 3)
            who = (f"O{order + 1:05}", f"C{customer + 1:03}")
            yield (*who, one.code, one.name, quantity, FIRST_DAY + timedelta(day))


def write(path: str, last_day: str = LAST_DAY.isoformat()) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        lines = order_lines(date.fromisoformat(last_day))
        csv.writer(file, lineterminator="\n").writerows([HEADER, *lines])


if __name__ == "__main__":
    write(*sys.argv[1:])
