"""History checks of one measure."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from statistics import median
from typing import Any, Literal

from pydantic import Field

from dq_ledger.base.times import format_duration
from dq_ledger.rules.checks.history import HistoryCheck, Measurement, State, TooLittleHistoryError, require_runs, when
from dq_ledger.rules.forecast import SeriesPoint, forecast
from dq_ledger.rules.rule import Condition, DQRule, KeyedError, Observation
from dq_ledger.rules.sql import Ask, CheckError, Sql
from dq_ledger.rules.values import Duration, Names, Number, Text, as_text, show

Of = Literal[
    "row_count", "null_count", "null_ratio", "distinct_count", "unique_violations", "min", "max", "mean", "sum",
    "stddev", "quantile", "custom_sql",
]  # fmt: skip
_COUNTS = ("row_count", "null_count", "distinct_count", "unique_violations")
_SPREADS = {"low": 6, "medium": 4, "high": 3}
_FAULTS = ("null_count", "null_ratio", "unique_violations")
_PERIODS_TRIED = 3
_SPANS = 3  # A weekday's own spread is learnt from this many times an anomaly's `runs`.
_GREATEST = 1e150  # Far from where a forecast's arithmetic overflows.


@cache
def _within_half() -> Condition:
    return Condition(geq_to=-0.5, leq_to=0.5)


def _value(seen: Measurement) -> Fraction:
    return Fraction(seen.state["value"])


def _step(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The factor or else the difference that leads from forecasts to values. Each pair is a value and its forecast."""
    shift = median(value - foreseen for value, foreseen in pairs)
    if not all(value * foreseen > 0 for value, foreseen in pairs):
        return 1, shift
    factor = median(value / foreseen for value, foreseen in pairs)
    by_factor = sum(abs(value - foreseen * factor) for value, foreseen in pairs)
    by_shift = sum(abs(value - foreseen - shift) for value, foreseen in pairs)
    # A series that doubles also doubles its noise, so a factor is the likelier where both fit.
    return (1, shift) if 2 * by_shift + abs(shift) / 1000 < by_factor else (factor, 0)


class OfMeasure(HistoryCheck):
    """A history check of one measure."""

    default_dimension = "consistency"

    of: Of = Field("row_count", description="The measure to follow. Add the keys that it needs, such as `column`.")
    columns: Names | None = Field(None, description="For `unique_violations`, the columns of a composite key.")
    q: Number | None = Field(None, description="For `quantile`, from 0 to 1.")
    sql: Text | None = Field(None, description="For `custom_sql`, the query.")

    def __init__(self, /, **keys: Any) -> None:
        if keys.get("dimension") is None:
            of = str(keys.get("of", "row_count"))
            keys["dimension"] = "volume" if of == "row_count" else "completeness" if "null" in of else None
        super().__init__(**keys)

    @property
    def _measure(self) -> DQRule:
        keys = {key: value for key in ("column", "columns", "q", "sql") if (value := getattr(self, key)) is not None}
        return DQRule(name=self.name, check=self.of, condition=_within_half(), **keys)

    @property
    def subject(self) -> tuple[str, ...]:
        return self.of, self.column or "", *(self.columns or ()), as_text(self.q), self.sql or ""

    def require_sound(self) -> None:
        super().require_sound()
        if self.column and self.of == "row_count":
            raise ValueError("say what to measure of the column, like of: mean; row_count takes no column")
        try:
            _ = self._measure
        except KeyedError as error:
            raise ValueError(f"of {self.of}: {str(error).removeprefix(f'rule {self.name!r}: ')}") from None

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return self._measure.ask(sql)

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        value = self._measure.observe(values, now).value
        if value is None:
            return Observation(None)
        if isinstance(value, date | str):
            raise CheckError(f"{self.check} compares numbers, and the {self.of} is none")
        if not abs(float(value)) < _GREATEST:
            return Observation(value, f"the {self.of} is {value}", misses=True)
        return Observation(value, state={"value": str(int(value) if isinstance(value, bool) else value)})

    def moved(self, before: Sequence[Measurement], level: Sequence[Measurement]) -> list[Measurement]:
        """The runs before are brought to the new level, so that the seasons that they show are not lost."""
        pairs = [(float(_value(seen)), seen.state["forecast"]) for seen in level if "forecast" in seen.state]
        if not pairs:
            return super().moved(before, level)
        factor, shift = _step(pairs)

        def brought(seen: Measurement, *keys: str) -> Measurement:
            changed = {key: float(Fraction(seen.state[key])) * factor + shift for key in keys if key in seen.state}
            return replace(seen, state={**seen.state, **changed})

        taken = [brought(seen, "forecast") for seen in super().moved(before, level)]
        return [*(brought(seen, "value", "forecast") for seen in before), *taken]


