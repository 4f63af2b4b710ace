"""What may go out of lists that were made earlier: for both exporters, and for a rollback.

A run and the Scorer make their lists afresh, so they ask `may_be_shown` and `Pins.of` before the
cut, and their lists stay full. `may_go_out` asks the same two after it. It changes no list that
was made under the same rules at the same moment.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark import columns
from coldrec_spark.kernels.arrays import Array, places, single
from coldrec_spark.kernels.operands import are_near
from coldrec_spark.model.rules.availability import flags, may_be_shown
from coldrec_spark.model.rules.distance import PLACE, item_spots, query_spots
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.model.rules.products import has_variants, products_of
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.storable import storable

JUDGED_FACTS = ("published", "expires", "allowed", "barred", "match", "group", "variant_of", *PLACE)
OWN_PLACE = ("own_latitude", "own_longitude")


@storable
@dataclass(frozen=True)
class RulesInForce:
    """The rules and the pins of some day."""

    rules: RuleSettings
    pins: Pins | None


def may_go_out(rows: pa.Table, table: str, in_force: RulesInForce, moment: float) -> pa.Table:
    """The rows that are allowed at this moment, in order, and with their ranks closed up.

    `rows` holds whole lists of the published `table`. Beside its own columns, each row has today's
    JUDGED_FACTS of its item, which are null if that has left the catalog, and these two:

        wanted      the value of `rules.same` of its user or query, or null
        is_struck   the pair is excluded, or its user has had the item or is no longer listed

    Under `rules.near`, the place of its user or query stands in the columns OWN_PLACE.
    """
    key = columns.LIST_KEYS[table]
    meets_same = flags(pc.equal(rows["wanted"], rows["match"])) | flags(rows["wanted"].is_null())
    rows = rows.filter(may_be_shown(rows, moment) & meets_same & ~flags(rows["is_struck"]))
    if near := in_force.rules.near:
        own = query_spots(rows.select(OWN_PLACE).rename_columns(PLACE))
        rows = rows.filter(are_near(own, item_spots(rows, near)))
    if not rows.num_rows:
        return rows
    rows = rows.filter(~_is_pinned(rows) | _has_a_pin(rows, key, in_force.pins, moment))
    has_shelves = table == columns.PERSONAL_SHELVES
    list_columns = [key, "shelf_rank"] if has_shelves else [key]
    rows = rows.sort_by([(name, "ascending") for name in (*list_columns, "rank")])
    if table != columns.ITEM_AUDIENCES:
        if has_variants(rows):
            rows = rows.filter(_has_room(rows, products_of(rows), [key], 1))
        if cap := in_force.rules.cap:
            rows = rows.filter(_has_room(rows, single(rows["group"]), list_columns, cap))
    list_number = _numbered(rows, list_columns)
    if has_shelves:
        user_number = _numbered(rows, [key])
        first_shelf = list_number[np.searchsorted(user_number, user_number)]
        rows = _with_ranks(rows, "shelf_rank", list_number - first_shelf + 1)
    return _with_ranks(rows, "rank", places(list_number) + 1)


def by_person(audiences: pa.Table) -> pa.Table:
    """Whole users' rows of the audiences, ranked for each user: the best match first."""
    order = [("user_id", "ascending"), ("score", "descending"), ("item_id", "ascending")]
    rows = audiences.sort_by(order)
    return _with_ranks(rows, "rank", places(_numbered(rows, ["user_id"])) + 1)


def _is_pinned(rows: pa.Table) -> Array:
    return flags(pc.equal(rows["origin"], columns.PINNED))


def _has_a_pin(rows: pa.Table, key: str, pins: Pins | None, moment: float) -> Array:
    """Which pinned rows a pin still puts into their list."""
    found = np.zeros(rows.num_rows, bool)
    pinned = np.flatnonzero(_is_pinned(rows))
    if pins is None or not len(pinned):
        return found
    keys = pc.dictionary_encode(single(rows[key].take(pinned)))
    list_number, pin = pins.of(keys.dictionary, moment)
    held = pa.table({"list": list_number, "item_id": pins.rows["item_id"].take(pin)})
    asked = pa.table(
        {
            "row": pinned,
            "list": keys.indices.cast(pa.int64()),
            "item_id": rows["item_id"].take(pinned),
        }
    )
    kept = asked.join(held, ["list", "item_id"], join_type="left semi", use_threads=False)
    found[np.asarray(kept["row"], np.int64)] = True
    return found


def _has_room(rows: pa.Table, groups: pa.Array, list_columns: list[str], cap: int) -> Array:
    """As in a run, a group's places go to its pinned rows first, and then by rank."""
    group = np.asarray(pc.dictionary_encode(groups).indices.fill_null(-1))
    cell = (_numbered(rows, list_columns) << 32) + group + 1
    order = np.lexsort((~_is_pinned(rows), cell))
    fits = np.empty(rows.num_rows, bool)
    fits[order] = places(cell[order]) < cap
    return np.asarray(fits | (group < 0))


def _numbered(rows: pa.Table, names: list[str]) -> Array:
    """For sorted rows, a number that rises by 1 wherever one of these columns changes."""
    changes = np.zeros(rows.num_rows, bool)
    for name in names:
        codes = np.asarray(pc.dictionary_encode(single(rows[name])).indices)
        changes[1:] |= codes[1:] != codes[:-1]
    return np.cumsum(changes, dtype=np.int64)


def _with_ranks(rows: pa.Table, name: str, ranks: Array) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, pa.array(ranks, pa.int32()))
