"""The signals of a batch's size, fields, types and gaps. docs/screening.md describes each."""

import math

from dq_ledger.base.redact import ENOUGH
from dq_ledger.ledger.baselines import FieldStatistics, Statistics
from dq_ledger.screening.signal import FieldComparison, SignalValue, rise, share, signal


@signal("volume", block=0, unit="flag", of_batch=True)
def empty_batch(batch: Statistics, baseline: Statistics | None) -> SignalValue | None:
    return None if batch.rows else SignalValue(1, "the batch has no rows")


@signal("volume", warn=2, unit="factor", of_batch=True, drift=True)
def batch_size(batch: Statistics, baseline: Statistics | None) -> SignalValue | None:
    if not baseline or not batch.rows or abs(batch.rows - baseline.rows) <= 3 * math.sqrt(batch.rows + baseline.rows):
        return None
    factor = max(batch.rows / baseline.rows, baseline.rows / batch.rows)
    return SignalValue(factor, f"the batch's row count is {batch.rows:,} (baseline {baseline.rows:,})")


@signal("volume", block=0.75, of_batch=True, drift=True)
def missing_rows(batch: Statistics, baseline: Statistics | None) -> SignalValue | None:
    found = batch_size(batch, baseline)
    return found._replace(value=1 - batch.rows / baseline.rows) if found and baseline else None


@signal("uniqueness", warn=0, of_batch=True)
def duplicate_rows(batch: Statistics, baseline: Statistics | None) -> SignalValue | None:
    before = (baseline.duplicates, baseline.rows) if baseline else None
    return share(batch.duplicates, batch.rows, before, "of rows repeat an earlier row")


@signal("uniqueness", block=0.1, of_batch=True, drift=True)
def new_duplicates(batch: Statistics, baseline: Statistics | None) -> SignalValue | None:
    found = duplicate_rows(batch, baseline)
    if not (found and baseline and baseline.rows >= ENOUGH):
        return None
    # Where rows are alike by chance, their share grows with the batch.
    chance = (baseline.duplicates + 1) / baseline.rows * max(batch.rows / baseline.rows, 1)
    return SignalValue(found.value - chance - found.noise, found.message)


@signal("consistency", block=0, unit="flag", drift=True)
def field_removed(field: FieldComparison) -> SignalValue | None:
    if field.name in field.batch.fields:
        return None
    # An optional key may be in no row of a small batch.
    return SignalValue(1, "is missing from the batch") if rise(_nulls(field)) else None


@signal("consistency", warn=0, unit="flag", drift=True)
def field_added(field: FieldComparison) -> SignalValue | None:
    return SignalValue(1, "is not in the baseline", field.now.type) if field.baseline and not field.then else None


@signal("consistency", block=0, unit="flag", drift=True)
def field_retyped(field: FieldComparison) -> SignalValue | None:
    was, kind = field.then and field.then.type, field.now.type
    return SignalValue(1, f"changed type from {was} to {kind}", kind) if was and was != _expected(field) else None


@signal("completeness", warn=0.3, block=0.7)
def null_rate(field: FieldComparison) -> SignalValue | None:
    return _nulls(field) if field.name in field.batch.fields else None


@signal("completeness", warn=0.1, block=0.25, drift=True)
def null_drift(field: FieldComparison) -> SignalValue | None:
    return rise(null_rate(field)) if field.then else None


@signal("completeness", block=0.15, drift=True)
def new_gaps(field: FieldComparison) -> SignalValue | None:
    now, then, rows = field.now, field.then, field.baseline.rows if field.baseline else 0
    if not then or field.name not in field.batch.fields or rows < ENOUGH or then.nulls + then.blanks:
        return None
    # A baseline with no gap leaves room for three, by chance.
    found = share(now.nulls + now.blanks, field.batch.rows, None, "of values are null or empty, and none was before")
    return found if found and found.value > 6 / rows else None


@signal("validity", warn=0, block=0.05)
def type_mismatch(field: FieldComparison) -> SignalValue | None:
    now, then, expected = field.now, field.then, _expected(field)
    if not (others := _misfits(now, expected)):
        return None
    before = (sum(_misfits(then, expected).values()), _typed(then)) if then and then.type == expected else None
    what = f"of values are {' or '.join(sorted(others))}, not {expected}"
    return share(sum(others.values()), _typed(now), before, what, max(others, key=others.__getitem__))


@signal("completeness", warn=0.1)
def empty_string(field: FieldComparison) -> SignalValue | None:
    return _of_rows(field, "blanks", "of values are empty strings", "empty_string")


@signal("completeness", warn=0.05)
def placeholder(field: FieldComparison) -> SignalValue | None:
    return _of_rows(field, "placeholders", "of values are placeholders for a missing value", "placeholder")


def _nulls(field: FieldComparison) -> SignalValue | None:
    return _of_rows(field, "nulls", "of values are null")


def _of_rows(field: FieldComparison, count: str, what: str, sample: str | None = None) -> SignalValue | None:
    before = (getattr(field.then, count), field.baseline.rows) if field.then and field.baseline else None
    return share(getattr(field.now, count), field.batch.rows, before, what, sample)


def _typed(field: FieldStatistics) -> int:
    return sum(field.types.values())


def _misfits(field: FieldStatistics, expected: str | None) -> dict[str, int]:
    fitting = (expected, "numeric text") if expected == "text" else (expected,)
    return {kind: count for kind, count in field.types.items() if kind not in fitting}


def _expected(field: FieldComparison) -> str | None:
    """The baseline's type while half of the values have it, and otherwise the batch's own."""
    was = field.then and field.then.type
    return was if was and 2 * sum(_misfits(field.now, was).values()) <= _typed(field.now) else field.now.type
