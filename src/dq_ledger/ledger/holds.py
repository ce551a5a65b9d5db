"""Who is held: the consumer runs that a gate stopped or that never started, and whose work no later run has done."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from dq_ledger.ledger.decisions import Decision, Evidence
from dq_ledger.ledger.runs import RunKey

# After this long, a run that later ones have gone past is taken as given up, and a silent consumer as gone.
REMEMBERED = timedelta(days=35)

State = Literal["skipped", "failed", "waiting", "timed_out", "not_started"]


@dataclass(frozen=True)
class FailedTask:
    """A producer's task whose last attempt failed, so that it emitted no asset event."""

    run: RunKey
    task_id: str | None
    map_index: int | None
    position: int
    at: datetime


@dataclass(frozen=True)
class Hold:
    """A consumer's run that is held by a gate on `asset`. It has no `run_id` if it never started."""

    asset: str
    dag_id: str
    run_id: str | None
    task_id: str | None
    map_index: int | None
    owner: str | None
    state: State
    since: datetime
    # The position of the decision that holds it or, if it never started, of its gate's latest.
    decision: int
    policy: dict[str, Any]
    # The assets that its reasons name, with those between.
    causes: tuple[str, ...]
    # The producers' runs that started it, or should have.
    triggers: tuple[RunKey, ...]
    # For a quiet skip, and for a run that never started: the tasks whose event did not come.
    failed: tuple[FailedTask, ...]
    covers: tuple[str, ...]
    event_starts_a_run: bool
    waits_until: datetime | None
    evidence: Evidence

    def __str__(self) -> str:
        return f"run {self.run_id} of {self.dag_id}" if self.run_id else self.dag_id


def hold_of(decision: Decision, moment: datetime, failed: Sequence[FailedTask] = ()) -> Hold:
    """The run of a closed gate's decision."""
    state: State = "failed" if decision.action == "fail" else "skipped"
    if decision.action == "wait":
        state = "timed_out" if decision.waits_until and decision.waits_until <= moment else "waiting"
    named = (asset for reason in decision.reasons for asset in (reason.asset, *reason.path))
    same = ("asset", "run_id", "task_id", "map_index", "owner", "policy", "covers", "event_starts_a_run", "waits_until")
    return Hold(
        **{name: getattr(decision, name) for name in same},
        evidence=decision.evidence,
        dag_id=decision.dag_id or "",
        state=state,
        since=decision.decided_at,
        decision=decision.position,
        causes=tuple(dict.fromkeys((decision.asset, *named))),
        triggers=_triggers(decision),
        failed=tuple(failed),
    )


def holds_of(decisions: Iterable[Decision], failed: Sequence[FailedTask], moment: datetime) -> list[Hold]:
    """Who is held by the gates on one asset, oldest first. `decisions` are in the order of their positions."""
    consumers: dict[str, list[Decision]] = defaultdict(list)
    for decision in decisions:
        if decision.dag_id:
            consumers[decision.dag_id].append(decision)
    found = []
    for its in consumers.values():
        gates = dict.fromkeys(each.task_id for each in its)
        held = [hold for gate in gates for hold in _stopped([d for d in its if d.task_id == gate], failed, moment)]
        found += [*held, *_not_started(its, held, failed, moment)]
    return sorted(found, key=lambda hold: hold.since)


def _stopped(decisions: list[Decision], failed: Sequence[FailedTask], moment: datetime) -> Iterator[Hold]:
    # The runs in the order in which they first came to the gate, each with the last word of each of its instances.
    runs: dict[str | None, dict[object, Decision]] = defaultdict(dict)
    for decision in decisions:
        runs[decision.run_id][decision.map_index, *decision.policy.get("partition", ())] = decision
    # What the runs after the one at hand have done; None while none of them has got through.
    done: set[str] | None = None
    for instances in reversed(runs.values()):
        for decision in instances.values():
            is_over = done is not None and (
                done.issuperset(decision.covers) or decision.decided_at < moment - REMEMBERED
            )
            if decision.open or decision.action == "warn" or is_over:
                continue
            if decision.action != "quiet_skip":
                yield hold_of(decision, moment)
            elif awaited := [each for each in failed if _was_awaited(decision, each)]:
                yield hold_of(decision, moment, awaited)
        if all(each.action in ("pass", "warn") or (each.open and not each.action) for each in instances.values()):
            done = {*(done or ()), *(work for each in instances.values() for work in each.covers)}


def _was_awaited(decision: Decision, task: FailedTask) -> bool:
    triggers = _triggers(decision)
    return task.run in triggers if triggers else task.position > decision.evidence.position


def _not_started(
    decisions: list[Decision], held: list[Hold], failed: Sequence[FailedTask], moment: datetime
) -> Iterator[Hold]:
    """The runs of one consumer that a failed producer would have started."""
    last, seen = decisions[-1], {run for each in decisions for run in _triggers(each)}
    if not (last.event_starts_a_run or last.evidence.runs) or last.decided_at < moment - REMEMBERED:
        return
    # A consumer that takes each event by itself lacks one run for each. For any other, its next run will do.
    each_event = bool(last.covers and last.evidence.runs)
    if not each_event and any(not hold.covers for hold in held):
        return
    producers, after = {run.dag_id for run in seen}, (decisions[0] if each_event else last).evidence.position
    missing: dict[RunKey | None, list[FailedTask]] = defaultdict(list)
    for task in failed:
        is_its = not producers or task.run.dag_id in producers
        if is_its and task.position > after and not (each_event and task.run in seen):
            missing[task.run if each_event else None].append(task)
    for run, tasks in missing.items():
        yield replace(
            hold_of(last, moment, tasks),
            run_id=None,
            map_index=None,
            state="not_started",
            since=min(task.at for task in tasks),
            # Its partition is not the last run's.
            policy={key: value for key, value in last.policy.items() if key != "partition" or not each_event},
            causes=(last.asset,),
            triggers=tuple(dict.fromkeys(task.run for task in tasks)),
            covers=(run_label(run),) if run else (),
            waits_until=None,
        )


def run_label(run: RunKey) -> str:
    """How `covers` names the data of a producer's run."""
    return f"{run.dag_id}/{run.run_id}"


def _triggers(decision: Decision) -> tuple[RunKey, ...]:
    return tuple(map(RunKey._make, decision.evidence.runs))
