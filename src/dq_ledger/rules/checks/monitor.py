"""The check that learns what a table's loads look like. `dq_ledger.rules.moves` compares them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, cast

from pydantic import Field

from dq_ledger.base.redact import rounded
from dq_ledger.rules import distances
from dq_ledger.rules.checks.history import HistoryCheck, Measurement, State, require_runs
from dq_ledger.rules.checks.history_drift import hashed_name, recorded_name, type_family
from dq_ledger.rules.moves import moves
from dq_ledger.rules.rule import Observation
from dq_ledger.rules.sql import MOMENTS, NUMBERS, Ask, CheckError, Column, Sql
from dq_ledger.rules.statistics import Measuring, ask_of
from dq_ledger.rules.values import Name, Names, Text

_CATEGORIES = 40
# The average of fewer values than this could give away a cell.
_FEWEST = 5
# This many different counts are all even by chance once in 4,000 loads.
_EVEN_COUNTS = 12
_LIMITS = {"low": 1.5, "medium": 1.0, "high": 0.7}
_TOLD, _MOST_MOVES = 3, 20


class Monitor(HistoryCheck):
    """Observes how many statistics of a load, such as its row count or NULL rates, are far from those of past loads.

    Smaller changes only warn. See [The monitor](monitor.md).
    """

    default_dimension = "consistency"
    when_empty = "skip"
    refuses = frozenset({"column", "group_by", "condition", "warn_condition", "accept_after"})
    example = "{check: monitor}"

    check: Literal["monitor"]
    by: Text | None = Field(
        None, description="The column that identifies a load. By default the dates in the check's `where`."
    )
    ignore: Names | None = Field(None, description="Columns to leave out.")
    categories: tuple[Name, ...] | None = Field(
        None, description="The columns whose values are counted. By default, text columns with repeated values."
    )
    sensitivity: Literal["low", "medium", "high"] = Field("medium", description="Scales the limits by 1.5, 1 or 0.7.")
    runs: int = Field(56, ge=7, le=1000, description="How many earlier loads to learn from.")
    min_runs: int = Field(7, ge=3, description="With fewer earlier loads, the rule is skipped.")

    @property
    def expected(self) -> str:
        return "like past loads"

    @property
    def depth(self) -> int:
        return self.runs

    def settled(self, earlier: Sequence[Measurement]) -> list[Measurement]:
        # A waiver accepts the statistics that changed. What was learnt about the others still holds.
        taken = (seen.waived or (seen.state.get("missed") and not self.needs_waiver(seen)) for seen in earlier)
        return [replace(seen, missed=False) if each else seen for seen, each in zip(earlier, taken, strict=True)]

    def require_sound(self) -> None:
        super().require_sound()
        if self.min_runs > self.runs:
            raise ValueError(f"min_runs is {self.min_runs}, so the rule would always be skipped; lower it, or add runs")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        sql = cast(Measuring, sql)
        ignored = [sql.find(name) for name in self.ignore or ()]
        columns = [column for column in sql.columns if column not in ignored]
        asks = {"columns": sql.known(tuple((recorded_name(each), _type(each)) for each in columns))}
        counted = self._counted(sql)
        for number, column in enumerate(columns):
            asks |= {f"{number} {name}": ask for name, ask in _ask_column(sql, column, column.name in counted).items()}
        return asks

    def _counted(self, sql: Measuring) -> set[str]:
        if self.categories is not None:
            return {column.name for name in self.categories if (column := sql.find(name))}
        texts, table = {column.name for column in sql.columns if _is_text(column)}, sql.table
        return texts & table.repetitive if table.repetitive and not table.small else texts

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        rows, found = values["rows"], defaultdict[int, dict[str, Any]](dict)
        if not rows:
            return Observation(None)
        for key, value in values.items():
            number, _, name = key.partition(" ")
            if name:
                found[int(number)][name] = value
        columns = {
            name: {"type": kind, **_figures(name, rows, found[number])}
            for number, (name, kind) in enumerate(values["columns"])
        }
        counts = {rows, *(count for each in found.values() for count in _counts(each))} - {0}
        repeats = math.gcd(*counts) if len(counts) >= _EVEN_COUNTS else 1
        return Observation(0, state={"rows": rows, "repeats": repeats, "columns": columns})

    def known(self, now: Measurement, earlier: Sequence[Measurement]) -> list[Measurement]:
        """One measurement for each earlier load, good or bad, oldest first, from the ledger or the table."""
        learned = [
            Measurement(seen.as_of, state) for seen in (*earlier, now) for state in seen.state.get("learned", ())
        ]
        # A later check of a load takes the place of an earlier one, and of what the table told of it.
        loads = {seen.state.get("load", n): seen for n, seen in enumerate([*learned, *earlier])}
        loads.pop(now.state.get("load", ""), None)
        found = [_dated(seen) for seen in loads.values()]
        found = [seen for seen in found if seen.as_of <= _dated(now).as_of]
        if self.since:
            found = [seen for seen in found if seen.as_of >= self.since]
        return sorted(found, key=lambda seen: seen.as_of)

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        known = [seen for seen in self.known(now, earlier) if not seen.missed][-self.runs :]
        names = {hashed_name(name): name for name in now.state["columns"]}
        known = [_renamed(seen, names) for seen in require_runs(known, self.min_runs)]
        found = moves(_dated(now), known, _LIMITS[self.sensitivity])
        blocking = sum(move.blocks for move in found)
        told = [move for move in found if move.blocks or not blocking]
        more = [f"and {len(told) - _TOLD} more"] * (len(told) > _TOLD)
        seen = Observation(
            blocking, "; ".join([*map(str, told[:_TOLD]), *more]) or None, misses=blocking > 0, warns=bool(found)
        )
        return seen, {"moves": [move.to_dict() for move in found[:_MOST_MOVES]]}


def _dated(seen: Measurement) -> Measurement:
    """The load at its own time, if it has one: it may have been checked much later."""
    return replace(seen, as_of=datetime.fromisoformat(seen.state["at"])) if "at" in seen.state else seen


def _renamed(seen: Measurement, names: Mapping[str, str]) -> Measurement:
    """One load may have a column's name only as a hash, and another as it is."""
    if list(seen.state["columns"]) == list(names.values()):
        return seen
    columns = {names.get(hashed_name(name), name): figures for name, figures in seen.state["columns"].items()}
    return replace(seen, state={**seen.state, "columns": columns})


