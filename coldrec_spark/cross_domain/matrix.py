"""All domains as one users x items matrix, in cached row blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.errors import ConfigError, InputError
from coldrec_spark.core.kernels.users import Layout, Packed, Users, pack
from coldrec_spark.core.kernels.vectors import Array, lookup, single
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.engine import session
from coldrec_spark.engine.frames import Columns, keep, totals
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.work import Work
from coldrec_spark.ranking.rules import RuleTables

BYTES_PER_ROW = 32
# The solver's peak, in float64 matrices of items x components: three parts with two products
# each, their successors, and the results of a pass.
DRIVER_MATRICES = 22


@dataclass(frozen=True)
class CrossDomainData:
    """The job's inputs, checked and typed, without what is later than `as_of`."""

    domains: Mapping[str, DataFrame]
    """`user_id, item_id`, and optionally `rating`, `time` and `weight`."""
    users: DataFrame | None = None
    """`user_id`"""
    predict: DataFrame | None = None
    """`user_id, item_id`"""
    catalog: DataFrame | None = None
    """The target's `item_id`s, distinct."""
    rules: RuleTables = field(default_factory=RuleTables)
    rows: int | None = None
    """About how many rows the domains have, where that is known already."""


@dataclass(frozen=True)
class Items:
    """The matrix's columns: each domain's ids in ascending order, the target's last."""

    names: list[str]
    ids: list[pa.Array]

    @property
    def offsets(self) -> Array:
        return np.append(0, np.cumsum([len(ids) for ids in self.ids]))

    def columns_of(self, domains: Array, ids: pa.Array) -> Array:
        """The column of each (domain number, id), or -1."""
        columns = np.full(len(ids), -1)
        for number, (known, start) in enumerate(zip(self.ids, self.offsets, strict=False)):
            found = lookup(ids.filter(domains == number), known)
            columns[domains == number] = np.where(found < 0, -1, found + start)
        return columns

    def columns_in(self, other: Items) -> Array:
        domains = np.repeat(np.arange(len(self.ids)), np.diff(self.offsets))
        return other.columns_of(domains, pa.concat_arrays(self.ids))


@dataclass(frozen=True)
class Matrix:
    blocks: RowBlocks[Users]
    items: Items
    layout: Layout
    per_item: dict[str, Array]
    """`count, total, lowest, highest` of each column's values."""
    users: Array
    """For each domain, its users."""
    all_users: int
    shared_users: int


def without_zeros(domain: DataFrame, settings: CrossDomainSettings) -> DataFrame:
    """A weight of 0 is no event, and a rating of 0 is none where the settings say so."""
    if "rating" in domain.columns:
        return domain.where("rating != 0") if settings.ratings.zero_is_unrated else domain
    return domain.where("weight != 0") if "weight" in domain.columns else domain


def latest_rows(domain: DataFrame) -> DataFrame:
    """Of a user's repeated ratings of an item, those that the row blocks go by."""
    if not {"rating", "time"} <= set(domain.columns):
        return domain
    place = F.rank().over(Window.partitionBy("user_id", "item_id").orderBy(F.desc("time")))
    return domain.withColumn("_place", place).where("_place = 1").drop("_place")


def build_matrix(
    work: Work,
    data: CrossDomainData,
    settings: CrossDomainSettings,
    fitted: tuple[Items, Layout] | None = None,
) -> Matrix:
    """With a model's items and layout, its items are columns too, and any rows will do."""
    rated = {name: "rating" in frame.columns for name, frame in data.domains.items()}
    names = [*sorted(set(data.domains) - {settings.target}), settings.target]
    if fitted:
        names, theirs = fitted[0].names, dict(zip(fitted[0].names, fitted[1].is_rated, strict=True))
        if any(
            theirs.get(n) != is_rated and not data.domains[n].isEmpty()
            for n, is_rated in rated.items()
        ):
            raise InputError(
                f"The model was fitted on the domains {names}. Scoring needs those, with ratings "
                "where they had ratings."
            )
        rated = theirs
    is_rated = np.array([rated[name] for name in names])
    frames = [_rows(data.domains[n], at) for at, n in enumerate(names) if n in data.domains]
    rows = reduce(lambda a, b: a.unionByName(b), frames)
    size = (data.rows or rows.count()) * BYTES_PER_ROW
    rounds = math.ceil(size / (work.engine.block_mb * 2**20 * work.partitions))
    count = max(1, rounds) * work.partitions  # as many for each task
    packer = partial(pack, is_rated=is_rated, seed=settings.seed)
    packed = RowBlocks.pack(work, rows, "user_id", count, packer)
    table = _item_table(work, packed, settings)
    if not table.num_rows:
        raise InputError(f"No domain has usable rows up to {settings.as_of}.")
    domain_of, found = np.asarray(table["domain"]), single(table["item_id"])
    ids = [found.filter(domain_of == number) for number in range(len(names))]
    if fitted:
        ids = [
            pa.concat_arrays(both).unique().sort() for both in zip(ids, fitted[0].ids, strict=True)
        ]
    items = Items(names, ids)
    for name, own in zip(names, items.ids, strict=True):
        if not len(own):
            raise InputError(f"The domain '{name}' has no usable rows up to {settings.as_of}.")
    per_item = {name: np.array(table[name]) for name in ("count", "total", "lowest", "highest")}
    like_from = fitted[1].like_from if fitted else _like_from(per_item, items.offsets, settings)
    layout = Layout(items.offsets, is_rated, like_from)
    blocks = packed.map(_onto_columns, items)
    users, overlaps, everyone, shared = blocks.sum(_count_users, layout)
    for name, overlap in zip(names, overlaps, strict=False):
        if not overlap and not fitted:
            raise _no_shared_user(data, name, settings.target)
    work.counts.update(
        users=int(everyone),
        shared_users=int(shared),
        source_items=layout.sources,
        target_items=len(items.ids[-1]),
        repeated_ratings=int(pc.sum(table["repeats"]).as_py()),
    )
    return Matrix(blocks, items, layout, per_item, users, int(everyone), int(shared))


