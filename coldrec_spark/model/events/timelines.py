"""Each user's events on each item, side by side, and what their undos and returns take back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldrec_spark.kernels.arrays import Array, places
from coldrec_spark.model.events.histories import DISLIKE, LIKE, UNDO
from coldrec_spark.model.events.types import TypeTable

# An undated dislike or undo comes after every dated event, and any other undated event before.
BEFORE_ALL, AFTER_ALL = -1e18, 1e18
# Quantities such as 0.1 + 0.2 - 0.3 leave a rounding error, which is no unit.
NO_UNIT = 1e-6
# Each return of a cell costs a round. So those before its last 100 count as made with the first of
# these, which only a till's "guest" account or a bot will meet.
MAX_RETURNS = 100


@dataclass(frozen=True)
class Timelines:
    """Events, ascending by *cell*, which is a user and an item. In a cell they have no order."""

    cell: Array
    starts: Array
    """Each cell's first row."""
    type: Array
    """The place in the TypeTable."""
    kind: Array
    """A like's type with a negative quantity is an UNDO."""
    time: Array
    """Seconds, or NaN."""
    strength: Array
    """Of a like or a term, before its rating. It is 0 for a low rating, which is no like."""
    rating: Array
    """Of a like's type, or NaN."""
    is_low: Array
    """Whether the rating makes the row a dislike."""
    quantity: Array
    """Without its sign, and 0 where there is none."""

    @cached_property
    def moment(self) -> Array:
        """The time by which events are ordered. At one moment, a dislike or an undo is later."""
        is_undated = np.isnan(self.time)
        if not is_undated.any():
            return self.time
        is_late = (self.kind == DISLIKE) | (self.kind == UNDO)
        return np.where(is_undated, np.where(is_late, AFTER_ALL, BEFORE_ALL), self.time)

    def per_cell(self, how: np.ufunc, values: Array) -> Array:
        return values if len(self.starts) == len(values) else how.reduceat(values, self.starts)

    def latest(self, is_chosen: Array) -> Array:
        """For each cell, the moment of its last chosen row, or minus infinity."""
        return self.per_cell(np.maximum, np.where(is_chosen, self.moment, -np.inf))


def taken_back(events: Timelines, types: TypeTable) -> Array:
    """For each row, whether an undo or a return has cancelled it."""
    is_undo, is_taken = events.kind == UNDO, np.zeros(len(events.cell), bool)
    if not is_undo.any():
        return is_taken
    is_like = (events.kind == LIKE) & ~events.is_low
    is_dislike = (events.kind == DISLIKE) | events.is_low
    is_return = is_undo & (events.quantity > 0)
    for undo in np.unique(events.type[is_undo]):
        is_own, is_named = is_undo & (events.type == undo), types.undoes[undo][events.type]
        whole = events.latest(is_own & ~is_return)[events.cell]
        is_taken |= is_like & is_named & (events.moment <= whole)
        if types.is_selective[undo]:  # a dislike has no units, so a quantity does not matter
            is_taken |= (
                is_dislike & is_named & (events.moment <= events.latest(is_own)[events.cell])
            )
    if is_return.any():
        has_return = events.per_cell(np.logical_or, is_return)[events.cell]
        likes = np.flatnonzero((events.kind == LIKE) & ~is_taken & has_return)
        returned = _returned(events, types, likes, np.flatnonzero(is_return))
        is_taken[returned] = is_like[returned]  # a low rating outlasts the return of its purchase
    return is_taken


def _returned(events: Timelines, types: TypeTable, likes: Array, returns: Array) -> Array:
    """Those of the rows `likes` of which the rows `returns` leave no unit.

    Likes of one cell, type and moment are a *lot*, and stand or fall together. A return takes from
    the strongest type first, and there from the latest lot. Each round of the loop serves the next
    return of every cell at once.
    """
    cell, moment, code = events.cell, events.moment, events.type
    likes = likes[
        np.lexsort((code[likes], -moment[likes], -types.weight[code[likes]], cell[likes]))
    ]
    starts_lot = differs_from_previous(cell[likes], moment[likes], code[likes])
    lots, lot_of_like = likes[starts_lot], np.cumsum(starts_lot) - 1
    left = np.bincount(lot_of_like, np.where(events.quantity[likes], events.quantity[likes], 1))
    is_emptied = np.zeros(len(lots), bool)

    returns, returned_at, units = _merged_returns(events, returns)
    first_return = np.searchsorted(cell[returns], cell[lots])
    return_count = np.searchsorted(cell[returns], cell[lots], "right") - first_return
    waiting, turn = np.arange(len(lots)), 0
    while len(waiting := waiting[(return_count[waiting] > turn) & ~is_emptied[waiting]]):
        serving, lot = first_return[waiting] + turn, lots[waiting]
        is_reached = moment[lot] <= returned_at[serving]
        is_reached &= types.returns[code[returns[serving]], code[lot]]
        reached, wanted = waiting[is_reached], units[serving[is_reached]]
        before = _sums_before(left[reached], cell[lots[reached]])
        taken = np.clip(wanted - before, 0, left[reached])
        left[reached] -= taken
        is_emptied[reached] = (taken > 0) & (left[reached] < NO_UNIT)
        turn += 1
    return np.asarray(likes[is_emptied[lot_of_like]])


def _merged_returns(events: Timelines, rows: Array) -> tuple[Array, Array, Array]:
    """The returns in the order in which they are served: a row of each, its moment, its units."""
    rows = rows[np.lexsort((-events.moment[rows], events.cell[rows]))]
    cell, code = events.cell[rows], events.type[rows]
    beyond = np.maximum(places(cell) - (MAX_RETURNS - 1), 0)
    moment = events.moment[rows[np.arange(len(rows)) - beyond]]
    order = np.lexsort((code, moment, cell))
    starts = np.flatnonzero(differs_from_previous(cell[order], moment[order], code[order]))
    units = np.add.reduceat(events.quantity[rows[order]], starts)
    return rows[order[starts]], moment[order[starts]], units


def _sums_before(values: Array, cell: Array) -> Array:
    """For each value, the sum of the earlier ones of its cell.

    The sums double their reach at each step. One running sum over all cells would let a huge
    quantity, such as a barcode in the wrong column, swallow the units of other users.
    """
    place, sums, reach = places(cell), np.zeros(len(values)), 1
    rows = np.flatnonzero(place)
    sums[rows] = values[rows - 1]
    while len(rows := rows[place[rows] > reach]):
        sums[rows] += sums[rows - reach]
        reach *= 2
    return sums


def differs_from_previous(*columns: Array) -> Array:
    """For each row, whether it is the first or differs from the one before in any column."""
    differs = np.ones(len(columns[0]), bool)
    differs[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return differs
