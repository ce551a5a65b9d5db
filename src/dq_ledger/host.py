"""What plain Python calls need from Airflow: its settings, and the task that they may be running in.

The layers below `airflow/` cannot import it, so they state their needs here, and `airflow/host.py` meets them.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger
    from dq_ledger.ledger.runs import Dataset, TaskRun


class Host(Protocol):
    """No method loads Airflow unless its answer depends on it."""

    def ledger(self) -> "Ledger | None":
        """The ledger that Airflow's settings name, if they name one."""

    def pages_url(self, path: str) -> str:
        """The address of one of our pages in Airflow's web interface."""

    def api_url(self) -> str | None:
        """The address of Airflow's API server, if its settings give one."""

    def database_hook(self, conn_id: str) -> Any:
        """The hook of a connection, in a task or outside one."""

    def file_options(self, url: str, conn_id: str | None) -> dict[str, Any]:
        """The engine's options for reading files with a connection's credentials, if there is one."""

    def task_context(self) -> Any:
        """The context of the task that runs in this process, or None."""

    def begin(self, context: Any, asset: object, **arguments: Any) -> Any:
        """The run context of a check that the task is about to record."""

    def announce(self, context: Any, asset: object, task_run: "TaskRun", ledger: "Ledger") -> None:
        """Put a check's summary on the events that the task will emit."""

    def reports_task(self) -> bool:
        """Whether a task is running, and Airflow's OpenLineage provider is set up to report tasks."""

    def lineage_client(self) -> tuple[Any, str] | None:
        """The provider's client and namespace; None if it is off, or is told to leave the running task out."""

    def lineage_provider_is_missing(self) -> bool:
        """Whether Airflow's settings ask for OpenLineage events that nothing is there to send."""

    def hook_dataset(self, hook: Any, table: str, *, reachable: bool) -> "Dataset | None":
        """A table as Airflow's SQL operators name it in OpenLineage."""


@cache
def host() -> Host:
    """Airflow."""
    found: Host = resolve_name("dq_ledger.airflow.host:AirflowHost")()
    return found
