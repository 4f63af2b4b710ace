"""The spark-submit line for the installed versions."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from coldrec_spark.engine import stack

ENVIRONMENT = "environment"


def submit_command(
    job: str,
    config: Path,
    properties: dict[str, str],
    master: str | None,
    archive: str | None,
    extra: Sequence[str],
    jars: Sequence[Path] = (),
) -> str:
    """`archive` is what `scripts/pack` built: the executors then need no install of their own.

    With `jars`, the line needs no Maven.
    """
    packages = ",".join(filter(None, [*stack.packages(), properties.get("spark.jars.packages")]))
    settings = {**stack.DELTA_PROPERTIES, "spark.pyspark.python": sys.executable}
    if master in (None, "yarn"):  # YARN would repeat a run that exits 2 or 3
        settings["spark.yarn.maxAppAttempts"] = "1"
    words = [
        str(stack.spark_home() / "bin" / "spark-submit"),
        *(["--master", master] if master else []),
    ]
    if archive:
        words += ["--archives", f"{archive}#{ENVIRONMENT}"]
        settings |= {
            "spark.pyspark.python": f"./{ENVIRONMENT}/python",
            "spark.pyspark.driver.python": sys.executable,
        }
    words += ["--jars", ",".join(map(str, jars))] if jars else ["--packages", packages]
    settings |= {key: value for key, value in properties.items() if key != "spark.jars.packages"}
    words += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    return shlex.join([*words, str(entry_point(job)), str(config.absolute()), *extra])


def entry_point(job: str) -> Path:
    """`jobs/<job>.py` of a checkout, or its copy in an installed wheel."""
    package = Path(__file__).parents[1]
    return next(
        path
        for path in (package / "jobs" / f"{job}.py", package.parent / "jobs" / f"{job}.py")
        if path.exists()
    )
