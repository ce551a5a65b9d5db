"""Gather from the ledger all that a policy is judged on: the open faults, and the window of runs."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from functools import cached_property

from dq_ledger.base import scoring
from dq_ledger.errors import PolicyError
from dq_ledger.gates.policy import MAX_WINDOW, QualityPolicy
from dq_ledger.ledger.decisions import Code, Reason
from dq_ledger.ledger.history import History, Run, Selector, everything, pool
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.reads import in_partitions, selection
from dq_ledger.ledger.runs import Carry, Fault, Reach, Result, RunKey, TaskRun
from dq_ledger.ledger.streaks import fault_of
from dq_ledger.ledger.waivers import Waiver

FAULTS_LISTED = 10

RunResult = tuple[TaskRun, Result]
# Given the scored runs seen so far, newest first: the `as_of` and position of the oldest run that the question needs,
# or None if it needs more runs than these.
Horizon = Callable[[list[Run]], tuple[datetime, int] | None]


def is_named(result: Result, name: str | None) -> bool:
    """Whether a policy or a waiver that says `name` means this result's rule."""
    return name is not None and name in (result.rule, result.rule_uid, result.previous_name)


@dataclass(frozen=True)
class GatedRun:
    """A run as a gate sees it: without the results that a waiver covers."""

    run: Run
    waivers: tuple[Waiver, ...]

    @cached_property
    def applied(self) -> list[Waiver]:
        """The waivers that cover something in this run."""
        return [waiver for waiver in self.waivers if any(waiver.covers_result(*each) for each in self.run.results())]

    @cached_property
    def outcomes(self) -> list[RunResult]:
        """The results that no waiver covers."""
        return [outcome for outcome in self.run.results() if not (self.applied and self.waives(outcome))]

    @cached_property
    def score(self) -> Fraction | None:
        return self.score_in(None)

    @property
    def blocking(self) -> list[RunResult]:
        if not any(task_run.blocked for task_run in self.run.task_runs):
            return []
        return [(task_run, result) for task_run, result in self.outcomes if scoring.blocks(result, task_run.fail_on)]

    @property
    def misses(self) -> list[RunResult]:
        return [outcome for outcome in self.outcomes if scoring.misses(outcome[1])]

    def waives(self, outcome: RunResult) -> bool:
        return any(waiver.covers_result(*outcome) for waiver in self.applied)

    def score_in(self, dimension: str | None) -> Fraction | None:
        """The score in one dimension, or in all. It is 1 where waivers cover all that was evaluated."""
        if dimension is None and not self.applied:
            return self.run.score

        def within(outcomes: Iterable[RunResult]) -> Iterable[Result]:
            return (result for _, result in outcomes if dimension in (None, result.dimension))

        score = scoring.score(within(self.outcomes))
        return Fraction(1) if score is None and any(map(scoring.counts, within(self.run.results()))) else score

    def reason(self, code: Code, what: str, outcomes: Sequence[RunResult] = ()) -> Reason:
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


@dataclass(frozen=True)
class Facts:
    """An asset at one position and one moment, under one policy."""

    asset: str
    policy: QualityPolicy
    position: int
    moment: datetime
    carry: Carry
    # The open faults in what is read, its taint among them, less those that are waived. Oldest first.
    faults: list[Fault]
    # The waivers in force, and those of them that cover one of its faults.
    waivers: tuple[Waiver, ...]
    waiving: list[Waiver]
    # Oldest first.
    window: list[GatedRun]
    newest: GatedRun | None
    # Each ruleset's newest run, if the policy names rules or a ruleset; one for each partition, if it names those.
    latest: list[tuple[str, GatedRun]]
    missing_partitions: list[str]
    cut_short: bool

    @property
    def has_runs(self) -> bool:
        return self.newest is not None or self.cut_short

    def waives_run(self, run: RunKey) -> bool:
        return any(waiver.run == run for waiver in self.waivers)


@dataclass(frozen=True)
class Tail:
    """The newest scored runs, newest first. All those that the gate needs were read completely."""

    runs: list[Run]
    # Objects that could hold runs which the gate needs have expired or are lost.
    cut_short: bool


def gather_facts(
    reader: Reader,
    asset: str,
    policy: QualityPolicy,
    *,
    at: int,
    now: datetime,
    moment: datetime | None = None,
    runs: Collection[RunKey] = (),
    faults: Iterable[Fault] | None = None,
) -> Facts:
    """The facts of an asset when `at` was its newest position and `moment` the time, under the waivers of `now`.

    `runs` triggered the consumer. `faults` are those that a build saw, in place of all that were open.
    """
    history, moment = reader.history(asset), moment or now
    history.fetch(range(max(at - 2 * policy.last + 2, 1), at + 1))
    carry, select = history.carry(at), _selector(policy)
    is_read = selection(history, at, policy.reads, moment, runs)
    read = [
        fault
        for fault in (history.faults(at).values() if faults is None else faults)
        if in_partitions(fault, policy.partition) and is_read(fault)
        if fault.kind == "tainted" or None in (policy.ruleset, fault.ruleset) or fault.ruleset == policy.ruleset
    ]
    read += overdue(carry, moment) if faults is None else ()
    tail = _tail(history, policy, at, moment, now, select)
    window = _window(policy, moment, tail)
    latest = _latest(history, policy, carry, tail) if policy.must_pass or policy.selects else []
    # Waivers cost requests, and can change nothing if nothing missed.
    missed = any(run.score != 1 for run in (*window, *(run for _, run in latest)))
    waivers = reader.waivers(asset, now) if read or missed or policy.must_pass else ()
    seen = {task_run.partition for run in tail.runs for task_run in run.task_runs if task_run.points_possible}
    return Facts(
        asset=asset,
        policy=policy,
        position=at,
        moment=moment,
        carry=carry,
        faults=reader.unwaived(asset, read, now),
        waivers=waivers,
        waiving=[waiver for waiver in waivers if any(map(waiver.covers, read))],
        window=[GatedRun(run, waivers) for run in reversed(window)],
        newest=GatedRun(tail.runs[0], waivers) if tail.runs else None,
        latest=[(name, GatedRun(run, waivers)) for name, run in latest],
        missing_partitions=[partition for partition in policy.partition if partition not in seen],
        cut_short=tail.cut_short,
    )


