"""Task runs and decisions as OpenLineage facets. They are plain JSON values, so that making them loads no client.

Messages and SQL are left out of a check's facets: they hold what a rule is, and what it asked to observe.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from dq_ledger.base import scoring
from dq_ledger.ledger.decisions import Decision, Reason
from dq_ledger.ledger.runs import Result, TaskRun

Json = dict[str, Any]

PRODUCER = "urn:dq-ledger"
# The `$id` of GateDecisionRunFacet.json, beside this file.
DECISION_SCHEMA = "urn:dq-ledger:facets:1-0-0:GateDecisionRunFacet"

# The most bytes of entries in one facet. Airflow hands an asset event to every task that it triggers.
_IN_ASSET_EVENT, _IN_LINEAGE_EVENT = 8_000, 250_000
_LONGEST_TEXT = 200
_WORST_FIRST = {"fail": 0, "error": 0, "warn": 1, "pass": 2, "skipped": 3}
_COUNTS = {"null_count": "nullCount", "not_null": "nullCount", "distinct_count": "distinctCount"}


def event_facets(task_run: TaskRun) -> Json:
    """The assertions and metrics facets as JSON values, for an asset event."""
    return quality_facets([task_run], _IN_ASSET_EVENT)


def quality_facets(task_runs: Sequence[TaskRun], room: int = _IN_LINEAGE_EVENT) -> Json:
    """The assertions and metrics of one dataset. The first task run leads: the metrics are of the rows that it read."""
    return {"dataQualityAssertions": _assertions(task_runs, room), "dataQualityMetrics": _metrics(task_runs, room)}


def run_facets(task_run: TaskRun) -> Json:
    """Each rule of the task run, trials and skipped rules too."""
    tests = [
        {"type": result.check, "status": {"pass": "pass", "skipped": "skip"}.get(result.status, "fail")}
        | _described(task_run, result)
        for result in sorted(task_run.results, key=_badness)
    ]
    return {"test": _standard("TestRunFacet", "1-0-1") | _capped("tests", tests, _IN_LINEAGE_EVENT)}


def decision_facets(decisions: Sequence[Decision]) -> Json:
    """What a gate decided of each of its assets."""
    entries = [_decision(decision) for decision in sorted(decisions, key=bool)]
    facet = {"_producer": PRODUCER, "_schemaURL": DECISION_SCHEMA, "open": all(decisions)}
    return {"dq_gateDecision": facet | _capped("decisions", entries, _IN_LINEAGE_EVENT)}


def _assertions(task_runs: Sequence[TaskRun], room: int) -> Json:
    judged = [(task_run, result) for task_run in task_runs for result in task_run.results if scoring.counts(result)]
    # A rule that ran more than once, on several partitions say, is shown at its worst.
    worst: dict[tuple[str, str], Json] = {}
    for task_run, result in sorted(judged, key=lambda pair: _badness(pair[1])):
        assertion = _present(assertion=result.check, success=result.status == "pass", column=result.column)
        worst.setdefault((task_run.ruleset, result.rule_uid), assertion | _described(task_run, result))
    return _standard("DataQualityAssertionsDatasetFacet", "1-1-0") | _capped("assertions", list(worst.values()), room)


def _metrics(task_runs: Sequence[TaskRun], room: int) -> Json:
    lead = task_runs[0]
    alike = [each for each in task_runs if (each.where, each.partition) == (lead.where, lead.partition)]
    # Columns with failures come first; of two values of one metric, the later stands.
    results = [result for each in sorted(alike, key=lambda each: each.position) for result in each.results]
    columns: dict[str | None, Json] = {result.column: {} for result in sorted(results, key=_badness)}
    for result in results:
        _add_metric(columns[result.column], result)
    kept = _fitting([item for item in columns.items() if item[1]], room)
    facet = _standard("DataQualityMetricsInputDatasetFacet", "1-0-3")
    return facet | _present(rowCount=lead.rows, columnMetrics=dict(kept))


def _add_metric(metrics: Json, result: Result) -> None:
    rule, value = result.definition, result.observed
    of_all_rows = not (rule.get("where") or rule.get("group_by") or rule.get("measure") == "ratio")
    if not result.column or value is None or not math.isfinite(value) or not of_all_rows:
        return
    if result.check in _COUNTS:
        metrics[_COUNTS[result.check]] = int(value)
    elif result.check in ("min", "max", "sum"):
        metrics[result.check] = value
    elif result.check == "quantile":
        metrics.setdefault("quantiles", {})[str(rule["q"])] = value


def _described(task_run: TaskRun, result: Result) -> Json:
    return _present(
        name=result.rule,
        severity=result.severity if result.enforce and result.status != "warn" else "warn",
        description=_clipped(result.definition.get("description")),
        expected=_clipped(result.expected),
        actual=_clipped(result.observed_text),
        params=_present(ruleset=task_run.ruleset, status=result.status, partition=task_run.partition),
    )


def _decision(decision: Decision) -> Json:
    window = [
        _present(runId=run.run_id, dagId=run.dag_id, score=run.score, blocked=run.blocked) for run in decision.window
    ]
    return _present(
        asset=decision.asset,
        open=decision.open,
        action=decision.action,
        position=decision.position,
        decidedAt=decision.decided_at.isoformat(),
        dagId=decision.dag_id,
        runId=decision.run_id,
        taskId=decision.task_id,
        policy=decision.policy,
        reasons=_fitting(map(_reason, decision.reasons), _IN_ASSET_EVENT),
        window=_fitting(reversed(window), _IN_ASSET_EVENT)[::-1],
        waived=bool(decision.waived),
    )


def _reason(reason: Reason) -> Json:
    return _present(
        code=reason.code,
        asset=reason.asset,
        message=_clipped(reason.message),
        dagId=reason.dag_id,
        runId=reason.run_id,
        rules=[fault.rule for fault in reason.faults],
    )


def _badness(result: Result) -> tuple[bool, int, bool]:
    return not result.enforce, _WORST_FIRST[result.status], result.severity != "error"


def _standard(name: str, version: str) -> Json:
    schema = f"https://openlineage.io/spec/facets/{version}/{name}.json#/$defs/{name}"
    return {"_producer": PRODUCER, "_schemaURL": schema}


def _capped(key: str, entries: list[Json], room: int) -> Json:
    kept = _fitting(entries, room)
    return {key: kept} | _present(omitted=len(entries) - len(kept) or None)


def _fitting(entries: Iterable[Any], room: int) -> list[Any]:
    kept = []
    for entry in entries:
        room -= len(orjson.dumps(entry)) + 1
        if room < 0:
            break
        kept.append(entry)
    return kept


def _clipped(text: str | None) -> str | None:
    return text if text is None or len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def _present(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}
