"""How check tasks sit in their DAG. Reads operators, mapped or not, and needs nothing of a running task."""

from collections.abc import Iterable, Iterator
from typing import Any

from dq_ledger.airflow import internals
from dq_ledger.base.names import asset_name, with_safe_query


def recorded_name(asset: object, conn_id: object, table: object, data_path: object) -> str | None:
    """The name that a check's results are recorded under. Templates stay unrendered, so that it is one name."""
    if asset is not None:
        return asset_name(asset)
    if data_path is not None:
        return with_safe_query(asset_name(str(data_path)))
    return None if table is None else f"{conn_id}/{table}"


def argument(task: Any, name: str, default: Any = None) -> Any:
    """An argument of an operator or, if it is the same for all of its instances, of a mapped one."""
    return internals.mapped_arguments(task).get(name, default) if task.is_mapped else getattr(task, name, default)


def checked_asset(task: Any) -> str | None:
    """The asset that each instance of the task checks; None if it is no check, or is mapped over assets."""
    if not getattr(internals.mapped_class(task) if task.is_mapped else task, "records_results", False):
        return None
    if not task.is_mapped:
        return str(task.recorded_as)
    conn_id, table = argument(task, "conn_id"), argument(task, "table")
    return recorded_name(argument(task, "asset"), conn_id, conn_id and table, argument(task, "data_path"))


def is_gate(task: Any) -> bool:
    """Whether the task is one of our gates. A mapped one is taken for any other task."""
    return bool(vars(task).get("gated_assets")) if not task.is_mapped else False


def is_ours(task: Any) -> bool:
    """Whether the task is a check, a screen or a gate, mapped or not."""
    kind = internals.mapped_class(task) if task.is_mapped else task
    return bool(getattr(kind, "records_results", False)) or hasattr(kind, "set_gate") or is_gate(task)


def is_asset(candidate: object, asset: str) -> bool:
    """Whether an inlet, an outlet or a part of a schedule is the asset of that name."""
    return bool(getattr(candidate, "name", None)) and asset_name(candidate) == asset


def scheduled_on(dag: Any, asset: str, outlets: Iterable[Any]) -> bool:
    """Whether an event of the asset can start the DAG. A schedule may know it by the URI that it has as an outlet."""
    uris = {getattr(outlet, "uri", None) for outlet in outlets if is_asset(outlet, asset)} - {None}
    return any(is_asset(leaf, asset) or getattr(leaf, "uri", None) in uris for leaf in schedule_assets(dag))


def schedule_assets(dag: Any) -> Iterator[Any]:
    """The assets in the DAG's schedule."""
    return _leaves(internals.asset_condition(dag.timetable))


def emits(task: Any, asset: str) -> bool:
    """Whether the task emits an event of the asset when it succeeds."""
    named = any(is_asset(outlet, asset) for outlet in task.outlets)
    return named and not scheduled_on(task.dag, asset, task.outlets)


def describe(task: Any, asset: str) -> dict[str, Any]:
    """What the ledger keeps of a check's place in its DAG: the fields of `Wiring`."""
    checks = [other for other in task.dag.tasks if checked_asset(other) == asset and not argument(other, "staged")]
    after = task.dag.get_task(task.task_id).get_flat_relatives(upstream=False)
    return {
        "checks": {check.task_id: emits(check, asset) for check in checks},
        "emitters_after": sorted(other.task_id for other in after if other.outlets),
        "emitters": sorted(other.task_id for other in task.dag.tasks if emits(other, asset)),
        "loads": _first_loads(task.dag.get_task(task.task_id), asset),
        "rechecks": bool(checked_asset(task) and argument(task, "recheck")),
    }


def _first_loads(check: Any, asset: str) -> list[str]:
    """Where a rebuild starts: as far back as the tasks before the check go, up to a gate or another asset's task."""
    found, waiting = {}, list(check.upstream_list)
    while waiting:
        task = waiting.pop()
        of_another = checked_asset(task) not in (None, asset) or (
            task.outlets and not any(is_asset(outlet, asset) for outlet in task.outlets) and not is_gate(task)
        )
        if task.task_id not in found and not of_another:
            found[task.task_id] = task
            waiting += [] if is_gate(task) else task.upstream_list
    # An empty task builds nothing, and clearing what follows a shared `start` would repeat every other load.
    working = {name: task for name, task in found.items() if not task.inherits_from_empty_operator}
    first = (task for task in working.values() if working.keys().isdisjoint(task.get_flat_relative_ids(upstream=True)))
    return sorted(task.task_id for task in first if not checked_asset(task))


def _leaves(condition: Any) -> Iterator[Any]:
    if hasattr(condition, "objects"):
        for part in condition.objects:
            yield from _leaves(part)
    elif condition is not None:
        yield condition


def is_named(asset: Any) -> bool:
    """Whether it is an asset or a reference by name, and no alias or reference by URI."""
    from airflow.sdk import Asset  # Plain Python calls load this module too.

    return isinstance(asset, Asset | internals.reference_types()[0])


def event_key(asset: str) -> str:
    """The XCom in which a loader leaves what it put on the asset's event."""
    return f"dq_event {asset}"
