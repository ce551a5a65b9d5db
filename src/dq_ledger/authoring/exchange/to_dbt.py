"""Rules as dbt tests: dbt's own where they mean the same, and else one generic test that runs a query."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import yaml

from dq_ledger.authoring.exchange.predicates import SCOPE, Predicates, dialect_of, widened
from dq_ledger.authoring.exchange.translation import (
    Export,
    UntranslatableError,
    allows_no_fault,
    carried,
    has_jinja,
    is_file,
    require_exportable,
    rows_rule,
)
from dq_ledger.authoring.rule_file import comment_text
from dq_ledger.engine.sql.terms import Term
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.errors import DQError
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.rule import Condition
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import as_text

MACRO_NAME = "dq_query"
MACRO = f"""{{# Fails if the query returns rows. Written by `dq export dbt`. #}}
{{% test {MACRO_NAME}(model, sql, rows=none) %}}
with {SCOPE} as (select * from {{{{ model }}}}{{% if rows %}} where {{{{ rows }}}}{{% endif %}})
{{{{ sql }}}}
{{% endtest %}}
"""
_NAME = re.compile(r"\w[\w-]*")
# dbt sets values between quotes as they are, and takes one that looks like a call for Jinja.
_PLAIN_VALUE = re.compile(r"[^'\\({]*")
_MEASURES = {
    "null_count": ("COUNT(*) - COUNT({x})", "integer"),
    "null_ratio": ("CAST(COUNT(*) - COUNT({x}) AS DOUBLE PRECISION) / NULLIF(COUNT(*), 0)", "integer"),
    "distinct_count": ("COUNT(DISTINCT {x})", "integer"),
    "min": ("MIN({x})", "any"),
    "max": ("MAX({x})", "any"),
    "sum": ("SUM({x})", "any"),
    "mean": ("AVG({x})", "any"),
    "stddev": ("STDDEV_SAMP({x})", "any"),
}


def export_dbt(ruleset: RuleSet, model: str | None = None, dialect: str = "duckdb", *, macro: bool = True) -> Export:
    """A properties file for the model, by default the ruleset's name. Without the `macro`, only dbt's own tests."""
    model = model or ruleset.name
    if not _NAME.fullmatch(model):
        raise DQError(f"{model!r} is not a valid name for a dbt model; give one with --model")
    export, tests = Export(), _Tests(Predicates(dialect_of(dialect)), model, macro, ruleset.allow_empty)
    columns: dict[str | None, list[Any]] = {}

    def add(rule: Any) -> None:
        require_exportable(rule)
        for column, test in list(tests.of(rule)):
            columns.setdefault(column, []).append(test)

    for rule in ruleset.rules:
        with export.of(rule):
            add(rule)
    if filled := rows_rule(ruleset, export.exported):
        with export.trying("that an empty table fails"):
            add(filled)
    entry: dict[str, Any] = {"name": model} | ({"data_tests": columns.pop(None)} if None in columns else {})
    entry["columns"] = [{"name": name, "quote": True, "data_tests": found} for name, found in columns.items()]
    heading = comment_text(f"dbt tests from the ruleset {ruleset.name}.\n{export.listing(in_full=True)}")
    document = yaml.safe_dump({"version": 2, "models": [entry]}, sort_keys=False, allow_unicode=True, width=116)
    export.text = heading + document
    return export


@dataclass(frozen=True)
class _Tests:
    writer: Predicates
    model: str
    macro: bool
    allow_empty: bool

    def of(self, rule: Any) -> Iterator[tuple[str | None, dict[str, Any]]]:
        """Each test for the rule, with the column that it goes under."""
        where = self.writer.written(rule.where).sql if rule.where else None
        if (own := self._own(rule)) and not has_jinja([where, rule.column]) and not re.search(r"[\\\n]", where or ""):
            yield rule.column, self._test(rule, *own, rule.severity, where=where)
            return
        for condition, severity in ((rule.bound, rule.severity), (rule.warn_condition, "warn")):
            if condition:
                arguments = {"sql": _as_text(self._query(rule, condition))}
                arguments |= {"rows": _as_text(f"({where})")} if where else {}
                if not self.macro:
                    raise UntranslatableError(f"it needs the generic test {MACRO_NAME}; give --macros FOLDER")
                second = bool(rule.bound) and condition is rule.warn_condition
                yield None, self._test(rule, MACRO_NAME, arguments, severity, second=second)

    def _test(
        self,
        rule: Any,
        test: str,
        arguments: dict[str, Any],
        severity: str,
        where: str | None = None,
        second: bool = False,
    ) -> dict[str, Any]:
        meta = carried(rule)
        meta |= {key: f"{meta[key]}_warn" for key in ("id", "name", "previous_name") if second and key in meta}
        # dbt makes a file's and a table's name of it.
        name = re.sub(r"\W", "_", meta["id"], flags=re.ASCII)[:40].lower()
        name += "" if name == meta["id"] else f"_{sha256(meta['id'].encode()).hexdigest()[:6]}"
        keys = {"name": f"{self.model}_{name}", **({"arguments": arguments} if arguments else {})}
        return {
            test: keys | {"config": {"severity": severity, **({"where": where} if where else {}), "meta": {"dq": meta}}}
        }

    def _own(self, rule: Any) -> tuple[str, dict[str, Any]] | None:
        """The test of dbt's that means just what the rule does."""
        if not rule.column or not allows_no_fault(rule) or getattr(rule, "nulls", "pass") == "fail":
            return None
        if self.writer.column(rule.column).sql[1:-1] != rule.column:
            return None
        match rule.check:
            case "not_null" | "null_count" | "null_ratio":
                return "not_null", {}
            case "unique" | "unique_violations":
                return "unique", {}
            case "accepted_values":
                values = [as_text(value) for value in rule.values if value is not None]
                quoted = {} if any(isinstance(value, str) for value in rule.values) else {"quote": False}
                plain = values and all(map(_PLAIN_VALUE.fullmatch, values)) and (not quoted or _are_numbers(values))
                return ("accepted_values", {"values": values, **quoted}) if plain else None
            case "references":
                to = PurePath(rule.to).name.partition(".")[0] if is_file(rule.to) else rule.to.rpartition(".")[2]
                if _NAME.fullmatch(to) and not rule.to_where:
                    field = _as_text(self.writer.column(rule.to_key[0]).sql)
                    return "relationships", {"to": f"ref('{to}')", "field": field}
        return None

    def _query(self, rule: Any, condition: Condition) -> str:
        """A query that returns rows just if the rule misses the condition."""
        if (isinstance(rule, RowCheck) or rule.check == "unique_violations") and allows_no_fault(rule):
            return f"SELECT * FROM {_failing(rule, self.writer, self.allow_empty)}"
        observed, kind = observed_sql(rule, self.writer, self.allow_empty)
        holds = self.writer.within(Term("observed", "integer" if kind == "integer" else "any"), widened(condition))
        missing = f" AND EXISTS (SELECT 1 FROM {SCOPE})" if self.allow_empty else ""
        misses = f"(observed IS NULL{missing}) OR NOT ({holds.sql})"
        return f"SELECT * FROM (SELECT ({observed}) AS observed) AS dq_value WHERE {misses}"


def observed_sql(rule: Any, writer: Predicates, allow_empty: bool = False) -> tuple[str, str]:
    """A query of the value that the rule observes, and the kind of that value."""
    if isinstance(rule, RowCheck) or rule.check == "unique_violations":
        observed = f"SELECT COUNT(*) FROM {_failing(rule, writer, allow_empty)}"
        if getattr(rule, "measure", None) == "ratio":
            count = writer.sql.in_dialect(writer.dialect.double, "float", x=Term(observed, atomic=False)).sql
            observed = f"SELECT COALESCE({count} / NULLIF(COUNT(*), 0), 0) FROM {SCOPE}"
        return observed, "integer"
    if rule.check == "custom_sql":
        return writer.written(rule.sql, query=True).sql, "any"
    if rule.check == "row_count":
        return f"SELECT COUNT(*) FROM {SCOPE}", "integer"
    if rule.check not in _MEASURES:
        raise UntranslatableError(f"there is no translation of {rule.check}")
    template, kind = _MEASURES[rule.check]
    return f"SELECT {writer.sql(template, x=writer.column(rule.column)).sql} FROM {SCOPE}", kind


def _failing(rule: Any, writer: Predicates, allow_empty: bool) -> str:
    """What follows FROM in a query of the failing rows."""
    sql = writer.sql
    if rule.check == "failing_rows":
        return f"({writer.written(rule.sql, query=True).sql}) AS dq_failing"
    if rule.check in ("unique", "unique_violations"):
        key = [writer.column(name) for name in rule.key]
        columns = ", ".join(each.sql for each in key)
        null = sql.all([sql("{x} IS NULL", x=each) for each in key]).nested
        nth = f"ROW_NUMBER() OVER (PARTITION BY {columns} ORDER BY {columns}) AS dq_nth"
        joint = "OR" if getattr(rule, "nulls", None) == "fail" else "AND NOT"
        return f"(SELECT {columns}, {nth} FROM {SCOPE}) AS dq_keys WHERE dq_nth > 1 {joint} {null}"
    if rule.check == "expression" and parse_user_sql(writer.dialect, rule.sql, query=False).aggregates:
        verdict = f"SELECT CASE WHEN {writer.written(rule.sql).nested} THEN 1 ELSE 0 END AS holds"
        filled = f" AND EXISTS (SELECT 1 FROM {SCOPE})" if allow_empty else ""
        return f"({verdict} FROM {SCOPE}) AS dq_verdict WHERE holds = 0{filled}"
    if rule.check == "references":
        raise UntranslatableError(
            "only a reference of one column that lets no row fail has a translation, and only to dbt"
        )
    return f"{SCOPE} WHERE NOT {writer.holds(rule).nested}"


def _are_numbers(values: list[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9.]+|true|false", value) for value in values)


def _as_text(text: str) -> str:
    """What Jinja renders as the text."""
    return re.sub(r"\{(?=[{%#])", '{{ "{" }}', text) if has_jinja(text) else text
