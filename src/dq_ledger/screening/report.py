"""What a screen gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dq_ledger.base.text import counted, score_text, table
from dq_ledger.errors import DataQualityError
from dq_ledger.ledger.runs import TaskRun
from dq_ledger.screening.judging import Issue

# Stands for the field in an issue of the whole batch.
_BATCH = "*"
_ACCEPT = "If this is normal for the source, accept the batch with rebaseline=True (--rebaseline)"


class ScreenDecision(NamedTuple):
    """PASS, WARN or BLOCK, and why, in one line that quotes no cell."""

    action: str
    reason: str


@dataclass(frozen=True)
class ScreenReport:
    """The verdict on one batch. Printing it gives a table.

    Attributes:
        status: "PASS", "WARN" or "BLOCK".
        is_pass: Whether the status is PASS.
        is_warn: Whether the status is WARN.
        is_blocked: Whether the status is BLOCK.
        decision: The status as `action`, and as `reason` one line that names the worst issue.
        health_score: The run's score in the ledger, from 0 to 1.
        issues: A dict by signal and then by field, with `*` for the whole batch. Each issue has `severity`, `message`,
            `observed`, `threshold` and `sample_value`. That value is a cell, so it is never logged or recorded.
        drift: A list of the issues that are changes from the baseline.
        baseline: "compared" if the batch was compared with one, "created" or "replaced" if it became the baseline, or
            "none".
        table_version: The version of a Delta table, or the snapshot of an Iceberg table.
        dead_letter: Where the blocked batch was put.
        dead_letter_note: Why it could not be put there, if it could not.
        unused_thresholds: Fields that have thresholds, but are in neither the batch nor the baseline.
        latency_ms: The time spent on reading and judging the batch.
        ledger_ms: The time spent on the ledger.

    Examples:
        >>> report = screen([{"id": n, "email": f"{n}@example.com" if n % 2 else None} for n in range(10)], "signups")
        >>> report.status, report.decision.reason
        ('WARN', "null_rate in 'email': 50% of values are null (5 of 10)")
    """

    task_run: TaskRun = field(repr=False)
    found: list[Issue] = field(repr=False)
    """The issues in one list, the worst first."""
    baseline: str
    """`compared` with one; `created` or `replaced` by this batch; or there is `none` yet."""
    latency_ms: float
    """The time to read and judge the batch. `ledger_ms` is the rest."""
    ledger_ms: float
    acceptable: bool = field(default=False, repr=False)
    """It is a blocked first batch, which would pass as the baseline."""
    dead_letter: str | None = None
    dead_letter_note: str | None = None
    unused_thresholds: tuple[str, ...] = ()
    """The fields that have thresholds, and are in neither the batch nor the baseline."""

    @property
    def status(self) -> str:
        """PASS, WARN or BLOCK."""
        return "BLOCK" if self.task_run.blocked else "WARN" if self.found else "PASS"

    @property
    def is_pass(self) -> bool:
        return self.status == "PASS"

    @property
    def is_warn(self) -> bool:
        return self.status == "WARN"

    @property
    def is_blocked(self) -> bool:
        return self.status == "BLOCK"

    @property
    def health_score(self) -> float:
        """The task run's score in the ledger, from 0 to 1."""
        return self.task_run.score or 0.0

    @property
    def table_version(self) -> str | None:
        """The version of a Delta table, or the snapshot of an Iceberg table."""
        return self.task_run.table_version

    @property
    def decision(self) -> ScreenDecision:
        """What to do with the batch, and why."""
        if not self.found:
            return ScreenDecision(self.status, f"no issue in {counted(self.task_run.rows or 0, 'row')}")
        more = f", and {counted(len(self.found) - 1, 'more issue')}" if len(self.found) > 1 else ""
        endings = filter(None, (_ACCEPT if self.acceptable else None, self.dead_letter_note))
        return ScreenDecision(self.status, ". ".join([f"{self.found[0]}{more}", *endings]))

    @property
    def issues(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By kind, then by field, with `*` for the batch. A `sample_value` is a cell, and is stored nowhere."""
        return _nested(self.found, "sample_value")

    @property
    def drift(self) -> list[dict[str, Any]]:
        """The issues that are changes from the baseline."""
        drifted = [issue for issue in self.found if issue.signal and issue.signal.is_drift]
        return [{"kind": issue.kind, "field": issue.field, **_told(issue)} for issue in drifted]

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON values. It holds no cell, so it is safe to log."""
        recorded = {key: getattr(self.task_run, key) for key in ("asset", "run_id", "position", "rows")}
        rest = ("drift", "baseline", "dead_letter", "dead_letter_note", "latency_ms", "ledger_ms")
        return {
            **recorded,
            "status": self.status,
            "health_score": self.health_score,
            "decision": self.decision._asdict(),
            "issues": _nested(self.found),
            **{key: getattr(self, key) for key in rest},
        }

    def summary(self) -> str:
        """The verdict in one line."""
        return f"{self.task_run.asset}: {self.status}, health {score_text(self.health_score)}: {self.decision.reason}"

    def raise_on_block(self) -> None:
        """Raise `DataQualityError` if the batch is blocked."""
        if self.is_blocked:
            raise DataQualityError(self.decision.reason, self)

    def __str__(self) -> str:
        rows = [(issue.severity, issue.kind, issue.field, issue.message) for issue in self.found]
        lines = [
            rows and table(("severity", "signal", "field", "message"), rows) + "\n",
            *(f"Field {name!r} has thresholds, but there is no such field." for name in self.unused_thresholds),
            self.baseline in ("created", "replaced") and "This batch is now the baseline.",
            self.table_version and f"Version of the table: {self.table_version}",
            self.dead_letter and f"Dead letter: {self.dead_letter}",
            self.summary(),
        ]
        return "\n".join(line for line in lines if isinstance(line, str))


def _told(issue: Issue, *more: str) -> dict[str, Any]:
    return {key: getattr(issue, key) for key in ("severity", "message", "observed", "threshold", *more)}


def _nested(issues: Iterable[Issue], *more: str) -> dict[str, dict[str, dict[str, Any]]]:
    nested: dict[str, dict[str, dict[str, Any]]] = {}
    for issue in issues:
        nested.setdefault(issue.kind, {})[issue.field or _BATCH] = _told(issue, *more)
    return nested
