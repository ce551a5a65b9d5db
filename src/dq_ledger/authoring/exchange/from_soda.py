"""Rules from a Soda data contract, of Soda 4."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sqlglot import exp

from dq_ledger.authoring.exchange.contracts import Keys, condition_of, counting, missing, settle_empty, without_jinja
from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, all_of, is_true, quoted
from dq_ledger.errors import RuleError
from dq_ledger.rules.values import as_text
from dq_ledger.rules.yaml_file import read_yaml

_RANGE = {
    "greater_than": "greater_than",
    "greater_than_or_equal": "geq_to",
    "less_than": "less_than",
    "less_than_or_equal": "leq_to",
}
_BOUNDS = {"must_be": "equal_to"} | {f"must_be_{key}": ours for key, ours in _RANGE.items()}
_MISSING = ("missing_values", "missing_format")
_VALIDITY = ("valid_", "invalid_")
_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}
_FUNCTIONS = {"avg": "mean", "sum": "sum", "min": "min", "max": "max"}
_VARIABLE = re.compile(r"\$\{\s*([^}]*?)\s*\}")


def import_soda(path: Path) -> Import:
    """The rules for the contract's checks."""
    contract = read_yaml(path)
    if not isinstance(contract, Mapping) or "dataset" not in contract:
        raise RuleError(f"{path} has no 'dataset', so it is not a Soda 4 contract; SodaCL's check files are not read")
    found = Import(name=str(contract["dataset"]).rpartition("/")[2])
    try:
        for column, kind, given in _checks(contract):
            with found.trying(label := f"{kind}({column.get('name', '')})"):
                scopes = [contract.get("filter"), given.pop("filter", None)]
                if _VARIABLE.search(str([scopes, given, {**column, "checks": None}])):
                    raise UntranslatableError("it has a variable, which only Soda fills in")
                labels = {"description": given.pop("name", None)}
                rules = _schema(contract, given, found, label) if kind == "schema" else _rules(kind, given, column)
                if unknown := given.keys() - {"qualifier", "attributes"}:
                    raise UntranslatableError(f"there is no translation of its {', '.join(sorted(unknown))}")
                for keys in rules:
                    where = all_of(map(without_jinja, filter(None, [*scopes, keys.get("where")])))
                    found.add(keys | labels | {"where": where if where and kind != "schema" else None})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise RuleError(f"{path} is not laid out as a Soda contract is; `soda contract test` says why") from None
    for key in contract.keys() & {"reconciliation"}:
        found.leave_out(key, "write it as a reconcile rule")
    settle_empty(found)
    return found


def _checks(contract: Mapping[str, Any]) -> Iterator[tuple[Mapping[str, Any], str, Keys]]:
    for column in [{"checks": contract.get("checks")}, *(contract.get("columns") or ())]:
        for check in column.get("checks") or ():
            for kind, given in ({check: None} if isinstance(check, str) else check).items():
                yield column, kind, dict(given or {})


def _limits(threshold: Keys, default: Keys | None, scale: int = 1) -> Keys:
    """A threshold as a rule's conditions and severity."""
    levels: dict[str, Keys] = {}
    for part in (threshold, *filter(None, [threshold.pop("additional", None)])):
        level, between = str(part.pop("level", "fail")), part.pop("must_be_between", None) or {}
        if unknown := part.keys() - _BOUNDS.keys():
            raise UntranslatableError(f"no condition means the same as its {', '.join(sorted(unknown))}")
        bounds = {_BOUNDS[key]: part[key] for key in part} | {_RANGE[key]: between[key] for key in between}
        levels[level] = condition_of(bounds or default or {}, scale)
    if "fail" not in levels:
        return {"condition": levels["warn"], "severity": "warn"}
    return {"condition": levels["fail"]} | ({"warn_condition": levels["warn"]} if "warn" in levels else {})


