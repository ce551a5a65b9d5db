"""Tell the lineage server of what the command line and Python record. Unless one is configured, no client is loaded."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.host import host
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.history import History, pool
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import Dataset, TaskRun
from dq_ledger.lineage.naming import dataset_of


def newest_task_runs(history: History, at: int) -> list[TaskRun]:
    """The task runs of each live ruleset's newest run, as the ledger stood at a position."""
    return [
        task_run
        for ruleset, newest in history.carry(at).rulesets.items()
        for run in pool(history.events(newest.first, newest.last))
        if run.key == newest.key
        for task_run in run.task_runs
        if task_run.ruleset == ruleset
    ]


def current_task_runs(history: History, task_run: TaskRun, at: int) -> list[TaskRun]:
    """The task run, then the others that speak for the same data. So a backfill can add a failure, and hides none.

    Marquez keeps only the newest list of assertions, so each list must be whole.
    """
    data = task_run.dataset
    return [
        task_run,
        *(
            other
            for other in newest_task_runs(history, at)
            if other.slot != task_run.slot
            and (other.dataset == data or (other.source, other.table) == (task_run.source, task_run.table))
        ),
    ]


log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0
# After a failure nothing is sent for this long, so that a loop of checks waits for a dead server once.
REST_SECONDS = 60.0
_resting_until = 0.0


def standard_client() -> tuple[Any, str] | None:
    """The client and the namespace of its jobs, if it has a transport. Without one it would print its events."""
    if not _is_configured():
        return None
    from openlineage.client import OpenLineageClient

    client = OpenLineageClient()
    # A file may configure other things than a transport.
    if client.transport.kind == "console" and not (client.config.transport or {}).get("type"):
        return None
    return client, os.environ.get("OPENLINEAGE_NAMESPACE") or "default"


def checked_dataset(source: object, table: str | None, *, reachable: bool) -> Dataset | None:
    """The name to record. A hook's takes queries to find, so it is only looked for if someone listens."""
    if table and hasattr(type(source), "get_conn") and (host().reports_task() or _is_configured()):
        return host().hook_dataset(source, table, reachable=reachable)
    return dataset_of(source, table)


def send_check(ledger: Ledger, task_run: TaskRun | None) -> None:
    """Send a recorded task run. It raises nothing, and waits for the server only briefly."""
    if task_run is not None:
        history = History(ledger, task_run.asset)
        _send(lambda events, space: events.check_events(current_task_runs(history, task_run, task_run.position), space))


def send_decisions(decisions: Sequence[Decision]) -> None:
    """Send recorded decisions, as `send_check` does."""
    _send(lambda events, space: [event for each in decisions for event in events.decision_events(each, space)])


def _is_configured() -> bool:
    """Whether there are settings in any of the places where the client looks."""
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    settings = ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT")
    # Path.expanduser raises for a user without a home, as containers have them.
    files = ("openlineage.yml", os.path.expanduser("~/.openlineage/openlineage.yml"))  # noqa: PTH111
    return any(name.startswith(settings) and os.environ[name] for name in os.environ) or any(
        os.access(file, os.R_OK) for file in files
    )


def _send(build: Callable[[Any, str], list[Any]]) -> None:
    global _resting_until
    through_provider = host().reports_task()
    if not (through_provider or _is_configured()) or time.monotonic() < _resting_until:
        return
    try:
        from dq_ledger.lineage import events

        if (found := host().lineage_client() if through_provider else standard_client()) is None:
            return
        client, space = found
        sent: Future[None] = Future()
        # A daemon, so that a server which hangs cannot keep the process from ending.
        Thread(target=_emit, args=(client, build(events, space), sent), daemon=True).start()
        sent.result(PATIENCE_SECONDS)
    except Exception as error:
        _resting_until = time.monotonic() + REST_SECONDS
        log.warning(
            "OpenLineage events were not sent (%s), and none will be for %.0f s. "
            "The ledger has them: send them later with `dq lineage replay`",
            without_secrets(str(error)) or f"no answer in {PATIENCE_SECONDS:.0f} s",
            REST_SECONDS,
        )


def _emit(client: Any, events: list[Any], sent: Future[None]) -> None:
    try:
        for event in events:
            client.emit(event)
        client.close(PATIENCE_SECONDS)
        sent.set_result(None)
    except Exception as error:
        sent.set_exception(error)
