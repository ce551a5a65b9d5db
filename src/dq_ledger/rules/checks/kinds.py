"""What the checks of each kind share."""

import re
from collections.abc import Mapping
from datetime import datetime
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Literal

from pydantic import Field

from dq_ledger.rules.comparisons import is_null
from dq_ledger.rules.rule import Condition, DQRule, Observation
from dq_ledger.rules.sql import Ask, Sql, Term
from dq_ledger.rules.values import Name, Names

TESTED_ONCE = "once"
"""The name of the one value that an `expression` with aggregates asks for."""
# Rules are also read without a database, and so without a dialect for sqlglot. Where one is run, the parser adds the
# aggregates that this misses: see `RuleResult.holds_for_every_row`.
_AGGREGATE = re.compile(r"(?i)\b(count|sum|avg|min|max|median|std\w*|var\w*|\w+_agg|over)\s*\(")


@cache
def _none() -> Condition:
    return Condition(equal_to=0)


class Counting(DQRule):
    """A check that counts violations. By default it allows none."""

    @property
    def bound(self) -> Condition:
        return self.condition or _none()

    def require_sound(self) -> None:
        if self.warn_condition and not self.condition:
            raise ValueError("the rule would fail before it could warn; add a looser condition, or use severity: warn")
        if any(condition and condition.is_of_time for condition in (self.condition, self.warn_condition)):
            raise ValueError(f"{self.check} observes a number, so its condition cannot be a date")


class OfColumn(DQRule):
    """A check of one column."""

    column: Name = Field(description="The column, or a path into a struct or JSON: `address.zip`.")


class OfKey(DQRule):
    """A check of a key, which is one column or several."""

    columns: Names | None = Field(None, description="The columns of a composite key, instead of `column`.")

    @property
    def key(self) -> tuple[str, ...]:
        """The key's columns."""
        return (self.column,) if self.column else self.columns or ()

    def require_sound(self) -> None:
        super().require_sound()
        if bool(self.column) == bool(self.columns):
            raise ValueError("give either column or columns")


def require_ratio_bounds(rule: DQRule) -> None:
    """Refuse a percentage that was meant as a ratio."""
    for condition in filter(None, (rule.condition, rule.warn_condition)):
        if condition.holds(0) and condition.holds(Fraction(1001, 1000)):
            raise ValueError("a ratio is between 0 and 1, so this condition always holds; write 5% as 0.05")


class RowCheck(Counting):
    """A row check tests each row, and observes how many rows fail."""

    when_empty = "pass"

    measure: Literal["count", "ratio"] = Field(
        "count", description="Whether to count failing rows or take their share."
    )

    def require_sound(self) -> None:
        super().require_sound()
        if self.measure == "ratio":
            require_ratio_bounds(self)

    @property
    def holds_for_every_row(self) -> bool:
        # Outliers are so only beside other rows, and an aggregate in the user's SQL is of other rows too.
        relative = self.check == "outliers" or (self.check == "expression" and _AGGREGATE.search(self.sql_texts["sql"]))
        least = Fraction(1, 10**18) if self.measure == "ratio" else 1
        return not relative and self.bound.holds(0) and not self.bound.holds(least)

    def failing(self, sql: Sql) -> Term | None:
        """True for each failing row; None if the check does not judge the table's rows one by one."""
        raise NotImplementedError

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"failing": sql.count(self.failing(sql))}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        failing, rows = int(values["failing"]) + int(values.get("nulls", 0)), values["rows"]
        ratio = Fraction(failing, rows) if rows else None
        detail = f"{failing:,} of {rows:,} rows {'fails' if failing == 1 else 'fail'}"
        return Observation(ratio if self.measure == "ratio" else failing, detail)


class NullableCheck(RowCheck):
    """A row check that lets NULL pass, unless it is told otherwise."""

    nulls: Literal["pass", "fail"] = Field("pass", description="Whether a row with NULL passes.")

    def unless_null(self, sql: Sql, null: Term, fails: Term) -> Term:
        """The failing rows, with those that are NULL settled by `nulls`."""
        template = "{null} OR {fails}" if self.nulls == "fail" else "NOT {null} AND {fails}"
        return sql(template, null=null, fails=fails)


class ValueCheck(OfColumn, NullableCheck):
    """A row check of one column's values."""

    def fails(self, sql: Sql, value: Term) -> Term:
        """True for a value that is not NULL and fails."""
        raise NotImplementedError

    def failing(self, sql: Sql) -> Term:
        value = sql.column(self.column)
        return self.unless_null(sql, is_null(sql, value), self.fails(sql, value))

    def unless_null(self, sql: Sql, null: Term, fails: Term) -> Term:
        return fails if self.nulls == "pass" and fails.follows_null else super().unless_null(sql, null, fails)


class Measure(DQRule):
    """A measure computes one value, and needs a `condition` that bounds it."""

    takes_time: ClassVar[bool] = False
    """Whether the bounds may be dates."""

    def require_sound(self) -> None:
        super().require_sound()
        kinds = {condition.is_of_time for condition in (self.condition, self.warn_condition) if condition}
        if not kinds:
            raise ValueError(f"{self.check} needs a condition, like condition: {{geq_to: 1}}")
        if len(kinds) > 1 or (True in kinds and not self.takes_time):
            raise ValueError(f"the bounds of {self.check} must all be numbers{self.takes_time * ', or all dates'}")


class TableCheck(Counting):
    """A table check tests the table as a whole, and needs no `condition`."""
