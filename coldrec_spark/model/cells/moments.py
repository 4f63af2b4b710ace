"""The one grammar of dates and times.

Programs write *plain* text: ISO 8601, or a number. `as_iso` turns every other spelling into that.
A date is kept as its first second, with a flag, since a date is not a midnight.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.model.cells import patterns
from coldrec_spark.settings.moments import DAY, zone_of

_ISO_DATE, _ISO_CLOCK = r"[0-9]{4}-[0-9]{2}-[0-9]{2}", r"[ T]\d\d:\d\d:\d\d(?:\.\d{1,9})?"
ISO = rf"^{_ISO_DATE}(?:{_ISO_CLOCK}(?:Z| UTC|[+-]\d\d:\d\d)?)?$"
NUMBER = r"^-?[0-9]+([.,][0-9]+)?$"
SPREADSHEET_DAYS = range(20_000, 60_000)  # 1954 to 2064
SPREADSHEET_1970 = 25_569
SMALL = 1_000_000
"""A number below this is a flag, a code or a position, and hardly a time in January 1970."""

_CLOCK = r"(?:[ T,]+(?:at )?(?P<clock>.+))?"
_YEAR = r"(?P<year>\d{4}|\d{2})"
_WEEKDAY = r"(?:[^\W\d]+,? )?"
_DAY, _MONTH = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?", r"(?P<month>[^\W\d]{3,})\.?"
_EITHER_ORDER = re.compile(rf"(?P<day>\d\d?)[./-] ?(?P<month>\d\d?)[./-] ?{_YEAR}{_CLOCK}")
_SPELLINGS = [
    re.compile(rf"(?P<year>\d{{4}})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?){_CLOCK}"),
    _EITHER_ORDER,
    re.compile(rf"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -]{_YEAR}{_CLOCK}"),
    re.compile(rf"{_WEEKDAY}{_MONTH} {_DAY},? (?P<year>\d{{4}}){_CLOCK}"),
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)"),
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)T(?P<clock>.+)"),
]
_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"\s*(?P<half>[ap]m\b)?\s*(?P<zone>.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?::?(\d\d))?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_OFFSETS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6,
    "PDT": -7, "CEST": 2, "JST": 9,
}  # fmt: skip
_NAMED_REGIONS = {"PST": "America/Los_Angeles", "CST": "America/Chicago", "IST": "Asia/Kolkata"}
_ISO, _NUMBER = re.compile(ISO, re.ASCII), re.compile(NUMBER)
_LONGEST = 100


class Moment(NamedTuple):
    seconds: int
    """Since 1970. Of a date, its first second."""
    is_date: bool


class Spelling(NamedTuple):
    """How one column writes its dates."""

    zone: str = "UTC"
    month_first: bool = False
    pattern: str | None = None
    takes_years: bool = False
    """A number may be a year or a spreadsheet's day number, as in a catalog."""
    takes_small: bool = False
    """The column holds small numbers throughout, such as 1, 2, 3, which count as seconds."""


def date_flag(name: str) -> str:
    """The column that says whether each cell of a time column is a date, without a time of day."""
    return f"_is_date_{name}"


def is_plain(text: str) -> bool:
    return bool(_ISO.match(text) or _NUMBER.match(text))


def as_iso(text: str, month_first: bool = False, pattern: str | None = None) -> str | None:
    """A spelling as plain text, or None if it is no date."""
    if len(text := text.strip()) > _LONGEST:
        return None
    if pattern:
        found = patterns.compiled(pattern).fullmatch(text)
    elif is_plain(text):
        return text
    else:
        found = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if not found:
        return None
    parts = found.groupdict()
    if month_first and found.re is _EITHER_ORDER:
        parts["day"], parts["month"] = parts["month"], parts["day"]
    if parts.get("clock"):
        if not (clock := _TIME_OF_DAY.fullmatch(parts["clock"])):
            return None
        parts |= clock.groupdict()
    try:
        return _joined({name: part for name, part in parts.items() if part}).isoformat()
    except (ValueError, OverflowError, OSError, ZoneInfoNotFoundError):
        return None


def _joined(parts: Mapping[str, str]) -> date:
    year, month = int(parts.get("year", 1970)), parts.get("month", "1")
    if len(parts.get("year", "")) == 2:
        year += 2000 if year < 69 else 1900
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    day = date(year, number, int(parts.get("day", 1)))
    day += timedelta(int(parts.get("day_of_year", 1)) - 1)
    if "hour" not in parts:
        return day
    hour, minute, second = (int(parts.get(name, 0)) for name in ("hour", "minute", "second"))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    moment = datetime(day.year, day.month, day.day, hour, minute, second)
    if "zone" in parts:
        return moment.replace(tzinfo=_zone(parts["zone"])).astimezone(UTC)
    return moment


def _zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    if name.upper() in _NAMED_OFFSETS:
        return timezone(timedelta(hours=_NAMED_OFFSETS[name.upper()]))
    return ZoneInfo(_NAMED_REGIONS.get(name, name))


def of_date(value: date, zone: str) -> Moment:
    """A date or a datetime. What has no offset is in the zone."""
    if not isinstance(value, datetime):
        return Moment(of_date(datetime(value.year, value.month, value.day), zone).seconds, True)
    if value.tzinfo is None:
        value = datetime(*value.timetuple()[:6], tzinfo=zone_of(zone))
    return Moment(math.floor(value.timestamp()), False)


