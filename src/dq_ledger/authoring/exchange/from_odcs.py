"""Rules from a contract in the Open Data Contract Standard, version 3."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from dq_ledger.authoring.exchange.contracts import Keys, condition_of, counting, missing, settle_empty, without_jinja
from dq_ledger.authoring.exchange.project import ImportedAsset, ProjectImport
from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, quoted
from dq_ledger.errors import DQError, RuleError, install_extra
from dq_ledger.rules.values import json_safe
from dq_ledger.rules.yaml_file import read_yaml

if TYPE_CHECKING:
    from open_data_contract_standard.model import OpenDataContractStandard

ENGINE = "dq-ledger"
"""The `engine` of a custom check that holds a rule of ours."""
OPERATORS = {
    "mustBe": "equal_to",
    "mustBeGreaterThan": "greater_than",
    "mustBeGreaterOrEqualTo": "geq_to",
    "mustBeLessThan": "less_than",
    "mustBeLessOrEqualTo": "leq_to",
}
_TYPES = {"string": "text", **{name: name for name in ("integer", "number", "boolean", "date", "timestamp")}}
_RANGE = {"minimum": "min", "maximum": "max", "exclusiveMinimum": "above", "exclusiveMaximum": "below"}
_LENGTH = {"minLength": "min", "maxLength": "max"}
_FORMATS = {"email": "email", "uuid": "uuid", "ipv4": "ipv4"}
_DIMENSIONS = {"conformity": "validity", "timeliness": "freshness"}
_DIMENSIONS |= {name: name for name in ("completeness", "uniqueness", "consistency")}
_UNITS = {name: unit[0] for unit in ("day", "hour", "minute", "second") for name in (unit[0], unit, f"{unit}s")}
_PLACEHOLDER = re.compile(r"""(["`']?)\$?\{(object|model|table|property|field|column)\}\1""")


def contract_of(document: Mapping[str, Any]) -> "OpenDataContractStandard":
    """The standard's own model of a document."""
    try:
        from open_data_contract_standard.model import OpenDataContractStandard
    except ImportError:
        raise DQError(f"data contracts need a package that is missing: {install_extra('odcs')}") from None
    return OpenDataContractStandard.model_validate(json_safe(document))


def import_odcs(path: Path) -> ProjectImport:
    """An asset for each object of the contract's schema."""
    document, found = read_yaml(path), ProjectImport()
    if not isinstance(document, Mapping) or not document.get("schema"):
        raise RuleError(f"{path} has no 'schema', so it has no tables; give a contract of ODCS version 3")
    try:
        contract = contract_of(document).model_dump(by_alias=True, exclude_none=True)
        for place in _unknown_keys(document["schema"], contract["schema"], "schema"):
            found.leave_out(place, "the standard has no such key")
        objects = {each["name"]: each for each in contract["schema"]}
        for name, table in objects.items():
            found.assets[name] = ImportedAsset(table.get("physicalName", name), _import_table(table, objects))
        for promise in contract.get("slaProperties", ()):
            with found.trying(f"slaProperties({promise.get('property')})"):
                _add_promise(promise, contract.get("slaDefaultElement"), objects, found)
    except ValidationError as error:
        first = error.errors()[0]
        raise RuleError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}; correct the contract") from None
    except (AttributeError, KeyError, TypeError):
        raise RuleError(f"{path} is not laid out as the standard says; `datacontract lint` says why") from None
    for asset in found.assets.values():
        settle_empty(asset.found)
    return found


def _unknown_keys(given: Any, read: Any, place: str) -> Iterator[str]:
    """The keys that the standard's model passed over, as it does a misspelt one."""
    if isinstance(given, list) and isinstance(read, list):
        for index, (each, kept) in enumerate(zip(given, read, strict=True)):
            yield from _unknown_keys(each, kept, f"{place}[{index}]")
    elif isinstance(given, Mapping) and isinstance(read, Mapping):
        for key in (key for key in given if given[key] is not None):
            yield from _unknown_keys(given[key], read[key], f"{place}.{key}") if key in read else [f"{place}.{key}"]


def _column(part: Keys) -> str:
    return str(part.get("physicalName") or part["name"])


