"""Describe a rule that did not pass, and find since when it has been failing."""

from datetime import datetime
from itertools import islice

from dq_ledger.base import scoring
from dq_ledger.base.text import counted
from dq_ledger.base.times import format_time
from dq_ledger.ledger.decisions import FailedRule
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import Fault, Result, TaskRun

# How many objects back the start of a rule's failures is looked for.
_STREAK_SEARCHED = 1_000


class Streak(FailedRule):
    """A fault, with how long its rule had been missing by then."""

    # None if it cannot be told.
    since: datetime | None
    runs: int
    # The search ended before it met a pass.
    or_longer: bool
    failing_sql: str | None = None


def fault_of(task_run: TaskRun, result: Result) -> FailedRule:
    return FailedRule(
        **result.model_dump(include={"rule", "rule_uid", "status", "expected", "message", "owner", "response"}),
        ruleset=task_run.ruleset,
        position=task_run.position,
        observed=result.observed_text,
    )


def streak_of(history: History, fault: FailedRule) -> Streak:
    names, slots, missed, ended = {fault.rule_uid}, set(), {}, False
    sql = None
    for event in islice(history.backwards(fault.position), _STREAK_SEARCHED):
        ended = event.position <= 1
        if isinstance(event, TaskRun) and event.ruleset == fault.ruleset and not (event.staged or event.slot in slots):
            slots.add(event.slot)
            for result in (result for result in event.results if result.rule_uid in names):
                names |= {result.previous_name} if result.previous_name else set()
                if event.position == fault.position:
                    sql = result.failing_sql
                if scoring.misses(result) or event.position == fault.position:
                    missed[event.key] = event.as_of
            # Another task of the same run may have passed the rule on other rows.
            if event.key not in missed and any(r.rule_uid in names and r.status == "pass" for r in event.results):
                ended = True
                break
    return Streak(
        **fault.model_dump(),
        since=min(missed.values(), default=None),
        runs=len(missed),
        or_longer=not ended,
        failing_sql=sql,
    )


def failed_rule(fault: Fault) -> FailedRule:
    """The rule of a fault that is a verdict."""
    told = fault.model_dump(include={"rule", "ruleset", "position", "status", "observed", "expected", "message"})
    return FailedRule(**told, rule_uid=next(iter(fault.rules)), owner=fault.owner, response=fault.response)


def fault_text(fault: FailedRule) -> str:
    """The rule, its value against its bound, whose it is and what to do."""
    observed = "not evaluated" if fault.observed is None else f"observed {fault.observed}"
    what = fault.message or observed + (f", expected {fault.expected}" if fault.expected else "")
    owner = f" (owner: {fault.owner})" if fault.owner else ""
    response = f" -> {fault.response}" if fault.response else ""
    return f"{fault.rule} [{fault.status}] {what}{owner}{response}"


def streak_text(streak: Streak) -> str:
    """The fault, and since when."""
    return f"{fault_text(streak).removesuffix('.')}; {since_text(streak)}" if streak.since else fault_text(streak)


def since_text(streak: Streak) -> str:
    if streak.since is None:
        return "since an earlier run"
    length = f"{counted(streak.runs, 'run')}{' or more' if streak.or_longer else ''}"
    return f"since {format_time(streak.since)} ({length})"
