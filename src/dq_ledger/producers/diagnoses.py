"""Diagnose the failed rules of a check as it runs, or of a recorded task run by reading its rows again."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from dq_ledger.engine.diagnosis.diagnosing import diagnose
from dq_ledger.engine.diagnosis.findings import Diagnosis
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.outcome import Evaluation, Outcome
from dq_ledger.engine.sources.opening import Opened
from dq_ledger.errors import DQError, SourceError
from dq_ledger.ledger.runs import TaskRun
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.ruleset import RuleSet


def with_diagnoses(data: Opened, evaluation: Evaluation, moment: datetime) -> Evaluation:
    """The evaluation, with a diagnosis for each rule that failed or warned."""
    found = diagnose(data, evaluation, moment)
    outcomes = tuple(replace(each, diagnosis=found.get(each.rule.name)) for each in evaluation.outcomes)
    return replace(evaluation, outcomes=outcomes)


def diagnose_recorded(task_run: TaskRun, names: Collection[str], source: Any, **options: Any) -> dict[str, Diagnosis]:
    """The diagnosis of each of these rules, by name. `options` are the engine's. Raises `SourceError`."""
    results = {result.rule: result for result in task_run.results if result.rule in names}
    found, rules = dict[str, Diagnosis](), []
    for name, result in results.items():
        try:
            rule = DQRule(**result.definition | {"name": name})
            rules.append(rule.rendered(lambda text: task_run.rendered.get(text, text)))
        except DQError:
            found[name] = Diagnosis("It is no rule of ours, so it cannot be run again.")
    moment = task_run.as_of if task_run.where or task_run.partition else task_run.checked_at

    def as_recorded(outcome: Outcome) -> Outcome:
        """A history check keeps the verdict that its earlier runs gave it."""
        result = results[outcome.rule.name]
        return outcome if outcome.state is None else replace(outcome, status=result.status, state=result.state)

    def afterwards(data: Opened, evaluation: Evaluation) -> None:
        outcomes = tuple(map(as_recorded, evaluation.outcomes))
        for each in outcomes:
            said = "It passes now, so the rows have changed since the check." if each.status == "pass" else None
            found[each.rule.name] = Diagnosis(said or f"It could not be evaluated: {each.message}")
        found.update(diagnose(data, replace(evaluation, outcomes=outcomes), moment))

    if rules:
        ruleset = RuleSet(name=task_run.ruleset, rules=rules)
        rows: dict[str, Any] = {"table": task_run.table, "where": task_run.where}
        if why := evaluate(ruleset, source, now=moment, afterwards=afterwards, **rows, **options).unreachable:
            raise SourceError(why)
    return {name: found[name] for name in results}
