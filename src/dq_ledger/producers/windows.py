"""Where one run of a stream ends and the next begins."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from dq_ledger.base.times import parse_duration
from dq_ledger.errors import DQError


@dataclass(frozen=True)
class Window:
    """A number of rows, or a time on the clock."""

    size: int | timedelta

    @classmethod
    def of(cls, given: int | str | timedelta | None) -> "Window | None":
        """The window that a user gave, if any."""
        if given is None:
            return None
        if isinstance(given, str | timedelta):
            return cls(parse_duration(given))
        if type(given) is not int or given < 1:
            raise DQError(f"window is {given!r}; give a number of rows, like 100_000, or a duration, like '5m'")
        return cls(given)

    def cut(self, table: Any, rows: int) -> tuple[Any, Any]:
        """The part of an Arrow table that fits a window which has that many rows, and the rest or None."""
        if isinstance(self.size, int) and table.num_rows > (room := self.size - rows):
            return table.slice(0, room), table.slice(room)
        return table, None

    def is_full(self, rows: int, age: timedelta) -> bool:
        return rows >= self.size if isinstance(self.size, int) else age >= self.size
