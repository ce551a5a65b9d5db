"""Profile each column by itself: its statistics first, then its values, then the shapes that those suggest."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from dq_ledger.engine.plan import Request
from dq_ledger.engine.profiling.shapes import likely_formats, likely_patterns
from dq_ledger.engine.profiling.survey import Asking, Survey, Values, ask_of, asking, plain_number, usable
from dq_ledger.engine.profiling.tallies import COMMONEST, Tallied, tallies
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.terms import Term
from dq_ledger.errors import SourceError
from dq_ledger.ledger.profiles import Bin, ColumnProfile, Frequency, Holds
from dq_ledger.rules.checks.measures import exact_mean
from dq_ledger.rules.distances import category_hash
from dq_ledger.rules.sql import MOMENTS, NUMBERS, CheckError, Column
from dq_ledger.rules.statistics import HUGE, quantile_rank
from dq_ledger.rules.values import as_moment, as_number, as_text

FEW = 30
"""A column with at most this many values, which repeat, has categories."""
MOST_SORTED = 1_000_000
"""Where scans are billed, one worker sorts a column's different values, and so there may be no more than this."""
_TOP, _BINS = 10, 10
_PERCENTS = (1, 5, 25, 50, 75, 95, 99)
Samples = Mapping[str, Sequence[str]]


def profile_columns(survey: Survey) -> tuple[int, list[ColumnProfile], Samples]:
    """The number of rows, each column's profile but for its shapes, and some values of each to guess those from."""
    sql, columns = survey.sql, survey.rows.table.columns
    holds = {column.name: _holds(column, ()) for column in columns}
    requests: dict[str | None, Request] = {each.name: _ask_statistics(sql, each, holds[each.name]) for each in columns}
    values = survey.ask({None: {"rows": sql.count()}} | requests)
    rows = values[None]["rows"]
    # A statistic that cannot be worked out is a note, so long as the column can be counted.
    values |= survey.ask(
        {each.name: _ask_statistics(sql, each, "other") for each in columns if each.name not in values}
    )
    if lost := [column.name for column in columns if column.name not in values]:
        raise SourceError(f"column {lost[0]!r} cannot be read: {survey.notes[0]}")
    terms = {
        each.name: term
        for each in columns
        if values[each.name]["nulls"] < rows and (term := _to_tally(sql, each, values[each.name]))
    }
    tallied = tallies(survey, terms, rows)
    # What an untyped column holds is only known now, and so it is measured again.
    known = {each.name: _holds(each, tallied.get(each.name, ())) for each in columns}
    again = [each for each in columns if known[each.name] != holds[each.name]]
    values |= survey.ask({each.name: _ask_statistics(sql, each, known[each.name]) for each in again})
    tallied |= tallies(
        survey, {each.name: usable(sql, each.name) for each in again if known[each.name] == "numbers"}, rows
    )
    found, samples = [], {}
    for column in columns:
        own, tally = values[column.name], tallied.get(column.name, [])
        if _is_countable(column) and (tally or own["nulls"] == rows):
            own.setdefault("distinct", tally[0].distinct if tally else 0)
        common = [] if _is_too_varied(sql, own) else sorted(tally, key=lambda each: each.rank)[:COMMONEST]
        found.append(_measured(_counted(column, known[column.name], rows, own, common), rows, own, tally))
        ends = [survey.cell(own[key]) for key in ("first", "last") if own.get(key) is not None]
        samples[column.name] = [as_text(value) for value in [each.value for each in common] or ends]
    return rows, found, samples


