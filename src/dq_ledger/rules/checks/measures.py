"""Checks that observe one value."""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from typing import Any, ClassVar, Literal

from pydantic import Field

from dq_ledger.rules.checks.kinds import Measure, OfColumn, OfKey, require_ratio_bounds
from dq_ledger.rules.comparisons import unusable
from dq_ledger.rules.rule import Observation
from dq_ledger.rules.sql import MOMENTS, Ask, CheckError, Sql, Term
from dq_ledger.rules.values import Number, Text, as_moment, as_number, as_text


class RowCount(Measure):
    """Observes the number of rows."""

    default_dimension = "volume"
    when_empty = "as usual"
    refuses = frozenset({"column"})
    example = "{check: row_count, condition: {geq_to: 1}}"

    check: Literal["row_count"]

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"value": sql.count()}


class NullCount(OfColumn, Measure):
    """Observes the number of NULLs."""

    default_dimension = "completeness"
    example = "{column: email, check: null_count, condition: {leq_to: 10}}"

    check: Literal["null_count"]

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("nulls", sql.column(self.column))}


class NullRatio(OfColumn, Measure):
    """Observes the share of rows that are NULL, from 0 to 1."""

    default_dimension = "completeness"
    example = "{column: email, check: null_ratio, condition: {leq_to: 0.05}}"

    check: Literal["null_ratio"]

    def require_sound(self) -> None:
        super().require_sound()
        # `geq_to: 0` alone is how a value is recorded without being judged.
        if self.condition and (self.condition.leq_to or self.condition.less_than):
            require_ratio_bounds(self)

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"nulls": sql.aggregate("nulls", sql.column(self.column))}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        return Observation(Fraction(values["nulls"], values["rows"]) if values["rows"] else None)


class DistinctCount(OfColumn, Measure):
    """Observes the number of distinct values other than NULL."""

    default_dimension = "uniqueness"
    example = "{column: status, check: distinct_count, condition: {leq_to: 5}}"

    check: Literal["distinct_count"]

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("distinct", sql.column(self.column))}


class UniqueViolations(OfKey, Measure):
    """Observes the number of rows that repeat an earlier row's key."""

    default_dimension = "uniqueness"
    example = "{column: id, check: unique_violations, condition: {equal_to: 0}}"

    check: Literal["unique_violations"]

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"value": sql.repeats([sql.column(name) for name in self.key])}


def ask_of_odd(sql: Sql, raw: Term, value: Term, noun: str) -> dict[str, Ask]:
    """Count what an aggregate would pass over in silence: NaN, and text that is not of the kind needed."""
    if value.converted:
        return {
            "strays": sql.count(sql("{raw} IS NOT NULL AND {x} IS NULL", raw=raw, x=value)),
            "noun": sql.known(noun),
        }
    nan = unusable(sql, value)
    return {"nans": sql.count(nan[0])} if nan else {}


def require_no_strays(values: Mapping[str, Any], column: str | None) -> None:
    """Refuse to judge a column by those of its values that could be read."""
    if strays := values.get("strays"):
        raise CheckError(f"column {column!r} has text that is no {values['noun']} in {strays:,} of its rows")


NUMBER, MOMENT = "number", "ISO 8601 date or timestamp"


class Statistic(OfColumn, Measure):
    """A measure of a column's numbers. It is NaN if one of them is, and an error if one is no number."""

    exact_below: ClassVar[float] = 0
    """Numbers in text are taken with all their digits if each is under this, so that a decimal holds the result."""

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        """The aggregates that the measure is made of."""
        raise NotImplementedError

    def result(self, values: Mapping[str, Any]) -> Any:
        """The measure, from its aggregates."""
        return values["value"]

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        raw, condition = sql.column(self.column), self.condition or self.warn_condition
        of_time = bool(condition and condition.is_of_time)
        value = sql.moment(raw) if of_time else sql.number(raw)
        asks = {**self.of(sql, value), **ask_of_odd(sql, raw, value, MOMENT if of_time else NUMBER)}
        if self.exact_below and value.converted and value.kind == "float":
            # Such decimals have 18 places, which are too few for a small number.
            fits = sql("{x} = 0 OR ABS({x}) BETWEEN 0.001 AND {most}", x=value, most=self.exact_below)
            exact = sql("CASE WHEN {fits} THEN {x} END", "decimal", fits=fits, x=sql.number(raw, exact=True))
            asks |= {"exact": self.of(sql, exact)["value"], "unfit": sql.count(sql("NOT {fits}", fits=fits))}
        return asks

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        require_no_strays(values, self.column)
        if isinstance(exact := values.get("exact"), Decimal) and not values["unfit"]:
            values = {**values, "value": as_number(as_text(exact.normalize(Context(prec=MAX_PREC))))}
        return Observation(float("nan") if values.get("nans") else self.result(values))


