"""An export of any size, from and to wherever Spark can reach."""

from __future__ import annotations

from collections.abc import Collection

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from coldrec_spark import columns
from coldrec_spark.commands import gating
from coldrec_spark.commands.context import Context
from coldrec_spark.commands.current_rules import CurrentRules
from coldrec_spark.commands.export import formats
from coldrec_spark.commands.export.replacing import replacing
from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.frames import ddl, map_whole_keys
from coldrec_spark.model.rules.outgoing import by_person
from coldrec_spark.output import gates
from coldrec_spark.settings.config import Config
from coldrec_spark.stored import lineage


def export(
    config: Config, request: ExportRequest, moment: int, accepted: Collection[str], refusal: str
) -> None:
    def formatted(rows: pa.Table) -> pa.Table:
        shaped = formats.shaped(rows, request)
        return shaped if request.kind == "parquet" else formats.as_text(shaped, request)

    context = Context.of(config)
    store, live = context.store, lineage.live_run(context.store, config.job)
    published = lineage.live_table(store, config.job, request.table).frame
    with replacing(Files(store.spark), request) as scratch, context.working():
        today = CurrentRules.of(context, max(moment, live.as_of_moment if live else 0), published)
        lists = lineage.live_table(store, config.job, columns.LISTS[config.job]).frame
        checks = [*today.checks(lists, [live] if live else [], config.gates)]
        if request.is_by_person:
            of_users = published.repartition("user_id").sortWithinPartitions("user_id")
            published = map_whole_keys(of_users, "user_id", by_person, ddl(published))
        rows = today.applied(request.judged_as, published)
        size = (live and live.lists) or 0
        lost, _ = gating.of_change(rows, published, request.key, size, config.gates)
        gates.enforce(gates.accepting([lost, *checks], accepted), refusal)
        rows = rows.join(today.facts.select("item_id", "title"), "item_id")
        rows = rows.repartition(1) if request.is_one_file else rows.repartition(request.key)
        rows = rows.sortWithinPartitions(
            request.key, *(name for name in request.entry if name.endswith("rank"))
        )
        schema = from_arrow_schema(formatted(to_arrow_schema(rows.schema).empty_table()).schema)
        cells = ", ".join(f"{field.name} {field.dataType.simpleString()}" for field in schema)
        rows = map_whole_keys(rows, request.key, formatted, cells)
        trims = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer = rows.write.format(request.kind.replace("jsonl", "text"))
        writer.options(header=True, escape='"', **trims).save(as_uri(scratch))
        request.name_parts(Files(store.spark), scratch)
