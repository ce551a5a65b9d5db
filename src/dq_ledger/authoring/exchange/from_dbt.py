"""Rules from dbt's tests: those of one properties file, such as schema.yml, or of a whole project. No Jinja is run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from dq_ledger.authoring.exchange import dbt_expectations, dbt_utils
from dq_ledger.authoring.exchange.dbt_test import (
    RELATION,
    SETTINGS,
    Meaning,
    Test,
    Warehouse,
    own_query,
    relation_name,
    rendered,
    translate,
)
from dq_ledger.authoring.exchange.predicates import dialect_of
from dq_ledger.authoring.exchange.project import ImportedAsset, ProjectImport
from dq_ledger.authoring.exchange.to_dbt import MACRO_NAME
from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, choose, is_true, quoted
from dq_ledger.engine.sql.dialects import dialect_named
from dq_ledger.errors import RuleError
from dq_ledger.producers.dbt_artifacts import Relation, load_manifest, relations_of
from dq_ledger.rules.yaml_file import read_yaml

_TESTS = dbt_utils.TESTS | dbt_expectations.TESTS
_IDLE_JINJA = re.compile(r"\{#.*?#\}|\{\{-?\s*config\(.*?\)\s*-?\}\}", re.DOTALL)
_MACRO = re.compile(r"\s*\{%-?\s*(?:test|macro)\s.*?%\}(.*)\{%-?\s*end(?:test|macro)\s*-?%\}\s*", re.DOTALL)
_NOT_READ = {
    "constraints": "it is a constraint that the database enforces, not a test",
    "freshness": "record `dbt source freshness` with `dq record dbt`, or write a freshness rule",
    "versions": "each version's own tests are read only from a manifest; run `dbt parse`, and import the project",
}


@dataclass
class _Model:
    """A model, seed, snapshot or source, as the project's files describe it."""

    table: str
    entry: Mapping[str, Any] = field(default_factory=dict)
    upstream: list[str] = field(default_factory=list)
    unit_tests: list[str] = field(default_factory=list)


def import_dbt(path: Path, model: str | None = None, dialect: str | None = None) -> Import:
    """The rules for the tests of one model, seed, snapshot or source table of a properties file."""
    with _laid_out(path):
        models = dict(_models_in(path))
        tested = {name: each for name, each in models.items() if any(_tests(each.entry))}
        name = choose(models if model in models else tested, model, "model", path)
        return _import_model(name, models, dialect)


def import_dbt_project(
    project: str | os.PathLike[str],
    to: str | os.PathLike[str] | None = None,
    *,
    asset_name: str = "{name}",
    dialect: str | None = None,
    replace: bool = False,
) -> ProjectImport:
    """Make an asset of each model, seed, snapshot and source of a dbt project, with its table, upstream and rules.

    Args:
        project: The project's folder, its target folder, or its manifest.json. A project that dbt has not parsed
            is read from its files, which do not give the models' schemas.
        to: The folder in which to write dq.yaml and rules/. By default nothing is written.
        asset_name: Each asset's name, as for `record_dbt`. Any but the default needs the manifest.
        dialect: The warehouse's SQL. By default the one that the manifest names.
        replace: Whether files that exist, and differ, may be written over.

    >>> import_dbt_project("target", "quality").assets["orders"].upstream
    ['raw_orders']
    """
    path = Path(project)
    unparsed = (path / "dbt_project.yml").exists() and not (path / "target" / "manifest.json").exists()
    if unparsed and asset_name != "{name}":
        raise RuleError(f"{path} has no target/manifest.json to name assets by; run `dbt parse` there first")
    with _laid_out(path):
        found = _from_files(path, dialect) if unparsed else _from_manifest(load_manifest(path), asset_name, dialect)
        if not unparsed and (path / "dbt_project.yml").exists():
            parsed = (path / "target" / "manifest.json").stat().st_mtime
            files = [path / "dbt_project.yml", *_files(path, "model", "seed", "snapshot", "test", ending="*.[sy]*l")]
            if edited := [file for file in files if file.stat().st_mtime > parsed]:
                found.leave_out(
                    f"the changes to {edited[0].name}", "the manifest is out of date; run `dbt parse`, and import again"
                )
    if not found.assets:
        raise RuleError(f"{path} has no model, seed, snapshot or source; is it the right project?")
    if to is not None:
        found.write(Path(to), "Imported from dbt.", replace=replace)
    return found


