"""Hand checks and decisions to Airflow's OpenLineage provider, which sends them with the task's own events.

Operators inherit from here while their DAG is parsed, and the provider is optional, so all imports are late.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dq_ledger.airflow import internals
from dq_ledger.errors import DQError

if TYPE_CHECKING:
    from dq_ledger.ledger.decisions import Decision
    from dq_ledger.ledger.runs import Dataset, OpenLineageRun, TaskRun

log = logging.getLogger(__name__)


class ReportsLineage:
    """The methods that the provider calls. A task leaves what it recorded in `recorded_check` or `decisions`."""

    recorded_check: "TaskRun | None" = None
    decisions: "Sequence[Decision]" = ()
    # A check has these.
    records_results = False
    recorded_as: str
    asset: Any
    table: str | None

    def checked_source(self) -> Any:
        """The hook or the path that a check is going to read."""
        raise NotImplementedError

    def lineage_fields(self, context: Any, source: Any, table: str | None, *, reachable: bool) -> dict[str, Any]:
        """What a task run records so that it can be sent, now and later. A path comes with its secrets masked."""
        from dq_ledger.lineage.naming import dataset_of

        fields: dict[str, Any] = {"dataset": dataset_of(source, table)}
        if provider_is_active():
            with _harmless("this task's run and dataset"):
                fields["openlineage_run"] = _provider_run(context["ti"], context["dag_run"])
                fields["dataset"] = self._dataset(source, table, reachable=reachable)
        return fields

    def get_openlineage_facets_on_start(self) -> Any:
        from airflow.providers.openlineage.extractors import OperatorLineage

        from dq_ledger.lineage.events import bare_input

        if not self.records_results:
            return OperatorLineage()
        source = None
        with suppress(DQError):
            source = self.checked_source()
        # Given no input, the provider would report the task's outlet, as if the check had written the data.
        return OperatorLineage(inputs=[bare_input(self._dataset(source, self.table, reachable=True))])

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """The provider calls this for a task that failed or was skipped, too."""
        from airflow.providers.openlineage.extractors import OperatorLineage

        from dq_ledger.lineage.events import checked_input
        from dq_ledger.lineage.facets import decision_facets, run_facets

        if self.decisions:
            return OperatorLineage(run_facets=decision_facets(self.decisions))
        if self.recorded_check is None:
            return self.get_openlineage_facets_on_start()
        inputs = [checked_input(_standing(self.recorded_check))]
        return OperatorLineage(inputs=inputs, run_facets=run_facets(self.recorded_check))

    def get_openlineage_facets_on_failure(self, task_instance: Any) -> Any:
        return self.get_openlineage_facets_on_complete(task_instance)

    def _dataset(self, source: Any, table: str | None, *, reachable: bool) -> "Dataset":
        from airflow.sdk import Asset

        from dq_ledger.base.redact import without_secrets
        from dq_ledger.ledger.runs import Dataset
        from dq_ledger.lineage.naming import asset_dataset, dataset_of

        found = hook_dataset(source, table, reachable=reachable) if table and source else dataset_of(source, None)
        if found is None and isinstance(self.asset, Asset):
            with _harmless("the asset"):
                if named := internals.openlineage_dataset(self.asset):
                    found = Dataset(namespace=without_secrets(f"{named.namespace}/")[:-1], name=named.name)
        return found or asset_dataset(self.recorded_as)


def provider_is_active() -> bool:
    """Whether the provider is installed and has a transport."""
    try:
        return not internals.openlineage_settings().is_disabled()
    except (ImportError, ValueError):
        return False


def provider_is_missing() -> bool:
    """Whether Airflow's settings ask for events that nothing is there to send."""
    from airflow.sdk import conf

    wanted = any(conf.get("openlineage", key, fallback="") for key in ("transport", "config_path", "config_conn_id"))
    wanted &= not conf.getboolean("openlineage", "disabled", fallback=False)
    return wanted and find_spec("airflow.providers.openlineage") is None


def provider_client() -> tuple[Any, str]:
    """A client with the transport of Airflow's `[openlineage]` settings, and their namespace."""
    client = internals.openlineage_adapter()().get_or_create_openlineage_client()
    return client, internals.openlineage_settings().namespace()


def hook_dataset(hook: Any, table: str, *, reachable: bool) -> "Dataset | None":
    """The table as Airflow's SQL operators name it, or None if they give it no name."""
    from dq_ledger.lineage.naming import table_dataset

    found = None
    with _harmless(table):
        info = hook.get_openlineage_database_info(hook.connection)
        if info is not None:
            schema = "public" if info.scheme in ("postgres", "redshift") else None
            found = table_dataset(internals.openlineage_namespace(info), table, info.database, schema)
            found = (_looked_up(hook, info, table) if reachable else None) or found
    return found


@contextmanager
def _harmless(what: str) -> Iterator[None]:
    """Whatever the provider, a hook or a driver raises, a name is never worth a check's results."""
    try:
        yield
    except Exception as error:
        log.warning("The OpenLineage name of %s could not be looked up: %s", what, type(error).__name__)


def _provider_run(ti: Any, dag_run: Any) -> "OpenLineageRun":
    from dq_ledger.ledger.runs import OpenLineageRun

    run_id = internals.openlineage_adapter().build_task_instance_run_id(
        ti.dag_id, ti.task_id, ti.try_number, dag_run.logical_date or dag_run.run_after, ti.map_index
    )
    return OpenLineageRun(namespace=internals.openlineage_settings().namespace(), id=run_id)


def _looked_up(hook: Any, info: Any, table: str) -> "Dataset | None":
    from dq_ledger.ledger.runs import Dataset
    from dq_ledger.lineage.naming import table_parts

    if set(table).isdisjoint('"`['):
        table = ".".join(part if part.isidentifier() else f'"{part}"' for part in table_parts(table))
    read = internals.openlineage_inputs(hook, info, f"SELECT * FROM {table}")
    return Dataset(namespace=read[0].namespace, name=read[0].name) if read else None


def _standing(task_run: "TaskRun") -> "list[TaskRun]":
    from dq_ledger.airflow.settings import airflow_ledger
    from dq_ledger.ledger.history import History
    from dq_ledger.lineage.sending import current_task_runs

    try:
        # Opened anew, since the provider has forked. Read at its head, since of checks that ran side by side the
        # one that ends last has the last word.
        history = History(airflow_ledger(), task_run.asset)
        return current_task_runs(history, task_run, history.head)
    except DQError as error:
        log.warning("Only this task's assertions are sent, since the ledger cannot be read: %s", error)
        return [task_run]
