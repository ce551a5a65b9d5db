"""Compare a table with another, which may be on another connection."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field

from dq_ledger.base.scoring import exact
from dq_ledger.rules.checks.kinds import TableCheck
from dq_ledger.rules.checks.measures import NUMBER, ask_of_odd, exact_mean, exact_sum, require_no_strays
from dq_ledger.rules.rule import DQRule, Observation
from dq_ledger.rules.sql import Ask, Sql
from dq_ledger.rules.values import Name, Names, Number, Text, show


class Reconcile(TableCheck):
    """Observes the difference between an aggregate of this table and the same aggregate of another.

    With `key`, it instead counts the keys that one side lacks, has more often, or has other values for.
    The checked partition does not limit the other table, so use `to_where` for that.
    """

    default_dimension = "consistency"
    refuses = frozenset({"group_by"})
    example = "{column: amount, check: reconcile, aggregate: sum, to: staged_orders, tolerance: 0.001}"

    check: Literal["reconcile"]
    to: Text = Field(description="The other table, or a file if you check files or frames.")
    conn_id: Text | None = Field(None, description="Its Airflow connection, if it is not the source's.")
    to_where: Text | None = Field(None, description="SQL that limits the other table's rows.")
    aggregate: Literal["row_count", "sum", "mean", "min", "max", "null_count", "distinct_count"] | None = Field(
        None, description="By default `sum` if the rule has a `column`, and otherwise `row_count`."
    )
    to_column: Name | None = Field(None, description="The other table's name for `column`.")
    tolerance: Number = Field(0, description="A difference within this fraction of the other's value counts as 0.")
    key: Names | None = Field(None, description="Compare rows by these columns, instead of an aggregate.")
    to_key: Names | None = Field(None, description="The other table's names for `key`.")
    columns: Names | None = Field(None, description="The columns to compare by key. By default all that both have.")
    to_columns: Names | None = Field(None, description="The other table's names for `columns`.")

    @property
    def related(self) -> tuple[str, ...]:
        return () if self.conn_id else (self.to,)

    @property
    def _measure(self) -> str:
        return self.aggregate or ("sum" if self.column else "row_count")

    def require_sound(self) -> None:
        super().require_sound()
        if self.key and (self.aggregate or self.column or self.to_column or self.tolerance):
            raise ValueError("compare either rows (key, columns) or an aggregate (aggregate, column, tolerance)")
        if not self.key and (self.to_key or self.columns):
            raise ValueError("add the key by which rows are compared, like key: [id]")
        if (self._measure == "row_count") == bool(self.column):
            raise ValueError(f"{self._measure} {'takes no' if self.column else 'needs a'} column")
        for ours, theirs in ((self.key, self.to_key), (self.columns, self.to_columns)):
            if theirs and len(theirs) != len(ours or ()):
                raise ValueError("to_key and to_columns must be as long as key and columns")
        if self.tolerance < 0:
            raise ValueError("tolerance is a fraction, 0 or more, like 0.001")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        other = sql.other(self.to, self.conn_id, self.to_where)
        if not self.key:
            theirs = self._aggregates(other, self.to_column or self.column)
            return self._aggregates(sql, self.column) | {f"to_{name}": ask for name, ask in theirs.items()}
        return {"keys": sql.differences(other, self.key, self.to_key, self.columns, self.to_columns)}

    def _aggregates(self, sql: Sql, column: str | None) -> dict[str, Ask]:
        if column is None:
            return {"value": sql.count()}
        raw = sql.column(column)
        if self._measure in ("null_count", "distinct_count"):
            return {"value": sql.aggregate("nulls" if self._measure == "null_count" else "distinct", raw)}
        number = sql.number(raw)
        value = sql.aggregate("min" if self._measure == "min" else "max" if self._measure == "max" else "sum", number)
        return {"value": value, "count": sql.aggregate("count", number), **ask_of_odd(sql, raw, number, NUMBER)}

    def _value(self, values: Mapping[str, Any], column: str | None) -> Fraction | None:
        require_no_strays(values, column)
        value = exact_mean(values["value"], values["count"]) if self._measure == "mean" else exact_sum(values["value"])
        if (
            value is None
            or values.get("nans")
            or (isinstance(value, float | Decimal) and not Decimal(value).is_finite())
        ):
            return None
        # Floats summed in another order differ in their last digits.
        summed = isinstance(value, float) and self._measure in ("sum", "mean")
        return Fraction(f"{value:.12g}") if summed else exact(value)

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        if self.key:
            return Observation(values["keys"], f"the rows of {values['keys']:,} key(s) differ from the other table's")
        other = {name.removeprefix("to_"): value for name, value in values.items() if name.startswith("to_")}
        ours, theirs = self._value(values, self.column), self._value(other, self.to_column or self.column)
        if ours is None or theirs is None:
            detail = f"the {self._measure} has no value {'here' if ours is None else 'in the other table'}"
            return Observation(None, detail, misses=theirs is not None)
        difference = abs(ours - theirs)
        observed = 0 if difference <= abs(theirs) * Fraction(self.tolerance) else difference
        detail = f"the {self._measure} is {show(ours)} here and {show(theirs)} in the other table"
        return Observation(int(observed) if observed.denominator == 1 else observed, detail)


def is_by_key(rule: DQRule) -> bool:
    """Whether the rule compares rows with another table's."""
    return isinstance(rule, Reconcile) and bool(rule.key)