@contextmanager
def _laid_out(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, StopIteration, yaml.YAMLError):
        raise RuleError(f"{path} is not laid out as dbt's files are; `dbt parse` says what is wrong") from None


def _add(
    found: Import, kind: str, given: Mapping[str, Any], warehouse: Warehouse, read: Callable[[Test], Meaning] | None
) -> None:
    label = f"{kind}({given.get('column_name') or given.get('field') or ''})"
    with found.trying(label):
        if read is None:
            raise UntranslatableError("no check means the same")
        rules, differs = translate(kind, given, read, warehouse)
        for keys in rules:
            found.add(keys, given.get("meta"))
        if differs:
            found.differences.append({"name": label, "reason": differs})


def _document(path: Path) -> Any:
    """The file as dbt reads it, to which `NO` is false and `010` is 8. Our own reader first holds it to the limits."""
    read_yaml(path)
    try:
        return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except ValueError as error:
        raise RuleError(f"{path} has a date that is not in the calendar ({error}); correct it, or quote it") from None


def _models_in(path: Path) -> Iterator[tuple[str, _Model]]:
    document = _document(path)
    for entry in (entry for kind in ("models", "seeds", "snapshots") for entry in document.get(kind) or ()):
        name, config = str(entry["name"]), entry.get("config") or {}
        unit_tests = [each["name"] for each in document.get("unit_tests") or () if each.get("model") == name]
        yield name, _Model(_literal(config.get("alias"), name), entry, unit_tests=unit_tests)
    for source in document.get("sources") or ():
        inherited = {"freshness": source.get("freshness") or (source.get("config") or {}).get("freshness")}
        for entry in source.get("tables") or ():
            table = (
                f"{_literal(source.get('schema'), source['name'])}.{_literal(entry.get('identifier'), entry['name'])}"
            )
            yield f"{source['name']}.{entry['name']}", _Model(table, inherited | entry)


def _literal(value: object, default: object) -> str:
    return str(default if value is None or "{" in str(value) else value)


def _import_model(name: str, models: Mapping[str, _Model], dialect: str | None) -> Import:
    model, found = models[name], Import(name=name, allow_empty=True)
    sqlglot = dialect_of(dialect).sqlglot if dialect else None
    warehouse = Warehouse(sqlglot, lambda other: models[other].table if other in models else other)
    for column, test in _tests(model.entry):
        kind, given = _spelt_out(test)
        _add(found, kind, {"column_name": column} | given, warehouse, _TESTS.get(kind))
    for part in (model.entry, *(model.entry.get("columns") or ())):
        for key, reason in _NOT_READ.items():
            if part.get(key) or (part.get("config") or {}).get(key):
                found.leave_out(f"{key}({part['name']})", reason)
    for unit_test in model.unit_tests:
        found.leave_out(unit_test, "a unit test checks the model's SQL, and not its data")
    return found


