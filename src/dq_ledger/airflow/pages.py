"""The app in Airflow's API server: Airflow's login, and its auth manager's word on each asset and DAG."""

from collections import defaultdict
from dataclasses import fields
from functools import cache
from typing import Any

from airflow.api_fastapi.auth.managers.models.resource_details import AssetDetails, DagDetails
from fastapi import FastAPI, HTTPException

from dq_ledger.airflow import internals, settings
from dq_ledger.base.redact import without_secrets
from dq_ledger.query.connection import Views
from dq_ledger.web.app import create_app


def airflow_app() -> FastAPI:
    root, logged_in = internals.api_server()

    async def login(user: logged_in) -> AirflowPermissions:  # type: ignore[valid-type]
        return AirflowPermissions(user)

    return create_app(_views, login, f"{root}api/v2/auth/login", airflow=_Stored(), airflow_url=root.rstrip("/"))


@cache
def _views() -> Views:
    if settings.setting("results_path") is None:
        raise HTTPException(503, "No ledger is set. Set results_path in the [dq] section of Airflow's configuration.")
    return Views(settings.airflow_ledger())


class _Stored:
    """What Airflow's database has."""

    def dags(self) -> set[str]:
        return internals.live_dags()

    def asset_name(self, asset_id: str) -> str | None:
        return next((without_secrets(name) for name, known, _ in internals.stored_assets() if known == asset_id), None)


class AirflowPermissions:
    """What the auth manager lets a user read. It lasts for one request, and asks each question once."""

    def __init__(self, user: Any) -> None:
        self._user, self._manager = user, internals.auth_manager()
        # Not cached_property: before Python 3.12, it would make all requests take turns.
        self._known_dags, self._known_assets = cache(self._read_dags), cache(self._read_assets)
        self._dag, self._asset = cache(self._ask_of_dag), cache(self._ask_of_asset)
        self._everything = cache(self._reads_everything)

    def dag(self, dag_id: str) -> bool:
        return self._dag(dag_id)

    def asset(self, name: str, *, has_dag: bool) -> bool:
        if known := self._known_assets().get(name):
            return all(self._asset(*each) for each in known)
        # An auth manager may go by ids alone. So an asset that has none also goes by the DAGs that check it, and if
        # there is no such DAG either, it could be anybody's.
        return self._asset(name, None, None) and (has_dag or self._everything())

    def _ask_of_dag(self, dag_id: str) -> bool:
        if (known := self._known_dags().get(dag_id)) is not None:
            return known
        return bool(self._manager.is_authorized_dag(method="GET", details=DagDetails(id=dag_id), user=self._user))

    def _ask_of_asset(self, name: str, asset_id: str | None, uri: str | None) -> bool:
        known = {"id": asset_id, "name": name, "uri": uri}
        details = AssetDetails(
            **{each.name: known.get(each.name) for each in fields(AssetDetails)}
        )  # 3.2: only the id.
        return bool(self._manager.is_authorized_asset(method="GET", details=details, user=self._user))

    def _reads_everything(self) -> bool:
        assets = (each for known in self._known_assets().values() for each in known)
        return all(self._known_dags().values()) and all(self._asset(*each) for each in assets)

    def _read_dags(self) -> dict[str, bool]:
        return internals.readable_dags(self._user)

    def _read_assets(self) -> dict[str, list[tuple[str, str, str]]]:
        known = defaultdict(list)
        for name, asset_id, uri in internals.stored_assets():
            known[without_secrets(name)].append((name, asset_id, uri))
        return known
