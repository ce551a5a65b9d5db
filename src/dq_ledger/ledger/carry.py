"""Update the `Carry`, the summary that each object keeps of all before it. faults.py updates the faults."""

from typing import Any

from dq_ledger.ledger.faults import Changes, Faults, applied, changes_of, is_build, is_sliced, same_builder
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.overdue import arrival_after
from dq_ledger.ledger.runs import (
    Carry,
    CheckEvent,
    Execution,
    Input,
    Lineage,
    NewestRun,
    OfRun,
    Reach,
    Retirement,
    RunsEvent,
    TaskRun,
    marks_key,
)

_RECENT_RUNS = 16
_MARKS_KEPT = 64


def advance(carry: Carry, faults: Faults, event: RunsEvent, changed: Changes | None = None) -> tuple[Carry, Faults]:
    """The carry and the open faults after an event. The faults are not yet stored in that carry.

    `changed` is what the event does to the faults, if that is known already.
    """
    changed = changes_of(event, faults, carry) if changed is None else changed
    changes: dict[str, Any] = {"reach_before": carry.reach, "arrival": arrival_after(event, carry.arrival)}
    if any(fault is None and faults[name].kind != "running" for name, fault in changed.items()):
        changes["mended"] = event.position
    if isinstance(event, Retirement):
        changes["rulesets"] = {name: run for name, run in carry.rulesets.items() if name != event.ruleset}
    if isinstance(event, Execution):
        changes |= _recent_runs(carry, event)
        if is_build(event):
            changes |= {"inputs": _inputs(carry, event), "view": event.view}
    if isinstance(event, Lineage) or (isinstance(event, TaskRun) and not event.staged):
        changes["rulesets"] = {
            name: run.model_copy(update={"last": event.position}) if run.key == event.key else run
            for name, run in carry.rulesets.items()
        }
        if isinstance(event, TaskRun):
            changes["reach"] = _reach(carry.reach, event)
            if event.marks:
                others = [item for item in carry.marks.items() if item[0] != marks_key(event)]
                changes["marks"] = dict([*others, (marks_key(event), event.position)][-_MARKS_KEPT:])
            if event.score is not None:
                changes |= {"scored": True, "rulesets": _rulesets(changes["rulesets"], event, carry)}
    return carry.model_copy(update=changes), applied(faults, changed) if changed else faults


def _recent_runs(carry: Carry, event: Execution) -> dict[str, dict[str, int]]:
    run = digest(*event.key)
    others = [item for item in carry.recent_runs.items() if item[0] != run]
    recent = dict([*others, (run, event.run_first)][-_RECENT_RUNS:])
    returns = run not in carry.recent_runs and event.run_first + _RECENT_RUNS <= event.position
    returned = carry.returned_at | ({run: event.position} if returns else {})
    return {"recent_runs": recent, "returned_at": {name: at for name, at in returned.items() if name in recent}}


def _reach(reach: Reach, task_run: TaskRun) -> Reach:
    moment = max(task_run.recorded_at, task_run.as_of)
    times = [time for time in (reach.as_of, reach.ahead) if time]
    future = [time for time in times if time > moment]
    # All that is known of the runs behind a future time is that they are past.
    past = [moment] if reach.as_of in future else [time for time in times if time <= moment]
    partitions = [label for label in (reach.partition, task_run.partition) if label is not None]
    return Reach(
        as_of=max([*past, task_run.as_of]), ahead=min(future, default=None), partition=max(partitions, default=None)
    )


def _rulesets(rulesets: dict[str, NewestRun], task_run: TaskRun, carry: Carry) -> dict[str, NewestRun]:
    newest = rulesets.get(task_run.ruleset)
    if task_run.recheck and newest:
        return rulesets
    candidate = NewestRun(
        **task_run.model_dump(include={"dag_id", "run_id", "task_id", "as_of", "checked_at", "source", "rechecked_to"}),
        first=task_run.run_first,
        last=task_run.position,
        partitioned=task_run.partition is not None or bool(newest and newest.partitioned),
        sliced=is_sliced(task_run.slice, task_run.whole, task_run.ruleset, carry),
    )

    def is_newer(run: NewestRun) -> bool:
        # A time that has not yet come was a wrong clock's.
        return candidate.as_of < run.as_of <= task_run.recorded_at

    if newest is not None and is_newer(newest):
        rulesets[task_run.ruleset] = newest.model_copy(
            update=candidate.model_dump(include={"partitioned", "rechecked_to"})
        )
    # A backfill does not revive a ruleset that its task has since left.
    elif newest or not any(_same_task(run, candidate) and is_newer(run) for run in rulesets.values()):
        rulesets[task_run.ruleset] = candidate
    # A ruleset ends when its task goes on to another in a later run.
    return {name: run for name, run in rulesets.items() if not _same_task(run, candidate) or is_newer(run)}


def _same_task(one: NewestRun, other: NewestRun) -> bool:
    """Whether these are two runs of one task."""
    same = one.task_id is not None and (one.dag_id, one.task_id) == (other.dag_id, other.task_id)
    return same and one.run_id != other.run_id


def _inputs(carry: Carry, event: Execution) -> tuple[Input, ...]:
    """Two loaders may feed one asset, so a build replaces the inputs that it names, and its own earlier ones."""
    named = {pin.asset for pin in event.inputs}
    kept = (each for each in carry.inputs if each.pin.asset not in named and not same_builder(event, each))
    build = event.model_dump(include={*OfRun.model_fields, "partition"})
    ruleset = event.ruleset if isinstance(event, CheckEvent) else None
    return (*kept, *(Input(**build, ruleset=ruleset, pin=pin) for pin in event.inputs))
