"""Durations as people type them, and moments in UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta

from dq_ledger.base.text import brief
from dq_ledger.errors import DQError

MAX_DURATION = timedelta(days=36_500)

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_UNITS = {spelling: seconds for unit, seconds in _SECONDS.items() for spelling in (unit, unit + "s", unit[0])} | {
    "hr": 3_600,
    "hrs": 3_600,
    "min": 60,
    "mins": 60,
    "sec": 1,
    "secs": 1,
}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+) *")
_DURATION = re.compile(rf"(?:{_PART.pattern}){{1,{len(_SECONDS)}}}")
# Python takes any character for the T, and any fraction for one of a second: 2024-01-31+02:00 would be 2 o'clock.
_MOMENT = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)"
    r"([Tt _]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?(Z|[+-]\d\d(:?[0-5]\d){0,2})?)?"
)


class TimeError(DQError, ValueError):
    """A duration or a moment cannot be read."""


def parse_duration(value: str | timedelta) -> timedelta:
    """Read a positive duration of at most 100 years.

    >>> parse_duration("1h 30m")
    datetime.timedelta(seconds=5400)
    """
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    else:
        text = value.strip() if isinstance(value, str) else ""
        parts = _PART.findall(text.lower()) if _DURATION.fullmatch(text.lower()) else []
        if not parts or any(unit not in _UNITS for _, unit in parts):
            raise TimeError(
                f"{brief(value)} is not a duration; write a number and a unit, such as 90s, 15m, 2h, 3d or 1w"
            )
        if parts[0][1] == "m" and "m" not in text:
            raise TimeError(f"the duration {brief(value)} could be months; write minutes like 15m, a month like 30d")
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 1e-6 <= seconds <= MAX_DURATION.total_seconds():
        raise TimeError(f"the duration {brief(value)} must be above zero and at most 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The two greatest units of a duration, for people.

    >>> format_duration(timedelta(hours=27, minutes=5))
    '1d 3h'
    """
    rest = int(abs(duration.total_seconds()))
    parts: list[str] = []
    for unit in "dhms":
        count, rest = divmod(rest, _UNITS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def format_time(moment: datetime) -> str:
    """A moment to the minute, as every message, table and page shows it.

    >>> format_time(to_utc("2024-01-31T06:00:59Z"))
    '2024-01-31 06:00'
    """
    return f"{moment:%Y-%m-%d %H:%M}"


def to_utc(value: str | date | datetime) -> datetime:
    """A moment in UTC. A date counts from its midnight, and a time without a zone is UTC.

    >>> to_utc("2024-01-31").isoformat()
    '2024-01-31T00:00:00+00:00'
    """
    try:
        if not isinstance(value, date) and not _MOMENT.fullmatch(value.strip()):
            raise ValueError
        moment = value if isinstance(value, date) else datetime.fromisoformat(value.strip())
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        # Rebuilt, so that subclasses (pendulum's, pandas') become plain datetimes.
        return datetime(*moment.timetuple()[:6], moment.microsecond, tzinfo=UTC)
    except (ValueError, TypeError, AttributeError, OverflowError):
        advice = "write it as 2024-01-31 or 2024-01-31T06:00:00Z"
        raise TimeError(f"{brief(value)} is not a date or time; {advice}") from None


def now() -> datetime:
    """The present moment in UTC."""
    return to_utc(datetime.now(UTC))


def as_reads(value: object) -> str:
    """The value as text, if it is one that `reads` takes: "all", "new" or a period."""
    if isinstance(value, str) and value.strip().lower() in ("all", "new"):
        return value.strip().lower()
    try:
        period = parse_duration(value)  # type: ignore[arg-type]
    except TimeError:
        raise TimeError(
            f'{brief(value)} is not a value for reads; give "all", "new", or a period such as "7d"'
        ) from None
    return value.strip() if isinstance(value, str) else f"{period.total_seconds():f}s"
