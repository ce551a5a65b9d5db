"""Check by slices: each value of `by` that is new or has changed, and always the newest."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import takewhile
from time import monotonic
from typing import TYPE_CHECKING, Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.text import counted
from dq_ledger.engine.judge import measurement_of
from dq_ledger.engine.lakes.lake import format_of_object
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.evaluating import Evaluated, Found, Slices, too_many
from dq_ledger.engine.slices.slicing import (
    MOST_SLICES,
    NULL,
    Slicing,
    end_of,
    first_day,
    in_order,
    is_ahead,
    is_since,
    newest_of,
    without_day,
)
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import CheckStart, Marks, Pin, TaskRun, marks_key
from dq_ledger.producers.ledger_history import CheckedData, with_history
from dq_ledger.producers.rechecks import Rechecks
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.producers.table_history import TableHistory
from dq_ledger.rules.checks.history import HistoryCheck, Measurement, State
from dq_ledger.rules.checks.monitor import Monitor

if TYPE_CHECKING:
    from dq_ledger.producers.checks import Check

log = logging.getLogger(__name__)

# So many faulted slices join the shared queries. The rest wait for their turn among the rechecks.
_FAULTED_AT_ONCE = 31
_SECONDS_BETWEEN_LINES = 10
_VANISHED = "the slice had rows, and has none now; restore them, waive the run, or shorten the lookback"


@dataclass
class _Choice:
    """The slices that there are since some day, and which of them this check reads."""

    found: Found
    since: datetime
    newest: list[str]
    # Those that are new, have changed or have vanished.
    changed: set[str]
    # Those whose results are this run's, in the order in which they are recorded: the newest comes last.
    own: list[str]
    # The others are read only to see whether a fault was mended.
    read: list[str]


@dataclass
class SlicedCheck:
    """One execution of a check that has `by`. `options` are the engine's."""

    check: "Check"
    source: Any
    options: Mapping[str, Any]
    quarantine: Quarantine | None = None
    _kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    # What each monitor saw in the slices so far, by rule and series, where there is no ledger to ask.
    _seen: dict[tuple[str, str], list[Measurement]] = field(default_factory=dict)
    _tables_past: dict[object, list[State]] = field(default_factory=dict)
    _diagnosed: set[tuple[str, str]] = field(default_factory=set)
    _told_at: float = field(default_factory=monotonic)

    def run(self, as_of: datetime) -> Report:
        """Check each slice within the lookback, and record nothing."""
        try:
            choice, done = self._evaluate(as_of, None, (), ())
        except SourceError as error:
            return self.check.unreachable(without_secrets(str(error)))
        if not choice.own:
            return self._without_slices(as_of)
        return Report.of_slices([self._report(label, done[label], as_of, None) for label in choice.own], choice.since)

    def run_one(self, run_context: RunContext) -> Report:
        """Check the run context's slice again, however old it is."""
        label, slices = str(run_context.partition), self._slices()

        def work() -> Evaluated:
            with slices.opened():
                slices.find(first_day([label], run_context.as_of), {})
                return slices.evaluate({label: run_context.as_of})[label]

        return self._report(label, slices.limits.cancel.run(work), self._now, run_context)

    def execute(
        self, run_context: RunContext, *, recheck: bool, describe: Callable[[Report], Mapping[str, Any]]
    ) -> Report:
        """Record the start, then each slice's results, and check some faulted slices again."""
        check = self.check
        with check.under_way(run_context) as started:
            start = started.history.event(started.started or 0)
            assert isinstance(start, CheckStart)
            before, rechecks = self._marks(started, start), Rechecks(check, started, self.source, self.options, recheck)
            # A later attempt must not pass just because nothing has changed since the one that was blocked.
            redone = {str(each.slice.partition) for each in rechecks.of_slices() if each.key == started.run}
            try:
                choice, done = self._evaluate(started.as_of, before, redone, rechecks.slices_due())
                whole = None if choice.own else self._without_slices(started.as_of)
            except SourceError as error:
                whole = check.unreachable(without_secrets(str(error)))
            if whole:
                return check.record(whole, replace(started, inputs=()), **rechecks.fields, **describe(whole))
            unfinished = _unfinished_builds(started, start)
            again = rechecks.before_results()
            reports: list[Report] = []
            for count, label in enumerate(choice.read, 1):
                self._tell(f"Recording slice {count:,} of {len(choice.read):,}")
                own = replace(started, partition=label)
                report = self._report(label, done[label], started.as_of, own)
                again += rechecks.with_report(label, report)
                if label not in choice.own:
                    continue
                fields: dict[str, Any] = {"more": True}
                if label == choice.own[-1]:
                    pooled = Report.of_slices([*reports, report], choice.since)
                    marks = self._new_marks(choice, done, [*reports, report], started.as_of)
                    fields = {"slices": tuple(choice.own), "marks": marks, **rechecks.fields, **describe(pooled)}
                built = _built(own, start, unfinished if label in choice.changed else ())
                reports.append(check.record(report, built, **fields))
        again += rechecks.after_results()
        left = {str(each.slice.partition) for each in rechecks.of_slices() if each.kind == "blocked"}
        faulted = in_order(left.difference(choice.own))
        return replace(Report.of_slices(reports, choice.since), rechecked=tuple(again), still_blocked=faulted)

    @property
    def _slicing(self) -> Slicing:
        assert self.check.slicing
        return self.check.slicing

    @property
    def _now(self) -> datetime:
        return self.check.moment(None, None)

    @property
    def _rules_mark(self) -> str:
        return digest(self.check.ruleset.fingerprint, self.check.fail_on, repr(self.options.get("reader") or None))

    def _slices(self) -> Slices:
        if isinstance(self.source, DQError):  # It could not even be opened.
            raise SourceError(str(self.source))
        check = self.check
        slicing = replace(self._slicing, progress=self._tell)
        return Slices(check.rendered, self.source, slicing, check.table, check.where, self.options)

    def _tell(self, step: str) -> None:
        if self._slicing.progress:
            self._slicing.progress(step)
        elif monotonic() - self._told_at >= _SECONDS_BETWEEN_LINES:
            self._told_at = monotonic()
            log.info("%s", step)

    def _marks(self, run_context: RunContext, start: CheckStart) -> Marks | None:
        """What the last such check saw. Each frame may be other data, so nothing is known of it."""
        position = start.carry.marks.get(marks_key(start))
        stays = start.slice.has_address or format_of_object(self.source)
        event = run_context.history.event(position) if position and stays else None
        return event.marks if isinstance(event, TaskRun) else None

    def _evaluate(
        self, as_of: datetime, before: Marks | None, redone: Collection[str], faulted: Sequence[str]
    ) -> tuple[_Choice, dict[str, Evaluated]]:
        slices = self._slices()

        def work() -> tuple[_Choice, dict[str, Evaluated]]:
            with slices.opened():
                self._tell("Finding the slices that have changed")
                choice = self._choose(self._find(slices, as_of, before), as_of, before, redone, faulted)
                self._tell(f"Checking {counted(len(choice.read), 'slice')}")
                # The newest slice shows whether the table is fresh. An older one is as fresh as it was in its day.
                ends = {label: None if label in choice.newest else end_of(label) for label in choice.read}
                moments = {label: min(end or as_of, as_of) for label, end in ends.items()}
                afterwards = partial(self._afterwards, {label: moments[label] for label in choice.own})
                return choice, slices.evaluate(moments, afterwards) if moments else {}

        return slices.limits.cancel.run(work)

    def _find(self, slices: Slices, as_of: datetime, before: Marks | None) -> Found:
        """The slices within the lookback or, if no day there has any, from further back."""
        since = self._slicing.since(as_of)
        for first in (since, *([before.since] if before and before.since < since else ()), None):
            known = before.labels_of_files() if before and first and before.since <= first else {}
            found = slices.find(first, known)
            if not all(_may_vanish(label, as_of) for label in found.marks):
                break
        return found

    def _choose(
        self, found: Found, as_of: datetime, before: Marks | None, redone: Collection[str], faulted: Sequence[str]
    ) -> _Choice:
        newest = newest_of(found.marks, as_of)
        since = first_day(newest, self._slicing.since(as_of))
        marks = {label: mark for label, mark in found.marks.items() if is_since(label, since)}
        if len(marks) > MOST_SLICES:
            raise too_many(self._slicing.by, f"{len(marks):,}")
        known = {label: mark for label, mark in (before.slices if before else {}).items() if is_since(label, since)}
        changed = {label for label, mark in marks.items() if known.get(label) != mark}
        changed |= {label for label in known.keys() - marks.keys() if not _may_vanish(label, as_of)}
        unsettled = marks.keys() & (before.again if before and before.rules == self._rules_mark else marks)
        own = {*changed, *unsettled, *(label for label in redone if is_since(label, since))} if marks else set()
        others = [label for label in faulted if is_since(label, since)][:_FAULTED_AT_ONCE] if marks else []
        read = [*in_order({*own, *others} - set(newest)), *newest]
        own.update(newest)
        return _Choice(replace(found, marks=marks), since, newest, changed, [x for x in read if x in own], read)

    def _new_marks(
        self, choice: _Choice, done: Mapping[str, Evaluated], reports: Sequence[Report], as_of: datetime
    ) -> Marks:
        errored = [str(report.partition) for report in reports if report.errored]
        arriving = [label for label in choice.own if self._waits(label, done[label], as_of)]
        files = {mark: [x for x in held if x in choice.found.marks] for mark, held in choice.found.files.items()}
        return Marks(
            since=choice.since,
            rules=self._rules_mark,
            slices=choice.found.marks,
            again=tuple(dict.fromkeys([*errored, *arriving])),
            files={mark: tuple(held) for mark, held in files.items() if held},
            other_files=" ".join(mark for mark, held in files.items() if not held),
        )

    def _without_slices(self, as_of: datetime) -> Report:
        """The report of a source that has no rows."""
        return self.check.run(self.source, moment=as_of, **self.options)

    def _afterwards(self, own: Mapping[str, datetime], label: str, data: Opened, evaluation: Evaluation) -> Evaluation:
        """Keep a slice's failing rows, and diagnose the newest slice in which each rule missed."""
        missed = {(each.rule, each.status) for each in evaluation.results if each.status in ("fail", "warn")}
        if self.quarantine and label in own:
            self.quarantine.file = self.quarantine.note = None
            self.quarantine.take(data, evaluation)
            self._kept[label] = {"quarantine": self.quarantine.file, "quarantine_note": self.quarantine.note}
        if not (self.check.diagnose and label in own and missed - self._diagnosed):
            return evaluation
        from dq_ledger.producers.diagnoses import with_diagnoses

        self._diagnosed |= missed
        return with_diagnoses(data, evaluation, own[label])

    def _waits(self, label: str, done: Evaluated, as_of: datetime) -> bool:
        """Whether the slice has a history check, which cannot yet hold it against whole days."""
        compares = any(isinstance(rule, HistoryCheck) for rule in self.check.ruleset.rules)
        return compares and done.of_timestamps and (end_of(label) or as_of) > as_of

    def _report(self, label: str, done: Evaluated, as_of: datetime, run_context: RunContext | None) -> Report:
        """A slice's report, with its history checks judged against the slices before it."""
        check, evaluation = self.check, done.evaluation
        if done.condition is None:
            excused = _may_vanish(label, as_of)
            evaluation = _each(evaluation, lambda each: _skipped(each, "no rows") if excused else _vanished(each))
        elif self._waits(label, done, as_of):
            evaluation = _each(evaluation, lambda each: _skipped(each, "its day is not over") if each.state else each)
        where = " AND ".join(f"({part})" for part in (done.condition or "1 = 0", check.where) if part)
        own = TableHistory(CheckedData(self.source, check.table, where), label, self.options, self._tables_past)
        if run_context:
            scope = CheckedData(self.source, check.table, check.where)
            evaluation = with_history(evaluation, check.ruleset, run_context, scope, own.judge, by=True)
        else:
            evaluation = _each(evaluation, lambda each: self._without_ledger(each, own, label, as_of))
        return check.report_of(evaluation, partition=label, **self._kept.get(label, {}))

    def _without_ledger(self, result: RuleResult, own: TableHistory, label: str, as_of: datetime) -> RuleResult:
        if not (isinstance(result.definition, Monitor) and result.state):
            return result
        moment, past = end_of(label) or as_of, self._seen.setdefault((result.rule, without_day(label)), [])
        judged = own.judge(result, moment, past)
        past += [measurement_of(moment, judged.state, blocked=False)] if judged.state else []
        return judged


def _unfinished_builds(run_context: RunContext, start: CheckStart) -> list[Pin]:
    """The inputs, if not clean, of the builds whose checks never got to say which slices they had changed."""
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


def _may_vanish(label: str, as_of: datetime) -> bool:
    """Rows that have no day, or one that has not come, are mended by moving them."""
    return label == NULL or is_ahead(label, as_of)


def _each(evaluation: Evaluation, change: Callable[[RuleResult], RuleResult]) -> Evaluation:
    return replace(evaluation, results=tuple(map(change, evaluation.results)))


def _skipped(result: RuleResult, why: str) -> RuleResult:
    return RuleResult(result.definition, "skipped", message=why)


def _vanished(result: RuleResult) -> RuleResult:
    return replace(result, message=_VANISHED) if result.status in ("fail", "warn") else result
