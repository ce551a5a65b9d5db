"""Evaluate a ruleset on a source: open it, `compile` the rules, `plan` and run the queries, and `judge` each rule."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.times import to_utc
from dq_ledger.engine.cancel import Cancellation, CancelledError
from dq_ledger.engine.compile import failing_sql, request_of
from dq_ledger.engine.judge import judge, judge_nothing
from dq_ledger.engine.plan import Answers, QueryPlan, Request, fetch
from dq_ledger.engine.result import MISSED, Evaluation, QueryRun, RuleResult
from dq_ledger.engine.sources.opening import Opened, open_source
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits
from dq_ledger.engine.sql.builder import Builder
from dq_ledger.engine.sql.table import Rows
from dq_ledger.errors import DQError, NoSuchFileError, SourceError
from dq_ledger.rules.ruleset import RuleSet


@dataclass
class _Prepared:
    """A ruleset's plan for some rows. Request 0 counts the rows, and request n is rule n's."""

    plan: QueryPlan
    settled: dict[int, RuleResult]
    """The rules that need no query: the skipped ones, and those that cannot be evaluated."""
    failing: dict[int, str | None] = field(default_factory=dict)


@lru_cache(maxsize=32)
def _cached_plan(fingerprint: str, rows: Rows) -> list[_Prepared]:
    """A list that holds the plan for these rules and rows, once `_prepare` has made one that can be used again."""
    return []


def evaluate(
    ruleset: RuleSet,
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    now: datetime,
    tag: Mapping[str, str] | None = None,
    timeout: timedelta | None = DEFAULT_TIMEOUT,
    connections: Callable[[str], Any] | None = None,
    cancel: Cancellation | None = None,
    storage_options: Mapping[str, Any] | None = None,
    reader: Mapping[str, Any] | None = None,
    afterwards: Callable[[Opened, Evaluation], None] | None = None,
) -> Evaluation:
    """Evaluate each rule on the rows of `source` for which `where` is true.

    `source` is a hook, a SQLAlchemy URL or a Spark session, each with `table`; or a path, glob, URL, frame or list of
    dicts. Freshness counts from `now`. Each query carries `tag` in a comment, and is stopped after `timeout`.
    `connections` gives the hook of a connection id, and `storage_options` go to fsspec. `reader` says how files are
    read. `afterwards` is called with the evaluation while the source is still open.
    Only a cancellation raises; all else is in the results.

    >>> from dq_ledger.base.times import now
    >>> rules = RuleSet(name="orders", rules=[{"column": "id", "check": "unique"}])
    >>> evaluate(rules, [{"id": 1}, {"id": 1}], now=now()).results[0].message
    '1 of 2 rows fails'
    """
    limits = Limits(tag or {}, timeout, cancel or Cancellation())
    files: dict[str, Any] = {"storage_options": storage_options, "reader": reader}
    files["only_for"] = None if afterwards else ruleset
    files["prune"] = not ruleset.reads_whole_table

    def work() -> Evaluation:
        with open_source(
            source, table, where, related=ruleset.related, limits=limits, connections=connections, **files
        ) as data:
            prepared = _prepare(ruleset, data)
            answers = fetch(prepared.plan, data.source, data.connection)
            limits.cancel.raise_if_cancelled()
            evaluation = _evaluation(ruleset, data, prepared, answers, to_utc(now))
            if afterwards:
                afterwards(data, evaluation)
            return evaluation

    try:
        return limits.cancel.run(work)
    except SourceError as error:
        message = without_secrets(str(error))
        results = tuple(RuleResult(rule, "error", message=message) for rule in ruleset.rules)
        there = table is None and isinstance(source, str | os.PathLike) and not isinstance(error, NoSuchFileError)
        return Evaluation(None, results, unreachable=message, unreadable=there)


def explain(
    ruleset: RuleSet,
    source: Any,
    *,
    table: str | None = None,
    where: str | None = None,
    connections: Callable[[str], Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    reader: Mapping[str, Any] | None = None,
) -> list[str]:
    """The SQL of each query that `evaluate` would run, and a comment for each rule that would have none.

    Only the columns are read. Raises `SourceError` if they cannot be.
    """
    with open_source(
        source,
        table,
        where,
        related=ruleset.related,
        connections=connections,
        storage_options=storage_options,
        reader=reader,
    ) as data:
        prepared = _prepare(ruleset, data)
    notes = [f"-- {ruleset.rules[n - 1].name}: {each.status}: {each.message}" for n, each in prepared.settled.items()]
    return [query.sql for query in prepared.plan.queries] + [" ".join(note.split()) for note in notes]


def _prepare(ruleset: RuleSet, data: Opened) -> _Prepared:
    if cached := _cached_plan(ruleset.fingerprint, data.rows):
        return cached[0]
    requests: list[Request] = [{"rows": Builder(data.rows).count()}]
    settled = {}
    for number, rule in enumerate(ruleset.rules, 1):
        requests.append({})
        if rule.skipped:
            settled[number] = RuleResult(rule, "skipped", message=rule.skipped)
            continue
        try:
            requests[number] = request_of(rule, data.rows, data.table)
        except CancelledError:
            raise
        except DQError as error:
            settled[number] = RuleResult(rule, "error", message=without_secrets(str(error)))
    prepared = _Prepared(QueryPlan(requests), settled)
    if not data.looked_elsewhere:  # Another table's columns may change, and the cache would not notice.
        cached.append(prepared)
    return prepared


def _evaluation(ruleset: RuleSet, data: Opened, prepared: _Prepared, answers: Answers, now: datetime) -> Evaluation:
    rows = None if answers.error(0) else answers.groups(0)[0][0]["rows"]
    queries, own_time = [], dict[int, float]()
    for query, milliseconds in answers.timings:
        served = [number for number in query.requests if number]
        queries.append(QueryRun(tuple(ruleset.rules[number - 1].name for number in served), milliseconds))
        if len(served) == 1:
            own_time[served[0]] = own_time.get(served[0], 0) + milliseconds
    results = []
    for number, rule in enumerate(ruleset.rules, 1):
        result = prepared.settled.get(number)
        if error := None if result else answers.error(number) or answers.error(0):
            result = RuleResult(rule, "error", message=error)
        if rows == 0 and not data.rows.table.columns and not rule.skipped and (result or rule.check == "schema"):
            # An empty list has no columns, so judge it for having no rows, and not for a missing column.
            result = judge_nothing(rule, allow_empty=ruleset.allow_empty)
        result = result or judge(rule, answers.groups(number), rows=rows or 0, allow_empty=ruleset.allow_empty, now=now)
        missed = rows and result.status in MISSED
        if missed and number not in prepared.failing:
            prepared.failing[number] = failing_sql(rule, data.rows, data.table)
        groups = answers.groups(number) if missed or result.state else ()
        sql = prepared.failing[number] if missed else None
        results.append(
            replace(result, definition=rule, duration_ms=own_time.get(number), failing_sql=sql, groups=groups)
        )
    return Evaluation(rows, tuple(results), tuple(queries), version=data.source.version, left_out=data.source.left_out)
