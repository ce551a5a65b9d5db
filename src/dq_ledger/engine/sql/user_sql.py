"""SQL that users wrote. It is parsed to make sure that it only reads, and then sent as it was typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import as_moment

MAX_SQL = 1_000_000
# The parser backtracks, and doubles its work with each level of some forms. Plain SQL makes under a node a character.
_SPARE_NODES = 50_000
_TOO_DEEP = "the SQL is nested too deep to be read; give each JOIN its ON, and move inner parts to a WITH or a view"
_MARK = "dq_rows_in_scope_"
_START = "1 = 1 AND "
"""Set before an expression, since sqlglot takes one that starts like REPLACE(...) for a statement."""
_WRITES = (exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.Min, exp.Max, exp.Greatest, exp.Least, exp.Ordered)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Sum, exp.Avg)


@dataclass(frozen=True)
class UserSql:
    """A user's expression or query, without its comments."""

    pieces: tuple[str, ...]
    """Its text, cut at each `{table}`."""
    uses: tuple[str, ...]
    """What each `{table}` is: a `table`, a table that is `aliased`, or a column's `qualifier`."""
    aggregates: bool
    ordered: frozenset[str]
    """The columns that it puts in order, computes with or holds against a date, in lower case."""
    bare: frozenset[str]
    """The columns that it uses outside aggregates and subqueries, in lower case."""
    shadows: frozenset[str]
    """The names that WITH gives, in lower case, and that some `{table}` could mistake for the table's."""
    computed: frozenset[str]
    """The names that a query gives to values that are no plain column, in lower case."""


@lru_cache(maxsize=4096)
def parse_user_sql(dialect: Dialect, sql: str, *, query: bool) -> UserSql:
    """Refuse all but one expression, or one query, that only reads."""
    noun = "query" if query else "expression"
    if len(sql) > MAX_SQL:
        raise CheckError(f"the SQL has over {MAX_SQL:,} characters; keep long lists in a table")
    try:
        start = "" if query else _START
        pieces = _pieces(dialect, start + sql)
        marked = "".join(f"{piece}{_MARK}{index}" for index, piece in enumerate(pieces[:-1])) + pieces[-1]
        tree = parse(marked, dialect.sqlglot, query=query)
    except SqlglotError as error:
        near = f" near {error.errors[0]['highlight']!r}" if isinstance(error, ParseError) and error.errors else ""
        hint = "; only Airflow renders {{ templates }}" if "{{" in sql else ""
        raise CheckError(f"the SQL is not one {dialect.name} {noun}{near.replace(_MARK, '{table}')}{hint}") from None
    if tree.find(*_WRITES) or (query and not isinstance(tree.unnest(), exp.Query)):
        raise CheckError(f"checks only read: the SQL must be one {'SELECT' if query else noun}")
    _require_reading_functions(dialect, tree)
    marks = [table for table in tree.find_all(exp.Table) if table.name.startswith(_MARK)]
    tables = {table.name: "aliased" if table.alias else "table" for table in marks}
    return UserSql(
        (pieces[0].removeprefix(start.rstrip()).lstrip(), *pieces[1:]),
        tuple(tables.get(f"{_MARK}{index}", "qualifier") for index in range(len(pieces) - 1)),
        any(isinstance(node, exp.AggFunc) for node in _outside(tree, exp.Select, exp.Window)),
        frozenset(column.name.lower() for column in tree.find_all(exp.Column) if _needs_its_type(column)),
        frozenset(
            node.name.lower()
            for node in _outside(tree, exp.AggFunc, exp.Filter, exp.WithinGroup, exp.Select)
            if isinstance(node, exp.Column)
        ),
        frozenset(
            cte.alias.lower()
            for cte in tree.find_all(exp.CTE)
            if any(mark.find_ancestor(exp.CTE) is not cte for mark in marks)
        ),
        frozenset(
            each.alias.lower()
            for each in getattr(tree.unnest(), "selects", ())
            if isinstance(each, exp.Alias) and not isinstance(each.this.unnest(), exp.Column)
        ),
    )


def parse(sql: str, dialect: str, *, query: bool) -> exp.Expr:
    """The tree of a user's query or expression, in bounded time. Raises `SqlglotError` if it is not one."""
    try:
        into = None if query else exp.Condition
        return sqlglot.parse_one(sql, read=dialect, into=into, max_nodes=_SPARE_NODES + 2 * len(sql))
    except RecursionError:
        raise CheckError(_TOO_DEEP) from None
    except ParseError as error:
        # The parser reports both of these as faults of the SQL.
        if any("Maximum number" in each["description"] or "recursion" in each["description"] for each in error.errors):
            raise CheckError(_TOO_DEEP) from None
        raise


def _outside(tree: exp.Expr, *kinds: type[exp.Expr]) -> Iterator[exp.Expr]:
    return tree.walk(prune=lambda node: isinstance(node, kinds))


def _needs_its_type(column: exp.Column) -> bool:
    use = column.parent.parent if isinstance(column.parent, exp.Paren) else column.parent
    if isinstance(use, exp.EQ | exp.NEQ | exp.In):
        return any(each.is_string and as_moment(each.name) for each in use.iter_expressions())
    return isinstance(use, _ORDERINGS + _ARITHMETIC)


def _require_reading_functions(dialect: Dialect, tree: exp.Expr) -> None:
    for source in tree.find_all(exp.Table, exp.Lateral) if dialect.table_functions else ():
        call = source.this.expression if isinstance(source.this, exp.Dot) else source.this
        if isinstance(call, exp.Anonymous) and not re.fullmatch(str(dialect.table_functions), call.name.lower()):
            raise CheckError(f"checks only read, and the table function {call.name} is not known to do no more")


def _pieces(dialect: Dialect, sql: str) -> tuple[str, ...]:
    tokens = sqlglot.tokenize(sql, read=dialect.sqlglot)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if any(token.token_type == TokenType.SEMICOLON for token in tokens) or "\0" in sql:
        raise CheckError("checks only read: the SQL must be one statement")
    pieces, end = [list[str]()], 0
    for token in tokens:
        if token.start < end:
            continue
        gap = sql[end : token.start]
        pieces[-1].append((" " if gap.strip() else gap) if end else "")
        # {table} is no SQL, and each dialect's tokenizer cuts it up differently.
        if table := re.match(r"\{\s*table\s*\}", sql[token.start : token.start + 20]):
            pieces.append([])
            end = token.start + table.end()
        else:
            pieces[-1].append(_spelling(dialect, sql, token))
            end = token.end + 1
    return tuple(map("".join, pieces))


def _spelling(dialect: Dialect, sql: str, token: Token) -> str:
    if dialect.quote and token.token_type == TokenType.IDENTIFIER:
        return dialect.quote + token.text.replace(dialect.quote, dialect.quote * 2) + dialect.quote
    return sql[token.start : token.end + 1]
