"""The domains as one matrix in row blocks, with the titles that reasons cite."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns, together
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import lookup, single, taken
from coldrec_spark.learning.cross_domain import columns
from coldrec_spark.learning.cross_domain.matrix import Matrix
from coldrec_spark.model.events.histories import qualified
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.job import Counted, Job
from coldrec_spark.progress import stage


@stage("row blocks")
def counted_matrix(counted: Counted) -> Matrix:
    job, settings = counted.job, counted.job.settings
    assert counted.events and counted.usage
    items = columns.most_used(counted.usage, len(job.domains), settings)
    matrix = columns.matrix_of(
        counted.events, items, _titles(job, items), job.domains, counted.scales, settings
    )
    for source, overlap in zip(job.domains, matrix.overlaps, strict=False):
        if not overlap:
            raise _no_shared_user(job, source)
    columns.check_memory(matrix, settings, job.engine.driver_bytes)
    return matrix


def _titles(job: Job, items: pa.Table) -> pa.Array:
    """One for each of the items. Bound: max_items."""
    catalogs, frames = (
        {**job.data.under("source_catalogs"), job.settings.target: job.data.get("catalog")},
        [],
    )
    for name, rows in catalogs.items():
        if rows is not None and job.settings.explains:
            (prefix,) = qualified(
                job.log_names.index(f"domains.{name}"), pa.array([""])
            ).to_pylist()
            ids = F.concat(F.lit(prefix), "item_id")
            frames.append(
                rows.select(ids, rules.title(rows, job.settings)).toDF("item_id", "title")
            )
    if not frames:
        return pa.nulls(items.num_rows, pa.string())
    wanted = together(*frames).join(
        from_columns(job.engine.spark, items, "item_id string"), "item_id", "left_semi"
    )
    found = wanted.groupBy("item_id").agg(F.min("title")).toArrow()
    return single(taken(found[1], lookup(items["item_id"], single(found[0]))))


def _no_shared_user(job: Job, source: str) -> InputError:
    names = (source, job.settings.target)
    users = [job.data.frames[f"domains.{name}"].select("user_id").distinct() for name in names]
    alike = rules.misspelt(users[0], users[1], "user_id")[2]
    examples = "".join(
        f"\n  {name}: {', '.join(repr(row[0]) for row in ids.orderBy('user_id').take(5))}"
        for name, ids in zip(names, users, strict=True)
    )
    return columns.no_shared_user(
        *names, f" {alike:,} would match if case were ignored." if alike else "", examples
    )
