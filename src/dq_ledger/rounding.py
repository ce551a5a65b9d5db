"""Round the figures that are recorded, so that none gives away a single row's value."""

from decimal import Context, Decimal

ENOUGH = 20
"""Fewer values than this show no distribution, and their level is not recorded."""


def rounded(number: float, digits: int = 3) -> float:
    """The number to a few significant digits: enough to compare by, and too few to tell an account's number."""
    return float(f"{number:.{digits}g}")


def below(number: float) -> float:
    """The nearest number of two digits that is less, to record in place of a least value. Zero stays.

    >>> below(4111111111111111), below(250), below(-43.5)
    (4100000000000000.0, 240.0, -44.0)
    """
    return float(Context(prec=2).next_minus(Decimal(str(number)))) if number else 0.0


def above(number: float) -> float:
    """The nearest number of two digits that is greater, to record in place of a greatest value. Zero stays."""
    return -below(-number) if number else 0.0
