"""The conditions of a gate. Each is a function of the facts that yields the reasons to close."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple

from dq_ledger.base.names import suggestion
from dq_ledger.base.scoring import exact
from dq_ledger.base.text import counted, score_text
from dq_ledger.base.times import format_duration
from dq_ledger.gates.facts import FAULTS_LISTED, Facts, GatedRun, RunResult, is_named
from dq_ledger.ledger.decisions import Code, Reason
from dq_ledger.ledger.runs import Fault
from dq_ledger.ledger.streaks import failed_rule
from dq_ledger.ledger.waivers import Waiver

UNFINISHED, DIED = "has a check that has not finished", "has a check that ended without a result"

# For each kind of fault that closes every gate: its reason's code, and what is said of its run.
_KINDS: dict[str, tuple[Code, str]] = {
    "blocked": ("blocked", "is blocked"),
    "unreachable": ("blocked", "could not read its rows"),
    "running": ("incomplete", UNFINISHED),
    "died": ("incomplete", DIED),
    "stopped": ("incomplete", "stopped before the end of its stream"),
    "failed_load": (
        "unchecked_update",
        "has a load that failed or went untested, and the data has not been checked since",
    ),
    "lost": ("stale", "stands in for lost records of the ledger, which may have held faults"),
    "overdue": ("stale", "brought the newest data, and the asset is overdue"),
}


class AssetAt(NamedTuple):
    """An asset at one moment, where there is no need for all its facts."""

    asset: str
    moment: datetime


def no_open_fault(facts: Facts) -> Iterator[Reason]:
    exempt = facts.policy.allow_updates_from
    holding = (each for each in facts.faults if each.kind in _KINDS)
    for faults in _by_check(each for each in holding if each.kind != "failed_load" or each.dag_id not in exempt):
        yield fault_reason(facts, faults)


def fault_reason(facts: Facts | AssetAt, faults: list[Fault]) -> Reason:
    """The reason for one fault, or for the rules that one check found failing."""
    return _reason(facts, *_KINDS[faults[0].kind_at(facts.moment)], faults)


def enough_runs(facts: Facts) -> Iterator[Reason]:
    needed = facts.policy.runs_needed
    if facts.cut_short and facts.policy.judges_window:
        message = "the window reaches back to objects that have expired or are lost; it fills again with new runs"
        yield Reason(code="too_few_runs", asset=facts.asset, message=message)
    elif len(facts.window) < needed and facts.policy.judges_window:
        message = f"the window has {counted(len(facts.window), 'run')}, and needs {needed}"
        yield Reason(code="too_few_runs", asset=facts.asset, message=message)
    for partition in facts.missing_partitions:
        yield Reason(code="too_few_runs", asset=facts.asset, message=f"partition {partition} has no run")


def high_scores(facts: Facts) -> Iterator[Reason]:
    if facts.policy.min_score is not None:
        yield from _low_scores(facts, None, facts.policy.min_score)
    for dimension, minimum in facts.policy.dimensions.items():
        if all(gated.score_in(dimension) is None for gated in facts.window):
            yield Reason(code="low_score", asset=facts.asset, message=f"no rule of these runs measures {dimension}")
        yield from _low_scores(facts, dimension, minimum)


def few_failures(facts: Facts) -> Iterator[Reason]:
    if (most := facts.policy.max_failed) is None:
        return
    told = set()
    for gated in facts.window:
        failed = [outcome for outcome in gated.misses if outcome[1].status != "warn"]
        # A rule that failed in several slices or tasks of the run is one rule.
        if (count := len({(task_run.ruleset, result.rule) for task_run, result in failed})) > most:
            told.add(gated.run.key)
            yield gated.reason("rule_not_passed", f"failed {counted(count, 'rule')}", failed)
    for faults in _by_check(each for each in facts.faults if each.is_verdict and each.status != "warn"):
        if len(faults) > most and faults[0].key not in told:
            yield _reason(facts, "rule_not_passed", f"failed {counted(len(faults), 'rule')}", faults)


def recent(facts: Facts) -> Iterator[Reason]:
    policy, newest = facts.policy, facts.newest
    if policy.max_age is not None and newest and (age := facts.moment - newest.run.as_of) > policy.max_age:
        what = f"is the newest, and is {format_duration(age)} old; at most {format_duration(policy.max_age)} is allowed"
        yield newest.reason("stale", what)
    # A ruleset that has ended would vouch for all later data. A task that picks one for each partition ends none.
    ended = newest and policy.ruleset and policy.ruleset not in facts.carry.rulesets
    if newest and ended and all(task_run.partition is None for task_run in newest.run.task_runs):
        live = f"; the live rulesets are {', '.join(sorted(facts.carry.rulesets))}" if facts.carry.rulesets else ""
        message = f"ruleset {policy.ruleset} has ended since run {newest.run.run_id}, so it says nothing of later data"
        yield Reason(code="stale", asset=facts.asset, message=message + live)


def required_rules_passed(facts: Facts) -> Iterator[Reason]:
    newest = [
        (gated, [each for each in gated.run.results() if each[0].ruleset == name]) for name, gated in facts.latest
    ]
    for rule in facts.policy.must_pass:
        found, told, what = False, set(), f"did not pass {rule}, which must pass"
        for gated, outcomes in newest:
            named = [outcome for outcome in outcomes if is_named(outcome[1], rule)]
            found = found or bool(named)
            if missed := [each for each in named if each[1].status != "pass" and not gated.waives(each)]:
                told.add(gated.run.key)
                yield gated.reason("rule_not_passed", what, missed)
        for fault in facts.faults:
            if fault.kind == "failed" and rule in (fault.rule, *fault.rules) and fault.key not in told:
                yield _reason(facts, "rule_not_passed", what, [fault])
        if not found and not any(waiver.rule == rule for waiver in facts.waivers):
            known = {result.rule for _, outcomes in newest for _, result in outcomes}
            message = f"{rule} must pass, but no ruleset's newest run has that rule{suggestion(rule, known)}"
            yield Reason(code="rule_not_passed", asset=facts.asset, message=message)


CONDITIONS: tuple[Callable[[Facts], Iterator[Reason]], ...] = (
    no_open_fault,
    high_scores,
    required_rules_passed,
    few_failures,
    enough_runs,
    recent,
)


def waivers_used(facts: Facts) -> list[Waiver]:
    """The waivers that cover something which the gate looked at."""
    applied = {waiver.id for gated in facts.window for waiver in gated.applied} | {each.id for each in facts.waiving}
    return [each for each in facts.waivers if each.id in applied or each.rule in facts.policy.must_pass]


def reasons_to_close(facts: Facts) -> list[Reason]:
    """Why the asset's own record closes the gate; nothing if it does not."""
    if facts.has_runs:
        return [reason for condition in CONDITIONS for reason in condition(facts)]
    policy = facts.policy
    scope = [
        policy.ruleset and f" of ruleset {policy.ruleset}",
        policy.partition and f" for {', '.join(policy.partition)}",
    ]
    message = "the ledger has no scored run" + "".join(part for part in scope if isinstance(part, str))
    if policy.ruleset and policy.ruleset not in facts.carry.rulesets:
        message += suggestion(policy.ruleset, facts.carry.rulesets)
    return [Reason(code="no_runs", asset=facts.asset, message=message), *no_open_fault(facts)]