def _tail(history: History, policy: QualityPolicy, at: int, moment: datetime, now: datetime, select: Selector) -> Tail:
    newest = max(history.carry(at).rulesets.values(), key=lambda run: (run.as_of, run.last), default=None)
    # If any scored run will do, the one that the carry points to saves going back through a backfill.
    pointed_to = pool(history.events(newest.last, newest.last)) if newest and not policy.judges_window else []
    if newest and any(run.first < run.position for run in pointed_to):  # It has more slices or tasks than that one.
        pointed_to = pool(history.latest_of_run(newest.key, newest.last))
    if runs := [run for run in pointed_to if run.scored]:
        return Tail(runs, cut_short=False)
    horizon, batch = _horizon(policy, moment), 2 * policy.last - 1
    return read_tail(history, at, horizon, select=select, partitions=policy.partition, batch=batch, moment=now)


def _selector(policy: QualityPolicy) -> Selector:
    def select(task_run: TaskRun) -> bool:
        in_partition = not policy.partition or task_run.partition in policy.partition
        return in_partition and policy.ruleset in (None, task_run.ruleset)

    return select


def _window(policy: QualityPolicy, moment: datetime, tail: Tail) -> list[Run]:
    if policy.within is None:
        return tail.runs[: policy.last]
    _refuse_too_many(tail.runs, moment - policy.within)
    return [run for run in tail.runs if run.as_of >= moment - policy.within]


def _refuse_too_many(runs: list[Run], start: datetime) -> None:
    if len(runs) > MAX_WINDOW and runs[MAX_WINDOW].as_of >= start:
        raise PolicyError(f"the period `within` holds over {MAX_WINDOW:,} runs; give a shorter one")


def _horizon(policy: QualityPolicy, moment: datetime) -> Horizon:
    def has(run: Run, partition: str, rule: str | None) -> bool:
        results = (result for task_run, result in run.results() if task_run.partition == partition)
        return any(rule is None or is_named(result, rule) for result in results)

    def horizon(runs: list[Run]) -> tuple[datetime, int] | None:
        if len(runs) < policy.last:
            return None
        edges = [runs[policy.last - 1].order]
        if policy.within is not None:
            _refuse_too_many(runs, moment - policy.within)
            # Just outside the period, since every run that ties with its start is inside.
            edges.append((moment - policy.within - timedelta.resolution, 0))
        for partition in policy.partition:
            for rule in (None, *policy.must_pass):
                if (run := next((run for run in runs if has(run, partition, rule)), None)) is None:
                    return None
                edges.append(run.order)
        return min(edges)

    return horizon


def _latest(history: History, policy: QualityPolicy, carry: Carry, tail: Tail) -> list[tuple[str, Run]]:
    if policy.selects:
        newest = {
            (task_run.ruleset, task_run.partition if policy.partition else None): run
            for run in reversed(tail.runs)
            for task_run in run.task_runs
        }
        return [(ruleset, run) for (ruleset, _), run in newest.items()]
    spans = {name: history.events(run.first, run.last) for name, run in carry.rulesets.items()}
    return [
        (name, run) for name, events in spans.items() for run in pool(events) if run.key == carry.rulesets[name].key
    ]


def read_tail(
    history: History,
    at: int,
    horizon: Horizon,
    *,
    select: Selector = everything,
    partitions: Iterable[str] = (),
    batch: int = 1,
    moment: datetime,
) -> Tail:
    """Read backwards from `at` until no earlier object can change the runs that `horizon` asks for.

    `partitions` are the only ones that `select` lets through, if it is that narrow. `batch` is a first guess at how
    many objects it takes, and `moment` is the present.
    """
    lowest_partition = min(partitions, default=None)
    first, wanted = at + 1, at + 1 - batch
    while True:
        wanted = max(wanted, 1)
        gone = not history.whole(wanted, at)
        first = _after_last_gap(history, wanted, at) if gone else wanted
        runs = pool(history.events(first, at), select, moment)
        scored = [run for run in runs if run.scored]
        if first == 1:
            return Tail(scored, cut_short=False)
        if first > at:
            return Tail([], cut_short=True)
        reach, edge = history.reach_before(first), horizon(scored)
        earlier = reach.latest(moment)
        if earlier is None or _is_past_partition(reach, lowest_partition):
            return Tail(scored, cut_short=False)
        doubled = first - (at + 1 - first)
        if edge is not None and earlier <= edge[0]:
            # A run that could be within the horizon, once its unread objects are counted, must be read whole.
            wanted = min((run.first for run in runs if (max(run.as_of, earlier), run.position) >= edge), default=first)
            if wanted >= first:
                return Tail(scored, cut_short=False)
            wanted = max(wanted, doubled - 1)
        else:
            wanted = doubled
        if gone:
            return Tail(scored, cut_short=True)


def _after_last_gap(history: History, first: int, last: int) -> int:
    return 1 + max(position for position in range(first, last + 1) if history.event(position) is None)


def _is_past_partition(earlier: Reach, lowest_partition: str | None) -> bool:
    return lowest_partition is not None and (earlier.partition is None or earlier.partition < lowest_partition)
