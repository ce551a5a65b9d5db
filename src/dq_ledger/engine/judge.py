"""Judge a rule from the values that it asked for. Nothing here touches the data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dq_ledger.base.scoring import Status
from dq_ledger.rules.rule import DQRule, Observation
from dq_ledger.rules.sql import CheckError
from dq_ledger.rules.values import Observed, show

DOCUMENTS, KEYS = "documents of ", "keys of "
"""Before a path into JSON, these name the counts of the rows that have a document, and of those that have its key."""


@dataclass(frozen=True)
class Verdict:
    """A rule's status, with what it observed and why."""

    status: Status
    observed: Observed = None
    message: str | None = None
    state: Mapping[str, Any] | None = None


def judge(
    rule: DQRule, groups: Sequence[tuple[Mapping[str, Any], int]], *, rows: int, allow_empty: bool, now: datetime
) -> Verdict:
    """Judge a rule from its values, each given with the number of groups that have them.

    `rows` is the number of rows in the table or partition, whatever the rule's own `where`.
    """
    if rows == 0 and not allow_empty and rule.when_empty != "as usual":
        return Verdict(_missed(rule), None, "no rows")
    verdict = _judge_groups(rule, groups, rows, allow_empty, now)
    # A misspelt key is NULL in each row, which most rules let pass.
    names = groups[0][0] if groups and verdict.status in ("pass", "skipped") else ()
    for path in (name.removeprefix(KEYS) for name in names if name.startswith(KEYS)):
        documents, keys = (sum(values[start + path] for values, _ in groups) for start in (DOCUMENTS, KEYS))
        if documents and not keys:
            advice = "correct it or, if the key is optional, give the rule a where that picks the rows that have it"
            return Verdict("error", None, f"no row has the key of the path {path!r}; {advice}")
    return verdict


def _judge_groups(
    rule: DQRule, groups: Sequence[tuple[Mapping[str, Any], int]], rows: int, allow_empty: bool, now: datetime
) -> Verdict:
    try:
        if not rule.group_by:
            # A row check needs the allowance only if the whole table is empty, not where its `where` matches nothing.
            return _judge_one(rule, groups[0][0], allow_empty and (rows == 0 or rule.when_empty != "pass"), now)
        statuses: Counter[Status] = Counter()
        for values, count in groups:
            statuses[_judge_one(rule, values, allow_empty, now).status] += count
    except CheckError as error:
        return Verdict("error", None, str(error))
    if not statuses:
        return judge_nothing(rule, allow_empty=allow_empty or rule.when_empty == "pass")
    for status in ("fail", "warn"):
        if missed := statuses[status]:
            return Verdict(
                status, missed, f"{missed:,} of {statuses.total():,} groups by {', '.join(rule.group_by)} miss"
            )
    return Verdict("pass", 0)


def judge_nothing(rule: DQRule, *, allow_empty: bool) -> Verdict:
    """Judge a rule that has no values at all, since there is no group or no column."""
    if allow_empty and rule.when_empty == "pass":
        return Verdict("pass", 0)
    return Verdict("skipped" if allow_empty else _missed(rule), None, "no rows")


def _missed(rule: DQRule) -> Status:
    return "fail" if rule.severity == "error" else "warn"


def _judge_one(rule: DQRule, values: Mapping[str, Any], allow_empty: bool, now: datetime) -> Verdict:
    empty = values["rows"] == 0
    seen = rule.observe(values, now)
    # An expression such as COUNT(*) > 0 can be false of no rows.
    if empty and rule.when_empty == "pass" and (allow_empty or not seen.value):
        return Verdict("pass", None if seen.value is None else 0)
    if empty and allow_empty and not seen.misses and (seen.value is None or rule.when_empty == "skip"):
        return Verdict("skipped", None, "no rows")
    if seen.value is None:
        return Verdict(_missed(rule), None, seen.detail or ("no rows" if empty else "no value"))
    if seen.state is not None:
        return Verdict("skipped", None, "no history without a ledger; name the asset that is checked", seen.state)
    return judge_observation(rule, seen)


def judge_observation(rule: DQRule, seen: Observation) -> Verdict:
    """Hold a value to the rule's conditions."""
    if seen.misses:
        return Verdict(_missed(rule), seen.value, seen.detail)
    for condition, status in ((rule.bound, _missed(rule)), (rule.warn_condition, "warn")):
        if condition and not condition.holds(seen.value):
            expected = f"observed {show(seen.value)}, expected {condition}"
            own_bound = condition is rule.condition or condition is rule.warn_condition
            message = f"{seen.detail}; {expected}" if seen.detail and own_bound else seen.detail or expected
            return Verdict("fail" if status == "fail" else "warn", seen.value, message)
    return Verdict("warn", seen.value, seen.detail) if seen.warns else Verdict("pass", seen.value)
