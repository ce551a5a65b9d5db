"""Checks of a table as a whole."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from dq_ledger.base import times
from dq_ledger.base.names import first_few
from dq_ledger.rules.checks.kinds import OfColumn, TableCheck
from dq_ledger.rules.checks.measures import MOMENT, NUMBER, ask_of_odd, require_no_strays
from dq_ledger.rules.comparisons import is_among, is_null
from dq_ledger.rules.formats import ZONED
from dq_ledger.rules.rule import Condition, Observation
from dq_ledger.rules.sql import MOMENTS, NO_HEADER, Ask, CheckError, Column, Sql, Term
from dq_ledger.rules.values import Duration, Name, Step, Text, Values, as_moment, as_text, seconds

_CLOCK_SKEW = timedelta(minutes=5)


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone {name!r}; write it like Europe/Berlin") from None
    return name


class Freshness(OfColumn, TableCheck):
    """Observes the age of the newest value in seconds. For a partition, it is the age at the run's `as_of` time.

    The rule also fails if the newest value is more than five minutes in the future.
    """

    default_dimension = "freshness"
    refuses = frozenset({"condition"})
    example = "{column: created_at, check: freshness, max_age: 2h}"

    check: Literal["freshness"]
    max_age: Duration = Field(description="The oldest that the newest value may be.")
    timezone: Annotated[Text, AfterValidator(_known_zone)] | None = Field(
        None, description="The zone of values that have none, like `Europe/Berlin`. By default UTC."
    )

    @cached_property
    def bound(self) -> Condition:
        return Condition(leq_to=seconds(self.max_age))

    def require_sound(self) -> None:
        if self.warn_condition and self.warn_condition.is_of_time:
            raise ValueError("the warn_condition of freshness is in seconds, like {leq_to: 3600}")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        raw = sql.column(self.column)
        value = sql.moment(raw)
        parts = {"zoned" if raw.kind == "timestamptz" else "local": value}
        if value.converted and self.timezone:
            zoned = sql.matches(raw, ZONED)
            parts["zoned"] = sql("CASE WHEN {zoned} THEN {x} END", value.kind, zoned=zoned, x=value)
            parts["local"] = sql("CASE WHEN NOT {zoned} THEN {x} END", value.kind, zoned=zoned, x=value)
        return {key: sql.aggregate("max", part) for key, part in parts.items()} | ask_of_odd(sql, raw, value, MOMENT)

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        require_no_strays(values, self.column)
        zones = {"zoned": UTC, "local": ZoneInfo(self.timezone) if self.timezone else UTC}
        found = [moment.replace(tzinfo=zone) for key, zone in zones.items() if (moment := as_moment(values.get(key)))]
        if not found:
            return Observation(None)
        age = now - max(found)
        # Rows that a backfill loads today are later than its as_of, but not in the future.
        if (ahead := max(found) - max(now, times.now())) > _CLOCK_SKEW:
            detail = f"the newest value is {times.format_duration(ahead)} in the future, so the data's age is unknown"
            return Observation(seconds(age), f"{detail}; correct it, or give the rule its timezone", misses=True)
        detail = f"the newest value is {times.format_duration(age)} old (max_age {times.format_duration(self.max_age)})"
        return Observation(seconds(max(age, timedelta())), detail)


def _typed_columns(columns: object) -> object:
    return dict.fromkeys(map(as_text, columns)) if isinstance(columns, list | tuple) else columns


_FAMILIES = {
    "integer": {"integer"},
    "decimal": {"decimal"},
    "float": {"float", "float32"},
    "number": {"integer", "decimal", "float", "float32"},
    "text": {"text"},
    "string": {"text"},
    "boolean": {"boolean"},
    "date": {"date"},
    "timestamp": {"timestamp", "timestamptz"},
    "json": {"json"},
    "struct": {"struct"},
}
_COLUMNS = {
    "type": ["array", "object"],
    "items": {"type": "string"},
    "additionalProperties": {"type": ["string", "null"]},
}


class Schema(TableCheck):
    """Observes the number of columns that are missing, of another type, or not expected.

    A type is `integer`, `decimal`, `float`, `number` (any of those), `text`, `boolean`, `date`, `timestamp`, `json`,
    `struct`, or the engine's own name for it. In a text file or a list of dicts, a column without any value matches
    every type.
    """

    default_dimension = "consistency"
    when_empty = "as usual"
    refuses = frozenset({"column", "where", "group_by"})
    example = "{check: schema, columns: {id: integer, email: text, amount: number}}"

    check: Literal["schema"]
    columns: Annotated[
        dict[Name, Text | None], Field(min_length=1), BeforeValidator(_typed_columns), WithJsonSchema(_COLUMNS)
    ] = Field(description="A list of names, or a mapping of names to types.")
    allow_extra: bool = Field(True, description="Whether the table may have other columns too.")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        found = {name: sql.find(name) for name in self.columns}
        faults = [f"{name!r} is missing" for name, column in found.items() if column is None]
        for name, wanted in self.columns.items():
            if (column := found[name]) and wanted and not column.void and not _is_of_type(column, wanted):
                faults.append(f"{name!r} is {column.shown_type or 'untyped'}, not {wanted}")
        if not self.allow_extra:
            expected = set(found.values())
            extra = [column for column in sql.columns if column not in expected]
            # One expected name confirms a header.
            if len(extra) == len(sql.columns) and any(column.unconfirmed for column in extra):
                faults += [f"column {number} is not expected" for number in range(1, len(extra) + 1)]
                return {"faults": sql.known(tuple(faults)), "hint": sql.known(f"; {NO_HEADER}")}
            faults += [f"{column.name!r} is not expected" for column in extra]
        return {"faults": sql.known(tuple(faults))}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        faults = list(values["faults"])
        return Observation(len(faults), first_few(faults, 10) + values.get("hint", "") or None)


def _is_of_type(column: Column, wanted: str) -> bool:
    wanted, actual = wanted.lower().replace(" ", ""), column.type.lower().replace(" ", "")
    if wanted == "integer" and column.kind == "decimal":  # Snowflake has no other integers.
        return actual.endswith(",0)")
    if column.text and wanted in ("text", "string"):  # Any cell of a text file will do as text.
        return True
    return column.kind in _FAMILIES.get(wanted, ()) or wanted in (actual, re.sub(r"\(.*\)", "", actual))


class RequiredValues(OfColumn, TableCheck):
    """Observes the number of listed values that no row has."""

    default_dimension = "completeness"
    when_empty = "skip"
    example = "{column: status, check: required_values, values: [open, paid]}"

    check: Literal["required_values"]
    values: Values = Field(description="The values, read as the column's type. At most 500.")

    def require_sound(self) -> None:
        super().require_sound()
        if len(self.values) > 500:
            raise ValueError("values: list at most 500, or keep them in a table and check it with references")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        column = sql.column(self.column)
        null, asks = is_null(sql, column), {}
        for index, value in enumerate(self.values):
            found = sql("NOT {null} AND {found}", null=null, found=is_among(sql, column, [value]))
            asks[str(index)] = sql.count(null if value is None else found)
        return asks

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        absent = [as_text(value) for index, value in enumerate(self.values) if not values[str(index)]]
        absent = list(dict.fromkeys(absent))
        return Observation(len(absent), f"no row has {first_few(absent, 10)}" if absent else None)


# Across zero, the difference may not fit the column's type.
_APART = """CASE WHEN {before} < 0 AND {x} >= 0 THEN CASE WHEN {x} - {limit} > {before} THEN 1 END
    WHEN {x} - {before} > {limit} THEN 1 END = 1"""
_HOUR, _DAY, _YEAR = 3_600 * 10**6, 86_400 * 10**6, 31_556_952 * 10**6
_CLOCKS_GO_BACK = ((88, 99), (295, 313))
"""The days of the year on which summer time ends: in early April in the south, and around 1 November in the north."""


def _days_apart(sql: Sql, position: Term, before: Term, limit: int) -> Term:
    """Whether two moments in microseconds are over some days apart. The day on which clocks go back has 25 hours."""
    spans = "(CAST({x} AS BIGINT) - {first}) % {year} <= {length}"
    longer = [
        sql(spans, x=position, first=first * _DAY, year=_YEAR, length=(last - first) * _DAY + limit)
        for first, last in _CLOCKS_GO_BACK
    ]
    apart = "{x} - {before} > {limit} AND ({x} - {before} > {most} OR NOT {longer})"
    return sql(apart, x=position, before=before, limit=limit, most=limit + _HOUR, longer=sql.any(longer))


class NoGaps(OfColumn, TableCheck):
    """Observes the number of places where the next value is more than `step` after the one before.

    A step of whole days allows an extra hour in the weeks when daylight saving time ends. For months, use `31d`.
    """

    default_dimension = "completeness"
    when_empty = "pass"
    example = "{column: id, check: no_gaps, step: 1}"

    check: Literal["no_gaps"]
    step: Step | None = Field(None, description="A number, or a duration like `1h`. By default 1, or `1d` for dates.")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        raw = sql.column(self.column)
        step = self.step or (timedelta(days=1) if raw.kind == "date" else 1)
        if isinstance(step, timedelta):
            value = sql.moment(raw, utc=True)
            position, size, noun = sql.native("epoch", "integer", x=value), seconds(step) * 1_000_000, MOMENT
        elif raw.kind in MOMENTS:
            raise CheckError(f"column {self.column!r} holds times, so give step a unit, like 1h or 1d")
        else:
            position = value = sql.number(raw)
            size, noun = step, NUMBER
        # Floats a tenth apart differ by a little more than a tenth.
        floats = value.kind == "float" or (value.kind == "decimal" and value.converted)
        limit: float | int | Decimal = float(Fraction(size) * (1 + Fraction(1, 10**6))) if floats else size

        def is_gap(at: Term, before: Term) -> Term:
            if not isinstance(step, timedelta):
                return sql(_APART, x=at, before=before, limit=math.floor(limit) if value.kind == "integer" else limit)
            if raw.kind == "date" or step % timedelta(days=1):
                return sql("{x} - {before} > {limit}", x=at, before=before, limit=limit)
            return _days_apart(sql, at, before, int(size))

        # An infinite date, or MariaDB's 0000-00-00, has no place among the others.
        unplaced = sql.count(sql("{x} IS NOT NULL AND {place} IS NULL", x=value, place=position))
        return {
            "value": sql.gaps(position, is_gap),
            "unplaced": unplaced,
            "count": sql.aggregate("count", value),
            **ask_of_odd(sql, raw, value, noun),
        }

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        require_no_strays(values, self.column)
        if not values["count"]:
            return Observation(None)
        gaps = values["value"] + values["unplaced"]
        return Observation(gaps, f"the values have {gaps:,} gap{'s' * (gaps != 1)}")
