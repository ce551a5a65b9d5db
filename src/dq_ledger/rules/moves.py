"""Find the statistics of a load that are far from those of earlier loads. It uses only what monitors record.

A statistic blocks only if its change is large in three ways: compared with its own earlier changes, compared with
chance at this load's size, and in absolute terms. The third keeps wide tables and holidays quiet, since among a
thousand steady statistics some always change by many times their tiny usual amount.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, combinations, pairwise
from statistics import median
from typing import Any

from dq_ledger.rules.checks.history import Measurement, State
from dq_ledger.rules.checks.history_drift import shown_name
from dq_ledger.rules.roles import is_calendar, is_label

Figure = tuple[str, str, object]

_RECENT = 7
_WARNS_FROM = 0.7
# A limit is at least this many of a figure's usual moves, and of its standard errors.
_USUAL_MOVES, _VOLUME_MOVES, _ERRORS = 4, 3, 6
_SHARES = ("nulls", "blanks", "zeros", "negative", "fractions")
_WORDS = {
    "rows": "the row count",
    "nulls": "the share of NULLs",
    "blanks": "the share of blanks",
    "zeros": "the share of zeros",
    "negative": "the share of negative values",
    "fractions": "the share of values with decimals",
    "level": "the typical size",
    "spread": "the spread",
    "length": "the mean length",
    "longest": "the greatest length",
    "lost_categories": "the share of rows in the categories that vanished",
    "new_categories": "the share of new categories",
    "type": "the type",
}


@dataclass(frozen=True)
class Move:
    """One statistic of a column, or of the whole load, that is far from its usual value."""

    column: str | None
    figure: str
    before: float | str | None
    after: float | str | None
    size: float
    """As a multiple of the limit."""
    words: str | None = None

    @property
    def blocks(self) -> bool:
        return self.size > 1

    def to_dict(self) -> dict[str, Any]:
        """The move as a result records it."""
        return {key: getattr(self, key) for key in ("column", "figure", "before", "after", "blocks")}

    def __str__(self) -> str:
        return self.words or f"{_WORDS[self.figure]} went from {self._shown(self.before)} to {self._shown(self.after)}"

    def _shown(self, value: float | str | None) -> str:
        if not isinstance(value, int | float):
            return str(value)
        if self.figure in _SHARES or self.figure.endswith("categories"):
            return f"{round(100 * value, 1):g}%"
        return f"{value:,.0f}" if 100 <= value < 1e15 else f"{value:.3g}"


def moves(now: Measurement, earlier: Sequence[Measurement], scale: float) -> list[Move]:
    """The changes that block or warn, largest first. `earlier` is oldest first, and `scale` widens each limit."""
    found = [*_volume(now, earlier, scale), *_repeated(now, earlier), *_schema(now.state, earlier)]
    retyped = {move.column for move in found}
    columns = [_Column(name, now, earlier, scale) for name in now.state["columns"] if name not in retyped]
    columns = [column for column in columns if len(column.earlier) >= 3]
    found += [move for column in columns for move in column.moves()]
    found += _swaps(columns)
    return sorted((move for move in found if move.size > _WARNS_FROM), key=lambda move: -move.size)


def _usual_move(moved: Sequence[float]) -> float:
    """The size that 90% of earlier changes stay within. It is widened when there are few of them."""
    return sorted(moved)[9 * (len(moved) - 1) // 10] * (1 + 4 / len(moved)) if moved else 0


def _own_moves(values: Sequence[float]) -> list[float]:
    return [abs(value - median(values[max(n - _RECENT, 0) : n])) for n, value in enumerate(values) if n]


def _size(value: float, usual: float, limit: float, values: Sequence[float], earlier: Sequence[Measurement]) -> float:
    """The change as a multiple of its limit, or 0 if two earlier loads, or a waived one, had a similar value."""
    distance = abs(value - usual)
    near = [
        seen for each, seen in zip(values, earlier, strict=True) if abs(value - each) < min(distance / 3, limit / 2)
    ]
    return 0 if near[1:] or any(seen.waived for seen in near) else distance / limit


def _volume(now: Measurement, earlier: Sequence[Measurement], scale: float) -> Iterator[Move]:
    sizes, rows = [math.log(seen.state["rows"]) for seen in earlier], now.state["rows"]
    usual, season = _usual_size(now, earlier, sizes)
    moved = math.log(rows) - usual
    # A table that is replaced whole hardly ever shrinks, where a day's load does on each holiday.
    steady = all(-0.02 < after - before < 0.05 for before, after in pairwise(sizes))
    floor = math.log(1.15 if steady and moved < 0 else 1.8)
    if abs(moved) < _WARNS_FROM * floor * scale:
        return
    usual = sizes[-1] if steady else usual
    fits = [(size, *_usual_size(earlier[n], earlier[:n], sizes)) for n, size in enumerate(sizes) if n]
    # The first week had no weekday to go by, so its moves say little of this load's.
    alike = [abs(size - expected) for size, expected, its_season in fits if its_season == season]
    own = alike if alike[2:] else [abs(size - expected) for size, expected, _ in fits]
    limit = scale * max(floor, _VOLUME_MOVES * _usual_move(own))
    # Few rows vary by chance, as much as their square root.
    chance = math.inf if steady else 2 * abs(math.sqrt(rows) - math.exp(usual / 2)) / (4 * scale)
    size = min(_size(math.log(rows), usual, limit, sizes, earlier), chance)
    yield Move(None, "rows", round(math.exp(usual)), rows, size)


def _usual_size(
    load: Measurement, earlier: Sequence[Measurement], sizes: Sequence[float]
) -> tuple[float, timedelta | None]:
    """The usual row count for this time of the week, or else of the day, or else lately; and which season that is."""
    gap = (load.as_of - earlier[0].as_of) / len(earlier)
    for season in (timedelta(weeks=1), timedelta(days=1)):
        if timedelta(minutes=1) < gap < season / 2:
            near = min(gap, timedelta(days=1)) / 2
            alike = [sizes[n] for n, seen in enumerate(earlier) if (load.as_of - seen.as_of + near) % season < 2 * near]
            if alike:
                return median(alike[-4:]), season
    return median(sizes[: len(earlier)][-_RECENT:]), None


def _repeated(now: Measurement, earlier: Sequence[Measurement]) -> Iterator[Move]:
    """Detect a load that has every row twice, or that repeats an earlier load. It needs no key for either."""
    if (times := now.state["repeats"]) > 1 and all(seen.state["repeats"] == 1 for seen in earlier):
        yield Move(
            None, "repeats", 1, times, 10, f"each count is a multiple of {times}, as if each row came {times} times"
        )
    # Without a name for the load, a check that follows closely on another is taken to be of the same one.
    soon = (
        timedelta()
        if "load" in now.state
        else max((earlier[-1].as_of - earlier[0].as_of) / len(earlier) / 2, timedelta(minutes=10))
    )
    alike = {
        n
        for n, seen in enumerate(earlier)
        if seen.state["rows"] == now.state["rows"] and now.as_of - seen.as_of >= soon
    }
    if not alike:
        return
    figures = [_figures(seen.state) for seen in earlier]
    common = {figure for figure, loads in Counter(chain(*figures)).items() if 4 * loads > len(earlier)}

    def are_twins(one: set[Figure], other: set[Figure]) -> bool:
        """Whether they agree on most of the figures that change from load to load."""
        fewest = 2 if now.state["rows"] >= 50 else 4
        return len((one & other) - common) >= max(fewest, len(one - common) / 2)

    own = _figures(now.state)
    # When loads repeat in a cycle, the first two that are alike include the oldest.
    twins = [earlier[n] for n in sorted(alike) if n and are_twins(own, figures[n])]
    if twins and not any(are_twins(*pair) for pair in combinations(figures, 2)):
        day = f"{twins[-1].as_of:%Y-%m-%d}"
        yield Move(None, "same_as", None, day, 10, f"the load has the same figures as that of {day}")


def _figures(state: State) -> set[Figure]:
    """The statistics that describe a load's contents, without those that merely identify it, such as its date."""
    return {
        (name, key, tuple(figure["counts"].items()) if key == "categories" else figure)
        for name, figures in state["columns"].items()
        if not (figures.get("constant") or is_calendar(name))
        for key, figure in figures.items()
    }


