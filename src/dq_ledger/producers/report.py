"""The report that a check returns, and how it is printed and turned into JSON."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dq_ledger.base import scoring
from dq_ledger.base.names import first_few
from dq_ledger.base.text import counted, score_text, table
from dq_ledger.engine.result import QueryRun, RuleResult
from dq_ledger.engine.slices.slicing import end_of
from dq_ledger.errors import DataQualityError, DQError, SourceError
from dq_ledger.ledger.runs import TaskRun

if TYPE_CHECKING:
    from dq_ledger.engine.rejects.split import Split

_NAMES_IN_SUMMARY = 100
_FAULTS_IN_HEADLINE = 5
_SLICES_SHOWN = 10


@dataclass(frozen=True)
class Report:
    """The results of one check. Printing it gives a table.

    Attributes:
        ruleset: The ruleset's name.
        rows: How many rows were checked, or `None` if that is not known.
        results: One for each rule, with its `rule`, `status`, `observed`, `expected`, `message` and `failing_sql`.
        score: The score from 0 to 1, or `None` if no rule counted.
        blocked: Whether the results block, as `fail_on` says.
        passed: How many rules passed.
        warned: How many rules warned.
        failed: How many rules failed.
        errored: How many rules could not be evaluated.
        skipped: How many rules were skipped.
        failed_rules: The names of the rules that failed or could not be evaluated.
        warned_rules: The names of the rules that warned.
        waived_rules: The names of the rules that would block if they were not waived.
        unreachable: Why the source could not be reached, if it could not.
        stopped: Whether a stream was left before its end.
        left_out: How many rows of files were not data, by where they were: `{"above the header": 2}`.
        table_version: The version of a Delta table, or the snapshot of an Iceberg table.
        quarantine: The file of failing rows, if one was written.
        quarantine_note: Why that file lacks some or all of them, if it does.
        dead_letter: Where the blocked batch was put.
        dead_letter_note: Why it could not be put there, if it could not.
        slices: With `by`, a report for each slice that was checked, the newest last.
        partition: The label of the rows that were checked.
        asset: The asset's name, if the results were recorded.
        run_id: The run under which they were recorded.
        position: Their number among the asset's records.

    Examples:
        >>> report = run_checks("orders.yaml", [{"id": 1, "amount": 5}, {"id": 1, "amount": 7}])
        >>> report.score, report.blocked, report.failed_rules
        (0.5, True, ['id_unique'])
    """

    ruleset: str
    rows: int | None
    results: list[RuleResult] = field(repr=False)
    score: float | None
    blocked: bool
    passed: int
    warned: int
    failed: int
    errored: int
    skipped: int
    fail_on: scoring.FailOn
    queries: tuple[QueryRun, ...] = field(default=(), repr=False, compare=False)
    # A stream was not read to its end.
    stopped: bool = False
    # Why the source could not be reached, if it could not.
    unreachable: str | None = None
    unreadable: bool = False
    # How many rows of files were left out as no data, by where they lie: {"above the header": 2}.
    left_out: Mapping[str, int] = field(default_factory=dict)
    # For a Delta table, the version that was checked; for an Iceberg table, the id of the snapshot.
    table_version: str | None = None
    # The file of failing rows, if one was written, and why it lacks some or all of them, if it does.
    quarantine: str | None = None
    quarantine_note: str | None = None
    # Where the blocked batch was put, or why it could not be.
    dead_letter: str | None = None
    dead_letter_note: str | None = None
    splitter: "Callable[[Sequence[str] | None], Split] | None" = field(default=None, repr=False, compare=False)
    # With `by`: the report of each slice that was checked, newest last, and the first day that was looked at.
    slices: "tuple[Report, ...]" = field(default=(), repr=False)
    since: datetime | None = None
    # A slice's label.
    partition: str | None = None
    # The rest is set once the report is recorded.
    asset: str | None = None
    run_id: str | None = None
    position: int | None = None
    task_run: TaskRun | None = field(default=None, repr=False)
    # The rules that would block, if no waiver stood for them.
    waived_rules: list[str] = field(default_factory=list)
    # The earlier slices that were checked again, and had another verdict.
    rechecked: tuple[TaskRun, ...] = field(default=(), repr=False)
    # With `by`: the slices that have not changed, and are still blocked by an earlier run.
    still_blocked: list[str] = field(default_factory=list)

    @classmethod
    def of_slices(cls, slices: "Sequence[Report]", since: datetime) -> "Report":
        """One report of several slices. Each rule has its worst slice's result, and the score is of all results."""
        last, numbers = slices[-1], range(len(slices[-1].results))
        worst = [
            min(reversed(slices), key=lambda each: scoring.WORST_FIRST.index(each.results[n].status)) for n in numbers
        ]
        results = [_of_worst(slices, each, number) for number, each in enumerate(worst)]
        score = scoring.score(result for each in slices for result in each.results)
        pooled: dict[str, Any] = {
            "rows": sum(each.rows or 0 for each in slices),
            "score": None if score is None else float(score),
            "quarantine": next((each.quarantine for each in reversed(slices) if each.quarantine), None),
            "partition": None,
            **scoring.tally(results),
        }
        task_run = last.task_run
        if task_run:
            stored = [each.task_run.results[number] for number, each in enumerate(worst) if each.task_run]
            told = [each.model_copy(update={"message": new.message}) for each, new in zip(stored, results, strict=True)]
            blocked = any(each.task_run and each.task_run.blocked for each in slices)
            files = (each.task_run.quarantine for each in reversed(slices) if each.task_run)
            own = {"results": tuple(told), "blocked": blocked, "quarantine": next(filter(None, files), None)}
            task_run = task_run.model_copy(update=pooled | own)
        return replace(
            last,
            results=results,
            blocked=any(each.blocked for each in slices),
            slices=tuple(slices),
            since=since,
            task_run=task_run,
            waived_rules=[*dict.fromkeys(rule for each in slices for rule in each.waived_rules)],
            quarantine_note=next(filter(None, (each.quarantine_note for each in slices)), None),
            **pooled,
        )

    @classmethod
    def of(cls, ruleset: str, results: list[RuleResult], fail_on: scoring.FailOn, **fields: Any) -> "Report":
        """The report of these results, scored."""
        score = scoring.score(results)
        fields |= scoring.tally(results)
        return cls(
            ruleset=ruleset,
            results=results,
            score=None if score is None else float(score),
            blocked=any(scoring.blocks(result, fail_on) for result in results),
            fail_on=fail_on,
            **fields,
        )

    @property
    def failed_rules(self) -> list[str]:
        """The rules that failed, or could not be evaluated."""
        return scoring.rules_with(self.results, "fail", "error")

    @property
    def warned_rules(self) -> list[str]:
        return scoring.rules_with(self.results, "warn")

    @property
    def awaiting_review(self) -> int:
        """How many suggested rules are not enforced because nobody has reviewed them."""
        return sum(bool(result.definition.skipped) and not result.definition.review for result in self.results)

    def __getitem__(self, rule: str) -> RuleResult:
        """The result of the rule of that name."""
        return {result.rule: result for result in self.results}[rule]

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON values."""
        keys: tuple[str, ...] = (*SUMMARY_KEYS, "failed_rules", "warned_rules", "awaiting_review", "unreachable")
        keys += ("left_out", "quarantine", "quarantine_note", "dead_letter", "dead_letter_note", "waived_rules")
        keys += ("table_version",)
        found = {key: getattr(self, key) for key in keys} | {"results": [each.to_dict() for each in self.results]}
        slices = [
            {key: getattr(each, key) for key in ("partition", "rows", "score", "blocked")} for each in self.slices
        ]
        return found | ({"slices": slices, "still_blocked": self.still_blocked} if self.since else {"slices": []})

    def split(self, rules: Sequence[str] | None = None) -> "Split":
        """The good rows and the bad rows of a frame or of files, by the row checks that missed or by those named.

        Args:
            rules: The names of the rules whose failing rows are bad. By default, every row check that missed.

        Examples:
            >>> good, bad = run_checks("orders.yaml", "orders.parquet").split()
        """
        if self.slices:
            raise DQError("a check by slices cannot be split; use quarantine=")
        if self.splitter is None:
            raise DQError(self.unreachable or "only files and frames can be split; for a table, use quarantine=")
        return self.splitter(rules)

    def raise_on_block(self) -> None:
        """Raise `SourceError` if the source could not be reached, or `DataQualityError` if the data is blocked."""
        if self.unreachable:
            raise SourceError(self.unreachable)
        if self.blocked:
            blocking = [result for result in self.results if scoring.blocks(result, self.fail_on)]
            blocking = [result for result in blocking if result.rule not in self.waived_rules] or blocking
            faults = [f"{result.rule}: {result.message}" for result in blocking[:_FAULTS_IN_HEADLINE]]
            more = [f"and {len(blocking) - len(faults)} more"] if len(blocking) > len(faults) else []
            raise DataQualityError(f"{self.asset or self.ruleset} is blocked: {'; '.join(faults + more)}", self)

    def headline(self) -> str:
        """The verdict in one line."""
        verdict = "BLOCKED" if self.blocked else "not blocked" if self.failed_rules or self.warned else "passed"
        counts = [f"{count} {name}" for name, count in scoring.tally(self.results).items() if count]
        rows = "" if self.rows is None else f" on {counted(self.rows, 'row')}"
        rows += f" in {counted(len(self.slices), 'slice')}" if self.slices else ""
        verdict = "nothing was evaluated" if self.score is None else f"{verdict}, score {score_text(self.score)}"
        waiting = f"; {counted(self.awaiting_review, 'rule')} awaiting `dq review`" if self.awaiting_review else ""
        return f"{self.ruleset}: {verdict} ({', '.join(counts) or 'all on trial'}{rows}){waiting}"

    def __str__(self) -> str:
        if self.unreachable:
            return f"{self.ruleset}: not checked: {self.unreachable}"
        rows = [
            (
                (result.status.upper() if scoring.misses(result) else result.status)
                + " (trial)" * (not result.enforce),
                result.rule,
                None if result.observed is None else _short(result),
                result.expected,
                result.message,
            )
            for result in sorted(self.results, key=lambda result: scoring.WORST_FIRST.index(result.status))
        ]
        left_out = ", ".join(f"{count:,} {where}" for where, count in self.left_out.items())
        ending: list[str | None] = [left_out and f"Rows left out: {left_out}"]
        ending += [self.table_version and f"Version of the table: {self.table_version}"]
        ending += self._about_slices()
        ending += [f"Failing rows: {each.quarantine}" for each in self.slices or [self] if each.quarantine]
        ending.append(self.quarantine_note)
        ending += self.about_rechecks()
        ending.append(f"Waived: {', '.join(self.waived_rules)}" if self.waived_rules else None)
        ending += [self.dead_letter and f"Dead letter: {self.dead_letter}", self.dead_letter_note, self.headline()]
        headers = ("status", "rule", "observed", "expected", "message")
        diagnoses = [f"{each.rule}: {each.diagnosis}\n" for each in self.results if each.diagnosis]
        return "\n".join([table(headers, rows), "", *diagnoses, *filter(None, ending)])

    def about_rechecks(self) -> list[str]:
        """A sentence for each earlier run that this check looked at again."""
        return [
            f"Checked {f'slice {each.partition} of ' if each.by else ''}run {each.run_id} again: "
            + ("still blocked" if each.blocked else "it passes")
            for each in self.rechecked
        ]

    def _about_slices(self) -> list[str]:
        if not self.slices:
            return []
        shown = sorted(self.slices, key=lambda each: each.blocked)[-_SLICES_SHOWN:]
        lines = [
            f"Slice {each.partition}: {counted(each.rows or 0, 'row')}, score {score_text(each.score)}"
            + ", BLOCKED" * each.blocked
            for each in self.slices
            if any(each is one for one in shown)
        ]
        lines += [f"and {counted(len(self.slices) - len(lines), 'more slice')}"] * (len(self.slices) > len(lines))
        if any(end_of(each.partition) for each in self.slices):
            lines.append(f"Days before {self.since:%Y-%m-%d} are outside the lookback")
        if self.still_blocked:
            lines.append(f"Unchanged, and still blocked by an earlier run: {first_few(self.still_blocked)}")
        return lines


def _of_worst(slices: Sequence[Report], worst: Report, number: int) -> RuleResult:
    """A rule's result on its worst slice. If it missed, its message says where."""
    result = worst.results[number]
    if result.status in ("pass", "skipped"):
        return result
    others = sum(each.results[number].status not in ("pass", "skipped") for each in slices) - 1
    more = f" (and in {counted(others, 'other slice')})" if others else ""
    return replace(result, message=f"{worst.partition}: {result.message}{more}")


SUMMARY_KEYS = (
    *("asset", "ruleset", "run_id", "position", "rows", "score", "blocked"),
    *("passed", "warned", "failed", "errored", "skipped"),
)


def summary(task_run: TaskRun, ledger: str) -> dict[str, Any]:
    """What XCom and the asset event say of a task run."""
    return {
        key: getattr(task_run, key) for key in (*SUMMARY_KEYS, "table", "partition", "quarantine", "dead_letter")
    } | {
        "failed_rules": scoring.rules_with(task_run.results, "fail", "error")[:_NAMES_IN_SUMMARY],
        "warned_rules": scoring.rules_with(task_run.results, "warn")[:_NAMES_IN_SUMMARY],
        "run_uid": task_run.uid,
        "ledger": ledger,
        **({"slices": list(task_run.slices[-_NAMES_IN_SUMMARY:])} if task_run.by else {}),
    }


def _short(result: RuleResult) -> str | None:
    long = isinstance(result.observed, float) and len(result.observed_text or "") > 15
    return f"{result.observed:.6g}" if long else result.observed_text
