"""Open an input in whatever format it has, and give its columns our names."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.files import File, Files, as_uri
from coldrec_spark.inputs import delimited
from coldrec_spark.inputs.catalog_tables import open_table
from coldrec_spark.inputs.header import match_columns
from coldrec_spark.inputs.source import EmptyInputError, Shape, Source

_FORMATS = {
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "parquet": "parquet",
    "pq": "parquet",
}
_SPREADSHEETS = ("xlsx", "xls", "ods", "zip")


@dataclass(frozen=True)
class Raw:
    frame: DataFrame
    """Columns whose names start with `_` describe the row, and are not the user's."""
    version: str | None = None
    text_files: list[File] = field(default_factory=list)


def open_source(
    spark: SparkSession, source: Source, shape: Shape, label: str, versions: dict[str, int]
) -> Raw:
    reader = spark.read.options(**source.reader_options)
    kind, files = ("delta", []) if source.table else locate(spark, source, label)
    if kind == "delta":
        frame, version = open_table(spark, source, label, versions)
        return Raw(renamed(frame, source, shape, label), version)
    assert source.path
    newest = max(file.modified for file in files)
    version = f"{len(files)} files, {sum(file.size for file in files)} bytes, modified {newest:.0f}"
    if kind == "parquet":
        is_literal = Files(spark).exists(source.path)
        Files(spark).parquet_columns(files[:1])
        path = as_uri(source.path)
        path = delimited.literal_paths([path])[0] if is_literal else path
        return Raw(renamed(reader.parquet(path), source, shape, label), version)
    if kind == "json":
        return Raw(_read_json(spark, files, source, shape, label), version, files)
    return Raw(delimited.read_delimited(spark, files, source, shape, label), version, files)


def locate(spark: SparkSession, source: Source, label: str) -> tuple[str, list[File]]:
    """The format (csv, json, parquet or delta) and the data files."""
    system = Files(spark)
    if not (entries := system.find(str(source.path))):
        raise InputError(f"{label} does not exist.")
    if source.format == "delta" or (
        not source.format and system.exists(f"{entries[0].path}/_delta_log")
    ):
        return "delta", []
    if all(entry.is_hidden and not entry.is_folder for entry in entries):
        raise InputError(
            f"{label}: Spark skips files whose names start with _ or a dot. Rename it."
        )
    files = [file for file in system.data_files(entries) if file.size and not file.is_hidden]
    if not files:
        raise EmptyInputError(label)
    if not source.format and files[0].suffix in _SPREADSHEETS:
        raise InputError(f"{label}: .{files[0].suffix} files cannot be read. Save it as CSV.")
    return _FORMATS.get(source.format or files[0].suffix, "csv"), files


def renamed(frame: DataFrame, source: Source | None, shape: Shape, label: str) -> DataFrame:
    positions = match_columns(frame.columns, source.columns if source else {}, shape, label)
    numbered = frame.toDF(*(f"_c{at}" for at in range(len(frame.columns))))
    return numbered.select(*(F.col(f"_c{at}").alias(name) for name, at in positions.items()))


def _read_json(
    spark: SparkSession, files: list[File], source: Source, shape: Shape, label: str
) -> DataFrame:
    """Numbers are read as the text that they were written as, so that ids keep every digit."""
    start = Files(spark).head(files[0], 4096)
    head = delimited.decoded(start, source, label)
    options = {"multiline": str(head.lstrip().startswith("[")), **source.reader_options}
    options |= {
        "primitivesasstring": "true",
        "mode": "PERMISSIVE",
        "columnnameofcorruptrecord": "_raw",
    }
    options.pop("encoding", None)
    if not head.strip("[] \t\r\n"):
        raise EmptyInputError(label)
    if source.encoding.startswith("utf-16"):
        # Spark refuses UTF-16 lines by name, but its parser knows each line once they are split.
        is_big_endian = start.startswith((b"\xfe\xff", b"\0"))
        options["linesep"] = "\0\n" if is_big_endian else "\n\0"
    elif source.encoding != "utf-8":
        options |= {"encoding": delimited.java_charset(spark, source), "linesep": "\n"}
    rows = spark.read.options(**options).json(delimited.literal_paths([f.path for f in files]))
    own = [name for name in rows.columns if name != "_raw"]
    if not own:
        raise InputError(f"{label} holds no JSON objects, one to a line.")
    positions = match_columns(own, source.columns, shape, label)
    cells = [F.col(f"`{name.replace('`', '``')}`") for name in own]
    raw = F.col("_raw") if "_raw" in rows.columns else F.lit(None).cast("string")
    row = F.coalesce(raw, F.to_json(F.struct(*cells)))
    return rows.select(
        *(cells[at].alias(name) for name, at in positions.items()),
        F.col("_metadata.file_path").alias("_file"),
        row.alias("_row"),
        F.when(raw.isNotNull(), "is not valid JSON").alias("_malformed"),
        row.contains("\ufffd").alias("_undecoded"),
    )
