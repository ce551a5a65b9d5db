"""What only Airflow can tell a gate: checks that have not started, and updates that no check has seen."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from dq_ledger.errors import LedgerError
from dq_ledger.gates.conditions import DIED, UNFINISHED, task_name
from dq_ledger.gates.deciding import Assessment
from dq_ledger.gates.facts import Facts
from dq_ledger.gates.steps import ENDED
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.history import History
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import CheckEvent, Execution, RunKey, TaskRun, Wiring
from dq_ledger.lineage.pins import TriggeringEvent

# Each instance's state, by map index; -1 for a task that is not mapped, or not yet.
States = Mapping[int, str | None]
StatesOf = Callable[[RunKey, str], States]

LEFT_OUT = ("skipped", "removed")
# How far back a producer's DAG is looked for, to learn which of its tasks are checks.
_WIRING_SEARCHED = 64


@dataclass(frozen=True)
class Scheduler:
    """The questions that a gate may ask Airflow."""

    states: StatesOf
    # The latest runs in which a DAG's task failed, as far as Airflow can tell, each with the time.
    failures: Callable[[str, str], Iterable[tuple[str, datetime]]]
    # Newest first.
    events_after: Callable[[datetime], Iterable[TriggeringEvent]]
    # The gate's own run, and its tasks that cannot start before the gate ends.
    own_run: RunKey
    held: frozenset[str]


def with_airflow(scheduler: Scheduler, reader: Reader, assessment: Assessment) -> tuple[Assessment, list[Reason]]:
    """The assessment without the reasons that Airflow's task states disprove, and the reasons that they add."""
    facts, history = assessment.facts, reader.history(assessment.facts.asset)
    overruled, added = [], []
    for place, reason in enumerate(assessment.reasons):
        if reason.kind == "running" and reason.dag_id and reason.run_id:
            states = _states_behind(scheduler, reader.history(reason.asset), reason)
            # A check may end between the gate's look at the ledger and its question to Airflow.
            if all(state in ENDED for state in states) and not reader.history(reason.asset).has_grown():
                overruled.append(place)
                died = {"kind": "died", "message": reason.message.replace(UNFINISHED, DIED)}
                called_off = reason.task_id is None and all(state in LEFT_OUT for state in states)
                added += [] if called_off else [reason.model_copy(update=died)]
    newest = [run for name, run in facts.carry.rulesets.items() if facts.policy.ruleset in (None, name)]
    # A check can be killed before it has recorded its start, and then its run is in no ledger.
    failed = [
        RunKey(run.dag_id, run_id)
        for run in newest
        if run.dag_id and run.task_id and run.checked_at
        for run_id, at in scheduler.failures(run.dag_id, run.task_id)
        if at > run.checked_at
    ]
    runs = sorted(
        run
        for run in {*(run.key for run in newest), *failed, *map(RunKey._make, assessment.evidence.runs)}
        if run.dag_id
    )
    told = {(fault.key, fault.task_id, fault.map_index) for fault in facts.faults if not fault.is_verdict}
    added += [
        reason for run in runs if not facts.waives_run(run) for reason in _unstarted(scheduler, history, run, told)
    ]
    return assessment.without(overruled), [*added, *_unchecked(scheduler, history, facts)]


def event_is_coming(scheduler: Scheduler, history: History, runs: Iterable[RunKey]) -> bool:
    """Whether a producer that triggered this run still has a check to come that will emit."""
    checks = ((run, task_id) for run in runs for task_id, emits in wiring_of(history, run).checks.items() if emits)
    return any(state not in ENDED for check in checks for state in scheduler.states(*check).values())


def wiring_of(history: History, run: RunKey) -> Wiring:
    """The checks of a DAG, from its latest check: the run in question may have recorded nothing yet."""
    carried = [each.last for each in history.carry(history.head).rulesets.values() if each.dag_id == run.dag_id]
    recent = islice(history.backwards(history.head, batch=1), _WIRING_SEARCHED)
    for event in chain(recent, map(history.event, sorted(carried, reverse=True))):
        if isinstance(event, CheckEvent) and event.dag_id == run.dag_id and event.wiring:
            return event.wiring
    return Wiring()


def _states_behind(scheduler: Scheduler, history: History, reason: Reason) -> list[str | None]:
    """The state of the check that a reason waits for or, if it names none, of each check of its run."""
    run = RunKey(reason.dag_id, reason.run_id or "")
    if reason.task_id is None:
        return [
            state for task_id in wiring_of(history, run).checks for state in scheduler.states(run, task_id).values()
        ]
    states = scheduler.states(run, reason.task_id)
    # An Airflow that shares the ledger may be running it, so a task that this one does not know is not over.
    return [states.get(-1 if reason.map_index is None else reason.map_index, "removed" if states else None)]


