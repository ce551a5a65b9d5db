"""Airflow's answers to plain Python calls. See `dq_ledger.host`."""

import sys
from dataclasses import replace
from typing import Any

from dq_ledger.airflow import internals, openlineage, wiring
from dq_ledger.host import Host
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import Dataset, TaskRun, Wiring


class AirflowHost(Host):
    def ledger(self) -> Ledger | None:
        from dq_ledger.airflow import settings

        return settings.airflow_ledger() if settings.setting("results_path") else None

    def pages_url(self, path: str) -> str:
        from dq_ledger.airflow import settings

        return settings.pages_url(path)

    def api_url(self) -> str | None:
        from dq_ledger.airflow import settings

        return settings.api_url()

    def database_hook(self, conn_id: str) -> Any:
        from dq_ledger.airflow import hooks

        internals.let_hooks_read_the_database()
        return hooks.database_hook(conn_id)

    def file_options(self, url: str, conn_id: str | None) -> dict[str, Any]:
        if conn_id is None:
            return {}
        from dq_ledger.airflow import hooks

        return hooks.file_options(url, conn_id)

    def task_context(self) -> Any:
        # Where Airflow is not loaded no task is running, and loading it takes seconds.
        if "airflow.sdk" not in sys.modules:
            return None
        from airflow.sdk import get_current_context

        try:
            return get_current_context()
        except RuntimeError:
            return None

    def begin(self, context: Any, asset: object, **arguments: Any) -> Any:
        from dq_ledger.airflow.task_context import begin_in_task

        run_context = begin_in_task(context, asset, **arguments)
        return replace(run_context, wiring=Wiring(**wiring.describe(context["task"], run_context.asset)))

    def announce(self, context: Any, asset: object, task_run: TaskRun, ledger: Ledger) -> None:
        from dq_ledger.airflow.task_context import announce

        announce(context, asset, task_run, ledger)

    def reports_task(self) -> bool:
        return internals.in_task() and openlineage.provider_is_active()

    def lineage_client(self) -> tuple[Any, str] | None:
        if not openlineage.provider_is_active():
            return None
        if (context := self.task_context()) and not internals.openlineage_reports(context["task"]):
            return None
        return openlineage.provider_client()

    def lineage_provider_is_missing(self) -> bool:
        return openlineage.provider_is_missing()

    def hook_dataset(self, hook: Any, table: str, *, reachable: bool) -> Dataset | None:
        return openlineage.hook_dataset(hook, table, reachable=reachable)
