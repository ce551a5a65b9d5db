"""Hands a shell command that calls `dq` the connections that it needs. A task can look them up; its children cannot.

They go into this process's environment, and not into the operator's `env`, which Airflow stores and shows.
"""

import os
import re
from contextlib import suppress
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk.log import mask_secret

from dq_ledger.airflow import settings
from dq_ledger.errors import DQError

# `dq`, its subcommand, and its arguments up to where the shell starts another command or a comment.
_CALL = re.compile(r"""(?<![\w.-])dq["']?[ \t]+([a-z]+)(?![\w./-])((?:\\.|'[^']*'|"[^"]*"|[^;&|#\n])*)""", re.DOTALL)
_NAMED = re.compile(r"""(?<![^\s"'=])conn:([\w.-]+)""")
WITHOUT_LEDGER = frozenset({"backtest", "diff", "export", "import", "review", "schema", "suggest"})
_handed: list[str] = []


def connections_needed(command: str) -> set[str]:
    """The ids of the connections that the command's calls of `dq` use."""
    needed = set()
    for subcommand, arguments in _CALL.findall(command.replace("\\\n", " ")):
        needed.update(_NAMED.findall(arguments))
        if subcommand not in WITHOUT_LEDGER and not re.search(r"\s--ledger[\s=]", arguments):
            needed.update(filter(None, [settings.setting("results_conn_id")]))
    return needed


@hookimpl
def on_task_instance_running(task_instance: Any) -> None:
    command = getattr(task_instance.task, "bash_command", None)  # Only Bash tasks have one.
    for conn_id in connections_needed(command) if isinstance(command, str) else ():
        if (name := f"AIRFLOW_CONN_{conn_id.upper()}") not in os.environ:
            with suppress(DQError):  # If the command needs it, the command says that it is missing.
                value = settings.connection(conn_id).as_json()
                mask_secret(value)  # Airflow masks the password as it is, but not as JSON spells it.
                os.environ[name] = value
                _handed.append(name)


@hookimpl
def on_task_instance_success() -> None:
    """Take them back, since `dag.test()` runs all tasks in one process."""
    while _handed:
        os.environ.pop(_handed.pop(), None)


on_task_instance_failed = on_task_instance_skipped = on_task_instance_success