class Change(OfMeasure):
    """Observes how much a measure has changed since the last good run, or since one `period` ago.

    As a ratio, a fall from 1,000 to 100 is -0.9. Without a condition, the ratio may be from -0.5 to 0.5.
    """

    example = "{check: change, of: row_count, period: 7d, condition: {geq_to: -0.2, leq_to: 0.5}}"

    check: Literal["change"]
    measure: Literal["ratio", "difference"] = Field(
        "ratio", description="Whether to divide the change by the earlier value."
    )
    period: Duration | None = Field(None, description="Compare with the run this long before, like `7d`.")

    @property
    def bound(self) -> Condition | None:
        return self.condition or (None if self.warn_condition else _within_half())

    @property
    def reach(self) -> timedelta:
        return self.period * (_PERIODS_TRIED + 0.1) if self.period else timedelta()

    def require_sound(self) -> None:
        super().require_sound()
        if self.measure == "difference" and not (self.condition or self.warn_condition):
            raise ValueError("a difference needs a condition, like condition: {geq_to: -100, leq_to: 100}")

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        last = self._earlier(now, earlier)
        before, after = _value(last), _value(now)
        change: Fraction | float = after - before
        if self.measure == "ratio" and change:
            change = change / abs(before) if before else math.copysign(math.inf, change)
        detail = f"the {self.of} went from {show(before)} on {when(last)} to {show(after)}"
        return Observation(change, detail), {"forecast": float(before)} if self.period else {}

    def _earlier(self, now: Measurement, earlier: Sequence[Measurement]) -> Measurement:
        accepted = self.accepted(earlier)
        if not self.period:
            return accepted[-1]
        in_step: dict[int, list[tuple[timedelta, Measurement]]] = defaultdict(list)
        for seen in reversed(earlier):
            periods = round((now.as_of - seen.as_of) / self.period)
            # Half a day of a week, so that no other weekday stands in; and two days of a month, since months differ.
            if periods and (off := abs(now.as_of - periods * self.period - seen.as_of)) < self.period / 14:
                in_step[periods].append((off, seen))
        # A period whose run missed uses up no try, so the longest outage is held against the runs before it.
        for missed, periods in enumerate(sorted(in_step)):
            good = [pair for pair in in_step[periods] if not pair[1].missed]
            if good and periods - missed <= _PERIODS_TRIED:
                return min(good, key=lambda pair: pair[0])[1]
        raise TooLittleHistoryError(f"there is no run of {format_duration(self.period)} before to compare with")


class Anomaly(OfMeasure):
    """Observes a measure, and fails if it is outside the range that earlier runs predict."""

    refuses = frozenset({"group_by", "condition", "warn_condition"})
    example = "{check: anomaly, of: row_count, sensitivity: medium}"

    check: Literal["anomaly"]
    sensitivity: Literal["low", "medium", "high"] = Field(
        "medium", description="Allows 6, 4 or 3 times the typical forecast error."
    )
    direction: Literal["both", "down", "up"] = Field("both", description="On which side of the range a value fails.")
    runs: int = Field(56, ge=5, le=1000, description="How many earlier runs to learn from.")
    min_runs: int = Field(14, ge=5, description="With fewer earlier runs, the rule is skipped.")

    @property
    def expected(self) -> str:
        return "the usual range"

    @property
    def depth(self) -> int:
        return _SPANS * self.runs + super().depth

    def require_sound(self) -> None:
        super().require_sound()
        if self.min_runs > self.runs:
            raise ValueError(f"min_runs is {self.min_runs}, so the rule would always be skipped; lower it, or add runs")

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        def point(seen: Measurement) -> SeriesPoint:
            distrusted = self.needs_waiver(seen) and not seen.waived
            return SeriesPoint(seen.as_of, float(_value(seen)), seen.missed, seen.state.get("forecast"), distrusted)

        require_runs([seen for seen in earlier if not seen.missed], self.min_runs)
        points = list(map(point, earlier))
        expected = forecast(points, now.as_of, recent=self.runs, counts=self.of in _COUNTS)
        low, high = self._rounded(*expected.range(_SPREADS[self.sensitivity], to_zero=self.of in _FAULTS))
        value, spans = _value(now), {"down": f">= {as_text(low)}", "up": f"<= {as_text(high)}"}
        span = spans.get(self.direction, f"{as_text(low)} to {as_text(high)}")
        outside = {"down": value < Fraction(low), "up": value > Fraction(high)}
        detail = f"the {self.of} is {show(value)}, and {expected.runs} earlier runs lead to expect {span}"
        seen = Observation(value, detail, misses=outside.get(self.direction, any(outside.values())))
        return seen, {
            "expected": span,
            "low": float(low),
            "high": float(high),
            "forecast": expected.usual,
        }

    def _rounded(self, low: float, high: float) -> tuple[Decimal, Decimal]:
        """The range, rounded outwards to the few digits that are shown, so that the message is what was judged."""
        if self.of in (*_COUNTS, "null_ratio", "stddev"):
            low, high = max(low, 0), max(high, 0)
        if self.of in _COUNTS:
            return Decimal(round(low)), Decimal(round(high))
        step = Decimal(1).scaleb(Decimal(high - low).adjusted() - 2) if high > low else Decimal(1)
        return math.floor(Decimal(low) / step) * step, math.ceil(Decimal(high) / step) * step
