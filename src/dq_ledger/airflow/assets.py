"""Attach a check's settings to an Airflow asset."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from dq_ledger.base.times import parse_duration
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSetLike

SETTINGS_KEY = "airflow.dq"
RESULT_KEY = "airflow.dq.result"
FACETS_KEY = "airflow.dq.facets"

AirflowAsset = TypeVar("AirflowAsset")


def asset_quality(
    asset: AirflowAsset,
    *,
    ruleset: "RuleSetLike | None" = None,
    conn_id: str | None = None,
    table: str | None = None,
    database: str | None = None,
    data_path: str | os.PathLike[str] | None = None,
    by: str | None = None,
    lookback: str | timedelta | None = None,
    changed: str | None = None,
) -> AirflowAsset:
    """Say how an asset is checked, so that its check tasks need only name it.

    The settings are kept in `Asset.extra["airflow.dq"]`. Define such an asset once and import it, because Airflow keeps
    the `extra` of whichever DAG it parsed last.

    Args:
        asset: An Airflow `Asset`.
        ruleset: A rule file's path, a `RuleSet` or a dict.
        conn_id: The Airflow connection of the database, or of the bucket.
        table: The table's name.
        database: The database, if it is not the connection's own.
        data_path: A path, glob or URL of files, in place of a table.
        by: Check each value of this column as a slice of its own, if it is new, has changed or is the newest. It may
            also be several columns, or SQL.
        lookback: With `by`, how far back from the run's `as_of` to look for slices. By default "30d".
        changed: With `by`, a column that rises when a row is updated, such as `updated_at`. Only for tables.

    Returns:
        The same asset.

    Examples:
        >>> orders = asset_quality(Asset("orders"), ruleset="orders.yaml", conn_id="warehouse", table="sales.orders")
        >>> check = DQCheckOperator(task_id="check", asset=orders)
    """
    extra = getattr(asset, "extra", None)
    if not isinstance(extra, dict):
        raise DQError(f"asset_quality takes an Airflow Asset, such as Asset('orders'), not {type(asset).__name__}")
    settings: dict[str, Any] = {"conn_id": conn_id, "table": table, "database": database}
    settings["data_path"] = data_path and os.fspath(data_path)
    if Slicing.of(by, lookback, changed):
        # Airflow stores the settings as JSON.
        period = f"{parse_duration(lookback).total_seconds():.0f}s" if isinstance(lookback, timedelta) else lookback
        settings |= {"by": by, "lookback": period, "changed": changed}
    if isinstance(ruleset, str | os.PathLike):
        settings["ruleset"] = str(ruleset)
    elif ruleset is not None:
        from dq_ledger.rules.ruleset import as_ruleset  # A DAG that only names a rule file loads no checks.

        settings["ruleset"] = as_ruleset(ruleset).to_dict()
    # A new dict, since several assets may have been given the same `extra`.
    asset.extra = {**extra, SETTINGS_KEY: {key: value for key, value in settings.items() if value}}  # type: ignore[attr-defined]
    return asset


def quality_settings(asset: object) -> Mapping[str, Any]:
    """What `asset_quality` attached to the asset."""
    settings: Mapping[str, Any] = (getattr(asset, "extra", None) or {}).get(SETTINGS_KEY, {})
    return settings
