"""All domains as one users x items matrix, in cached row blocks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.cross_domain.model import CrossDomainModel, ItemColumns
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import ConfigError, InputError
from coldrec_spark.core.kernels.users import Layout, Packed, Users, pack
from coldrec_spark.core.kernels.vectors import Array, single
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.engine.frames import Columns, keep, together
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, stage

BYTES_PER_ROW = 32
BYTES_PER_ITEM = 200
# The solver's peak, in float64 matrices of items x components: three parts with two products
# each, their successors, and the results of a pass.
DRIVER_MATRICES = 22
MODEL_COPIES = 3


class MatrixSettings(NamedTuple):
    """All that the matrix depends on."""

    target: str
    like_from: float | None
    max_items: int
    seed: int

    @staticmethod
    def of(settings: CrossDomainSettings) -> MatrixSettings:
        return MatrixSettings(
            settings.target, settings.ratings.like_from, settings.max_items, settings.seed
        )


@dataclass(frozen=True, eq=False)
class Matrix(Noted):
    engine: Engine
    blocks: RowBlocks[Users]
    items: ItemColumns
    layout: Layout
    per_item: dict[str, Array]
    """`count, total, lowest, highest` of each column's values."""
    likes: Array
    """The sum of each column's likes."""
    users: Array
    """For each domain, its users."""
    all_users: int
    shared_users: int
    left_out: int
    """The items beyond `max_items`."""


@stage("row blocks")
def build_matrix(
    engine: Engine, data: CrossDomainData, settings: MatrixSettings, fitted: CrossDomainModel | None
) -> Matrix:
    """With a fitted model, its items are columns too, and any rows will do."""
    rated = {name: "rating" in frame.columns for name, frame in data.domains.items()}
    names = [*sorted(set(data.domains) - {settings.target}), settings.target]
    if fitted:
        names, theirs = (
            fitted.items.names,
            dict(zip(fitted.items.names, fitted.layout.is_rated, strict=True)),
        )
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
    rows = together(*frames)
    size = (data.rows or rows.count()) * BYTES_PER_ROW
    packer = partial(pack, is_rated=is_rated, seed=settings.seed)
    packed = RowBlocks.pack(engine, rows, "user_id", size, packer)
    table, left_out = _item_table(packed, settings.max_items)
    if not table.num_rows:
        raise InputError("No domain has usable rows up to as_of.")
    domain_of, found = np.asarray(table["domain"]), single(table["item_id"])
    ids = [found.filter(domain_of == number) for number in range(len(names))]
    if fitted:
        ids = [
            pa.concat_arrays(both).unique().sort()
            for both in zip(ids, fitted.items.ids, strict=True)
        ]
    items = ItemColumns(names, ids)
    for name, own in zip(names, items.ids, strict=True):
        if not len(own):
            raise InputError(f"The domain '{name}' has no usable rows up to as_of.")
    per_item = {name: np.array(table[name]) for name in ("count", "total", "lowest", "highest")}
    like_from = fitted.layout.like_from if fitted else _like_from(per_item, items.offsets, settings)
    layout = Layout(items.offsets, is_rated, like_from)
    blocks = packed.map(_onto_columns, items)
    likes, users, overlaps, everyone, shared = blocks.sum(_count_users, layout)
    for name, overlap in zip(names, overlaps, strict=False):
        if not overlap and not fitted:
            raise _no_shared_user(data, name, settings.target)
    counted = {"users": int(everyone), "shared_users": int(shared), "source_items": layout.sources}
    counted |= {"target_items": len(ids[-1]), "repeated_ratings": int(np.sum(table["repeats"]))}
    sizes = (users, int(everyone), int(shared), left_out)
    warning = (
        f"The {left_out:,} least used items are beyond max_items, and have no part in a score."
    )
    return Matrix(
        engine,
        blocks,
        items,
        layout,
        per_item,
        likes,
        *sizes,
        counts=counted,
        warnings=[warning] * bool(left_out),
    )


def check_size(matrix: Matrix, settings: CrossDomainSettings) -> None:
    count, allowed = len(matrix.likes), matrix.engine.driver_bytes
    if (needed := driver_bytes(count, settings)) > allowed:
        raise ConfigError(
            f"{count:,} items with {settings.lcca.components} components need about "
            f"{needed / 2**20:,.0f} MB on the driver, and engine.driver_mb allows "
            f"{allowed / 2**20:,.0f}. Lower lcca.solved_items, max_items, lcca.components and "
            "hybrid.svd_rank, or raise engine.driver_mb."
        )


def driver_bytes(items: int, settings: CrossDomainSettings) -> int:
    components = settings.lcca.components
    width = components + max(4, components // 8)
    if settings.method == "hybrid":
        width = max(width, settings.hybrid.svd_rank)
    solving = min(items, settings.lcca.solved_items) * width * 8 * DRIVER_MATRICES
    columns = components
    if settings.method == "hybrid":
        columns += settings.hybrid.svd_rank + 2 * settings.hybrid.cooccurring
    return max(solving, items * columns * 4 * MODEL_COPIES) + items * BYTES_PER_ITEM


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


def _item_table(packed: RowBlocks[Packed], most: int) -> tuple[pa.Table, int]:
    """One row for each of the most used items, and the number of the others. Bound: `most`."""
    sums = "count double, total double, lowest double, highest double, repeats double"
    items = packed.emit(_item_sums, f"domain int, item_id string, {sums}")
    items = items.groupBy("domain", "item_id").agg(
        *(F.sum(name).alias(name) for name in ("count", "total", "repeats")),
        F.min("lowest").alias("lowest"),
        F.max("highest").alias("highest"),
    )
    table, left_out = items.limit(min(most + 1, 2**31 - 1)).toArrow(), 0
    if table.num_rows > most:
        # By its place within its domain, so that a small domain is kept whole.
        place = F.row_number().over(
            Window.partitionBy("domain").orderBy(F.desc("count"), "item_id")
        )
        items = keep(items.withColumn("place", place))
        table, left_out = (
            items.orderBy("place", "domain").limit(most).toArrow(),
            items.count() - most,
        )
    return table.sort_by([("domain", "ascending"), ("item_id", "ascending")]), left_out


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


def _like_from(per_item: dict[str, Array], offsets: Array, settings: MatrixSettings) -> Array:
    starts = offsets[:-1]
    if settings.like_from is not None:
        return np.full(len(starts), settings.like_from, np.float32)
    lowest = np.minimum.reduceat(per_item["lowest"], starts)
    middle = (lowest + np.maximum.reduceat(per_item["highest"], starts)) / 2
    mean = np.add.reduceat(per_item["total"], starts) / np.add.reduceat(per_item["count"], starts)
    return np.asarray(np.minimum(middle, mean), np.float32)


def _onto_columns(block: Packed, items: ItemColumns) -> Users:
    return block.onto(items.columns_of(block.domains, block.items), int(items.offsets[-1]))


def _count_users(block: Users, layout: Layout) -> tuple[Array, Array, Array, int, int]:
    is_in = layout.per_domain(block.matrix) > 0
    overlap = is_in[:, :-1] & is_in[:, -1:]
    likes = layout.likes(block.matrix)
    sums = np.bincount(likes.indices, likes.data, likes.shape[1])
    return sums, is_in.sum(axis=0), overlap.sum(axis=0), len(is_in), int(overlap.any(axis=1).sum())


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
