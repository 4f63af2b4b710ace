"""Commands replace only what they wrote themselves, and never write among a job's own files."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

from coldrec_spark import columns
from coldrec_spark.errors import ConfigError
from coldrec_spark.settings.config import Config

# How each of the files that the commands write begins.
OPENINGS = {
    "summary": rb'\{\s*("job"|\})',
    "report": rb"(?s)<!doctype html>.*<title>coldrec ",
    "tuned config": rb"# Tuned in ",
}


def refuse_job_s_own(config: Config, destination: str) -> None:
    """A destination must not be an input or a table, nor hold one, nor lie in one."""
    own = {"an input": [source.path for source in config.sources if source.path]}
    if config.output.path:
        own["a table"] = [config.output.where(name) for name in columns.IDENTIFYING]
    parts = _parts(destination)
    for what, paths in own.items():
        for path in paths:
            pairs = zip(parts, _parts(path), strict=False)
            if all(ours == theirs or fnmatchcase(ours, theirs) for ours, theirs in pairs):
                raise ConfigError(
                    f"{destination} would overwrite or join {what} of this job ({path}): "
                    "choose another place."
                )


def report_file(config: Config, given: Path | None, name: str) -> Path:
    folder = config.output.path if config.output.path and ":/" not in config.output.path else "."
    check_file(config, path := given or Path(folder, name), "report")
    return path


def check_file(config: Config, path: Path, kind: str) -> None:
    """Before the work starts, make sure that its result can be written without a loss."""
    refuse_job_s_own(config, str(path.absolute()))
    if path.is_dir() or (path.is_file() and not _is_earlier(path, kind)):
        raise ConfigError(f"{path} exists, and is not an earlier {kind}: choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _is_earlier(path: Path, kind: str) -> bool:
    with path.open("rb") as file:
        head = file.read(400)
    return not head.strip() or bool(re.match(OPENINGS[kind], head))


def _parts(path: str) -> list[str]:
    path = re.sub(r"^file:/+", "/", path)
    return (path if ":/" in path else os.path.realpath(path)).rstrip("/").split("/")
