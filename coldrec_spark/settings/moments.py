"""Moments and durations, as settings give them and as messages show them."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
)

DAY = 86_400


def _moment(value: Any, time_of_a_date: time) -> Any:
    if isinstance(value, str):
        try:
            value = (datetime if len(value) > 10 else date).fromisoformat(value)
        except ValueError:
            return value
    if isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time_of_a_date)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC, microsecond=0).astimezone(UTC)
    if isinstance(value, int | float):
        raise ValueError("give a date as YYYY-MM-DD, or a moment as YYYY-MM-DDTHH:MM")
    return value


# Moments, in UTC unless they have an offset. A date stands for its first or its last second.
Start = Annotated[datetime, BeforeValidator(lambda value: _moment(value, time.min))]

End = Annotated[datetime, BeforeValidator(lambda value: _moment(value, time.max))]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def epoch(moment: datetime) -> int:
    return int(moment.timestamp())


def moment_of(seconds: float) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=int(seconds))


def moment_text(seconds: float) -> str:
    """As a config would have it: the last second of a day is that day's date."""
    whole = moment_of(seconds).replace(tzinfo=None).isoformat()
    return whole.removesuffix("T23:59:59").removesuffix(":00")


def duration_text(seconds: float) -> str:
    """`hour`, `3 hours` or `1.5 days`."""
    unit, name = (
        (DAY, "day") if seconds >= DAY else (3600, "hour") if seconds >= 3600 else (60, "minute")
    )
    return name if seconds == unit else f"{seconds / unit:.3g} {name}s"
