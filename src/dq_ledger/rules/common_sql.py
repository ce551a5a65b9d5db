"""Rules from the arguments of Airflow's SQLColumnCheckOperator and SQLTableCheckOperator."""

from collections.abc import Iterator, Mapping
from typing import Any

from dq_ledger.base.names import nearest_or_all
from dq_ledger.errors import RuleError

_COLUMN_CHECKS = {
    "null_check": "null_count",
    "distinct_check": "distinct_count",
    "unique_check": "unique_violations",
    "min": "min",
    "max": "max",
}
_SHAPES = {
    "column_mapping": "{'id': {'null_check': {'equal_to': 0}}}",
    "checks": "{'has_rows': {'check_statement': 'COUNT(*) > 0'}}",
}
# Airflow's operators write these into the dict that they were given.
_LEFT_BY_A_RUN = ("result", "success")


def ruleset_keys(
    name: str,
    column_mapping: object = None,
    checks: object = None,
    partition_clause: str | None = None,
    accept_none: bool = False,
) -> dict[str, Any]:
    """The keys of the ruleset that checks what these arguments do."""
    rules = [*_column_rules(column_mapping), *_table_rules(checks)]
    if partition_clause and rules:
        for rule in rules:
            rule["where"] = f"({partition_clause}) AND ({rule['where']})" if rule["where"] else partition_clause
        if not accept_none:
            # A rule's own `where` may match nothing, but an empty partition is not good data.
            filled = {"check": "row_count", "where": partition_clause, "condition": {"geq_to": 1}}
            rules.append({"name": "partition_has_rows", **filled})
    return {"name": name, "allow_empty": accept_none, "rules": rules}


def _column_rules(column_mapping: object) -> Iterator[dict[str, Any]]:
    for column, checks in _entries(column_mapping, "column_mapping"):
        for check, bounds in _entries(checks, "column_mapping"):
            if check not in _COLUMN_CHECKS:
                hint = nearest_or_all(check, _COLUMN_CHECKS, "checks")
                raise RuleError(f"column_mapping: {column!r} has the unknown check {check!r}; {hint}")
            where = bounds.pop("partition_clause", None) or None
            rule = {"name": f"{column}_{check}", "column": column, "check": _COLUMN_CHECKS[check]}
            yield rule | {"where": where, "condition": bounds}


def _table_rules(checks: object) -> Iterator[dict[str, Any]]:
    for name, keys in _entries(checks, "checks"):
        if "check_statement" not in keys or keys.keys() - {"check_statement", "partition_clause"}:
            raise RuleError(f"checks: {name!r} takes check_statement, and may take partition_clause; it has {[*keys]}")
        rule = {"name": name, "check": "expression", "sql": keys["check_statement"], "nulls": "fail"}
        yield rule | {"where": keys.get("partition_clause") or None}


def _entries(given: object, argument: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if given is None:
        return
    if not isinstance(given, Mapping) or not all(isinstance(keys, Mapping) for keys in given.values()):
        raise RuleError(f"{argument} is written like {_SHAPES[argument]}; this is not: {given!r:.80}")
    for name, keys in given.items():
        yield name, {key: value for key, value in keys.items() if key not in _LEFT_BY_A_RUN}
