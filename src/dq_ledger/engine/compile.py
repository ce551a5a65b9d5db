"""Turn each rule into the SQL values that it needs, and each row check into the SQL of its failing rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import cast

from dq_ledger.engine.judge import DOCUMENTS, KEYS
from dq_ledger.engine.plan import Request
from dq_ledger.engine.sql.asks import Ask
from dq_ledger.engine.sql.billed import BilledBuilder
from dq_ledger.engine.sql.builder import Builder, Tables
from dq_ledger.engine.sql.dialects import LOCAL, STANDARD
from dq_ledger.engine.sql.table import Layer, Rows, Table
from dq_ledger.engine.sql.terms import TRUE, Term, joined
from dq_ledger.engine.sql.unknown import UnknownEngineBuilder
from dq_ledger.errors import DQError
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.sql import Sql

# Matches a Jinja name or call, but not a Postgres array such as '{{1,2},{3,4}}' or '{{a,b}}'.
_TEMPLATE = re.compile(r"\{\{-?\s*[A-Za-z_][\w.]*\s*(?:[(\[|~+-][^{}]*)?\}\}|\{%-?\s*(?:if|for|set)\s[^{}]*%\}")


def refuse_template(sql: str | None, key: str) -> None:
    """Raise `DQError` if the SQL has a template that nobody rendered. `key` names the SQL in the message.

    Compared with text, `'{{ ds }}'` would match no row, and so the rule would pass.
    """
    if found := _TEMPLATE.search(sql or ""):
        raise DQError(
            f"{key} has the template {found[0]}, which only an Airflow task renders; put a value in its place "
            "or, if the braces are meant as text, split them: '{' || '{'"
        )


def builder_for(rows: Rows) -> type[Builder]:
    """The kind of builder that suits the rows' engine."""
    return (
        BilledBuilder
        if rows.table.dialect.billed
        else UnknownEngineBuilder
        if rows.table.dialect is STANDARD
        else Builder
    )


def request_of(rule: DQRule, rows: Rows, tables: Tables | None = None, by: Term | None = None) -> Request:
    """The values that the rule needs from these rows. Raises `DQError` if it cannot be evaluated on them."""
    for key, text in rule.sql_texts.items():
        refuse_template(text, f"its {key}")
    builder = builder_for(rows)(
        rows, where=rule.where, group_by=rule.group_by or (), by=by, tables=tables, builders=builder_for
    )
    asks = {"rows": builder.count()} | cast(dict[str, Ask], rule.ask(cast(Sql, builder)))
    for path, (has_document, has_key) in builder.paths.items():
        asks |= {DOCUMENTS + path: builder.count(has_document), KEYS + path: builder.count(has_key)}
    return builder.finish(asks)


@dataclass(frozen=True)
class FlaggedRows:
    """Some rows, with a predicate for each row check that is true of the rows that fail it."""

    rows: Rows
    predicates: dict[str, Term]
    """By rule name. They may use the layers of `rows`, and are false or NULL for a row that passes."""

    def select(self, *, only_failing: bool = False) -> str:
        """The table's own columns, then for each predicate a column that is 1 if the row fails it, else 0."""
        flags = [
            f"CASE WHEN {each.sql} THEN 1 ELSE 0 END AS dq_fails_{n}" for n, each in enumerate(self.predicates.values())
        ]
        where = joined("OR", list(self.predicates.values())) if only_failing else TRUE
        return self.rows.select([self.rows.table.visible, *flags], where)


def mark(rules: Sequence[DQRule], rows: Rows, tables: Tables | None = None) -> FlaggedRows:
    """The failing-row predicates of those rules that have one. Raises `DQError` if one cannot be evaluated."""
    layers, predicates = list[Layer](), {}
    for rule in rules:
        builder = builder_for(rows)(rows, where=rule.where, group_by=rule.group_by or (), tables=tables, layers=layers)
        if isinstance(rule, RowCheck) and (failing := rule.failing(cast(Sql, builder))):
            predicate = builder.within(cast(Term, failing))
            if rule.group_by and rule.condition:
                predicate = _in_groups_that_miss(rule, builder, predicate)
            layers, predicates[rule.name] = builder.layers, predicate
    return FlaggedRows(replace(rows, layers=tuple(layers)), predicates)


def _in_groups_that_miss(rule: RowCheck, sql: Builder, fails: Term) -> Term:
    """The failing rows of those groups that break the rule's bounds. Ratios are compared exactly, as integers."""
    flag = sql.named(sql("CASE WHEN {fails} THEN 1 ELSE 0 END", "integer", fails=fails))
    failing, rows = sql.group_total(flag), sql.group_total(Term("1")) if rule.measure == "ratio" else 1
    within = []
    for condition in filter(None, (rule.condition, rule.warn_condition)):
        for sign, edge in condition.edges:
            above, below = cast(Fraction, edge).as_integer_ratio()
            holds = f"CAST({{n}} AS DECIMAL(38, 0)) * {{below}} {sign} CAST({{rows}} AS DECIMAL(38, 0)) * {{above}}"
            within.append(sql(holds, n=failing, rows=rows, above=above, below=below))
    return sql("{flag} = 1 AND NOT {within}", flag=flag, within=sql.all(within))


def failing_sql(rule: DQRule, rows: Rows, tables: Tables | None = None) -> str | None:
    """The query that selects a row check's failing rows, for a user to run."""
    query = _failing_query(rule, rows, tables) if isinstance(rule, RowCheck) else None
    # Files and frames are checked in UTC, but a user's own DuckDB is on the machine's time.
    written = " ".join([rows.where.sql, *rule.sql_texts.values()]).lower()
    zoned = (column.name.lower() for column in rows.table.columns if column.kind == "timestamptz")
    needs_zone = query and rows.table.dialect is LOCAL and any(name in written for name in zoned)
    return f"SET TimeZone = 'UTC'; {query}" if needs_zone else query


def _failing_query(rule: RowCheck, rows: Rows, tables: Tables | None) -> str | None:
    def portable(name: str, conn_id: str | None) -> Table:
        assert tables
        return tables(name, conn_id).for_users()

    rows = replace(rows, table=rows.table.for_users())
    marked = mark([rule], rows, portable)
    if not marked.predicates:
        builder = Builder(rows, where=rule.where, group_by=rule.group_by or ())
        rule.ask(cast(Sql, builder))
        return builder.query
    columns = rows.table.visible if marked.rows.layers or rows.table.hides else "*"
    return marked.rows.select([columns], marked.predicates[rule.name])
