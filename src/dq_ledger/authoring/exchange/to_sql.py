"""Invariants as Postgres constraints."""

import json
from hashlib import sha256
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_ledger.authoring.exchange.predicates import Predicates
from dq_ledger.authoring.exchange.translation import (
    Export,
    UntranslatableError,
    allows_no_fault,
    carried,
    is_file,
    require_exportable,
)
from dq_ledger.authoring.rule_file import comment_text
from dq_ledger.engine.sql.dialects import POSTGRES
from dq_ledger.engine.sql.terms import identifier, literal
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.ruleset import RuleSet

_LONGEST_NAME = 63
_WRITER = Predicates(POSTGRES)


def export_sql(ruleset: RuleSet, table: str | None = None) -> Export:
    """A script that adds the constraints, all or none. `table` is by default the ruleset's name."""
    export, statements = Export(), list[str]()
    plain = all(part.isidentifier() for part in ruleset.name.split("."))
    target = _table(table or ruleset.name) if table or plain else exp.table_(ruleset.name, quoted=True)
    for rule in ruleset.rules:
        with export.of(rule):
            require_exportable(rule)
            if rule.confidence == "observed":
                raise UntranslatableError(
                    "it was observed in the data; if it must always hold, set confidence: invariant"
                )
            if not isinstance(rule, RowCheck):
                raise UntranslatableError(f"a constraint judges rows as they are written, and {rule.check} does not")
            if rule.severity == "warn" or not allows_no_fault(rule):
                raise UntranslatableError("it lets some rows fail, and a constraint lets none")
            statements.append(_statements(rule, target))
    heading = comment_text(f"Postgres constraints from the ruleset {ruleset.name}.\n{export.listing(in_full=True)}")
    heading = "".join(f"--{line[1:]}" for line in heading.splitlines(keepends=True))
    export.text = "\n".join([heading, "BEGIN;\n", *statements, "COMMIT;\n"])
    return export


def _statements(rule: Any, target: exp.Table) -> str:
    table, sql = target.sql("postgres"), _WRITER.sql
    name = _name(f"{target.name}_{rule.uid}")
    note = literal(POSTGRES, json.dumps(carried(rule), ensure_ascii=False)).sql
    scope = [_of_one_row(rule.where)] if rule.where else []
    key = [_WRITER.column(column) for column in getattr(rule, "key", ())]
    columns = ", ".join(each.sql for each in key)
    if key and rule.nulls == "fail":
        raise UntranslatableError("with nulls: fail it is two constraints; make not_null a rule of its own")
    if rule.check == "unique" and (scope or key[1:]):
        # Of keys that have a NULL, only those that are all NULL may repeat.
        present = sql.any([sql.in_dialect("{x} IS NOT NULL", "boolean", x=each) for each in key])
        index = f"({columns}){' NULLS NOT DISTINCT' * bool(key[1:])} WHERE {sql.all([*scope, present]).sql}"
        place = f"{target.args['db'].sql('postgres')}." if target.db else ""
        return f"CREATE UNIQUE INDEX {name} ON {table} {index};\nCOMMENT ON INDEX {place}{name} IS {note};\n"
    if rule.check == "unique":
        constraint = f"UNIQUE ({columns})"
    elif rule.check == "references":
        if scope or rule.to_where or is_file(rule.to):
            raise UntranslatableError("a foreign key is for all rows, and refers to a whole table")
        theirs = ", ".join(_WRITER.column(column).sql for column in rule.to_key)
        constraint = f"FOREIGN KEY ({columns}) REFERENCES {_table(rule.to).sql('postgres')} ({theirs})"
    else:
        if rule.check == "expression":
            _of_one_row(rule.sql)
        outside = [sql.in_dialect("{x} IS NOT TRUE", "boolean", x=each) for each in scope]
        constraint = f"CHECK ({sql.any([*outside, _WRITER.holds(rule)]).sql})"
    comment = f"COMMENT ON CONSTRAINT {name} ON {table} IS {note};"
    return f"ALTER TABLE {table} ADD CONSTRAINT {name} {constraint};\n{comment}\n"


def _of_one_row(text: str) -> Any:
    term = _WRITER.written(text)
    unsteady = (exp.AggFunc, exp.Window, exp.Query, exp.CurrentDate, exp.CurrentTimestamp)
    if sqlglot.parse_one(term.sql, read="postgres").find(*unsteady):
        raise UntranslatableError("its SQL looks beyond the row, at other rows or at the clock")
    return term


def _table(name: str) -> exp.Table:
    try:
        table = sqlglot.parse_one(name, into=exp.Table, read="postgres")
    except SqlglotError:
        table = None
    if not isinstance(table, exp.Table) or table.alias or not all(isinstance(p, exp.Identifier) for p in table.parts):
        raise UntranslatableError(f'{name!r} is not a table name; write it like sales.orders or "My Schema"."Orders"')
    parts = [part.name if part.args.get("quoted") else part.name.lower() for part in reversed(table.parts)]
    return exp.table_(parts[0], parts[1] if parts[1:] else None, quoted=True)


def _name(name: str) -> str:
    """Postgres cuts long names short, and two might then be one."""
    if len(name.encode()) > _LONGEST_NAME:
        name = f"{name.encode()[: _LONGEST_NAME - 9].decode(errors='ignore')}_{sha256(name.encode()).hexdigest()[:8]}"
    return identifier(POSTGRES, name)
