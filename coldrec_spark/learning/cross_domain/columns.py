"""Choose the matrix's columns from the log's sums, and count what the solvers need of them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels.arrays import places, single
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.users import Layout
from coldrec_spark.learning.cross_domain.matrix import Matrix, counted, driver_bytes
from coldrec_spark.learning.log import Log
from coldrec_spark.model.citing import cited
from coldrec_spark.model.cross_domain.items import ItemColumns
from coldrec_spark.model.events.histories import APART
from coldrec_spark.progress import count, warn
from coldrec_spark.settings.cross_domain import CrossDomainSettings

_ITEMS = pa.schema(
    {
        "domain": pa.int64(),
        "own_id": pa.string(),
        "item_id": pa.string(),
        "people": pa.float32(),
        "raters": pa.float32(),
    }
)


def most_used(usage: Passes, domains: int, settings: CrossDomainSettings) -> pa.Table:
    """`domain, own_id, item_id, people, raters`, by domain and id. Bound: twice max_items a domain.

    Items go by their place within their domain, so that a small domain is kept whole.
    """
    most = settings.max_items
    share = min(most, 2 * math.ceil(most / usage.count) + 100)
    groups = usage.map(_usable, domains, settings.min_users, share).collect()
    items, usable = (
        pa.concat_tables([_ITEMS.empty_table(), *(own for own, _ in groups)]),
        sum(n for _, n in groups),
    )
    if usable > most:
        items, place = _placed(items)
        items = items.take(np.argsort(place, kind="stable")[:most])
        warn(
            f"The {usable - most:,} least used items are beyond max_items, and have no part "
            "in a score."
        )
    return items.sort_by([("domain", "ascending"), ("own_id", "ascending")]).combine_chunks()


def _usable(usage: pa.Table, domains: int, min_users: int, most: int) -> tuple[pa.Table, int]:
    usage = usage.filter(pc.greater_equal(usage["raters"], min_users))
    ids = usage["item_id"]
    parts = pc.extract_regex(ids, f"(?s)^{APART}(?P<domain>\\d+){APART}(?P<id>.*)$")
    domain = pc.subtract(pc.struct_field(parts, "domain").cast(pa.int64()), 1).fill_null(
        domains - 1
    )
    own = pc.coalesce(pc.struct_field(parts, "id"), ids)
    items, place = _placed(
        pa.table([domain, own, ids, usage["people"], usage["raters"]], schema=_ITEMS)
    )
    return items.filter(place < most), usage.num_rows


def _placed(items: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """By domain and the most used first, with each one's place in its domain."""
    items = items.sort_by(
        [("domain", "ascending"), ("raters", "descending"), ("own_id", "ascending")]
    )
    return items, places(np.asarray(items["domain"]))


def matrix_of(
    log: Log,
    items: pa.Table,
    titles: pa.Array,
    domains: Sequence[str],
    rated: Collection[str],
    settings: CrossDomainSettings,
) -> Matrix:
    """`items` are the `most_used`, and `rated` names the logs that have ratings."""
    domain, ids = np.asarray(items["domain"]), single(items["own_id"])
    own = [ids.filter(domain == number) for number in range(len(domains))]
    for name, some in zip(domains, own, strict=True):
        if not len(some):
            raise InputError(
                f"The domain '{name}' has no usable rows up to as_of: no item of it has "
                f"{settings.min_users} users (`min_users`)."
            )
    columns = ItemColumns(list(domains), own, cited(items["own_id"], titles))
    layout = Layout(columns.offsets, np.array([f"domains.{name}" in rated for name in domains]))
    how = (columns, layout, np.asarray(items["people"]) >= settings.min_users, log.totals.usual)
    matrix = Matrix(*how, *log.blocks.sum_once(counted, *how))
    sizes = {"source_items": layout.sources, "target_items": len(own[-1])}
    count({"users": log.totals.users, "shared_users": matrix.shared_users, **sizes})
    return matrix


def no_shared_user(source: str, target: str, hint: str = "", examples: str = "") -> InputError:
    return InputError(
        f"The domains '{source}' and '{target}' have no shared user: the overlap of their "
        f"user_id columns is 0.{hint} Ids must be written alike in both.{examples}"
    )


def check_memory(matrix: Matrix, settings: CrossDomainSettings, allowed: float) -> None:
    size = len(matrix.likes)
    if (needed := driver_bytes(size, settings)) > allowed:
        raise ConfigError(
            f"{size:,} items with {settings.lcca.components} components need about "
            f"{needed / 2**20:,.0f} MB on the driver, and engine.driver_mb allows "
            f"{allowed / 2**20:,.0f}. Lower lcca.solved_items, max_items, lcca.components and "
            "hybrid.svd_rank, or raise engine.driver_mb."
        )
