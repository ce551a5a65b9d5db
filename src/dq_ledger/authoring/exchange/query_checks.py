"""Rules from Airflow's value, threshold and interval checks. Each becomes a query that observes one number."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from dq_ledger.authoring.exchange.translation import UntranslatableError
from dq_ledger.rules.values import as_number

Task = Mapping[str, Any]
Keys = dict[str, Any]

_RATIOS = {
    "max_over_min": "CASE WHEN a > b THEN 1e0 * a / b ELSE 1e0 * b / a END",
    "relative_diff": "1e0 * ABS(a - b) / b",
}


def _value(task: Task) -> Iterator[Keys]:
    if task.get("parameters"):
        raise UntranslatableError("its query has parameters; write their values into it")
    tolerance = {"tolerance": _number(task, "tolerance")} if task.get("tolerance") is not None else {}
    yield _query(task) | {"condition": {"equal_to": _number(task, "pass_value"), **tolerance}}


def _threshold(task: Task) -> Iterator[Keys]:
    bounds = {"geq_to": _number(task, "min_threshold"), "leq_to": _number(task, "max_threshold")}
    yield _query(task) | {"condition": bounds}


def _interval(task: Task) -> Iterator[Keys]:
    ratio, thresholds = _RATIOS.get(str(task.get("ratio_formula", "max_over_min"))), task.get("metrics_thresholds")
    if not (ratio and isinstance(thresholds, Mapping) and isinstance(task.get("table"), str)):
        raise UntranslatableError("its table, metrics_thresholds or ratio_formula is not as Airflow takes it")
    days = -abs(int(_number({"days_back": -7, **task}, "days_back")))
    rows = f"FROM {task['table']} WHERE {task.get('date_filter_column', 'ds')} = "
    # Without a value the rule fails, and 0 is under any sound threshold.
    on_zero = "0" if task.get("ignore_zero", True) else "NULL"
    for metric in thresholds:
        sql = (
            f"SELECT CASE WHEN a IS NULL OR b IS NULL THEN NULL WHEN a = 0 OR b = 0 THEN {on_zero} ELSE {ratio} END "
            f"FROM (SELECT {metric} AS a {rows}'{{{{ ds }}}}') today "
            f"CROSS JOIN (SELECT {metric} AS b {rows}'{{{{ macros.ds_add(ds, {days}) }}}}') earlier"
        )
        name = f"{task['task_id']} {metric}"
        yield {"name": name, "check": "custom_sql", "sql": sql, "condition": {"less_than": _number(thresholds, metric)}}


def _query(task: Task) -> Keys:
    sql = task.get("sql")
    if not isinstance(sql, str) or sql.endswith((".sql", ".hql")):
        raise UntranslatableError("its query is not in this file; put it in a custom_sql rule")
    return {"name": task["task_id"], "check": "custom_sql", "sql": sql.strip()}


def _number(task: Task, key: str) -> int | Decimal:
    if isinstance(task.get(key), bool) or (number := as_number(task.get(key))) is None:
        raise UntranslatableError(
            f"its {key} is not a number; compare in the query of a custom_sql rule, with equal_to: 1"
        )
    return number


class QueryCheck(NamedTuple):
    """The arguments that settle what an operator checks, and the rules for them."""

    arguments: tuple[str, ...]
    rules: Callable[[Task], Iterator[Keys]]


QUERY_CHECKS = {
    "SQLValueCheckOperator": QueryCheck(("sql", "pass_value", "tolerance", "parameters"), _value),
    "SQLThresholdCheckOperator": QueryCheck(("sql", "min_threshold", "max_threshold"), _threshold),
    "SQLIntervalCheckOperator": QueryCheck(
        ("table", "metrics_thresholds", "date_filter_column", "days_back", "ratio_formula", "ignore_zero"), _interval
    ),
}
