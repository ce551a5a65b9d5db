"""The bounds that an observed value must meet."""

import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from dq_ledger.base.times import to_utc
from dq_ledger.rules.model import Model
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import Bound, Number, Observed, as_moment, as_number, as_text, is_nan

Limit = tuple[str, int | Decimal | date]
"""An operator and its bound, like `("<=", 5)`."""

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


def limits_of(*pairs: tuple[str, int | Decimal | date | None]) -> list[Limit]:
    """The limits that were given."""
    return [(sign, bound) for sign, bound in pairs if bound is not None]


def describe(limits: Sequence[Limit]) -> str:
    """Limits as short text, like `>= 1 and <= 5`."""
    return " and ".join(f"{sign} {as_text(bound)}" for sign, bound in limits)


def require_satisfiable(limits: Sequence[Limit], keys: str, tolerance: int | Decimal = 0) -> None:
    """Refuse limits that are missing, of mixed kinds, or that no value can meet."""
    if not limits:
        raise ValueError(f"give a bound: any of {keys}")
    if len({isinstance(bound, date) for _, bound in limits}) > 1:
        raise ValueError("the bounds mix a number and a date; use one kind")
    edges = _edges(limits, tolerance)
    for low_sign, low in (edge for edge in edges if ">" in edge[0]):
        for high_sign, high in (edge for edge in edges if "<" in edge[0]):
            if not (_OPERATORS[low_sign](high, low) and _OPERATORS[high_sign](low, high)):
                raise ValueError(f"no value is {describe(limits)}; are the bounds swapped?")


def _edges(limits: Sequence[Limit], tolerance: int | Decimal) -> list[tuple[str, int | Fraction | datetime]]:
    edges: list[tuple[str, int | Fraction | datetime]] = []
    for written, bound in limits:
        for sign in (">=", "<=") if written == "=" else (written,):
            if isinstance(bound, date):
                edges.append((sign, to_utc(bound)))
            else:
                slack = abs(Fraction(bound)) * Fraction(tolerance)
                edge = Fraction(bound) + (slack if "<" in sign else -slack)
                edges.append((sign, int(edge) if edge.denominator == 1 else edge))  # Integers compare sooner.
    return edges


class Condition(Model):
    """Bounds on an observed value. Comparison is exact.

    Args:
        equal_to: The value equals this. It takes no other bound.
        greater_than: The value is above this.
        geq_to: The value is at least this.
        less_than: The value is below this.
        leq_to: The value is at most this.
        tolerance: Widens each bound by this fraction of its absolute value.

    Examples:
        >>> Condition(geq_to=100, tolerance=0.1).holds(90)
        True
    """

    equal_to: Bound | None = Field(None, description="The value equals this. It excludes other bounds.")
    greater_than: Bound | None = Field(None, description="The value is above this.")
    geq_to: Bound | None = Field(None, description="The value is at least this.")
    less_than: Bound | None = Field(None, description="The value is below this.")
    leq_to: Bound | None = Field(None, description="The value is at most this.")
    tolerance: Number | None = Field(None, description="Widens each bound by this fraction of its absolute value.")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.equal_to is not None and len(self.limits) > 1:
            raise ValueError("equal_to stands alone; for a range use geq_to and leq_to")
        if self.tolerance is not None and (self.tolerance < 0 or self.is_of_time):
            raise ValueError("tolerance is a fraction of a numeric bound, 0 or more, like 0.05")
        require_satisfiable(self.limits, "equal_to, greater_than, geq_to, less_than, leq_to", self.tolerance or 0)
        return self

    @property
    def limits(self) -> list[Limit]:
        """The bounds as they were written."""
        lower = ((">", self.greater_than), (">=", self.geq_to))
        return limits_of(("=", self.equal_to), *lower, ("<", self.less_than), ("<=", self.leq_to))

    @property
    def is_of_time(self) -> bool:
        """Whether the bounds are dates or timestamps."""
        return any(isinstance(bound, date) for _, bound in self.limits)

    @cached_property
    def _widened(self) -> list[tuple[str, int | Fraction | datetime]]:
        return _edges(self.limits, self.tolerance or 0)

    @property
    def edges(self) -> Sequence[tuple[str, int | Fraction | datetime]]:
        """The exact bounds in force, with the tolerance."""
        return self._widened

    def holds(self, observed: Observed) -> bool:
        """Whether the value meets every bound. NULL and NaN meet none."""
        if observed is None or is_nan(observed):
            return False
        value = self._comparable(observed)
        return all(_OPERATORS[sign](value, edge) for sign, edge in self._widened)

    def _comparable(self, observed: Observed) -> object:
        if isinstance(self._widened[0][1], datetime):
            if (moment := as_moment(observed)) is None:
                raise CheckError("the condition's bounds are dates, but the value is no date or timestamp")
            return moment
        if isinstance(observed, int | Fraction):
            return observed
        if isinstance(observed, float | Decimal) and Decimal(observed).is_infinite():
            return float(observed)
        if (number := as_number(observed)) is None:
            raise CheckError("the condition's bounds are numbers, but the value is no number")
        return Fraction(number)

    def __str__(self) -> str:
        slack = f" ± {as_text((Decimal(self.tolerance) * 100).normalize())}%" if self.tolerance else ""
        return describe(self.limits) + slack
