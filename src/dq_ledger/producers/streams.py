"""Check an iterator of batches in bounded memory, and record the results."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from dq_ledger.base.scoring import FailOn
from dq_ledger.base.times import now
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.files.context import reader_options
from dq_ledger.engine.result import RuleResult
from dq_ledger.engine.sources.spool import Spool, tables_of
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.user_sql import parse_user_sql
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.ledger import LedgerLike, find_ledger
from dq_ledger.ledger.runs import RunKey
from dq_ledger.lineage.sending import send_check
from dq_ledger.producers.checks import Check
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext, begin
from dq_ledger.producers.windows import Window
from dq_ledger.rules.checks.kinds import RowCheck
from dq_ledger.rules.rule import Condition, DQRule
from dq_ledger.rules.ruleset import RuleSet, RuleSetLike, as_ruleset
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import as_number

_COUNTS = ("row_count", "null_count", "unique_violations")
_EXTREMES = ("min", "max")


class EarlyStop:
    """Tells when a stream can stop early. It watches the rules whose value can only get worse with more rows."""

    def __init__(self, ruleset: RuleSet, fail_on: FailOn, **options: Any) -> None:
        """`options` are the engine's."""
        self._fail_on, self._options = fail_on, options
        self._totals: dict[str, int] = {}
        self._watch([rule for rule in ruleset.rules if _moves_one_way(rule) and self._bounds(rule)])

    def suspects(self, batch: Any) -> bool:
        """Whether this batch seems to take a rule past its bound.

        It can be wrong, since one batch may get other column types than the whole stream. So each rule raises suspicion
        only once, and the caller then checks all rows so far.
        """
        if self._ruleset is None:
            return False
        calm = []
        for result in evaluate(self._ruleset, batch, now=now(), **self._options).results:
            rule, value = result.definition, result.value
            if rule.check not in _EXTREMES and isinstance(value, int):
                value = self._totals[rule.name] = self._totals.get(rule.name, 0) + value
            calm += [] if self.is_final(rule, value) else [rule]
        if found := len(calm) < len(self._ruleset.rules):
            self._watch(calm)
        return found

    def is_final(self, rule: DQRule, value: Any) -> bool:
        """Whether the value blocks, and more rows can only take it further out."""
        if not _moves_one_way(rule) or (number := as_number(value)) is None:
            return False
        signs, side = ((">", ">=", "="), -1) if rule.check == "min" else (("<", "<=", "="), 1)
        return any(
            sign in signs and side * number >= side * limit and not bound.holds(number)  # type: ignore[operator]
            for bound in self._bounds(rule)
            for sign, limit in bound.limits
        )

    def _watch(self, rules: list[DQRule]) -> None:
        self._ruleset = RuleSet(name="watched", rules=rules) if rules else None

    def _bounds(self, rule: DQRule) -> list[Condition]:
        """The numeric conditions that block when they are missed."""
        bounds = {"warn": [rule.bound, rule.warn_condition], "error": [rule.bound] * (rule.severity == "error")}
        return [bound for bound in bounds.get(self._fail_on, ()) if bound and not bound.is_of_time]


def _moves_one_way(rule: DQRule) -> bool:
    if rule.skipped or not rule.enforce or rule.group_by:
        return False
    if isinstance(rule, RowCheck):
        if rule.measure == "ratio" or rule.check in ("outliers", "failing_rows"):
            return False
    elif rule.check not in (*_COUNTS, *_EXTREMES):
        return False
    try:
        written = [parse_user_sql(LOCAL, sql, query=False) for sql in (rule.where, getattr(rule, "sql", None)) if sql]
    except CheckError:
        return False
    return not any(each.aggregates or each.uses for each in written)


MEMORY_LIMIT = "150MB"


