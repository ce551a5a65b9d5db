"""Everything that we use below Airflow's public interface. Read this file first when Airflow is upgraded.

Nothing here has a fallback: if Airflow renames something, the call fails instead of quietly answering "no".
Imports are late, since DAG files, tasks, commands and the API server each need only a part.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

# In a program that a task has started


def database_is_hidden() -> bool:
    """Airflow gives a task, and so its children, a database URL that leads nowhere."""
    return os.environ.get("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "").startswith("airflow-db-not-allowed:")


def do_without_a_hidden_database() -> None:
    """Importing Airflow would fail on that URL. Its own virtualenv tasks set this, so that it opens no database."""
    if "airflow" not in sys.modules and database_is_hidden():
        os.environ["PYTHON_OPERATORS_VIRTUAL_ENV_MODE"] = "1"


# Inside a running task


def in_task() -> bool:
    """Whether this process has a supervisor to ask, as tasks, their callbacks and triggers do."""
    # Where the runner is not loaded no task is running, and loading it takes seconds.
    if (runner := sys.modules.get("airflow.sdk.execution_time.task_runner")) is None:
        return False
    if "SUPERVISOR_COMMS" in vars(runner):
        return True
    runner.__annotations__["SUPERVISOR_COMMS"]  # It is declared there, and set only under a supervisor.
    return False


def _ask_supervisor(message: Any) -> Any:
    from airflow.sdk.execution_time import task_runner

    return task_runner.SUPERVISOR_COMMS.send(message)


def skip_instances(ti: Any, task_ids: list[str], instances: list[str | tuple[str, int]]) -> None:
    """Skip task instances now, and again if one of those tasks is cleared alone."""
    from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED
    from airflow.sdk.execution_time.comms import SkipDownstreamTasks

    ti.xcom_push(XCOM_SKIPMIXIN_KEY, {XCOM_SKIPMIXIN_SKIPPED: task_ids})
    _ask_supervisor(SkipDownstreamTasks(tasks=instances))


def latest_instance(dag_id: str, task_id: str, map_index: int, state: str, before: datetime | None = None) -> Any:
    """A task's instance in that state, from the run of the greatest logical date; None if there is none."""
    from airflow.sdk import TaskInstanceState
    from airflow.sdk.execution_time.comms import GetPreviousTI

    place = {"dag_id": dag_id, "task_id": task_id, "map_index": map_index}
    asked = GetPreviousTI.model_validate({**place, "state": TaskInstanceState(state), "logical_date": before})
    return _ask_supervisor(asked).task_instance


def task_durations(ti: Any) -> dict[tuple[str, int], float | None]:
    """How long each finished task instance of the run took. Airflow gives a task no other sign of a rerun."""
    return {
        (each["task_id"], each["map_index"]): each["duration"] for each in ti.get_task_breadcrumbs(ti.dag_id, ti.run_id)
    }


def asset_events(*, asset: str | None = None, alias: str | None = None) -> Any:
    """The events of an asset or an alias that need not be an inlet of the task."""
    from airflow.sdk.execution_time.context import InletEventsAccessor

    return InletEventsAccessor(asset_name=asset, alias_name=alias)


def gauge(name: str, value: float, tags: dict[str, str] | None) -> None:
    """Set a gauge of the metrics backend that the task's runner has set up."""
    from airflow.sdk.observability.stats import Stats

    Stats.gauge(name, value, tags=tags)


def masked(text: str) -> str:
    """The text without the secrets that Airflow knows of."""
    from airflow.sdk._shared.secrets_masker import redact

    return str(redact(text))


# DAGs and their tasks


def reference_types() -> tuple[type[Any], type[Any]]:
    """The classes of `Asset.ref(name=...)` and of `Asset.ref(uri=...)`."""
    from airflow.sdk.definitions.asset import AssetNameRef, AssetUriRef

    return AssetNameRef, AssetUriRef


def mapped_arguments(task: Any) -> Mapping[str, Any]:
    """The arguments that all instances of a mapped task share."""
    arguments: Mapping[str, Any] = task.partial_kwargs
    return arguments


def mapped_class(task: Any) -> Any:
    """The operator of a mapped task."""
    return task.operator_class


def skips_downstream(task: Any) -> bool:
    """Whether the task may skip those after it, as a branch does."""
    return bool(task.inherits_from_skipmixin)


