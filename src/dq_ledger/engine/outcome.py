"""What evaluating a ruleset gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dq_ledger.base.scoring import Status
from dq_ledger.rules.rule import DQRule
from dq_ledger.rules.values import Observed

if TYPE_CHECKING:
    from dq_ledger.engine.diagnosis.findings import Diagnosis


@dataclass(frozen=True)
class Outcome:
    """How one rule fared. Its message holds no cell and no secret, and a pass needs none."""

    rule: DQRule
    status: Status
    observed: Observed = None
    message: str | None = None
    duration_ms: float | None = None
    """The time of the queries that served this rule alone, if there were any."""
    failing_sql: str | None = None
    """The query that selects the failing rows, where a row check missed."""
    state: Mapping[str, Any] | None = None
    """What a history check saw. `judge.judge_history` compares it with earlier runs."""
    groups: Sequence[tuple[Mapping[str, Any], int]] = field(default=(), repr=False, compare=False)
    """The values that it was judged from, for a diagnosis. They may hold cells."""
    diagnosis: "Diagnosis | None" = field(default=None, repr=False)


@dataclass(frozen=True)
class QueryRun:
    """One query that was run, and the names of the rules that it served."""

    rules: tuple[str, ...]
    duration_ms: float


@dataclass(frozen=True)
class Evaluation:
    """One outcome for each rule, in the ruleset's order."""

    rows: int | None
    outcomes: tuple[Outcome, ...]
    queries: tuple[QueryRun, ...] = ()
    unreachable: str | None = None
    """Why the source could not be reached at all. Every outcome is then an error."""
    version: str | None = None
    """Which version of a Delta or Iceberg table was read."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows of files were left out as no data, by where they lie."""
    unreadable: bool = False
    """That was not for want of a file: it is there, and cannot be read."""
