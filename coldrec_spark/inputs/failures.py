"""Why an input cannot be read, in words that name the file, the cause and the remedy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import numpy as np
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.files import Files, plain, unreadable
from coldrec_spark.errors import InputError
from coldrec_spark.inputs.raw import Raw
from coldrec_spark.inputs.rows import RowCounts, TypedRows
from coldrec_spark.inputs.text import undecodable
from coldrec_spark.inputs.views import in_words
from coldrec_spark.model.cells.faults import NO_TIME
from coldrec_spark.settings.source import EmptyInputError, Source

EXAMPLES = 5
_NO_QUOTES = 'If quotes are ordinary characters in this file, set `options: {quote: ""}`.'
_FAILED_FILE = re.compile(
    r"(?:error while reading file|Could not read footer for file:) (\S+?)\.?(?:\s|$)"
)


@contextmanager
def explained(label: str, is_users_frame: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith(label):
            raise
        raise InputError(f"{label}: {error}") from None
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error}") from error
    except Exception as error:  # classic Spark raises Py4J's errors, which Connect does not have
        text = str(error)
        if failed := _FAILED_FILE.search(text):
            cause = [failed[0], *re.findall(r"Caused by: (.*)", text)][-1]
            raise InputError(f"{label}: {unreadable(unquote(failed[1]), cause)}") from error
        if not isinstance(error, PySparkException) or (is_users_frame and not error.getCondition()):
            raise
        raise InputError(f"{label} cannot be read.\n  {in_words(error)}") from error


def file_path() -> Column:
    """`_file` without the percent-encoding that Spark gives it."""
    plus = F.replace("_file", F.lit("+"), F.lit("%2B"))
    return F.coalesce(F.try_url_decode(plus), "_file")


def check_encoding(raw: Raw, source: Source, label: str) -> None:
    """Spark turns bad bytes into U+FFFD, but sound UTF-8 files hold that character too."""
    if source.encoding == "utf-8" and raw.listing:
        reader = raw.listing.reader(raw.frame.sparkSession, {})
        lines = reader.text(raw.listing.paths(raw.listing.files))
        if lines.where(~F.is_valid_utf8("value")).isEmpty():
            return
    elif source.encoding.startswith("utf"):
        return
    raise undecodable(source, label)


def check_last_quotes(typed: DataFrame, raw: Raw, source: Source, label: str) -> None:
    """A quote that is never closed makes the rest of the file one cell, with no quote after."""
    cells = typed.withColumn("_at", F.monotonically_increasing_id()).where("_open_end IS NOT NULL")
    last = F.expr("max_by(struct(_open_end, left(_row, 80)), _at)")
    lasts = cells.groupBy(file_path()).agg(last).collect()  # bound: one row for each file
    files = {_after_host(file.path): file for file in raw.listing.files} if raw.listing else {}
    opened = [files[_after_host(path)] for path, _ in lasts]
    tails = Files(typed.sparkSession).tails(opened, 4096)
    for file, tail, (_, (end, start)) in zip(opened, tails, lasts, strict=True):
        text = "".join(tail.decode(source.encoding, "ignore").split())
        if not text.endswith(source.quote) and text.endswith("".join(end.split())):
            raise InputError(
                f"{label}: a quote is never closed, so the rows after it would be lost. "
                f"{_NO_QUOTES}\n  It opens in {plain(file.path)}: {start!r}"
            )


def bad_rows(bad: DataFrame, rows: TypedRows, counts: RowCounts, label: str) -> InputError:
    examples = bad.select("_problem", F.left("_row", F.lit(2000)), file_path()).take(EXAMPLES)
    several = rows.raw.listing is not None and len(rows.raw.listing.files) > 1
    lines = [
        f"\n  {problem}: {row.strip()[:160]!r}{f' in {plain(file)}' * several}"
        for problem, row, file in examples
    ]
    problem, row, _ = examples[0]
    return InputError(
        f"{label}: {counts.bad:,} of {counts.all:,} rows are bad, for example because {problem}. "
        + " ".join(_remedies(problem, row, rows))
        + "".join(lines)
    )


def no_rows(rows: TypedRows, counts: RowCounts, label: str) -> InputError:
    user = rows.source.theirs(rows.user or "user_id")
    if counts.all and counts.without_user == counts.all:
        return InputError(
            f"{label}: all {counts.all:,} rows have an empty {user}. Name a column that is filled, "
            f"such as a visitor's or a session's id, with `columns: {{{rows.user}: ...}}`."
        )
    if not counts.all:
        if counts.meaningless and rows.shape.ignored_types:
            return EmptyInputError(label, ": `event_types` ignores every row")
        return EmptyInputError(label, ": no row meets `where`" if rows.source.where else "")
    causes = {
        "after as_of or before lookback_days": counts.outside_period,
        f"without a {user}": counts.without_user,
        "bad": counts.bad,
        "without a time": counts.undated,
    }
    counted = ", ".join(f"{count:,} are {why}" for why, count in causes.items() if count)
    span = ""
    if counts.outside_period and counts.first is not None and counts.last is not None:
        first, last = (
            np.datetime64(end, "s").astype("M8[D]") for end in (counts.first, counts.last)
        )
        span = f"\n  Its times run from {first} to {last}: choose a day with --as-of."
    return InputError(f"{label} is empty for this run: of {counts.all:,} rows, {counted}.{span}")


def _remedies(problem: str, row: str, rows: TypedRows) -> Iterator[str]:
    source = rows.source
    if problem.startswith("the row") and "JSON" not in problem and source.quote:
        if f"\\{source.quote}" in row and "escape" not in source.reader_options:
            yield "If a backslash marks the quotes inside a cell, set `options: {escape: '\\'}`."
        elif "quote" in problem or (source.quote in row and "\n" in row.strip()):
            yield _NO_QUOTES
            if "swallows" in problem:
                yield "If such cells are meant, set `options: {quote: '\"'}`."
    if problem.endswith("does not list"):
        yield "Add it there, as `ignore` if such events mean nothing."
        return
    if problem.endswith(NO_TIME):
        yield "If the dates have a pattern of their own, set `date_format`, as in dd/MM/yyyy HH:mm."
    for name in rows.shape.optional.keys() - rows.shape.required.keys():
        if problem.startswith(f"column '{source.theirs(name)}'"):
            yield f"If it is not meant as `{name}`, switch it off: `columns: {{{name}: null}}`."
    yield "Mend bad rows, or tolerate them with `max_bad_share` on this input."


def _after_host(uri: str) -> str:
    return re.sub(r"^[^:]+:(//[^/]*)?", "", uri)