def _unstarted(scheduler: Scheduler, history: History, run: RunKey, told: Collection[object]) -> Iterator[Reason]:
    """The checks of a run that the ledger knows nothing of, since they are yet to start or never did."""
    for task_id in wiring_of(history, run).checks:
        if run == scheduler.own_run and task_id in scheduler.held:
            continue
        for index, state in scheduler.states(run, task_id).items():
            if state in ("success", *LEFT_OUT) or (run, task_id, index) in told:
                continue
            if state in ENDED and _has_recorded_its_failure(history, run, task_id, index):
                continue
            # Nothing is gained by waiting for a task beside the gate: it may need the gate's worker.
            kind = (
                "died" if state in ENDED else "queued" if run == scheduler.own_run and state != "running" else "running"
            )
            message = f"run {run.run_id} {DIED if kind == 'died' else UNFINISHED}: {task_name(task_id, index)}"
            task = {"task_id": task_id, "map_index": index, **run._asdict()}
            yield Reason(code="incomplete", kind=kind, asset=history.asset, message=message, **task)


def _has_recorded_its_failure(history: History, run: RunKey, task_id: str, index: int) -> bool:
    own = (each for each in _of(history, run) if (each.task_id, each.map_index) == (task_id, index))
    attempts = [each for each in own if not (isinstance(each, TaskRun) and each.recheck)]
    last = max(attempts, key=lambda each: each.position, default=None)
    if not isinstance(last, TaskRun):
        return last is not None
    # A check with `by` records each slice by itself, and fails if any of them blocks.
    slices = (each for each in attempts if isinstance(each, TaskRun) and each.checked_at == last.checked_at)
    return any(each.blocked or each.unreachable for each in slices)


def _of(history: History, run: RunKey) -> Iterator[Execution]:
    return chain(history.latest_of_run(run), history.first_of_run(run))


def _unchecked(scheduler: Scheduler, history: History, facts: Facts) -> Iterator[Reason]:
    policy = facts.policy
    # When the newest check began, for each partition that the gate reads. A backfill is no newest check.
    if policy.selects:
        checks = (each for _, gated in facts.latest for each in gated.run.task_runs if each.score is not None)
        began = [(each.partition if policy.partition else None, each.checked_at) for each in checks]
    else:
        began = [(None, run.checked_at) for run in facts.carry.rulesets.values() if run.checked_at]
    checked = dict(sorted(began, key=lambda pair: pair[1]))
    if not checked:
        return
    updates = (
        event
        for event in _found_in_ledger(history, scheduler.events_after(min(checked.values())))
        # An event that was posted by hand comes from no check, whatever summary it was given.
        if (event.position is None or event.source is None)
        and event.at > checked.get(event.partition, min(checked.values()))
        and not (policy.partition and event.partition not in (None, *policy.partition))
        and not (event.source and event.source.dag_id in policy.allow_updates_from)
    )
    for event in updates:
        if not _seen_in_own_run(history, event):
            source = event.source
            who = f"{source.dag_id}.{event.task_id} (run {source.run_id})" if source else "a source outside any DAG"
            coming = source is not None and any(
                state not in ENDED and not (source == scheduler.own_run and task_id in scheduler.held)
                for task_id in wiring_of(history, source).checks
                for state in scheduler.states(source, task_id).values()
            )
            yield Reason(
                code="unchecked_update",
                kind="running" if coming and source != scheduler.own_run else None,
                asset=facts.asset,
                message=f"{who} updated it at {event.at:%Y-%m-%d %H:%M:%S} UTC, after its newest check",
                **(source._asdict() if source else {}),
            )
            return


def _found_in_ledger(history: History, events: Iterable[TriggeringEvent]) -> Iterator[TriggeringEvent]:
    """Airflow's events outlive a ledger that has lost its newest objects, or was restored from a backup."""
    for event in events:
        # The chain is listed again, since the check may have ended after the gate began.
        if (
            event.source
            and (position := event.position or 0) > history.head
            and position > history.chain.last_position()
        ):
            raise LedgerError(
                f"run {event.source.run_id} recorded position {position} of {history.asset!r}, but the ledger at "
                f"{history.chain.store.location} ends at {history.head}. Restore what is lost, or run the check again"
            )
        yield event


def _seen_in_own_run(history: History, event: TriggeringEvent) -> bool:
    """Whether the event came from a check, from a task downstream of one, or before a check of its own DAG run."""
    checks = (each for each in _of(history, event.source) if isinstance(each, TaskRun)) if event.source else ()
    return any(
        event.task_id == check.task_id
        or (check.score is not None and check.checked_at >= event.at)
        or (check.wiring is not None and event.task_id in check.wiring.emitters_after)
        for check in checks
        if not check.staged
    )
