"""Compare a column with a rule's values or with another column, by what the column holds."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from uuid import UUID

from dq_ledger.rules.formats import CODE
from dq_ledger.rules.rule import Limit
from dq_ledger.rules.sql import MOMENTS, NUMBERS, CheckError, Sql, Term, family_of, wrong_type
from dq_ledger.rules.values import Scalar, as_moment, as_number, as_text

_TRUTH = dict.fromkeys(("true", "yes", "on", "t", "y", "1"), 1) | dict.fromkeys(
    ("false", "no", "off", "f", "n", "0"), 0
)


def is_null(sql: Sql, term: Term) -> Term:
    """Whether the value is NULL."""
    return sql("{x} IS NULL", x=term)


def unusable(sql: Sql, term: Term) -> list[Term]:
    """The conditions under which a value that is not NULL meets no bound: it is NaN, or could not be converted."""
    if term.converted:
        return [is_null(sql, term)]
    return [sql.native("is_nan", "boolean", x=term)] if term.kind in ("float", "decimal") else []


def is_outside(sql: Sql, term: Term, limits: Sequence[Limit]) -> Term:
    """Whether the value breaks one of the limits."""
    value = sql.moment(term) if isinstance(limits[0][1], date) else sql.number(term)
    within = []
    for sign, bound in limits:
        fitted = _fitted(value, sign, bound)
        if value.converted and value.kind == "float" and not isinstance(bound, date) and _is_long(bound):
            within.append(holds_exactly(sql, sign, (value, fitted), (sql.number(term, exact=True), bound)))
        else:
            within.append(sql(f"{{x}} {sign} {{bound}}", x=value, bound=fitted))
    # Engines sort NaN above all numbers or compare it as false, so an upper bound already keeps it out.
    capped = not value.converted and any("<" in sign for sign, _ in limits)
    return sql.any([sql("NOT {within}", within=sql.all(within)), *([] if capped else unusable(sql, value))])


def _is_long(number: int | Decimal) -> bool:
    """Whether a float might not tell it from the next whole number."""
    return not -(10**15) < number < 10**15


def holds_exactly(sql: Sql, sign: str, floats: tuple[Term, object], decimals: tuple[Term, object]) -> Term:
    """Compare numbers that were read from text: as floats, which have the range, and on a tie as exact decimals."""
    parts = dict(zip("abcd", (*floats, *decimals), strict=True))
    # ClickHouse would compare an integer with a float by all its digits.
    tie = sql("CAST({a} AS DOUBLE) = CAST({b} AS DOUBLE) AND {c} IS NOT NULL AND {d} IS NOT NULL", **parts)
    return sql(f"({{tie}} AND {{c}} {sign} {{d}}) OR (NOT {{tie}} AND {{a}} {sign} {{b}})", tie=tie, **parts)


def _fitted(value: Term, sign: str, bound: int | Decimal | date) -> object:
    """The bound in the value's own type, so that the engine converts neither."""
    if isinstance(bound, date):
        return bound
    if value.kind == "integer" and not value.converted:
        return math.ceil(bound) if sign in (">=", "<") else math.floor(bound)
    return float(Decimal(bound)) if value.kind == "float" else bound


