"""CSV and its relatives, as strings. Spark parses the rows; the driver reads only the heads."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.files import File, Files
from coldrec_spark.inputs.header import Header, find_header, match_columns
from coldrec_spark.inputs.source import EmptyInputError, Shape, Source

HEAD_BYTES = 1 << 17
SPARE_CELLS = 8
_BASIC_CHARSETS = ("utf-8", "ascii", "iso8859-1", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def read_delimited(
    spark: SparkSession, files: list[File], source: Source, shape: Shape, label: str
) -> DataFrame:
    """The named columns, with `_file`, `_row`, `_malformed`, `_undecoded` and `_open_end`."""
    parts = defaultdict(list)
    for file, head in zip(files, Files(spark).heads(files, HEAD_BYTES), strict=True):
        text = decoded(head, source, f"{label} ({file.name})")
        if text.strip():
            parts[find_header(text, source, shape, label)].append(file.path)
    if not parts:
        raise EmptyInputError(label)
    frames = [_rows(spark, paths, header, source, shape, label) for header, paths in parts.items()]
    for name in shape.optional:
        if len({name in frame.columns for frame in frames}) > 1:
            raise InputError(f"{label}: only some of its files have the column '{name}'.")
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def decoded(head: bytes, source: Source, label: str) -> str:
    """The start of a file as text. It may end inside a character."""
    try:
        text = codecs.getincrementaldecoder(source.encoding)().decode(head)
    except UnicodeError:
        raise undecodable(source, label) from None
    if text[:100].count("\0") > 4:  # UTF-16 without a byte-order mark decodes, to this
        raise undecodable(source, label)
    return text.removeprefix("\ufeff")


def undecodable(source: Source, label: str) -> InputError:
    return InputError(
        f"{label} holds bytes that are not {source.encoding} text. Set `encoding` on this input, "
        "for example to windows-1252 or utf-16."
    )


def java_charset(spark: SparkSession, source: Source) -> str:
    if source.encoding not in _BASIC_CHARSETS:
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")
    name = source.encoding.replace("iso8859", "iso-8859").replace("ascii", "us-ascii")
    return re.sub(r"-([lb]e)$", r"\1", name)


def literal_paths(paths: list[str]) -> list[str]:
    """Spark reads every path as a glob."""
    return [re.sub(r"([*?\[\]{}\\])", r"\\\1", path) for path in paths]


def _rows(
    spark: SparkSession, paths: list[str], header: Header, source: Source, shape: Shape, label: str
) -> DataFrame:
    positions = match_columns(header.names, source.columns, shape, label)
    options = {
        "multiline": "true",
        "linesep": header.line_end,  # a CR before it is trimmed, so line ends may be mixed
        "escape": '"',
        "ignoreleadingwhitespace": "true",
        "ignoretrailingwhitespace": "true",
        **source.reader_options,
        "sep": header.separator,
        "header": "false",
        "mode": "PERMISSIVE",
        "encoding": java_charset(spark, source),
        "columnnameofcorruptrecord": "_raw",
    }
    options.pop("delimiter", None)
    width = len(header.names)
    cells = [F.col(f"_c{at}") for at in range(width)]
    reader = spark.read.options(**options).schema(f"{_strings(width)}, _raw string")
    rows = reader.csv(literal_paths(paths)).withColumn("_file", F.col("_metadata.file_path"))
    if not header.above:  # a byte-order mark then stands before a value
        rows = rows.withColumn("_c0", F.btrim("_c0", F.lit("\ufeff")))
    whole = F.concat_ws("\x1f", *cells)
    content = F.btrim(whole, F.lit("\x1f\ufeff"))
    is_blank = (content == "") & ~F.coalesce(F.col("_raw").rlike(r"[\p{L}\p{N}]"), F.lit(False))
    above = ["\x1f".join(filter(None, row[:width])) for row in header.above]
    rows = rows.where(~is_blank & ~content.isin(list(filter(None, above))))
    # An unclosed quote runs on to the next one, and Spark then keeps the opening quote.
    quote = options.get("quote", '"') or '"'
    quotes = [F.length(cell) - F.length(F.replace(cell, F.lit(quote))) for cell in cells]
    runs_on = [
        c.startswith(quote) & c.contains("\n") & (n % 2 == 1)
        for c, n in zip(cells, quotes, strict=True)
    ]
    malformed = F.when(_has_wrong_width(header, options), F.lit(f"does not have {width} cells"))
    return rows.select(
        *(F.nullif(cells[at], F.lit("")).alias(name) for name, at in positions.items()),
        "_file",
        F.coalesce("_raw", F.concat_ws(header.separator, *cells)).alias("_row"),
        malformed.when(reduce(Column.__or__, runs_on), "has an unclosed quote").alias("_malformed"),
        whole.contains("\ufffd").alias("_undecoded"),
        F.when(cells[-1].contains("\n"), cells[-1]).alias("_open_end"),
    )


def _has_wrong_width(header: Header, options: dict[str, str]) -> Column:
    """Separators at the end of a row, with nothing between them, are harmless."""
    width, raw = len(header.names), F.col("_raw")
    parsing = {key: value for key, value in options.items() if key != "columnnameofcorruptrecord"}
    wider = F.from_csv(raw, _strings(width + SPARE_CELLS), parsing)
    extra = F.coalesce(*(wider[f"_c{at}"] for at in range(width, width + SPARE_CELLS)))
    ends_open = F.regexp_replace(raw, r"[ \r\n]+$", "").endswith(header.separator)
    return raw.isNotNull() & ~(ends_open & extra.isNull())


def _strings(count: int) -> str:
    return ", ".join(f"_c{at} string" for at in range(count))
