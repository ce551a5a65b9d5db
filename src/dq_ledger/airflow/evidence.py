"""What only Airflow can tell a gate: checks that have not finished, and updates that no check has seen."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice

from dq_ledger.errors import LedgerError
from dq_ledger.gates.case import Case
from dq_ledger.gates.conditions import DIED
from dq_ledger.gates.deciding import Hearing
from dq_ledger.gates.judged import Judged
from dq_ledger.gates.reader import Reader
from dq_ledger.gates.upstream import from_afar
from dq_ledger.ledger.decisions import Reason
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import RunKey, TaskRun, Wiring
from dq_ledger.lineage.pins import Trigger
from dq_ledger.names import first_few

# Each instance's state, by map index; -1 for a task that is not mapped, or not yet.
States = Mapping[int, str | None]

_LEFT_OUT = ("skipped", "removed")
_ENDED = ("success", "failed", "upstream_failed", *_LEFT_OUT)
# How far back a producer's DAG is looked for, to learn which of its tasks are checks.
_WIRING_SEARCHED = 64


@dataclass(frozen=True)
class Scheduler:
    """The questions that a gate may ask Airflow."""

    states: Callable[[RunKey, str], States]
    # The latest runs in which one instance of a DAG's task failed, as far as Airflow can tell, each with the time.
    failures: Callable[[str, str, int], Iterable[tuple[str, datetime]]]
    # Newest first.
    events_after: Callable[[datetime], Iterable[Trigger]]
    # The gate's own run, and its tasks that cannot start before the gate ends.
    own_run: RunKey
    held: frozenset[str]


def reasons_from(scheduler: Scheduler, history: History, case: Case) -> list[Reason]:
    """The `incomplete` and `unchecked_update` reasons to close."""
    if not case.current:
        return []
    current = [judged for judged in case.current if not case.waives_run(judged.run.key)]
    incomplete = [reason for judged in current for reason in _incomplete(scheduler, history, case, judged)]
    return [*incomplete, *_killed_since(scheduler, history, case), *_unchecked(scheduler, history, case)]


def pending_ancestors(scheduler: Scheduler, reader: Reader, hearing: Hearing) -> list[Reason]:
    """The `upstream` reasons to close: data was built from a load whose check has given no result yet."""
    waited_for = {
        (ancestor.pin.asset, RunKey(*run)): ancestor
        for ancestor in reversed(hearing.ancestors)
        for run in ancestor.pin.unfinished_runs
        if ancestor.case and not ancestor.case.waives_run(RunKey(*run))
        if ancestor.pin.asset not in hearing.case.policy.ignore
    }
    reasons = [
        from_afar(reason, ancestor)
        for (asset, run), ancestor in waited_for.items()
        for reason in _pending(scheduler, reader.history(asset), run)
    ]
    told = {reason.message for reason in hearing.reasons}  # The ledger may know of a dead check too.
    return [reason for reason in reasons if reason.message not in told]


def event_is_coming(scheduler: Scheduler, history: History, triggers: Sequence[Trigger]) -> bool:
    """Whether a producer that triggered this run still has a check to come that will emit."""
    for run in {trigger.source for trigger in triggers if trigger.source}:
        for task_id, emits in _wiring_of(history, run).checks.items():
            if emits and any(state not in _ENDED for state in scheduler.states(run, task_id).values()):
                return True
    return False


def _incomplete(scheduler: Scheduler, history: History, case: Case, judged: Judged) -> Iterator[Reason]:
    run = judged.run
    wirings = [task_run.wiring for task_run in run.task_runs if task_run.wiring]
    if not wirings:
        return
    # The policy may select only some of the run's task runs, but any result shows that its task did not die.
    recorded = {
        (event.task_id, event.map_index): event
        for event in history.events(run.first, history.head if case.policy.selects else run.position)
        if isinstance(event, TaskRun) and event.key == run.key and not event.staged
    }
    marked = {load.task_id for load in case.carry.failures_of_whole if load.in_check and load.key == run.key}

    def settled(task_id: str, index: int, state: str | None) -> bool:
        told = task_id in marked and state == "failed" and not case.policy.partition
        return told or _explains(recorded.get((task_id, index)), state)

    for what in _wanting(scheduler, run.key, wirings[-1].checks, settled):
        yield judged.reason("incomplete", what)


def _killed_since(scheduler: Scheduler, history: History, case: Case) -> Iterator[Reason]:
    """A check that is killed outright, as for want of memory, runs no callback. Its run is then in no ledger."""
    newest = (task_run for _, judged in case.rulesets for task_run in judged.run.task_runs)
    checks = {
        (each.dag_id, each.task_id): each
        for each in sorted(newest, key=lambda each: each.checked_at)
        if each.wiring and each.task_id in each.wiring.checks and each.ruleset in case.carry.rulesets
    }
    for (dag_id, task_id), check in checks.items():
        # Under a partition, the task may have checked others since.
        latest = history.event(case.carry.rulesets[check.ruleset].last) or check
        for run_id, at in scheduler.failures(dag_id or "", task_id or "", min(check.map_index or 0, 0)):
            run = RunKey(dag_id, run_id)
            later = at > latest.recorded_at and run != check.key and not case.waives_run(run)
            if later and task_id not in {event.task_id for event in history.of_run(run)}:
                message = f"run {run_id} has a check that {DIED}: {task_id}"
                yield Reason(code="incomplete", asset=case.asset, message=message, dag_id=dag_id)


def _wanting(
    scheduler: Scheduler, run: RunKey, checks: Iterable[str], settled: Callable[[str, int, str | None], bool]
) -> Iterator[str]:
    """What to say of a run's checks, other than the instances that are `settled`."""
    unfinished: list[str] = []
    dead: list[str] = []
    for task_id in checks:
        if run == scheduler.own_run and task_id in scheduler.held:
            continue
        for index, state in scheduler.states(run, task_id).items():
            if state not in _LEFT_OUT and not settled(task_id, index, state):
                (dead if state in _ENDED else unfinished).append(task_id if index < 0 else f"{task_id}[{index}]")
    for names, what in ((unfinished, "has not finished"), (dead, DIED)):
        if names:
            yield f"has a check that {what}: {first_few(names)}"


