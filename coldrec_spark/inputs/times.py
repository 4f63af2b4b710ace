"""The fast path for dates and times as programs write them: typed, in ISO 8601, or as numbers.

It is the twin of `model/cells/moments.py`, which reads every other spelling. Nothing here depends
on the session's zone.
"""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.model.cells.moments import (
    ISO,
    NUMBER,
    SMALL,
    SPREADSHEET_1970,
    SPREADSHEET_DAYS,
    Spelling,
)
from coldrec_spark.model.cells.types import BLANK, BLANK_IN_A_CATALOG
from coldrec_spark.settings.moments import DAY


def from_typed(column: Column, stored: T.DataType, zone: str) -> Column:
    if isinstance(stored, T.DateType):
        return _in_zone(F.timestamp_seconds(F.unix_date(column).cast("long") * DAY), zone)
    if isinstance(stored, T.TimestampNTZType):
        return _in_zone(F.concat(column.cast("string"), F.lit("Z")).try_cast("timestamp"), zone)
    return column.cast("timestamp")


def is_given(text: Column, is_date: bool) -> Column:
    return ~text.rlike(BLANK_IN_A_CATALOG if is_date else BLANK)


def from_number(number: Column, spelling: Spelling) -> Column:
    digits, size = number.try_cast("long").cast("string"), F.abs(number)
    divisor = F.when(size < 1e11, 1.0).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    seconds = F.timestamp_seconds(F.floor(number / divisor.when(size < 1e19, 1e9)))
    compact = _in_zone(_compact_date(number), spelling.zone)
    value = F.when(number.between(19000101, 21001231), F.coalesce(compact, seconds))
    if spelling.takes_years:
        year = F.concat(digits, F.lit("-01-01 00:00:00Z")).try_cast("timestamp")
        day = F.timestamp_seconds(F.floor((number - SPREADSHEET_1970) * DAY))
        value = value.when(number.between(1000, 2999), _in_zone(year, spelling.zone))
        value = value.when(_is_day_number(number), _in_zone(day, spelling.zone))
    return value.when(size >= (0 if spelling.takes_small else SMALL), seconds)


def from_plain_text(text: Column, spelling: Spelling) -> Column:
    size = F.length(text)
    is_zoned = (size > 19) & text.rlike(r"(Z|C|[+-]\d\d:\d\d)$")
    zone = "Z" if spelling.zone == "UTC" else f" {spelling.zone}"
    ending = F.when(size == 10, f" 00:00:00{zone}").when(is_zoned, "").otherwise(zone)
    value = F.when(text.rlike(ISO), F.concat(text, ending).try_cast("timestamp"))
    return value.when(text.rlike(NUMBER), from_number(_as_number(text), spelling))


def number_is_date(number: Column, spelling: Spelling) -> Column:
    is_date = number.between(19000101, 21001231) & _compact_date(number).isNotNull()
    if spelling.takes_years:
        is_date |= number.between(1000, 2999) | (_is_day_number(number) & (number % 1 == 0))
    return is_date


def text_is_date(text: Column, spelling: Spelling) -> Column:
    """Of plain text that is a moment at all."""
    is_date = F.when(F.length(text) > 10, False).when(F.substring(text, 5, 1) == "-", True)
    return is_date.otherwise(number_is_date(_as_number(text), spelling))


def wall_time(moment: Column, zone: str) -> Column:
    """What the zone's clocks show, as a timestamp without a zone."""
    seconds = F.unix_seconds(F.from_utc_timestamp(moment, zone))
    days, none = F.floor(seconds / DAY).cast("int"), F.lit(0)
    since = F.make_dt_interval(days, none, none, F.pmod(seconds, F.lit(DAY)))
    return F.expr("TIMESTAMP_NTZ'1970-01-01 00:00:00'") + since


def _in_zone(wall: Column, zone: str) -> Column:
    return wall if zone == "UTC" else F.to_utc_timestamp(wall, zone)


def _as_number(text: Column) -> Column:
    return F.replace(text, F.lit(","), F.lit(".")).try_cast("double")


def _compact_date(number: Column) -> Column:
    digits = number.try_cast("long").cast("string")
    iso = F.regexp_replace(digits, r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3 00:00:00Z")
    return iso.try_cast("timestamp")


def _is_day_number(number: Column) -> Column:
    return number.between(SPREADSHEET_DAYS.start, SPREADSHEET_DAYS.stop)
