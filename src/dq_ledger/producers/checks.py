"""A ruleset and the rows to check with it: evaluate it to a report, and record that report."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import Any

from dq_ledger.base.scoring import FailOn, as_fail_on
from dq_ledger.base.times import now, to_utc
from dq_ledger.engine.compile import refuse_template
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.rejects.dead_letter import BrokenOffError, DeadLetter
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.rejects.split import split
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError
from dq_ledger.ledger.runs import TaskRun, rule_key
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.producers.task_runs import scrubbed, stored_definition, task_run_of, waived_rules
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.ruleset import RuleSet


class Check:
    """A ruleset and the rows to check. `under_way`, `run` and `record` are the steps of `running.execute`."""

    def __init__(
        self,
        ruleset: RuleSet,
        *,
        table: str | None = None,
        where: str | None = None,
        fail_on: FailOn = "error",
        render: Callable[[str], str] | None = None,
        diagnose: bool = False,
    ) -> None:
        self.diagnose = diagnose
        self.ruleset, self.table, self.where, self.fail_on = ruleset, table, where, as_fail_on(fail_on)
        if render is None:
            refuse_template(where, "where")
        self.rendered = ruleset.rendered(render) if render else ruleset
        pairs = zip(ruleset.rules, self.rendered.rules, strict=True) if render else ()
        # What each template in the rules became.
        self.templates = {
            text: done.sql_texts[key]
            for written, done in pairs
            for key, text in written.sql_texts.items()
            if done.sql_texts.get(key, text) != text
        }
        # The slice's source, location and table.
        self.address: Mapping[str, str | None] = {"table": table}
        self.slicing: Slicing | None = None

    @property
    def checked(self) -> dict[str, Any]:
        """What is checked, as the check's start and its results record it."""
        rows = {"where": self.where, "by": self.slicing and self.slicing.by, **self.address}
        return {"ruleset": self.ruleset.name, **rows, "rendered": self.templates}

    def of_other_rows(
        self, address: Mapping[str, str | None], where: str | None, render: Callable[[str], str]
    ) -> "Check":
        """The same check of another slice."""
        other = Check(self.ruleset, table=address["table"], where=where, fail_on=self.fail_on, render=render)
        other.address = address
        return other

    def under_way(self, run_context: RunContext, **options: Any) -> AbstractContextManager[RunContext]:
        """Record the check's start. See `RunContext.under_way`."""
        checked = scrubbed(self.checked, run_context)
        rules = {
            rule.uid: rule_key(stored_definition(rule, run_context), checked["rendered"], run_context.as_of)
            for rule in self.ruleset.rules
            if rule.enforce and not rule.skipped
        }
        return run_context.under_way(**checked, rules=rules, owner=self.ruleset.owner, **options)

    def moment(self, as_of: str | date | None, partition: str | None) -> datetime:
        """The time that freshness is measured from. For a partition it is the run's `as_of`, so that backfills pass."""
        return min(to_utc(as_of), now()) if as_of is not None and (self.where or partition is not None) else now()

    def run(
        self,
        source: Any,
        *,
        moment: datetime,
        run_context: RunContext | None = None,
        quarantine: Quarantine | None = None,
        dead_letter: DeadLetter | None = None,
        **options: Any,
    ) -> Report:
        """Evaluate the rules. History checks need the `run_context`. `options` are the engine's."""
        if isinstance(source, DQError):  # The caller could not open the source, and passed the error in its place.
            return self.unreachable(str(source))
        if dead_letter:
            try:
                source = dead_letter.hold(source, self.table)
            except BrokenOffError as error:
                return _with_dead_letter(self.unreachable(str(error)), dead_letter, error.given, options)
        diagnosed: list[Evaluation] = []
        judged = partial(self._with_history, source, moment, run_context, options)

        def while_open(data: Opened, evaluation: Evaluation) -> None:
            if quarantine:
                quarantine.take(data, evaluation)
            if self.diagnose:  # Only rules that failed are diagnosed, so history checks must be judged first.
                from dq_ledger.producers.diagnoses import with_diagnoses

                diagnosed.append(with_diagnoses(data, judged(evaluation), moment))

        afterwards = while_open if quarantine or self.diagnose else None
        evaluation = evaluate(
            self.rendered, source, table=self.table, where=self.where, now=moment, afterwards=afterwards, **options
        )
        evaluation = diagnosed[0] if diagnosed else judged(evaluation)
        kept = {"quarantine": quarantine.file, "quarantine_note": quarantine.note} if quarantine else {}
        splitter = None if self.table else partial(split, source, self.where, options, evaluation)
        report = self.report_of(evaluation, splitter=splitter, **kept)
        return _with_dead_letter(report, dead_letter, source, options)

    def _with_history(
        self,
        source: Any,
        moment: datetime,
        run_context: RunContext | None,
        options: Mapping[str, Any],
        evaluation: Evaluation,
    ) -> Evaluation:
        """The evaluation with its history checks compared with earlier runs, if it has any such checks."""
        if not any(isinstance(rule, HistoryCheck) for rule in self.ruleset.rules):
            return evaluation
        from dq_ledger.producers.ledger_history import CheckedData, with_history  # Other checks need none of it.
        from dq_ledger.producers.table_history import TableHistory

        data = CheckedData(source, self.table, self.where)
        if run_context is None:
            return TableHistory(data, None, options).without_ledger(evaluation, moment)
        judge = TableHistory(data, run_context.partition, options).judge
        return with_history(evaluation, self.ruleset, run_context, data, judge)

    def unreachable(self, why: str) -> Report:
        """The report of a source that could not even be opened."""
        results = tuple(RuleResult(rule, "error", message=why) for rule in self.ruleset.rules)
        return self.report_of(Evaluation(None, results, unreachable=why))

    def record(self, report: Report, run_context: RunContext, **fields: Any) -> Report:
        """Append the report to the ledger. Returns it with its position, and with the rules' waivers applied."""
        task_run = run_context.record(self.task_run(report, run_context, **fields))
        waived, blocked = waived_rules(run_context.ledger, task_run)
        place = {"asset": task_run.asset, "run_id": task_run.run_id, "position": task_run.position}
        return replace(report, task_run=task_run, waived_rules=waived, blocked=blocked, **place)  # type: ignore[arg-type]

    def task_run(self, report: Report, run_context: RunContext, **fields: Any) -> TaskRun:
        """The ledger event that holds the report."""
        return task_run_of(report, run_context, self.checked, self.ruleset.owner, **fields)

    def report_of(self, evaluation: Evaluation, **fields: Any) -> Report:
        """The report of an evaluation of these rules."""
        pairs = zip(evaluation.results, self.ruleset.rules, strict=True)
        results = [replace(result, definition=written, groups=()) for result, written in pairs]
        return Report.of(
            self.ruleset.name,
            results,
            self.fail_on,
            rows=evaluation.rows,
            queries=evaluation.queries,
            unreachable=evaluation.unreachable,
            unreadable=evaluation.unreadable,
            left_out=dict(evaluation.left_out),
            table_version=evaluation.version,
            **fields,
        )


def _with_dead_letter(report: Report, dead_letter: DeadLetter | None, data: Any, options: Mapping[str, Any]) -> Report:
    if not (dead_letter and (report.blocked or report.unreachable)):
        return report
    dead_letter.take(data, options)
    return replace(report, dead_letter=dead_letter.path, dead_letter_note=dead_letter.note)
