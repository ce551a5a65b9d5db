"""The statistics of a column, each defined once for monitors, profiles and screens.

A statistic is an aggregate of a standard SQL expression. Monitors and profiles ask the source for it, and a screen
works the same expression out on Arrow arrays.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from dq_ledger.rules.formats import BLANK
from dq_ledger.rules.sql import Aggregate, Ask, Sql, Term

HUGE = 1e150
"""Beyond this, squares overflow a double. Such numbers are odd, like NaN and infinity."""


class KnownTable(Protocol):
    """What the engine knows of a table without reading it."""

    @property
    def small(self) -> bool: ...

    @property
    def repetitive(self) -> frozenset[str]:
        """The columns that have few different values. None are listed where the engine keeps no statistics."""


class Measuring(Sql, Protocol):
    """What statistics need of the engine's builder, beyond what other checks do."""

    def length(self, term: Term) -> Term:
        """The number of characters of the value's text."""

    def double(self, term: Term) -> Term:
        """A number as a 64-bit float."""

    @property
    def table(self) -> KnownTable:
        """The table that the rows are of."""


class StatisticSql(NamedTuple):
    """`rows` counts the rows for which the expression is true."""

    aggregate: Aggregate | Literal["rows"]
    of: str
    """SQL of the value `{x}`, its text's `{length}` and `{blank}`, or, unless it is odd, its `{number}` or `{real}`."""


_LOG = "LN(NULLIF(ABS({real}), 0))"

STATISTICS = {
    "nulls": StatisticSql("nulls", "{x}"),
    "distinct": StatisticSql("distinct", "{x}"),
    # Of text.
    "blanks": StatisticSql("rows", "{blank}"),
    "characters": StatisticSql("sum", "{length}"),
    "shortest": StatisticSql("min", "{length}"),
    "longest": StatisticSql("max", "{length}"),
    # Of numbers.
    "numbers": StatisticSql("count", "{number}"),
    "min": StatisticSql("min", "{number}"),
    "max": StatisticSql("max", "{number}"),
    "sum": StatisticSql("sum", "{number}"),
    "stddev": StatisticSql("stddev", "{number}"),
    "zeros": StatisticSql("rows", "{number} = 0"),
    "negative": StatisticSql("rows", "{number} < 0"),
    "fractions": StatisticSql("rows", "{number} <> FLOOR({number})"),
    # Logarithms give a level and a spread that a few huge values do not move, and that a change of unit does.
    "logs": StatisticSql("sum", _LOG),
    "squared_logs": StatisticSql("sum", f"{_LOG} * {_LOG}"),
}


def usable(sql: Sql, column: str) -> Term:
    """The column's numbers, with NULL for the odd ones."""
    value = sql.number(sql.column(column))
    if value.kind == "float":
        return sql("CASE WHEN {x} BETWEEN {low} AND {high} THEN {x} END", "float", x=value, low=-HUGE, high=HUGE)
    if value.kind == "decimal":
        is_nan = sql.native("is_nan", "boolean", x=value)
        return sql("CASE WHEN NOT {nan} THEN {x} END", "decimal", x=value, nan=is_nan)
    return value


_PARTS: dict[str, Callable[[Measuring, str], Term]] = {
    "x": lambda sql, column: sql.column(column),
    "number": usable,
    "real": lambda sql, column: sql.double(usable(sql, column)),
    "length": lambda sql, column: sql.length(sql.column(column)),
    "blank": lambda sql, column: sql.matches(sql.column(column), BLANK),
}


def ask_of(sql: Measuring, column: str, *names: str) -> dict[str, Ask]:
    """The asks of these statistics of a column. Raises `CheckError` if the engine lacks what one needs."""
    asks, parts = dict[str, Ask](), dict[str, Term]()
    for name in names:
        aggregate, template = STATISTICS[name]
        parts |= {
            key: make(sql, column) for key, make in _PARTS.items() if f"{{{key}}}" in template and key not in parts
        }
        term = parts.get(template[1:-1]) or sql(template, "boolean" if aggregate == "rows" else "float", **parts)
        asks[name] = sql.count(term) if aggregate == "rows" else sql.aggregate(aggregate, term)
    return asks


def quantile_rank(percent: int, count: int) -> int:
    """Which value, counted from 1 in ascending order, is that percentile: the first that reaches its share."""
    return max(-(-percent * count // 100), 1)
