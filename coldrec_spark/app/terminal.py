"""What the commands print. Users' text is never read as markup or as control codes."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Sequence

from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

from coldrec_spark.core.log import log
from coldrec_spark.evaluation import words
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.metrics import Estimate

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Progress(logging.Handler):
    """Stages on standard error: with a spinner on a terminal, and as plain lines elsewhere."""

    def __init__(self, hide: Callable[[str], str]) -> None:
        super().__init__()
        self._hide, self._console = hide, Console(stderr=True)
        self._status = Status("", console=self._console)
        self._running: list[str] = []
        self.setFormatter(
            logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
        )

    def __enter__(self) -> None:
        log.addHandler(self)
        log.setLevel(logging.DEBUG)

    def __exit__(self, *_: object) -> None:
        self._status.stop()
        log.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if started := getattr(record, "started", None):
            self._running.append(started)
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
        if self._running and self._console.is_terminal:
            self._status.update(Text(self._running[-1]))
            self._status.start()
        else:
            self._status.stop()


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
                [m, *(f"{one[m].value:.4f}" if m in one else "" for one in cells)] for m in cells[0]
            ]
            table(["method", *segments], rows, f"\n{words.breakdown(metric)}")
    say("\n" + "\n".join(words.comparisons(found)))


def _figure(one: Estimate | None) -> str:
    if one is None:
        return ""
    return f"{one.value:.4f}" + (f" ({one.low:.3f}-{one.high:.3f})" if one.low is not None else "")


def _plain(text: str) -> str:
    return _CONTROL.sub("?", text)
