"""What readers take for granted in an event, beyond its types. A true hash shows only that nobody changed it since."""

from collections.abc import Iterator

from dq_ledger.base import scoring
from dq_ledger.ledger.baselines import BaselinesEvent, Statistics
from dq_ledger.ledger.decisions import Decision
from dq_ledger.ledger.events import Event
from dq_ledger.ledger.runs import Execution, RunsEvent, TaskRun

# What the views' columns hold.
_INTEGERS = range(-(2**63), 2**63)


def flaw(event: Event) -> str | None:
    """How the event contradicts itself or its place, if it does."""
    for name, value in vars(event).items():
        if isinstance(value, int) and value not in _INTEGERS:
            return f"its {name} is over 64 bits"
    if not all(0 <= position <= event.position for position in _own_positions(event)):
        return "it names a position that is not before it"
    if not all(0 <= position < _INTEGERS.stop for position in _other_positions(event)):
        return "it names a position that cannot exist"
    verdicts = (fault for fault in event.carry.faults if fault.is_verdict) if isinstance(event, RunsEvent) else ()
    if not all(fault.rule and fault.ruleset is not None and fault.status and fault.rules for fault in verdicts):
        return "it carries a fault of a rule, and does not say which"
    if isinstance(event, BaselinesEvent) and event.baseline and not _adds_up(event.baseline.statistics):
        return "the counts of its baseline do not add up"
    return _flaw_of_results(event) if isinstance(event, TaskRun) else None


def _flaw_of_results(task_run: TaskRun) -> str | None:
    results = task_run.results
    if not all(0 <= result.weight < _INTEGERS.stop for result in results):
        return "a weight is negative, too great or no number"
    # A gate takes the score from the first line, and what blocks from the others.
    blocked = any(scoring.blocks(result, task_run.fail_on) for result in results if result.status != "pass")
    if (*scoring.points(results), blocked) != (task_run.points, task_run.points_possible, task_run.blocked):
        return "its first line does not agree with its results"
    return None


def _adds_up(batch: Statistics) -> bool:
    return 0 < batch.rows < _INTEGERS.stop and all(
        0 <= (field.distinct or 0) <= field.count <= batch.rows
        and all(0 < count <= field.count for count in field.categories.values())
        and bool(field.quantiles or not field.width)
        for field in batch.fields.values()
    )


def _own_positions(event: Event) -> Iterator[int]:
    for span in event.lost:
        yield from span
    if isinstance(event, Execution):
        yield event.run_first
    if isinstance(event, RunsEvent):
        carry = event.carry
        yield from carry.recent_runs.values()
        yield from (position for run in carry.rulesets.values() for position in (run.first, run.last))
        yield from (carry.mended, *carry.returned_at.values(), *(fault.position for fault in carry.faults))


def _other_positions(event: Event) -> Iterator[int]:
    if isinstance(event, RunsEvent):
        pins = (*(each.pin for each in event.carry.inputs), *(event.inputs if isinstance(event, Execution) else ()))
        yield from (end for pin in pins for end in (pin.first, pin.last))
    if isinstance(event, Decision):
        evidence = event.evidence
        yield from (evidence.position, *evidence.triggers, *evidence.waivers.values(), *evidence.heads.values())
