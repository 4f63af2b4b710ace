"""`coldrec runs`: what past runs did."""

from __future__ import annotations

from collections.abc import Iterator

from coldrec_spark import columns
from coldrec_spark.commands import published, terminal
from coldrec_spark.commands.labels import scale_text
from coldrec_spark.config import Config
from coldrec_spark.errors import ConfigError
from coldrec_spark.features.ratings import RatingScale
from coldrec_spark.output import lineage
from coldrec_spark.output.summary import RunSummary, recent


def show(config: Config, run_id: str | None, limit: int) -> None:
    tables = published.tables_of(config)
    found = recent(tables.find(columns.RUNS), limit, run_id)
    if run_id:
        if not found:
            raise ConfigError(f"There is no run {run_id}.")
        terminal.say(found[0].to_json())
        return
    live = lineage.live_run(tables, config.job)
    is_live = [one for one in found if live and one.run_id == live.run_id]
    rows = [
        (
            one.run_id,
            one.mode,
            one.as_of_text,
            one.status + " (live)" * (one in is_live),
            one.counts.get("rows"),
            f"{sum(one.seconds.values()):.0f}",
            one.error or one.model.get("restored_run_id"),
        )
        for one in found
    ]
    terminal.table(["run", "mode", "as of", "status", "rows", "seconds", "note"], rows)
    for line in (line for one in is_live for line in learned(one)):
        terminal.say(line)


def learned(run: RunSummary) -> Iterator[str]:
    for name, scale in run.model.get("ratings", {}).items():
        yield scale_text(name, RatingScale(**scale))
    if clock := run.model.get("clock"):
        yield (
            f"Clock: an item's pace has a half-life of {clock['half_life']}, replays look {clock['horizon']} "
            f"ahead, and the best simple rule looks {clock['window']} back."
        )
