"""Turn a report into the task run that the ledger stores. No secret may get through."""

from collections.abc import Mapping
from typing import Any

from dq_ledger.base.redact import source_address, without_secrets
from dq_ledger.base.scoring import blocks
from dq_ledger.base.times import now
from dq_ledger.engine.result import RuleResult
from dq_ledger.engine.slices.slicing import end_of
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.runs import QueryTiming, Result, TaskRun
from dq_ledger.producers.report import Report
from dq_ledger.producers.run_context import RunContext
from dq_ledger.rules.rule import DQRule

_KEYS_OF_THE_RULE = ("previous_name", "check", "column", "severity", "dimension", "weight", "enforce", "response")


def task_run_of(
    report: Report, run_context: RunContext, checked: Mapping[str, Any], owner: str | None, **fields: Any
) -> TaskRun:
    """The event that holds the report. `checked` says which rows were checked, and `owner` is the ruleset's."""
    paths = {"quarantine": report.quarantine, "dead_letter": report.dead_letter}
    addresses = {name: path and source_address(path) for name, path in paths.items()}
    return TaskRun(
        **run_context.event_fields(),
        **scrubbed({**checked, **addresses}, run_context) | fields,
        checked_at=run_context.started_at,
        started=run_context.started,
        rows=report.rows,
        slice_end=end_of(run_context.partition) if checked["by"] else None,
        table_version=report.table_version,
        fail_on=report.fail_on,
        unreachable=report.unreachable is not None,
        unreadable=report.unreadable,
        stopped=report.stopped,
        stream=run_context.stream,
        staged=run_context.staged,
        wiring=run_context.wiring,
        queries=tuple(QueryTiming(rules=query.rules, duration_ms=query.duration_ms) for query in report.queries),
        results=tuple(_stored(result, run_context, owner) for result in report.results),
    )


def _stored(result: RuleResult, run_context: RunContext, owner: str | None) -> Result:
    rule, observed = result.definition, result.observed
    return Result(
        **{key: getattr(rule, key) for key in _KEYS_OF_THE_RULE},
        rule=rule.name,
        expected=result.expected,
        state=None if result.state is None else dict(result.state),
        rule_uid=rule.uid,
        status=result.status,
        observed=observed if isinstance(observed, int | float) else None,
        observed_text=result.observed_text,
        message=result.message and run_context.scrub(without_secrets(result.message)),
        owner=rule.owner or owner,
        duration_ms=result.duration_ms,
        failing_sql=result.failing_sql and run_context.scrub(result.failing_sql),
        every_row=result.holds_for_every_row,
        definition=stored_definition(rule, run_context),
    )


def stored_definition(rule: DQRule, run_context: RunContext) -> dict[str, Any]:
    """The rule's keys, without secrets."""
    definition = rule.definition()
    # A rule may name another table by a URL that holds a password.
    urls = {key: value for key in ("to", "table") if isinstance(value := definition.get(key), str) and "://" in value}
    texts = {key: value for key, value in definition.items() if isinstance(value, str)}
    return definition | scrubbed(texts | {key: source_address(url) for key, url in urls.items()}, run_context)


def scrubbed(values: Mapping[str, Any], run_context: RunContext) -> dict[str, Any]:
    """The values, with the secrets that Airflow knows of masked in all their text."""

    def scrub(value: Any) -> Any:
        if isinstance(value, dict):
            return scrubbed(value, run_context)
        return run_context.scrub(value) if isinstance(value, str) else value

    return {key: scrub(value) for key, value in values.items()}


def waived_rules(ledger: Ledger, task_run: TaskRun) -> tuple[list[str], bool]:
    """The names of the blocking rules that have a waiver, and whether the task run still blocks without them."""
    blocking = [result for result in task_run.results if task_run.blocked and blocks(result, task_run.fail_on)]
    waivers = [each for each in Reader(ledger).waivers(task_run.asset, now()) if each.rule] if blocking else []
    waived = [result.rule for result in blocking if any(each.covers_result(task_run, result) for each in waivers)]
    return waived, len(waived) < len(blocking) or (task_run.blocked and task_run.stopped)