def is_among(sql: Sql, term: Term, values: Sequence[Scalar]) -> Term:
    """Whether a value that is not NULL is in the list. The list is read as the column's type."""
    given = [value for value in values if value is not None]
    ways: list[tuple[Term, Sequence[object]]] = []
    if term.kind == "boolean":
        truths = [_TRUTH.get(as_text(value).lower()) for value in given]
        ways.append((sql("CASE WHEN {x} THEN 1 ELSE 0 END", "integer", x=term), truths))
    elif term.kind in MOMENTS:
        ways.append((sql.moment(term), [as_moment(value) for value in given]))
    elif family_of(term) == "uuid":
        ways.append((sql.key(_uuid_text(sql, term)), [sql.key_of(each) for each in _uuids(given)]))
    elif term.kind in ("other", "struct") and family_of(term) != "enum":
        # MariaDB makes NULL of a value that the column's type cannot hold.
        test, typed = "CASE WHEN {x} IN ({listed}) THEN 1 ELSE 0 END = 1", [sql.typed(term, as_text(v)) for v in given]
        return sql(test, x=term, listed=typed) if typed else sql.any([])
    elif term.kind not in NUMBERS:
        texts = [as_text(value) for value in given]
        if term.kind == "json":
            if any(text.lstrip().startswith(("{", "[")) for text in texts):
                raise wrong_type(term, "a path to a single value, like address.zip")
            texts += [json.dumps(text, ensure_ascii=escaped) for text in texts for escaped in (True, False)]
        ways.append((sql.key(sql.text(term)), list(map(sql.key_of, texts))))
    if term.kind == "text" and (column := term.column) and (column.plain or column.doubt or column.mixed):
        ways += [] if column.as_typed else _as_spelt(sql, term, given)
    if term.kind in NUMBERS or term.kind in ("any", "json"):
        number = sql.number(term)
        spelt = [value for value in given if term.kind != "any" or not isinstance(value, str)]
        if term.kind == "integer":  # SQLite and MariaDB keep truth values as 1 and 0.
            spelt = [{"true": 1, "false": 0}.get(as_text(value).lower(), value) for value in spelt]
        exact = [each for each in map(as_number, spelt) if each is not None]
        fitting = [each for each in exact if number.kind != "integer" or number.converted or each == int(each)]
        ways.append((number, [_fitted(number, "=", each) for each in fitting]))
    tests = []
    for index, (value, options) in enumerate(ways):  # All but the first may be NULL for a value that is not.
        if listed := [option for option in dict.fromkeys(options) if option is not None]:
            test = "{x} IS NOT NULL AND {x} IN ({listed})" if value.converted or index else "{x} IN ({listed})"
            tests.append(sql(test, x=value, listed=listed))
    return sql.any(tests)


def _uuids(values: Sequence[Scalar]) -> Iterator[str]:
    """Those that are UUIDs, in their standard spelling. No row can have any other."""
    for value in values:
        with suppress(ValueError):
            yield str(UUID(as_text(value).strip()))


def _uuid_text(sql: Sql, term: Term) -> Term:
    return sql("LOWER({x})", "text", x=sql.text(term))


def _as_spelt(sql: Sql, term: Term, values: Sequence[Scalar]) -> Iterator[tuple[Term, Sequence[object]]]:
    """How to match listed numbers and dates in a column that bad cells or an ambiguous format have left as text."""
    if moments := list(filter(None, map(as_moment, values))):
        yield sql.moment(term), moments
    numbers = [
        each for value in values if not re.search(CODE, as_text(value)) and (each := as_number(value)) is not None
    ]
    for exact in set(map(_is_long, numbers)):
        number, code = sql.number(term, exact=exact), sql.matches(sql.plain(term), CODE)
        listed = [_fitted(number, "=", each) for each in numbers if _is_long(each) == exact]
        yield sql("CASE WHEN NOT {code} THEN {x} END", number.kind, code=code, x=number), listed


def alike(sql: Sql, left: Term, other: Sql, right: Term) -> tuple[Term, Term]:
    """Two values as one type: numbers or moments if either is one, else exact text."""
    kinds = {left.kind, right.kind}
    if kinds & NUMBERS:
        # As floats, long ids that are close together would be equal.
        exact = bool(kinds & {"integer", "decimal"})
        if kinds == {"decimal", "text"}:  # Of one scale, or an engine may round the text to the decimal's.
            left, right = sql.plain(left), other.plain(right)
        return sql.number(left, exact=exact), other.number(right, exact=exact)
    if kinds & MOMENTS:
        return sql.moment(left, utc=len(kinds) > 1), other.moment(right, utc=len(kinds) > 1)
    families = {family_of(left), family_of(right)}
    if "uuid" in families and len(families) > 1:
        left, right = _uuid_text(sql, left), _uuid_text(other, right)
    elif len(kinds) > 1 or "enum" in families:
        left, right = sql.text(left), other.text(right)
    return sql.key(left), other.key(right)


def require_comparable(left: Term, right: Term, *, ordered: bool = False) -> None:
    """Raise `CheckError` for two values of types that cannot be compared, rather than compare their text."""
    odd = [term for term in (left, right) if term.kind in ("other", "struct")]
    families = {family_of(term) or ("text" if term.kind == "any" else term.kind) for term in (left, right)}
    if not odd or (not ordered and (families <= {"text", "enum"} or families == {"text", "uuid"})):
        return
    if len(families) > 1:
        types = (term.column.shown_type if term.column else term.kind for term in (left, right))
        raise CheckError("{} cannot be compared with {}; cast one of them in an expression".format(*types))
    # An unknown type's operators may mean anything: two boxes are equal in Postgres if their areas are.
    if not family_of(left) and (ordered or not all(term.column and term.column.fields for term in odd)):
        raise wrong_type(left, "a type whose values can be compared")
