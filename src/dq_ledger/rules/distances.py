"""Distributions as the ledger keeps them, and the share of rows by which two of them differ."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from dq_ledger.base import redact

Tally = Sequence[Sequence[Any]]
"""The rows of `Sql.tally`."""
Summary = Mapping[str, Any]

STEPS, CATEGORIES = 50, 100
# Chance alone gives a greater distance than `chance` in at most one pair of samples of a hundred.
_RISK = 0.01
_GREATEST = 1e300  # JSON has no infinity.


def of_numbers(tally: Tally) -> dict[str, Any]:
    """Some values in order, each with the number of rows below it and up to it.

    They are rounded to six digits, so that a column of phone or card numbers leaves none behind. A least or greatest
    value that only one row has gives way to a round bound.
    """
    steps: dict[float, list[float]] = {}
    for value, n, up_to, rows in sorted(tally, key=lambda row: row[2]):
        step = redact.rounded(min(max(float(value), -_GREATEST), _GREATEST), 6)
        if n == 1 and up_to in (1, rows):
            step = redact.below(step) if up_to == 1 else redact.above(step)
        steps.setdefault(step, [step, int(up_to - n), 0])[2] = int(up_to)
    return {"rows": int(tally[0][3]), "steps": list(steps.values())}


def category_hash(column: str, value: object) -> str:
    """What the ledger keeps in place of a column's value."""
    return sha256(f"{column}\0{value}".encode(errors="replace")).hexdigest()[:8]


def of_categories(tally: Tally, column: str) -> dict[str, Any]:
    """The rows of the commonest values, by hash, and the most that another can have. A value of one row is not kept."""
    counts = {category_hash(column, value): int(n) for value, n, _, _ in tally if n > 1}
    rows = int(tally[0][3])
    others = 0 if sum(counts.values()) == rows else min(int(n) for _, n, _, _ in tally)
    return {"rows": rows, "counts": dict(sorted(counts.items())), "others": others}


def distance(one: Summary, other: Summary) -> float:
    """From 0 to 1: Kolmogorov and Smirnov's distance for numbers, and the total variation for categories."""
    if ("steps" in one) != ("steps" in other):
        return 1.0
    if "steps" in one:
        values = {step[0] for each in (one, other) for step in each["steps"]}
        pairs = (zip(_shares(one, value), _shares(other, value), strict=True) for value in values)
        return max(abs(ours - theirs) for pair in pairs for ours, theirs in pair)
    return max(_surplus(one, other), _surplus(other, one))


def chance(one: Summary, other: Summary) -> float:
    """The distance that two samples of these sizes could have, if they were of one distribution."""
    scale = math.sqrt(1 / one["rows"] + 1 / other["rows"])
    if "counts" not in one or "counts" not in other:
        return scale * math.sqrt(math.log(2 / _RISK) / 2) if "steps" in one and "steps" in other else 0.0
    shares = (count / other["rows"] for count in other["counts"].values())
    mean = sum(math.sqrt(share * (1 - share) / (2 * math.pi)) for share in shares)
    return scale * (mean + math.sqrt(math.log(1 / _RISK) / 2))


def _shares(numbers: Summary, value: float) -> tuple[float, float]:
    """The share of rows below the value, and up to it."""
    steps, rows = numbers["steps"], numbers["rows"]
    index = bisect_left(steps, value, key=lambda step: step[0])
    if index == len(steps):
        return 1.0, 1.0
    high, below, up_to = steps[index]
    if high == value or index == 0:
        return below / rows, (up_to if high == value else below) / rows
    low, _, start = steps[index - 1]
    share = (start + (below - start) * ((value - low) / (high - low))) / rows
    return share, share


def _surplus(one: Summary, other: Summary) -> float:
    """A lower bound on the share of rows by which one distribution's categories exceed the other's."""
    theirs = (other["counts"].get(key, other["others"]) / other["rows"] for key in one["counts"])
    ours = (count / one["rows"] for count in one["counts"].values())
    return math.fsum(max(our - their, 0) for our, their in zip(ours, theirs, strict=True))