def _rules(kind: str, given: Keys, column: Mapping[str, Any]) -> list[Keys]:
    """Takes each key that it translates out of `given`."""
    if "column_expression" in column:
        raise UntranslatableError("its column is an expression")
    name, threshold = str(column.get("name") or given.pop("column", "")), dict(given.pop("threshold", None) or {})
    percent, seconds = threshold.pop("metric", None) == "percent", _SECONDS[threshold.pop("unit", "hour")]
    # A check's own definition of what is missing, or of what is valid, replaces its column's.
    absent, valid = (
        {key: given.pop(key) for key in list(given) if key.startswith(starts)}
        or {key: column[key] for key in column if key.startswith(starts)}
        for starts in (_MISSING, _VALIDITY)
    )

    def counted(*checks: Keys) -> list[Keys]:
        return counting(checks, _limits(threshold, {"equal_to": 0}), percent=percent)

    match kind:
        case "missing":
            pattern = absent.get("missing_format", {}).get("regex")
            others = [{"column": name, "check": "not_matches", "pattern": pattern}] if pattern else []
            return counted(missing(name, absent.get("missing_values")), *others)
        case "invalid":
            if absent and percent:
                raise UntranslatableError("its percentage is also of the rows that it takes for missing")
            return counted(*(keys | {"column": name, "where": _present(name, absent)} for keys in _valid(valid)))
        case "duplicate" if name:
            filled = f"{quoted(name)} IS NOT NULL" if percent else None
            return counted({"column": name, "check": "unique", "where": _present(name, absent, valid) or filled})
        case "duplicate":
            # Not `unique`, which lets a key that is all NULL repeat.
            key = ", ".join(quoted(str(each)) for each in given.pop("columns"))
            numbered = f"SELECT {key}, ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {key}) AS nth FROM {{table}}"
            sql = f"SELECT * FROM ({numbered}) AS numbered WHERE nth > 1"
            return counted({"name": "duplicates", "check": "failing_rows", "sql": sql, "dimension": "uniqueness"})
        case "failed_rows" if "expression" in given:
            return counted(
                {"name": kind, "check": "expression", "sql": f"NOT ({without_jinja(given.pop('expression'))})"}
            )
        case "failed_rows" if "query" in given and not percent:
            sql = f"SELECT COUNT(*) FROM ({without_jinja(given.pop('query')).rstrip(';')}\n) AS failed_rows"
            return [{"name": kind, "check": "custom_sql", "sql": sql, **_limits(threshold, {"equal_to": 0})}]
        case "row_count":
            return [{"check": kind, **_limits(threshold, {"greater_than": 0})}]
        case "aggregate":
            keys, function = {"column": name, "where": _present(name, absent, valid)}, str(given.pop("function"))
            if of_length := re.fullmatch(r"(min|max|avg)_?length", function.lower()):
                sql = f"SELECT {of_length[1].upper()}(LENGTH({quoted(name)})) FROM {{table}}"
                keys |= {"name": f"{name}_{of_length[1]}_length", "check": "custom_sql", "sql": sql}
            elif function not in _FUNCTIONS:
                raise UntranslatableError(f"there is no translation of its function {function}")
            return [{"check": _FUNCTIONS.get(function), **keys, **_limits(threshold, None)}]
        case "metric":
            sql = given.pop("query", None) or f"SELECT {given.pop('expression')} FROM {{table}}"
            return [{"name": kind, "check": "custom_sql", "sql": without_jinja(sql), **_limits(threshold, None)}]
        case "freshness":
            limits = _limits(threshold, None, seconds)
            if (most := limits.pop("condition")).keys() - {"less_than", "leq_to"}:
                raise UntranslatableError("its threshold is not a maximum age")
            return [{"column": name, "check": kind, "max_age": f"{as_text(min(most.values()))}s", **limits}]
    raise UntranslatableError("no check means the same")


def _present(name: str, absent: Keys, valid: Keys | None = None) -> str | None:
    """The rows whose value Soda does not pass over as missing or, for some checks, as invalid."""
    if "missing_format" in absent or valid:
        raise UntranslatableError("it passes over the values that its column calls missing or invalid")
    listed = [exp.convert(each).sql() for each in absent.get("missing_values") or () if each is not None]
    return f"{quoted(name)} NOT IN ({', '.join(listed)})" if listed else None


def _valid(valid: Keys) -> Iterator[Keys]:
    for key, value in valid.items():
        match key:
            case "valid_values" | "invalid_values":
                check = "accepted_values" if key == "valid_values" else "forbidden_values"
                yield {"check": check, "values": [each for each in value if each is not None]}
            case "valid_format" | "invalid_format":
                yield {"check": "matches" if key == "valid_format" else "not_matches", "pattern": value["regex"]}
            case "valid_length":
                yield {"check": "length", "min": value, "max": value}
            case "valid_reference_data":
                table = ".".join(map(quoted, str(value["dataset"]).split("/")[1:][-2:]))
                yield {"check": "references", "to": table, "to_column": value["column"]}
            case _ if not re.fullmatch(r"valid_m(in|ax)(_length)?", key):
                raise UntranslatableError(f"there is no translation of its {key}")
    for check, ending in (("between", ""), ("length", "_length")):
        if bounds := {end: valid[key] for end in ("min", "max") if (key := f"valid_{end}{ending}") in valid}:
            yield {"check": check, **bounds}


def _schema(contract: Mapping[str, Any], given: Keys, found: Import, label: str) -> list[Keys]:
    columns = [each for each in contract["columns"] if "column_expression" not in each]
    needed = [str(each["name"]) for each in columns if not is_true(each.get("optional"))]
    closed, ordered = (not is_true(given.pop(key, None)) for key in ("allow_extra_columns", "allow_other_column_order"))
    unchecked = {
        "the columns' types": any("data_type" in each for each in columns),
        "their order": ordered,
        "extra columns, since some are optional": closed and len(needed) < len(columns),
    }
    if any(unchecked.values()):
        reason = f"it does not check {', or '.join(what for what, applies in unchecked.items() if applies)}"
        found.differences.append({"name": label, "reason": reason})
    warns = (given.pop("threshold", None) or {}).get("level") == "warn"
    keys = {"check": "schema", "columns": needed, "allow_extra": not closed or len(needed) < len(columns)}
    return [keys | ({"severity": "warn"} if warns else {})]
