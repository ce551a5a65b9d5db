"""The cluster policy behind `[dq] attach`. Airflow loads this while it starts, so it imports nothing of Airflow's."""

from typing import Any

from pluggy import HookimplMarker


@HookimplMarker("airflow.policy")
def dag_policy(dag: Any) -> None:
    """Give the DAG the checks, gates and lineage of the project's assets."""
    from dq_ledger.airflow import settings

    if (mode := settings.attach_mode()) != "off":
        from dq_ledger.airflow.attaching import attach

        attach(dag, settings.project_file(), observe=mode == "observe")
