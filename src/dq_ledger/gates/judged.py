"""A run as a gate sees it: with waivers applied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dq_ledger.base import scoring
from dq_ledger.ledger.decisions import Code, Reason
from dq_ledger.ledger.history import Run
from dq_ledger.ledger.runs import Result, TaskRun
from dq_ledger.ledger.streaks import fault_of
from dq_ledger.ledger.waivers import Waiver

FAULTS_LISTED = 10

Outcome = tuple[TaskRun, Result]


def is_named(result: Result, name: str | None) -> bool:
    """Whether a policy or a waiver that says `name` means this result's rule."""
    return name is not None and name in (result.rule, result.rule_uid, result.previous_name)


@dataclass(frozen=True)
class Judged:
    """A run, and the waivers of its asset that are in force."""

    run: Run
    waivers: tuple[Waiver, ...]

    @cached_property
    def applied(self) -> list[Waiver]:
        """The waivers that cover something in this run."""
        return [waiver for waiver in self.waivers if any(waiver.covers_result(*each) for each in self.run.results())]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The results that no waiver covers."""
        return [outcome for outcome in self.run.results() if not (self.applied and self.waives(outcome))]

    @cached_property
    def score(self) -> Fraction | None:
        return self.score_in(None)

    @property
    def blocking(self) -> list[Outcome]:
        if not any(task_run.blocked for task_run in self.run.task_runs):
            return []
        return [(task_run, result) for task_run, result in self.outcomes if scoring.blocks(result, task_run.fail_on)]

    @property
    def misses(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if scoring.misses(outcome[1])]

    def waives(self, outcome: Outcome) -> bool:
        return any(waiver.covers_result(*outcome) for waiver in self.applied)

    def score_in(self, dimension: str | None) -> Fraction | None:
        """The score in one dimension, or in all. It is 1 where waivers cover all that was evaluated."""
        if dimension is None and not self.applied:
            return self.run.score

        def within(outcomes: Iterable[Outcome]) -> Iterable[Result]:
            return (result for _, result in outcomes if dimension in (None, result.dimension))

        score = scoring.score(within(self.outcomes))
        return Fraction(1) if score is None and any(map(scoring.counts, within(self.run.results()))) else score

    def reason(self, code: Code, what: str, outcomes: Sequence[Outcome] = ()) -> Reason:
        """A reason that lies in this run, with the rules at fault, worst first."""
        worst = sorted(outcomes, key=lambda outcome: (outcome[1].severity != "error", outcome[1].status == "warn"))
        return Reason(
            code=code,
            asset=self.run.task_runs[0].asset,
            message=f"run {self.run.run_id} {what}",
            dag_id=self.run.key.dag_id,
            run_id=self.run.run_id,
            position=self.run.position,
            faults=tuple(fault_of(*outcome) for outcome in worst[:FAULTS_LISTED]),
            more_faults=max(len(worst) - FAULTS_LISTED, 0),
        )
