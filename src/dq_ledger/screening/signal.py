"""What a signal is: a function of statistics that finds a figure, and the two limits that the figure is held to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from dq_ledger.base.redact import ENOUGH
from dq_ledger.ledger.baselines import FieldStatistics, Statistics

Look = TypeVar("Look", bound=Callable[..., Any])


class SignalValue(NamedTuple):
    """A figure, where more is worse, and what it means in words that quote no cell."""

    value: float
    message: str
    sample: str | None = None
    """Which of the field's samples shows it."""
    normal: float | None = None
    """For a share that the baseline has too: that one."""
    noise: float = 0
    """How far chance alone may put such a share above it."""
    own_noise: float = 0
    """The same, if the baseline's share were known exactly."""

    def exceeds(self, limit: float, *, absolute: bool) -> bool:
        """Whether it is over the limit and, unless that is absolute, is not what the baseline shows to be normal."""
        if self.value <= limit or absolute or self.normal is None or self.normal <= limit / 2:
            return self.value > limit
        rise = self.value - self.normal
        if self.normal <= limit:  # That a small baseline tells little is no reason to let a batch over the limit.
            return rise > min(self.noise, self.own_noise)
        # Where the baseline is over the limit itself, the limit is for the rows that were good in it.
        return rise > self.noise and rise / (1 - self.normal) > limit


class FieldComparison(NamedTuple):
    """A field in the batch and in the baseline. One that a batch lacks has no type, and is null in each row."""

    name: str
    now: FieldStatistics
    then: FieldStatistics | None
    batch: Statistics
    baseline: Statistics | None

    @property
    def alike(self) -> FieldStatistics | None:
        """The baseline's field, if its values can be compared with the batch's."""
        then = self.then
        return then if then and then.type == self.now.type and min(then.count, self.now.count) >= ENOUGH else None


@dataclass(frozen=True)
class Signal:
    """One thing that can be wrong. A limit of None is off."""

    name: str
    look: Callable[..., SignalValue | None]
    dimension: str
    warn: float | None
    block: float | None
    unit: str
    """`share`, `factor`, `duration` or `flag`."""
    of_batch: bool
    is_drift: bool
    """It has a meaning only beside a baseline."""


SIGNALS: dict[str, Signal] = {}


def signal(
    dimension: str,
    *,
    warn: float | None = None,
    block: float | None = None,
    unit: str = "share",
    of_batch: bool = False,
    drift: bool = False,
) -> Callable[[Look], Look]:
    """Register a function as a signal. It takes a `FieldComparison` or, with `of_batch`, both sides' statistics."""

    def register(look: Look) -> Look:
        SIGNALS[look.__name__] = Signal(look.__name__, look, dimension, warn, block, unit, of_batch, drift)
        return look

    return register


def share(
    count: int, total: int, before: tuple[int, int] | None, what: str, sample: str | None = None
) -> SignalValue | None:
    """The finding that `count` of `total` are `what`. `before` is the baseline's count and total."""
    if not count or not total:
        return None
    message = f"{percent(count / total)} {what} ({count:,} of {total:,}"
    if not before or not before[1]:
        return SignalValue(count / total, f"{message})", sample)
    normal, pooled = before[0] / before[1], (before[0] + count) / (before[1] + total)
    # By its own spread alone, a baseline of a few rows would explain any share at all.
    noise = 3 * math.sqrt(min(normal * (1 - normal), pooled * (1 - pooled)) * (1 / total + 1 / before[1]))
    own_noise = 3 * math.sqrt(normal * (1 - normal) / total)
    return SignalValue(count / total, f"{message}; baseline {percent(normal)})", sample, normal, noise, own_noise)


def rise(finding: SignalValue | None) -> SignalValue | None:
    """The finding as the points by which its share is above the baseline's, if that is more than chance."""
    if finding is None or (above := finding.value - (finding.normal or 0)) <= finding.noise:
        return None
    return SignalValue(round(above, 12), finding.message, finding.sample)


def percent(fraction: float) -> str:
    """To three digits, so that one in 48,000 is not 0%."""
    return f"{float(f'{100 * fraction:.3g}'):.10f}".rstrip("0").rstrip(".") + "%"
