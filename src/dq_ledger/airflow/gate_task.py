"""Decide a gate inside a running Airflow task, and record the decision."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import islice
from typing import Any

from airflow.sdk import AssetAll, AssetAny

from dq_ledger.airflow import internals
from dq_ledger.airflow.evidence import Scheduler, event_is_coming, with_airflow
from dq_ledger.airflow.settings import airflow_ledger
from dq_ledger.airflow.task_context import as_trigger, concrete_names, task_states, triggers
from dq_ledger.base.names import asset_name, listed
from dq_ledger.base.times import now, to_utc
from dq_ledger.errors import LedgerError
from dq_ledger.gates.deciding import Assessment, assess, combine, record_decision
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.gates.watching import WaitingGate, is_under_way, reason_keys
from dq_ledger.ledger.decisions import DECISIONS, Decision
from dq_ledger.ledger.holds import run_label
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import RunKey
from dq_ledger.lineage.pins import TriggeringEvent

# How many of an asset's events are asked for at first.
_EVENTS_READ = 1000
# How many of an asset's latest decisions a waiting gate searches for its own last one.
_DECISIONS_SEARCHED = 50
# Most checks end soon, so a gate keeps its worker for a while before it defers, which needs a triggerer.
_PAUSES = (1, 1, 2, 2, 4, 5, 5, 5, 5)


@dataclass(frozen=True)
class GateResult:
    """What a gate's task decided, for each of its assets and in all."""

    decision: Decision
    parts: list[Decision]
    # What would have to change for the gate to be worth deciding again.
    watches: list[WaitingGate]
    reader: Reader
    # The gate is closed only for now: a check is under way.
    awaits_check: bool


def decide_in_task(
    context: Any, assets: Sequence[Any], policy: QualityPolicy, on_block: str, deadline: datetime | None
) -> GateResult:
    """Decide, and record what the task will do about it. A waiting gate records only a decision that changed."""
    for pause in (*_PAUSES, 0):
        reader = Reader(airflow_ledger())
        decisions, watches, awaits_check = _decide(context, reader, assets, policy, on_block, deadline)
        if awaits_check and on_block in ("skip", "fail"):
            time.sleep(pause)
        # Airflow is asked after the ledger. A check that ended in between may have closed the faults that were read.
        elif not any(reader.history(each.asset).has_grown() for each in decisions if not each.open):
            break
    recorded = []
    for decision in decisions:
        earlier = _unchanged(reader.ledger, decision) if decision.action == "wait" else None
        recorded.append(record_decision(reader.ledger, decision) if earlier is None else earlier)
    return GateResult(combine(recorded), recorded, watches, reader, awaits_check)


def _decide(
    context: Any, reader: Reader, assets: Sequence[Any], policy: QualityPolicy, on_block: str, deadline: datetime | None
) -> tuple[list[Decision], list[WaitingGate], bool]:
    ti = context["ti"]
    names = {asset_name(name): name for asset in assets for name in concrete_names(context, asset)}
    assessed, watches = [], []
    quiet, starting = False, set()
    for asset, airflow_name in names.items():
        events = [trigger for trigger in triggers(context) if trigger.asset == asset]
        scheduler, by_ledger = _scheduler(context, airflow_name), _assess(reader, asset, policy, events)
        assessment, from_airflow = with_airflow(scheduler, reader, by_ledger)
        reasons = [*assessment.reasons, *from_airflow]
        if _starts_a_run(context, asset, _sufficient(context["dag"].timetable)):
            starting.add(asset)
            unfinished = any(reason.code in ("incomplete", "unchecked_update") for reason in reasons)
            runs = {event.source for event in events if event.source}
            quiet = quiet or (unfinished and event_is_coming(scheduler, reader.history(asset), runs))
        assessed.append((assessment, from_airflow))
        watches.append(WaitingGate.of(by_ledger, reasons))
    reasons = [reason for assessment, from_airflow in assessed for reason in (*assessment.reasons, *from_airflow)]
    awaits_check = on_block != "warn" and not quiet and any(map(is_under_way, reasons))
    if not reasons:
        action = "pass"
    else:
        action = "quiet_skip" if quiet and on_block != "warn" else "wait" if awaits_check else on_block
    task = {"dag_id": ti.dag_id, "run_id": ti.run_id, "task_id": ti.task_id, "map_index": ti.map_index}
    task |= {"action": action, "owner": _owner(context), "waits_until": deadline if action == "wait" else None}
    decisions = []
    for assessment, from_airflow in assessed:
        starts = assessment.facts.asset in starting
        run = {"event_starts_a_run": starts, "covers": _covers(context["dag_run"], assessment, starts)}
        decisions.append(assessment.decision(from_airflow, partial(task_states, ti), **task, **run))
    return decisions, watches, awaits_check


