"""Append to an asset's `runs` chain."""

from typing import Any, TypeVar

from dq_ledger.base import scoring
from dq_ledger.base.times import now
from dq_ledger.ledger import layout
from dq_ledger.ledger.carry import advance
from dq_ledger.ledger.events import FORMAT_VERSION
from dq_ledger.ledger.faults import slot_of
from dq_ledger.ledger.history import History, position_in
from dq_ledger.ledger.runs import Carry, Execution, RunKey, RunsEvent, TaskRun

Recorded = TypeVar("Recorded", bound=RunsEvent)


def record(history: History, event: Recorded) -> Recorded:
    """Append the event, with all that is derived from it and from the head. The history then ends with it."""
    chain, complete = history.chain, summed(event) if isinstance(event, TaskRun) else event
    run_first, faults = 0, None

    def build(head: RunsEvent | None) -> Any:
        nonlocal run_first, faults
        last = head.position if head else 0
        if head:
            history.know(head)
        carry, position = history.carry(last), last + 1
        changes: dict[str, Any] = {"position": position, "recorded_at": now(), "format_version": FORMAT_VERSION}
        if isinstance(complete, Execution):
            run_first = run_first or _claim_run_start(history, carry, complete.key, position)
            changes["run_first"] = min(run_first, position)
        if isinstance(complete, TaskRun) and carry.inputs and (complete.inputs_inherited or not complete.inputs):
            changes |= {"inputs": tuple(each.pin for each in carry.inputs), "inputs_inherited": True}
        placed = complete.model_copy(update=changes)
        carry, faults = advance(carry, history.faults(last), placed)
        return placed.model_copy(update={"carry": history.overflow.store(carry, faults, position, placed.recorded_at)})

    recorded: Recorded = chain.append(build)
    history.know(recorded, faults)
    # A chain that has lost its newest objects would look whole. After a start it would not: that is an open fault.
    if recorded.previous_hash and not (isinstance(recorded, TaskRun) and recorded.started and not recorded.recheck):
        chain.store.claim(layout.successor_path(chain.key, recorded.previous_hash), b"%d\n" % recorded.position)
    return recorded


def summed(task_run: TaskRun) -> TaskRun:
    """The task run with its score, its counts and the slot that a later attempt would take from it."""
    results = task_run.results
    points, possible = scoring.points(results)
    return task_run.model_copy(
        update={
            "slot": task_run.slot if task_run.recheck else slot_of(task_run, external=task_run.external),
            "points": points,
            "points_possible": possible,
            "score": points / possible if possible else None,
            "blocked": any(scoring.blocks(result, task_run.fail_on) for result in results),
            **scoring.tally(results),
        }
    )


def _claim_run_start(history: History, carry: Carry, key: RunKey, position: int) -> int:
    """Tell a new run from one that comes back after years, in one request and without reading the years."""
    run = layout.digest(*key)
    if run in carry.recent_runs:
        return carry.recent_runs[run]
    path = layout.run_start_path(history.chain.key, run)
    return position_in(history.chain.store.claim(path, b"%d\n" % position), path)