def _tests(entry: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    for column, part in [(None, entry), *((each.get("name"), each) for each in entry.get("columns") or ())]:
        column = quoted(str(column)) if column and is_true(part.get("quote")) else column
        yield from ((column, test) for key in ("data_tests", "tests") for test in part.get(key) or ())


def _spelt_out(test: Any) -> tuple[str, dict[str, Any]]:
    """The test's kind, and its arguments and settings side by side, in whichever of dbt's forms it is written."""
    if isinstance(test, str):
        return test, {}
    kind, given = (test["test_name"], test) if "test_name" in test else next(iter(test.items()))
    given = {key: value for key, value in (given or {}).items() if key != "test_name"}
    arguments, config = given.pop("arguments", None), given.pop("config", None)
    return str(kind), given | (arguments or {}) | (config or {})


def _files(project: Path, *kinds: str, ending: str) -> list[Path]:
    """The project's files in the folders for models, tests and so on."""
    settings = _document(project / "dbt_project.yml")
    places = [place for kind in kinds for place in settings.get(f"{kind}-paths") or [f"{kind}s"]]
    return sorted(file for place in places for file in (project / place).rglob(ending))


def _from_files(folder: Path, dialect: str | None) -> ProjectImport:
    settings, found, files = _document(folder / "dbt_project.yml"), ProjectImport(), partial(_files, folder)
    properties = [file for file in files("model", "seed", "snapshot", ending="*.y*ml") if read_yaml(file)]
    models = {name: model for file in properties for name, model in _models_in(file)}
    for file in files("model", "snapshot", ending="*.sql") + files("seed", ending="*.csv"):
        model = models.setdefault(file.stem, _Model(file.stem))
        if file.suffix == ".sql":
            calls = RELATION.finditer(_IDLE_JINJA.sub("", file.read_text("utf-8", "replace")))
            model.upstream = sorted({relation_name(call) for call in calls})
    for name, model in models.items():
        found.assets[name] = ImportedAsset(model.table, _import_model(name, models, dialect), model.upstream)
    unread = [f"the test {file.stem}" for file in files("test", ending="*.sql")]
    unread += ["the tests' settings in dbt_project.yml"] * bool(settings.get("tests") or settings.get("data_tests"))
    for name in [*unread, "the models' schemas, and which are ephemeral"]:
        found.leave_out(name, "this is read only from a manifest; run `dbt parse`, and import again")
    return found


def _from_manifest(manifest: Mapping[str, Any], asset_name: str, dialect: str | None) -> ProjectImport:
    relations, found = relations_of(manifest, asset_name), ProjectImport()
    adapter = dialect_of(dialect) if dialect else dialect_named(manifest["metadata"].get("adapter_type") or "")
    databases = Counter(each.node.get("database") for each in relations.values() if "source_name" not in each.node)
    tables = {
        key: _table(relation, next(iter(databases.most_common(1)), [None])[0], folds_up=adapter.sqlglot == "snowflake")
        for key, relation in relations.items()
        if relation.materialized != "ephemeral"
    }
    seen: set[str] = set()
    order = {key: place for place, key in enumerate(relations)}
    for key, relation in relations.items():
        rules = Import(name=relation.asset, allow_empty=True)
        for test in relation.tests:
            readers = [each for each in test["depends_on"]["nodes"] if each in relations]
            seen |= {test["unique_id"]}
            # A singular test that reads several models goes with the last one that is built.
            if "test_metadata" in test or key == max(readers, key=order.__getitem__):
                own = {} if "test_metadata" in test else {key: "{table}"}
                names = {
                    name: own.get(each) or tables.get(each) for each in readers for name in _names(relations[each])
                }
                _add_node(rules, test, manifest, Warehouse(adapter.sqlglot or None, _lookup(names)))
        if key not in tables:
            if relation.tests:
                found.leave_out(f"the tests of {relation.asset}", "an ephemeral model has no table to check")
            continue
        for part in (relation.node, *relation.node.get("columns", {}).values()):
            if part.get("constraints"):
                rules.leave_out(f"constraints({part['name']})", _NOT_READ["constraints"])
        if any(
            limit.get("count") for limit in (relation.node.get("freshness") or {}).values() if isinstance(limit, dict)
        ):
            rules.leave_out(f"freshness({relation.node['name']})", _NOT_READ["freshness"])
        upstream = sorted(relations[parent].asset for parent in relation.parents if parent in tables)
        found.assets[relation.asset] = ImportedAsset(tables[key], rules, upstream)
    for key, node in manifest["nodes"].items():
        if node["resource_type"] == "test" and key not in seen:
            found.leave_out(node["name"], "it names no model")
    for key, nodes in (manifest.get("disabled") or {}).items():
        if key.startswith("test."):
            found.leave_out(nodes[0]["name"], "it is disabled")
    return found


def _names(relation: Relation) -> list[str]:
    """What a `ref()` or `source()` may call it."""
    name = ".".join(filter(None, (relation.node.get("source_name"), relation.node["name"])))
    return [name, f"{name}.v{relation.node.get('version')}"]


def _lookup(tables: Mapping[str, str | None]) -> Callable[[str], str]:
    def table_of(name: str) -> str:
        if table := tables.get(name):
            return table
        raise UntranslatableError(f"it reads {name}, which has no table")

    return table_of


def _table(relation: Relation, usual_database: str | None, *, folds_up: bool) -> str:
    """The table as SQL, without the quotes that it does not need, and without the database that most models are in."""
    parts = re.findall(r'"(?:[^"]|"")*"|`[^`]*`|[^.]+', relation.node.get("relation_name") or relation.node["name"])
    parts = parts[-2:] if relation.node.get("database") == usual_database else parts
    return ".".join(
        each[1:-1] if each[0] in '"`' and not folds_up and quoted(each[1:-1]) == each[1:-1] else each for each in parts
    )


def _add_node(found: Import, node: Mapping[str, Any], manifest: Mapping[str, Any], warehouse: Warehouse) -> None:
    """Add a test of the manifest, in which dbt has already settled its settings."""
    config, generic = node.get("config", {}), node.get("test_metadata")
    given = {key: config.get(key) for key in SETTINGS} | {"description": node.get("description")}
    given["meta"] = {**(node.get("meta") or {}), **(config.get("meta") or {})}
    if not generic:
        # dbt applies `where` only to generic tests.
        _add(found, node["name"], given | {"where": None}, warehouse, lambda test: _written(test, node["raw_code"]))
        return
    kind = ".".join(filter(None, (generic.get("namespace"), generic["name"])))
    given |= {key: value for key, value in generic["kwargs"].items() if key != "model"}
    given |= {"fail_calc": None} if kind in dbt_utils.OWN_TOTALS else {}
    given |= {} if re.match(rf"(\w+_)?{re.escape(generic['name'])}_", node["name"]) else {"name": node["name"]}
    # A project may define a test of its own, also in place of one of dbt's.
    package = generic.get("namespace") or manifest["metadata"].get("project_name")
    macro = manifest.get("macros", {}).get(f"macro.{package}.test_{generic['name']}")
    body = macro and not (generic.get("namespace") and kind in _TESTS) and _MACRO.fullmatch(macro["macro_sql"])
    if body and kind != MACRO_NAME:
        _add(found, kind, given, warehouse, lambda test: _written(test, body[1]))
    else:
        _add(found, kind, given, warehouse, _TESTS.get(kind))


def _written(test: Test, code: str) -> Meaning:
    """A test that is plain SQL, but for the names of its model and its arguments."""
    values = {"model": "{table}"} | ({"column_name": test.column()} if "column_name" in test.arguments else {})
    values |= {name: test.table(name) for name in list(test.arguments)}
    sql = re.sub(r"\{\{-?\s*(\w+)\s*-?\}\}", lambda hole: values.get(hole[1], hole[0]), _IDLE_JINJA.sub("", code))
    if re.search(r"\{[{%]", sql := RELATION.sub(lambda call: test.warehouse.table_of(relation_name(call)), sql)):
        raise UntranslatableError("no check means the same, and its SQL has Jinja that only dbt can render")
    return own_query(rendered(sql, test.warehouse), test.warehouse)
