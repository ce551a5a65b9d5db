"""The base of each task that reads a table or files."""

import gc
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, get_current_context

from dq_ledger.airflow import wiring
from dq_ledger.airflow.assets import quality_settings
from dq_ledger.base.times import parse_duration
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.errors import DQError


class SourceTask(BaseOperator):
    """Takes the arguments that name the data, with the asset's defaults, and opens it."""

    # Not `hook_params`: Airflow shows rendered fields, and those may hold a password.
    template_fields: Sequence[str] = ("table", "conn_id", "database", "data_path", "reader", "partition_clause")

    def __init__(
        self,
        *,
        asset: Any = None,
        table: str | None = None,
        conn_id: str | None = None,
        database: str | None = None,
        hook_params: dict[str, Any] | None = None,
        data_path: str | os.PathLike[str] | None = None,
        reader: Mapping[str, Any] | None = None,
        partition_clause: str | None = None,
        query_timeout: str | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if table is not None and data_path is not None:
            raise DQError(f"task {self.task_id}: give table or data_path, not both")
        defaults = quality_settings(asset)
        if table is None and data_path is None:
            table, data_path = defaults.get("table"), defaults.get("data_path")
        # A database's connection is of no use for files, nor a bucket's for a table.
        if (data_path is None) == ("data_path" not in defaults):
            conn_id, database = conn_id or defaults.get("conn_id"), database or defaults.get("database")
        if table is not None and conn_id is None:
            raise DQError(f"task {self.task_id}: a table needs a conn_id; for files, give data_path=")
        self.asset, self.table, self.conn_id, self.database = asset, table, conn_id, database
        self.hook_params, self.data_path, self.reader = hook_params, as_template(data_path), reader
        self.partition_clause = partition_clause
        self.query_timeout = None if query_timeout is None else parse_duration(query_timeout)
        self.recorded_as = wiring.recorded_name(asset, conn_id, table, data_path) or f"{self.dag_id}/{self.task_id}"
        self.cancellation = Cancellation()

    def pre_execute(self, context: Any) -> None:
        # Importing the engine would set off collections of all of Airflow's objects, at twice its own cost.
        gc.set_threshold(*gc.get_threshold()[:2], 1_000)

    def require_source(self) -> None:
        """Refuse a task that names no data."""
        if self.table is None and self.data_path is None:
            raise DQError(f"task {self.task_id}: say what to check: conn_id= and table=, or data_path=")

    def source(self) -> Any:
        """The hook of the table, or the path of the files."""
        from dq_ledger.airflow.hooks import database_hook

        if self.table is None:
            return self.data_path
        hook_params = self.render_template(self.hook_params, get_current_context()) if self.hook_params else None
        return database_hook(str(self.conn_id), self.database, hook_params)

    def engine_options(self, **tag: str) -> dict[str, Any]:
        """How the engine is to read the source: credentials, reader options, the queries' tag and time limit."""
        from dq_ledger.airflow.hooks import database_hook, file_options

        return {
            "tag": {"dag": self.dag_id, "task": self.task_id, **tag},
            "connections": database_hook,
            "cancel": self.cancellation,
            "reader": self.reader,
            **({"timeout": self.query_timeout} if self.query_timeout else {}),
            **(file_options(str(self.data_path), self.conn_id) if self.data_path else {}),
        }

    def on_kill(self) -> None:
        self.cancellation.cancel()


def as_template(value: Any) -> Any:
    """Airflow renders templates in text, but not in a Path."""
    return str(value) if isinstance(value, Path) else value


def as_ruleset_field(ruleset: Any) -> Any:
    """A ruleset as a template field. Airflow would render all of a dict, patterns too, so that becomes a `RuleSet`."""
    if not isinstance(ruleset, Mapping):
        return as_template(ruleset)
    from dq_ledger.rules.ruleset import as_ruleset  # A DAG that only names a rule file loads no checks.

    return as_ruleset(ruleset)
