"""Row checks of one column's values."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dq_ledger.rules.checks.kinds import OfColumn, RowCheck, ValueCheck
from dq_ledger.rules.comparisons import is_among, is_null, is_outside
from dq_ledger.rules.condition import Limit, limits_of, require_satisfiable
from dq_ledger.rules.formats import BLANK, FORMATS
from dq_ledger.rules.patterns import require_valid
from dq_ledger.rules.sql import MOMENTS, NUMBERS, Ask, Sql, Term, family_of
from dq_ledger.rules.values import Bound, Text, Values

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
