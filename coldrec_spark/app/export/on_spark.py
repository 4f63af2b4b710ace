"""An export of any size, from and to wherever Spark can reach."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, maintenance, titles
from coldrec_spark.app.config import Config
from coldrec_spark.app.export.replacing import replacing
from coldrec_spark.app.export.request import BETWEEN_REASONS, FORMULA, WHOLE_NUMBER, Request
from coldrec_spark.engine.files import Files, as_uri


def export(config: Config, request: Request) -> None:
    inputs, store = jobs.start(config)
    with replacing(Files(store.spark), request) as scratch:
        blocked = maintenance.blocked_today(inputs, config)
        rows = maintenance.without_blocked(store.read(request.table), request.table, blocked)
        if request.is_flat:
            rows = _flat(rows, titles.published(config, inputs, store), request)
        else:
            rows = _by_key(rows, request)
        rows = rows.repartition(1) if request.is_one_file else rows
        rows = rows.sortWithinPartitions(*rows.columns[: 1 + request.is_flat])
        rows = _as_cells(rows, request) if request.kind == "csv" else rows
        trims = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer = rows.write.format(request.kind.replace("jsonl", "json"))
        writer.options(header=True, escape='"', **trims).save(as_uri(scratch))


def _by_key(lists: DataFrame, request: Request) -> DataFrame:
    entries = F.sort_array(F.collect_list(F.struct(*request.entry)))
    return lists.groupBy(request.key).agg(
        entries.alias(request.entries), F.max("run_id").alias("run_id")
    )


def _flat(lists: DataFrame, named: DataFrame | None, request: Request) -> DataFrame:
    if named is None:
        return lists.withColumn("title", F.lit(None).cast("string")).select(request.flat_columns)
    return lists.join(named.toDF("item_id", "title"), "item_id", "left").select(
        request.flat_columns
    )


def _as_cells(rows: DataFrame, request: Request) -> DataFrame:
    if request.is_flat:
        rows = rows.withColumn("reasons", F.array_join("reasons", BETWEEN_REASONS))
    else:
        rows = rows.withColumn(request.entries, F.to_json(request.entries))
    return rows.select(
        *(_as_text(F.col(n)).alias(n) if n in request.guarded else n for n in rows.columns)
    )


def _as_text(cell: Column) -> Column:
    is_formula = cell.rlike(FORMULA) & ~cell.rlike(WHOLE_NUMBER)
    return F.when(is_formula, F.concat(F.lit("'"), cell)).otherwise(cell)
