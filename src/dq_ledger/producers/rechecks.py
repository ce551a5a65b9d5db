"""Faults heal by themselves: each check also checks again a few of the slices that it once found at fault."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from dq_ledger.base.times import now
from dq_ledger.engine.cancel import CancelledError
from dq_ledger.engine.lakes.lake import format_of_object
from dq_ledger.engine.slices.slicing import SLICES_AT_ONCE, Slicing
from dq_ledger.errors import DQError
from dq_ledger.ledger.faults import changes_of, cover, is_own, is_retry
from dq_ledger.ledger.history import summed
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import CheckEvent, CheckStart, Fault, TaskRun, reads_clock
from dq_ledger.producers.address import can_be_reopened
from dq_ledger.producers.run_context import RunContext

if TYPE_CHECKING:
    from dq_ledger.producers.checks import Check
    from dq_ledger.producers.report import Report

log = logging.getLogger(__name__)


class Rechecks:
    """The rechecks of one check, whose start is recorded. `options` are the engine's."""

    def __init__(
        self, check: "Check", run_context: RunContext, source: Any, options: Mapping[str, Any], on: bool
    ) -> None:
        self._check, self._run_context, self._source, self._options = check, run_context, source, options
        start = run_context.history.event(run_context.started) if run_context.started else None
        self._dead: list[int] = []
        self._overtaken: list[Fault] = []
        self._turn: list[Fault] = []
        # The positions of the faults that this check's own queries have judged.
        self._judged: set[int] = set()
        if not isinstance(start, CheckStart):
            return
        self._start, self._on = start, on
        faults = [each for each in run_context.open_faults() if each.position != start.position]
        running = (fault for fault in faults if fault.kind == "running" and self._is_mine(start, fault))
        self._dead = [fault.position for fault in running if self._is_over(start, fault)]
        if on:
            # The results to come count as a later attempt of these checks, so their own rows must be seen first.
            self._overtaken = list(
                self._due(start, (each for each in faults if not each.rule and is_retry(start, each)))
            )
            newest = run_context.history.carry(start.position).rulesets.get(start.ruleset)
            done = newest.rechecked_to if newest else 0
            in_turn = sorted(faults, key=lambda each: (each.position <= done, each.position))
            others = (fault for fault in self._due(start, in_turn) if fault not in self._overtaken)
            self._turn = list(islice(others, SLICES_AT_ONCE))

    def _due(self, start: CheckStart, faults: Iterable[Fault]) -> Iterator[Fault]:
        """For each check among these faults whose slice this one can read again, one fault that is not waived."""
        reader, seen = Reader(self._run_context.ledger), set()
        for fault in faults:
            ended = fault.kind != "running" or fault.position in self._dead
            wanted = (
                ended and fault.position not in seen and self._is_mine(start, fault) and self._can_read(start, fault)
            )
            if wanted and reader.unwaived(start.asset, [fault], now()):
                seen.add(fault.position)
                yield fault

    @property
    def fields(self) -> dict[str, Any]:
        """What the check's own results record of these."""
        return {"dead": tuple(self._dead), "rechecked_to": self._turn[-1].position if self._turn else 0}

    def before_results(self) -> list[TaskRun]:
        return self._run(self._overtaken)

    def after_results(self) -> list[TaskRun]:
        # The check's results may have closed some.
        left = {fault.position for fault in self._run_context.open_faults()} - self._judged
        return self._run(fault for fault in self._turn if fault.position in left)

    def of_slices(self) -> list[Fault]:
        """The open faults that these rules found in the slices of this check's `by`, but the waived ones."""
        faults = filter(self._is_of_a_slice, self._run_context.open_faults())
        return Reader(self._run_context.ledger).unwaived(self._run_context.asset, faults, now())

    def slices_due(self) -> list[str]:
        """The labels of the faulted slices that this check's own queries can judge, newest first."""
        return [*dict.fromkeys(str(fault.slice.partition) for fault in reversed(self._in_slices))]

    def with_report(self, label: str, report: "Report") -> list[TaskRun]:
        """Recheck a slice by the report that this check has of it anyway."""
        recorded = []
        for fault in [each for each in self._in_slices if each.slice.partition == label]:
            self._judged.add(fault.position)
            if fault.key != self._run_context.run:
                recorded += self._record(fault, self._check, report, self._run_context_of(fault))
        return recorded

    @cached_property
    def _in_slices(self) -> list[Fault]:
        # A template or the clock made other rules of these in the fault's run.
        varies = self._check.templates or any(key.rendering for key in self._start.rules.values())
        return list(self._due(self._start, self.of_slices())) if self._on and not varies else []

    def _is_of_a_slice(self, fault: Fault) -> bool:
        its, ours = fault.slice, self._start.slice
        same = (its.by, its.where) == (ours.by, ours.where) and its.same_data(ours)
        return same and its.is_one_value and fault.ruleset == self._check.ruleset.name

    def _is_mine(self, start: CheckStart, fault: Fault) -> bool:
        if fault.slice.unknown or fault.pin:
            return False
        if is_own(start, fault) and start.ruleset == fault.ruleset:
            return True
        # The same rules from elsewhere will do: a renamed task, or the first instance of a mapped one.
        ours = {key.definition for key in start.rules.values()}
        alike = bool(fault.rules) and all(key.definition in ours for key in fault.rules.values())
        return alike and fault.dag_id == start.dag_id and (start.map_index or 0) <= 0 and self._has_left(start, fault)

    @staticmethod
    def _has_left(start: CheckStart, fault: Fault) -> bool:
        return fault.task_id == start.task_id or bool(start.wiring and fault.task_id not in start.wiring.checks)

    def _is_over(self, start: CheckStart, fault: Fault) -> bool:
        same_task = fault.task_id is not None and fault.instance == start.instance
        return same_task or fault.kind_at(now()) == "died" or self._run_context.has_ended(fault)

    def _can_read(self, start: CheckStart, fault: Fault) -> bool:
        """Whether this check can reach the slice's rows as they were meant, and does not read them anyway."""
        ours, its = start.slice, fault.slice
        if self._is_of_a_slice(fault) and not its.as_of:
            # A Delta or Iceberg table that is given as an object has no address, but is no frame.
            return ours.has_address or format_of_object(self._source) is not None
        same_kind = ours.has_address and its.has_address and bool(ours.table) == bool(its.table)
        # Airflow masks a secret in SQL before it is recorded, and what is left would pick other rows.
        masked = "***" in f"{its.table} {its.where}"
        if masked or fault.staged or its.as_of or not same_kind or cover(start, ours, fault) == "replaced":
            return False
        # Under another label, the same table or file holds other rows by now. Templates in the rules pick their own.
        templated = any(key.rendering for key in fault.rules.values()) and ours.partition == its.partition
        # A check by slices reads only some rows, so it vouches for no other slice and for no verdict on the whole.
        sliced = its.is_one_value or (ours.by and not its.by and its.partition is None and fault.is_verdict)
        if ours.where == its.where and ours.same_data(its) and not (sliced or (templated and not its.by)):
            return False
        if ours.table:
            return ours.same_data(its.model_copy(update={"table": ours.table}))
        return can_be_reopened(its.source, its.location) and can_be_reopened(ours.source, ours.location)

    def _run(self, faults: Iterable[Fault]) -> list[TaskRun]:
        recorded = []
        for fault in faults:
            try:
                recorded += self._recheck(fault)
            except CancelledError:
                raise
            except DQError as error:
                log.warning("Run %s could not be checked again: %s", fault.run_id, error)
        return recorded

    def _recheck(self, fault: Fault) -> list[TaskRun]:
        """Record a later attempt of the fault's run, if that would close any of its faults."""
        rows = fault.slice
        address = rows.model_dump(include={"source", "location", "table"})
        try:
            check = self._check.of_other_rows(address, rows.where, self._renderer(fault))
        except DQError:
            return []  # A template has changed since, and only its own run can render it.
        by_clock = any(reads_clock(rule.definition(), check.templates) for rule in check.ruleset.rules)
        if (by_clock and fault not in self._overtaken) or any("***" in text for text in check.templates.values()):
            return []
        run_context = self._run_context_of(fault)
        source = self._source if rows.table or self._is_of_a_slice(fault) else rows.location or rows.source
        if rows.by and rows.is_one_value:
            from dq_ledger.producers.slices import SlicedCheck  # Other checks need none of it.

            check.slicing = Slicing(rows.by)
            report = SlicedCheck(check, source, self._options).run_one(run_context)
        else:
            moment = fault.as_of if rows.where or rows.partition else fault.since
            report = check.run(source, moment=moment, run_context=run_context, **self._options)
        return self._record(fault, check, report, run_context)

    def _run_context_of(self, fault: Fault) -> RunContext:
        run = fault.model_dump(include={"task_id", "map_index", "iteration", "unnamed", "as_of"})
        unbuilt: dict[str, Any] = {"inputs": (), "cleared": (), "view": False, "incremental": False, "whole": False}
        label = fault.slice.partition
        return replace(
            self._run_context, run=fault.key, partition=label, try_number=None, started_at=now(), **run, **unbuilt
        )

    def _record(self, fault: Fault, check: "Check", report: "Report", run_context: RunContext) -> list[TaskRun]:
        history = run_context.history
        attempt = check.task_run(report, run_context, recheck=True, slot=fault.slot, dead=tuple(self._dead))
        before = history.faults(history.head)
        placed = summed(attempt).model_copy(update={"position": history.head + 1})
        changes = changes_of(placed, before, history.carry(history.head))
        if not attempt.read_its_rows or all(changes.values()):
            return []
        return [run_context.record(attempt)]

    def _renderer(self, fault: Fault) -> Callable[[str], str]:
        """Renders the rules' templates as the fault's run did."""

        def render(text: str) -> str:
            if text not in self._check.templates:
                return text
            event = self._run_context.history.event(fault.position)
            if not (isinstance(event, CheckEvent) and event.format_version > 1 and text in event.rendered):
                raise DQError("its template was another")
            return event.rendered[text]

        return render
