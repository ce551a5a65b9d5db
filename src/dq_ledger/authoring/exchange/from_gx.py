"""Rules from a Great Expectations suite, of version 1 or older."""

from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from dq_ledger.authoring.exchange import expectations as gx
from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, has_jinja, is_true, quoted
from dq_ledger.errors import RuleError
from dq_ledger.rules.values import as_number
from dq_ledger.rules.yaml_file import read_yaml

_CHECKS = {kind: check for check, kind in (gx.OF_VALUES | gx.OF_MEASURES).items()}
# These change how a result is shown, and not what it is.
_IDLE = ("result_format", "catch_exceptions", "include_config", "batch_id", "condition_parser", "description")


def import_gx(path: Path) -> Import:
    """The rules for the suite's expectations."""
    suite = read_yaml(path)
    if not isinstance(suite, Mapping) or not isinstance(suite.get("expectations"), list):
        raise RuleError(f"{path} has no list of 'expectations'; give a suite's JSON file, from gx/expectations/")
    found = Import(name=str(suite.get("name") or suite.get("expectation_suite_name") or path.stem))
    for number, entry in enumerate(suite["expectations"], 1):
        if not isinstance(entry, Mapping) or not isinstance(arguments := entry.get("kwargs", {}), Mapping):
            raise RuleError(f"{path}: expectation {number} is not as Great Expectations writes one")
        kind = str(entry.get("type") or entry.get("expectation_type"))
        with found.trying(f"{kind}({arguments.get('column', '')})"):
            severity = "error" if str(entry.get("severity") or "critical").lower() == "critical" else "warn"
            keys = {"severity": severity, "description": entry.get("description")}
            found.add(keys | _rule_keys(kind, arguments), entry.get("meta"))
    return found


def _rule_keys(kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The rule that means what the expectation does."""
    arguments = {key: value for key, value in given.items() if value is not None and key not in _IDLE}
    if any(isinstance(value, Mapping) and "$PARAMETER" in value for value in arguments.values()):
        raise UntranslatableError("it takes a parameter at run time")
    mostly = as_number(arguments.pop("mostly", 1))
    try:
        keys = _keys(kind.lower(), arguments)
        keys = {"column": arguments.pop("column", None)} | keys
    except KeyError as error:
        raise UntranslatableError(f"it lacks the argument {error}") from None
    if arguments:
        raise UntranslatableError(f"there is no translation of its {', '.join(arguments)}")
    return keys if mostly == 1 else keys | _mostly(keys, mostly)


def _mostly(keys: Mapping[str, Any], mostly: int | Decimal | None) -> dict[str, Any]:
    if mostly is None or keys["check"] not in gx.OF_VALUES or keys["check"] == "unique":
        raise UntranslatableError("its mostly counts failing rows in a way that no rule does")
    share = {"measure": "ratio", "condition": {"leq_to": 1 - mostly}}
    if keys["check"] == "not_null":
        return share
    # The share is of the values that are there.
    if has_jinja(column := quoted(str(keys["column"]))):
        raise UntranslatableError("Airflow would take its column's name for a template")
    return share | {"where": f"{column} IS NOT NULL"}


def _keys(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Takes each argument that it translates out of `arguments`."""
    take, check = arguments.pop, _CHECKS.get(kind)
    if check in gx.OF_MEASURES:
        bounds = _bounds(arguments, "geq_to", "greater_than", "leq_to", "less_than")
        return {"check": check, "condition": bounds} | ({"q": "0.5"} if check == "quantile" else {})
    match check or kind:
        case "not_null" | "unique":
            return {"check": check}
        case "accepted_values" | "forbidden_values" | gx.REQUIRED:
            return {"check": check or "required_values", "values": _without_null(take("value_set"))}
        case "between" | "length":
            return {"check": check, **_bounds(arguments, "min", "above", "max", "below")}
        case "matches" | "not_matches":
            return {"check": check, "pattern": take("regex")}
        case "expect_column_value_lengths_to_equal":
            return {"check": "length", **dict.fromkeys(("min", "max"), take("value"))}
        case "expect_table_row_count_to_equal":
            return {"check": "row_count", "condition": {"equal_to": take("value")}}
        case "expect_column_distinct_values_to_be_in_set":
            return {"check": "accepted_values", "values": take("value_set")}
        case "expect_column_values_to_be_json_parseable":
            return {"check": "format", "format": "json"}
        case gx.COMPOUND_KEY:
            _take_only(arguments, "ignore_row_if", "all_values_are_missing")
            return {"check": "unique", "columns": take("column_list")}
        case gx.GREATER | gx.EQUAL:
            sign = "=" if kind == gx.EQUAL else ">=" if is_true(take("or_equal", None)) else ">"
            if take("ignore_row_if", None) != "either_value_is_missing":
                raise UntranslatableError("its verdict on a row with one NULL depends on the data source")
            return {"check": "compare", "column": take("column_A"), "op": sign, "other": take("column_B")}
        case "expect_column_to_exist":
            return {"name": f"{arguments['column']}_exists", "check": "schema", "columns": [take("column")]}
        case gx.COLUMNS:
            return {
                "check": "schema",
                "columns": take("column_set"),
                "allow_extra": not is_true(take("exact_match", 1)),
            }
        case "unexpected_rows_expectation":
            if has_jinja(query := str(take("unexpected_rows_query"))):
                raise UntranslatableError("Airflow would take its query for a template")
            return {"check": "failing_rows", "sql": query.replace("{batch}", "{table}")}
    raise UntranslatableError("no check means the same")


def _without_null(values: Any) -> Any:
    return [value for value in values if value is not None] if isinstance(values, list) else values


def _take_only(arguments: dict[str, Any], key: str, value: str) -> None:
    if arguments.get(key) == value:
        del arguments[key]


def _bounds(arguments: dict[str, Any], least: str, above: str, greatest: str, below: str) -> dict[str, Any]:
    lower = above if is_true(arguments.pop("strict_min", None)) else least
    upper = below if is_true(arguments.pop("strict_max", None)) else greatest
    bounds = {lower: arguments.pop("min_value", None), upper: arguments.pop("max_value", None)}
    return {key: bound for key, bound in bounds.items() if bound is not None}