def _ask_statistics(sql: Builder, column: Column, holds: Holds) -> Request:
    name, value = column.name, sql.column(column.name)
    asks = ask_of(sql, name, "nulls")
    # A tally counts the different values too, but where scans are billed their number decides what is tallied.
    if _is_countable(column) and (column.kind in MOMENTS or sql.dialect.billed):
        asks |= ask_of(sql, name, "distinct")
    if holds == "numbers":
        asks |= ask_of(sql, name, "numbers", "min", "max", "sum", "stddev")
    elif holds == "times":
        asks |= {key: sql.aggregate(key, sql.moment(value)) for key in ("count", "min", "max")}
    elif holds == "text":
        asks |= ask_of(sql, name, "shortest", "longest")
        with suppress(CheckError):  # Not every engine has patterns.
            asks |= ask_of(sql, name, "blanks")
        if sql.dialect.billed:
            asks |= {"first": sql.aggregate("min", sql.text(value)), "last": sql.aggregate("max", sql.text(value))}
    return asks


def _is_countable(column: Column) -> bool:
    return column.kind not in ("json", "struct", "other") or _is_enum(column)


def _is_enum(column: Column) -> bool:
    return column.type.lower().startswith(("enum", "uuid"))


def _is_too_varied(sql: Builder, values: Values) -> bool:
    return sql.dialect.billed and (values.get("distinct") or 0) > MOST_SORTED


def _to_tally(sql: Builder, column: Column, values: Values) -> Term | None:
    if not _is_countable(column) or column.kind in MOMENTS:
        return None
    value = sql.column(column.name)
    if column.kind not in NUMBERS:
        return None if _is_too_varied(sql, values) else sql.key(sql.text(value) if column.kind == "other" else value)
    number = usable(sql, column.name)
    if _is_too_varied(sql, values) and values.get("stddev"):
        step = 10.0 ** math.floor(math.log10(float(values["stddev"]) / 10_000))
        return sql(
            "FLOOR({x} / {step}) * {step}",
            "float",
            x=sql.double(number),
            step=max(step, float(column.kind == "integer")),
        )
    return number


def _holds(column: Column, tally: Sequence[Tallied]) -> Holds:
    """Untyped columns, and the text in which SQLite keeps its dates, are known by their values."""
    values = [each.value for each in tally]
    untyped = column.kind == "any" and bool(values)
    if column.kind in NUMBERS or (untyped and all(isinstance(value, int | float) for value in values)):
        return "numbers"
    if column.kind in MOMENTS or (values and not column.text and all(map(as_moment, values))):
        return "times"
    if column.kind == "boolean":
        return "booleans"
    return "text" if column.kind in ("text", "any") or _is_enum(column) else "other"


def _counted(column: Column, holds: Holds, rows: int, values: Values, common: Sequence[Tallied]) -> ColumnProfile:
    distinct = values.get("distinct")
    few = distinct is not None and distinct <= FEW and 2 * distinct <= rows - values["nulls"]
    commonest = [(as_text(each.value), each.rows) for each in common if few or each.rows > 1][: FEW if few else _TOP]
    top = [
        Frequency(value=text, hash=category_hash(column.name, text) if few else None, rows=n) for text, n in commonest
    ]
    # The full name of an enum or a struct spells out values and keys.
    name = re.split(r"[(<]", column.type)[0] if re.search(r"(?i)enum|struct|set\(", column.type) else column.type
    return ColumnProfile(
        name=column.name, type=name, holds=holds, nulls=values["nulls"], distinct=distinct, top=tuple(top)
    )


def _measured(column: ColumnProfile, rows: int, values: Values, tally: Sequence[Tallied]) -> ColumnProfile:
    present = rows - column.nulls
    if present and "longest" in values:
        return column.model_copy(update={key: int(values.get(key) or 0) for key in ("shortest", "longest", "blanks")})
    count = values.get("numbers", values.get("count"))
    if not count:
        return column if count is None else column.model_copy(update={"odd": present})
    found: dict[str, Any] = {"odd": present - count}
    if column.holds == "times":
        found |= {"earliest": as_moment(values["min"]), "latest": as_moment(values["max"])}
    elif steps := sorted(tally, key=lambda each: each.place):
        ranks = {str(percent / 100): quantile_rank(percent, steps[-1].place) for percent in _PERCENTS}
        found |= {
            "min": plain_number(values["min"]),
            "max": plain_number(values["max"]),
            "mean": float(exact_mean(values["sum"], count)),
            "stddev": float(values["stddev"]) if count > 1 else None,
            "quantiles": {
                q: plain_number(next(x.value for x in steps if x.place >= rank)) for q, rank in ranks.items()
            },
        }
    column = column.model_copy(update=found)
    if not (column.quantiles and column.min != column.max and len(tally) == column.distinct):
        return column
    # All values are at hand, so the histogram needs no query.
    edges, numbers = _edges(column), [plain_number(each.value) for each in steps]
    places = [0, *(each.place for each in steps)]
    return _binned(column, edges, [places[bisect_left(numbers, edge)] for edge in edges[1:-1]], count)


