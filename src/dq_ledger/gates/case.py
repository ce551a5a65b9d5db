"""Gather from the ledger all that a policy is judged on: the open faults, and the window of runs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from dq_ledger.errors import PolicyError
from dq_ledger.gates.judged import Judged, is_named
from dq_ledger.gates.policy import MAX_WINDOW, QualityPolicy
from dq_ledger.ledger.history import History, Run, Selector, pool
from dq_ledger.ledger.overdue import overdue
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.reads import in_partitions, selection
from dq_ledger.ledger.runs import Carry, Fault, RunKey, TaskRun
from dq_ledger.ledger.tail import Horizon, Tail, read_tail
from dq_ledger.ledger.waivers import Waiver


@dataclass(frozen=True)
class Case:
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
    window: list[Judged]
    newest: Judged | None
    # Each ruleset's newest run, if the policy names rules or a ruleset; one for each partition, if it names those.
    latest: list[tuple[str, Judged]]
    missing_partitions: list[str]
    cut_short: bool

    @property
    def has_runs(self) -> bool:
        return self.newest is not None or self.cut_short

    def waives_run(self, run: RunKey) -> bool:
        return any(waiver.run == run for waiver in self.waivers)


def gather(
    reader: Reader,
    asset: str,
    policy: QualityPolicy,
    *,
    at: int,
    now: datetime,
    moment: datetime | None = None,
    runs: Collection[RunKey] = (),
    faults: Iterable[Fault] | None = None,
) -> Case:
    """The case of an asset when `at` was its newest position and `moment` the time, under the waivers of `now`.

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
    return Case(
        asset=asset,
        policy=policy,
        position=at,
        moment=moment,
        carry=carry,
        faults=reader.unwaived(asset, read, now),
        waivers=waivers,
        waiving=[waiver for waiver in waivers if any(map(waiver.covers, read))],
        window=[Judged(run, waivers) for run in reversed(window)],
        newest=Judged(tail.runs[0], waivers) if tail.runs else None,
        latest=[(name, Judged(run, waivers)) for name, run in latest],
        missing_partitions=[partition for partition in policy.partition if partition not in seen],
        cut_short=tail.cut_short,
    )


def _tail(history: History, policy: QualityPolicy, at: int, moment: datetime, now: datetime, select: Selector) -> Tail:
    newest = max(history.carry(at).rulesets.values(), key=lambda run: (run.as_of, run.last), default=None)
    # If any scored run will do, the one that the carry points to saves going back through a backfill.
    pointed_to = pool(history.events(newest.last, newest.last)) if newest and not policy.judges_window else []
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
