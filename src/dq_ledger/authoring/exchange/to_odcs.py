"""Rules as a contract in the Open Data Contract Standard.

A rule is one of the standard's metrics where that means the same, else SQL, and else a custom check that only we run.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from dq_ledger.authoring.exchange.contracts import Keys
from dq_ledger.authoring.exchange.from_odcs import ENGINE, OPERATORS, contract_of
from dq_ledger.authoring.exchange.predicates import SCOPE, Predicates, dialect_of, widened
from dq_ledger.authoring.exchange.to_dbt import observed_sql
from dq_ledger.authoring.exchange.translation import (
    Export,
    UntranslatableError,
    allows_no_fault,
    carried,
    require_exportable,
    rows_rule,
)
from dq_ledger.authoring.rule_file import comment_text
from dq_ledger.rules.rule import Condition
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import json_safe

_SIGNS = dict(zip(("=", ">", ">=", "<", "<="), OPERATORS, strict=True))
_DIMENSIONS = {"validity": "conformity", "freshness": "timeliness", "volume": "completeness"}


def export_odcs(ruleset: RuleSet, table: str | None = None, dialect: str = "duckdb") -> Export:
    """A contract for the table, by default the ruleset's name."""
    export, writer = Export(), Predicates(dialect_of(dialect))
    quality: dict[str | None, list[Keys]] = {}

    def add(rule: Any) -> None:
        require_exportable(rule)
        try:
            entries = list(_entries(rule, writer))
        except UntranslatableError as reason:
            entries = [(None, {"type": "custom", "engine": ENGINE, "implementation": rule.to_dict()})]
            export.differences.append({"name": rule.name, "reason": f"only {ENGINE} can run it: {reason}"})
        for column, entry in entries:
            quality.setdefault(column, []).append({"name": rule.name, "description": rule.description} | entry)

    for rule in ruleset.rules:
        with export.of(rule):
            add(rule)
    if filled := rows_rule(ruleset, export.exported):
        add(filled)
    schema = {"name": ruleset.name, "physicalName": table, "logicalType": "object", "quality": quality.pop(None, None)}
    schema["properties"] = [{"name": name, "quality": entries} for name, entries in quality.items()] or None
    header = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": ruleset.name, "version": "1.0.0", "status": "draft"}
    heading = comment_text(f"A data contract from the ruleset {ruleset.name}.\n{export.listing(in_full=True)}")
    export.text = heading + contract_of(header | {"schema": [schema]}).to_yaml()
    return export


def _entries(rule: Any, writer: Predicates) -> Iterator[tuple[str | None, Keys]]:
    """A check for each bound of the rule, since a check has just one; and the column that it is under."""
    column, measure = _metric(rule) or (None, {"type": "sql", "query": _query(rule, writer)})
    scale = 100 if measure.get("unit") == "percent" else 1
    for condition, severity in ((rule.bound, rule.severity), (rule.warn_condition, "warn")):
        for sign, bound in _limits(condition) if condition else ():
            number = json_safe(bound * scale)
            if isinstance(number, str):
                raise UntranslatableError("the standard cannot hold its bound exactly")
            keys = {_SIGNS[sign]: number, "severity": "warning" if severity == "warn" else "error"}
            keys |= {"dimension": _DIMENSIONS.get(rule.dimension, rule.dimension)}
            yield column, measure | keys | {"customProperties": [{"property": "dq", "value": carried(rule)}]}


def _limits(condition: Condition) -> list[tuple[str, int | Decimal]]:
    limits = widened(condition) if condition.tolerance else condition.limits
    numbers = [(sign, bound) for sign, bound in limits if isinstance(bound, int | Decimal)]
    if len(numbers) < len(limits):
        raise UntranslatableError("the standard's bounds are numbers")
    return numbers


def _metric(rule: Any) -> tuple[str | None, Keys] | None:
    """The metric of the standard that observes what the rule does."""
    if rule.where or getattr(rule, "nulls", "pass") == "fail" or any(mark in (rule.column or "") for mark in ".["):
        return None
    share = {"unit": "percent"} if rule.check == "null_ratio" or getattr(rule, "measure", None) == "ratio" else {}
    match rule.check:
        case "row_count":
            return None, {"metric": "rowCount"}
        case "not_null" | "null_count" | "null_ratio":
            return rule.column, {"metric": "nullValues", **share}
        case "accepted_values":
            return rule.column, {"metric": "invalidValues", "arguments": {"validValues": list(rule.values)}, **share}
        case "matches":
            return rule.column, {"metric": "invalidValues", "arguments": {"pattern": rule.pattern}, **share}
        # Tools disagree on how to count duplicates, but not on whether there are any.
        case "unique" | "unique_violations" if allows_no_fault(rule):
            key = {} if rule.column else {"arguments": {"properties": list(rule.key)}}
            return rule.column, {"metric": "duplicateValues", **key}
    return None


def _query(rule: Any, writer: Predicates) -> str:
    where = f" WHERE {writer.written(rule.where).sql}" if rule.where else ""
    return f"WITH {SCOPE} AS (SELECT * FROM {{object}}{where}) SELECT ({observed_sql(rule, writer)[0]}) AS observed"