def _by_check(faults: Iterable[Fault]) -> list[list[Fault]]:
    """The faults, with the rules that one check found failing on one slice together."""
    checks: dict[object, list[Fault]] = {}
    for fault in faults:
        checks.setdefault(fault.position if fault.is_verdict else fault.id, []).append(fault)
    return list(checks.values())


def _reason(facts: Facts | AssetAt, code: Code, what: str, faults: list[Fault]) -> Reason:
    first, rules = faults[0], [fault for fault in faults if fault.is_verdict]
    return Reason(
        code=code,
        asset=facts.asset,
        message=fault_message(first, what),
        **first.model_dump(include={"dag_id", "run_id", "task_id", "map_index", "position"}),
        kind=first.kind_at(facts.moment),
        slice=str(first.slice),
        faults=tuple(map(failed_rule, rules[:FAULTS_LISTED])),
        more_faults=len(rules[FAULTS_LISTED:]),
        fault_ids=tuple(fault.id for fault in faults[:FAULTS_LISTED]),
    )


def fault_message(fault: Fault, what: str) -> str:
    """What is said of a fault's run, then its task if that gave no verdict, its slice, and why it was not read."""
    if fault.kind == "overdue":
        return f"run {fault.run_id} {what}: {fault.message}"
    task = f": {task_name(fault.task_id, fault.map_index)}" if fault.task_id and not fault.is_verdict else ""
    rows = f" ({fault.slice})" if fault.slice.has_address or fault.slice.partition or fault.slice.where else ""
    why = f": {fault.message}" if fault.kind == "unreachable" and fault.message else ""
    return f"run {fault.run_id} {what}{task}{rows}{why}"


def task_name(task_id: str, map_index: int | None) -> str:
    """A task instance as Airflow shows it."""
    return task_id if map_index is None or map_index < 0 else f"{task_id}[{map_index}]"


def _low_scores(facts: Facts, dimension: str | None, minimum: float) -> Iterator[Reason]:
    subject, bound = f" in {dimension}" if dimension else "", exact(minimum)
    window = [(gated, score) for gated in facts.window if (score := gated.score_in(dimension)) is not None]

    def misses(gated: GatedRun) -> list[RunResult]:
        return [outcome for outcome in gated.misses if dimension in (None, outcome[1].dimension)]

    if facts.policy.aggregate == "min":
        for gated, score in (pair for pair in window if pair[1] < bound):
            yield gated.reason("low_score", f"scored {score_text(score)}{subject}, below {minimum}", misses(gated))
    elif window and (mean := sum((score for _, score in window), Fraction()) / len(window)) < bound:
        worst, lowest = min(window, key=lambda pair: pair[1])
        what = f"scored {score_text(lowest)}{subject}, and the window's mean is {score_text(mean)}, below {minimum}"
        yield worst.reason("low_score", what, misses(worst))
