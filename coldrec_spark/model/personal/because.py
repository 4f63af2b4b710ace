"""The shelf "because you liked X": a user's list, as if X were their only like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import ends_of, entry_rows, flatten, lists, places, single, taken
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid.tilting import factors_of
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.search import Search
from coldrec_spark.model.tilt import Tilt

OWN_SHARE = 0.25
"""The shelf must be about X, so only this share of an item's own part of a score counts."""


def latest_likes(model: UserRanker, rows: pa.Table, count: int) -> list[pa.Array]:
    """Each user's latest like that the model knows, or null, then the one before, and so on."""
    offsets, ids = flatten(rows["items"])
    strength, time = (np.asarray(flatten(rows[name])[1]) for name in ("strengths", "times"))
    is_like = (strength > 0) & model.knows(ids) & ~np.asarray(pc.starts_with(ids, APART))
    by = {
        "user": entry_rows(offsets),
        "age": -np.nan_to_num(time, nan=np.inf),
        "weakness": -strength,
        "id": ids,
    }
    likes = pa.table(by).filter(is_like).sort_by([(name, "ascending") for name in by])
    user = np.asarray(likes["user"])
    place, found = places(user), []
    for number in range(min(count, place.max(initial=-1) + 1)):
        row = np.full(rows.num_rows, -1)
        row[user[place == number]] = np.flatnonzero(place == number)
        found.append(single(taken(likes["id"], row)))
    return found


def about_one_like(searches: Sequence[Search], liked: pa.Array) -> list[Search]:
    """The same searches, for users of whom nothing is known but this like."""
    model, rows = searches[0].model, searches[0].rows
    assert isinstance(model, UserRanker)
    offsets, ids = ends_of(np.asarray(liked.is_valid())), liked.drop_null()
    history = {
        "items": ids,
        "strengths": np.ones(len(ids), "f4"),
        "times": np.full(len(ids), np.nan),
    }
    for name, values in history.items():
        rows = rows.set_column(rows.column_names.index(name), name, lists(offsets, values))
    vectors = model.queries(rows)
    return [
        replace(search, rows=rows, vectors=vectors, tilt=_damped(model, search))
        for search in searches
    ]


def names_of(model: UserRanker, liked: pa.Array, blocks: Sequence[CandidateBlock]) -> pa.Array:
    """Each user's name of the shelf, with the item's title, or else its id."""
    distinct = pc.dictionary_encode(liked)
    ids = distinct.dictionary
    cited = taken(model.known.names, model.known.index.find(ids)).to_pylist()
    # A reason cites an item as `id (title)`.
    known = [
        name and (name[len(item) + 2 : -1] or None)
        for item, name in zip(ids.to_pylist(), cited, strict=True)
    ]
    own = [taken(single(block.facts["title"]), block.index.find(ids)) for block in reversed(blocks)]
    titles = pc.coalesce(*own, pa.array(known, pa.string()), ids)
    return pc.binary_join_element_wise("because you liked ", titles, "").take(distinct.indices)


def _damped(model: UserRanker, search: Search) -> Tilt:
    assert search.block.traits
    own, live = search.block.traits.standing[:, 0], search.tilt and search.tilt.factors
    shift = OWN_SHARE * (own + live.shift if live else own) - own
    factors = factors_of(model, search.block, shift, search.is_used)
    return Tilt(search.is_used, lambda: search.simple_rule, factors)