def _properties(part: Keys, start: str = "") -> Iterator[tuple[str, Keys]]:
    """Each property, with its column or its path into one."""
    for each in part.get("properties", ()):
        if each.get("semanticType", "column") == "column":
            yield start + _column(each), each
            yield from _properties(each, f"{start}{_column(each)}.")


def _import_table(table: Keys, objects: Mapping[str, Keys]) -> Import:
    found, properties = Import(name=table["name"]), dict(_properties(table))
    own = {_column(each): each for each in table.get("properties", ()) if _column(each) in properties}
    if own:
        found.add({"check": "schema", "columns": {name: _TYPES.get(own[name].get("logicalType")) for name in own}})
    key = sorted(
        (name for name in own if own[name].get("primaryKey")), key=lambda n: own[n].get("primaryKeyPosition", 0)
    )
    if key[1:]:
        found.add({"check": "unique", "columns": key})
    for column, part in [(None, table), *properties.items()]:
        if column:
            _add_limits(column, part | ({"unique": True} if key == [column] else {}), found)
        for link in part.get("relationships", ()):
            with found.trying(f"relationship({column or link.get('from')})"):
                found.add(_reference(link, column, objects))
        for quality in part.get("quality", ()):
            kind = quality.get("metric") or quality.get("rule") or quality.get("type")
            with found.trying(label := f"{quality.get('name') or kind}({column or ''})"):
                _add_quality(quality, column, table, found)
                if "mustBeBetween" in quality:
                    reason = "its bounds pass, as in the Data Contract CLI, though the standard's text excludes them"
                    found.differences.append({"name": label, "reason": reason})
    return found


def _add_limits(column: str, part: Keys, found: Import) -> None:
    """The rules for what a property says of its values."""
    options = dict(part.get("logicalTypeOptions", {}))
    # Before version 3.1, `exclusiveMinimum: true` made `minimum` exclusive.
    for end in ("Minimum", "Maximum"):
        if isinstance(options.get(f"exclusive{end}"), bool) and options.pop(f"exclusive{end}"):
            options[f"exclusive{end}"] = options.pop(end.lower(), None)
    # A field of an object that is absent is not missing.
    parent = column.rpartition(".")[0] if column != _column(part) else None
    checks: list[Keys] = []
    if part.get("required") or part.get("primaryKey"):
        checks.append({"check": "not_null", "where": parent and f"{parent} IS NOT NULL"})
    checks += [{"check": "unique"}] if part.get("unique") else []
    checks += [{"check": "accepted_values", "values": [e.get("value") for e in part["enum"]]}] if "enum" in part else []
    for check, names in (("between", _RANGE), ("length", _LENGTH)):
        if bounds := {ours: options.pop(key) for key, ours in names.items() if key in options}:
            checks.append({"check": check, **bounds})
    checks += [{"check": "matches", "pattern": options.pop("pattern")}] if "pattern" in options else []
    checks += [{"check": "format", "format": options.pop("format")}] if options.get("format") in _FORMATS else []
    for keys in checks:
        with found.trying(f"{keys['check']}({column})"):
            found.add(keys | {"column": column})
    for key in [*options, *(key for key in ("items", "map") if key in part)]:
        found.leave_out(f"{key}({column})", "no check means the same")


def _element(reference: str, objects: Mapping[str, Keys]) -> tuple[Keys, str]:
    """The object and column that `orders.id`, or `schema/ID/properties/ID`, names."""
    by_id = re.fullmatch(r"/?schema/([^/]+)/properties/([^/]+)", reference)
    key, (owner, name) = ("id", by_id.groups()) if by_id else ("name", reference.partition(".")[::2])
    for table in (each for each in objects.values() if each.get(key) == owner):
        for part in (each for each in table.get("properties", ()) if each.get(key) == name):
            return table, _column(part)
    if by_id or not re.fullmatch(r"[\w-]+\.[\w-]+", reference):
        raise UntranslatableError(f"{reference!r} is not a column of this contract")
    return objects.get(owner, {"name": owner}), name


