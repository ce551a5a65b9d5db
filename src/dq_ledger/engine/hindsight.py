"""Judge a history check against earlier runs. Nothing here touches the data or the ledger."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from dq_ledger.engine.judge import judge_observation
from dq_ledger.engine.outcome import Outcome
from dq_ledger.rules.checks.history import SETTLED_AFTER, HistoryCheck, Seen, State, TooLittleHistoryError
from dq_ledger.rules.rule import Observation


def judge_against(outcome: Outcome, as_of: datetime, past: Sequence[Seen]) -> Outcome:
    """The outcome of a history check, given what it saw in earlier runs, oldest first.

    The engine leaves such a rule `skipped`, with a `state`. Any other outcome is final, and comes back as it is.
    """
    rule = outcome.rule
    if outcome.state is None or not isinstance(rule, HistoryCheck):
        return outcome
    now = Seen(as_of, outcome.state)
    runs = rule.settled([each for each in rule.needed(past, as_of) if not rule.since or each.as_of >= rule.since])
    misses = list(takewhile(lambda seen: seen.missed, reversed(runs)))[::-1]
    usual = _judged(outcome, rule, now, runs)
    # A waiver may be for a new level or for one odd day. Both levels pass until the next runs have shown which.
    if waived := [seen for seen in misses if seen.waived][-SETTLED_AFTER:]:
        moved = _judged(outcome, rule, now, rule.moved(runs[: -len(misses)], waived))
        fits = moved.status == "pass" or usual.status != "pass"
        if moved.state and moved.state.get("missed") is False and fits:
            old = {key: value for key, value in (usual.state or {}).items() if key == "forecast"}
            return replace(moved, state={**moved.state, **old, "new_level": True})
        usual = moved if usual.status == "skipped" else usual
    elif usual.status == "skipped" and misses and rule.needs_waiver(misses[-1]):
        seen = Observation(None, "the run before missed, and too few good runs are left to compare with", misses=True)
        usual = _with_verdict(outcome, rule, seen, {})
    # Once is an accident, and only a second miss may be a new level.
    if misses and usual.state and rule.needs_waiver(Seen(as_of, usual.state)):
        return replace(usual, message=f"{usual.message}; if this is the new normal, waive this run")
    return usual


def _judged(outcome: Outcome, rule: HistoryCheck, now: Seen, past: Sequence[Seen]) -> Outcome:
    try:
        return _with_verdict(outcome, rule, *rule.compare(now, past))
    except TooLittleHistoryError as reason:
        return replace(outcome, message=f"too little history: {reason}")


def _with_verdict(outcome: Outcome, rule: HistoryCheck, seen: Observation, more: State) -> Outcome:
    verdict = judge_observation(rule, seen)
    # To miss only the tighter bound, which warns, is no reason to distrust a value.
    missed = seen.misses or bool(rule.bound and not rule.bound.holds(seen.value))
    state = {**(outcome.state or {}), **more, "missed": missed}
    return replace(outcome, status=verdict.status, observed=verdict.observed, message=verdict.message, state=state)


def seen_in(as_of: datetime, state: State, *, blocked: bool, held: bool = False) -> Seen:
    """What later runs take from a result. One that could not be judged is only as good as the rest of its run.

    `blocked` says that some rule blocked the run, and `held` that this one did.
    """
    on_trial = bool(state.get("new_level"))
    return Seen(as_of, state, on_trial or bool(state.get("missed", blocked)), held, waived=on_trial)
