"""How a check is cut into slices, and what a slice's label says of it. Parsing a DAG loads no more than this."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dq_ledger.base.times import parse_duration, to_utc
from dq_ledger.errors import DQError

MOST_SLICES = 5_000
SLICES_AT_ONCE = 3
"""How many earlier slices with a fault each check looks at again."""
NULL = "NULL"
"""The label of the rows whose `by` is NULL."""
DAY = timedelta(days=1)
_DATE = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})([-_/.]?)([01][0-9])\2([0-3][0-9])(?![0-9])")


class SlicingError(DQError):
    """The data cannot be cut into slices that way."""


@dataclass(frozen=True)
class Slicing:
    """The arguments `by`, `lookback` and `changed`, and whom to tell of long work."""

    by: str
    lookback: timedelta = timedelta(days=30)
    changed: str | None = None
    progress: Callable[[str], None] | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        by: str | None,
        lookback: str | timedelta | None = None,
        changed: str | None = None,
        progress: Callable[[str], None] | None = None,
        **others: object,
    ) -> "Slicing | None":
        """None without `by`. `others` are the arguments that cannot be given with it."""
        if by is None:
            if lookback is not None or changed is not None:
                raise SlicingError("lookback and changed choose among the slices of by; give by too, like by='day'")
            return None
        if not isinstance(by, str) or not by.strip():
            raise SlicingError("by names a column, such as 'day', or several, such as 'day,region'")
        for name in (name for name, value in others.items() if value):
            raise SlicingError(f"by checks each slice apart and labels it, so it does not go with {name}; drop one")
        return cls(by.strip(), cls.lookback if lookback is None else parse_duration(lookback), changed, progress)

    def since(self, as_of: datetime) -> datetime:
        """The first day within the lookback."""
        return _midnight(as_of - self.lookback)


def day_named(text: str) -> datetime | None:
    """The day that a text names, like 20240131 or `orders_2024-01-31.csv`."""
    with suppress(ValueError):
        if found := _DATE.search(text):
            return datetime(int(found[1]), int(found[3]), int(found[4]), tzinfo=UTC)
    return None


def without_day(text: str) -> str:
    """What the text says besides its day."""
    return _DATE.sub("", text)


def time_of(label: str) -> datetime | None:
    """When a slice begins, if its label says so."""
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", label):
        with suppress(ValueError, OverflowError):
            # A day to spare at each end of the calendar, where placeholders such as 9999-12-31 lie.
            moment = to_utc(datetime.fromisoformat(label))
            return min(max(moment, datetime(1, 1, 3, tzinfo=UTC)), datetime(9999, 12, 29, tzinfo=UTC))
    return day_named(label)


def end_of(label: str | None) -> datetime | None:
    """When a slice's day is over."""
    start = None if label is None else time_of(label)
    return start and start + DAY


def is_since(label: str, since: datetime | None) -> bool:
    """Whether the slice is of that day or later. One that has no day is never too old."""
    return since is None or (time_of(label) or since) >= since


def is_ahead(label: str, as_of: datetime) -> bool:
    """Whether the slice's day has not yet begun in any time zone."""
    return (time_of(label) or as_of) > as_of + timedelta(hours=14)


def in_order(labels: Iterable[str]) -> list[str]:
    """Oldest first: by day, else by number, else by text."""

    def place(label: str) -> tuple[object, ...]:
        number = float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) else 0
        return label != NULL, time_of(label) or datetime.min.replace(tzinfo=UTC), number, label

    return sorted(labels, key=place)


def newest_of(labels: Iterable[str], as_of: datetime) -> list[str]:
    """The slices of the latest day that has begun or, if none has a day, the last in order."""
    ordered = in_order(labels)
    times = {label: time for label in ordered if (time := time_of(label)) and not is_ahead(label, as_of)}
    latest = max(times.values(), default=None)
    return [label for label, time in times.items() if time == latest] or ordered[-1:]


def first_day(labels: Iterable[str], since: datetime) -> datetime:
    """The day of the oldest of these slices, if that is before `since`."""
    return _midnight(min([since, *filter(None, map(time_of, labels))]))


def _midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)
