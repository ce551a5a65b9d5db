"""What to do about a closed gate: commands that work as printed, and advice that fits its reasons."""

import json
import shlex
from collections.abc import Iterator
from datetime import timedelta

from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.decisions import Decision, Reason
from dq_ledger.text import counted
from dq_ledger.times import format_duration, parse_duration

_STEPS_SHOWN = 3
_BAD_DATA = ("blocked", "low_score", "rule_not_passed")


def ways_out(decision: Decision, policy: QualityPolicy, ledger: str | None) -> Iterator[tuple[str, str]]:
    """A label and a step, for each line. `ledger` is given if the commands would not find it by themselves."""

    def dq(*words: str) -> str:
        return shlex.join(["dq", *words, *(("--ledger", ledger) if ledger else ())])

    asset, reasons = decision.asset, decision.reasons
    if [reason.code for reason in reasons] == ["no_runs"]:
        yield "mend", "run the asset's check, or correct the name; to see the assets that the ledger knows:"
        yield "", dq("status")
        return
    yield "why", dq("why", asset, *(("--decision", str(decision.position)) if decision.position else _options(policy)))
    mending = dict.fromkeys(step for reason in reasons for step in _mending(decision, reason))
    yield from (("mend", step) for step in list(mending)[:_STEPS_SHOWN])
    if source := next((reason.asset for reason in reasons if reason.cause in _BAD_DATA), None):
        yield "left", f"{dq('impact', source, *_options(policy.for_ancestors()))}  # what is still to rebuild"
    if wait := _runs_to_wait(decision, policy):
        yield "wait", f"the bad runs leave the window after {counted(wait, 'more run')}"
    for ruleset in dict.fromkeys(name for reason in reasons for name in _idle_rulesets(decision, reason)):
        yield "retire", f"{dq('retire', asset, '--ruleset', ruleset)}  # if it no longer runs"
    runs = list(dict.fromkeys((each.asset, each.dag_id, each.run_id or "") for each in reasons if _waivable(each)))
    for owner, dag_id, run_id in runs[:_STEPS_SHOWN]:
        dag = ("--dag", dag_id) if dag_id else ()
        yield "accept", dq("waive", owner, "--run", run_id, *dag, "--reason", "...")
    if more := len(runs[_STEPS_SHOWN:]):
        yield "accept", f"and {counted(more, 'more run')} likewise; with --before DATE, one waiver covers them all"
    if decision.action in ("skip", "fail"):
        if any(reason.code == "unchecked_update" and not reason.kind for reason in reasons):
            yield "wait", 'no asset event is to come that would bring another run; on_block="wait" waits for the check'
        clear = f"clear the task {decision.task_id} with its downstream"
        twice = "after a waiver only, {}: the mended asset's event starts a new run by itself"
        if runs or not decision.event_starts_a_run:
            yield "then", twice.format(clear) if decision.event_starts_a_run else clear


def _mending(decision: Decision, reason: Reason) -> Iterator[str]:
    code, rebuilt = reason.cause or reason.code, ", ".join(reversed(reason.path[:-1]))
    if reason.cause == "no_runs":
        yield f"check {reason.asset} and rebuild {rebuilt}; or add {reason.asset} to the policy's ignore"
    elif reason.kind == "running":
        yield f"let the check of {reason.asset} finish"
    elif reason.kind == "overdue":
        yield f"load and check {reason.asset}" + (f"; is the DAG {reason.dag_id} paused?" if reason.dag_id else "")
    elif reason.mended:
        start = ", by clearing the build in DAG {}, run {}".format(*reason.built_by) if reason.built_by else ""
        yield f"{reason.asset} has since passed, so only rebuild {rebuilt}{start}"
    elif reason.cause == "too_few_runs":
        yield f"if {reason.asset} is just young, give the policy for ancestors a lower min_runs"
    elif reason.cause:
        yield f"{_repair(reason)}; then rebuild {rebuilt}"
    elif reason.run_id and code != "stale" and (reason.kind or code != "unchecked_update"):
        yield _repair(reason)
    elif code in ("stale", "unchecked_update"):
        yield "run the load and its check"
    elif code == "too_few_runs" and len(decision.reasons) == 1:
        yield "let the check run again; min_runs sets how many runs the window needs"


def _repair(reason: Reason) -> str:
    if reason.kind == "failed_load":
        return f"load and check run {reason.run_id} again, or check the whole of {reason.asset}"
    if reason.kind == "lost":
        return f"check the whole of {reason.asset}"
    if reason.kind in ("died", "unreachable", "stopped"):
        return f"run the check of run {reason.run_id} again"
    of_dag = f" of DAG {reason.dag_id}" if reason.cause and reason.dag_id else ""
    return f"repair the rows of run {reason.run_id}{of_dag} and check them again"


def _runs_to_wait(decision: Decision, policy: QualityPolicy) -> int:
    """How many runs push the bad ones out, if nothing else holds the gate."""
    window = {(run.dag_id, run.run_id): index for index, run in enumerate(decision.window, 1)}
    places = [
        window.get((reason.dag_id, reason.run_id or "")) if reason.code in _BAD_DATA and not reason.kind else None
        for reason in decision.reasons
    ]
    if policy.last == 1 or policy.aggregate == "mean" or policy.partition or None in places:
        return 0
    return max(filter(None, places)) + policy.last - len(window)


def _idle_rulesets(decision: Decision, reason: Reason) -> list[str]:
    """The rulesets at fault that have no run in the window, and so may have stopped for good."""
    checking = {name for run in decision.window for name in run.rulesets}
    own = reason.code in _BAD_DATA and decision.window
    return [fault.ruleset for fault in reason.faults if own and fault.ruleset not in checking]


def _waivable(reason: Reason) -> bool:
    is_fault = reason.kind not in (None, "running") and reason.position is not None
    return reason.run_id is not None and (is_fault or (reason.cause or reason.code) in _BAD_DATA)


def _options(policy: QualityPolicy) -> Iterator[str]:
    """The policy as the command line takes it."""
    for key, value in policy.to_dict().items():
        flag, typed = f"--{key.replace('_', '-')}", getattr(policy, key)
        if value is True:
            yield flag
        elif key == "upstream":
            yield from ("--upstream-policy", json.dumps(value))
        elif key == "dimensions":
            yield from (word for name, score in value.items() for word in ("--dimension", f"{name}={score}"))
        elif isinstance(typed, timedelta):
            short = format_duration(typed).replace(" ", "")
            yield from (flag, short if typed >= timedelta(seconds=1) and parse_duration(short) == typed else value)
        else:
            yield from (word for each in (value if isinstance(value, list) else [value]) for word in (flag, str(each)))
