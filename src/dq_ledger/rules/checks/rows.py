"""Row checks that look beyond one value: at other columns, other rows or another table."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from textwrap import shorten
from typing import Any, Literal

from pydantic import Field

from dq_ledger.rules.checks.kinds import NullableCheck, OfColumn, OfKey, RowCheck, ValueCheck
from dq_ledger.rules.comparisons import alike, holds_exactly, is_null, require_comparable, unusable
from dq_ledger.rules.rule import Observation
from dq_ledger.rules.sql import MOMENTS, NUMBERS, Ask, Sql, Term, family_of
from dq_ledger.rules.values import Name, Names, Number, Text


class Unique(OfKey, NullableCheck):
    """A row fails when it repeats an earlier row's key. A key that is all NULL is ignored."""

    default_dimension = "uniqueness"
    example = "{columns: [id, status], check: unique}"

    check: Literal["unique"]
    scope: Literal["slice", "table"] = Field(
        "slice", description="With `table`, keys are also compared with the rows outside the checked slice."
    )

    @property
    def reads_whole_table(self) -> bool:
        return self.scope == "table" or super().reads_whole_table

    def _is_null(self, sql: Sql) -> Term:
        return sql.all([is_null(sql, sql.column(name)) for name in self.key])

    def failing(self, sql: Sql) -> Term:
        key = [sql.column(name) for name in self.key]
        elsewhere = sql.is_elsewhere(key) if self.scope == "table" else None
        return self._failing(sql, elsewhere)

    def _failing(self, sql: Sql, elsewhere: Term | None) -> Term:
        repeats = sql("{n} > 1", n=sql.occurrence([sql.column(name) for name in self.key]))
        return self.unless_null(sql, self._is_null(sql), sql.any([repeats, elsewhere]) if elsewhere else repeats)

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        key = [sql.column(name) for name in self.key]
        if self.scope == "table" and (elsewhere := sql.is_elsewhere(key)):
            return {"failing": sql.count(self._failing(sql, elsewhere))}
        nulls = {"nulls": sql.count(self._is_null(sql))} if self.nulls == "fail" else {}
        return {"failing": sql.repeats(key), **nulls}


class Compare(OfColumn, NullableCheck):
    """A row fails when `column op other` is false. Numbers and timestamps stored as text are ordered by value."""

    default_dimension = "consistency"
    example = "{column: shipped_at, check: compare, op: '>=', other: created_at}"

    check: Literal["compare"]
    op: Literal["=", "==", "!=", "<>", "<", "<=", ">", ">="] = Field(description="The comparison.")
    other: Name = Field(description="The other column.")

    def failing(self, sql: Sql) -> Term:
        left, right = sql.column(self.column), sql.column(self.other)
        kinds, ordered = {left.kind, right.kind}, self.op in ("<", "<=", ">", ">=")
        require_comparable(left, right, ordered=ordered)
        if kinds & NUMBERS:
            fails = self._fails_as_numbers(sql, left, right)
        elif ordered and family_of(left) == "enum":  # In the order that the type declares.
            fails = self._fails(sql, left, right)
        else:
            fails = self._fails(sql, *alike(sql, left, sql, right))
        if ordered and not kinds & (NUMBERS | MOMENTS | {"boolean", "other"}):
            as_moments = self._fails(sql, sql.moment(left), sql.moment(right))
            for convert, typed in ((sql.moment, as_moments), (sql.number, self._fails_as_numbers(sql, left, right))):
                either = sql("{a} IS NOT NULL OR {b} IS NOT NULL", a=convert(left), b=convert(right))
                choice = "({either} AND {typed}) OR (NOT {either} AND {fails})"
                fails = sql(choice, either=either, typed=typed, fails=fails)
        return self.unless_null(sql, sql.any([is_null(sql, left), is_null(sql, right)]), fails)

    def _fails_as_numbers(self, sql: Sql, left: Term, right: Term) -> Term:
        a, b = sql.number(left), sql.number(right)
        exact = sql.number(left, exact=True), sql.number(right, exact=True)
        if exact == (a, b) or {left.kind, right.kind} & {"float", "float32"}:
            return self._fails(sql, a, b)
        return self._fails(sql, a, b, holds_exactly(sql, self.op, (a, b), exact))

    def _fails(self, sql: Sql, left: Term, right: Term, holds: Term | None = None) -> Term:
        holds = holds or sql(f"{{a}} {self.op} {{b}}", a=left, b=right)
        return sql.any([sql("NOT {holds}", holds=holds), *unusable(sql, left), *unusable(sql, right)])


