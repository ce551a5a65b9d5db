"""The Airflow plugin. Every Airflow process loads it, so all that costs anything waits until it is asked for."""

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import BaseOperatorLink, conf
from airflow.sdk.plugins_manager import AirflowPlugin

from dq_ledger.airflow.internals import has_asset_tabs
from dq_ledger.alerts.links import AIRFLOW_MOUNT, dag_run_path

_OF_RUN = "/dag-run?dag_id={DAG_ID}&run_id={RUN_ID}"


def _mount() -> str:
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/") + AIRFLOW_MOUNT


class QualityLink(BaseOperatorLink):
    """On each check and gate task: what it recorded."""

    name = "Data quality"

    @cached_property
    def operators(self) -> list[Any]:  # type: ignore[override]
        from dq_ledger import DataQualitySensor, DQCheckOperator, DQGateOperator, DQScreenOperator, DQStreamOperator
        from dq_ledger.airflow.attaching import DQProjectCheck, DQProjectGate
        from dq_ledger.airflow.check_decorator import DecoratedCheck
        from dq_ledger.airflow.screen_operator import DecoratedScreen

        checks = [DQCheckOperator, DecoratedCheck, DQStreamOperator, DQScreenOperator, DecoratedScreen]
        return [*checks, DQGateOperator, DataQualitySensor, DQProjectCheck, DQProjectGate]

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        task = {name: getattr(ti_key, name) for name in ("dag_id", "run_id", "task_id", "map_index", "try_number")}
        return _mount() + dag_run_path(**task)


class QualityPlugin(AirflowPlugin):
    """The pages, their entry in the navigation, the tabs, the link and the listener."""

    name = "dq_ledger"
    operator_extra_links = [QualityLink()]  # noqa: RUF012

    @cached_property
    def listeners(self) -> list[Any]:  # type: ignore[override]
        from dq_ledger.airflow import listener

        return [listener]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        from dq_ledger.airflow.pages import airflow_app

        return [{"name": "Data quality", "app": airflow_app(), "url_prefix": AIRFLOW_MOUNT}]

    @cached_property
    def external_views(self) -> list[Any]:  # type: ignore[override]
        def view(destination: str, route: str, path: str, **more: Any) -> dict[str, Any]:
            return {"name": "Quality", "destination": destination, "url_route": route, "href": _mount() + path, **more}

        return [
            view("nav", "quality", "/", icon=f"{_mount()}/static/icon.svg", nav_top_level=True),
            view("dag_run", "run-quality", _OF_RUN),
            view("task_instance", "task-quality", _OF_RUN + "&task_id={TASK_ID}&map_index={MAP_INDEX}"),
            *([view("asset", "asset-quality", "/airflow-asset?id={ASSET_ID}")] if has_asset_tabs() else []),
        ]
