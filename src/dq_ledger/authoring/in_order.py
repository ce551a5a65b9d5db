"""Go through past loads in order, as checks would have: each sees only the ones before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from dq_ledger.base.scoring import FailOn, Severity, Status, blocks
from dq_ledger.engine.judge import judge_history, measurement_of
from dq_ledger.engine.result import RuleResult
from dq_ledger.engine.slices.grouped import Load
from dq_ledger.rules.checks.history import HistoryCheck, Measurement
from dq_ledger.rules.rule import DQRule


@dataclass(frozen=True)
class _Scored:
    rule: str
    status: Status
    severity: Severity
    weight: float
    enforce: bool


def judge_in_order(
    rules: Sequence[DQRule], counting: Sequence[DQRule], loads: Sequence[Load], fail_on: FailOn
) -> dict[str, list[str]]:
    """Judge what needs a load's place in time, in order. Gives the blocked loads, each with the rules that block it."""
    pasts: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    timed = [rule for rule in rules if isinstance(rule, HistoryCheck) or rule.check == "freshness"]
    blocked = {}
    for number, load in enumerate(loads):
        day, series, states = load.day, load.series, {}
        # Loads without a date are taken to be a day apart.
        as_of = (day or datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=number)) + timedelta(days=1)
        for rule in timed:
            found = load.results[rule.name]
            if isinstance(rule, HistoryCheck):
                waiting = replace(found, definition=rule, status="skipped" if found.state else found.status)
                judged = judge_history(waiting, as_of, pasts[series, rule.name])
                state = judged.state if rule.check == "monitor" else found.state  # It has the moves.
                load.results[rule.name] = replace(judged, state=state)
                states[rule.name] = judged.state
            elif not day and found.status != "error":
                why = "freshness cannot be judged, since the loads have no dates"
                load.results[rule.name] = RuleResult(rule, "skipped", message=why)
        results = [_Scored(r.name, load.results[r.name].status, r.severity, r.weight, r.enforce) for r in counting]
        if blocking := [result.rule for result in results if blocks(result, fail_on)]:
            blocked[load.label] = blocking
        for name, state in states.items():
            pasts[series, name] += [measurement_of(as_of, dict(state), blocked=bool(blocking))] if state else []
    return blocked
