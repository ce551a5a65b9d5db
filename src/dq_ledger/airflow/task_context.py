"""What a running Airflow task knows, in the ledger's terms."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial
from itertools import islice
from threading import Lock
from typing import Any

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.exceptions import AirflowRuntimeError

from dq_ledger.airflow import internals
from dq_ledger.airflow.assets import FACETS_KEY, RESULT_KEY
from dq_ledger.airflow.evidence import States, StatesOf, wiring_of
from dq_ledger.airflow.settings import airflow_ledger
from dq_ledger.airflow.wiring import checked_asset, is_asset, is_gate, schedule_assets
from dq_ledger.alerts.outbox import log_errors
from dq_ledger.alerts.results import alert_on_overdue, alert_on_results
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.times import now, to_utc
from dq_ledger.gates.steps import ENDED
from dq_ledger.ledger.faults import NO_LOAD
from dq_ledger.ledger.history import History
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.runs import Fault, RunKey, TaskRun
from dq_ledger.lineage.facets import event_facets
from dq_ledger.lineage.pins import TriggeringEvent
from dq_ledger.producers.report import summary
from dq_ledger.producers.run_context import RunContext, begin, process_has_ended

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
    builds: bool = False,
    began: datetime | None = None,
    **fields: Any,
) -> RunContext:
    """The run context of what this task records. Its inputs are `upstream`, its inlets, and its DAG's schedule.

    `builds` says that the task itself may have built the asset, and not only the tasks before it; and `began`,
    when it can first have read its inputs.
    """
    ti, run, ledger, name = context["ti"], context["dag_run"], ledger or airflow_ledger(), asset_name(asset)
    named = [each for given in listed(upstream) for each in concrete_names(context, given)]
    # All of the schedule: a run by hand has no events, and one that `a` started under `a | b` may read `b` too.
    implied = [*context["task"].inlets, *schedule_assets(context["dag"])] if pin else []
    inputs = [
        *named,
        *(each for given in implied for each in concrete_names(context, given) if asset_name(each) != name),
    ]
    load = _load_before(context) if pin and inputs and not builds else None
    if not pin:
        inputs, fields = [], fields | {"reads": None, "view": False}
    began = began or (_reading_began(context) if inputs else None)
    states = cache(partial(task_states, ti))
    return begin(
        ledger,
        asset,
        dag_id=ti.dag_id,
        run_id=ti.run_id,
        as_of=run.data_interval_end or run.logical_date or run.run_after,
        partition=run.partition_key if partition is None else partition,
        upstream=inputs,
        triggers=triggers(context) if inputs else (),
        began=began and to_utc(began),
        unfinished=partial(_unfinished, ti, states),
        load=load,
        due=_next_loads(context) if builds or _loads_before(context) else (),
        task_id=ti.task_id,
        map_index=_map_index(ti),
        try_number=ti.try_number,
        iteration=context["loop"].index if "loop" in context else None,
        time_limit=context["task"].execution_timeout,
        has_ended=partial(_has_ended, states),
        scrub=internals.masked,
        **fields,
    )


def task_states(ti: Any, run: RunKey, task_id: str) -> States:
    """The state of each instance of one task. One task at a time, since `check_1` may be a task or a map index."""
    with _asking:
        states = ti.get_task_states(dag_id=run.dag_id, task_ids=[task_id], run_ids=[run.run_id]).get(run.run_id, {})
    return {-1 if key == task_id else int(key.rpartition("_")[2]): state for key, state in states.items()}


def _map_index(ti: Any) -> int:
    return -1 if ti.map_index is None else int(ti.map_index)


def _tasks_before(context: Any) -> list[Any]:
    return list(context["dag"].get_task(context["ti"].task_id).get_flat_relatives(upstream=True))


def _loads_before(context: Any) -> set[str]:
    return {task.task_id for task in _tasks_before(context) if not (is_gate(task) or checked_asset(task))}


def _next_loads(context: Any) -> tuple[datetime, ...]:
    """When the DAG is next to run, and the time after; nothing unless its timetable has two more runs."""
    moment = now()
    times: tuple[datetime, ...] = ()
    with log_errors("Reading the DAG's timetable"):  # A user's own timetable may not work in a task.
        later = (each for each in map(to_utc, internals.next_runs(context["dag"], moment)) if each > moment)
        times = tuple(islice(later, 2))
    return times if len(times) == 2 else ()


def _load_before(context: Any) -> str:
    """A digest that changes whenever a task that may have loaded the asset has run again."""
    ti, loads = context["ti"], _loads_before(context)
    if not loads:
        return NO_LOAD + str(ti.run_id)
    durations = internals.task_durations(ti)
    return digest(ti.run_id, repr(sorted(item for item in durations.items() if item[0][0] in loads)))


def _reading_began(context: Any) -> datetime | None:
    """The earliest that the build can have read its inputs: when its run began, or a gate before it opened."""
    ti, run = context["ti"], context["dag_run"]
    gates = [task.task_id for task in _tasks_before(context) if is_gate(task) and not task.get_needs_expansion()]
    decisions = [ti.xcom_pull(task_ids=task_id, map_indexes=-1) for task_id in gates]
    opened = [to_utc(each["decided_at"]) for each in decisions if isinstance(each, dict) and "decided_at" in each]
    return min(opened, default=run.start_date and to_utc(run.start_date))


def _unfinished(ti: Any, states: StatesOf, history: History, runs: set[RunKey]) -> list[RunKey]:
    """Those of these runs, and of the runs at a check of the input now, that have a check which is yet to start."""
    newest = history.carry(history.head).rulesets.values()
    checks = {(run.dag_id, run.task_id) for run in newest if run.dag_id and run.task_id}
    queued = {RunKey(dag_id, run_id) for dag_id, task_id in checks for run_id in _runs_at(ti, dag_id, task_id)}

    def has_more(run: RunKey) -> bool:
        waiting = [
            (task_id, index)
            for task_id in wiring_of(history, run).checks
            for index, state in states(run, task_id).items()
            if state not in ENDED and (run, task_id) != ((ti.dag_id, ti.run_id), ti.task_id)
        ]
        started = {(each.task_id, each.map_index) for each in history.latest_of_run(run)} if waiting else set()
        return not started.issuperset(waiting)

    candidates = {*runs, *queued, *(run.key for run in newest)}
    return [run for run in candidates if run.dag_id in {dag_id for dag_id, _ in checks} and has_more(run)]


def _runs_at(ti: Any, dag_id: str, task_id: str) -> set[str]:
    """A load that has no outlet leaves no trace but that its check is about to run."""
    with _asking:
        if not ti.get_ti_count(dag_id=dag_id, task_ids=[task_id], states=list(_UNDER_WAY)):
            return set()
        # In the order in which a task goes through them, so that none slips between two questions.
        found = [internals.latest_instance(dag_id, task_id, index, state) for state in _UNDER_WAY for index in (-1, 0)]
    return {each.run_id for each in found if each}


def _has_ended(states: StatesOf, fault: Fault) -> bool:
    if fault.task_id is None:
        return process_has_ended(fault)
    return states(fault.key, fault.task_id).get(-1 if fault.map_index is None else fault.map_index) in ENDED


def triggers(context: Any) -> list[TriggeringEvent]:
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


def as_trigger(event: Any) -> TriggeringEvent:
    """An asset event in the ledger's terms."""
    asset, told = asset_name(event.asset), (event.extra or {}).get(RESULT_KEY)
    # A task may hand another asset's summary on, and anyone may post an event.
    if not (isinstance(told, dict) and told.get("asset") == asset and isinstance(told.get("position"), int)):
        told = {}
    key = getattr(event, "partition_key", None)
    # A check by slices has labels of its own. A key that is none of them must not hide their faults.
    key = key if key in told.get("slices", [key]) else None
    return TriggeringEvent(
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


def announce(
    context: Any, asset: object, task_run: TaskRun, ledger: Ledger, notes: dict[str, str] | None = None
) -> dict[str, Any]:
    """Tell of a task run: by the task's alerts, and on the events that it will emit. Returns the summary."""
    if routes := getattr(context["task"], "alert_routes", None):
        alert_on_results(context, routes, ledger, task_run, notes)
        alert_on_overdue(context, routes, ledger, task_run)
    told = summary(task_run, ledger.location)
    extra = {RESULT_KEY: told, FACETS_KEY: event_facets(task_run)}
    for outlet in context["task"].outlets:
        if isinstance(outlet, AssetAlias):
            if isinstance(asset, Asset):
                context["outlet_events"][outlet].add(asset, extra=extra)
        elif is_asset(outlet, task_run.asset):
            context["outlet_events"][outlet].extra.update(extra)
    return told


def skip_downstream(context: Any) -> None:
    """Skip all that is downstream of the running task.

    Airflow's own ways fall short. AirflowSkipException lets `all_done` and `none_failed` tasks run. SkipMixin misses
    the instances of a task that is already expanded, and ends the task as a success, which emits its outlets.
    """
    ti = context["ti"]
    gate = context["dag"].get_task(ti.task_id)
    held = [task for task in gate.get_flat_relatives(upstream=False) if not task.is_teardown]
    if not held:
        return
    group = gate.get_closest_mapped_task_group()
    instances: list[str | tuple[str, int]] = []
    for task in held:
        if group is not None and any(each.group_id == group.group_id for each in task.iter_mapped_task_groups()):
            # In a mapped group, each gate holds back its own branch.
            instances.append((task.task_id, ti.map_index))
        elif task.get_needs_expansion():
            states = task_states(ti, RunKey(ti.dag_id, ti.run_id), task.task_id)
            instances += [(task.task_id, index) for index in states]
        else:
            instances.append(task.task_id)
    internals.skip_instances(ti, [task.task_id for task in held], instances)
