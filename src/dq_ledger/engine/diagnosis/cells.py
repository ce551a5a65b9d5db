"""A cell's value, for the person who asked to see it. Nothing that is recorded may come through here."""

import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any


def shown(value: object) -> str:
    """Text is in quotes, so that a space at its end shows. It is not cut short, since the fault may be at its end."""
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def json_value(value: Any) -> Any:
    """The value in JSON's types. A number that would lose a digit in them is text."""
    if isinstance(value, Mapping):
        return {str(key): json_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_value, value))
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value():
            return json_value(int(value))
        return float(value) if Decimal(repr(float(value))) == value else format(value, "f")
    if isinstance(value, int | float):
        return value if (math.isfinite(value) if isinstance(value, float) else abs(value) < 2**63) else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).hex()
    return value.isoformat() if isinstance(value, date | time) else None if value is None else str(value)
