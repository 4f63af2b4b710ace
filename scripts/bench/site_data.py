"""The public sites that have times, as pandas tables. COLDREC_DATA names their folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

Tables = tuple[pd.DataFrame, pd.DataFrame]
TEXT, VALUE, VALUES = {"kind": "text"}, {"kind": "category"}, {"kind": "category", "separator": "|"}


@dataclass(frozen=True)
class Site:
    read: Callable[[Path], Tables]
    fields: dict[str, dict[str, str]]
    new_for: pd.Timedelta
    horizon: pd.Timedelta
    moments: Sequence[str]

    @cached_property
    def tables(self) -> Tables:
        """The catalog, and the events in the order of their times."""
        catalog, events = self.read(Path(os.environ["COLDREC_DATA"]))
        events = events.astype({"user_id": str, "item_id": str}).sort_values("time", kind="stable")
        return catalog.astype({"item_id": str}), events


def in_parquet(name: str, data: Path) -> Tables:
    return pd.read_parquet(data / name / "catalog.parquet"), pd.read_parquet(
        data / name / "events.parquet"
    )


def news(data: Path) -> Tables:
    catalog = pd.read_csv(data / "news/catalog.csv", parse_dates=["published"])
    return catalog, pd.read_parquet(data / "news/events.parquet")


def retail(data: Path) -> Tables:
    """Without returns and postage. A product is published at its first sale."""
    lines = pd.concat(pd.read_csv(day, dtype=str) for day in sorted(data.glob("retail/*.csv")))
    is_sale = (lines["Quantity"].astype(float) > 0) & (lines["UnitPrice"].astype(float) > 0)
    lines = lines[is_sale & lines["StockCode"].str.match(r"\d")]
    lines = lines.assign(
        user_id=lines["CustomerID"],
        item_id=lines["StockCode"],
        time=pd.to_datetime(lines["InvoiceDate"]),
    )
    catalog = lines.groupby("item_id").agg(
        published=("time", "min"), title=("Description", "first")
    )
    return catalog.reset_index(), lines[["user_id", "item_id", "time"]].dropna()


def _site(
    read: Callable[[Path], Tables], fields: dict, days: tuple[float, float], *moments: str
) -> Site:
    return Site(read, fields, pd.Timedelta(days=days[0]), pd.Timedelta(days=days[1]), moments)


SITES = {
    "library": _site(
        partial(in_parquet, "library"),
        {"title": TEXT, "author": VALUE, "subjects": VALUES},
        (90, 30),
        "2023-11-01",
        "2024-02-15",
        "2024-05-01",
    ),
    "toys": _site(
        partial(in_parquet, "toys"), {"title": TEXT}, (90, 30), "2013-03-01", "2013-11-01"
    ),
    "wines": _site(
        partial(in_parquet, "wines"),
        {"title": TEXT, "winery": VALUE, "region": VALUE, "colour": VALUE},
        (365, 90),
        "2018-03-01",
        "2019-10-01",
    ),
    "games": _site(
        partial(in_parquet, "games"),
        {"title": TEXT, "genres": VALUES, "developer": VALUE},
        (365, 90),
        "2015-05-01",
        "2015-09-01",
    ),
    "retail": _site(retail, {"title": TEXT}, (30, 21), "2011-04-15", "2011-06-10"),
    "news": _site(news, {"section": VALUE}, (2, 1 / 8), "2017-10-05T12:00", "2017-10-08T15:00"),
}
