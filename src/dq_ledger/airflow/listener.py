"""Hands a shell command that calls `dq` the connections that it needs. A task can look them up; its children cannot."""

import os
import re
from contextlib import suppress
from typing import Any

from airflow.listeners import hookimpl

from dq_ledger.airflow import settings
from dq_ledger.errors import DQError

_CALLS_DQ = re.compile(r"(?<![\w.-])dq\s")
_NAMED = re.compile(r"\bconn:([\w.-]+)")


@hookimpl
def on_task_instance_running(previous_state: Any, task_instance: Any) -> None:
    command = getattr(task_instance.task, "bash_command", None)  # Only Bash tasks have one.
    if not (isinstance(command, str) and _CALLS_DQ.search(command)):
        return
    for conn_id in filter(None, {settings.setting("results_conn_id"), *_NAMED.findall(command)}):
        with suppress(DQError):  # If the command needs it, the command says that it is missing.
            os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = settings.connection(conn_id).as_json()
