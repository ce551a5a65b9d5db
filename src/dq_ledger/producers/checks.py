"""Check data against a ruleset, and record the results."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from dq_ledger.engine.dead_letter import BrokenOffError, DeadLetter
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.outcome import Evaluation, Outcome
from dq_ledger.engine.quarantine import Quarantine
from dq_ledger.engine.split import split
from dq_ledger.engine.templates import refuse_template
from dq_ledger.errors import DQError
from dq_ledger.ledger.runs import Query, Result, TaskRun
from dq_ledger.lineage.sending import checked_dataset, send_check
from dq_ledger.locate import LedgerLike, find_ledger
from dq_ledger.producers.contents import refuse_contents
from dq_ledger.producers.occasion import Occasion, begin
from dq_ledger.producers.own_past import OwnPast
from dq_ledger.producers.past import with_history
from dq_ledger.producers.report import Report, RuleResult
from dq_ledger.producers.rulesets import RuleSetLike, as_ruleset
from dq_ledger.producers.series import Scope
from dq_ledger.rules.ruleset import RuleSet
from dq_ledger.scoring import FailOn, as_fail_on
from dq_ledger.times import now, parse_duration, to_utc


def run_checks(
    ruleset: RuleSetLike,
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    upstream: object = None,
    fail_on: FailOn = "error",
    query_timeout: str | timedelta | None = None,
    reader: Mapping[str, Any] | None = None,
    quarantine: str | os.PathLike[str] | None = None,
    quarantine_limit: int | None = None,
    dead_letter: str | os.PathLike[str] | None = None,
    **engine_options: Any,
) -> Report:
    """Check a file, table, frame or list of dicts. With `asset`, the results are also recorded in the ledger.

    Bad data and an unreachable source are in the report, and raise nothing; see `Report.raise_on_block`.
    `reader` says how files are read (docs/files.md), `quarantine` is a folder for failing rows, and `dead_letter`
    one for the whole of a blocked batch.

    >>> report = run_checks("orders.yaml", "orders.parquet", asset="orders", ledger="s3://bucket/dq")
    >>> print(report)
    """
    refuse_contents(source)
    check = Check(as_ruleset(ruleset), table=table, where=where, fail_on=fail_on)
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
        if upstream or run_id:
            raise DQError("a run id or an upstream is only recorded with an asset; name the asset that is checked")
        return check.run(source, moment=check.moment(as_of, partition), **engine_options)
    occasion = begin(find_ledger(ledger), asset, run_id=run_id, as_of=as_of, partition=partition, upstream=upstream)
    report = check.run(source, moment=check.moment(occasion.as_of, partition), occasion=occasion, **engine_options)
    dataset = checked_dataset(source, table, reachable=not report.unreachable)
    report = check.record(report, occasion, source=_source_name(source), dataset=dataset)
    send_check(occasion.ledger, report.task_run)
    return report


class Check:
    """One execution of a ruleset, in two steps, so that a caller can show results that then fail to be recorded."""

    def __init__(
        self,
        ruleset: RuleSet,
        *,
        table: str | None = None,
        where: str | None = None,
        fail_on: FailOn = "error",
        render: Callable[[str], str] | None = None,
    ) -> None:
        self.ruleset, self.table, self.where, self.fail_on = ruleset, table, where, as_fail_on(fail_on)
        if render is None:
            refuse_template(where, "where")
        self.rendered = ruleset.rendered(render) if render else ruleset
        self._queries: tuple[Query, ...] = ()

    def moment(self, as_of: str | date | None, partition: str | None) -> datetime:
        """What freshness counts from. A partition is as fresh as it was in its own time, so that backfills work."""
        return min(to_utc(as_of), now()) if as_of is not None and (self.where or partition is not None) else now()

    def run(
        self,
        source: Any,
        *,
        moment: datetime,
        occasion: Occasion | None = None,
        quarantine: Quarantine | None = None,
        dead_letter: DeadLetter | None = None,
        **options: Any,
    ) -> Report:
        """Evaluate the rules. History checks need the `occasion`. `options` are the engine's."""
        if dead_letter:
            try:
                source = dead_letter.hold(source, self.table)
            except BrokenOffError as error:
                return _with_dead_letter(self.unreachable(str(error)), dead_letter, error.given, options)
        take = quarantine.take if quarantine else None
        evaluation = evaluate(
            self.rendered, source, table=self.table, where=self.where, now=moment, afterwards=take, **options
        )
        own = OwnPast(Scope(source, self.table, self.where), occasion.partition if occasion else None, options)
        if occasion:
            evaluation = with_history(evaluation, self.ruleset, occasion, own.scope, own.judge)
        else:
            evaluation = own.without_ledger(evaluation, moment)
        kept = {"quarantine": quarantine.file, "quarantine_note": quarantine.note} if quarantine else {}
        splitter = None if self.table else partial(split, source, self.where, options, evaluation)
        report = self._report(evaluation, splitter=splitter, **kept)
        return _with_dead_letter(report, dead_letter, source, options)

    def unreachable(self, why: str) -> Report:
        """The report of a source that could not even be opened."""
        outcomes = tuple(Outcome(rule, "error", message=why) for rule in self.ruleset.rules)
        return self._report(Evaluation(None, outcomes, unreachable=why))

    def record(self, report: Report, occasion: Occasion, *, source: str | None, **fields: Any) -> Report:
        """Append the report to the ledger. Returns it with its position."""

        def scrubbed(text: str | None) -> str | None:
            return None if text is None else occasion.scrub(text)

        task_run = occasion.ledger.record(
            TaskRun(
                **occasion.event_fields(),
                ruleset=report.ruleset,
                source=scrubbed(source),
                table=scrubbed(self.table),
                where=scrubbed(self.where),
                checked_at=occasion.started_at,
                rows=report.rows,
                fail_on=self.fail_on,
                unreachable=report.unreachable is not None,
                staged=occasion.staged,
                wiring=occasion.wiring,
                quarantine=scrubbed(report.quarantine),
                dead_letter=scrubbed(report.dead_letter),
                queries=self._queries,
                results=tuple(self._stored(result, scrubbed) for result in report.results),
                **fields,
            )
        )
        return replace(
            report, asset=task_run.asset, run_id=task_run.run_id, position=task_run.position, task_run=task_run
        )

    def _report(self, evaluation: Evaluation, **fields: Any) -> Report:
        self._queries = tuple(Query(rules=query.rules, duration_ms=query.duration_ms) for query in evaluation.queries)
        results = [RuleResult.of(*pair) for pair in zip(evaluation.outcomes, self.ruleset.rules, strict=True)]
        return Report.of(
            self.ruleset.name,
            results,
            self.fail_on,
            rows=evaluation.rows,
            unreachable=evaluation.unreachable,
            left_out=dict(evaluation.left_out),
            **fields,
        )

    def _stored(self, result: RuleResult, scrubbed: Callable[[str | None], str | None]) -> Result:
        rule = result.definition
        same = (
            "previous_name",
            "check",
            "column",
            "severity",
            "dimension",
            "weight",
            "enforce",
            "response",
        )
        return Result(
            **{key: getattr(rule, key) for key in same},
            rule=rule.name,
            expected=result.expected,
            state=None if result.state is None else dict(result.state),
            rule_uid=rule.uid,
            status=result.status,
            observed=result.observed if isinstance(result.observed, int | float) else None,
            observed_text=result.observed_text,
            message=scrubbed(result.message),
            owner=rule.owner or self.ruleset.owner,
            duration_ms=result.duration_ms,
            failing_sql=scrubbed(result.failing_sql),
            definition=_scrubbed_values(rule.definition(), scrubbed),
        )


def _with_dead_letter(report: Report, dead_letter: DeadLetter | None, data: Any, options: Mapping[str, Any]) -> Report:
    if not (dead_letter and (report.blocked or report.unreachable)):
        return report
    dead_letter.take(data, options)
    return replace(report, dead_letter=dead_letter.path, dead_letter_note=dead_letter.note)


def _scrubbed_values(definition: Mapping[str, Any], scrubbed: Callable[[str], str | None]) -> dict[str, Any]:
    # A rule may name another table by a URL that holds a password.
    return {key: scrubbed(value) if isinstance(value, str) else value for key, value in definition.items()}


def _source_name(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None
