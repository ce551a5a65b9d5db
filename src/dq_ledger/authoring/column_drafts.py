"""The rules that one column's profile supports."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dq_ledger.authoring.profile_text import brief, percent
from dq_ledger.authoring.rounding import round_up, widened
from dq_ledger.base.text import counted
from dq_ledger.ledger.profiles import ColumnProfile, Profile
from dq_ledger.rules.roles import CALENDAR, is_calendar, is_label, words

Span = tuple[float, float]
_ENOUGH_TO_BLOCK = 20
_WORDS = re.compile(r"\[a-z\](\+|.* )")
# A share, a percentage, an angle and a clock time end at these.
_CEILINGS = (1, 100, 360, 2359, 2400)


@dataclass(frozen=True, eq=False)
class Draft:
    """A rule that could be suggested, with what it is worth to an owner, from 0 to 10."""

    kind: str
    worth: float
    id: str
    evidence: str
    keys: dict[str, Any]
    seen: Span = (0, 0)
    """For a range, the values that it was drawn around."""

    @property
    def entry(self) -> dict[str, Any]:
        """The rule as its file has it."""
        return {"id": self.id, **self.keys, "confidence": "observed", "evidence": self.evidence}


def severity(rows: int) -> str:
    """A rule may block if enough rows bear it out."""
    return "error" if rows >= _ENOUGH_TO_BLOCK else "warn"


def tolerating(failing: int, rows: int, worst: float = 0) -> dict[str, Any]:
    """The keys of a rule that these rows pass. If some fail, it warns of clearly more than the `worst` load's."""
    if not failing:
        return {"severity": severity(rows)}
    share = failing / rows
    bound = min(
        round_up(max(share + min(share, (1 - share) / 3) + 0.01, 1.5 * worst)), round_up(0.8) if share < 0.8 else 1
    )
    return {"measure": "ratio", "condition": {"leq_to": bound}, "severity": "warn"}


def of_column(column: ColumnProfile, profile: Profile, required_sometimes: bool) -> Iterator[Draft]:
    """At most one rule of completeness, and one of values."""
    present = profile.rows - column.nulls
    if not required_sometimes and 2 * column.nulls < profile.rows:
        yield _completeness(column, profile)
    if not present or column.name in {each.column for each in profile.references if not each.orphans}:
        return
    if column.holds == "text":
        found = _format(column, profile.rows) or _categories(column, present) or _pattern(column, profile.rows)
    else:
        is_key = (column.name,) in profile.keys and column is profile.columns[0]
        found = None if is_key else _range(column, present)
    if found:
        yield found


def _draft(kind: str, worth: float, column: ColumnProfile, check: str, evidence: str, **keys: Any) -> Draft:
    keys, seen = {"column": column.name, "check": check, **keys}, (column.min or 0, column.max or 0)
    return Draft(kind, worth, f"{column.name}_{check}", evidence, keys, seen)


def _completeness(column: ColumnProfile, profile: Profile) -> Draft:
    name, rows = column.name, profile.rows
    if not column.nulls:
        identifies = is_label(name) or any(name in key for key in profile.keys)
        central = identifies or column.holds == "times" or name in {each.column for each in profile.references}
        worth = 9 if central else 2 if is_calendar(name) else 6 if column.categories else 5
        return _draft("not null", worth, column, "not_null", f"no NULL in {rows:,} rows", severity=severity(rows))
    worst = profile.loads.null_ratios.get(name, 0) if profile.loads else 0
    evidence = f"NULL in {column.nulls:,} of {rows:,} rows ({percent(column.nulls, rows)})"
    evidence += f"; 19 loads in 20 have at most {percent(worst)}" if worst else ""
    return _draft("few nulls", 6, column, "not_null", evidence, **tolerating(column.nulls, rows, worst))


