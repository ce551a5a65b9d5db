"""The signals of a field's values: keys, categories, numbers and times. docs/screening.md describes each."""

import math
import re
from bisect import bisect_right
from datetime import timedelta

from dq_ledger.base.redact import ENOUGH
from dq_ledger.base.times import format_duration
from dq_ledger.ledger.baselines import FieldStatistics
from dq_ledger.screening.signal import FieldComparison, SignalValue, percent, rise, share, signal

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid)$)|[a-z]I[dD]$")
# Unix times from 2001 to 2096, in seconds and in milliseconds.
_EPOCHS = ((1e9, 4e9), (1e12, 4e12))


@signal("uniqueness", warn=0, block=0.1, drift=True)
def duplicate_key(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.then
    if not (then and now.distinct and now.type == then.type and is_key(then)):
        return None
    repeats = now.count - now.distinct
    # A field that is unique by luck repeats now and then, by the square of the batch's size.
    if not (_KEY_NAME.search(field.name) or then.ascending) and repeats <= 3 * max(now.count / then.count, 1) ** 2:
        return None
    return share(repeats, now.count, None, "of values repeat, in a field that was unique", "commonest")


@signal("consistency", warn=0.8, block=0.95, drift=True)
def cardinality_collapse(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if not (then and then.distinct and now.distinct) or _is_counter(field):
        return None
    message = f"has {now.distinct:,} different value{'s' * (now.distinct > 1)} (baseline {then.distinct:,})"
    commonest = max(then.categories.values(), default=then.count) / then.count
    if now.distinct == 1 and commonest**now.count < 0.001:
        return SignalValue(1, message, "commonest")
    # A smaller batch has at least its share of the different values.
    return SignalValue(1 - now.distinct / (then.distinct * min(now.count / then.count, 1)), message, "commonest")


@signal("consistency", warn=2, unit="factor", drift=True)
def cardinality_growth(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if not (then and then.is_categorical and now.distinct) or now.categories:
        return None
    message = f"has {now.distinct:,} different values (baseline {len(then.categories):,})"
    return SignalValue(now.distinct / (len(then.categories) + _expected_new(then) * now.count), message)


@signal("consistency", warn=0, drift=True)
def new_categories(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.then
    if not (then and then.type == now.type == "text" and then.is_categorical):
        return None
    new = {key: count for key, count in now.categories.items() if key not in then.categories}
    what = f"of values are in {len(new):,} new categor{'y' if len(new) == 1 else 'ies'}"
    found = share(sum(new.values()), now.count, None, what, max(new, key=new.__getitem__, default=None))
    usual = _expected_new(then)
    chance = usual + 3 * math.sqrt(usual * (1 / now.count + 1 / then.count)) if found else 0
    return found if found and found.value > chance else None


@signal("consistency", block=0.1, drift=True)
def lost_categories(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    # One value in all rows is a label of the batch, such as its file's name.
    if not (then and then.is_categorical and len(then.categories) > 1 and now.categories):
        return None
    usual = (rows for key, rows in then.categories.items() if key not in now.categories)
    lost = [rows for rows in usual if rows * min(now.count / then.count, 1) >= 10]
    what = f"has lost {len(lost):,} of its categories, which had {percent(sum(lost) / then.count)} of the baseline"
    return SignalValue(sum(lost) / then.count, what)


@signal("consistency", block=5, unit="factor", drift=True)
def scale_change(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if not (then and then.width and now.quantiles) or _is_counter(field):
        return None
    # Another unit moves each quantile alike, where a bad day moves only some.
    pairs = zip(now.quantiles[2:-2], then.quantiles[2:-2], strict=True)
    factors = sorted(new / old for new, old in pairs if new and old)
    if not factors or factors[0] <= 0 or (then.whole and is_key(then) and factors[-1] > 2 * factors[0]):
        return None
    factor = min(max(factors[0], 1 / factors[-1]), 1e300)
    return SignalValue(factor, f"has values that are {factor:,.3g} times as {'large' if factors[0] > 1 else 'small'}")


@signal("consistency", block=0, unit="flag", drift=True)
def fields_swapped(field: FieldComparison) -> SignalValue | None:
    then, moved = field.alike, distribution_shift(field)
    if not (then and then.quantiles and moved and moved.value > 0.5 and field.baseline):
        return None
    for name, was in field.baseline.fields.items():
        other = field.batch.fields.get(name)
        if other and _looks_like(field.now, was) and _looks_like(other, then):
            return SignalValue(1, f"has values like those of {name!r}, and the other way round")
    return None


@signal("consistency", block=0, unit="flag", drift=True)
def truncated(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if then and now.longest and then.mean_length and now.longest <= then.mean_length - 1 and then.distinct != 1:
        return SignalValue(
            1, f"has no text of over {now.longest:,} characters (baseline {then.mean_length:,.1f} on average)"
        )
    fractions = sum(not each.is_integer() for each in then.quantiles) if then and not then.whole else 0
    if now.whole and 2 * fractions > len(now.quantiles):
        return SignalValue(1, "has only whole numbers, where most had decimals")
    return None


@signal("consistency", warn=0.5, drift=True)
def distribution_shift(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if then and then.width and now.quantiles and not _is_counter(field):
        gap = _gap(now, then)
        distance, how = abs(gap), "up" if gap > 0 else "down"
    elif then and then.is_categorical and now.categories:
        shared = (
            min(count / then.count, now.categories.get(key, 0) / now.count) for key, count in then.categories.items()
        )
        distance, how = 1 - sum(shared), "to other categories"
    else:
        return None
    # What chance gives once in a thousand batches, and what it gives for many categories in few rows.
    chance = max(1.95, math.sqrt(len(then.categories)) * 0.7) * math.sqrt(1 / now.count + 1 / then.count)
    return SignalValue(distance, f"{percent(distance)} of the distribution moved {how}") if distance > chance else None


@signal("validity", warn=0.1)
def outliers(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if now.count < ENOUGH or not now.outliers:
        return None
    before = None
    if then and then.quantiles:
        # The fences move with the quartiles, and may pass a cluster of values that the baseline has too.
        lower, upper = now.quantiles[5], now.quantiles[15]
        outside = sum(max(lower - x, x - upper) > 1.5 * (upper - lower) for x in then.quantiles[1:-1])
        before = (max(then.outliers, outside * then.count // 20), then.count)
    return rise(
        share(now.outliers, now.count, before, "of values lie over 1.5 x IQR outside the quartiles", "outliers")
    )


@signal("validity", warn=10, unit="factor")
def extreme_value(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.then
    if not now.quantiles:
        return None
    if then and then.quantiles and then.count >= ENOUGH:
        low, high, whose = then.quantiles[0], then.quantiles[-1], "the baseline's range"
    elif now.count >= ENOUGH and not (then and then.count == now.count and then.quantiles == now.quantiles):
        low, high, whose = now.quantiles[1], now.quantiles[-2], "the range of the middle 90%"
    else:
        return None
    if low == high or _is_counter(field):
        return None
    below, above = low - now.quantiles[0], now.quantiles[-1] - high
    side, sample = ("above", "greatest") if above > below else ("below", "least")
    factor = min(max(below, above) / (high - low), 1e300)
    return SignalValue(factor, f"has a value {factor:,.3g} times {whose} {side} it", sample)


@signal("validity", warn=0, drift=True)
def negative_values(field: FieldComparison) -> SignalValue | None:
    now, then = field.now, field.alike
    if not then or then.negative:
        return None
    return share(now.negative, now.count, (0, then.count), "of values are negative", "least")


@signal("validity", warn=0)
def infinite_values(field: FieldComparison) -> SignalValue | None:
    before = (field.then.infinite, field.then.count) if field.then else None
    return share(field.now.infinite, field.now.count, before, "of values are infinite, or over 1e150")


@signal("consistency", warn=2, unit="factor", drift=True)
def text_length(field: FieldComparison) -> SignalValue | None:
    now, then = field.now.mean_length, field.alike and field.alike.mean_length
    if not (now and then):
        return None
    return SignalValue(
        max(now / then, then / now), f"has texts of {now:,.1f} characters on average (baseline {then:,.1f})"
    )


@signal("freshness", warn=86_400, unit="duration")
def stale_timestamp(field: FieldComparison) -> SignalValue | None:
    lag, usual = field.now.lag, field.then.lag if field.then else None
    # With nothing to go by, only the newest field of all has to be fresh: another may hold birthdays.
    if not lag or (
        usual is None and any(each.lag is not None and each.lag < lag for each in field.batch.fields.values())
    ):
        return None
    return _beyond(lag, usual, "old")


@signal("freshness", warn=3_600, unit="duration")
def future_timestamp(field: FieldComparison) -> SignalValue | None:
    lead, usual = field.now.lead, field.then.lead if field.then else None
    return _beyond(lead, usual, "in the future") if lead else None


def _gap(now: FieldStatistics, then: FieldStatistics) -> float:
    """Kolmogorov and Smirnov's distance, as near as twentieths tell it. It is negative if the values moved down."""
    gaps = (bisect_right(then.quantiles, x) - bisect_right(now.quantiles, x) for x in then.quantiles + now.quantiles)
    return max(gaps, key=abs) / len(then.quantiles)


def _looks_like(now: FieldStatistics, then: FieldStatistics) -> bool:
    near = now.quantiles and then.quantiles and then.quantiles[5] <= now.quantiles[10] <= then.quantiles[15]
    return bool(near) and abs(_gap(now, then)) <= 0.25


def _beyond(seconds: float, usual: float | None, what: str) -> SignalValue:
    """Up to twice the baseline's distance is normal, since one that is long also varies by much."""
    before = f" (baseline {_duration(usual)})" if usual else ""
    return SignalValue(seconds - 2 * (usual or 0), f"has a newest time that is {_duration(seconds)} {what}{before}")


def _duration(seconds: float) -> str:
    return format_duration(timedelta(seconds=min(seconds, 1e13)))


def is_key(field: FieldStatistics) -> bool:
    """Whether no value repeats, where that is unlikely to be chance."""
    return field.count >= ENOUGH and field.distinct == field.count and (field.whole or field.type in ("text", "bytes"))


def _expected_new(field: FieldStatistics) -> float:
    """Good and Turing's estimate of the share of values that are in categories not seen yet."""
    return sum(count == 1 for count in field.categories.values()) / field.count


def _is_counter(field: FieldComparison) -> bool:
    """Whether it is a row number or a Unix time, which is meant to move on, and has kept its pace."""
    now, then = field.now, field.then
    if not (then and then.quantiles and now.quantiles):
        return False
    if any(low < then.quantiles[1] <= then.quantiles[-2] < high for low, high in _EPOCHS):
        return 0.5 < now.quantiles[0] / then.quantiles[0] <= now.quantiles[-1] / then.quantiles[0] < 2
    is_dense = is_key(then) and (then.width < 2 * then.count or bool(_KEY_NAME.search(field.name)))
    if not (then.whole and (then.ascending or is_dense)):
        return False
    return now.width <= 10 * max(then.width, 1) * max(now.count / then.count, 1)
