"""History checks of the data's shape: a column's distribution, and the table's columns."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from statistics import median_low
from typing import Any, Literal

from pydantic import Field

from dq_ledger.base.names import first_few
from dq_ledger.base.text import counted
from dq_ledger.rules import distances
from dq_ledger.rules.checks.history import HistoryCheck, Measurement, State, when
from dq_ledger.rules.checks.kinds import Counting, OfColumn
from dq_ledger.rules.checks.measures import NUMBER, ask_of_odd, require_no_strays
from dq_ledger.rules.rule import Condition, Observation
from dq_ledger.rules.sql import MOMENTS, NUMBERS, Ask, CheckError, Column, Sql

_HASH = "dq_hash:"


@cache
def _a_tenth() -> Condition:
    return Condition(leq_to=0.1)


class DistributionDrift(OfColumn, HistoryCheck):
    """Observes the share of a column's values that have moved since earlier runs, from 0 to 1. NULL is left out.

    Without a condition, it may be up to 0.1. A shift that chance could explain counts as 0.
    """

    default_dimension = "consistency"
    when_empty = "skip"
    example = "{column: amount, check: distribution_drift, condition: {leq_to: 0.2}}"

    check: Literal["distribution_drift"]
    kind: Literal["numbers", "categories"] | None = Field(
        None, description="Use `categories` for numbers that are codes. By default it follows the column's type."
    )
    runs: int = Field(28, ge=1, le=1000, description="How many earlier runs to compare with.")

    @property
    def bound(self) -> Condition | None:
        return self.condition or (None if self.warn_condition else _a_tenth())

    @property
    def subject(self) -> tuple[str, ...]:
        return *super().subject, self.kind or ""

    @property
    def depth(self) -> int:
        return self.runs + super().depth

    def require_sound(self) -> None:
        super().require_sound()
        if any(each and each.holds(0) and each.holds(1) for each in (self.condition, self.warn_condition)):
            raise ValueError("the distance is between 0 and 1, so this condition always holds; write 10% as 0.1")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        raw = sql.column(self.column)
        if raw.kind in MOMENTS and not self.kind:
            raise CheckError(f"column {self.column!r} holds times, which move in each load; use freshness")
        if self.kind == "categories" or (not self.kind and raw.kind not in NUMBERS):
            return {"categories": sql.tally(sql.key(sql.text(raw)), distances.CATEGORIES, ordered=False)}
        value = sql.number(raw)
        return {"numbers": sql.tally(value, distances.STEPS, ordered=True), **ask_of_odd(sql, raw, value, NUMBER)}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        require_no_strays(values, self.column)
        if values.get("nans"):
            return Observation(float("nan"), f"it is NaN in {counted(values['nans'], 'row')}", misses=True)
        if values.get("numbers"):
            return Observation(0, state=distances.of_numbers(values["numbers"]))
        if values.get("categories"):
            return Observation(0, state=distances.of_categories(values["categories"], self.column))
        return Observation(None)

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        states = [seen.state for seen in self.accepted(earlier)[-self.runs :]]
        found = [(distances.distance(now.state, state), distances.chance(now.state, state)) for state in states]
        moved = round(median_low(distance if distance > chance else 0 for distance, chance in found), 4)
        return Observation(moved, f"{moved:.0%} of the values have moved against {counted(len(states), 'run')}"), {}


class SchemaDrift(Counting, HistoryCheck):
    """Observes the number of columns that were added, removed or retyped since the last good run."""

    default_dimension = "consistency"
    refuses = frozenset({"column", "where", "group_by"})
    example = "{check: schema_drift, allow_extra: true}"

    check: Literal["schema_drift"]
    allow_extra: bool = Field(False, description="Whether columns may be added.")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"columns": sql.known(tuple((recorded_name(column), type_family(column)) for column in sql.columns))}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        if not (values["columns"] or values["rows"]):
            return Observation(None)
        return Observation(0, state={"columns": dict(values["columns"])})

    def compare(self, now: Measurement, earlier: Sequence[Measurement]) -> tuple[Observation, State]:
        last = self.accepted(earlier)[-1]
        before, seen = last.state["columns"], now.state["columns"]
        # One run may have a name only as a hash, and another as it is.
        kinds, kept = {hashed_name(name): kind for name, kind in before.items()}, set(map(hashed_name, seen))
        # A column that holds only NULL may have no type, and then keeps the one that it had.
        after = {name: kind or kinds.get(hashed_name(name)) for name, kind in seen.items()}
        faults = [f"{shown_name(name, before)} is gone" for name in before if hashed_name(name) not in kept]
        faults += [
            f"{shown_name(name, after)} is {kind}, and was {was}"
            for name, kind in after.items()
            if not _is_same(was := kinds.get(hashed_name(name)), kind)
        ]
        new = [] if self.allow_extra else [name for name in after if hashed_name(name) not in kinds]
        faults += [f"{shown_name(name, after)} is new" for name in new]
        return Observation(len(faults), f"since {when(last)}, {first_few(faults, 10)}"), {"columns": after}


def recorded_name(column: Column) -> str:
    """The column's name, or its hash if the name may be a cell."""
    return hashed_name(column.name) if column.unconfirmed else column.name


def hashed_name(name: str) -> str:
    """What a column is known by, whether its name was recorded or only its hash."""
    return name if name.startswith(_HASH) else _HASH + distances.category_hash("", name)


def shown_name(name: str, columns: Mapping[str, Any]) -> str:
    """A recorded name, for a message."""
    return f"column {list(columns).index(name) + 1}" if name.startswith(_HASH) else repr(name)


def type_family(column: Column) -> str | None:
    """The type's family. Its full name may hold cells: an enum's values, or the keys of a JSON object."""
    if column.text and column.kind in NUMBERS:  # A text file's numbers are whole in one load and not in the next.
        return "number"
    if column.kind == "other":
        return "list" if column.type.endswith("]") else re.split(r"[(<]", column.type)[0].strip().lower()
    return None if column.kind == "any" else column.kind


def _is_same(before: str | None, after: str | None) -> bool:
    return before in (None, after) or ("number" in (before, after) and {before, after} <= {"number", *NUMBERS})
