"""Evaluate a check that has `by`: on each value of `by` that is new or has changed, and always on the newest."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.text import counted
from dq_ledger.engine.judge import measurement_of
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.result import MISSED, Evaluation, RuleResult
from dq_ledger.engine.slices.evaluating import FoundSlices, SliceEvaluation, Slices, too_many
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
from dq_ledger.ledger.runs import Marks
from dq_ledger.producers.checks import Check
from dq_ledger.producers.ledger_history import CheckedData, with_history
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.producers.table_history import TableHistory
from dq_ledger.rules.checks.history import HistoryCheck, Measurement, State
from dq_ledger.rules.checks.monitor import Monitor

log = logging.getLogger(__name__)

# At most this many slices with open faults join the shared queries. The rest wait for their turn to be rechecked.
_FAULTED_AT_ONCE = 31
_SECONDS_BETWEEN_LINES = 10
_VANISHED = "the slice had rows, and has none now; restore them, waive the run, or shorten the lookback"


@dataclass
class SliceChoice:
    """The slices that there are since some day, and which of them this check reads."""

    found: FoundSlices
    since: datetime
    newest: list[str]
    # Those that are new, have changed or have vanished.
    changed: set[str]
    # Those whose results are this run's, in the order in which they are recorded: the newest comes last.
    own: list[str]
    # All that are read: `own`, and those that are read only to see whether their fault was repaired.
    read: list[str]


@dataclass
class SlicedCheck:
    """One execution of a check that has `by`. `options` are the engine's."""

    check: Check
    source: Any
    options: Mapping[str, Any]
    quarantine: Quarantine | None = None
    _kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    # What each monitor saw in the slices so far, by rule and series, where there is no ledger to ask.
    _seen: dict[tuple[str, str], list[Measurement]] = field(default_factory=dict)
    _table_history: dict[object, list[State]] = field(default_factory=dict)
    _diagnosed: set[tuple[str, str]] = field(default_factory=set)
    _told_at: float = field(default_factory=monotonic)

    def run(self, as_of: datetime) -> Report:
        """Check each slice within the lookback, and record nothing."""
        try:
            choice, done = self.evaluate(as_of, None, (), ())
        except SourceError as error:
            return self.check.unreachable(without_secrets(str(error)))
        if not choice.own:
            return self.without_slices(as_of)
        return Report.of_slices([self.report(label, done[label], as_of, None) for label in choice.own], choice.since)

    def run_one(self, run_context: RunContext) -> Report:
        """Check the run context's slice again, however old it is."""
        label, slices = str(run_context.partition), self._slices()

        def work() -> SliceEvaluation:
            with slices.opened():
                slices.find(first_day([label], run_context.as_of), {})
                return slices.evaluate({label: run_context.as_of})[label]

        return self.report(label, slices.limits.cancel.run(work), self._now, run_context)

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
        slicing = replace(self._slicing, progress=self.tell)
        return Slices(check.rendered, self.source, slicing, check.table, check.where, self.options)

    def tell(self, step: str) -> None:
        """Report progress to the caller or, now and then, to the log."""
        if self._slicing.progress:
            self._slicing.progress(step)
        elif monotonic() - self._told_at >= _SECONDS_BETWEEN_LINES:
            self._told_at = monotonic()
            log.info("%s", step)

    def evaluate(
        self, as_of: datetime, before: Marks | None, redone: Collection[str], faulted: Sequence[str]
    ) -> tuple[SliceChoice, dict[str, SliceEvaluation]]:
        """Choose the slices to read, and evaluate the rules on them.

        `before` is what the last check saw. The slices in `redone` are checked even if they have not changed, and
        those in `faulted` are read to see whether their faults were repaired.
        """
        slices = self._slices()

        def work() -> tuple[SliceChoice, dict[str, SliceEvaluation]]:
            with slices.opened():
                self.tell("Finding the slices that have changed")
                choice = self._choose(self._find(slices, as_of, before), as_of, before, redone, faulted)
                self.tell(f"Checking {counted(len(choice.read), 'slice')}")
                # The newest slice shows whether the table is fresh. An older one is as fresh as it was in its day.
                ends = {label: None if label in choice.newest else end_of(label) for label in choice.read}
                moments = {label: min(end or as_of, as_of) for label, end in ends.items()}
                afterwards = partial(self._afterwards, {label: moments[label] for label in choice.own})
                return choice, slices.evaluate(moments, afterwards) if moments else {}

        return slices.limits.cancel.run(work)

    def _find(self, slices: Slices, as_of: datetime, before: Marks | None) -> FoundSlices:
        """The slices within the lookback or, if no day there has any, from further back."""
        since = self._slicing.since(as_of)
        for first in (since, *([before.since] if before and before.since < since else ()), None):
            known = before.labels_of_files() if before and first and before.since <= first else {}
            found = slices.find(first, known)
            if not all(_may_vanish(label, as_of) for label in found.marks):
                break
        return found

    def _choose(
        self, found: FoundSlices, as_of: datetime, before: Marks | None, redone: Collection[str], faulted: Sequence[str]
    ) -> SliceChoice:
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
        return SliceChoice(replace(found, marks=marks), since, newest, changed, [x for x in read if x in own], read)

    def new_marks(
        self, choice: SliceChoice, done: Mapping[str, SliceEvaluation], reports: Sequence[Report], as_of: datetime
    ) -> Marks:
        """What the next check needs in order to tell which slices have changed since this one."""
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

    def without_slices(self, as_of: datetime) -> Report:
        """The report of a source that has no rows, and so no slices."""
        return self.check.run(self.source, moment=as_of, **self.options)

    def _afterwards(self, own: Mapping[str, datetime], label: str, data: Opened, evaluation: Evaluation) -> Evaluation:
        """Keep a slice's failing rows, and diagnose the newest slice in which each rule missed."""
        missed = {(each.rule, each.status) for each in evaluation.results if each.status in MISSED}
        if self.quarantine and label in own:
            self.quarantine.file = self.quarantine.note = None
            self.quarantine.take(data, evaluation)
            self._kept[label] = {"quarantine": self.quarantine.file, "quarantine_note": self.quarantine.note}
        if not (self.check.diagnose and label in own and missed - self._diagnosed):
            return evaluation
        from dq_ledger.producers.diagnoses import with_diagnoses

        self._diagnosed |= missed
        return with_diagnoses(data, evaluation, own[label])

    def _waits(self, label: str, done: SliceEvaluation, as_of: datetime) -> bool:
        """Whether the slice's history checks must wait, since its day is not over and its rows are incomplete."""
        compares = any(isinstance(rule, HistoryCheck) for rule in self.check.ruleset.rules)
        return compares and done.of_timestamps and (end_of(label) or as_of) > as_of

    def report(self, label: str, done: SliceEvaluation, as_of: datetime, run_context: RunContext | None) -> Report:
        """A slice's report, with its history checks judged against the slices before it."""
        check, evaluation = self.check, done.evaluation
        if done.condition is None:
            excused = _may_vanish(label, as_of)
            evaluation = _each(evaluation, lambda each: _skipped(each, "no rows") if excused else _vanished(each))
        elif self._waits(label, done, as_of):
            evaluation = _each(evaluation, lambda each: _skipped(each, "its day is not over") if each.state else each)
        where = " AND ".join(f"({part})" for part in (done.condition or "1 = 0", check.where) if part)
        own = TableHistory(CheckedData(self.source, check.table, where), label, self.options, self._table_history)
        if run_context:
            scope = CheckedData(self.source, check.table, check.where)
            evaluation = with_history(evaluation, check.ruleset, run_context, scope, own.judge, by=True)
        else:
            evaluation = _each(evaluation, lambda each: self._without_ledger(each, own, label, as_of))
        return check.report_of(evaluation, partition=label, **self._kept.get(label, {}))

    def _without_ledger(self, result: RuleResult, own: TableHistory, label: str, as_of: datetime) -> RuleResult:
        if not (isinstance(result.definition, Monitor) and result.state):
            return result
        moment, earlier = end_of(label) or as_of, self._seen.setdefault((result.rule, without_day(label)), [])
        judged = own.judge(result, moment, earlier)
        earlier += [measurement_of(moment, judged.state, blocked=False)] if judged.state else []
        return judged


def _may_vanish(label: str, as_of: datetime) -> bool:
    """Whether the slice may become empty. Rows with no day, or with a future one, are repaired by moving them."""
    return label == NULL or is_ahead(label, as_of)


def _each(evaluation: Evaluation, change: Callable[[RuleResult], RuleResult]) -> Evaluation:
    return replace(evaluation, results=tuple(map(change, evaluation.results)))


def _skipped(result: RuleResult, why: str) -> RuleResult:
    return RuleResult(result.definition, "skipped", message=why)


def _vanished(result: RuleResult) -> RuleResult:
    return replace(result, message=_VANISHED) if result.status in MISSED else result
