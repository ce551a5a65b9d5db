"""Reach the data behind an Airflow connection."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from dq_ledger.airflow import settings
from dq_ledger.errors import DQError, SourceError, install_provider

_IGNORING_DATABASE = ("gcpbigquery", "google_cloud_platform", "odbc", "redshift", "sqlite", "trino")
_TAKING_DATABASE = ("clickhouse", "duckdb", "postgres", "snowflake")
# The types for which Airflow gives a hook that runs no SQL. The hooks named here read the extra by themselves.
_SQL_HOOKS = {
    "databricks": ("airflow.providers.databricks.hooks.databricks_sql", "DatabricksSqlHook"),
    "google_cloud_platform": ("airflow.providers.google.cloud.hooks.bigquery", "BigQueryHook"),
}


def database_hook(conn_id: str, database: str | None = None, hook_params: Mapping[str, Any] | None = None) -> Any:
    """The connection's DbApiHook, set up as Airflow's own SQL operators set it up."""
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    connection = settings.connection(conn_id)
    try:
        if connection.conn_type in _SQL_HOOKS:
            module, name = _SQL_HOOKS[connection.conn_type]
            kind = getattr(import_module(module), name)
            hook = kind(**{kind.conn_name_attr: conn_id, **(hook_params or {})})
        else:
            hook = connection.get_hook(hook_params={**connection.extra_dejson, **(hook_params or {})})
    except DQError:
        raise
    except Exception as error:
        if isinstance(error, ImportError) or "Unknown hook type" in str(error):
            raise SourceError(
                f"connection {conn_id!r} is of type {connection.conn_type!r}, for which no Airflow provider loads: "
                f"{install_provider(connection.conn_type or '')}"
            ) from error
        raise SourceError(
            f"connection {conn_id!r} gives no hook ({type(error).__name__}); are its extra and hook_params right?"
        ) from error
    if not isinstance(hook, DbApiHook):
        raise SourceError(f"connection {conn_id!r} is no SQL database: its hook is {type(hook).__name__}")
    if database:
        if connection.conn_type in _IGNORING_DATABASE:
            raise SourceError(
                f"the hook of connection {conn_id!r} would ignore database; give the table's full name instead"
            )
        setattr(hook, "database" if connection.conn_type in _TAKING_DATABASE else "schema", database)
    return hook


def file_options(url: str, conn_id: str | None) -> dict[str, Any]:
    """The engine's options for reading files with a connection's credentials."""
    return {"storage_options": settings.storage_options(url, conn_id)} if conn_id else {}
