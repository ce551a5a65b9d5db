"""Find the segments that set failing rows apart from passing ones. Nothing here touches the data.

A segment's score is the log-likelihood that it gains over "rows fail alike everywhere", less the log of the number
of segments of its sort. So it rises with the failing rows that it holds, falls with the passing ones, and is below
zero for the best of many segments that only chance favours.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from heapq import nlargest
from itertools import combinations, compress
from typing import Any, NamedTuple
from uuid import UUID

MOST_SEGMENTS = 5
_LEAST_SCORE = 3
_LEAST_ROWS = 3
_LEAST_SHARE, _LEAST_TOGETHER = 0.1, 0.3
"""Of the failing rows, how many each segment must add, and how many all must hold."""
_LEAST_RATIO = 3
"""How many times as often a segment's rows must fail as those that are in none."""
_PAIRED, _KEPT = 12, 3
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_VALUES = {type(None), str, int, bool, float, Decimal, date, UUID}


class Span(NamedTuple):
    """A range of time that includes both ends."""

    first: Any
    last: Any


Part = tuple[str, Any]
"""A column, and its value or a `Span`."""


@dataclass(frozen=True)
class Segment:
    """The rows for which each part holds, and how many of them fail."""

    parts: tuple[Part, ...]
    failing: int
    rows: int


