"""From statistics to issues, and from issues to the results that the ledger holds. It is a function of values."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dq_ledger.base.text import printable
from dq_ledger.ledger.baselines import FieldStatistics, Statistics
from dq_ledger.ledger.runs import Result
from dq_ledger.screening.signal import SIGNALS, FieldComparison, Signal, SignalValue
from dq_ledger.screening.thresholds import Thresholds
from dq_ledger.screening.value_signals import is_key

_LONGEST_SAMPLE = 200


@dataclasses.dataclass(frozen=True)
class Issue:
    """One signal that was raised, for one field or, if that is None, for the batch."""

    kind: str
    field: str | None
    severity: str
    message: str
    observed: float | None = None
    threshold: float | None = None
    sample_value: Any = dataclasses.field(default=None, repr=False)

    @property
    def signal(self) -> Signal | None:
        """None for a batch that could not be read."""
        return SIGNALS.get(self.kind)

    def __str__(self) -> str:
        subject = "" if self.field is None else f" in {self.field!r}"
        return " ".join(printable(f"{self.kind}{subject}: {self.message}").split())


def judge(
    batch: Statistics, baseline: Statistics | None, thresholds: Thresholds, samples: Mapping[str, Mapping[str, Any]]
) -> list[Issue]:
    """The batch's issues: those that block first, and then in the order of the signals."""
    pairs, issues = list(_pairs(batch, baseline)), []
    for signal in SIGNALS.values():
        findings: list[tuple[str | None, SignalValue | None]]
        findings = (
            [(None, signal.look(batch, baseline))] if signal.of_batch else [(p.name, signal.look(p)) for p in pairs]
        )
        for name, found in findings:
            if found is None:
                continue
            for level in ("block", "warn"):
                limit, absolute = thresholds.limit(signal, level, name)
                if limit is not None and found.exceeds(limit, absolute=absolute):
                    sample = samples.get(name or "", {}).get(found.sample or "")
                    sample = sample[:_LONGEST_SAMPLE] if isinstance(sample, str | bytes) else sample
                    issues.append(Issue(signal.name, name, level.upper(), found.message, found.value, limit, sample))
                    break
    return sorted(issues, key=lambda issue: issue.severity != "BLOCK")


def results(batch: Statistics | None, baseline: Statistics | None, issues: Sequence[Issue]) -> tuple[Result, ...]:
    """One for each dimension of the batch and of each field, so that a rule keeps its name from batch to batch."""
    if batch is None:
        return (_result(None, "volume", issues, "error"),)
    rules: dict[tuple[str | None, str], list[Issue]] = {(None, "volume"): []}
    if batch.rows:
        rules[None, "uniqueness"] = []
    for pair in _pairs(batch, baseline):
        dimensions = ["completeness", "validity", "consistency"] if pair.name in batch.fields else ["consistency"]
        dimensions += ["freshness"] * (pair.now.type == "timestamp")
        dimensions += ["uniqueness"] * (is_key(pair.then or pair.now) and pair.name in batch.fields)
        rules |= {(pair.name, dimension): [] for dimension in dimensions}
    for issue in issues:
        rules.setdefault((issue.field, SIGNALS[issue.kind].dimension), []).append(issue)
    return tuple(
        _result(*key, found, "pass" if not found else "fail" if found[0].severity == "BLOCK" else "warn")
        for key, found in rules.items()
    )


def _pairs(batch: Statistics, baseline: Statistics | None) -> Iterator[FieldComparison]:
    before = baseline.fields if baseline else {}
    for name in {**batch.fields, **before} if batch.rows else ():
        yield FieldComparison(
            name, batch.fields.get(name) or FieldStatistics(nulls=batch.rows), before.get(name), batch, baseline
        )


def _result(column: str | None, dimension: str, issues: Sequence[Issue], status: Any) -> Result:
    name, count = dimension if column is None else f"{column}.{dimension}", None if status == "error" else len(issues)
    return Result(
        rule=name,
        rule_uid=name,
        check="screen",
        column=column,
        dimension=dimension,
        status=status,
        severity="warn" if status == "warn" else "error",
        observed=count,
        observed_text=None if count is None else str(count),
        expected="no signal",
        message="; ".join(f"{issue.kind}: {issue.message}" for issue in issues) or None,
        definition={"check": "screen", "column": column, "dimension": dimension},
    )
