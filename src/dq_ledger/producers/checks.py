"""Check data against a ruleset, and record the results."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from dq_ledger.base.redact import refuse_contents
from dq_ledger.base.scoring import FailOn, as_fail_on
from dq_ledger.base.times import now, parse_duration, to_utc
from dq_ledger.engine.compile import refuse_template
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.rejects.dead_letter import BrokenOffError, DeadLetter
from dq_ledger.engine.rejects.quarantine import Quarantine
from dq_ledger.engine.rejects.split import split
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.slicing import Slicing
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.ledger.runs import TaskRun, rule_key
from dq_ledger.lineage.sending import checked_dataset, send_check
from dq_ledger.producers.address import address_of
from dq_ledger.producers.rechecks import Rechecks
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.producers.task_runs import scrubbed, stored_definition, task_run_of, waived_rules
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.ruleset import RuleSet, RuleSetLike, as_ruleset

if TYPE_CHECKING:
    from dq_ledger.producers.slices import SlicedCheck


def run_checks(
    ruleset: RuleSetLike,
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    by: str | None = None,
    lookback: str | timedelta | None = None,
    changed: str | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    whole: bool = False,
    recheck: bool = True,
    every: str | timedelta | None = None,
    upstream: object = None,
    reads: object = None,
    view: bool = False,
    fail_on: FailOn = "error",
    query_timeout: str | timedelta | None = None,
    reader: Mapping[str, Any] | None = None,
    quarantine: str | os.PathLike[str] | None = None,
    quarantine_limit: int | None = None,
    dead_letter: str | os.PathLike[str] | None = None,
    diagnose: bool = False,
    progress: Callable[[str], None] | None = None,
    **engine_options: Any,
) -> Report:
    """Check a file, table, frame or list of dicts. With `asset`, also record the results in the ledger.

    Bad data and an unreachable source raise nothing: they are in the report. `Report.raise_on_block` raises for both.

    Args:
        ruleset: A rule file's path, a `RuleSet` or a dict.
        source: A path, glob or URL; a frame or a list of dicts; or, with `table`, a hook, a SQLAlchemy URL or
            `conn:ID`.
        table: The table's name, if the source is a database.
        where: SQL that picks the rows to check.
        by: Check each value of this column as a slice of its own, if it is new, has changed or is the newest. It may
            also be several columns, or SQL.
        lookback: With `by`, how far back from the run's `as_of` to look for slices. By default "30d".
        changed: With `by`, a column that rises when a row is updated, such as `updated_at`. Only for tables.
        asset: The asset, or the name, under which to record the results. By default nothing is recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        run_id: The run that the results belong to. By default a new one.
        as_of: The time that the data stands for. By default now.
        partition: A label for these rows, on which gates can select.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does.
        recheck: Also check again a few earlier slices that have an open fault.
        every: How often new data comes, such as "1d". Once two loads are missing, the asset is overdue.
        upstream: The assets that this one was just built from. Include the asset itself if it is built incrementally.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        view: The asset is a view with no data of its own, so gates judge its inputs as they are now.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        query_timeout: The time limit of each query, such as "10m". By default one hour.
        reader: How to read files, such as `{"delimiter": ";"}`. By default this is detected.
        quarantine: A folder or URL to which the failing rows are written.
        quarantine_limit: The most failing rows to write. By default 100,000.
        dead_letter: A folder or URL in which blocked files or frames are kept whole.
        diagnose: Also find which groups of rows the failures are in. That is in the report, and is not recorded.
        progress: With `by`, a function that is told in a few words what is being done.
        **engine_options: `storage_options`, which are fsspec's options for files at a URL.

    Examples:
        >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders", ledger="ledger")
        >>> report.score, report.blocked
        (1.0, False)
    """
    refuse_contents(source)
    check = Check(as_ruleset(ruleset), table=table, where=where, fail_on=fail_on, diagnose=diagnose)
    if (by, lookback, changed) != (None, None, None):
        excluded = {"partition": partition, "whole": whole, "dead_letter": dead_letter}
        check.slicing = Slicing.of(by, lookback, changed, progress, **excluded)
    if query_timeout is not None:
        engine_options["timeout"] = parse_duration(query_timeout)
    engine_options["reader"] = reader
    if quarantine is not None or dead_letter is not None:
        # A check that records nothing need not have a ledger.
        known = asset is not None or ledger is not None or os.environ.get("DQ_LEDGER")
        place: dict[str, Any] = {"storage_options": engine_options.get("storage_options")}
        place["ledger"] = find_ledger(ledger).location if known else None
        if quarantine is not None:
            engine_options["quarantine"] = Quarantine(quarantine, limit=quarantine_limit, **place)
        if dead_letter is not None:
            engine_options["dead_letter"] = DeadLetter(dead_letter, **place)
    if asset is None:
        if upstream or run_id or reads or view or whole:
            raise DQError(
                "a run id, `whole` and lineage are only recorded with an asset; name the asset that is checked"
            )
        if check.slicing:
            return check.by_slices(source, **engine_options).run(now() if as_of is None else min(to_utc(as_of), now()))
        return check.run(source, moment=check.moment(as_of, partition), **engine_options)
    check.address = address_of(source, table)
    run_context = begin(
        find_ledger(ledger),
        asset,
        run_id=run_id,
        as_of=as_of,
        partition=partition,
        whole=whole,
        every=every,
        checked=check.checked,
        upstream=upstream,
        reads=reads,
        view=view,
    )

    def dataset(report: Report) -> dict[str, Any]:
        return {"dataset": checked_dataset(source, table, reachable=not report.unreachable)}

    report = check.execute(source, run_context, recheck=recheck, describe=dataset, **engine_options)
    send_check(run_context.ledger, report.task_run)
    return report


class Check:
    """One execution of a ruleset. `execute` does all of it; `run` and `record` are its two main steps."""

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

    def by_slices(self, source: Any, quarantine: Quarantine | None = None, **options: Any) -> "SlicedCheck":
        """The execution of a check that has `by`."""
        from dq_ledger.producers.slices import SlicedCheck  # Other checks need none of it.

        return SlicedCheck(self, source, options, quarantine)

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

    def execute(
        self,
        source: Any,
        run_context: RunContext,
        *,
        recheck: bool = True,
        describe: Callable[[Report], Mapping[str, Any]] = lambda report: {},
        quarantine: Quarantine | None = None,
        dead_letter: DeadLetter | None = None,
        **options: Any,
    ) -> Report:
        """Record the start, evaluate, record the results, and check some faulted slices again.

        `describe` sees the report before it is recorded, and gives further fields for the task run.
        """
        if self.slicing:
            return self.by_slices(source, quarantine, **options).execute(
                run_context, recheck=recheck, describe=describe
            )
        with self.under_way(run_context) as started:
            moment = self.moment(started.as_of, started.partition)
            report = self.run(
                source, moment=moment, run_context=started, quarantine=quarantine, dead_letter=dead_letter, **options
            )
            fields = describe(report)
            rechecks = Rechecks(self, started, source, options, recheck and not (self.table and report.unreachable))
            again = rechecks.before_results()
            report = self.record(report, started, **rechecks.fields, **fields)
        again += rechecks.after_results()
        return replace(report, rechecked=tuple(again))

    def moment(self, as_of: str | date | None, partition: str | None) -> datetime:
        """What freshness counts from. A partition is as fresh as it was in its own time, so that backfills work."""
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
        if isinstance(source, DQError):  # It could not even be opened.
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
