"""The SQL that draws rows at random, and that counts the rows of segments."""

from collections.abc import Sequence
from typing import Any, cast

from sqlglot import TokenType, tokenize

from dq_ledger.engine.diagnosis.cells import json_value
from dq_ledger.engine.diagnosis.segments import Part, Span
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows
from dq_ledger.engine.sql.terms import Term, standard
from dq_ledger.rules.comparisons import is_among
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.sql import Sql

_SAMPLED_ROWS, _SAMPLED_CELLS = 10_000, 400_000
_LISTABLE = ("enum", "uuid")


def selected_columns(sql: Builder) -> list[str]:
    """The table's columns, as `holds` takes their values: MySQL's times would else come in the session's zone."""
    terms = [sql.column(each.name) for each in sql.columns]
    terms = [sql.moment(term) if term.kind == "timestamptz" and not sql.dialect.loose else term for term in terms]
    return [f"{term.sql} AS dq_value_{number}" for number, term in enumerate(terms)]


def draw(sql: Builder) -> Term:
    return sql.in_dialect(sql.dialect.random or standard(sql.dialect, "RAND()"), "float")


def sample_size(data: Opened) -> int:
    return min(_SAMPLED_ROWS, max(1_000, _SAMPLED_CELLS // len(data.rows.table.columns)))


def named_in(data: Opened, sql: str | None) -> list[str]:
    """The table's columns that the SQL names."""
    tokens = tokenize(sql or "", read=data.rows.table.dialect.sqlglot)
    words = {token.text.lower() for token in tokens if token.token_type != TokenType.STRING}
    return [each.name for each in data.rows.table.columns if each.name.lower() in words]


def other_columns(data: Opened, rule: DQRule) -> list[str]:
    """The columns to search. Those that the rule judges would only say the rule again."""
    sql = Builder(data.rows)
    judged = [rule.column, getattr(rule, "other", None), *(getattr(rule, "columns", None) or ())]
    own = {name for each in judged if each for name in sql.column(each).reads}
    own.update(named_in(data, rule.sql_texts.get("sql")))
    plain = [each for each in sql.columns if each.kind not in ("json", "struct", "other") or each.family in _LISTABLE]
    return [each.name for each in plain if each.name not in own]


def holds(sql: Builder, parts: Sequence[Part]) -> Term:
    terms = []
    for name, value in parts:
        column = sql.column(name)
        if isinstance(value, Span):
            terms.append(_between(sql, column, *value))
        elif value is None or value != value:
            terms.append(sql("{x} IS NULL", x=column) if value is None else sql.native("is_nan", "boolean", x=column))
        else:
            terms.append(cast(Term, is_among(cast(Sql, sql), column, [json_value(value)])))
    return sql.all(terms)


def _between(sql: Builder, column: Term, first: Any, last: Any) -> Term:
    if isinstance(first, str):  # ISO 8601 text is in order as it is.
        return sql("{x} >= {a} AND {x} <= {b}", x=sql.key(sql.text(column)), a=first, b=sql.key_of(last))
    return sql("{x} >= {a} AND {x} <= {b}", x=sql.moment(column), a=first, b=last)


def count_each(data: Opened, rows: Rows, predicates: Sequence[Term]) -> dict[str, int]:
    """How many rows each is true of, by its SQL."""
    sql, terms, counts = Builder(data.rows), list({each.sql: each for each in predicates}.values()), dict[str, int]()
    for start in range(0, len(terms), sql.dialect.width):
        some = terms[start : start + sql.dialect.width]
        values = [
            f"{sql.in_dialect(sql.dialect.count_if, 'integer', x=each).sql} AS dq_{n}" for n, each in enumerate(some)
        ]
        (found,) = data.source.session.fetch(rows.select(values))
        counts |= {each.sql: int(count or 0) for each, count in zip(some, found, strict=True)}
    return counts
