"""A rule as SQL that stands alone. Unlike the engine's, it is written without knowing the columns' types."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal, localcontext
from typing import Any

from dq_ledger.authoring.exchange.translation import UntranslatableError
from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.dialects import DIALECTS, STANDARD, dialect_named
from dq_ledger.engine.sql.expressions import Expressions
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.engine.sql.terms import Term, identifier
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.errors import DQError
from dq_ledger.rules.formats import BLANK, FORMATS
from dq_ledger.rules.rule import Condition, Limit
from dq_ledger.rules.values import as_text

SCOPE = "dq_rows"
"""What `{table}` becomes."""


def dialect_of(name: str) -> Dialect:
    """The dialect that a user names."""
    if (dialect := dialect_named(name)) is STANDARD:
        raise DQError(f"unknown dialect {name!r}; the dialects are {', '.join(each.aliases[0] for each in DIALECTS)}")
    return dialect


def widened(condition: Condition) -> list[Limit]:
    """The condition's limits, with its tolerance worked in."""
    limits: list[Limit] = []
    for written, bound in condition.limits:
        for sign in (">=", "<=") if written == "=" else (written,):
            if condition.tolerance and not isinstance(bound, date):
                with localcontext(prec=1000):
                    slack = abs(Decimal(bound)) * condition.tolerance
                    limits.append((sign, bound + slack if "<" in sign else bound - slack))
            else:
                limits.append((sign, bound))
    return limits


def pattern_of(rule: Any) -> str:
    """The regular expression that is all there is to the rule."""
    if rule.check != "format":
        return BLANK if rule.check == "not_blank" else str(rule.pattern)
    if rule.format in ("json", "iban"):
        raise UntranslatableError(f"the format {rule.format} is more than a pattern")
    return FORMATS[rule.format]


def require_plain_column(name: str) -> str:
    """Refuse a name that only the table's columns could tell from a path."""
    if "." in name or "[" in name:
        raise UntranslatableError(f"{name!r} may be a path into a struct or JSON; write the rule as an expression")
    return name


@dataclass(frozen=True)
class Predicates:
    """Writes one dialect."""

    dialect: Dialect

    @property
    def sql(self) -> Expressions:
        return Expressions(Rows(Table(self.dialect, SCOPE, SCOPE, ())))

    def column(self, name: str) -> Term:
        fold = self.dialect.fold if self.dialect.fold and name.islower() and name.isidentifier() else str
        return Term(identifier(self.dialect, fold(require_plain_column(name))), "any")

    def written(self, text: str, *, query: bool = False) -> Term:
        """A user's SQL, once it is known to be one expression or query that only reads."""
        return Term(SCOPE.join(parse_user_sql(self.dialect, text, query=query).pieces), atomic=False)

    def within(self, value: Term, limits: list[Limit]) -> Term:
        """Whether the value meets the limits. NaN meets none, though engines put it above all numbers."""
        terms = [self.sql(f"{{x}} {sign} {{bound}}", x=value, bound=self._value(bound)) for sign, bound in limits]
        capped = any("<" in sign or isinstance(bound, date) for sign, bound in limits)
        if self.dialect.is_nan and not capped and value.kind != "integer":
            terms.append(self.sql("LOWER({x}) <> 'nan'", x=self.sql.text(value)))
        return self.sql.all(terms)

    def holds(self, rule: Any) -> Term:
        """False for a row that fails the rule; true or NULL for one that passes."""
        sql = self.sql
        if rule.check == "expression":
            holds = self.written(rule.sql)
            return sql("CASE WHEN {x} THEN 1 ELSE 0 END = 1", x=holds) if rule.nulls == "fail" else holds
        if rule.check not in _OF_ONE_ROW:
            raise UntranslatableError(f"there is no translation of {rule.check}")
        value = self.column(rule.column)
        values = [value, self.column(rule.other)] if rule.check == "compare" else [value]
        strict = getattr(rule, "nulls", "fail") == "fail" or (rule.check == "forbidden_values" and None in rule.values)
        present = [sql.in_dialect("{x} IS NOT NULL", "boolean", x=each) for each in values if strict]
        return sql.all([*present, *self._of_values(rule, values)])

    def _of_values(self, rule: Any, values: list[Term]) -> list[Term]:
        sql, value = self.sql, values[0]
        match rule.check:
            case "accepted_values" | "forbidden_values":
                listed = [each for each in rule.values if each is not None]
                if any(isinstance(each, str) for each in listed):
                    listed = [as_text(each) for each in listed]
                test = "{x} IN ({listed})" if rule.check == "accepted_values" else "{x} NOT IN ({listed})"
                if not listed:
                    return [sql("{x} IS NULL", x=value)] if rule.check == "accepted_values" else []
                return [sql.in_dialect(test, "boolean", x=value, listed=[self._value(each) for each in listed])]
            case "between":
                return [self.within(value, rule.limits)]
            case "length":
                return [self.within(sql.in_dialect(self.dialect.length, "integer", x=value), rule.limits)]
            case "matches" | "format":
                return [sql.matches(value, pattern_of(rule))]
            case "not_matches" | "not_blank":
                return [sql("NOT {found}", found=sql.matches(value, pattern_of(rule)))]
            case "compare":
                return [sql(f"{{a}} {rule.op} {{b}}", a=value, b=values[1])]
        return []

    def _value(self, value: object) -> object:
        if isinstance(value, bool):
            return Term(as_text(value).upper())
        # As text, a date takes the type of the column that it meets.
        return as_text(value) if isinstance(value, date) and not isinstance(value, datetime) else value


_OF_ONE_ROW = (
    *("not_null", "not_blank", "accepted_values", "forbidden_values", "between", "length"),
    *("matches", "not_matches", "format", "compare"),
)