def _owner(context: Any) -> str | None:
    owner: str = context["task"].owner
    return None if owner == "airflow" else owner  # Airflow's default names nobody.


def _covers(run: Any, assessment: Assessment, event_starts_a_run: bool) -> tuple[str, ...]:
    """The partitions, runs or date that only this run would publish. Empty if any later run does the same work."""
    policy = assessment.facts.policy
    if labels := policy.partition or listed(run.partition_key):
        return tuple(labels)
    if policy.reads == "new" and assessment.evidence.runs:
        return tuple(run_label(RunKey(*each)) for each in assessment.evidence.runs)
    # A run by hand gets a logical date, which a DAG that events start cannot be relying on.
    if run.logical_date and not (event_starts_a_run and run.run_type == "manual"):
        return (to_utc(run.logical_date).isoformat(),)
    return (run.run_id,) if run.conf else ()


def _sufficient(timetable: Any) -> Any:
    """The schedule's assets, unless a run also waits for the clock, or for a rollup's other partitions."""
    return None if internals.waits_for_more(timetable) else internals.asset_condition(timetable)


def _starts_a_run(context: Any, asset: str, condition: Any) -> bool:
    """Whether an event of this asset alone meets the schedule. Under `a & b` it would wait for the next `b`."""
    if isinstance(condition, AssetAll | AssetAny):
        met = (_starts_a_run(context, asset, part) for part in condition.objects)
        return all(met) if isinstance(condition, AssetAll) else any(met)
    return asset in map(asset_name, concrete_names(context, condition))


def _assess(reader: Reader, asset: str, policy: QualityPolicy, events: list[TriggeringEvent]) -> Assessment:
    partitions = {event.partition for event in events}
    if not policy.partition and None not in partitions:
        policy = policy.model_copy(update={"partition": tuple(sorted(filter(None, partitions)))})
    history = reader.history(asset)
    positions = sorted({event.position for event in events if event.position})
    runs = sorted({event.source for event in events if event.source})
    assessment = assess(reader, asset, policy, triggers=positions, runs=runs)
    for event in events:
        recorded = history.event(event.position) if event.position else None
        if recorded and event.uid and recorded.uid != event.uid:
            raise LedgerError(
                f"an event of {asset!r} names position {event.position}, but the ledger at {reader.ledger.location} "
                "has another run there. Producer and consumer must use the same ledger"
            )
    return assessment


def _scheduler(context: Any, airflow_name: str) -> Scheduler:
    ti = context["ti"]

    def events_after(moment: datetime) -> Iterator[TriggeringEvent]:
        events = internals.asset_events(asset=airflow_name).after(moment.isoformat()).ascending(False)
        seen, limit = 0, _EVENTS_READ
        # Airflow has no offset. An event that arrives meanwhile repeats one, and skips none.
        while True:
            yield from map(as_trigger, events.limit(limit)[seen:])
            if len(events) < limit:
                return
            seen, limit = limit, limit * 4

    return Scheduler(
        states=cache(partial(task_states, ti)),
        failures=_failures,
        events_after=events_after,
        own_run=RunKey(ti.dag_id, ti.run_id),
        held=frozenset(context["dag"].get_task(ti.task_id).get_flat_relative_ids(upstream=False)),
    )


def _failures(dag_id: str, task_id: str) -> list[tuple[str, datetime]]:
    found = [internals.latest_instance(dag_id, task_id, index, "failed") for index in (-1, 0)]
    # Airflow orders them by logical date alone, and Postgres puts the runs that have none first.
    undated = [index for index, each in zip((-1, 0), found, strict=True) if each and each.logical_date is None]
    found += [internals.latest_instance(dag_id, task_id, index, "failed", now()) for index in undated]
    return [(each.run_id, to_utc(each.end_date)) for each in found if each and each.end_date]


def _unchanged(ledger: Ledger, decision: Decision) -> Decision | None:
    """The task's last recorded decision, if it says the same."""
    chain, task = ledger.chain(DECISIONS, decision.asset), {"dag_id", "run_id", "task_id", "map_index", "policy"}
    for position in islice(range(chain.last_position(), 0, -1), _DECISIONS_SEARCHED):
        [earlier] = chain.read([position])
        if isinstance(earlier, Decision) and earlier.model_dump(include=task) == decision.model_dump(include=task):
            same = (earlier.action, earlier.waits_until) == (decision.action, decision.waits_until)
            return earlier if same and reason_keys(earlier.reasons) == reason_keys(decision.reasons) else None
    return None
