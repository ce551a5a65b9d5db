"""What a backtest found, as data and for people."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from dq_ledger.authoring.profile_text import clipped, percent
from dq_ledger.authoring.rule_file import inline
from dq_ledger.authoring.tuning import BetterBound
from dq_ledger.base.names import first_few, nearest_or_all
from dq_ledger.base.text import counted, printable, table
from dq_ledger.errors import RuleError
from dq_ledger.rules.values import json_safe


@dataclass(frozen=True)
class Firing:
    """A load on which a rule missed."""

    load: str
    status: str
    message: str | None


@dataclass(frozen=True)
class RuleRecord:
    """How one rule would have fared. It is `judged` on a load unless it was skipped there or was an error."""

    rule: str
    severity: str
    review: str
    judged: int
    firings: tuple[Firing, ...]
    errored_on: tuple[str, ...] = ()
    """The loads on which it could not be evaluated."""
    note: str | None = None
    """Why it was an error, or else why it was never judged."""
    sample_load: str | None = None
    sample: tuple[dict[str, str | None], ...] = ()
    """Some failing rows of its worst load."""
    noisy: bool = False
    better: BetterBound | None = None

    @property
    def fired(self) -> int:
        return len(self.firings)

    @property
    def errors(self) -> int:
        return len(self.errored_on)

    @property
    def rate(self) -> float | None:
        return self.fired / self.judged if self.judged else None


@dataclass(frozen=True)
class Backtest:
    """How rules would have fared on past loads."""

    ruleset: str
    loads: dict[str, int]
    """Each load's rows, oldest first."""
    rules: tuple[RuleRecord, ...]
    blocked: dict[str, list[str]]
    """The loads that would have been blocked, with the rules that would have blocked them."""
    gaps: tuple[str, ...] = ()
    """The days between daily loads that have no rows at all."""
    file: str = "RULES"

    def rule(self, name: str) -> RuleRecord:
        """The record of the rule of that name."""
        records = {record.rule: record for record in self.rules}
        if name not in records:
            raise RuleError(f"ruleset {self.ruleset!r} has no rule {name!r}; {nearest_or_all(name, records, 'rules')}")
        return records[name]

    def to_dict(self) -> dict[str, Any]:
        """The backtest in JSON's types."""
        rules = [asdict(each) | {key: getattr(each, key) for key in ("fired", "rate", "errors")} for each in self.rules]
        found = {key: getattr(self, key) for key in ("ruleset", "loads", "blocked", "gaps")}
        return dict(json_safe(found | {"rules": rules}))

    def __str__(self) -> str:
        labels = list(self.loads)
        span = f"{counted(len(labels), 'load')}, {labels[0]} to {labels[-1]}, {sum(self.loads.values()):,} rows"
        loud = sorted((each for each in self.rules if each.fired or each.note), key=_loudness)
        rows = [_row(each) for each in loud if each.fired or each.errors]
        parts = [
            f"{self.ruleset}: {counted(len(self.rules), 'rule')} on {span}",
            *[table(("rule", "severity", "fired", "rate", "errors", "on"), rows)] * bool(rows),
            *("\n".join(self._details(each)) for each in loud),
            "\n".join(self._summary(len(self.rules) - len(loud))),
        ]
        return printable("\n\n".join(parts))

    def _details(self, record: RuleRecord) -> Iterator[str]:
        yield record.rule + " (rejected)" * (record.review == "rejected") + " (noisy)" * record.noisy
        if record.note:
            yield f"  {f'error on {record.errors:,}' if record.errors else 'never judged'}: {record.note}"
        for firing in [each for each in record.firings if each.load == record.sample_load]:
            yield f"  {firing.load}: {firing.message}"
        for row in record.sample:
            cells = (f"{key}={'NULL' if cell is None else clipped(cell, 40)}" for key, cell in row.items())
            yield f"    {' '.join(', '.join(cells).splitlines())}"
        if better := record.better:
            pairs = (f"{key}={'' if value is None else inline(value)}" for key, value in better.keys.items())
            options = [part for pair in pairs for part in ("--set", pair)]
            yield f"  It would fire on {counted(better.would_fire, 'load')} after:"
            yield f"    {shlex.join(['dq', 'review', self.file, '--adjust', record.rule, *options])}"

    def _summary(self, quiet: int) -> Iterator[str]:
        yield f"{counted(quiet, 'rule')} never fired."
        blocked = [f"{load} ({first_few(rules, 2)})" for load, rules in self.blocked.items()]
        yield f"{counted(len(blocked), 'load')} would have been blocked{': ' + first_few(blocked) if blocked else '.'}"
        if self.gaps:
            days = counted(len(self.gaps), "day")
            yield f"No rows on {days}, which a daily check would block: {first_few(self.gaps)}"
        if waiting := sum(record.review == "open" for record in self.rules):
            yield f"{counted(waiting, 'rule')} awaiting `dq review`. This backtest counts such rules as accepted."


def _loudness(record: RuleRecord) -> int:
    return -record.fired - record.errors


def _row(record: RuleRecord) -> tuple[object, ...]:
    rate = percent(record.fired, record.judged) if record.judged else None
    loads = [*(firing.load for firing in record.firings), *record.errored_on]
    return record.rule, record.severity, record.fired, rate, record.errors, first_few(loads)
