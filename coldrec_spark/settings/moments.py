"""Moments and durations, as settings give them and as messages show them."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator

from coldrec_spark.settings.base import suggestion

DAY = 86_400
_LAST_DAYS = 253_402_000_000  # 9999-12-31 often stands for never, and no day follows it


def zone_of(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)


def checked_zone(name: object) -> str:
    if name != "UTC" and (not isinstance(name, str) or name not in available_timezones()):
        raise ValueError(
            f"timezone: '{name}' is no zone's name, as America/New_York is"
            + (f".{suggestion(name, sorted(available_timezones()))}".rstrip("."))
        )
    return str(name)


def in_zone(value: Any, time_of_a_date: time, zone: str | None = None) -> Any:
    """A setting's date or time as a moment with an offset: the zone's, or without one its own."""
    if isinstance(value, str):
        try:
            value = (datetime if len(value) > 10 else date).fromisoformat(value)
        except ValueError:
            return value
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time_of_a_date)
    if isinstance(value, datetime):
        value = value.replace(tzinfo=value.tzinfo or zone_of(zone or "UTC"), microsecond=0)
        if zone and 1 < value.year < 9999:
            value = value.astimezone(zone_of(zone))
        # A fixed offset keeps sums and differences of moments in real time.
        return value.replace(tzinfo=timezone(value.utcoffset() or timedelta()))
    if isinstance(value, int | float):
        raise ValueError("give a date as YYYY-MM-DD, or a moment as YYYY-MM-DDTHH:MM")
    return value


# A date stands for its first or its last second. JobSettings has put these in its `timezone`.
Start = Annotated[datetime, BeforeValidator(lambda value: in_zone(value, time.min))]

End = Annotated[datetime, BeforeValidator(lambda value: in_zone(value, time.max))]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def epoch(moment: datetime) -> int:
    return int(moment.timestamp())


def moment_of(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=int(seconds))


def local_time(seconds: float, zone: str) -> datetime:
    return moment_of(seconds).astimezone(zone_of(zone))


def day_start(seconds: float, zone: str, days_later: int = 0) -> int:
    """The first second of the zone's day that holds this moment, or of a later or earlier day."""
    if zone == "UTC":
        return (int(seconds // DAY) + days_later) * DAY
    day = local_time(seconds, zone).date() + timedelta(days_later)
    return epoch(datetime.combine(day, time.min, zone_of(zone)))


def day_end(seconds: float, zone: str) -> int:
    """The last second of the zone's day that holds this moment."""
    if seconds >= _LAST_DAYS:
        return int(seconds)
    return day_start(seconds, zone, days_later=1) - 1


def moment_text(seconds: float, zone: str = "UTC") -> str:
    """As a config with that `timezone` would have it: a day's last second is that day's date."""
    whole = local_time(seconds, zone).replace(tzinfo=None).isoformat()
    return whole.removesuffix("T23:59:59").removesuffix(":00")


def duration_text(seconds: float) -> str:
    """`hour`, `3 hours` or `1.5 days`."""
    unit, name = (
        (DAY, "day") if seconds >= DAY else (3600, "hour") if seconds >= 3600 else (60, "minute")
    )
    return name if seconds == unit else f"{seconds / unit:.3g} {name}s"
