"""A DAG that checks a project's assets on a schedule."""

import inspect
import os
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from dq_ledger.airflow.attaching import DQProjectCheck, task_id_of
from dq_ledger.alerts.alert import Routes, Targets
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.times import now
from dq_ledger.project.file import PROJECT_FILE, read_project


def quality_dag(
    project: str | os.PathLike[str] = PROJECT_FILE,
    *,
    dag_id: str = "data_quality",
    schedule: Any = "@daily",
    assets: Any = None,
    on_fail: Targets = None,
    on_warn: Targets = None,
    on_recover: Targets = None,
    **arguments: Any,
) -> DAG:
    """Make a DAG that checks each of a project's assets. Its run fails if one is blocked or overdue.

    It loads nothing, so it emits no asset event and records no lineage.

    Args:
        project: The project file, relative to the DAG file.
        dag_id: The DAG's id.
        schedule: When the assets are checked.
        assets: Check only these assets. By default all that have rules.
        on_fail: Notifiers or functions to call when a rule blocks or an asset is overdue. By default the project's
            `alert`.
        on_warn: The same, for a warning. By default nobody is told.
        on_recover: The same, for when the problem is over. By default the project's `alert`.
        **arguments: Any other arguments of a DAG, such as `default_args`.

    Examples:
        >>> sorted(quality_dag("dq.yaml", schedule="@hourly").task_ids)
        ['check_orders', 'status']
    """
    caller = inspect.stack(0)[1].filename
    found = read_project((Path(caller).parent / project).absolute())
    chosen = [found[asset_name(asset)].name for asset in listed(assets)] or found.names
    names = list(filter(found.may_check, chosen))
    alerts = {"fail": on_fail, "warn": on_warn, "recover": on_recover}
    Routes.of(False, **alerts)
    with DAG(dag_id, schedule=schedule, **{"catchup": False, "max_active_runs": 1, **arguments}) as dag:
        dag.fileloc = caller
        same: dict[str, Any] = {"project_file": found.file, "observe": False, "alerts": alerts}
        checks = [DQProjectCheck(task_id=task_id_of(dag, "check_", name), checked=name, **same) for name in names]
        _Status(task_id="status", assets=names, trigger_rule="all_done", retries=0).set_upstream(checks)
    return dag


class _Status(BaseOperator):
    """Fails the run if a check failed, or if an asset is overdue. That fails no check, since its rows are good."""

    def __init__(self, *, assets: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.assets = assets

    def execute(self, context: Any) -> None:
        from dq_ledger.airflow.settings import airflow_ledger
        from dq_ledger.ledger.reader import Reader
        from dq_ledger.ledger.store import concurrently

        ti, reader = context["ti"], Reader(airflow_ledger())
        faults = concurrently(reader.ledger.store, lambda asset: reader.overdue(asset, now()), self.assets)
        lines = [f"{name} is overdue: {x.message}" for name, its in zip(self.assets, faults, strict=True) for x in its]
        states = ti.get_task_states(dag_id=ti.dag_id, run_ids=[ti.run_id]).get(ti.run_id, {})
        lines += [f"{task_id} failed" for task_id, state in sorted(states.items()) if state == "failed"]
        if lines:
            raise AirflowFailException("\n".join(lines))