def add_post_execute(task: Any, hook: Callable[..., None]) -> None:
    """Have the hook called when the task has succeeded, after its own `post_execute`."""
    earlier = task.partial_kwargs.get("post_execute") if task.is_mapped else task._post_execute_hook

    def both(context: Any, result: Any = None) -> Iterator[Any]:
        # Airflow puts the `Metadata` that a hook yields on the task's events.
        if earlier and inspect.isgenerator(returned := earlier(context, result)):
            yield from returned
        hook(context, result)

    if task.is_mapped:
        task.partial_kwargs["post_execute"] = both
    else:
        task._post_execute_hook = both


def in_place_of(stand_in: Any, real: Any) -> Any:
    """The operator to run for a task: `real`, with the stand-in's place in its DAG and all of its settings."""
    vars(real).update(vars(stand_in))
    return real.prepare_for_execution()


def event_contents(accessor: Any) -> dict[str, Any]:
    """What a task has put on one of its asset events; nothing if that is empty."""
    keys = sorted(accessor.partition_keys) if _airflow_version() >= (3, 3) else []
    return {"extra": dict(accessor.extra), "partition_keys": keys} if accessor.extra or keys else {}


def add_to_event(accessor: Any, contents: Mapping[str, Any]) -> None:
    """Put on an event what `event_contents` gave."""
    accessor.extra.update(contents["extra"])
    if contents["partition_keys"]:
        accessor.add_partitions(contents["partition_keys"])


def asset_condition(timetable: Any) -> Any:
    """The assets that a timetable waits for, as an asset, an alias or a combination; None for a clock alone."""
    return timetable.asset_condition


def waits_for_more(timetable: Any) -> bool:
    """Whether a run needs more than its assets' events: the clock too, or a rollup's other partitions."""
    from airflow.sdk import PartitionedAssetTimetable

    def flag(of: Any, name: str) -> bool:
        # Airflow gained these flags after 3.2, with the kinds of schedule that set them.
        return bool(getattr(of, name) if _airflow_version() >= (3, 4) else getattr(of, name, False))

    mappers = []
    if isinstance(timetable, PartitionedAssetTimetable):
        mappers = [timetable.default_partition_mapper, *timetable.partition_mapper_config.values()]
    return flag(timetable, "asset_gated") or any(flag(mapper, "is_rollup") for mapper in mappers)


def waits_for_the_clock(timetable: Any) -> bool:
    """Whether a timetable with assets starts its runs by the clock, so that each has a logical date."""
    return _airflow_version() >= (3, 4) and bool(timetable.asset_gated)


def next_runs(dag: Any, after: datetime) -> Iterator[datetime]:
    """When the DAG's timetable starts its runs, from that time on. Nothing if it does not go by the clock."""
    import pendulum
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    timetable, interval = coerce_to_core_timetable(dag.timetable), None
    if not timetable.periodic or timetable.active_runs_limit or waits_for_more(dag.timetable):
        return
    start = pendulum.instance(max(after, dag.start_date or after))
    restriction = TimeRestriction(earliest=start, latest=dag.end_date and pendulum.instance(dag.end_date), catchup=True)
    while info := timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction):
        if (interval := info.data_interval) is None:
            return
        # A run with a data interval starts at its end, so the run before it ends where this one begins.
        yield from (interval.start,) if interval.start < interval.end and start <= interval.start else ()
        start = info.run_after.add(microseconds=1)
        yield info.run_after


def _airflow_version() -> tuple[int, ...]:
    from airflow import __version__

    return tuple(map(int, __version__.split(".")[:2]))


def load_dags(folder: Path | None) -> tuple[list[Any], dict[str, str]]:
    """The DAGs in a folder, by default Airflow's, and the error of each file that failed to load."""
    from airflow.dag_processing.dagbag import BundleDagBag
    from airflow.sdk import conf

    path = (folder or Path(conf.get_mandatory_value("core", "dags_folder"))).absolute()
    bag = BundleDagBag(dag_folder=path, bundle_path=path if path.is_dir() else path.parent)
    return list(bag.dags.values()), bag.import_errors


# Connections


def stored_connection(conn_id: str) -> Any:
    """A connection, outside a task: there the SDK does not look in Airflow's database."""
    from airflow.models import Connection

    return Connection.get_connection_from_secrets(conn_id)


