"""What the commands print. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import io
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from coldrec_spark.evaluation import words
from coldrec_spark.evaluation.findings import Estimate, Findings
from coldrec_spark.log import log

LONG_SECONDS = 3
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Progress(logging.Handler):
    """One line on standard error for each stage that has ended.

    A terminal also shows the running stage, with its time and a bar of Spark's tasks.
    """

    def __init__(self, hide: Callable[[str], str]) -> None:
        super().__init__()
        self._hide, self._console = hide, Console(stderr=True)
        self._running: list[tuple[str, float]] = []
        self._spinner = Spinner("dots")
        self._live = Live(
            console=self._console, get_renderable=self._now, transient=True, redirect_stdout=False
        )
        self.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
        )

    def __enter__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a title's letters
            sys.stdout.reconfigure(errors="backslashreplace")
        log.addHandler(self)
        log.setLevel(logging.DEBUG)

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        log.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if started := getattr(record, "started", None):
            self._running.append((_plain(self._hide(started)), time.monotonic()))
        elif hasattr(record, "ended"):
            del self._running[-1:]
        if record.levelno < logging.INFO:
            pass
        elif self._console.is_terminal:
            style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno, "dim")
            self._console.print(
                Text(_plain(self._hide(record.getMessage())), style), soft_wrap=True
            )
        else:
            self._console.out(_plain(self._hide(self.format(record))), highlight=False)
        if self._running and self._console.is_interactive:
            self._live.start()
        else:
            self._live.stop()

    def _now(self) -> Table:
        """Rich calls this from a thread of its own, four times a second."""
        line = Table.grid(padding=(0, 1))
        for name, start in self._running[-1:]:
            from coldrec_spark.engine import session  # only commands with Spark have stages

            seconds = time.monotonic() - start
            done, tasks = session.running_tasks() if seconds > LONG_SECONDS else (0, 0)
            bar = (ProgressBar(tasks, done, width=24), Text(f"{done}/{tasks} tasks"))
            line.add_row(self._spinner, Text(f"{name}: {seconds:.0f} s"), *(bar if tasks else ()))
        return line


def say(text: str) -> None:
    print(_plain(text), flush=True)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    shown = Table(box=None, pad_edge=False)
    for heading in headings:
        shown.add_column(Text(heading), overflow="fold")
    for row in rows:
        shown.add_row(*(Text(_plain("" if cell is None else str(cell))) for cell in row))
    if title:
        say(title)
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(shown)


def findings(found: Findings) -> None:
    verdict = words.verdict(found)
    say(
        f"\n{found.task}: {found.protocol}\n\n{verdict.advice}\n"
        + "\n".join(verdict.grounds)
        + "\n"
    )
    rows = [
        [method, *(_figure(found.overall(m).get(method)) for m in found.metrics)]
        for method in found.estimates
    ]
    table(["method", *found.metrics], rows)
    for metric, segments in found.breakdowns().items():
        if metric in (found.headline, "RMSE") or metric not in found.metrics:
            cells = [found.overall(metric, segment) for segment in segments]
            rows = [
                [m, *(f"{cell[m].value:.4f}" if m in cell else "" for cell in cells)]
                for m in cells[0]
            ]
            table(["method", *segments], rows, f"\n{words.breakdown(metric)}")
    say("\n" + "\n".join(words.comparisons(found)))


def _figure(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.value:.4f}" + (
        f" ({estimate.low:.3f}-{estimate.high:.3f})" if estimate.low is not None else ""
    )


def _plain(text: str) -> str:
    return _CONTROL.sub("?", text)
