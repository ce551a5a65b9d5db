"""Find the bound under which a noisy rule would have fired only on its worst loads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from dq_ledger.authoring.past_loads import judge_over_time
from dq_ledger.authoring.rounding import round_up, widened
from dq_ledger.engine.result import MISSED
from dq_ledger.engine.slices.grouped import Load
from dq_ledger.errors import RuleError
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.checks.history_measures import Anomaly
from dq_ledger.rules.checks.kinds import Counting
from dq_ledger.rules.checks.monitor import Monitor
from dq_ledger.rules.checks.rows import Between
from dq_ledger.rules.rule import Condition, DQRule

NOISY = 0.05
"""A rule is noisy if it fires on this share of the loads, and on more than one."""
_QUIET = 0.02
_TRIES = 3


@dataclass(frozen=True)
class BetterBound:
    """Keys to set, where None removes one, and on how many loads the rule would then have fired."""

    keys: dict[str, Any]
    would_fire: int


def is_noisy(rule: DQRule, loads: Sequence[Load]) -> bool:
    """Whether the rule fires so often that its owner would stop listening."""
    name = rule.name
    fired, passed = _fired(rule, loads), sum(load.results[name].status == "pass" for load in loads)
    return fired > 1 and fired >= NOISY * (fired + passed)


def probes(rule: DQRule) -> list[DQRule]:
    """The rules whose values, in each load, `better_bound` needs besides the rule's own."""
    if not _has_numeric_range(rule):
        return []
    keys = {"column": rule.column, "where": rule.where, "condition": {"geq_to": 0}}
    return [DQRule(name=_probe(rule, end), check=end, **keys) for end in ("min", "max")]


def better_bound(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    """The change to make, if there is one that helps. `loads` are all loads, oldest first."""
    if rule.group_by:
        return None
    judged = [load for load in loads if load.results[rule.name].status in ("pass", *MISSED)]
    if isinstance(rule, HistoryCheck):
        found = _of_history(rule, loads)
    else:
        found = _range(rule, judged) or _share(rule, judged) or _age(rule, judged) or _condition(rule, judged)
    return found if found and found.would_fire < _fired(rule, loads) else None


def _fired(rule: DQRule, loads: Sequence[Load]) -> int:
    return sum(load.results[rule.name].status in MISSED for load in loads)


def _probe(rule: DQRule, what: str) -> str:
    return f"{what} of {rule.name}"[:500]


def _has_numeric_range(rule: DQRule) -> bool:
    return isinstance(rule, Between) and not rule.condition and isinstance(rule.limits[0][1], int | Decimal)


def _numbers(name: str, loads: Sequence[Load]) -> list[float | None]:
    observed = [load.results[name].value if name in load.results else None for load in loads]
    floats = [float(value) if isinstance(value, int | float | Decimal | Fraction) else math.nan for value in observed]
    return [value if math.isfinite(value) else None for value in floats]


def _usual(values: Sequence[float | None], sides: int = 1) -> tuple[float, float] | None:
    """The least and the greatest value, but for the rarest."""
    known = sorted(value for value in values if value is not None)
    rare = int(len(known) * _QUIET / sides)
    return (known[rare], known[-1 - rare]) if known else None


def _count(values: Sequence[float | None], holds: Callable[[float], bool]) -> int:
    return sum(value is None or not holds(value) for value in values)


def _of_history(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    """A load that passes becomes history, and changes what the next observes. So each bound is tried out."""
    best = None
    for _ in range(_TRIES):
        judged = [load for load in loads if load.results[rule.name].status in ("pass", *MISSED)]
        found = (
            BetterBound({"sensitivity": "low"}, 0) if isinstance(rule, Anomaly | Monitor) else _condition(rule, judged)
        )
        if found is None:
            break
        keys = (best.keys if best else {}) | found.keys
        try:
            rule = DQRule(**rule.to_dict() | keys)
        except RuleError:  # No bound would be left.
            break
        loads = [replace(load, results={rule.name: load.results[rule.name]}) for load in loads]
        judge_over_time([rule], [], loads, "never")
        best = BetterBound(keys, _fired(rule, loads))
        if best.would_fire <= _QUIET * len(loads) or isinstance(rule, Anomaly | Monitor):
            break
    return best


def _range(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    if not (isinstance(rule, Between) and _has_numeric_range(rule)):
        return None
    lows, highs = (_numbers(_probe(rule, end), loads) for end in ("min", "max"))
    if not ((least := _usual(lows, 2)) and (most := _usual(highs, 2))):
        return None
    keys: dict[str, Any] = {}
    low, high = widened(least[0], most[1], 0.05)
    for sign, bound in rule.limits:
        edge = float(bound)  # type: ignore[arg-type]
        if ">" in sign and (least[0] < edge or (least[0] == edge and sign == ">")):
            keys |= {"min": low} | ({"above": None} if sign == ">" else {})
        if "<" in sign and (most[1] > edge or (most[1] == edge and sign == "<")):
            keys |= {"max": high} | ({"below": None} if sign == "<" else {})
    new = rule.model_copy(update=keys)
    within = Condition(geq_to=new.min, greater_than=new.above, leq_to=new.max, less_than=new.below).holds
    missed = [load.results[rule.name].status != "pass" for load in loads]
    fired = sum(was and not (within(a) and within(b)) for was, a, b in zip(missed, lows, highs, strict=True))
    # Where rows fail for being NULL, no range helps.
    return BetterBound(keys, fired) if keys and rule.nulls == "pass" else None


def _share(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    shares = [load.failing[rule.name] / (load.scope[rule.name] or 1) for load in loads if rule.name in load.failing]
    if not (usual := _usual(shares)) or not 0 < usual[1] <= 0.8:
        return None
    bound = round_up(usual[1])
    keys = {"measure": "ratio", "condition": {"leq_to": bound}} | _no_warning(rule)
    return BetterBound(keys, _count(shares, lambda share: share <= float(bound)) + sum(not load.rows for load in loads))


def _age(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    if rule.check != "freshness" or not (usual := _usual(ages := _numbers(rule.name, loads))) or usual[1] <= 0:
        return None
    hours = math.ceil(round_up(usual[1] / 3600))
    return BetterBound({"max_age": timedelta(hours=hours)}, _count(ages, lambda age: age <= hours * 3600))


def _condition(rule: DQRule, loads: Sequence[Load]) -> BetterBound | None:
    values, old = _numbers(rule.name, loads), rule.bound or rule.warn_condition
    if isinstance(rule, Counting) or not old or old.is_of_time or not (usual := _usual(values, 2)):
        return None
    bounds: dict[str, Any] = {}
    for sign, bound in old.limits:
        for side, key, seen, wide in zip("><", ("geq_to", "leq_to"), usual, widened(*usual, 0.05), strict=True):
            if sign == "=" or side in sign:
                bounds[key] = bound if Condition(**{key: bound}).holds(seen) else wide
    keys = {"condition": bounds} | _no_warning(rule)
    return BetterBound(keys, _count(values, Condition(**bounds).holds))


def _no_warning(rule: DQRule) -> dict[str, Any]:
    return {"warn_condition": None} if rule.warn_condition else {}