def let_hooks_read_the_database() -> None:
    """A hook looks its connection up again. Airflow's own commands set this, so that it looks in their database too."""
    if not (in_task() or database_is_hidden()):
        os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")


def aws_session(connection: Any) -> Any:
    """The Amazon provider's session, which assumes the connection's role and renews it."""
    from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory
    from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper

    # Not through a hook, which would look the connection up again and, outside a task, go on without it.
    return SessionFactory(conn=AwsConnectionWrapper(connection)).create_session(deferrable=True)


# The API server


def api_server() -> tuple[str, Any]:
    """The API server's root path, and the FastAPI dependency that gives the user who is logged in."""
    from airflow.api_fastapi.app import API_ROOT_PATH
    from airflow.api_fastapi.core_api.security import GetUserDep

    return API_ROOT_PATH, GetUserDep


def auth_manager() -> Any:
    """The API server's auth manager."""
    from airflow.api_fastapi.app import get_auth_manager

    return get_auth_manager()


def readable_dags(user: Any) -> dict[str, bool]:
    """Each DAG in Airflow's database, and whether the user may read it."""
    from airflow.models import DagModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session(scoped=False) as session:
        readable = auth_manager().get_authorized_dag_ids(user=user, session=session)
        return {dag_id: dag_id in readable for dag_id in session.scalars(select(DagModel.dag_id))}


def live_dags() -> set[str]:
    """The DAGs that still have a file. One whose file fails to load counts, since it will be back."""
    from airflow.models import DagModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session(scoped=False) as session:
        return set(session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale | DagModel.has_import_errors)))


def has_asset_tabs() -> bool:
    """Whether a plugin can add a tab to an asset's page. An older Airflow refuses a plugin that tries."""
    return _airflow_version() >= (3, 4)


def stored_assets() -> Iterator[tuple[str, str, str]]:
    """The name, the id and the URI of each asset in Airflow's database."""
    from airflow.models.asset import AssetModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session(scoped=False) as session:
        for name, asset_id, uri in session.execute(select(AssetModel.name, AssetModel.id, AssetModel.uri)):
            yield name, str(asset_id), uri


# The OpenLineage provider


def openlineage_settings() -> Any:
    """The provider's `conf` module."""
    from airflow.providers.openlineage import conf

    return conf


def openlineage_adapter() -> Any:
    """The class that makes the provider's client and its run ids."""
    from airflow.providers.openlineage.plugins.adapter import OpenLineageAdapter

    return OpenLineageAdapter


def openlineage_dataset(asset: Any) -> Any:
    """An asset as the provider names it, or None."""
    from airflow.providers.openlineage.utils.utils import translate_airflow_asset

    return translate_airflow_asset(asset, None)


def openlineage_reports(task: Any) -> bool:
    """Whether the provider's settings let the task's events reach the server."""
    from airflow.providers.openlineage.utils.utils import is_operator_disabled, is_selective_lineage_enabled

    try:
        from airflow.providers.openlineage.utils.emission_policy import resolve_task_emission_policy
    except ImportError:  # An older provider.
        return not is_operator_disabled(task) and is_selective_lineage_enabled(task)
    return resolve_task_emission_policy(task, task.dag_id, task.task_id).emit


def openlineage_namespace(database_info: Any) -> str:
    """The namespace that the provider gives a database's tables."""
    from airflow.providers.openlineage.sqlparser import SQLParser

    return SQLParser.create_namespace(database_info)


def openlineage_inputs(hook: Any, database_info: Any, sql: str) -> Sequence[Any]:
    """The datasets that a query reads. The provider only parses it, and looks them up in the information schema."""
    from airflow.providers.openlineage.sqlparser import SQLParser
    from airflow.providers.openlineage.utils.utils import should_use_external_connection

    # Not `get_openlineage_facets_with_sql`, whose older releases look the connection up again, and may miss it.
    connects, engine = should_use_external_connection(hook), None
    with suppress(Exception):  # The parser does without one.
        engine = hook.get_sqlalchemy_engine() if connects else None
    parser = SQLParser(hook.get_openlineage_database_dialect(hook.connection), hook.get_openlineage_default_schema())
    return parser.generate_openlineage_metadata_from_sql(
        sql, hook, database_info, sqlalchemy_engine=engine, use_connection=connects
    ).inputs