def _type(column: Column) -> str | None:
    """A frame's integers are floats in each load that has a gap, so all numbers are one type."""
    return "number" if column.kind in NUMBERS else type_family(column)


def _is_text(column: Column) -> bool:
    return (column.kind in ("text", "any") and not column.void) or column.type.lower().startswith("enum")


def _ask_column(sql: Measuring, column: Column, counted: bool) -> dict[str, Ask]:
    name, value = column.name, sql.column(column.name)
    asks = ask_of(sql, name, "nulls")
    if column.kind in NUMBERS:
        asks |= ask_of(sql, name, "numbers", "min", "max", "zeros", "negative", "logs", "squared_logs")
        asks |= {} if column.kind == "integer" else ask_of(sql, name, "fractions")
    elif column.kind == "boolean":
        asks |= ask_of(sql, name, "zeros")
    elif _is_text(column):
        asks |= ask_of(sql, name, "characters", "longest")
        with suppress(CheckError):  # Not every engine has patterns.
            asks |= ask_of(sql, name, "blanks")
    if counted:
        asks["categories"] = sql.tally(sql.key(sql.text(value)), _CATEGORIES, ordered=False)
    elif _is_text(column) or column.kind in MOMENTS:
        ordered = sql.key(sql.text(value)) if _is_text(column) else value
        asks |= {key: sql.aggregate(key, ordered) for key in ("min", "max")}
    return asks


def _figures(name: str, rows: int, values: Mapping[str, Any]) -> dict[str, Any]:
    """What is recorded of a column. A share that is 0 is left out, and NaN counts as NULL."""
    count = values.get("numbers", rows - values["nulls"])
    found: dict[str, Any] = {"nulls": 1 - count / rows}
    if count:
        found |= {key: values[key] / count for key in ("blanks", "zeros", "negative", "fractions") if key in values}
    found = {key: share for key, share in found.items() if share}
    if count >= _FEWEST and "characters" in values:
        found |= {"length": int(values["characters"]) / count, "longest": int(values["longest"])}
    if "logs" in values and (others := count - values["zeros"]) >= _FEWEST:
        mean = float(values["logs"]) / others
        variance = float(values["squared_logs"]) / others - mean**2
        found |= {"level": math.exp(mean), "spread": round(math.sqrt(max(variance, 0)), 4)}
    found = {key: rounded(figure, 4) for key, figure in found.items()}
    if tally := values.get("categories"):
        found["categories"] = distances.of_categories(tally, hashed_name(name))
    if count >= _FEWEST and _is_constant(count, values):
        found["constant"] = True
    return found


def _is_constant(count: int, values: Mapping[str, Any]) -> bool:
    if "min" in values:
        return bool(values["min"] == values["max"])
    return len(values.get("categories") or ()) == 1 or values.get("zeros") == count


def _counts(values: Mapping[str, Any]) -> list[int]:
    """The counts that a load of each row twice would double."""
    keys = ("nulls", "blanks", "zeros", "negative", "fractions", "characters")
    return [*(int(values.get(key) or 0) for key in keys), *(int(row[1]) for row in values.get("categories") or ())]