def _binned(column: ColumnProfile, edges: Sequence[float], below: Iterable[int], count: int) -> ColumnProfile:
    spans = zip(pairwise(edges), pairwise([0, *below, count]), strict=True)
    bins = tuple(Bin(low=low, high=high, rows=after - before) for (low, high), (before, after) in spans)
    return column.model_copy(update={"histogram": bins})


def with_shapes(
    survey: Survey, columns: Sequence[ColumnProfile], rows: int, samples: Samples
) -> Asking[list[ColumnProfile]]:
    """The columns with the histograms of their numbers, and the formats and patterns of their text."""
    sql = survey.sql
    edges = {
        each.name: _edges(each) for each in columns if each.quantiles and each.min != each.max and not each.histogram
    }
    requests = {each.name: _ask_shapes(survey, each.name, samples[each.name]) for each in columns if each.longest}
    for name, own in edges.items():
        value = usable(sql, name)
        requests[name] = {str(edge): sql.count(sql("{x} < {edge}", x=value, edge=edge)) for edge in own[1:-1]}
    answers = yield from asking(requests)

    def shaped(column: ColumnProfile) -> ColumnProfile:
        present, values = rows - column.nulls - column.odd, answers[column.name]
        if column.name in edges:
            return _binned(column, edges[column.name], values.values(), present)
        formats = {key[7:]: present - n for key, n in values.items() if key.startswith("format ")}
        patterns: dict[str, int] = {}
        for key, n in values.items():
            # A looser pattern that matches no more rows says nothing new.
            if key.startswith("pattern ") and n not in patterns.values():
                patterns[key[8:]] = n
        return column.model_copy(update={"formats": formats, "patterns": patterns})

    return [shaped(column) if column.name in answers else column for column in columns]


def _ask_shapes(survey: Survey, name: str, sample: Sequence[str]) -> Request:
    sql, formats, asks = survey.sql, likely_formats(sample), {}
    for each in formats:
        if failing := survey.of_rule(column=name, check="format", format=each).get("failing"):
            asks[f"format {each}"] = failing
    with suppress(CheckError):
        patterns = likely_patterns(sample) if set(formats) <= {"integer", "number"} else []
        asks |= {f"pattern {pattern}": sql.count(sql.matches(sql.column(name), pattern)) for pattern in patterns}
    return asks


def _edges(column: ColumnProfile) -> list[int | float]:
    """Round steps between the first and last percentile, so that one outlier does not put all else in one bin."""
    assert column.min is not None and column.max is not None
    low, high = column.quantiles["0.01"], column.quantiles["0.99"]
    low, high = (low, high) if low < high else (column.min, column.max)
    unit = 10.0 ** math.floor(math.log10(max((high - low) / _BINS, 1 / HUGE)))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * _BINS >= high - low)
    step = max(step, 1) if all(isinstance(each, int) for each in column.quantiles.values()) else step
    inner = (as_number(f"{n * step:.15g}") for n in range(math.floor(low / step), math.ceil(high / step) + 1))
    edges = {plain_number(edge) for edge in inner if edge is not None}
    within = sorted(edge for edge in edges if column.min < edge < column.max)
    # Where each bin holds one value, the last would hold two.
    alone = column.max in edges and (column.distinct or 0) <= len(within) + 2
    return [column.min, *within, *[column.max] * (1 + alone)]