class StreamCheck:
    """One pass over a stream. Its caller records each report before it asks for the next."""

    def __init__(
        self,
        check: Check,
        run_context: RunContext | None,
        *,
        window: Window | None,
        stop_on_block: bool,
        memory_limit: int | str | None,
        moment: datetime | None = None,
        **options: Any,
    ) -> None:
        """Without a run context, freshness counts from `moment` or else from now. `options` are the engine's."""
        self._check, self._run_context, self._window, self._stop = check, run_context, window, stop_on_block
        self._reader = {**(options.pop("reader", None) or {}), "memory_limit": memory_limit or MEMORY_LIMIT}
        reader_options(self._reader)  # A wrong limit is refused before the stream is used up.
        self._cancel = options.setdefault("cancel", Cancellation())
        self._options, self._moment, self._batches, self._windows = options, moment, 0, 0
        # What is left of a batch that the last window ended in.
        self._rest: Any = None

    def reports(self, batches: Iterable[Any]) -> Iterator[tuple[Report, RunContext | None]]:
        """Each window's report, with the run context to record it in. An iterator that fails gives one, then raises."""
        tables = self._tables(batches)
        while True:
            self._windows += 1
            try:
                with closing(Spool()) as spool:
                    judged, ended = self._next_window(tables, spool)
            except _BrokenError as broken:
                yield self._check.unreachable(str(broken)), self._run_context_now()
                if broken.__cause__:
                    raise broken.__cause__ from None
                return
            if judged:
                yield judged
            if ended or (judged and self._stop and (judged[0].blocked or judged[0].unreachable)):
                return

    def _tables(self, batches: Iterable[Any]) -> Iterator[Any]:
        try:
            for batch in batches:
                self._batches += 1
                try:
                    yield from tables_of(batch)
                except SourceError as error:
                    raise _BrokenError(f"batch {self._batches:,}: {error}") from None
        except _BrokenError:
            raise
        except Exception as error:  # Its message may quote a cell, so it is raised but not recorded.
            raise _BrokenError(f"the stream failed at batch {self._batches + 1:,} ({type(error).__name__})") from error

    def _next_window(self, tables: Iterator[Any], spool: Spool) -> tuple[tuple[Report, RunContext | None] | None, bool]:
        """The window's report, if there was a window, and whether the stream ends with it."""
        check, window, opened = self._check, self._window, now()
        watch = EarlyStop(check.rendered, check.fail_on, where=check.where, **self._options) if self._stop else None
        while (table := next(tables, None) if self._rest is None else self._rest) is not None:
            self._cancel.raise_if_cancelled()
            table, self._rest = window.cut(table, spool.rows) if window else (table, None)
            try:
                spool.add(table)
            except SourceError as error:
                raise _BrokenError(f"batch {self._batches:,}: {error}") from None
            if window and window.is_full(spool.rows, now() - opened):
                return self._judge(spool), False
            if watch and table.num_rows and watch.suspects(spool.like_the_rest(table)):
                report, run_context = self._judge(spool)
                if final := [each for each in report.results if watch.is_final(each.definition, each.observed_text)]:
                    return (self._cut_short(report, final), run_context), True
        return self._judge(spool) if spool.rows or self._windows == 1 else None, True

    def _judge(self, spool: Spool) -> tuple[Report, RunContext | None]:
        run_context = self._run_context_now()
        moment = self._check.moment(run_context.as_of, run_context.partition) if run_context else self._moment or now()
        # Without reader options, a small table is checked in a database that is open already.
        reader = None if spool.is_small and len(self._reader) == 1 else self._reader
        report = self._check.run(spool.whole(), moment=moment, run_context=run_context, reader=reader, **self._options)
        return replace(report, results=list(map(_explained, report.results)), splitter=None), run_context

    def _cut_short(self, report: Report, final: list[RuleResult]) -> Report:
        """The report of a stream that was not read to its end, in which only what is certain counts."""
        stopped = f"the stream was stopped at batch {self._batches:,}"
        unknown: dict[str, Any] = dict.fromkeys(("value", "failing_sql", "state"))
        results = [
            replace(result, message=f"{result.message}; {stopped}")
            if result in final
            else replace(result, status="skipped", message=stopped, **unknown)
            for result in report.results
        ]
        return Report.of(
            report.ruleset, results, report.fail_on, rows=report.rows, queries=report.queries, stopped=True
        )

    def _run_context_now(self) -> RunContext | None:
        if not (self._window and (start := self._run_context)):
            return self._run_context
        # A retry may read other rows, so its windows must not supersede those of the try before.
        number = f"{start.try_number}.{self._windows}" if start.try_number else self._windows
        moment = now()
        return replace(
            start,
            run=RunKey(start.run.dag_id, f"{start.run.run_id}/{number}"),
            stream=start.run.run_id,
            as_of=start.as_of + (moment - start.started_at),
            started_at=moment,
            wiring=None,  # Airflow knows no such run, so a gate must not ask it for that run's tasks.
        )


