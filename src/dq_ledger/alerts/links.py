"""Where the web pages are, for the pages themselves and for the alerts that link to them."""

from urllib.parse import quote, urlencode

# Under Airflow's API server. `dq serve` has the pages at its root.
AIRFLOW_MOUNT = "/dq"


def asset_path(asset: str) -> str:
    return f"/assets/{quote(asset, safe='')}"


def run_path(asset: str, dag_id: str | None, run_id: str) -> str:
    return f"/run?{urlencode({'asset': asset, **({'dag_id': dag_id} if dag_id else {}), 'run_id': run_id})}"


def rule_path(asset: str, ruleset: str, rule_uid: str) -> str:
    return f"/rule?{urlencode({'asset': asset, 'ruleset': ruleset, 'rule': rule_uid})}"


def fault_path(asset: str, fault_id: str) -> str:
    return f"/fault?{urlencode({'asset': asset, 'id': fault_id})}"


def dag_run_path(dag_id: str, run_id: str, **task: str | int | None) -> str:
    """What a DAG run recorded; or with `task_id`, `map_index` and `try_number`, one of its tasks."""
    given = {name: value for name, value in task.items() if value is not None}
    return f"/dag-run?{urlencode({'dag_id': dag_id, 'run_id': run_id, **given})}"


def airflow_path(
    dag_id: str,
    run_id: str | None = None,
    task_id: str | None = None,
    map_index: int | None = None,
    try_number: int | None = None,
) -> str:
    """Airflow's own page of a DAG, of a run, or of a task instance, which opens on its log."""
    path = f"/dags/{quote(dag_id, safe='')}"
    if run_id:
        path += f"/runs/{quote(run_id, safe='')}"
    if run_id and task_id:
        path += f"/tasks/{quote(task_id, safe='')}"
        path += f"/mapped/{map_index}" if map_index is not None and map_index >= 0 else ""
        path += f"?try_number={try_number}" if try_number else ""
    return path


def decision_path(asset: str, position: int) -> str:
    return f"/decision?{urlencode({'asset': asset, 'position': position})}"