def _schema(state: State, earlier: Sequence[Measurement]) -> Iterator[Move]:
    before, after = earlier[-1].state["columns"], state["columns"]
    for name, figures in before.items():
        if name not in after:
            yield Move(name, "type", figures["type"], None, 20, f"{shown_name(name, before)} is gone")
    for name, figures in after.items():
        # A column that holds only NULL may have no type, or any.
        typed = (seen.state["columns"].get(name, {}) for seen in reversed(earlier))
        was = next((each["type"] for each in typed if each.get("type") and each.get("nulls") != 1), None)
        if name not in before:
            yield Move(name, "type", None, figures["type"], 1, f"{shown_name(name, after)} is new")
        elif was and figures["type"] not in (None, was) and figures.get("nulls") != 1:
            yield Move(
                name, "type", was, figures["type"], 20, f"{shown_name(name, after)} is {figures['type']}, and was {was}"
            )


class _Column:
    """One column of a load, and of the past loads that have it."""

    def __init__(self, name: str, now: Measurement, earlier: Sequence[Measurement], scale: float) -> None:
        self.name, self.scale, self.rows = name, scale, now.state["rows"]
        self.now: Mapping[str, Any] = now.state["columns"][name]
        self.shown = shown_name(name, now.state["columns"])
        self.earlier = [seen for seen in earlier if name in seen.state["columns"]]
        self.before: list[Mapping[str, Any]] = [seen.state["columns"][name] for seen in self.earlier]
        self.count = self.rows * (1 - self.now.get("nulls", 0))
        constant = [each for each in self.before if each.get("constant")]
        values = {
            (each.get("level"), each.get("length"), *each.get("categories", {}).get("counts", ())) for each in constant
        }
        # A part of a date, or a value that is the same in all rows and then moves on, only names the load.
        self.names_load = is_calendar(name) or (2 * len(constant) > len(self.before) and len(values) > 1)

    def moves(self) -> Iterator[Move]:
        yield from self._of_share("nulls", self.rows)
        if self.count and not self.names_load:
            for figure in _SHARES[1:]:
                yield from self._of_share(figure, self.count)
            yield from self._of_size("level", 5 if is_label(self.name) else 1.5, 5 if is_label(self.name) else 1.5)
            yield from self._of_size("length", 1.15, 1.5)
            yield from (move for move in self._of_size("longest", 1.3, math.inf) if self._has_shorter_mean())
            yield from () if is_label(self.name) else self._of_size("spread", 4, 4)
            yield from self._of_categories()
        if self.count:
            yield from self._constant()

    def move(self, figure: str, before: float, after: float, size: float, words: str | None = None) -> Move:
        plain = Move(self.name, figure, float(f"{before:.4g}"), float(f"{after:.4g}"), size)
        return Move(self.name, figure, plain.before, plain.after, size, f"in {self.shown}, {words or plain}")

    def series(self, figure: str) -> tuple[list[float], list[Measurement]]:
        """The figure in the past loads that have it, sizes as logarithms; and those loads."""
        if figure in _SHARES:
            pairs = [
                (each.get(figure, 0), seen)
                for each, seen in zip(self.before, self.earlier, strict=True)
                if figure == "nulls" or each.get("nulls") != 1
            ]
        else:
            pairs = [
                (_log(each, figure), seen)
                for each, seen in zip(self.before, self.earlier, strict=True)
                if figure in each
            ]
        return [value for value, _ in pairs], [seen for _, seen in pairs]

    def usual_move(self, values: Sequence[float]) -> float:
        """A load that is smaller than the others moves more."""
        smaller = median(seen.state["rows"] for seen in self.earlier) / self.rows
        return _usual_move(_own_moves(values)) * math.sqrt(max(smaller, 1))

    def _of_share(self, figure: str, count: float) -> Iterator[Move]:
        share = self.now.get(figure, 0)
        if share == self.before[-1].get(figure, 0):
            return
        values, earlier = self.series(figure)
        if len(values) < 3:
            return
        usual, is_gap = median(values[-_RECENT:]), figure in ("nulls", "blanks")
        # In a column that never had NULLs, fewer of them count as a fault than in one that often has some.
        never = sum(value > 0.01 for value in values) <= len(values) // 20
        floor = 0.5 if not is_gap or share < usual else 0.05 if never else 0.25
        # These changes can be real: fewer NULLs or zeros than usual, more decimals, or negative values in a frost.
        harmless = abs(share - usual) < 0.98 if figure == "negative" else (share > usual) == (figure == "fractions")
        most = 1 if harmless else math.inf
        if not (share or is_gap) and min(values) > 0.05 and min(values) * count >= 10 * self.scale:
            yield self.move(figure, usual, share, 2)
        elif abs(share - usual) > _WARNS_FROM * floor * self.scale:
            # On this scale, chance is the same for any share.
            chance = abs(_angle(share) - _angle(usual)) * 2 * math.sqrt(count) / (_ERRORS * 0.8 * self.scale)
            limit = self.scale * max(floor, min(2.5 * self.usual_move(values), 0.9))
            yield self.move(figure, usual, share, min(_size(share, usual, limit, values, earlier), chance, most))

    def _of_size(self, figure: str, down: float, up: float) -> Iterator[Move]:
        recent = [_log(each, figure) for each in self.before[-_RECENT:] if figure in each]
        if figure not in self.now or not recent:
            return
        value, usual = _log(self.now, figure), median(recent)
        floor = math.log(down if value < usual else up)
        if abs(value - usual) < _WARNS_FROM * floor * self.scale:
            return
        values, earlier = self.series(figure)
        if len(values) >= 3:
            # A change of unit keeps the relative spread. An odd day does not, so it must move much further to count.
            floor = max(floor, math.log(15)) if figure == "level" and not self._keeps_spread() else floor
            rare = 1.5 * sorted(_own_moves(values))[-2]
            limit = self.scale * max(floor, rare, _USUAL_MOVES * self.usual_move(values), _ERRORS * self.error(figure))
            before = median(each[figure] for each in self.before[-_RECENT:] if figure in each)
            yield self.move(figure, before, self.now[figure], _size(value, usual, limit, values, earlier))

    def _has_shorter_mean(self) -> bool:
        """A load may lack the one long value by chance. Texts that were cut off also make the mean shorter."""
        values = self.series("length")[0]
        return median(values[-_RECENT:]) - _log(self.now, "length") > max(2.5 * self.usual_move(values), 0.01)

    def _keeps_spread(self) -> bool:
        usual = median([each["spread"] for each in self.before if "spread" in each][-_RECENT:])
        return bool(abs(self.now["spread"] - usual) <= 0.01 + usual / 4)

    def error(self, figure: str) -> float:
        """The standard error of a size's logarithm."""
        count = max(self.count * (1 - self.now.get("zeros", 0)), 1)
        if figure == "level":
            return float(median(each["spread"] for each in self.before if "spread" in each)) / math.sqrt(count)
        return {"spread": 1.5, "length": 0.15, "longest": 0.3}[figure] / math.sqrt(count)

    def _constant(self) -> Iterator[Move]:
        is_part_of_date = is_calendar(self.name) and self.now["type"] == "number"
        if not self.now.get("constant") or is_part_of_date or any(each.get("constant") for each in self.before):
            return
        # How many rows would have differed, in the least varied past load.
        differing = self.count * min(map(_variety, self.before))
        value = "0" if self.now.get("zeros") == 1 else "the same"
        yield self.move(
            "constant", 0, 1, min(differing / 6 / self.scale, 5), f"all values are {value}, as never before"
        )

    def _of_categories(self) -> Iterator[Move]:
        now, before = self.now.get("categories"), [each["categories"] for each in self.before if "categories" in each]
        if not now or len(before) < 3:
            return
        lost = 0.0
        for key in before[-1]["counts"].keys() - now["counts"].keys():
            shares = sorted(each["counts"].get(key, 0) / each["rows"] for each in before)
            usual, least = median(shares), shares[len(shares) // 20]
            # A value that is not listed may have as many rows as the rarest that is.
            if least > usual / 4 and usual * now["rows"] >= self.scale * (12 + 6 * now["others"]):
                lost += usual
        if lost:
            yield self.move("lost_categories", lost, 0, min(max(lost / 0.03 / self.scale, 1), 8))
        new = _new_share(now, before)
        if new * now["rows"] >= 5 and new > 0.02:
            is_closed = all(_new_share(before[n], before[:n]) <= 0.02 for n in range(len(before) // 2, len(before)))
            is_whole = all(sum(each["counts"].values()) >= 0.8 * each["rows"] for each in before)
            if is_closed and is_whole:
                yield self.move("new_categories", 0, new, max(new / 0.2 / self.scale, 1))


def _log(figures: Mapping[str, Any], figure: str) -> float:
    # A tiny spread or length may change by any factor, and mean nothing.
    return math.log(figures[figure] + {"level": 0, "spread": 0.05}.get(figure, 0.01))


def _angle(share: float) -> float:
    return math.asin(math.sqrt(share))


def _variety(figures: Mapping[str, Any]) -> float:
    """About the share of a column's values that differ from its commonest."""
    if categories := figures.get("categories"):
        return 1 - float(max(categories["counts"].values(), default=1) / categories["rows"])
    return 1 - float(figures.get("zeros", 0.5))


def _new_share(categories: Mapping[str, Any], before: Sequence[Mapping[str, Any]]) -> float:
    new = (rows for key, rows in categories["counts"].items() if not any(key in each["counts"] for each in before))
    return float(sum(new) / categories["rows"])


def _swaps(columns: Sequence[_Column]) -> Iterator[Move]:
    """Two columns that each have the other's level. They may be too alike for either's own move to block."""
    for figure in ("level", "length"):
        moved = []
        for column in (each for each in columns if figure in each.now and not each.names_load):
            values, value = column.series(figure)[0], _log(column.now, figure)
            usual = median(values[-_RECENT:]) if len(values) >= 3 else value
            if abs(value - usual) > 0.02 and abs(value - usual) > 2.5 * column.scale * column.usual_move(values):
                moved.append((column, usual, value))
        for (one, was, value), (other, its, other_value) in combinations(moved, 2):
            if max(abs(value - its), abs(other_value - was)) < abs(was - its) / 3:
                words = f"{_WORDS[figure]} is like that of {other.shown}, and the other way round"
                yield one.move("swapped", math.exp(was), math.exp(value), 15, words)
