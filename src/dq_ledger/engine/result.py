"""The result of one rule, and of a whole ruleset. The ledger stores a result as `ledger.runs.Result`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from dq_ledger.base.scoring import Severity, Status
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.values import Observed, as_text

if TYPE_CHECKING:
    from dq_ledger.engine.diagnosis.findings import Diagnosis

MISSED: tuple[Status, ...] = ("fail", "warn")
"""The statuses of a rule that was evaluated, and whose condition was not met."""


@dataclass(frozen=True, repr=False)
class RuleResult:
    """The result of one rule. Its message never holds a cell's value or a secret."""

    definition: DQRule
    """The rule. In a report it is as the user wrote it; inside the engine its templates are rendered."""
    status: Status
    value: Observed = None
    """What the rule observed, exactly and in its own type, such as `Decimal` or `datetime`."""
    message: str | None = None
    state: Mapping[str, Any] | None = None
    """What a history check measured, for later runs to be compared with."""
    duration_ms: float | None = None
    """The time of the queries that served this rule alone, if there were any."""
    failing_sql: str | None = None
    """The query that selects the failing rows of a row check."""
    groups: Sequence[tuple[Mapping[str, Any], int]] = field(default=(), compare=False)
    """The values that the rule was judged from, for a diagnosis. They may hold cells, so a report drops them."""
    aggregated: bool = False
    """The rule is an `expression` with aggregates, so it was tested once and not on each row."""
    diagnosis: "Diagnosis | None" = None
    """Where the failing rows lie, if that was asked. It holds cells, so it is never recorded."""

    @property
    def rule(self) -> str:
        """The rule's name."""
        return self.definition.name

    @property
    def observed(self) -> int | float | str | bool | None:
        """The value in JSON's types. A date, NaN or infinity is text."""
        value = self._simplest
        if value is None or isinstance(value, str | bool) or (isinstance(value, int) and abs(value) < 2**63):
            return value
        text = str(self.observed_text)
        return text if isinstance(value, date) or not math.isfinite(float(text)) else float(value)

    @property
    def observed_text(self) -> str | None:
        """The value as text, with all of its digits."""
        value = self._simplest
        return None if value is None else repr(float(value)) if isinstance(value, Fraction) else as_text(value)

    @property
    def holds_for_every_row(self) -> bool:
        """Whether a pass on these rows is also a pass on any part of them."""
        return self.definition.holds_for_every_row and not self.aggregated

    @property
    def _simplest(self) -> Observed:
        value = self.value
        return value.numerator if isinstance(value, Fraction) and value.denominator == 1 else value

    @property
    def severity(self) -> Severity:
        return self.definition.severity

    @property
    def weight(self) -> float:
        return self.definition.weight

    @property
    def enforce(self) -> bool:
        return self.definition.enforce

    @property
    def expected(self) -> str:
        return (self.state or {}).get("expected") or self.definition.expected

    @property
    def moves(self) -> list[dict[str, Any]]:
        """What a monitor found, the largest first: `column`, `figure`, `before`, `after`, and whether it `blocks`."""
        return list((self.state or {}).get("moves", ()))

    def to_dict(self) -> dict[str, Any]:
        keys = "rule status observed observed_text expected message severity enforce failing_sql duration_ms"
        own = {key: getattr(self, key) for key in keys.split() + ["moves"] * bool(self.moves)}
        return own | (self.diagnosis.to_dict() if self.diagnosis else {})

    def __repr__(self) -> str:
        keys = ("rule", "status", "observed", "observed_text", "message", "failing_sql", "duration_ms")
        return f"RuleResult({', '.join(f'{key}={getattr(self, key)!r}' for key in keys)})"


@dataclass(frozen=True)
class QueryRun:
    """One query that was run, and the names of the rules that it served."""

    rules: tuple[str, ...]
    duration_ms: float


@dataclass(frozen=True)
class Evaluation:
    """One result for each rule, in the ruleset's order."""

    rows: int | None
    results: tuple[RuleResult, ...]
    queries: tuple[QueryRun, ...] = ()
    unreachable: str | None = None
    """Why the source could not be reached at all. Every result is then an error."""
    version: str | None = None
    """Which version of a Delta or Iceberg table was read."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows of files were left out as no data, by where they lie."""
    unreadable: bool = False
    """The source is unreachable because its files cannot be read, and not because they are missing."""
