"""`coldrec results`: what followed the lists that were published."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from coldrec_spark import columns
from coldrec_spark.commands import terminal
from coldrec_spark.commands.context import Context
from coldrec_spark.errors import InputError
from coldrec_spark.evaluation import live, report
from coldrec_spark.evaluation.live import LivePeriod
from coldrec_spark.output import archive
from coldrec_spark.output.store import Store
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.moments import moment_text


def results(config: Config, report_path: Path, limit: int) -> None:
    context = Context.of(config)
    with context.working():
        periods = _periods(context.store, config, limit)
        job = context.job(context.inputs(lookback_days=None))
        if (log := job.data.get(job.log_names[0])) is None or "time" not in log.columns:
            raise InputError(
                f"`results` needs {job.log_names[0]} with a `time` column, to tell what followed "
                "a run."
            )
        if (
            source := config.inputs.get("catalog")
        ) and source.from_log:  # its items wait for nothing
            job = replace(job, data=job.data.having({"catalog": None}))
        found = live.results(job, periods)
    span = (
        f"{len(periods)} {'run' if len(periods) == 1 else 'runs'}, live from "
        f"{moment_text(periods[0].start, config.timezone)} to "
        f"{moment_text(periods[-1].end, config.timezone)}"
    )
    report_path.write_text(report.of_results(found, span), encoding="utf-8")
    terminal.say("\n".join([f"{config.job}: {span}\n", *found.verdict]))
    for column in ("origin", "rank"):
        rows = [
            (value, f"{rows:,}", f"{taken:,}", f"{rate:.2f}")
            for value, rows, taken, rate in found.by(column)
        ]
        terminal.table([column, "rows", "taken up", "per 1,000"], rows, f"\nUptake by {column}")
    if found.waits:
        terminal.table(
            ["first like within", "items"], found.waits.items(), "\nHow long new items waited"
        )
    else:
        terminal.say("\nNo item has a `published` date in this time, so none has waited.")


def _periods(store: Store, config: Config, limit: int) -> list[LivePeriod]:
    """The earliest first. Lists are live from their run's moment until the next one's."""
    periods: list[LivePeriod] = []
    end, done = config.moment, set()
    for run in archive.publications(store, columns.LISTS[config.job]):
        if run.ticket not in done and run.stamp.moment < end and len(periods) < limit:
            if (rows := run.rows()) is None:
                continue
            periods.append(LivePeriod(run.stamp.moment, end, rows, run.stamp.control))
            end = run.stamp.moment
        done.add(run.ticket)
    if not periods:
        raise InputError(
            f"{store.where(columns.LISTS[config.job])} has no run from before "
            f"{moment_text(config.moment, config.timezone)} within its retention."
        )
    return periods[::-1]
