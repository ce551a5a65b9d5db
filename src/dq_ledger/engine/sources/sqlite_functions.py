"""What SQLite lacks, as Python functions on its connection."""

import math
import re
import sqlite3
from collections.abc import Callable
from datetime import datetime
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache
from typing import Any

from dq_ledger.rules.formats import FORMATS, MOMENT
from dq_ledger.rules.patterns import PYTHON, Flavor, may_explode, translate
from dq_ledger.rules.values import naive_utc

_EXACT = Context(prec=MAX_PREC, traps=[])


@lru_cache(maxsize=4096)
def _finder(pattern: str) -> Callable[[str], object]:
    """Python's own search, unless it might never end: nothing can interrupt it. RE2 is slower, but linear."""
    if pattern in (*FORMATS.values(), MOMENT) or not may_explode(pattern):
        return re.compile(translate(pattern, PYTHON)).search
    from pyarrow import compute

    options = compute.MatchSubstringOptions(translate(pattern, Flavor()))
    return lambda text: compute.match_substring_regex(text, options=options).as_py()


def _matches(text: str | None, pattern: str) -> bool | None:
    return None if text is None else bool(_finder(pattern)(text))


@lru_cache(maxsize=4096)
def _moment(text: object) -> str | None:
    """In UTC and of one length, so that moments compare as text."""
    if not isinstance(text, str) or not _finder(MOMENT)(text):
        return None
    return naive_utc(datetime.fromisoformat(text)).isoformat(" ", "microseconds")


def _join(high: int | None, low: float | None) -> float | str | None:
    """A sum from those of its high and low bits. SQLite can return one of over 64 bits only as text."""
    if high is None or low is None:
        return None
    total = (high << 32) + low
    return str(total) if isinstance(total, int) and abs(total) >= 2**63 else total


class _Sum:
    """SQLite keeps decimals as floats. Each is added as it is written, so that 0.1 and 0.2 make 0.3."""

    total: Decimal | None = None

    def step(self, value: float | None) -> None:
        if value is not None:
            self.total = _EXACT.add(self.total or 0, Decimal(repr(value)))

    def finalize(self) -> str | float | None:
        return None if self.total is None else str(self.total) if self.total.is_finite() else float(self.total)


class _Stddev:
    """By Welford's method, which stays accurate for large values that are close together."""

    count, mean, squares = 0, 0.0, 0.0

    def step(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            before = value - self.mean
            self.mean += before / self.count
            self.squares += before * (value - self.mean)

    def finalize(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None


class _Quantile:
    def __init__(self) -> None:
        self.values: list[float] = []

    def step(self, value: float | None, q: float) -> None:
        if value is not None:
            self.values.append(value)
            self.q = q

    def finalize(self) -> float | None:
        if not self.values:
            return None
        self.values.sort()
        position = self.q * (len(self.values) - 1)
        low, high = self.values[math.floor(position)], self.values[math.ceil(position)]
        return low if low == high else low + (high - low) * (position % 1)


def register(connection: sqlite3.Connection) -> None:
    """Add the functions that the SQLite dialect names."""
    functions: dict[str, Any] = {"dq_matches": _matches, "dq_moment": _moment, "dq_join": _join}
    for name, function in functions.items():
        connection.create_function(name, -1, function, deterministic=True)
    aggregates: dict[str, Any] = {"dq_sum": _Sum, "dq_stddev": _Stddev, "dq_quantile": _Quantile}
    for name, aggregate in aggregates.items():
        connection.create_aggregate(name, -1, aggregate)