def _pending(scheduler: Scheduler, history: History, run: RunKey) -> Iterator[Reason]:
    """Only a first attempt is waited for: an ancestor's check that runs again is of later data."""
    events = list(history.first_of_run(run, history.head))
    checks = [each for each in events if isinstance(each, TaskRun) and not each.staged]
    recorded = {(check.task_id, check.map_index) for check in checks}
    wiring = next((check.wiring for check in reversed(checks) if check.wiring), None) or _wiring_of(history, run)
    for what in _wanting(scheduler, run, wiring.checks, lambda task_id, index, _: (task_id, index) in recorded):
        # A run that has recorded nothing cannot be waived, so the reason does not point at it.
        named = run._asdict() if events else {"dag_id": run.dag_id}
        yield Reason(code="incomplete", asset=history.asset, message=f"run {run.run_id} {what}", **named)


def _explains(result: TaskRun | None, state: str | None) -> bool:
    """Whether the recorded attempt is the one that left the task in this state."""
    return result is not None and (state == "success" or (state == "failed" and (result.blocked or result.unreachable)))


def _unchecked(scheduler: Scheduler, history: History, case: Case) -> Iterator[Reason]:
    policy = case.policy
    # When the newest check began, for each partition that the gate reads. A backfill is no newest check.
    checked: dict[str | None, datetime] = {}
    for _, judged in case.rulesets:
        for task_run in judged.run.task_runs:
            if task_run.score is not None:
                label = task_run.partition if policy.partition else None
                checked[label] = max(task_run.checked_at, checked.get(label, task_run.checked_at))
    if not checked:
        return
    updates = (
        event
        for event in _borne_out(history, scheduler.events_after(min(checked.values())))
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
            yield Reason(
                code="unchecked_update",
                asset=case.asset,
                message=f"{who} updated it at {event.at:%Y-%m-%d %H:%M:%S} UTC, after its newest check",
                **(source._asdict() if source else {}),
            )
            return


def _borne_out(history: History, events: Iterable[Trigger]) -> Iterator[Trigger]:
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


def _seen_in_own_run(history: History, event: Trigger) -> bool:
    """Whether the event came from a check, from a task downstream of one, or before a check of its own DAG run."""
    checks = [each for each in history.of_run(event.source) if isinstance(each, TaskRun)] if event.source else []
    return any(
        event.task_id == check.task_id
        or (check.score is not None and check.checked_at >= event.at)
        or (check.wiring is not None and event.task_id in check.wiring.emitters_after)
        for check in checks
        if not check.staged
    )


def _wiring_of(history: History, run: RunKey) -> Wiring:
    """The checks of a DAG, from its latest task run: the run in question may have recorded nothing yet."""
    carried = [each.last for each in history.carry(history.head).rulesets.values() if each.dag_id == run.dag_id]
    recent = islice(history.backwards(history.head, batch=1), _WIRING_SEARCHED)
    for event in chain(recent, map(history.event, sorted(carried, reverse=True))):
        if isinstance(event, TaskRun) and event.dag_id == run.dag_id and event.wiring:
            return event.wiring
    return Wiring()
