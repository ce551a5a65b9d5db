"""Give a rule its status, from the values that it asked for. Nothing here reads the data or the ledger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from dq_ledger.base.scoring import Status
from dq_ledger.engine.result import MISSED, RuleResult
from dq_ledger.rules.checks.history import SETTLED_AFTER, HistoryCheck, Measurement, State, TooLittleHistoryError
from dq_ledger.rules.checks.kinds import TESTED_ONCE
from dq_ledger.rules.rule import DQRule, Observation
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import show

DOCUMENTS, KEYS = "documents of ", "keys of "
"""Prefixes of two counts for each JSON path: the rows that have a document, and the rows that have the path's key."""


def judge(
    rule: DQRule, groups: Sequence[tuple[Mapping[str, Any], int]], *, rows: int, allow_empty: bool, now: datetime
) -> RuleResult:
    """Judge a rule from its values, each given with the number of groups that have them.

    `rows` is the number of rows in the table or partition, whatever the rule's own `where`.
    """
    if rows == 0 and not allow_empty and rule.when_empty != "as usual":
        return RuleResult(rule, _missed(rule), None, "no rows")
    result = _judge_groups(rule, groups, rows, allow_empty, now)
    if groups and TESTED_ONCE in groups[0][0]:
        result = replace(result, aggregated=True)
    # A misspelt JSON key is NULL in every row, and most rules let NULL pass. So make it an error.
    names = groups[0][0] if groups and result.status in ("pass", "skipped") else ()
    for path in (name.removeprefix(KEYS) for name in names if name.startswith(KEYS)):
        documents, keys = (sum(values[start + path] for values, _ in groups) for start in (DOCUMENTS, KEYS))
        if documents and not keys:
            advice = "correct it or, if the key is optional, give the rule a where that picks the rows that have it"
            return RuleResult(rule, "error", None, f"no row has the key of the path {path!r}; {advice}")
    return result


def _judge_groups(
    rule: DQRule, groups: Sequence[tuple[Mapping[str, Any], int]], rows: int, allow_empty: bool, now: datetime
) -> RuleResult:
    try:
        if not rule.group_by:
            # A row check needs `allow_empty` only if the whole table is empty, not if just its `where` matches nothing.
            return _judge_one(rule, groups[0][0], allow_empty and (rows == 0 or rule.when_empty != "pass"), now)
        statuses: Counter[Status] = Counter()
        for values, count in groups:
            statuses[_judge_one(rule, values, allow_empty, now).status] += count
    except CheckError as error:
        return RuleResult(rule, "error", None, str(error))
    if not statuses:
        return judge_nothing(rule, allow_empty=allow_empty or rule.when_empty == "pass")
    for status in MISSED:
        if missed := statuses[status]:
            return RuleResult(
                rule, status, missed, f"{missed:,} of {statuses.total():,} groups by {', '.join(rule.group_by)} miss"
            )
    return RuleResult(rule, "pass", 0)


def judge_nothing(rule: DQRule, *, allow_empty: bool) -> RuleResult:
    """Judge a rule that has no values at all, since there is no group or no column."""
    if allow_empty and rule.when_empty == "pass":
        return RuleResult(rule, "pass", 0)
    return RuleResult(rule, "skipped" if allow_empty else _missed(rule), None, "no rows")


def _missed(rule: DQRule) -> Status:
    return "fail" if rule.severity == "error" else "warn"


def _judge_one(rule: DQRule, values: Mapping[str, Any], allow_empty: bool, now: datetime) -> RuleResult:
    empty = values["rows"] == 0
    seen = rule.observe(values, now)
    # An expression such as COUNT(*) > 0 can be false of no rows.
    if empty and rule.when_empty == "pass" and (allow_empty or not seen.value):
        return RuleResult(rule, "pass", None if seen.value is None else 0)
    if empty and allow_empty and not seen.misses and (seen.value is None or rule.when_empty == "skip"):
        return RuleResult(rule, "skipped", None, "no rows")
    if seen.value is None:
        return RuleResult(rule, _missed(rule), None, seen.detail or ("no rows" if empty else "no value"))
    if seen.state is not None:
        return RuleResult(
            rule, "skipped", None, "no history without a ledger; name the asset that is checked", seen.state
        )
    return judge_observation(rule, seen)


