"""Rules as a Great Expectations suite."""

import json
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from dq_ledger.authoring.exchange import expectations as gx
from dq_ledger.authoring.exchange.predicates import pattern_of, require_plain_column, widened
from dq_ledger.authoring.exchange.translation import (
    Export,
    UntranslatableError,
    allows_no_fault,
    carried,
    require_exportable,
    rows_rule,
)
from dq_ledger.rules.patterns import Flavor, translate
from dq_ledger.rules.rule import Condition, Limit
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.rules.values import as_text

Expectation = tuple[str, dict[str, Any]]

_AS_ROW_CHECK = {"null_count": "not_null", "null_ratio": "not_null", "unique_violations": "unique"}


def export_gx(ruleset: RuleSet) -> Export:
    """The suite as JSON, for Great Expectations 1."""
    export, expectations = Export(), list[dict[str, Any]]()
    for rule in ruleset.rules:
        with export.of(rule):
            expectations += list(_expectations(rule))
    if filled := rows_rule(ruleset, export.exported):
        expectations += _expectations(filled)
    suite = {"name": ruleset.name, "expectations": expectations, "meta": {"dq": {"left_out": export.left_out}}}
    export.text = json.dumps(suite, indent=2, ensure_ascii=False, default=_plain) + "\n"
    return export


def _plain(value: Decimal | date) -> object:
    return float(value) if isinstance(value, Decimal) else as_text(value)


def _expectations(rule: Any) -> Iterator[dict[str, Any]]:
    require_exportable(rule)
    if rule.where:
        raise UntranslatableError("its where is SQL, which Great Expectations' row conditions do not take")
    for name in filter(None, (rule.column, getattr(rule, "other", None), *getattr(rule, "key", ()))):
        require_plain_column(name)
    for condition, severity in ((rule.bound, rule.severity), (rule.warn_condition, "warn")):
        for kind, arguments in _of(rule, condition) if condition else ():
            level = "critical" if severity == "error" else "warning"
            yield {"type": kind, "kwargs": arguments, "severity": level, "meta": {"dq": carried(rule)}}


def _of(rule: Any, condition: Condition) -> Iterator[Expectation]:
    column = {"column": rule.column} if rule.column else {}
    limits, check = widened(condition), _AS_ROW_CHECK.get(rule.check, rule.check)
    if check in gx.OF_MEASURES:
        if check == "quantile" and rule.q != Decimal("0.5"):
            raise UntranslatableError("Great Expectations interpolates only the median, and no other quantile")
        yield gx.OF_MEASURES[check], column | _range(limits, whole=check.endswith("count"))
    elif check == "not_null" and not allows_no_fault(rule):
        if getattr(rule, "measure", rule.check) not in ("ratio", "null_ratio") or [s for s, _ in limits] != ["<="]:
            raise UntranslatableError("mostly is an upper bound on a ratio, and this condition is not")
        yield gx.OF_VALUES[check], column | {"mostly": max(1 - Decimal(str(limits[0][1])), Decimal())}
    else:
        found = list(_of_faults(rule, check, column))
        if not allows_no_fault(rule):
            raise UntranslatableError("it lets some rows fail, and mostly counts those otherwise")
        yield from found
        if check == "not_blank" or getattr(rule, "nulls", None) == "fail" or _forbids_null(rule):
            if not column:
                raise UntranslatableError("no expectation fails just the keys that are all NULL")
            names = filter(None, (rule.column, getattr(rule, "other", None)))
            yield from ((gx.OF_VALUES["not_null"], {"column": name}) for name in names)


def _forbids_null(rule: Any) -> bool:
    return bool(rule.check == "forbidden_values" and None in rule.values)


def _of_faults(rule: Any, check: str, column: dict[str, Any]) -> Iterator[Expectation]:
    match check:
        case "unique" if len(rule.key) > 1:
            yield gx.COMPOUND_KEY, {"column_list": rule.key, "ignore_row_if": "all_values_are_missing"}
        case "unique":
            yield gx.OF_VALUES[check], {"column": rule.key[0]}
        case "not_null":
            yield gx.OF_VALUES[check], column
        case "accepted_values" | "forbidden_values" | "required_values":
            if check == "required_values" and None in rule.values:
                raise UntranslatableError("NULL is none of a column's distinct values")
            values = [value for value in rule.values if value is not None]
            # A list that has any text is for a column of text.
            values = list(map(as_text, values)) if any(isinstance(value, str) for value in values) else values
            yield gx.OF_VALUES.get(check, gx.REQUIRED), column | {"value_set": values}
        case "between" | "length":
            yield gx.OF_VALUES[check], column | _range(rule.limits)
        case "matches" | "format" | "not_matches" | "not_blank":
            kind = gx.OF_VALUES["not_matches" if check.startswith("not") else "matches"]
            yield kind, column | {"regex": translate(pattern_of(rule), Flavor())}
        case "compare" if rule.op not in ("!=", "<>"):
            first, second = (rule.other, rule.column) if "<" in rule.op else (rule.column, rule.other)
            pair = {"column_A": first, "column_B": second, "ignore_row_if": "either_value_is_missing"}
            yield (gx.EQUAL, pair) if rule.op[0] == "=" else (gx.GREATER, pair | {"or_equal": "=" in rule.op})
        case "schema" if not any(rule.columns.values()):
            yield gx.COLUMNS, {"column_set": list(rule.columns), "exact_match": not rule.allow_extra}
        case "schema":
            raise UntranslatableError("its names of types differ from one data source to the next")
        case _:
            raise UntranslatableError(f"no expectation means what this {check} does on every data source")


def _range(limits: list[Limit], *, whole: bool = False) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for sign, bound in limits:
        side = "min" if ">" in sign else "max"
        if f"{side}_value" in arguments:
            raise UntranslatableError("it has two bounds on one side; keep the tighter")
        if whole:
            below, exact = int(Decimal(str(bound)).__floor__()), Decimal(str(bound)) % 1 == 0
            bound = {">": below + 1, ">=": below + (not exact), "<": below - exact, "<=": below}[sign]
        arguments |= {f"{side}_value": bound} | ({} if whole or "=" in sign else {f"strict_{side}": True})
    return arguments