def _reference(link: Keys, column: str | None, objects: Mapping[str, Keys]) -> Keys:
    def elements(key: str) -> list[tuple[Keys, str]]:
        return [_element(each, objects) for each in ([link[key]] if isinstance(link[key], str) else link[key])]

    theirs, ours = elements("to"), [column] if column else [name for _, name in elements("from")]
    keys = {"check": "references", "to": _column(theirs[0][0])}
    if len(ours) == len(theirs) == 1:
        return keys | {"column": ours[0], "to_column": theirs[0][1]}
    return keys | {"columns": ours, "to_columns": [name for _, name in theirs]}


def _add_quality(quality: Keys, column: str | None, table: Keys, found: Import) -> None:
    if quality.get("engine") == ENGINE and isinstance(quality.get("implementation"), Mapping):
        found.add(quality["implementation"])
        return
    if quality.get("type") in ("text", "custom"):
        raise UntranslatableError("it is prose" if quality["type"] == "text" else "it is for another engine")
    if negated := quality.keys() & {"mustNotBe", "mustNotBeBetween"}:
        raise UntranslatableError(f"no condition means the same as its {min(negated)}")
    bounds = {ours: quality[key] for key, ours in OPERATORS.items() if key in quality}
    bounds |= dict(zip(("geq_to", "leq_to"), quality.get("mustBeBetween", ()), strict=False))
    labels = {"name": quality.get("id") or quality.get("name"), "description": quality.get("description")}
    labels |= {"dimension": _DIMENSIONS.get(quality.get("dimension", ""))}
    labels |= {"severity": "warn"} if str(quality.get("severity")).lower() in ("info", "warn", "warning") else {}
    limits = {key: value for key, value in labels.items() if value} | {"condition": condition_of(bounds)}
    metric, arguments = quality.get("metric") or quality.get("rule"), dict(quality.get("arguments", {}))
    if "query" in quality:
        names = dict.fromkeys(("property", "field", "column"), quoted(column or ""))
        sql = _PLACEHOLDER.sub(lambda hole: names.get(hole[2], "{table}"), without_jinja(quality["query"]))
        if re.search(r"\$?\{(schema|dataset|project|catalog|database)\}", sql):
            raise UntranslatableError("its query has a placeholder that only a server's settings can fill in")
        rules = [{"check": "custom_sql", "column": column, "sql": sql, **limits}]
    elif metric == "rowCount":
        rules = [{"check": "row_count", **limits}]
    else:
        percent = str(quality.get("unit")).lower() in ("percent", "%")
        rules = counting(_row_checks(metric, arguments, column, table), limits, percent=percent)
    if arguments:
        raise UntranslatableError(f"there is no translation of its {', '.join(arguments)}")
    for keys in rules:
        found.add(keys, {each.get("property"): each.get("value") for each in quality.get("customProperties", ())})


def _row_checks(metric: str | None, arguments: Keys, column: str | None, table: Keys) -> list[Keys]:
    """Takes each argument that it translates out of `arguments`."""
    if metric in ("duplicateValues", "duplicateCount"):
        names = {each["name"]: _column(each) for each in table.get("properties", ())}
        key = [names.get(each, each) for each in arguments.pop("properties", ())]
        return [{"check": "unique"} | ({"columns": key} if key else {"column": column})]
    if column and metric in ("nullValues", "missingValues"):
        return [missing(column, arguments.pop("missingValues", None))]
    if column and metric == "invalidValues":
        ways = (("validValues", "accepted_values", "values"), ("pattern", "matches", "pattern"))
        return [{"column": column, "check": ours, to: arguments.pop(key)} for key, ours, to in ways if key in arguments]
    raise UntranslatableError("no check means the same")


def _add_promise(promise: Keys, default: str | None, objects: Mapping[str, Keys], found: ProjectImport) -> None:
    if promise.get("property") not in ("freshness", "latency", "ly"):
        raise UntranslatableError("no check means the same")
    table, column = _element(str(promise.get("element") or default), objects)
    unit = _UNITS.get(str(promise.get("unit", "d")).lower())
    if unit is None or table["name"] not in found.assets:
        raise UntranslatableError("it is not the age of one of the contract's columns, in days, hours or minutes")
    keys = {"column": column, "check": "freshness", "max_age": f"{promise.get('value')}{unit}"}
    found.assets[table["name"]].found.add(keys)