def driver_bytes(items: int, settings: CrossDomainSettings) -> int:
    components = settings.lcca.components
    width = components + max(4, components // 8)
    if settings.method == "hybrid":
        width = max(width, settings.hybrid.svd_rank)
    return items * width * 8 * DRIVER_MATRICES


def _rows(domain: DataFrame, number: int) -> DataFrame:
    value = next((F.col(name) for name in ("rating", "weight") if name in domain.columns), F.lit(1))
    time = F.unix_seconds("time") if "time" in domain.columns else F.lit(None).cast("long")
    return domain.select(
        "user_id",
        F.lit(number).cast("short").alias("domain"),
        "item_id",
        value.cast("double").alias("value"),
        time.alias("time"),
    )


def _item_table(work: Work, packed: RowBlocks[Packed], settings: CrossDomainSettings) -> pa.Table:
    """One row for each item. Bound: it is refused unless the solver's matrices fit the driver."""
    sums = "count double, total double, lowest double, highest double, repeats double"
    items = packed.emit(_item_sums, f"domain int, item_id string, {sums}")
    items = items.groupBy("domain", "item_id").agg(
        *(F.sum(name).alias(name) for name in ("count", "total", "repeats")),
        F.min("lowest").alias("lowest"),
        F.max("highest").alias("highest"),
    )
    items = keep(items, eager=False)
    count = totals(items, items=F.count("*"))["items"]
    allowed = (
        work.engine.driver_mb * 2**20 if work.engine.driver_mb else session.driver_bytes(work.spark)
    )
    if (needed := driver_bytes(count, settings)) > allowed:
        raise ConfigError(
            f"{count:,} items with {settings.lcca.components} components need about "
            f"{needed / 2**20:,.0f} MB on the driver, and engine.driver_mb allows "
            f"{allowed / 2**20:,.0f}. Lower lcca.components and hybrid.svd_rank, drop rare items "
            "with `where`, or raise engine.driver_mb."
        )
    return items.toArrow().sort_by([("domain", "ascending"), ("item_id", "ascending")])


def _item_sums(block: Packed) -> Columns:
    columns = block.users.matrix.tocsc()
    values, starts = columns.data.astype(np.float64), columns.indptr[:-1]
    return {
        "domain": block.domains,
        "item_id": block.items,
        "count": np.diff(columns.indptr),
        "total": np.add.reduceat(values, starts),
        "lowest": np.minimum.reduceat(values, starts),
        "highest": np.maximum.reduceat(values, starts),
        "repeats": block.repeats,
    }


def _like_from(per_item: dict[str, Array], offsets: Array, settings: CrossDomainSettings) -> Array:
    starts = offsets[:-1]
    if settings.ratings.like_from is not None:
        return np.full(len(starts), settings.ratings.like_from, np.float32)
    lowest = np.minimum.reduceat(per_item["lowest"], starts)
    middle = (lowest + np.maximum.reduceat(per_item["highest"], starts)) / 2
    mean = np.add.reduceat(per_item["total"], starts) / np.add.reduceat(per_item["count"], starts)
    return np.asarray(np.minimum(middle, mean), np.float32)


def _onto_columns(block: Packed, items: Items) -> Users:
    return block.onto(items.columns_of(block.domains, block.items), int(items.offsets[-1]))


def _count_users(block: Users, layout: Layout) -> tuple[Array, Array, int, int]:
    is_in = layout.per_domain(block.matrix) > 0
    overlap = is_in[:, :-1] & is_in[:, -1:]
    return is_in.sum(axis=0), overlap.sum(axis=0), len(is_in), int(overlap.any(axis=1).sum())


def _no_shared_user(data: CrossDomainData, source: str, target: str) -> InputError:
    users = [data.domains[name].select("user_id").distinct() for name in (source, target)]
    loosely = [ids.select(F.lower(F.trim("user_id"))) for ids in users]
    alike = loosely[0].intersect(loosely[1]).count()
    hint = f" {alike:,} would match if case were ignored." if alike else ""
    samples = [
        f"\n  {name}: {', '.join(repr(row[0]) for row in ids.orderBy('user_id').take(5))}"
        for name, ids in zip((source, target), users, strict=True)
    ]
    return InputError(
        f"The domains '{source}' and '{target}' have no shared user: the overlap of their user_id "
        f"columns is 0.{hint} Ids must be written alike in both.{''.join(samples)}"
    )