class Sample:
    """Rows, by column. A row is known by its number."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], share: float = 1) -> None:
        self.columns = {name: _Column(values, share) for name, values in columns.items()}


class _Column:
    def __init__(self, values: Sequence[Any], share: float) -> None:
        self.values, self._share, self._types = values, share, set(map(type, values))

    def counts(self, rows: Iterable[int]) -> dict[Any, int]:
        """How many of these rows have each value. Of a type that we cannot ask for by value, only NULL is counted."""
        values = list(map(self.values.__getitem__, rows))
        return Counter(values) if self._types <= _VALUES else {None: values.count(None)}

    @cached_property
    def rows(self) -> dict[Any, list[int]]:
        """The rows of each of those values."""
        found, listed = defaultdict(list), self._types <= _VALUES
        for row, value in enumerate(self.values):
            if listed or value is None:
                found[value].append(row)
        return dict(found)

    @cached_property
    def is_time(self) -> bool:
        if self._types - {type(None)} == {str}:
            return all(_DAY.match(value) for value in self.values if value is not None)
        return self._types - {type(None)} in ({date}, {datetime})

    @cached_property
    def in_order(self) -> tuple[list[Any], list[int]]:
        """The times that are not NULL, sorted, and their rows."""
        rows = sorted((row for row, value in enumerate(self.values) if value is not None), key=self.values.__getitem__)
        return [self.values[row] for row in rows], rows

    @cached_property
    def cost(self) -> float:
        """The log of the estimated number of distinct values in the table. Values seen just once imply unseen ones."""
        counts = Counter(self.values).values() if self.is_time else self.counts(range(len(self.values))).values()
        return math.log(max(2, sum(1 / self._share if count == 1 else 1 for count in counts)))

    def within(self, span: Span) -> set[int]:
        values, rows = self.in_order
        return set(rows[bisect_left(values, span.first) : bisect_right(values, span.last)])


@dataclass(frozen=True)
class Candidate:
    """A segment of a sample, by its rows there."""

    parts: tuple[Part, ...]
    cost: float
    failing: set[int]
    passing: set[int]


def gain(failing: float, passing: float, all_failing: float, all_passing: float) -> float:
    """The log-likelihood gained by giving a segment a rate of its own; 0 unless that is the higher."""
    if failing * all_passing <= passing * all_failing:
        return 0

    def likelihood(*counts: float) -> float:
        return sum(count * math.log(count / sum(counts)) for count in counts if count > 0)

    outside = likelihood(all_failing - failing, all_passing - passing)
    return likelihood(failing, passing) + outside - likelihood(all_failing, all_passing)


def candidates(sample: Sample, names: Sequence[str], failing: set[int], passing: set[int]) -> list[Candidate]:
    """The segments that are worth counting: the best few, then the best few for the rows that those leave."""
    found: dict[tuple[Part, ...], Candidate] = {}
    left, others = failing, passing
    for _ in range(MOST_SEGMENTS):
        least = max(_LEAST_ROWS, _LEAST_SHARE * len(failing))
        best = _best(sample, names, left, others, least) if len(left) >= least else []
        if not best:
            break
        for each in best:
            rows = set.intersection(*(_rows_of(sample, part) for part in each.parts))
            found.setdefault(each.parts, Candidate(each.parts, each.cost, rows & failing, rows & passing))
        left, others = left - best[0].failing, others - best[0].passing
    return list(found.values())


def _rows_of(sample: Sample, part: Part) -> set[int]:
    column, value = sample.columns[part[0]], part[1]
    return column.within(value) if isinstance(value, Span) else set(column.rows[value])


def _best(sample: Sample, names: Sequence[str], failing: set[int], passing: set[int], least: float) -> list[Candidate]:
    def score(each: Candidate) -> float:
        return gain(len(each.failing), len(each.passing), len(failing), len(passing)) - each.cost

    def narrowed(by: Candidate, name: str, value: Any) -> Candidate:
        rows, column = _rows_of(sample, (name, value)), sample.columns[name]
        cost = math.log(len(names)) + column.cost * (2 if isinstance(value, Span) else 1)
        return Candidate((*by.parts, (name, value)), by.cost + cost, rows & by.failing, rows & by.passing)

    def spans(within: Candidate) -> list[Candidate]:
        times = [name for name in names if sample.columns[name].is_time and name not in dict(within.parts)]
        found = [(name, _best_span(sample.columns[name], within.failing, within.passing)) for name in times]
        return [narrowed(within, name, span) for name, span in found if span]

    everything = Candidate((), 0, failing, passing)
    singles = spans(everything)
    for name in names:
        common = [value for value, count in sample.columns[name].counts(failing).items() if count >= least]
        singles += [narrowed(everything, name, value) for value in common]
    singles = nlargest(_PAIRED, singles, key=score)
    values = [each for each in singles if not isinstance(each.parts[0][1], Span)]
    pairs = [narrowed(a, *b.parts[0]) for a, b in combinations(values, 2) if a.parts[0][0] != b.parts[0][0]]
    pairs += [each for value in values[:3] if score(value) > 0 for each in spans(value)]
    fit = [each for each in singles + pairs if len(each.failing) >= least and score(each) > _LEAST_SCORE]
    # A sample may not tell a pair from its one column, so the best of each are counted.
    kept = [nlargest(_KEPT, (each for each in fit if len(each.parts) == length), key=score) for length in (1, 2)]
    return sorted(kept[0] + kept[1], key=score, reverse=True)


def _best_span(column: _Column, failing: set[int], passing: set[int]) -> Span | None:
    """For two given rates, the best span is the run of times with the greatest sum. Each span then gives new rates."""
    counts = sorted(Counter(value for row in failing if (value := column.values[row]) is not None).items())
    others = list(compress(column.in_order[0], map(passing.__contains__, column.in_order[1])))
    if not counts or not passing:
        return None
    steps = [(value, count, bisect_left(others, value), bisect_right(others, value)) for value, count in counts]
    span, price = None, len(failing) / len(passing)  # What one passing row takes away, in failing rows.
    for _ in range(5):
        best, total, start = (-math.inf, 0, 0), 0, 0
        lowest = math.inf
        for index, (_, count, before, through) in enumerate(steps):
            if total - price * before < lowest:
                lowest, start = total - price * before, index
            total += count
            best = max(best, (total - price * through - lowest, start, index))
        _, first, last = best
        if span == (span := Span(steps[first][0], steps[last][0])):
            break
        held, spared = sum(step[1] for step in steps[first : last + 1]), steps[last][3] - steps[first][2]
        inside = (held + 0.5) / (held + spared + 1)
        outside = (len(failing) - held + 0.5) / (len(failing) - held + len(passing) - spared + 1)
        if inside <= outside:
            break
        price = math.log((1 - outside) / (1 - inside)) / math.log(inside / outside)
    return span


def chosen(counted: Iterable[tuple[Candidate, Segment]], sampled: int, failing: int, rows: int) -> list[Segment]:
    """The few segments that explain the failing rows, best first. `sampled` of those were in the sample."""

    def score(pair: tuple[Candidate, Segment]) -> float:
        candidate, segment = pair
        gained = gain(segment.failing, segment.rows - segment.failing, failing, rows - failing)
        # With many rows, any extra condition gains a little. So a longer description must gain clearly more.
        details = sum(2 if isinstance(value, Span) else 1 for _, value in segment.parts)
        return gained * 0.99**details - candidate.cost

    picked: list[tuple[Candidate, Segment]] = []
    covered: set[int] = set()
    for candidate, segment in sorted(counted, key=score, reverse=True):
        new = len(candidate.failing - covered)
        if segment.failing and new >= max(_LEAST_SHARE * sampled, len(candidate.failing) / 2):
            picked.append((candidate, segment))
            covered |= candidate.failing
    picked = picked[:MOST_SEGMENTS]
    while picked:
        share = len(set[int]().union(*(candidate.failing for candidate, _ in picked))) / sampled
        elsewhere = failing * (1 - share) / max(1, rows - sum(segment.rows for _, segment in picked))
        weakest = min(picked, key=lambda pair: pair[1].failing / pair[1].rows)
        if weakest[1].failing / weakest[1].rows >= _LEAST_RATIO * elsewhere:
            return [segment for _, segment in picked] if share >= _LEAST_TOGETHER else []
        picked.remove(weakest)
    return []
