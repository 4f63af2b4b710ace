"""Find a delimited file's header and separator."""

from __future__ import annotations

import csv
import io
from dataclasses import dataclass
from itertools import islice

from coldrec_spark.columns import loosely
from coldrec_spark.settings.source import EmptyInputError, Shape, Source

SEPARATORS = (",", ";", "\t", "|")
MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Header:
    separator: str
    line_end: str
    names: tuple[str, ...]
    above: tuple[tuple[str, ...], ...]
    """The header and the title rows above it, which are no data."""


def find_header(text: str, source: Source, shape: Shape, label: str) -> Header:
    """The header is the first line that holds the required columns, with any of the separators."""
    options = source.reader_options
    line_end = "\r" if text.count("\r") > 2 * text.count("\n") else "\n"
    given = options.get("sep") or options.get("delimiter")
    separators = [given.replace("\\t", "\t")] if given else list(SEPARATORS)
    tables = {sep: read_rows(text, sep, source.quote) for sep in separators}
    if source.names or options.get("header") == "false":
        firsts = {sep: next(filter(any, rows), []) for sep, rows in tables.items()}
        separator = max(firsts, key=lambda sep: len(firsts[sep]))
        names = source.names or [f"_c{at}" for at in range(len(firsts[separator]))]
        return Header(separator, line_end, tuple(names), ())
    wanted = [source.theirs(name) for name in shape.required]
    wanted = [name for name in wanted if not name.isdigit()]
    found = [
        (-len({*map(loosely, row)} & {*map(loosely, wanted)}), number, -len(row), order)
        for order, rows in enumerate(tables.values())
        for number, row in enumerate(rows)
        if any(row)
    ]
    if not found:
        raise EmptyInputError(label)
    _, number, _, order = min(found)
    rows = tables[separators[order]][: number + 1]
    return Header(
        separators[order], line_end, tuple(rows[-1]), tuple(tuple(row) for row in rows if any(row))
    )


def read_rows(
    text: str, separator: str, quote: str = '"', count: int = MAX_TITLE_ROWS
) -> list[list[str]]:
    """The first rows, trimmed. Python's reader takes only separators of one character."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text.replace(separator, "\x1f"), newline="")
    reader = csv.reader(lines, delimiter="\x1f", quotechar=quote or None, skipinitialspace=True)
    return [
        [cell.replace("\x1f", separator).strip() for cell in row] for row in islice(reader, count)
    ]
