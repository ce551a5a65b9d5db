"""A decision in a few lines, for someone who was just woken by it."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from dq_ledger.base.text import counted, dq_command, printable, score_text
from dq_ledger.base.times import format_duration, parse_duration
from dq_ledger.gates.policy import QualityPolicy
from dq_ledger.ledger.decisions import Decision, Reason, Step, WindowRun
from dq_ledger.ledger.streaks import fault_text

_STEPS_SHOWN, _WAIVERS_SHOWN = 5, 3
_BAD_DATA = ("blocked", "low_score", "rule_not_passed")
_RUNS_SHOWN = 5
# For each of the reasons that are shown.
_FAULTS_SHOWN = (3, 3, 1, 1)


def describe(decision: Decision, policy: QualityPolicy, ledger: str | None = None) -> str:
    """The verdict, the window, the runs and rules at fault, and the commands that lead out."""
    lines = [f"Gate {'open' if decision.open else 'CLOSED'}: {decision.asset}", f"  policy  {policy}"]
    if decision.window:
        lines.append(f"  window  {_window(decision.window)}")
    lines += [f"  waiver  {waiver}" for waiver in decision.waived]
    told: set[tuple[str, int, str]] = set()
    for reason, shown in zip(decision.reasons, _FAULTS_SHOWN, strict=False):
        lines.append(f"  {reason.code}: {reason.message}")
        faults = [fault for fault in reason.faults if (reason.asset, fault.position, fault.rule) not in told]
        told.update((reason.asset, fault.position, fault.rule) for fault in faults)
        lines += [f"    - {fault_text(fault)}" for fault in faults[:shown]]
        if faults and (more := len(faults[shown:]) + reason.more_faults):
            lines.append(f"    - and {more} more")
    if more := len(decision.reasons[len(_FAULTS_SHOWN) :]) + decision.more_reasons:
        lines.append(f"  and {counted(more, 'more reason')}")
    if not decision.open:
        lines += [f"  {label:6}  {step}" for label, step in advice(decision, policy, ledger)]
    return "\n".join(printable(line).replace("\n", " ") for line in lines)


def numbered(steps: Sequence[Step]) -> list[str]:
    """One line for each step."""
    return [f"{number}. {step.text}" for number, step in enumerate(steps, 1)]


def first_steps(steps: Sequence[Step]) -> list[str]:
    """As many of those lines as a log or an alert has room for."""
    lines = numbered(steps)
    if len(lines) > _STEPS_SHOWN:
        lines[_STEPS_SHOWN - 1 :] = [f"and {counted(len(lines) - _STEPS_SHOWN + 1, 'more step')}"]
    return lines


def advice(decision: Decision, policy: QualityPolicy, ledger: str | None = None) -> Iterator[tuple[str, str]]:
    """The plan, and commands that work as printed, each with a label. `ledger` is given if they would not find it."""

    dq = partial(dq_command, ledger=ledger)

    asset, reasons, steps = decision.asset, decision.reasons, first_steps(decision.steps)
    if [reason.code for reason in reasons] != ["no_runs"]:
        which = ("--decision", str(decision.position)) if decision.position else _options(policy)
        yield "why", dq("why", asset, *which)
    yield from (("" if number else "mend", step) for number, step in enumerate(steps))
    if decision.task_id or any(step.is_automatic for step in decision.steps):
        yield "plan", f"{dq('mend', asset)}  # shows the steps that are left; add --apply to carry them out"
    if wait := _runs_to_wait(decision, policy):
        yield "wait", f"the bad runs leave the window after {counted(wait, 'more run')}"
    for ruleset in dict.fromkeys(name for reason in reasons for name in _idle_rulesets(decision, reason)):
        yield "retire", f"{dq('retire', asset, '--ruleset', ruleset)}  # if it no longer runs"
    runs = list(dict.fromkeys((each.asset, each.dag_id, each.run_id or "") for each in reasons if _waivable(each)))
    for owner, dag_id, run_id in runs[:_WAIVERS_SHOWN]:
        dag = ("--dag", dag_id) if dag_id else ()
        yield "accept", dq("waive", owner, "--run", run_id, *dag, "--reason", "...")
    if more := len(runs[_WAIVERS_SHOWN:]):
        yield "accept", f"and {counted(more, 'more run')} likewise; with --before DATE, one waiver covers them all"


def _window(window: list[WindowRun]) -> str:
    shown = window[-_RUNS_SHOWN:]
    by_day = len({run.as_of.date() for run in shown}) == len(shown)
    runs = [
        f"{score_text(run.score)}{' blocked' if run.blocked else ''} "
        f"({run.as_of:{'%Y-%m-%d' if by_day else '%Y-%m-%d %H:%M'}})"
        for run in shown
    ]
    earlier = len(window) - len(shown)
    return ", ".join([counted(earlier, "earlier run"), *runs] if earlier else runs)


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
