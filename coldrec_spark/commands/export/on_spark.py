"""An export of any size, from and to wherever Spark can reach."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from coldrec_spark.commands import gating
from coldrec_spark.commands.context import Context
from coldrec_spark.commands.current_rules import CurrentRules
from coldrec_spark.commands.export import formats
from coldrec_spark.commands.export.replacing import replacing
from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.frames import map_tasks
from coldrec_spark.output import gates
from coldrec_spark.settings.config import Config
from coldrec_spark.stored import lineage


def export(
    config: Config, request: ExportRequest, moment: int, accepted: Collection[str], refusal: str
) -> None:
    def formatted(rows: pa.Table) -> pa.Table:
        shaped = formats.shaped(rows, request)
        return shaped if request.kind == "parquet" else formats.as_text(shaped, request)

    def of_task(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """A batch may end in the middle of a list, which then waits for the next."""
        waiting: list[pa.Table] = []
        for batch in batches:
            rows = pa.concat_tables([*waiting, batch])
            cut = pc.index(rows[request.key], rows[request.key][-1]).as_py()
            waiting = [rows.slice(cut)]
            yield formatted(rows.slice(0, cut))
        yield from map(formatted, waiting)

    context = Context.of(config)
    store, live = context.store, lineage.live_run(context.store, config.job)
    published = lineage.live_table(store, config.job, request.table).frame
    with replacing(Files(store.spark), request) as scratch, context.working():
        today = CurrentRules.of(context, max(moment, live.as_of_moment if live else 0), published)
        rows = today.applied(request.table, published)
        lost = gating.of_change(
            rows, published, request.key, (live and live.lists) or 0, config.gates
        )[0]
        gates.enforce(gates.accepting([lost], accepted), refusal)
        rows = rows.join(today.facts.select("item_id", "title"), "item_id")
        rows = rows.repartition(1) if request.is_one_file else rows.repartition(request.key)
        rows = rows.sortWithinPartitions(
            request.key, *(name for name in request.entry if name.endswith("rank"))
        )
        schema = from_arrow_schema(formatted(to_arrow_schema(rows.schema).empty_table()).schema)
        rows = map_tasks(
            rows, of_task, ", ".join(f"{one.name} {one.dataType.simpleString()}" for one in schema)
        )
        trims = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer = rows.write.format(request.kind.replace("jsonl", "text"))
        writer.options(header=True, escape='"', **trims).save(as_uri(scratch))
        request.name_parts(Files(store.spark), scratch)
