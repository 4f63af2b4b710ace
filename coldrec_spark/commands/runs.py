"""`coldrec runs`: what past runs did."""

from __future__ import annotations

from collections.abc import Iterator

from coldrec_spark import columns
from coldrec_spark.commands import published, terminal
from coldrec_spark.commands.labels import scale_text
from coldrec_spark.errors import ColdrecError, ConfigError, GateError, InputError
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.settings.config import Config
from coldrec_spark.stored import lineage
from coldrec_spark.stored.summary import RunSummary, recent


def show(config: Config, run_id: str | None, limit: int) -> None:
    tables = published.tables_of(config)
    found = recent(tables.find(columns.RUNS), limit, run_id)
    if run_id:
        if not found:
            raise ConfigError(f"There is no run {run_id}.")
        terminal.say(found[0].to_json())
        return
    live = lineage.live_run(tables, config.job)
    is_live = [run for run in found if live and run.run_id == live.run_id]
    rows = [
        (
            run.run_id,
            run.mode,
            run.as_of_in(config.timezone),
            f"{run.status} (live)" if run in is_live else run.status,
            run.counts.get("rows"),
            f"{sum(run.seconds.values()):.0f}",
            run.error or run.model.get("restored_run_id"),
        )
        for run in found
    ]
    terminal.table(["run", "mode", "as of", "status", "rows", "seconds", "note"], rows)
    for line in (line for run in is_live for line in learned(run)):
        terminal.say(line)


def outcome(config: Config, tag: str) -> None:
    """Raise what the latest run with this tag raised."""
    table = published.tables_of(config).find(columns.RUNS)
    rows = table.matching("tag", [tag]).to_pylist() if table and "tag" in table.names else []
    if not rows:
        raise ColdrecError(f"No run has the tag '{tag}': it died before it began. See its log.")
    run = RunSummary.from_row(max(rows, key=lambda row: row["started"]))
    terminal.say(run.to_json())
    if run.exit_status != 0:
        kind = {2: InputError, 3: GateError}.get(run.exit_status or 1, ColdrecError)
        raise kind(
            run.error or f"Run {run.run_id} is unfinished: it was killed, or is still going."
        )


def learned(run: RunSummary) -> Iterator[str]:
    for name, scale in run.model.get("ratings", {}).items():
        yield scale_text(name, RatingScale(**scale))
    if clock := run.model.get("clock"):
        yield (
            f"Clock: replays look {clock['horizon']} ahead, and the best simple rule looks "
            f"{clock['window']} back."
        )
    if worth := run.model.get("worth"):
        yield (
            f"Signals: learned from {run.model['learned_events']:,} held-out events. Each makes "
            "what people then took this many times as likely:"
        )
        yield from (f"  {times:5.2f}  {signal}" for signal, times in worth.items())
