"""Record task runs with chosen outcomes, without data or an engine."""

from datetime import UTC, datetime, timedelta

from dq_ledger import evaluate_gate
from dq_ledger.base.times import now
from dq_ledger.ledger.runs import Lineage, LoadFailure, Result, RunKey, Slice, TaskRun
from dq_ledger.lineage.pins import Build, pin_inputs

START = datetime(2024, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=number)


def result(rule, status="pass", **fields):
    defaults = {"rule_uid": rule, "check": "not_null", "dimension": "completeness", "expected": "= 0"}
    observed = {"observed": float(status != "pass"), "observed_text": str(int(status != "pass"))}
    return Result(**{"rule": rule, "status": status, **defaults, **observed, **fields})


def results(*, failed=0, blocking=0, of=20):
    """`failed` rules miss without blocking, `blocking` rules miss and block, and the rest pass."""
    statuses = ["fail"] * (failed + blocking) + ["pass"] * (of - failed - blocking)
    return [result(f"r{i}", status, severity="warn" if i < failed else "error") for i, status in enumerate(statuses)]


def task_run(run_id, outcomes=None, *, asset="orders", ruleset="main", on=None, **fields):
    """A task run whose data stands for day `on`, or else for now."""
    as_of = now() if on is None else day(on)
    outcomes = results() if outcomes is None else outcomes
    if ruleset != "main":  # Other rules, though they have the same names.
        outcomes = [
            each.model_copy(update={"definition": each.definition or {"of": ruleset, "rule": each.rule}})
            for each in outcomes
        ]
    defaults = {"as_of": as_of, "checked_at": now(), "results": outcomes}
    return TaskRun(asset=asset, ruleset=ruleset, run_id=run_id, **{**defaults, **fields})


def record(ledger, run_id, outcomes=None, **fields):
    return ledger.record(task_run(run_id, outcomes, **fields))


def pins_of(ledger, asset, run_id, inputs, *, dag_id=None, partition=None, **more):
    rows = Slice(partition=partition)
    return pin_inputs(ledger, Build(asset, RunKey(dag_id, run_id), now(), inputs, rows=rows, **more))[0]


def build(ledger, asset, run_id, inputs, outcomes=None, *, checks=True, **fields):
    """Record that the asset was built just now from these inputs: by a check, or by a task that has none."""
    pins = pins_of(ledger, asset, run_id, inputs, dag_id=fields.get("dag_id"), partition=fields.get("partition"))
    if checks:
        return record(ledger, run_id, outcomes, asset=asset, inputs=pins, **fields)
    return ledger.record(Lineage(**{"asset": asset, "run_id": run_id, "as_of": now(), "inputs": pins, **fields}))


def codes(decision):
    return [reason.code for reason in decision.reasons]


def gate(ledger, asset="orders", **keys):
    return evaluate_gate(asset, ledger=ledger, **{"min_score": 0.95, **keys})


def fail_load(ledger, run_id, asset="orders", **fields):
    defaults = {"dag_id": "load", "task_id": "copy", "as_of": now()}
    return ledger.record(LoadFailure(asset=asset, run_id=run_id, **{**defaults, **fields}))
