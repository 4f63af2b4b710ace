"""JSON Lines, and files that hold one JSON array."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.files import Files
from coldrec_spark.errors import InputError
from coldrec_spark.inputs.listing import Listing
from coldrec_spark.inputs.naming import quoted, renamed
from coldrec_spark.inputs.text import decoded, java_charset
from coldrec_spark.settings.source import EmptyInputError, Shape, Source


def read_json(
    spark: SparkSession, listing: Listing, source: Source, shape: Shape, label: str
) -> DataFrame:
    """Numbers are read as the text that they were written as, so that ids keep every digit."""
    start = Files(spark).head(listing.files[0], 4096)
    head = decoded(start, source, label)
    if len(listing.files) == 1 and not head.strip("[] \t\r\n"):
        raise EmptyInputError(label)
    options = {"multiline": str(head.lstrip().startswith("[")), **source.reader_options}
    options |= {
        "primitivesasstring": "true",
        "mode": "PERMISSIVE",
        "columnnameofcorruptrecord": "_raw",
    }
    options.pop("encoding", None)
    if source.encoding.startswith("utf-16"):
        # Spark refuses UTF-16 lines by name, but its parser knows each line once they are split.
        is_big_endian = start.startswith((b"\xfe\xff", b"\0"))
        options["linesep"] = "\0\n" if is_big_endian else "\n\0"
    elif source.encoding != "utf-8":
        options |= {"encoding": java_charset(spark, source), "linesep": "\n"}
    rows = listing.reader(spark, options).json(listing.paths(listing.files))
    columns = rows.columns
    if not {*columns} - {"_raw", *listing.keys}:
        raise InputError(
            f"{label} holds no JSON objects, one to a line. If one object spans the file, set "
            "`options: {multiLine: true}` on this input."
        )
    raw = F.make_valid_utf8("_raw") if "_raw" in columns else F.lit(None).cast("string")
    row = F.coalesce(raw, F.to_json(F.struct(*(quoted(n) for n in columns if n != "_raw"))))
    described = {
        "_file": F.col("_metadata.file_path"),
        "_row": row,
        "_malformed": F.when(raw.isNotNull(), "is not valid JSON"),
    }
    rows = renamed(rows, source, shape, label, described, without="_raw")
    return rows.withColumn("_undecoded", F.col("_row").contains("\ufffd"))
