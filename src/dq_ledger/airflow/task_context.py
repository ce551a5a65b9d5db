"""What a running Airflow task knows, in the ledger's terms."""

from collections.abc import Iterator
from functools import partial
from threading import Lock
from typing import Any

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.exceptions import AirflowRuntimeError

from dq_ledger.airflow import internals
from dq_ledger.airflow.assets import FACETS_KEY, RESULT_KEY
from dq_ledger.airflow.settings import airflow_ledger
from dq_ledger.airflow.wiring import is_asset, schedule_assets
from dq_ledger.alerts.results import alert_on_results
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import RunKey, TaskRun
from dq_ledger.lineage.facets import event_facets
from dq_ledger.lineage.pins import Trigger
from dq_ledger.names import asset_name, listed
from dq_ledger.producers.occasion import Occasion, begin
from dq_ledger.producers.report import summary
from dq_ledger.redact import without_secrets
from dq_ledger.times import to_utc

_UNDER_WAY = ("scheduled", "queued", "running", "up_for_retry")
# Inputs are pinned in several threads, and a task has one channel to Airflow.
_asking = Lock()


def begin_in_task(
    context: Any,
    asset: object,
    *,
    ledger: Ledger | None = None,
    partition: object = None,
    upstream: object = None,
    pin: bool = True,
    **fields: Any,
) -> Occasion:
    """The occasion of what this task records. Its inputs are `upstream`, its inlets, and its DAG's schedule."""
    ti, run = context["ti"], context["dag_run"]
    # All of the schedule: a run by hand has no events, and one that `a` started under `a | b` may read `b` too.
    inputs = [*listed(upstream), *context["task"].inlets, *schedule_assets(context["dag"])] if pin else []
    return begin(
        ledger or airflow_ledger(),
        asset,
        dag_id=ti.dag_id,
        run_id=ti.run_id,
        as_of=run.data_interval_end or run.logical_date or run.run_after,
        partition=run.partition_key if partition is None else partition,
        upstream=[name for given in inputs for name in concrete_names(context, given)],
        triggers=triggers(context) if pin else (),
        run_began=run.start_date and to_utc(run.start_date),
        runs_at=partial(_runs_at, ti),
        task_id=ti.task_id,
        map_index=-1 if ti.map_index is None else ti.map_index,
        try_number=ti.try_number,
        iteration=context["loop"].index if "loop" in context else None,
        scrub=lambda text: without_secrets(internals.masked(text)),
        **fields,
    )


def _runs_at(ti: Any, dag_id: str, task_id: str) -> set[str]:
    """A load that has no outlet leaves no trace but that its check is under way."""
    with _asking:
        if not ti.get_ti_count(dag_id=dag_id, task_ids=[task_id], states=list(_UNDER_WAY)):
            return set()
        # In the order in which a task goes through them, so that none slips between two questions.
        found = [internals.latest_instance(dag_id, task_id, index, state) for state in _UNDER_WAY for index in (-1, 0)]
    return {each.run_id for each in found if each}


def triggers(context: Any) -> list[Trigger]:
    """The asset events that started this task's DAG run."""
    run = context["dag_run"]
    return [as_trigger(_with_key(event) if run.partition_key else event) for event in run.consumed_asset_events or ()]


def _with_key(event: Any) -> Any:
    """Airflow 3.2 leaves the partition key out of a run's events, and gives it when asked for the asset's."""
    if hasattr(event, "partition_key"):
        return event
    moment = event.timestamp.isoformat()
    same = internals.asset_events(asset=event.asset.name).after(moment).before(moment)
    return next((each for each in same if each.source_run_id == event.source_run_id), event)


def as_trigger(event: Any) -> Trigger:
    """An asset event in the ledger's terms."""
    asset, told = asset_name(event.asset), (event.extra or {}).get(RESULT_KEY)
    # A task may hand another asset's summary on, and anyone may post an event.
    if not (isinstance(told, dict) and told.get("asset") == asset and isinstance(told.get("position"), int)):
        told = {}
    key = getattr(event, "partition_key", None)
    return Trigger(
        asset=asset,
        at=to_utc(event.timestamp),
        source=RunKey(event.source_dag_id, event.source_run_id) if event.source_run_id else None,
        task_id=event.source_task_id,
        partition=key and (told.get("partition") or key),
        position=told.get("position"),
        uid=told.get("run_uid"),
    )


def concrete_names(context: Any, given: Any) -> Iterator[str]:
    """The name of the asset that is meant; for an alias, of those that it stood for in this run, or else last."""
    by_name, by_uri = internals.reference_types()
    if isinstance(given, AssetAlias):
        events = context["dag_run"].consumed_asset_events or ()
        events = [event for event in events if any(alias.name == given.name for alias in event.source_aliases)]
        if not events:
            recent = list(internals.asset_events(alias=given.name).ascending(False).limit(1000))
            last = [(event.source_dag_id, event.source_run_id) for event in recent[:1]]
            events = [event for event in recent if (event.source_dag_id, event.source_run_id) in last]
        # An alias that never stood for anything is an asset of which nothing is known.
        yield from dict.fromkeys(event.asset.name for event in events) or [given.name]
    elif isinstance(given, str):
        yield given
    elif isinstance(given, Asset | by_name):
        yield given.name
    elif isinstance(given, by_uri):
        try:
            yield context["outlet_events"][given].key.name
        except AirflowRuntimeError:  # No asset has that URI, so nothing is known of it.
            yield given.uri


def announce(context: Any, asset: object, task_run: TaskRun, ledger: Ledger) -> dict[str, Any]:
    """Tell of a task run: by the task's alerts, and on the events that it will emit. Returns the summary."""
    if routes := getattr(context["task"], "alert_routes", None):
        alert_on_results(context, routes, ledger, task_run)
    told = summary(task_run, ledger.location)
    extra = {RESULT_KEY: told, FACETS_KEY: event_facets(task_run)}
    for outlet in context["task"].outlets:
        if isinstance(outlet, AssetAlias):
            if isinstance(asset, Asset):
                context["outlet_events"][outlet].add(asset, extra=extra)
        elif is_asset(outlet, task_run.asset):
            context["outlet_events"][outlet].extra.update(extra)
    return told
