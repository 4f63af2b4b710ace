"""Look into an output: through delta-rs where that can reach it, and else through Spark."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from pathlib import Path

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.log import log
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.rules import names_in
from coldrec_spark.stored.plain_tables import PlainTables
from coldrec_spark.stored.tables import Table, Tables

_OBJECT_STORE = re.compile(r"(s3[an]?|gs|abfss?)://")
_READS_THE_CLOCK = re.compile(
    r"(?i)\b(current_(date|time|timestamp)|localtimestamp|(now|curdate|unix_timestamp)\s*\(\s*\))"
)
_NEVER = 2**53


def is_local(path: str) -> bool:
    return path.startswith("file:") or ":/" not in path


def plain_tables(config: Config) -> PlainTables | None:
    """None where only Spark knows the place, or has the keys to it."""
    path, given = config.output.path, config.properties
    if not path or "spark.remote" in given or os.environ.get("SPARK_REMOTE"):
        return None
    if is_local(path):
        return PlainTables(path)
    if not _OBJECT_STORE.match(path) or any(key.startswith("spark.hadoop.") for key in given):
        return None
    try:
        PlainTables(path).find(columns.LISTS[config.job])
    except InputError as error:
        log.warning("%s Spark is started to read it, with Hadoop's own settings.", error)
        return None
    return PlainTables(path)


def tables_of(config: Config) -> Tables[Table]:
    if tables := plain_tables(config):
        return tables
    from coldrec_spark.commands.context import Context

    return Context.of(config).store


def fingerprint(config: Config) -> str | None:
    """A hash of the rules and of the files that they read.

    It is None if they can change unseen: where a file is not local, or a condition asks the time.
    """
    conditions = [
        config.rules.eligibility,
        *(source.where for source in config.rule_inputs.values()),
    ]
    if any(_READS_THE_CLOCK.search(condition or "") for condition in conditions):
        return None
    parts = [config.rules.model_dump_json(exclude=None if config.rules.near else {"near"})]
    parts += names_in(config.variants)
    if config.timezone != "UTC":  # it moves every date in them
        parts.append(config.timezone)
    for source in config.rule_inputs.values():
        if not source.path or not is_local(source.path):
            return None
        path = re.sub("^file:/+", "/", source.path)
        if not (found := [path] if os.path.exists(path) else glob.glob(path)):
            return None
        files = sorted(
            file for top in map(Path, found) for file in (top, *top.rglob("*")) if file.is_file()
        )
        parts += [
            source.model_dump_json(),
            *(f"{file} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in files),
        ]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def pins_until(pins: Pins | None, moment: int) -> int:
    """The moment up to which the pins that hold at this one all do, for a stamp."""
    end = pins.all_hold_until(moment) if pins else None
    return _NEVER if end is None else end
