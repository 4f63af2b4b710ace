"""What a Scorer returns, and how one query's lists become that."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral
from typing import NamedTuple

import pyarrow as pa

from coldrec_spark.errors import InputError
from coldrec_spark.model.lists import lists_of
from coldrec_spark.model.personal.shelves import shelves_of
from coldrec_spark.model.request import Request
from coldrec_spark.model.rules.filters import unknown_values
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.scorer.rows import as_ids
from coldrec_spark.scorer.state import State
from coldrec_spark.settings.base import MAX_LIST_LENGTH
from coldrec_spark.settings.personal import ShelfSettings

USUAL_SHELVES = ShelfSettings(because=2, trending=True)
"""Those of a config that sets none."""


@dataclass(frozen=True)
class Recommendation:
    item_id: str
    score: float
    origin: str
    reasons: list[str] | None


class Recommendations(list[Recommendation]):
    """A list, best first."""

    run_id: str
    unknown_ids: list[str]
    """The history's ids of which the run knew nothing, and which were therefore ignored."""
    unknown_values: dict[str, list[object]]
    """By attribute, the values in `where` that no candidate has."""


@dataclass(frozen=True)
class Shelf:
    name: str
    items: Recommendations


class Wishes(NamedTuple):
    """What a caller asks of a list, as they gave it."""

    k: object = None
    offset: object = 0
    exclude: object = ()
    only: object = None
    where: object = None


class Query(NamedTuple):
    rows: pa.Table
    """One row, for the model."""
    moment: int | None
    """None is the present."""
    pins: Pins | None
    unknown_ids: Iterable[str] = ()


def request_of(state: State, query: Query, wishes: Wishes, k: int) -> Request:
    """`k` is the length where the caller gave none. The request includes the earlier pages."""
    k, where = _whole(k if wishes.k is None else wishes.k, "k", 1, MAX_LIST_LENGTH), wishes.where
    if not isinstance(where := where or {}, Mapping):
        raise InputError("where must be a mapping of attributes to values.")
    without = as_ids(wishes.exclude, "exclude")
    return Request(
        k=k + _whole(wishes.offset, "offset", 0, MAX_LIST_LENGTH - k),
        moment=time.time() if query.moment is None else query.moment,
        pins=query.pins,
        where=where,
        only=None if wishes.only is None else pa.array(as_ids(wishes.only, "only"), pa.string()),
        without=pa.array(without, pa.string()) if without else None,
        types=state.run.snapshot.types.get("catalog", {}),
    )


def list_of(state: State, query: Query, request: Request, offset: int = 0) -> Recommendations:
    searches = state.searches(query.rows, request)
    return as_answer(
        state, query, request, entries_of(lists_of(searches)[offset:]) if searches else []
    )


def page_of(state: State, query: Query, wishes: Wishes) -> list[Shelf]:
    settings = getattr(state.model.settings, "shelves", None) or USUAL_SHELVES
    request = request_of(state, query, wishes, settings.k)
    if not (searches := state.searches(query.rows, request)):
        return []
    rows = shelves_of(searches, settings.model_copy(update={"k": request.k}))
    shelves = zip(
        rows["shelf_rank"].to_pylist(), rows["shelf"].to_pylist(), entries_of(rows), strict=True
    )
    return [
        Shelf(name, as_answer(state, query, request, [entry for *_, entry in own]))
        for (_, name), own in groupby(shelves, lambda row: row[:2])
    ]


def entries_of(rows: pa.Table) -> list[Recommendation]:
    cells = (rows[name].to_pylist() for name in ("item_id", "score", "origin", "reasons"))
    return list(map(Recommendation, *cells))


def as_answer(
    state: State, query: Query, request: Request, entries: list[Recommendation]
) -> Recommendations:
    answer, settings = Recommendations(entries), state.model.settings
    answer.run_id, answer.unknown_ids = state.run.stamp.run_id, list(query.unknown_ids)
    answer.unknown_values = unknown_values(
        request.where,
        settings,
        lambda column: [block.values(settings, column, request.types) for block in state.blocks],
    )
    return answer


def _whole(value: object, name: str, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}.")
    return int(value)
