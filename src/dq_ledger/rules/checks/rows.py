"""Row checks: first those of a single value, then those that look at other columns, rows or tables."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from string import ascii_uppercase
from textwrap import shorten
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from dq_ledger.rules.checks.kinds import TESTED_ONCE, NullableCheck, OfColumn, OfKey, RowCheck, ValueCheck
from dq_ledger.rules.comparisons import (
    alike,
    holds_exactly,
    is_among,
    is_null,
    is_outside,
    require_comparable,
    unusable,
)
from dq_ledger.rules.formats import BLANK, FORMATS
from dq_ledger.rules.patterns import require_valid
from dq_ledger.rules.rule import Limit, Observation, limits_of, require_satisfiable
from dq_ledger.rules.sql import MOMENTS, NUMBERS, Ask, Sql, Term, family_of
from dq_ledger.rules.values import Bound, Name, Names, Number, Text, Values

Pattern = Annotated[Text, AfterValidator(require_valid)]


class NotNull(OfColumn, RowCheck):
    """A row fails when the value is NULL."""

    default_dimension = "completeness"
    example = "{column: id, check: not_null}"

    check: Literal["not_null"]

    def failing(self, sql: Sql) -> Term:
        return is_null(sql, sql.column(self.column))

    def ask(self, sql: Sql) -> Mapping[str, Ask]:
        return {"failing": sql.aggregate("nulls", sql.column(self.column))}


class NotBlank(OfColumn, RowCheck):
    """A row fails when the value is NULL, empty or only white space."""

    default_dimension = "completeness"
    example = "{column: email, check: not_blank}"

    check: Literal["not_blank"]

    def failing(self, sql: Sql) -> Term:
        value = sql.column(self.column)
        typed = sql.number(value) if value.kind in NUMBERS else sql.moment(value) if value.kind in MOMENTS else None
        # Where even those are converted, the column may hold text whatever it declares.
        is_text = typed.converted if typed else value.kind != "other" or family_of(value) in ("enum", "xml")
        blank = [sql.matches(value, BLANK)] if is_text else []
        if family_of(value) == "binary":
            blank = [is_among(sql, value, [""])]
        return sql.any([is_null(sql, value), *blank])


class AcceptedValues(ValueCheck):
    """A row fails when the value is not in the list. Case matters."""

    example = "{column: status, check: accepted_values, values: [open, paid]}"

    check: Literal["accepted_values"]
    values: Values = Field(description="The values, read as the column's type.")

    def fails(self, sql: Sql, value: Term) -> Term:
        return sql("NOT {found}", found=is_among(sql, value, self.values))


class ForbiddenValues(ValueCheck):
    """A row fails when the value is in the list. Case matters, and `null` in the list forbids NULL."""

    example = "{column: status, check: forbidden_values, values: [unknown, N/A]}"

    check: Literal["forbidden_values"]
    values: Values = Field(description="The values, read as the column's type.")

    def fails(self, sql: Sql, value: Term) -> Term:
        return is_among(sql, value, self.values)

    def unless_null(self, sql: Sql, null: Term, fails: Term) -> Term:
        return sql.any([null, fails]) if None in self.values else super().unless_null(sql, null, fails)


class Between(ValueCheck):
    """A row fails when the value is out of bounds, is NaN, or is text that is not a number or an ISO date."""

    example = "{column: amount, check: between, above: 0, max: 10000}"

    check: Literal["between"]
    min: Bound | None = Field(None, description="The smallest value that passes.")
    max: Bound | None = Field(None, description="The largest value that passes.")
    above: Bound | None = Field(None, description="Values must be above this.")
    below: Bound | None = Field(None, description="Values must be below this.")

    @property
    def limits(self) -> list[Limit]:
        """The bounds on each value."""
        return limits_of((">=", self.min), (">", self.above), ("<=", self.max), ("<", self.below))

    def require_sound(self) -> None:
        super().require_sound()
        require_satisfiable(self.limits, "min, max, above, below")

    def fails(self, sql: Sql, value: Term) -> Term:
        return is_outside(sql, value, self.limits)


class Length(ValueCheck):
    """A row fails when the value's length in characters is out of bounds."""

    example = "{column: email, check: length, min: 6, max: 254}"

    check: Literal["length"]
    min: int | None = Field(None, ge=0, description="The shortest length that passes.")
    max: int | None = Field(None, ge=0, description="The longest length that passes.")

    @property
    def limits(self) -> list[Limit]:
        """The bounds on each length."""
        return limits_of((">=", self.min), ("<=", self.max))

    def require_sound(self) -> None:
        super().require_sound()
        require_satisfiable(self.limits, "min, max")

    def fails(self, sql: Sql, value: Term) -> Term:
        return sql.length_outside(value, self.min or 0, self.max)


