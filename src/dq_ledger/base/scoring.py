"""The score of a set of results, and whether they block. Exact: nothing here passes through a float."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Literal, Protocol, cast, get_args

from dq_ledger.errors import DQError

Status = Literal["pass", "warn", "fail", "error", "skipped"]
Severity = Literal["error", "warn"]
FailOn = Literal["error", "warn", "never"]
Dimension = Literal["completeness", "uniqueness", "validity", "freshness", "volume", "consistency"]

# The statuses of assets and of results, in the order in which every list shows them.
WORST_FIRST = ("damaged", "blocked", "unchecked", "tainted", "overdue", "error", "fail", "warn", "pass", "skipped")

_COUNTS: dict[str, Status] = {
    "passed": "pass",
    "warned": "warn",
    "failed": "fail",
    "errored": "error",
    "skipped": "skipped",
}

# What each status costs, in quarters of the rule's weight.
_QUARTERS = {"pass": 0, "warn": 1, "fail": 4, "error": 4}


class Scored(Protocol):
    """What scoring needs to know of a result."""

    @property
    def rule(self) -> str: ...
    @property
    def status(self) -> Status: ...
    @property
    def severity(self) -> Severity: ...
    @property
    def weight(self) -> float: ...
    @property
    def enforce(self) -> bool: ...


def as_fail_on(value: object, place: str = "") -> FailOn:
    """The value, if it is one that `fail_on` takes. `place` opens the error."""
    if value not in get_args(FailOn):
        raise DQError(f"{place}fail_on is {value!r}; it must be 'error', 'warn' or 'never'")
    return cast(FailOn, value)


def exact(number: float | Decimal | Fraction) -> Fraction:
    """The number as it was typed: 0.95 is 19/20, not the float nearest to that."""
    return Fraction(str(number))


def counts(result: Scored) -> bool:
    """Whether the result takes part in the score."""
    return result.enforce and result.status != "skipped"


def misses(result: Scored) -> bool:
    """Whether the result lowers the score."""
    return counts(result) and result.status != "pass"


def points(results: Iterable[Scored]) -> tuple[int, int]:
    """Points earned and points possible. Whole numbers, so that SQL can pool them without rounding."""
    earned = possible = 0
    for result in results:
        if counts(result):
            millionths = round(result.weight * 1_000_000)
            earned += millionths * (4 - _QUARTERS[result.status])
            possible += millionths * 4
    return earned, possible


def score(results: Iterable[Scored]) -> Fraction | None:
    """1 - (failed + errored + warned / 4) / evaluated, by weight; None if nothing was evaluated."""
    earned, possible = points(results)
    return Fraction(earned, possible) if possible else None


def blocks(result: Scored, fail_on: FailOn) -> bool:
    """Whether the result blocks its task run."""
    if fail_on == "never" or not misses(result):
        return False
    return fail_on == "warn" or (result.severity == "error" and result.status != "warn")


def tally(results: Iterable[Scored]) -> dict[str, int]:
    """How many results have each status, by the names that the counts have everywhere. Trials are not counted."""
    statuses = Counter(result.status for result in results if result.enforce)
    return {name: statuses[status] for name, status in _COUNTS.items()}


def rules_with(results: Iterable[Scored], *statuses: Status) -> list[str]:
    """The names of the enforced rules that have one of these statuses."""
    return [result.rule for result in results if result.enforce and result.status in statuses]