def of_number(number: float, spelling: Spelling) -> Moment | None:
    """yyyymmdd, or epoch seconds, milliseconds, microseconds or nanoseconds."""
    size = abs(number)
    if 19000101 <= number <= 21001231:
        with suppress(ValueError):
            return of_date(date.fromisoformat(str(int(number))), spelling.zone)
    if spelling.takes_years and 1000 <= number <= 2999:
        return of_date(date(int(number), 1, 1), spelling.zone)
    if spelling.takes_years and SPREADSHEET_DAYS.start <= number <= SPREADSHEET_DAYS.stop:
        wall = datetime(1970, 1, 1) + timedelta(0, math.floor((number - SPREADSHEET_1970) * DAY))
        return Moment(of_date(wall, spelling.zone).seconds, number % 1 == 0)
    if not size < 1e19 or (size < SMALL and not spelling.takes_small):
        return None
    divisor = 1 if size < 1e11 else 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9
    return Moment(math.floor(number / divisor), False)


def moment_of_text(text: str, spelling: Spelling) -> Moment | None:
    if (plain := as_iso(text, spelling.month_first, spelling.pattern)) is None:
        return None
    if _NUMBER.match(plain):
        return of_number(float(plain.replace(",", ".")), spelling)
    try:
        kind = date if len(plain) == 10 else datetime
        return of_date(kind.fromisoformat(plain.replace(" UTC", "Z")), spelling.zone)
    except (ValueError, OverflowError):
        return None


def evidence_of(text: str) -> list[str]:
    """What one text shows of its column. Numbers are not taken for dates here."""
    plain = None if _NUMBER.match(text) else as_iso(text) or as_iso(text, month_first=True)
    if not plain or not moment_of_text(plain, Spelling()):
        return ["no_moment"]
    found = ["date" if len(plain) == 10 else "moment"]
    if not _ISO.match(text):
        found.append("spelled_moment")
    if parts := _EITHER_ORDER.fullmatch(text):
        first, second = int(parts["day"]), int(parts["month"])
        if max(first, second) > 12:
            found.append("day_first" if first > 12 else "month_first")
        elif first != second:
            found.append("either_order")
    return found


def as_iso_column(texts: pa.Array, month_first: bool, pattern: str | None) -> pa.Array:
    """`as_iso` for a column, of which Python sees the distinct texts."""
    distinct = pc.dictionary_encode(texts)
    plain = [as_iso(text, month_first, pattern) for text in distinct.dictionary.to_pylist()]
    return pa.array(plain, pa.string()).take(distinct.indices)


def moments_of(column: pa.Array, spelling: Spelling) -> tuple[Array, Array]:
    """Each cell's seconds, or NaN, and whether it is a date. The column may be of any type."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _of_typed(column, spelling.zone), np.full(len(column), pa.types.is_date(kind))
    seconds, is_date = np.full(len(column), np.nan), np.zeros(len(column), bool)
    if pa.types.is_string(kind) and not spelling.pattern:
        seconds, is_date = _of_plain_text(column, spelling.zone)
    elif not spelling.pattern:
        seconds = _of_epochs(np.asarray(column.cast(pa.float64(), safe=False)))
    left = np.flatnonzero(np.isnan(seconds) & np.asarray(column.is_valid()))
    distinct = pc.dictionary_encode(column.take(left))
    read = [_of_cell(cell, spelling) or (np.nan, 0) for cell in distinct.dictionary.to_pylist()]
    found = np.array(read, float).reshape(-1, 2)[np.asarray(distinct.indices)]
    seconds[left], is_date[left] = found[:, 0], found[:, 1] > 0
    return seconds, is_date


def _of_cell(cell: str | float, spelling: Spelling) -> Moment | None:
    if isinstance(cell, str) or spelling.pattern:
        return moment_of_text(str(cell).removesuffix(".0"), spelling)
    return of_number(float(cell), spelling)


def _of_epochs(numbers: Array) -> Array:
    """Only numbers that are too large to be anything else."""
    sizes = [numbers < 1e8, numbers < 1e11, numbers < 1e14, numbers < 1e17, numbers < 1e19]
    return np.floor(numbers / np.select(sizes, [np.nan, 1, 1e3, 1e6, 1e9], np.nan))


def _of_plain_text(texts: pa.Array, zone: str) -> tuple[Array, Array]:
    """The spellings that Arrow reads as this grammar does. The others stay NaN."""
    seconds = np.full(len(texts), np.nan)
    spellings = {
        rf"^{_ISO_DATE}({_ISO_CLOCK})?$": pa.timestamp("us"),
        rf"^{_ISO_DATE}{_ISO_CLOCK}(Z|[+-]\d\d:\d\d)$": pa.timestamp("us", "UTC"),
        r"^[0-9]+(\.[0-9]+)?$": pa.float64(),
    }
    for pattern, kind in spellings.items():
        if not np.isnan(seconds).any():
            break
        matches = np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))
        with suppress(pa.ArrowInvalid):  # such as a 30th of February
            read = texts.filter(matches).cast(kind)
            is_number = kind == pa.float64()
            seconds[matches] = _of_epochs(np.asarray(read)) if is_number else _of_typed(read, zone)
    is_date = pc.and_(pc.equal(pc.binary_length(texts), 10), pc.match_substring(texts, "-"))
    return seconds, np.asarray(is_date.fill_null(False)) & ~np.isnan(seconds)


def _of_typed(column: pa.Array, zone: str) -> Array:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    whole = np.asarray(column.cast(pa.int64()).fill_null(0)) // per_second
    if column.type.tz is None and zone != "UTC":
        # Clocks change on a quarter of an hour, so one look at the zone serves each quarter.
        quarters, places = np.unique(whole // 900 * 900, return_inverse=True)
        walls = quarters.astype("datetime64[s]").tolist()
        starts = np.array([of_date(wall, zone).seconds for wall in walls], np.int64)
        whole = whole + (starts - quarters)[places]
    return np.where(np.asarray(column.is_valid()), whole, np.nan)
