"""Diagnose the failed rules of a check as it runs, or of a recorded task run by reading its rows again."""

from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from dq_ledger.engine.diagnosis.diagnosing import diagnose
from dq_ledger.engine.diagnosis.findings import Diagnosis
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.result import Evaluation, RuleResult
from dq_ledger.engine.slices.evaluating import Slices
from dq_ledger.engine.slices.slicing import Slicing, end_of, first_day, newest_of
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.runs import TaskRun
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet

_Then = Callable[[Opened, Evaluation, datetime], None]
"""Is given the open rows, their evaluation, and the moment from which their freshness counts."""


def with_diagnoses(data: Opened, evaluation: Evaluation, moment: datetime) -> Evaluation:
    """The evaluation, with a diagnosis for each rule that failed or warned."""
    found = diagnose(data, evaluation, moment)
    results = tuple(replace(each, diagnosis=found.get(each.rule)) for each in evaluation.results)
    return replace(evaluation, results=results)


def diagnose_recorded(task_run: TaskRun, names: Collection[str], source: Any, **options: Any) -> dict[str, Diagnosis]:
    """The diagnosis of each of these rules, by name. `options` are the engine's. Raises `SourceError`."""
    recorded = {result.rule: result for result in task_run.results if result.rule in names}
    found, rules = dict[str, Diagnosis](), []
    for name, result in recorded.items():
        try:
            rule = DQRule(**result.definition | {"name": name})
            rules.append(rule.rendered(lambda text: task_run.rendered.get(text, text)))
        except DQError:
            found[name] = Diagnosis("Another tool recorded this result, so its rule cannot be run again.")

    def as_recorded(result: RuleResult) -> RuleResult:
        """A history check keeps the verdict that its earlier runs gave it."""
        then = recorded[result.rule]
        return result if result.state is None else replace(result, status=then.status, state=then.state)

    def afterwards(data: Opened, evaluation: Evaluation, moment: datetime) -> None:
        results = tuple(map(as_recorded, evaluation.results))
        for each in results:
            said = "It passes now, so the rows have changed since the check." if each.status == "pass" else None
            found[each.rule] = Diagnosis(said or f"It could not be evaluated: {each.message}")
        found.update(diagnose(data, replace(evaluation, results=results), moment))

    if rules:
        read = _read_slice if task_run.slice.is_one_value else _read_rows
        read(task_run, RuleSet(name=task_run.ruleset, rules=rules), source, afterwards, options)
    return {name: found.get(name) or Diagnosis("The slice has no rows now.") for name in recorded}


def _read_rows(run: TaskRun, ruleset: RuleSet, source: Any, then: _Then, options: dict[str, Any]) -> None:
    moment = run.as_of if run.where or run.partition else run.checked_at
    rows: dict[str, Any] = {"table": run.table, "where": run.where, "now": moment}
    done = evaluate(ruleset, source, afterwards=lambda data, it: then(data, it, moment), **rows, **options)
    if done.unreachable:
        raise SourceError(done.unreachable)


def _read_slice(run: TaskRun, ruleset: RuleSet, source: Any, then: _Then, options: dict[str, Any]) -> None:
    """Read the one value of `by` that the run checked. `then` is not called if that has no rows."""
    label, slices = str(run.partition), Slices(ruleset, source, Slicing(str(run.by)), run.table, run.where, options)

    def work() -> None:
        with slices.opened():
            newest = newest_of(slices.find(first_day([label], run.as_of), {}).marks, run.as_of)
            moment = run.as_of if label in newest else min(end_of(label) or run.as_of, run.as_of)

            def afterwards(_: str, data: Opened, evaluation: Evaluation) -> Evaluation:
                then(data, evaluation, moment)
                return evaluation

            slices.evaluate({label: moment}, afterwards)

    slices.limits.cancel.run(work)
