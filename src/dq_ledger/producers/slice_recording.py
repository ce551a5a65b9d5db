"""Record a check that has `by`: a task run for each slice, with what that slice was built from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.engine.lakes.lake import format_of_object
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.slices.slicing import (
    in_order,
)
from dq_ledger.errors import SourceError
from dq_ledger.ledger.runs import CheckStart, Marks, Pin, TaskRun, marks_key
from dq_ledger.producers.checks import Check
from dq_ledger.producers.rechecks import Rechecks
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.producers.slices import SlicedCheck


def execute_by_slices(
    check: Check,
    source: Any,
    run_context: RunContext,
    recheck: bool,
    describe: Callable[[Report], Mapping[str, Any]],
    quarantine: Quarantine | None,
    options: Mapping[str, Any],
) -> Report:
    """What `running.execute` does, for a check that has `by`: each slice gets a task run of its own."""
    sliced = SlicedCheck(check, source, options, quarantine)
    with check.under_way(run_context) as started:
        start = started.history.event(started.started or 0)
        assert isinstance(start, CheckStart)
        before, rechecks = _last_marks(source, started, start), Rechecks(check, started, source, options, recheck)
        # A later attempt must not pass just because nothing has changed since the one that was blocked.
        redone = {str(each.slice.partition) for each in rechecks.of_slices() if each.key == started.run}
        try:
            choice, done = sliced.evaluate(started.as_of, before, redone, rechecks.slices_due())
            whole = None if choice.own else sliced.without_slices(started.as_of)
        except SourceError as error:
            whole = check.unreachable(without_secrets(str(error)))
        if whole:
            return check.record(whole, replace(started, inputs=()), **rechecks.fields, **describe(whole))
        unfinished = _unfinished_builds(started, start)
        again = rechecks.before_results()
        reports: list[Report] = []
        for count, label in enumerate(choice.read, 1):
            sliced.tell(f"Recording slice {count:,} of {len(choice.read):,}")
            own = replace(started, partition=label)
            report = sliced.report(label, done[label], started.as_of, own)
            again += rechecks.with_report(label, report)
            if label not in choice.own:
                continue
            fields: dict[str, Any] = {"more": True}
            if label == choice.own[-1]:
                pooled = Report.of_slices([*reports, report], choice.since)
                marks = sliced.new_marks(choice, done, [*reports, report], started.as_of)
                fields = {"slices": tuple(choice.own), "marks": marks, **rechecks.fields, **describe(pooled)}
            built = _built(own, start, unfinished if label in choice.changed else ())
            reports.append(check.record(report, built, **fields))
    again += rechecks.after_results()
    left = {str(each.slice.partition) for each in rechecks.of_slices() if each.kind == "blocked"}
    faulted = in_order(left.difference(choice.own))
    return replace(Report.of_slices(reports, choice.since), rechecked=tuple(again), still_blocked=faulted)


def _last_marks(source: Any, run_context: RunContext, start: CheckStart) -> Marks | None:
    """The slices as the last such check saw them. None for a frame, since each frame may be different data."""
    position = start.carry.marks.get(marks_key(start))
    stays = start.slice.has_address or format_of_object(source)
    event = run_context.history.event(position) if position and stays else None
    return event.marks if isinstance(event, TaskRun) else None


def _unfinished_builds(run_context: RunContext, start: CheckStart) -> list[Pin]:
    """The faulty inputs of earlier builds whose checks died before they recorded which slices had changed."""
    unchecked = (each for each in run_context.open_faults() if each.kind in ("running", "died", "unreachable"))
    if not any(each.slice.by and each.position != start.position for each in unchecked):
        return []
    finished = start.carry.marks.get(marks_key(start), 0)
    pins: dict[object, Pin] = {}
    for event in takewhile(lambda each: each.position > finished, run_context.history.backwards(start.position - 1)):
        if not (isinstance(event, CheckStart) and event.by) or event.position == start.started:
            continue
        # A decorated task starts before its function has named the rules or the data.
        same_task = start.task_id and (event.dag_id, event.task_id) == (start.dag_id, start.task_id)
        redone = event.key == start.key and start.inputs and (start.load is None or start.load != event.load)
        if (same_task or marks_key(event) == marks_key(start)) and (start.incremental or not redone):
            pins |= {(pin.asset, pin.saw): pin for pin in event.inputs if pin.state != "clean"}
    return list(pins.values())


def _built(run_context: RunContext, start: CheckStart, earlier: Sequence[Pin]) -> RunContext:
    """The run context with what its slice was built from, now and by `earlier` builds."""
    if run_context.inputs and run_context.pins_of:
        inputs, cleared = run_context.pins_of(start.slice.model_copy(update={"partition": run_context.partition}))
        run_context = replace(run_context, inputs=inputs, cleared=cleared)
    return replace(run_context, inputs=(*earlier, *run_context.inputs))
