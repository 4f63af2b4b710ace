"""Time a whole process, and watch its memory."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

FOLDER = Path(os.environ.get("COLDREC_BENCH", "out/bench")).resolve()


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mb: dict[str, int]
    """Resident memory of the Python driver, the JVM, and the largest Python worker."""


def process(*arguments: str | Path) -> Measured:
    """Run Python with these arguments, from start to exit."""
    peaks, start = {"driver": 0, "jvm": 0, "worker": 0}, time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(child.pid)
                for member in (root, *root.children(recursive=True)):
                    # For a moment, a child that the JVM starts has its memory and another name.
                    is_python = member.name().startswith("python")
                    role = "driver" if member is root else "worker" if is_python else "jvm"
                    peaks[role] = max(peaks[role], member.memory_info().rss >> 20)
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.5)
    if child.returncode:
        raise SystemExit(f"{arguments} exited with {child.returncode}")
    return Measured(time.perf_counter() - start, peaks)


def job(
    config: Path, method: str, overrides: Sequence[str] = (), name: str = ""
) -> tuple[Measured, Path]:
    """`coldrec run` into an empty output, which is returned too."""
    output = FOLDER / "outputs" / f"{config.parent.name}-{name or method}"
    shutil.rmtree(output, ignore_errors=True)
    settings = [
        f"--set={setting}" for setting in (f"method={method}", f"output={output}", *overrides)
    ]
    found = process(
        "-m", "coldrec_spark", "run", config, *settings, "--summary", output / "summary.json"
    )
    stages = json.loads((output / "summary.json").read_text())["seconds"]
    print(f"{method}: {found.seconds:.0f} s; peak MB {found.peak_mb}")
    print(
        "  " + ", ".join(f"{stage} {took:.0f}" for stage, took in stages.items() if took >= 0.5),
        flush=True,
    )
    return found, output


def read(table: Path, columns: list[str]) -> pd.DataFrame:
    from deltalake import DeltaTable

    return DeltaTable(table).to_pyarrow_table(columns=columns).to_pandas()


def require(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"WRONG ANSWER: {what}")
