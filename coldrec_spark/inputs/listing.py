"""Find an input's files, and the format that their names give."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pyspark.sql import DataFrameReader, SparkSession

from coldrec_spark.engine.files import File, Files, as_uri
from coldrec_spark.errors import InputError
from coldrec_spark.inputs import partitions
from coldrec_spark.settings.source import EmptyInputError, Source

_FORMATS = {
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
}
_UNREAD = ("xlsx", "xls", "xlsm", "ods", "zip", "xz", "7z", "tar", "avro", "orc", "xml")
# Hadoop cannot name the checksum file of `export 10:00.csv`, and so would refuse the file itself.
_WITHOUT_CHECKSUMS = {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}


@dataclass(frozen=True)
class Listing:
    format: str
    """csv, json, parquet or delta."""
    files: list[File] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    """The columns that folders such as `day=2025-06-30` stand for."""
    skipped_old: bool = False
    entries: Counter[str] = field(default_factory=Counter)
    """How many entries Spark would see in each folder that was listed."""
    warnings: list[str] = field(default_factory=list)

    @property
    def version(self) -> str:
        size, newest = sum(f.size for f in self.files), max(f.modified for f in self.files)
        return f"{len(self.files)} files, {size} bytes, modified {newest:.0f}"

    def reader(self, spark: SparkSession, options: dict[str, str]) -> DataFrameReader:
        return spark.read.options(**{**options, **self.options})

    def paths(self, files: Sequence[File]) -> list[str]:
        """For Spark, which reads each path as a glob, and lists a folder faster than its files."""
        counts = Counter(file.folder for file in files)
        paths = {f.folder if counts[f.folder] == self.entries[f.folder] else f.path for f in files}
        return [re.sub(r"([*?\[\]{}\\])", r"\\\1", path) for path in sorted(paths)]


def format_of(file: File, source: Source, label: str) -> str:
    if not source.format and file.suffix in _UNREAD:
        raise InputError(f"{label}: .{file.suffix} files cannot be read. Save it as CSV.")
    return _FORMATS.get(source.format or file.suffix, "csv")


def list_input(spark: SparkSession, source: Source, label: str, first_day: int | None) -> Listing:
    system, options = Files(spark), source.reader_options
    if not (level := system.find(str(source.path))):
        raise InputError(f"{label} does not exist.")
    if source.format == "delta":
        return Listing("delta")
    hidden = [entry for entry in level if entry.is_hidden and not entry.is_folder]
    if hidden == level:
        raise InputError(
            f"{label}: Spark skips files whose names start with _ or a dot. Rename it."
        )
    level = [entry for entry in level if entry not in hidden]
    root = level[0].path if len(level) == 1 and "recursivefilelookup" not in options else None
    files: list[File] = []
    keys: list[str] = []
    entries, skipped_old, is_partitioned = Counter[str](), False, root is not None
    while level:
        files += [entry for entry in level if not entry.is_folder]
        below = system.contents([entry for entry in level if entry.is_folder])
        if not source.format and any(e.name == "_delta_log" for e in below):
            return Listing("delta")
        hidden += [entry for entry in below if entry.is_hidden]
        level = [entry for entry in below if not entry.is_hidden]
        entries.update(entry.folder for entry in level)
        key = partitions.key_of(level) if is_partitioned else None
        is_partitioned = key is not None
        if key:
            keys.append(key)
            day = None if skipped_old else first_day
            level, skipped = partitions.select(spark, level, keys, source, day)
            skipped_old |= skipped
            if not level:
                raise EmptyInputError(label, ": no partition meets `where`")
    files = [f for f in files if f.size and fnmatchcase(f.name, options.get("pathglobfilter", "*"))]
    if not files:
        raise EmptyInputError(label)
    files.sort(key=lambda file: file.path)
    base = options.get("basepath") or (root if keys else None)
    own = {"basepath": as_uri(base)} if base else {}
    if files[0].path.startswith("file:") and any(":" in file.name for file in files):
        own |= _WITHOUT_CHECKSUMS
    return Listing(
        _one_format(files, source, label),
        files,
        own,
        tuple(keys),
        skipped_old,
        entries,
        [
            f"{file.name} is not read, since Spark skips names that start with _. "
            "Rename it if it holds rows."
            for file in hidden
            if file.size and file.name.startswith("_") and file.suffix in _FORMATS
        ][:5],
    )


def _one_format(files: list[File], source: Source, label: str) -> str:
    formats = {format_of(file, source, label): file.name for file in files}
    if len(formats) > 1:
        raise InputError(
            f"{label} mixes formats, as in {' and '.join(formats.values())}. Choose the files "
            "with a glob in `path`, such as `*.parquet`."
        )
    return next(iter(formats))