class Extreme(Statistic):
    """The least or the greatest value."""

    takes_time = True
    exact_below = 9e19

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("min" if self.check == "min" else "max", value), "kind": sql.known(value.kind)}

    def result(self, values: Mapping[str, Any]) -> Any:
        moment = as_moment(values["value"]) if values["kind"] in MOMENTS else None
        return values["value"] if moment is None else moment.date() if values["kind"] == "date" else moment


class Min(Extreme):
    """Observes the smallest number, date or timestamp."""

    example = "{column: amount, check: min, condition: {geq_to: 0}}"

    check: Literal["min"]


class Max(Extreme):
    """Observes the largest number, date or timestamp."""

    example = "{column: created_at, check: max, condition: {less_than: 2100-01-01}}"

    check: Literal["max"]


def exact_sum(total: Any) -> Any:
    """A sum as a number. Engines that have no decimals send an exact one as text."""
    return as_number(total) if isinstance(total, str) else total


def exact_mean(total: Any, count: int) -> Any:
    """The mean, divided here since some engines round it."""
    if not count or total is None:
        return None
    total = exact_sum(total)
    return total / count if isinstance(total, float) or not Decimal(total).is_finite() else Fraction(total) / count


class Sum(Statistic):
    """Observes the sum, which is exact for integers and decimals."""

    exact_below = 1e11
    example = "{column: amount, check: sum, condition: {greater_than: 0}}"

    check: Literal["sum"]

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("sum", value)}

    def result(self, values: Mapping[str, Any]) -> Any:
        return exact_sum(values["value"])


class Mean(Statistic):
    """Observes the mean, which is exact for integers and decimals."""

    exact_below = 1e11
    example = "{column: amount, check: mean, condition: {equal_to: 50, tolerance: 0.5}}"

    check: Literal["mean"]

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("sum", value), "count": sql.aggregate("count", value)}

    def result(self, values: Mapping[str, Any]) -> Any:
        return exact_mean(values["value"], values["count"])


class Stddev(Statistic):
    """Observes the sample standard deviation."""

    example = "{column: amount, check: stddev, condition: {leq_to: 100}}"

    check: Literal["stddev"]

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        return {"value": sql.aggregate("stddev", value), "count": sql.aggregate("count", value)}

    def result(self, values: Mapping[str, Any]) -> Any:
        return values["value"] if values["count"] > 1 else None


class Quantile(Statistic):
    """Observes a quantile of all values, interpolated between the nearest two."""

    example = "{column: amount, check: quantile, q: 0.99, condition: {leq_to: 5000}}"

    check: Literal["quantile"]
    q: Number = Field(description="From 0 to 1. The median is 0.5.")

    def require_sound(self) -> None:
        super().require_sound()
        if not 0 <= self.q <= 1:
            raise ValueError("q is between 0 and 1; write the 95th percentile as 0.95")

    def of(self, sql: Sql, value: Term) -> Mapping[str, Ask]:
        return {"value": sql.quantile(value, Decimal(self.q))}


class CustomSql(Measure):
    """Observes the single number, date or boolean that a query returns. True is 1, and false is 0."""

    takes_time = True
    when_empty = "as usual"
    refuses = frozenset({"group_by"})
    example = (
        "{name: buyers, check: custom_sql, sql: 'SELECT COUNT(DISTINCT email) FROM {table}', condition: {geq_to: 1}}"
    )

    check: Literal["custom_sql"]
    sql: Text = Field(description="One query, in which `{table}` stands for the checked rows.")

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"value": sql.value_of(self.sql)}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        value = values["value"]
        if isinstance(value, datetime):
            return Observation(as_moment(value))
        if value is None or isinstance(value, int | float | Decimal | date):
            return Observation(value)
        if (read := as_moment(value) or as_number(value)) is None:
            raise CheckError("the query's value is no number, date or truth value; make it return one")
        return Observation(read)
