"""The types of a rule's keys and observed values. They are exact: 0.1 is a tenth, and 010 is the text as typed."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from dq_ledger.base.text import brief
from dq_ledger.base.times import TimeError, parse_duration, to_utc

MAX_NAME = 500
MAX_NAMES = 5_000
MAX_LISTED = 50_000
MAX_DIGITS = 400

Observed = int | Decimal | Fraction | float | date | datetime | str | bool | None
Scalar = bool | int | Decimal | date | datetime | str | None

NUMBER = r"[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?"
_NUMBER = re.compile(NUMBER)
_GROUPED = re.compile(r"[+-]?[0-9]+(_[0-9]{3})+")
_GREATEST_IN_JSON = 2**53


def as_number(value: object) -> int | Decimal | None:
    """The finite number that a value is or spells, else None."""
    if isinstance(value, Integral):
        value = int(value)
        return value if abs(value) < 10**MAX_DIGITS else None
    text = str(value).strip()
    if len(text) > MAX_DIGITS or not (_NUMBER.fullmatch(text) or _GROUPED.fullmatch(text)):
        return None
    return int(text) if text.lstrip("+-").replace("_", "").isdigit() else Decimal(text)


def as_moment(value: object) -> datetime | None:
    """The moment in UTC that a value is or spells in ISO 8601, else None."""
    if isinstance(value, date) or (isinstance(value, str) and value.strip()[4:5] == "-"):
        try:
            return to_utc(value)
        except TimeError:
            pass
    return None


def naive_utc(moment: datetime) -> datetime:
    """The moment in UTC and without a zone. Quick, for use on each row."""
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def as_text(value: object) -> str:
    """A value as it is typed in a rule file."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return format(value, "f")
    return value.isoformat() if isinstance(value, date) else str(value)


def is_nan(value: object) -> bool:
    """Whether the value is NaN."""
    return isinstance(value, float | Decimal) and value != value


def show(value: object) -> str:
    """A value for a message: in full, unless it is a fraction."""
    if isinstance(value, Fraction):
        return str(round(value)) if value.denominator == 1 or abs(value) >= 100_000 else f"{float(value):.6g}"
    return as_text(value)


def json_safe(value: Any) -> Any:
    """The value in JSON's types. A number that a JSON reader would round or respell becomes text."""
    if isinstance(value, Mapping):
        return {key: json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, Decimal):
        return float(value) if as_text(Decimal(repr(float(value)))) == as_text(value) else as_text(value)
    if isinstance(value, timedelta):
        units = {"d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}
        whole = (f"{value // size}{unit}" for unit, size in units.items() if not value % size)
        return next(whole, f"{as_text(seconds(value))}s")
    if isinstance(value, date) or (isinstance(value, int) and abs(value) > _GREATEST_IN_JSON):
        return as_text(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def seconds(duration: timedelta) -> int | Decimal:
    """The exact length of a duration."""
    microseconds = duration // timedelta(microseconds=1)
    return Decimal(microseconds) / 1_000_000 if microseconds % 1_000_000 else microseconds // 1_000_000


def _number(value: object) -> int | Decimal:
    number = None if isinstance(value, bool) else as_number(value)
    if number is None:
        raise ValueError(f"{brief(value)} is not a number; write it like 1500 or 0.05")
    if math.isinf(Decimal(number)):
        raise ValueError(f"{brief(value)} is more than a double can hold; give a smaller number")
    return number


def _bound(value: object) -> int | Decimal | date:
    if not isinstance(value, bool) and (number := as_number(value)) is not None:
        return number
    if (moment := as_moment(value)) is None:
        raise ValueError(f"{brief(value)} is no number, date or timestamp; write it like 1500, 0.05 or 2024-01-31")
    return moment.date() if len(as_text(value).strip()) == len("2024-01-31") else moment


def _scalar(value: object) -> Scalar:
    if isinstance(value, str):
        return str(value.encode(), "utf-8")  # Refuses lone surrogates, and makes an enum's member plain text.
    if value is None or isinstance(value, bool | date):
        return value
    if (number := as_number(value)) is None:
        raise ValueError(f"{brief(value)} is no text, finite number, date or truth value; quote it if it is text")
    return number


def _text(value: object) -> object:
    return as_text(value) if isinstance(value, int | Decimal | float | date) else value


def _listed(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return [value] if isinstance(value, str) else value


def _step(value: Any) -> int | Decimal | timedelta:
    step = as_number(value)
    if step is not None and step <= 0:
        raise ValueError("it must be above zero")
    return parse_duration(value) if step is None else _number(step)


def _any_of(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types)})


Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Prose = Annotated[str, BeforeValidator(_text)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME), BeforeValidator(_text), _any_of("string", "number")]
Names = Annotated[
    tuple[Name, ...],
    Field(min_length=1, max_length=MAX_NAMES, fail_fast=True),
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": ["string", "number"]}, "minItems": 1}),
]
Number = Annotated[int | Decimal, PlainValidator(_number), _any_of("number", "string")]
Bound = Annotated[int | Decimal | date, PlainValidator(_bound), _any_of("number", "string")]
Value = Annotated[Scalar, PlainValidator(_scalar), _any_of("string", "number", "boolean", "null")]
Values = Annotated[
    tuple[Value, ...],
    Field(min_length=1, max_length=MAX_LISTED, fail_fast=True),
    BeforeValidator(lambda value: value if isinstance(value, str) else _listed(value)),
]
Duration = Annotated[timedelta, PlainValidator(parse_duration), _any_of("string")]
Step = Annotated[int | Decimal | timedelta, PlainValidator(_step), _any_of("number", "string")]
Day = Annotated[date, PlainValidator(lambda value: to_utc(value).date()), _any_of("string")]
