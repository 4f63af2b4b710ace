"""CSV and its relatives, as strings. Spark parses the rows; the driver reads only the heads."""

from __future__ import annotations

import re
from collections import defaultdict

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from coldrec_spark.columns import loosely
from coldrec_spark.engine.files import File, Files
from coldrec_spark.engine.frames import together
from coldrec_spark.errors import InputError
from coldrec_spark.inputs.header import Header, find_header
from coldrec_spark.inputs.listing import Listing
from coldrec_spark.inputs.naming import check_parts, quoted
from coldrec_spark.inputs.text import decoded, java_charset
from coldrec_spark.model.cells.names import match_columns
from coldrec_spark.settings.source import EmptyInputError, Shape, Source

HEAD_BYTES = 1 << 17
SPARE_CELLS = 8
_OPEN_END = 200


def read_delimited(
    spark: SparkSession, listing: Listing, source: Source, shape: Shape, label: str
) -> DataFrame:
    """The named columns, with `_file`, `_row`, `_malformed`, `_undecoded` and `_open_end`."""
    parts: dict[Header, list[File]] = defaultdict(list)
    by_first_line: dict[str, Header] = {}
    heads = Files(spark).heads(listing.files, HEAD_BYTES)
    for file, head in zip(listing.files, heads, strict=True):
        if (text := decoded(head, source, _part(label, listing, file))).strip():
            line = text.partition("\n")[0]
            header = by_first_line.get(line) or _header(text, source, shape, label)
            if (
                len(header.above) == 1
                and line.count(source.quote or "\n") % 2 == 0
                and line.strip()
            ):
                by_first_line[line] = header
            parts[header].append(file)
    if not parts:
        raise EmptyInputError(label)
    frames = [
        _rows(spark, listing, files, header, source, shape, _part(label, listing, files[0]))
        for header, files in parts.items()
    ]
    if len(frames) > 1:
        check_parts([frame.columns for frame in frames], source, shape, label)
    return together(*frames)


def _part(label: str, listing: Listing, file: File) -> str:
    return f"{label}: {file.name}" if len(listing.files) > 1 else label


def _header(text: str, source: Source, shape: Shape, label: str) -> Header:
    if not source.format and re.match(r'[\s\[]*\{\s*"', text):
        raise InputError(f"{label} holds JSON. Set `format: jsonl` on this input.")
    return find_header(text, source, shape, label)


def _rows(
    spark: SparkSession,
    listing: Listing,
    files: list[File],
    header: Header,
    source: Source,
    shape: Shape,
    label: str,
) -> DataFrame:
    keys = [key for key in listing.keys if loosely(key) not in map(loosely, header.names)]
    positions = match_columns([*header.names, *keys], source, shape, label)
    options = {
        "multiline": "true",
        "linesep": header.line_end,  # a CR before it is trimmed, so line ends may be mixed
        "escape": '"',
        "ignoreleadingwhitespace": "true",
        "ignoretrailingwhitespace": "true",
        **source.reader_options,
        "quote": source.quote,
        "sep": header.separator,
        "header": "false",
        "mode": "PERMISSIVE",
        "encoding": java_charset(spark, source),
    }
    options.pop("delimiter", None)
    width = len(header.names)
    cells = [f"_c{at}" for at in range(width)]
    reader = listing.reader(spark, {**options, "columnnameofcorruptrecord": "_raw"})
    rows = reader.schema(f"{_strings(width)}, _raw string").csv(listing.paths(files))
    if not header.above:  # a byte-order mark then stands before a value
        rows = rows.withColumn("_c0", F.btrim("_c0", F.lit("\ufeff")))
    all_cells = F.expr(f"array({', '.join(cells)})")
    content = F.btrim(F.concat_ws("\x1f", all_cells), F.lit("\x1f\ufeff"))
    above = ["\x1f".join(filter(None, row[:width])) for row in header.above]
    has_more = F.coalesce(F.col("_raw").rlike(r"[\p{L}\p{N}]"), F.lit(False))
    rows = rows.where(~content.isin("", *above) | (has_more & (content == "")))
    rows = rows.select(
        "*",
        F.col("_metadata.file_path").alias("_file"),
        F.coalesce("_raw", F.concat_ws(header.separator, all_cells)).alias("_row"),
    )
    malformed = F.when(_has_wrong_width(header, options), F.lit(f"does not have {width} cells"))
    open_end = F.lit(None).cast("string")
    if source.quote:
        quotes = F.array_max(F.transform(all_cells, lambda c: _quote_fault(c, header, source)))
        malformed = malformed.when(F.col("_row").contains("\n"), quotes)
        open_end = F.expr(
            f"IF(contains({cells[-1]}, '\\n'), right({cells[-1]}, {_OPEN_END}), NULL)"
        )
    values = [*(f"IF({cell} = '', NULL, {cell})" for cell in cells), *map(quoted, keys)]
    return rows.select(
        *(F.expr(f"{values[at]} AS `{name}`") for name, at in positions.items()),
        "_file",
        "_row",
        malformed.alias("_malformed"),
        F.col("_row").contains("\ufffd").alias("_undecoded"),
        open_end.alias("_open_end"),
    )


def _quote_fault(cell: Column, header: Header, source: Source) -> Column:
    """A stray quote runs on to the next one, and takes the rows between into its cell.

    Spark keeps the opening quote if the next does not end a cell. If it does, the file is well
    formed, and with commas or semicolons it is read as it stands. Files with other separators often
    know no quotes, and there the sign is that the cell's lines have the separators of whole rows.
    """

    def count(pattern: str) -> Column:
        return F.regexp_count(cell, F.lit(pattern))

    quote, separator = re.escape(source.quote), re.escape(header.separator)
    breaks, separators = count(r"[\r\n]+"), count(separator)
    runs_on = rf"^{quote}(?=[^{quote}]*[\r\n])(?=[^{quote}]*{separator})[^{quote}]*+{quote}"
    fault = F.when(cell.rlike(runs_on) & (count(quote) % 2 == 1), "has an unclosed quote")
    if "quote" in source.reader_options or header.separator in (",", ";"):
        return fault
    swallows = (breaks > 0) & (separators == breaks * (len(header.names) - 1))
    if header.separator != "\t":  # prose has these too, but with a space after them
        swallows &= (separators > 1) & ~cell.contains(f"{header.separator} ")
    return fault.when(swallows, "has a quote that swallows the next rows")


def _has_wrong_width(header: Header, options: dict[str, str]) -> Column:
    """Separators at the end of a row, with nothing between them, are harmless."""
    width, raw = len(header.names), F.col("_raw")
    wider = F.from_csv(raw, _strings(width + SPARE_CELLS), options)
    spare = range(width, width + SPARE_CELLS)
    extra = F.transform(F.array(wider), lambda row: F.coalesce(*(row[f"_c{at}"] for at in spare)))
    ends_open = F.regexp_replace(raw, r"[ \r\n]+$", "").endswith(header.separator)
    return raw.isNotNull() & ~(ends_open & extra[0].isNull())


def _strings(count: int) -> str:
    return ", ".join(f"_c{at} string" for at in range(count))
