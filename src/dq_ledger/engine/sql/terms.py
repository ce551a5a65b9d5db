"""Pieces of SQL. sqlglot writes each name, value and template once, and pieces are then set into templates' holes.

Copying trees for each rule would take longer than running a small batch, and would respell users' own SQL.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import lru_cache

import sqlglot
from sqlglot import exp

from dq_ledger.base.times import to_utc
from dq_ledger.engine.sql.dialect import Cost, Dialect
from dq_ledger.rules.sql import CheckError, Column, Kind
from dq_ledger.rules.values import as_text

_HOLE = re.compile(r"\{([a-z]+)\}")
# These read our own templates, never a user's SQL. sqlglot cannot parse the holes, or every dialect's own syntax.
_ONLY_COMPARES = re.compile(r"(\{[a-z]+\}|NOT|AND|OR|IN|[<>=!() ])+")
_INNERMOST = re.compile(r"'[^']*'|\([^()']*\)|CASE (?:(?!CASE |END\b)[^()'])*END\b")


@dataclass(frozen=True, slots=True)
class Term:
    """An expression, with what the planner wants to know of it."""

    sql: str
    kind: Kind = "boolean"
    atomic: bool = True
    """It needs no parentheses inside another."""
    converted: bool = False
    column: Column | None = None
    """The column that it is, if it is one."""
    reads: frozenset[str] = frozenset()
    """The names of the columns that it depends on, unless it is `written`."""
    written: bool = False
    """A user wrote some of it, or it parses text as JSON: either way, it may raise an error."""
    cost: Cost = Cost.PLAIN
    follows_null: bool = False
    """It is a column's value, or is known to be NULL wherever the values that it is made of are."""

    @property
    def nested(self) -> str:
        """Its SQL, for use inside another term."""
        return self.sql if self.atomic else f"({self.sql})"


FALSE = Term("1 = 0", atomic=False)
TRUE = Term("1 = 1", atomic=False)


@lru_cache(maxsize=8192)
def identifier(dialect: Dialect, name: str) -> str:
    """A name in quotes."""
    return exp.to_identifier(name, quoted=True).sql(dialect.sqlglot)


@lru_cache(maxsize=1024)
def _string(dialect: Dialect, text: str) -> str:
    sql = exp.Literal.string(text).sql(dialect.sqlglot)
    return re.sub(*dialect.escape, sql) if dialect.escape else sql


def literal(dialect: Dialect, value: object, *, zoned: bool = False) -> Term:
    """A Python value as SQL. A moment that is `zoned` says that it is in UTC, whatever the session's zone."""
    if isinstance(value, Term):
        return value
    if value is None:
        return Term("NULL", "any")
    if isinstance(value, str):
        if "\0" in value:
            raise CheckError("SQL cannot hold the character NUL")
        return Term(_HOLE.sub(lambda _: _string(dialect, value), dialect.text), "text")
    if isinstance(value, date):
        moment = to_utc(value).replace(tzinfo=None).isoformat(" ", "microseconds")
        if zoned and dialect.timestamptz:
            return fill(dialect, dialect.timestamptz, "timestamptz", {"x": f"{moment}+00:00"})
        return fill(dialect, dialect.timestamp, "timestamp", {"x": moment})
    if isinstance(value, float) and math.isfinite(value):
        # With an exponent, each engine reads it straight into a double.
        return Term(repr(value) + "e0" * ("e" not in repr(value)), "float", atomic=repr(value)[0] != "-")
    if isinstance(value, int | Decimal):
        return Term(as_text(value + 0 if isinstance(value, bool) else value), "decimal", atomic=value >= 0)
    raise CheckError("a number of the rule is too large for the column's type")


@lru_cache(maxsize=1024)
def standard(dialect: Dialect, template: str) -> str:
    """A template in standard SQL, as the dialect spells it."""
    tree = sqlglot.parse_one(_HOLE.sub(r"dq_hole_\1", template))
    holes = tree.transform(lambda node: exp.var(f"{{{node.name[8:]}}}") if isinstance(node, exp.Column) else node)
    return holes.sql(dialect.sqlglot)


@lru_cache(maxsize=1024)
def _is_atomic(template: str) -> bool:
    """Whether the template is one call or one CASE."""
    rest, count = template, 1
    while count:
        rest, count = _INNERMOST.subn("", rest)
    return re.fullmatch(r"\w*", rest) is not None


def fill(dialect: Dialect, template: str, kind: Kind, parts: Mapping[str, object]) -> Term:
    """Set terms, values or lists of them into a template's holes."""
    used: list[Term] = []
    zoned = any(isinstance(part, Term) and part.kind == "timestamptz" for part in parts.values())

    def sql_of(hole: re.Match[str]) -> str:
        part = parts[hole[1]]
        terms = [literal(dialect, each, zoned=zoned) for each in (part if isinstance(part, list | tuple) else [part])]
        used.extend(terms)
        return ", ".join(term.nested for term in terms)

    sql = _HOLE.sub(sql_of, template)
    term = _made_of(used, sql, kind, template == "{x}" or _is_atomic(template))
    if _ONLY_COMPARES.fullmatch(template):
        term = following(term, *(part for part in parts.values() if isinstance(part, Term)))
    return replace(term, cost=max(term.cost, Cost.LIST)) if " IN (" in template else term


def joined(word: str, terms: list[Term]) -> Term:
    """Terms joined by AND or OR, as a balanced tree, since parsers limit depth."""
    neutral = TRUE if word == "AND" else FALSE
    terms = [term for term in terms if term is not neutral]
    if len(terms) > 64:
        return joined(word, [joined(word, terms[start : start + 64]) for start in range(0, len(terms), 64)])
    if len(terms) < 2:
        return terms[0] if terms else neutral
    return following(_made_of(terms, f" {word} ".join(term.nested for term in terms), "boolean", False), *terms)


def following(term: Term, *sources: Term) -> Term:
    """A term that is NULL where all of its sources are."""
    return replace(term, follows_null=True) if sources and all(each.follows_null for each in sources) else term


def _made_of(terms: list[Term], sql: str, kind: Kind, atomic: bool) -> Term:
    reads = frozenset[str]().union(*(term.reads for term in terms))
    written, cost = any(term.written for term in terms), max((term.cost for term in terms), default=Cost.PLAIN)
    return Term(sql, kind, atomic, reads=reads, written=written, cost=cost)
