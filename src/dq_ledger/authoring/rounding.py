"""Round bounds outwards to figures that a person would have chosen."""

import math
from decimal import Decimal

_STEPS = tuple(map(Decimal, ("1", "1.5", "2", "2.5", "3", "4", "5", "6", "8", "10")))


def round_up(value: float) -> int | Decimal:
    """The next round figure at or above a positive value.

    >>> round_up(0.034), round_up(1301)
    (Decimal('0.04'), 1500)
    """
    exact = Decimal(str(value))
    return _plain(next(step for each in _STEPS if (step := each.scaleb(exact.adjusted())) >= exact))


def round_down(value: float) -> int | Decimal:
    """The next round figure at or below a positive value."""
    exact = Decimal(str(value))
    return _plain(next(step for each in reversed(_STEPS) if (step := each.scaleb(exact.adjusted())) <= exact))


def widened(low: float, high: float, share: float) -> tuple[int | Decimal, int | Decimal]:
    """The range with that share of its width added to each side. It crosses zero only if it did before."""
    least, most = Decimal(str(low)), Decimal(str(high))
    width = (most - least) or abs(most) or Decimal(1)
    slack, unit = width * Decimal(str(share)), Decimal(5).scaleb((width / 5).adjusted() - 1) * 2
    below, above = math.floor((least - slack) / unit) * unit, math.ceil((most + slack) / unit) * unit
    return _plain(max(below, Decimal(0)) if low >= 0 else below), _plain(min(above, Decimal(0)) if high < 0 else above)


def _plain(number: Decimal) -> int | Decimal:
    return int(number) if number == int(number) else number.normalize()
