"""Attach a check's settings to an Airflow asset."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

from dq_ledger.errors import DQError
from dq_ledger.producers.rulesets import RuleSetLike, as_ruleset

SETTINGS_KEY = "airflow.dq"
RESULT_KEY = "airflow.dq.result"
FACETS_KEY = "airflow.dq.facets"

AirflowAsset = TypeVar("AirflowAsset")


def asset_quality(
    asset: AirflowAsset,
    *,
    ruleset: RuleSetLike | None = None,
    conn_id: str | None = None,
    table: str | None = None,
    database: str | None = None,
    data_path: str | os.PathLike[str] | None = None,
) -> AirflowAsset:
    """Say how an asset is checked, so that its check tasks need only name it. Returns the asset.

    >>> orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="analytics.orders")
    >>> DQCheckOperator(task_id="check", asset=orders)
    """
    extra = getattr(asset, "extra", None)
    if not isinstance(extra, dict):
        raise DQError(f"asset_quality takes an Airflow Asset, such as Asset('orders'), not {type(asset).__name__}")
    settings: dict[str, Any] = {"conn_id": conn_id, "table": table, "database": database}
    settings["data_path"] = data_path and os.fspath(data_path)
    if ruleset is not None:
        is_path = isinstance(ruleset, str | os.PathLike)
        settings["ruleset"] = str(ruleset) if is_path else as_ruleset(ruleset).to_dict()
    # A new dict, since several assets may have been given the same `extra`.
    asset.extra = {**extra, SETTINGS_KEY: {key: value for key, value in settings.items() if value}}  # type: ignore[attr-defined]
    return asset


def quality_settings(asset: object) -> Mapping[str, Any]:
    """What `asset_quality` attached to the asset."""
    settings: Mapping[str, Any] = (getattr(asset, "extra", None) or {}).get(SETTINGS_KEY, {})
    return settings