def require_batches(batches: Any) -> None:
    """Refuse one table, or a path, where an iterator of batches belongs."""
    is_frame = hasattr(batches, "shape") or hasattr(batches, "collect_schema")
    if is_frame or isinstance(batches, str | bytes | os.PathLike | Mapping) or not isinstance(batches, Iterable):
        given = type(batches).__name__
        raise DQError(f"a stream is an iterator of batches, each a list of dicts or a frame, and not a {given}")


def worse(kept: Report | None, report: Report) -> Report:
    """Which of two windows' reports stands for the stream: the first that is blocked, or else the later."""
    return kept if kept and kept.blocked and not report.unreachable else report


class _BrokenError(Exception):
    """The stream cannot be read on. Its cause, if it has one, is what the user's iterator raised."""


def _explained(result: RuleResult) -> RuleResult:
    if result.status == "error" and "OutOfMemory" in (result.message or ""):
        return replace(result, message="it needs more rows in memory at once; raise memory_limit, or give a window")
    return result


def check_stream(
    ruleset: RuleSetLike,
    batches: Iterable[Any],
    *,
    where: str | None = None,
    asset: object = None,
    ledger: LedgerLike = None,
    run_id: str | None = None,
    as_of: str | date | None = None,
    partition: str | None = None,
    whole: bool = False,
    upstream: object = None,
    reads: object = None,
    fail_on: FailOn = "error",
    stop_on_block: bool = False,
    window: int | str | timedelta | None = None,
    on_window: Callable[[Report], object] | None = None,
    memory_limit: int | str | None = None,
) -> Report:
    """Check batches in bounded memory, with the result that `run_checks` would give for all their rows at once.

    Args:
        ruleset: A rule file's path, a `RuleSet` or a dict.
        batches: An iterable whose items are lists of dicts, or frames.
        where: SQL that picks the rows to check.
        asset: The asset, or the name, under which to record the results. By default nothing is recorded.
        ledger: A `Ledger`, a folder or a URL. By default the one in `DQ_LEDGER`, or else the one that Airflow is set up
            with.
        run_id: The run that the results belong to. By default a new one.
        as_of: The time that the data stands for. By default now.
        partition: A label for these rows, on which gates can select.
        whole: These rows replace all earlier rows of the partition or, without a partition, of the asset, as a snapshot
            does.
        upstream: The assets that this one was just built from. Include the asset itself if it is built incrementally.
        reads: How much of its inputs the build read: "all", "new" or a period such as "7d". Give one value, or a dict
            by input.
        fail_on: What blocks: "error" (a rule of severity `error` fails or cannot be evaluated), "warn" (a warning too)
            or "never".
        stop_on_block: Stop reading as soon as the remaining rows can no longer unblock the run.
        window: Record a run for each so many rows (`100_000`), or for each period ("5m"). By default the whole stream
            is one run.
        on_window: A function that is given each window's report, once it is recorded.
        memory_limit: How much memory the engine uses before it works on disk. By default "150MB".

    Returns:
        The report. With `window`, that of the first window that was blocked, or else of the last.

    Examples:
        >>> pages = ([{"id": page, "amount": 20}] for page in range(3))
        >>> check_stream("orders.yaml", pages, asset="orders").rows
        3
    """
    require_batches(batches)
    check, size = Check(as_ruleset(ruleset), where=where, fail_on=fail_on), Window.of(window)
    under_way: AbstractContextManager[RunContext | None] = nullcontext()
    if asset is not None:
        run: dict[str, Any] = {"run_id": run_id, "as_of": as_of, "partition": partition, "whole": whole}
        under_way = check.under_way(
            begin(find_ledger(ledger), asset, upstream=upstream, reads=reads, checked=check.checked, **run)
        )
    elif upstream or run_id:
        raise DQError("a run id or an upstream is only recorded with an asset; name the asset that is checked")
    kept = None
    with under_way as run_context:
        moment = None if run_context or as_of is None else check.moment(as_of, partition)
        stream = StreamCheck(
            check, run_context, window=size, stop_on_block=stop_on_block, memory_limit=memory_limit, moment=moment
        )
        for judged, its_run_context in stream.reports(batches):
            report = judged
            if its_run_context:
                report = check.record(judged, its_run_context)
                send_check(its_run_context.ledger, report.task_run)
            if on_window:
                on_window(report)
            kept = worse(kept, report)
    assert kept
    return kept