class Matches(ValueCheck):
    """A row fails when the pattern is not found anywhere in the value."""

    example = r"{column: zip, check: matches, pattern: '^\d{5}$'}"

    check: Literal["matches"]
    pattern: Pattern = Field(description="A regular expression.")

    def fails(self, sql: Sql, value: Term) -> Term:
        return sql("NOT {found}", found=sql.matches(sql.spelling(value), self.pattern))


class NotMatches(ValueCheck):
    """A row fails when the pattern is found anywhere in the value."""

    example = "{column: email, check: not_matches, pattern: '(?i)^test@'}"

    check: Literal["not_matches"]
    pattern: Pattern = Field(description="A regular expression.")

    def fails(self, sql: Sql, value: Term) -> Term:
        return sql.matches(sql.spelling(value), self.pattern)


class Format(ValueCheck):
    """A row fails when the value does not have the format.

    Dates and timestamps must be real ISO 8601 dates. An IBAN's check digits must be right. An `email` must be ASCII,
    so `a@müller.de` fails; use `matches` to allow other letters.
    """

    example = "{column: email, check: format, format: email}"

    check: Literal["format"]
    format: Literal["email", "uuid", "url", "ipv4", "iban", "date", "timestamp", "integer", "number", "json"] = Field(
        description="The format."
    )

    def fails(self, sql: Sql, value: Term) -> Term:
        text = sql.spelling(value)
        if self.format == "json":
            return sql("NOT {valid}", valid=sql.native("is_json", "boolean", x=text))
        value = sql.plain(value) if self.format in ("date", "timestamp", "integer", "number") else text
        valid = sql.matches(value, FORMATS[self.format])
        if self.format == "iban":
            return sql("CASE WHEN {valid} THEN {rest} ELSE 1 END <> 0", valid=valid, rest=_iban_remainder(sql, value))
        return sql("NOT {valid}", valid=valid)


def _iban_remainder(sql: Sql, value: Term) -> Term:
    """0 where the check digits are right: with letters as 10 to 35, an IBAN is 1 modulo 97."""
    packed = sql("REPLACE({x}, ' ', '')", "text", x=sql.text(value))
    digits = sql("SUBSTRING({x}, 5, 30) || SUBSTRING({x}, 1, 4)", "text", x=packed)
    for number, letter in enumerate(ascii_uppercase, 10):
        digits = sql("REPLACE({x}, {letter}, {number})", "text", x=digits, letter=letter, number=str(number))
        if letter in "MZ":  # SQLite's parser nests only so deep.
            digits = sql.named(digits)
    # Appending 94 turns a remainder of 1 into 0, and zeros after it keep it so. Then it is cut to fit 64 bits.
    padded = sql("{x} || {tail}", "text", x=digits, tail="94" + "0" * 72)
    remainder = sql("0", "integer")
    for start in range(1, 72, 12):
        step = "({rest} * 1000000000000 + CAST(SUBSTRING({x}, {start}, 12) AS BIGINT)) % 97"
        remainder = sql(step, "integer", rest=remainder, x=padded, start=start)
    return remainder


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
        return {
            TESTED_ONCE: sql.whole(sql("CASE WHEN {holds} THEN 0 ELSE 1 END", "integer", holds=sql.written(self.sql)))
        }

    def observe(self, values: Mapping[str, Any], now: datetime) -> Observation:
        if TESTED_ONCE in values:
            return Observation(values[TESTED_ONCE], f"{shorten(self.sql, 120, placeholder=' ...')} is not true")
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