class Expression(NullableCheck):
    """A row fails when the predicate is false.

    A predicate with aggregates, like `COUNT(*) = 1000`, is tested once. It observes 0 if true and 1 if false.
    """

    example = "{name: paid_has_amount, check: expression, sql: \"status <> 'paid' OR amount > 0\"}"

    check: Literal["expression"]
    sql: Text = Field(description="A predicate in the source's own SQL.")

    def failing(self, sql: Sql) -> Term | None:
        if sql.is_aggregate(self.sql):
            return None
        template = "CASE WHEN {holds} THEN 0 ELSE 1 END = 1" if self.nulls == "fail" else "NOT {holds}"
        return sql(template, holds=sql.written(self.sql))

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        if not sql.is_aggregate(self.sql):
            return super().ask(sql)
        return {"once": sql.whole(sql("CASE WHEN {holds} THEN 0 ELSE 1 END", "integer", holds=sql.written(self.sql)))}

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        if "once" in values:
            return Observation(values["once"], f"{shorten(self.sql, 120, placeholder=' ...')} is not true")
        return super().observe(values, now)


class References(OfKey, NullableCheck):
    """A row fails when its key is missing from another table or file. A key that has a NULL counts as NULL."""

    default_dimension = "consistency"
    example = "{column: customer_id, check: references, to: customers, to_column: id}"

    check: Literal["references"]
    to: Text = Field(description="A table on the same connection or, for files and frames, a file.")
    to_column: Name | None = Field(None, description="The other table's name for `column`, if it differs.")
    to_columns: Names | None = Field(None, description="The other table's names for `columns`.")
    to_where: Text | None = Field(None, description="SQL that limits the other table's rows.")

    @property
    def to_key(self) -> tuple[str, ...]:
        """The key's columns in the other table."""
        return (self.to_column,) if self.to_column else self.to_columns or self.key

    @property
    def related(self) -> tuple[str, ...]:
        return (self.to,)

    def require_sound(self) -> None:
        super().require_sound()
        if (self.to_column and self.to_columns) or len(self.to_key) != len(self.key):
            raise ValueError("give one to_column for a column, or as many to_columns as columns")

    def failing(self, sql: Sql) -> Term:
        parent, ours = sql.other(self.to, where=self.to_where), [sql.column(name) for name in self.key]
        pairs = []
        for our, their in zip(ours, map(parent.column, self.to_key), strict=True):
            require_comparable(our, their)
            pairs.append(alike(sql, our, parent, their))
        null = sql.any([is_null(sql, our) for our in ours])
        return self.unless_null(sql, null, sql.is_missing_from(parent, pairs))


class Outliers(ValueCheck):
    """A row fails when the value lies more than `factor` times the interquartile range outside the quartiles."""

    example = "{column: amount, check: outliers, factor: 3}"

    check: Literal["outliers"]
    factor: Number = Field(Decimal("1.5"), description="How many interquartile ranges a value may lie outside.")

    def require_sound(self) -> None:
        super().require_sound()
        if self.factor < 0:
            raise ValueError("factor must be 0 or more")

    def fails(self, sql: Sql, value: Term) -> Term:
        number = sql.number(value)
        odd = sql.any(unusable(sql, number))
        usable = sql("CASE WHEN NOT {odd} THEN {x} END", number.kind, odd=odd, x=number)
        low, high = sql.quantiles(usable, Decimal("0.25"), Decimal("0.75"))
        outside = "{odd} OR {x} < {low} - {factor} * ({high} - {low}) OR {x} > {high} + {factor} * ({high} - {low})"
        return sql(outside, odd=odd, x=number, low=low, high=high, factor=float(self.factor))


class FailingRows(RowCheck):
    """A row fails when the query returns it."""

    default_dimension = "consistency"
    refuses = frozenset({"group_by"})
    example = "{name: no_refunds, check: failing_rows, sql: 'SELECT * FROM {table} WHERE amount < 0'}"

    check: Literal["failing_rows"]
    sql: Text = Field(description="One query, in which `{table}` stands for the checked rows.")

    def failing(self, sql: Sql) -> None:
        return None

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"failing": sql.rows_of(self.sql)}
