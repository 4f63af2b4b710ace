"""A catalog as blocks, and what a model takes from it: the known items, and their terms."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import flatten, lookup, numbers, single, taken
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.text import groups_of, unit_hashes
from coldrec_spark.learning.log import USAGE
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.rules.availability import FACTS, flags
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.settings.personal import PersonalSettings

KNOWN_FACTS = pa.schema(
    [FACTS.field(n) for n in ("item_id", "title", "published", "is_new", "in_scope")]
)
SCALING_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class CatalogBlocks:
    facts: Passes
    """Tables of KNOWN_FACTS."""
    terms: Passes
    """Tables of `item_id` and each field's terms."""
    size: int
    in_scope: int
    first_published: int | None
    """Of those in scope. No pair has coexisted for longer."""
    is_dated: bool
    takes_all: bool
    """Whether old items are candidates too."""


@dataclass(frozen=True)
class Limits:
    """How many rows the known items may have."""

    items: int
    terms: int
    min_users: int
    keeps_strays: bool
    """Whether an item that the catalog lacks is known. It still says what its users like."""
    seed: int

    @staticmethod
    def of(settings: ContentSettings) -> Limits:
        terms = settings.profiles.max_terms if isinstance(settings, PersonalSettings) else 0
        keeps_strays = isinstance(settings, PersonalSettings)
        return Limits(
            settings.hybrid.warm_items, terms, settings.min_users, keeps_strays, settings.seed
        )


def known_items(
    catalog: CatalogBlocks, usage: Passes | None, limits: Limits
) -> tuple[pa.Table, float]:
    """KNOWN_FACTS and USAGE by id, and how many cells of the log are of items outside the catalog.

    Bound: twice the limits. Items are dealt to groups by a hash, so no group needs to give more
    than twice its share.
    """
    if usage is None:
        groups = catalog.facts.regroup(_dealt, _most_used, limits).collect()
    else:
        groups = usage.joined(catalog.facts, _dealt, _most_used, limits).collect()
    rows = pa.concat_tables([_joined([]), *(rows for rows, _ in groups)])
    return _first(rows, limits, 1).sort_by("item_id").combine_chunks(), sum(n for _, n in groups)


def _dealt(rows: pa.Table, groups: int, _: Limits) -> list[tuple[pa.Table, int]]:
    group = groups_of(rows["item_id"], groups)
    return [(rows.filter(group == number), groups) for number in range(groups)]


def _most_used(pieces: list[tuple[pa.Table, int]], limits: Limits) -> tuple[pa.Table, float]:
    rows = _joined([table for table, _ in pieces])
    is_stray = pc.and_not(rows["in_scope"].is_null(), pc.starts_with(rows["item_id"], APART))
    strays = float(np.nansum(numbers(rows["had"].filter(is_stray))))
    if not limits.keeps_strays:
        rows = rows.filter(pc.invert(is_stray))
    return _first(rows, limits, pieces[0][1]), strays


def _joined(tables: list[pa.Table]) -> pa.Table:
    """The full join of those of KNOWN_FACTS with those of USAGE."""
    facts, usage = (
        pa.concat_tables(
            [
                schema.empty_table(),
                *(t.cast(schema) for t in tables if t.column_names == schema.names),
            ]
        )
        for schema in (KNOWN_FACTS, USAGE)
    )
    ids = pa.chunked_array(
        [*facts["item_id"].chunks, *usage["item_id"].chunks], pa.string()
    ).unique()
    sides = [
        taken(t, lookup(ids, single(t["item_id"]))).drop_columns("item_id") for t in (facts, usage)
    ]
    return pa.table({"item_id": ids, **{n: side[n] for side in sides for n in side.column_names}})


def _first(rows: pa.Table, limits: Limits, groups: int) -> pa.Table:
    """Of the items, the candidates with users come first, and then the most used."""
    is_term, people = (
        np.asarray(pc.starts_with(rows["item_id"], APART)),
        np.nan_to_num(numbers(rows["people"])),
    )
    in_scope, kept = flags(rows["in_scope"]), []
    for is_among, most in (
        (~is_term, limits.items),
        (is_term & (people >= limits.min_users), limits.terms),
    ):
        own = np.flatnonzero(is_among)
        most = most if groups == 1 else min(most, 2 * math.ceil(most / groups) + 100)
        if len(own) > most:
            draw = unit_hashes(rows["item_id"].take(own), limits.seed)
            merit = (draw, ~in_scope[own], -people[own], ~(in_scope[own] & (people[own] > 0)))
            own = own[np.lexsort(merit)[:most]]
        kept.append(own)
    return rows.take(np.concatenate(kept))


def terms_of(catalog: CatalogBlocks, ids: pa.Array) -> pa.Table:
    """A row for each of these ids, of nulls where the catalog lacks it. The caller bounds them."""
    found = pa.concat_tables(
        catalog.terms.map(with_ids, ids).collect() or [pa.table({"item_id": ids})]
    )
    return taken(found, lookup(ids, single(found["item_id"]))).combine_chunks()


def with_ids(rows: pa.Table, ids: pa.Array) -> pa.Table:
    return rows.filter(lookup(rows["item_id"], ids) >= 0)


def with_scales(rows: Passes, key: str, vocabulary: Vocabulary) -> Vocabulary:
    """Add the mean of each vector and the quantiles of each number. Bound: SCALING_SAMPLE."""
    fields = list(vocabulary.fields)
    for place, field in enumerate(fields):
        if field.is_dense:
            filled = rows.map(_filled, key, field.column)
            (size,) = filled.sum_once(_size) or (0,)
            some = filled.map(_drawn, SCALING_SAMPLE / max(size, 1)).collect()
            sample = (
                pa.concat_tables(some).sort_by(key)[1]
                if some
                else pa.array([], pa.list_(pa.float32()))
            )
            fields[place] = field.fitted(sample)
    return replace(vocabulary, fields=fields)


def _filled(rows: pa.Table, key: str, column: str) -> pa.Table:
    return rows.select([key, column]).filter(np.diff(flatten(rows[column])[0]) > 0)


def _size(rows: pa.Table) -> tuple[int]:
    return (rows.num_rows,)


def _drawn(rows: pa.Table, share: float) -> pa.Table:
    return rows if share >= 1 else rows.filter(unit_hashes(rows[0], 0) < share)
