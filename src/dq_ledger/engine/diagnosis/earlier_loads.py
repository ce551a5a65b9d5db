"""Find the segment that changed, by comparing a load with the earlier loads in the same table."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from heapq import nlargest
from statistics import fmean, median, pstdev
from typing import Any, Literal, cast

from sqlglot import exp

from dq_ledger.engine.diagnosis import segments
from dq_ledger.engine.diagnosis.asking import (
    count_each,
    draw,
    holds,
    named_in,
    other_columns,
    sample_size,
    selected_columns,
)
from dq_ledger.engine.diagnosis.findings import Diagnosis, set_apart_by
from dq_ledger.engine.diagnosis.segments import Part, Sample, Segment
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows, derived
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.values import naive_utc

EARLIER_LOADS = 28
_LEAST_SHARE, _FEWEST = 0.3, 10
_Found = list[tuple[Part, float]]


def against_earlier_loads(
    data: Opened, rule: DQRule, what: Literal["volume", "values", "level"], column: str | None = None
) -> Diagnosis:
    """The segments that moved the load's volume, or the shares of a column's values, or its level."""
    keys, ours, sql = named_in(data, data.rows.where.sql), data.rows.where_written(rule.where), Builder(data.rows)
    now, rows = _any_rows(data, ours) if keys else (Sample({}), 0)
    before, loads, scale = _earlier(data, rule, keys, now) if rows else (now, [], 0)
    if not loads:
        return Diagnosis(
            "The rule judges all rows together, and the check's where leaves out no earlier loads to compare with."
        )
    names = [name for name in other_columns(data, rule) if name not in keys and not now.columns[name].is_time]
    measured = next((each.name for each in [sql.find(column or "")] if each), None)
    if what == "volume":
        found = _shares_moved(now, before, loads, names, rows, rows - median(Counter(loads).values()) * scale)
    elif what == "values":
        found = _shares_moved(now, before, loads, [measured] if measured else [], rows, None)
    else:
        found = _level_moved(now, before, [name for name in names if name != measured], measured) if measured else []
    if not found:
        return Diagnosis("Against earlier loads, the change is spread evenly: no value stands out.")
    terms = [holds(sql, [part]) for part, _ in found]
    counts = list(map(count_each(data, ours, terms).get, (term.sql for term in terms), [0] * len(terms)))
    if what == "level":
        moved = [Segment((part,), count, count) for (part, _), count in zip(found, counts, strict=True)]
        summary = f"Against earlier loads, the level has moved in {set_apart_by(data, moved[0])}."
        return Diagnosis(summary, moved, count="{rows:,} rows")
    moved = [Segment((part,), round(abs(n - usual)), n) for (part, usual), n in zip(found, counts, strict=True)]
    way = "fewer" if counts[0] < found[0][1] else "more"
    summary = f"Against earlier loads, there are {way} rows in {set_apart_by(data, moved[0])}."
    return Diagnosis(summary, moved, count=f"{{rows:,}} rows, about {{failing:,}} {way} than usual")


def _earlier(data: Opened, rule: DQRule, keys: Sequence[str], now: Sample) -> tuple[Sample, list[Any], float]:
    """A sample of earlier loads, the load of each row, and how many rows each stands for. `keys` tell loads apart."""
    sql = Builder(data.rows)
    outside = sql("CASE WHEN {x} THEN 0 ELSE 1 END = 1", x=data.rows.where)
    earlier = replace(data.rows, where=outside).where_written(rule.where)
    clock = next((name for name in keys if now.columns[name].is_time), None)
    if clock:
        times = sorted(filter(None, map(_as_time, now.columns[clock].values)))
        is_hourly = timedelta(0) < times[-1] - times[0] <= timedelta(hours=1)
        period = timedelta(hours=1) if is_hourly else timedelta((times[-1] - times[0]).days + 1)
        start = times[0].replace(minute=0, second=0, microsecond=0, hour=times[0].hour * is_hourly)
        same = [(name, *now.columns[name].rows) for name in keys if name != clock and len(now.columns[name].rows) == 1]
        recent = sql(
            "{x} >= {a} AND {x} < {b}", x=sql.moment(sql.column(clock)), a=start - EARLIER_LOADS * period, b=start
        )
        earlier = earlier.filtered(sql.all([recent, holds(sql, cast(list[Part], same))]))
    before, total = _any_rows(data, earlier)
    if not total:
        return before, [], 0
    loads: list[Any] = list(zip(*(before.columns[name].values for name in keys), strict=True))
    if clock:
        loads = [((_as_time(value) or start) - start) // period for value in before.columns[clock].values]
    return before, loads, total / len(loads)


def _any_rows(data: Opened, rows: Rows) -> tuple[Sample, int]:
    """A uniform sample of the rows, and an estimate of how many there are in all."""
    size, sql = 2 * sample_size(data), Builder(rows)
    drawn = rows.select([*selected_columns(sql), f"{draw(sql).sql} AS dq_draw"])
    first = exp.select("*").from_(exp.Var(this=derived(drawn))).order_by("dq_draw", dialect=sql.dialect.sqlglot)
    found = data.source.session.fetch(first.limit(size).sql(sql.dialect.sqlglot))
    names = [column.name for column in sql.columns]
    total = len(found) if len(found) < size else round(size / max(row[-1] for row in found))
    return Sample(dict(zip(names, zip(*found, strict=True), strict=False))), total


def _as_time(value: Any) -> datetime | None:
    """A date, a timestamp or ISO 8601 text, as a time in UTC."""
    with suppress(ValueError):
        return naive_utc(value if isinstance(value, datetime) else datetime.fromisoformat(str(value)))
    return None


def _shares_moved(
    now: Sample, before: Sample, loads: Sequence[Any], names: Sequence[str], rows: int, change: float | None
) -> _Found:
    """The values that account for a `change` in the number of rows, each with the rows that it would have had.

    Without a change, they are the values whose share has moved.
    """
    sizes, found = Counter(loads), []
    for name in names:
        ours, theirs = now.columns[name], before.columns[name]
        size, ranked = len(ours.values), []
        for value in ours.rows.keys() | theirs.rows.keys():
            here, there = len(ours.rows.get(value, ())), theirs.rows.get(value, [])
            share, usual = here / size, len(there) / len(loads)
            if abs(share - usual) < 0.02 or (change is not None and (share - usual) * change <= 0):
                continue
            counts, pooled = Counter(map(loads.__getitem__, there)), (here + len(there)) / (size + len(loads))
            chance = math.sqrt(pooled * (1 - pooled) * (1 / size + 1 / len(loads)))
            # A column like the weekday differs from load to load by itself, and so has a wide spread.
            spread = pstdev([counts[load] / count for load, count in sizes.items()])
            if abs(share - usual) < max(4 * chance, 2.5 * spread):
                continue
            if change is None:
                ranked.append(((share - usual) / chance, (name, value), rows * usual))
            elif usual < 1 and (share < 1 or change < 0):  # All rows have a new month, or a new batch's number.
                expected = rows * (1 - share) * usual / (1 - usual)  # Had the other rows kept their number.
                if abs(rows * share - expected) > _LEAST_SHARE * abs(change) / 2:
                    ranked.append(((share - usual) / chance, (name, value), expected))
        found.append(sorted(ranked, key=lambda each: -abs(each[0])))
    # Other columns move along with the one at fault, so only its values are named.
    best = max(found, key=lambda ranked: abs(ranked[0][0]) if ranked else 0, default=[])
    return [(part, expected) for moved, part, expected in best if moved * best[0][0] > 0][: segments.MOST_SEGMENTS]


def _level_moved(now: Sample, before: Sample, names: Sequence[str], column: str) -> _Found:
    """The value in whose rows a column's level has moved, while in the other rows it has stayed."""

    def logs(sample: Sample) -> dict[int, float]:
        values = enumerate(sample.columns[column].values)
        numbers = {row: abs(float(it)) for row, it in values if isinstance(it, int | float | Decimal)}
        return {row: math.log(it) for row, it in numbers.items() if 0 < it < math.inf}

    sides = [(sample, logs(sample)) for sample in (now, before)]
    totals, found = [sum(values.values()) for _, values in sides], list[tuple[Part, float]]()
    for name in names:
        for value in now.columns[name].rows:
            inside = [
                [values[n] for n in sample.columns[name].rows.get(value, ()) if n in values] for sample, values in sides
            ]
            rest = [len(values) - len(some) for (_, values), some in zip(sides, inside, strict=True)]
            if min(*map(len, inside), *rest) < _FEWEST:
                continue
            outside = [(total - sum(some)) / count for total, some, count in zip(totals, inside, rest, strict=True)]
            moved, elsewhere = fmean(inside[0]) - fmean(inside[1]), outside[0] - outside[1]
            chance = pstdev(inside[1]) * math.sqrt(1 / len(inside[0]) + 1 / len(inside[1]))
            weight = abs(moved - elsewhere) * math.sqrt(len(inside[0]) * rest[0])
            if abs(moved) > max(5 * chance, 4 * abs(elsewhere), 0.05):
                found.append(((name, value), weight))
    return nlargest(1, found, key=lambda each: each[1])