def _shaped(column: ColumnProfile, rows: int, matching: int, worth: float, check: str, **keys: Any) -> Draft:
    present = rows - column.nulls
    evidence = f"{'all' if matching == present else f'{matching:,} of'} {present:,} values match"
    return _draft(check, worth, column, check, evidence, **tolerating(present - matching, rows) | keys)


def _format(column: ColumnProfile, rows: int) -> Draft | None:
    name, matching = max(column.formats.items(), key=lambda pair: pair[1], default=("", 0))
    present = rows - column.nulls
    # Digits that are kept as text are a code, which a pattern describes better.
    if matching < 0.9 * present or (name == "integer" and matching in column.patterns.values() and matching == present):
        return None
    return _shaped(column, rows, matching, 8, "format", format=name)


def _categories(column: ColumnProfile, present: int) -> Draft | None:
    counts = [each.rows for each in column.categories]
    # The share of rows whose value was seen once is about the chance that the next row has a new one.
    if len(counts) < 2 or present < 5 * len(counts) or counts.count(1) > present / 1000 or (column.longest or 0) > 100:
        return None
    evidence = f"{counted(len(counts), 'value')} in {present:,} rows; the rarest is in {min(counts):,}"
    values = sorted(str(each.value) for each in column.categories)
    closed = min(counts) >= max(present / 100, 5)
    return _draft(
        "values", 8, column, "accepted_values", evidence, values=values, severity="error" if closed else "warn"
    )


def _pattern(column: ColumnProfile, rows: int) -> Draft | None:
    """For codes only: names and prose have a shape by accident."""
    present = rows - column.nulls
    codes = {
        pattern: matching
        for pattern, matching in column.patterns.items()
        if matching >= 0.99 * present and not _WORDS.search(pattern) and ("0-9" in pattern or "+" not in pattern)
    }
    if not codes or present < 10 or column.distinct == 1:
        return None
    # The tightest comes first. A looser one is worth it only if it leaves no stray at all.
    pattern = next((each for each, matching in codes.items() if matching == present), next(iter(codes)))
    if re.fullmatch(r"\^\[[^\]]+0-9\]\+\$", pattern) and (column.longest or 0) > 2 * (column.shortest or 0):
        return None
    return _shaped(column, rows, codes[pattern], 7, "matches", pattern=pattern, severity="warn")


def _range(column: ColumnProfile, present: int) -> Draft | None:
    low, high, name = column.min, column.max, column.name
    if low is None or high is None or column.odd or is_label(name):
        return None
    evidence = f"from {brief(low)} to {brief(high)} in {present:,} rows"
    if is_calendar(name):
        least, most = CALENDAR.get(words(name)[-1], (1, 0))
        fits = least <= low and high <= most and len(words(name)) == 1
        return (
            _draft("calendar", 2, column, "between", evidence, min=least, max=most, severity="warn") if fits else None
        )
    if low == high:
        return None
    # A long tail on one side is no reason for slack on the other.
    share, middle, width = 0.5 if present >= 100 else 1, column.quantiles["0.5"], high - low
    near, far = (min(max(2 * side, width / 20), width) for side in (middle - low, high - middle))
    bounds = {"min": widened(low, low + near, share)[0], "max": widened(high - far, high, share)[1]}
    if all(isinstance(value, int) for value in (low, high, *column.quantiles.values())):
        bounds = {"min": math.floor(bounds["min"]), "max": math.ceil(bounds["max"])}
    if low >= 0 and high in _CEILINGS and (column.distinct or 0) > (10 if high > 1 else 1):
        bounds["max"] = 2400 if high == 2359 else int(high)
    first, last = column.quantiles["0.01"], column.quantiles["0.99"]
    evidence += f"; 98% from {brief(first)} to {brief(last)}" * (present >= 100)
    if last > first and max(high - last, first - low) > 20 * (last - first):
        evidence += "; the extreme may be an error"
    return _draft("range", 6, column, "between", evidence, **bounds, severity="warn")