def judge_observation(rule: DQRule, seen: Observation) -> RuleResult:
    """Compare an observed value with the rule's `condition` and `warn_condition`."""
    if seen.misses:
        return RuleResult(rule, _missed(rule), seen.value, seen.detail)
    for condition, status in ((rule.bound, _missed(rule)), (rule.warn_condition, "warn")):
        if condition and not condition.holds(seen.value):
            expected = f"observed {show(seen.value)}, expected {condition}"
            own_bound = condition is rule.condition or condition is rule.warn_condition
            message = f"{seen.detail}; {expected}" if seen.detail and own_bound else seen.detail or expected
            return RuleResult(rule, "fail" if status == "fail" else "warn", seen.value, message)
    return RuleResult(rule, "warn", seen.value, seen.detail) if seen.warns else RuleResult(rule, "pass", seen.value)


def judge_history(result: RuleResult, as_of: datetime, earlier: Sequence[Measurement]) -> RuleResult:
    """Judge a history check by comparing it with `earlier` runs, which come oldest first.

    `judge` leaves such a rule `skipped`, with a `state`. Any other result is final, and is returned unchanged.
    """
    rule = result.definition
    if result.state is None or not isinstance(rule, HistoryCheck):
        return result
    now = Measurement(as_of, result.state)
    runs = rule.settled([each for each in rule.needed(earlier, as_of) if not rule.since or each.as_of >= rule.since])
    misses = list(takewhile(lambda seen: seen.missed, reversed(runs)))[::-1]
    usual = _judged(result, rule, now, runs)
    # A waived run may be the start of a new level, or just one odd day. So a value near the old level and one near the
    # waived level both pass, until the next runs show which it was.
    if waived := [seen for seen in misses if seen.waived][-SETTLED_AFTER:]:
        moved = _judged(result, rule, now, rule.moved(runs[: -len(misses)], waived))
        fits = moved.status == "pass" or usual.status != "pass"
        if moved.state and moved.state.get("missed") is False and fits:
            old = {key: value for key, value in (usual.state or {}).items() if key == "forecast"}
            return replace(moved, state={**moved.state, **old, "new_level": True})
        usual = moved if usual.status == "skipped" else usual
    elif usual.status == "skipped" and misses and rule.needs_waiver(misses[-1]):
        seen = Observation(None, "the last run failed, and too few good runs are left to compare with", misses=True)
        usual = _with_status(result, rule, seen, {})
    # One miss may be an accident, so suggest a new normal only from the second.
    if misses and usual.state and rule.needs_waiver(Measurement(as_of, usual.state)):
        return replace(usual, message=f"{usual.message}; if this is the new normal, waive this run")
    return usual


def _judged(result: RuleResult, rule: HistoryCheck, now: Measurement, earlier: Sequence[Measurement]) -> RuleResult:
    try:
        return _with_status(result, rule, *rule.compare(now, earlier))
    except TooLittleHistoryError as reason:
        return replace(result, message=f"too little history: {reason}")


def _with_status(result: RuleResult, rule: HistoryCheck, seen: Observation, more: State) -> RuleResult:
    judged = judge_observation(rule, seen)
    # A value that misses only `warn_condition` is still a good example for later runs.
    missed = seen.misses or bool(rule.bound and not rule.bound.holds(seen.value))
    state = {**(result.state or {}), **more, "missed": missed}
    return replace(result, status=judged.status, value=judged.value, message=judged.message, state=state)


def measurement_of(as_of: datetime, state: State, *, blocked: bool, held: bool = False) -> Measurement:
    """What later runs are compared with. If the rule could not be judged, it counts as good unless its run blocked.

    `blocked` says that some rule blocked the run, and `held` that this rule did.
    """
    on_trial = bool(state.get("new_level"))
    return Measurement(as_of, state, on_trial or bool(state.get("missed", blocked)), held, waived=on_trial)
