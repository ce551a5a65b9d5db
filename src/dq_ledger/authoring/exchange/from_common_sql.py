"""Rules from Airflow's SQL check operators: in a DAG file, which is read and never run, or in YAML or JSON."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dq_ledger.authoring.exchange.dag_file import DagFile
from dq_ledger.authoring.exchange.query_checks import QUERY_CHECKS, Task
from dq_ledger.authoring.exchange.translation import Import, UntranslatableError, choose
from dq_ledger.errors import RuleError
from dq_ledger.rules.common_sql import ruleset_keys
from dq_ledger.rules.yaml_file import read_yaml

# The argument that holds each one's checks, and any other that only it takes.
_OPERATORS = {"SQLColumnCheckOperator": ("column_mapping", "accept_none"), "SQLTableCheckOperator": ("checks",)}
_ARGUMENTS = ("column_mapping", "checks", "partition_clause", "accept_none")


def import_common_sql(path: Path, table: str | None = None) -> Import:
    """The rules for the checks of one table."""
    found = Import(name=table or path.stem)
    tasks = list(_tasks_in_python(path, found) if path.suffix == ".py" else _task_in_yaml(path))
    if path.suffix == ".py":
        tasks = _of_one_table(tasks, table, path, found)
    plain = [task for task in tasks if "rules" not in task]
    found.allow_empty = bool(plain) and all(task.get("accept_none") is True for task in plain)
    for task in tasks:
        rules = task.get("rules", [])
        scope: dict[str, Any] = {"partition_clause": task.get("partition_clause"), "accept_none": found.allow_empty}
        for name, single in _single_checks(task, path):
            with found.trying(name):
                keys, *rules = ruleset_keys(found.name, **single, **scope)["rules"]
                found.add(keys)
        for keys in rules:
            if "sql" in keys or not any((r.check, r.where) == (keys["check"], keys["where"]) for r in found.rules):
                with found.trying(keys["name"]):
                    found.add(keys)
    return found


def _of_one_table(tasks: list[Task], wanted: str | None, path: Path, found: Import) -> list[Task]:
    """A task that has only a query goes with the table that it names, or else with the only one."""
    tables = dict.fromkeys(str(task["table"]) for task in tasks if "table" in task)
    if not tables:
        return tasks
    found.name = choose(tables, wanted, "table", path)
    chosen = []
    for task in tasks:
        named = [str(task["table"])] if "table" in task else [each for each in tables if _names(task["sql"], each)]
        if found.name in (named or ([] if len(tables) > 1 else tables)):
            chosen.append(task)
        elif not named:
            found.leave_out(task["task_id"], "its query names none of the tables; add it as a custom_sql rule")
    return chosen


def _names(sql: str, table: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(table.rpartition('.')[2])}(?!\w)", sql))


def _single_checks(task: Task, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each check alone, so that one without a translation leaves the others in."""
    try:
        for column, checks in (task.get("column_mapping") or {}).items():
            for check, bounds in checks.items():
                yield f"{column}_{check}", {"column_mapping": {column: {check: bounds}}}
        yield from ((name, {"checks": {name: keys}}) for name, keys in (task.get("checks") or {}).items())
    except AttributeError:
        raise RuleError(f"{path}: column_mapping and checks are dicts, as Airflow's operators take them") from None


def _task_in_yaml(path: Path) -> Iterator[Task]:
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise RuleError(f"{path} has no mapping; give a DAG file, or YAML or JSON with column_mapping or checks")
    if "column_mapping" in document or "checks" in document:
        yield document
    else:
        tables = {name: keys for name, keys in document.items() if isinstance(keys, dict) and "check_statement" in keys}
        yield {"checks": tables, "column_mapping": {name: document[name] for name in document if name not in tables}}


def _tasks_in_python(path: Path, found: Import) -> Iterator[Task]:
    file = DagFile(path)
    maps_checks = any(map(_maps_checks, file.calls))
    uses = [node for node in file.nodes if isinstance(node, ast.Name | ast.Attribute)]
    for node in sorted(uses, key=lambda node: (node.lineno, node.col_offset)):
        called, user = file.name_of(node), file.parents[node]
        if not called.endswith("CheckOperator") or called == "DQCheckOperator":
            continue
        if node in (getattr(user, "annotation", None), getattr(user, "returns", None)):
            continue
        is_partial = isinstance(user, ast.Attribute) and user.attr == "partial"
        call = file.parents[user] if is_partial else user
        with found.trying(f"{called} on line {node.lineno}"):
            if called not in (*_OPERATORS, *QUERY_CHECKS):
                raise UntranslatableError("no check means the same; write it as a custom_sql or failing_rows rule")
            if not (isinstance(call, ast.Call) and call.func in (node, user)):
                raise UntranslatableError("its tasks are made by other code; use DQCheckOperator in its place")
            if is_partial and (maps_checks or called in QUERY_CHECKS):
                raise UntranslatableError("expand may give it other checks or rows; map DQCheckOperator the same way")
            yield _query_task(file, call, called) if called in QUERY_CHECKS else _task(file, call, called, path.stem)


def _task(file: DagFile, call: ast.Call, operator: str, default_table: str) -> Task:
    checks, *optional = _OPERATORS[operator]
    given = file.arguments(call, ("table", checks, "partition_clause"), optional)
    if checks not in given:
        raise UntranslatableError("its arguments are not written out")
    table = file.resolved(given.pop("table", ast.Constant(default_table)))
    task = {key: file.literal(value, "give it to DQCheckOperator as it is") for key, value in given.items()}
    return task | {"table": _table_name(file, table) or default_table}


def _table_name(file: DagFile, node: ast.expr, depth: int = 0) -> str:
    """A table's name, worked out as far as the file shows it. For what it does not show, the code's own words."""
    match file.resolved(node) if depth < 4 else None:
        case ast.Constant(value=value):
            return str(value)
        case ast.JoinedStr(values=parts):
            return "".join(_table_name(file, part, depth + 1) for part in parts)
        case ast.FormattedValue(value=value):
            return _table_name(file, value, depth + 1)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _table_name(file, left, depth + 1) + _table_name(file, right, depth + 1)
    return "_".join(re.findall(r"\w+", ast.unparse(node))).lower()


def _query_task(file: DagFile, call: ast.Call, operator: str) -> Task:
    given = file.arguments(call, QUERY_CHECKS[operator].arguments, ["task_id"])
    name = file.resolved(given.pop("task_id", ast.Constant(operator)))
    task = {key: file.literal(value, "write it as a custom_sql rule") for key, value in given.items()}
    task["task_id"] = str(name.value) if isinstance(name, ast.Constant) else operator
    return task | {"rules": list(QUERY_CHECKS[operator].rules(task))}


def _maps_checks(call: ast.Call) -> bool:
    method = getattr(call.func, "attr", None)
    return method == "expand_kwargs" or (
        method == "expand" and any(k.arg in (None, *_ARGUMENTS) for k in call.keywords)
    )
