"""An asset's runs: read them back from any position, only as far as a question needs, and append to them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from dq_ledger.base import scoring
from dq_ledger.base.names import asset_name
from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger import codec, format1, layout
from dq_ledger.ledger.carry import advance
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.events import FORMAT_VERSION
from dq_ledger.ledger.faults import Faults, slot_of
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.overflow import Overflow
from dq_ledger.ledger.runs import RUNS, Carry, Execution, Reach, Result, RunKey, RunsEvent, TaskRun

if TYPE_CHECKING:
    from dq_ledger.ledger.ledger import Ledger


Selector = Callable[[TaskRun], bool]

_LARGEST_BATCH = 256


@dataclass(frozen=True)
class Run:
    """The task runs that share a DAG id and a run id. query/sql/runs.sql defines the same for the views."""

    key: RunKey
    # Superseded attempts count for `as_of`, so that a retry never moves a run back in time.
    as_of: datetime
    task_runs: tuple[TaskRun, ...]

    @property
    def run_id(self) -> str:
        return self.key.run_id

    @property
    def position(self) -> int:
        return self.task_runs[-1].position

    @property
    def first(self) -> int:
        """No task run of it has a lower position."""
        earliest = self.task_runs[0]
        opens_the_run = earliest.started == earliest.run_first == earliest.position - 1
        return earliest.position if opens_the_run else min(task_run.run_first for task_run in self.task_runs)

    @property
    def order(self) -> tuple[datetime, int]:
        """What "newest" and "last" go by."""
        return self.as_of, self.position

    @property
    def checked_at(self) -> datetime:
        return max(task_run.checked_at for task_run in self.task_runs)

    @property
    def scored(self) -> bool:
        return any(task_run.points_possible for task_run in self.task_runs)

    @property
    def score(self) -> Fraction | None:
        possible = sum(task_run.points_possible for task_run in self.task_runs)
        return Fraction(sum(task_run.points for task_run in self.task_runs), possible) if possible else None

    def results(self) -> Iterator[tuple[TaskRun, Result]]:
        return ((task_run, result) for task_run in self.task_runs for result in task_run.results)


def everything(_: TaskRun) -> bool:
    return True


def pool(events: Iterable[RunsEvent], select: Selector = everything, moment: datetime | None = None) -> list[Run]:
    """The runs that these events, in the order of their positions, make up; newest first.

    A run whose `as_of` is after `moment` came from a wrong clock, and stands just before the next that was recorded.
    """
    checks = [event for event in events if isinstance(event, TaskRun) and not event.staged]
    in_slot, of_subject = {each.slot: each for each in checks}, {each.subject: each for each in checks}
    attempts: dict[RunKey, list[tuple[TaskRun, datetime]]] = {}
    believed: datetime | None = None
    for each in reversed(checks):
        believed = believed if believed and moment and each.as_of > moment else each.as_of
        if select(each):
            attempts.setdefault(each.key, []).insert(0, (each, believed))
    runs = []
    for key, dated in attempts.items():
        live = tuple(each for each, _ in dated if in_slot[each.slot] is each and of_subject[each.subject].key == key)
        if live:
            runs.append(Run(key, max(as_of for _, as_of in dated), live))
    return sorted(runs, key=lambda run: run.order, reverse=True)


def run_start(chain: Chain[RunsEvent], key: RunKey) -> int | None:
    """A position before which the run has no object; None if the run never came to this chain."""
    path = layout.run_start_path(chain.key, digest(*key))
    [data] = chain.store.read([path])
    return None if data is None else position_in(data, path)


def position_in(data: bytes, path: str) -> int:
    """The position that an object of `run_starts/` holds."""
    if not data.strip().isdigit():
        raise codec.damage(path, "does not hold a position")
    return int(data)


class History:
    """An asset's `runs` chain, of which each object is read at most once."""

    def __init__(self, ledger: "Ledger", asset: object, head: int | None = None) -> None:
        """With `head`, the chain is seen as it was at that position."""
        self.ledger, self.asset = ledger, asset_name(asset)
        self.chain = ledger.chain(RUNS, self.asset)
        self.overflow = Overflow(self.chain)
        self._faults: dict[int, Faults] = {}
        # The fold of format 1 needs the histories of the asset's inputs too.
        self._others = {self.asset: self}
        # None stands for an object that expired, or whose loss was accepted.
        self._events: dict[int, RunsEvent | None] = {}
        self._head = head

    @property
    def head(self) -> int:
        """The newest position when it was first asked for, or 0."""
        # Before Python 3.12, cached_property would make the threads of all histories take turns.
        if self._head is None:
            self._head = self.chain.last_position()
        return self._head

    @property
    def known_head(self) -> int | None:
        """The newest position, if it has been asked for."""
        return self._head

    def has_grown(self) -> bool:
        """Whether something has been appended since the head was looked up."""
        return self.chain.last_position() > self.head

    def events(self, first: int, last: int) -> list[RunsEvent]:
        """The events in a span of positions, without those that are gone. Damage raises."""
        span = range(max(first, 1), last + 1)
        self.fetch(span)
        return [event for position in span if (event := self._events[position]) is not None]

    def event(self, position: int) -> RunsEvent | None:
        """One event, or None if it is gone."""
        return next(iter(self.events(position, position)), None)

    def whole(self, first: int, last: int) -> bool:
        """Whether no object in the span is gone."""
        return len(self.events(first, last)) == last - max(first, 1) + 1

    def carry(self, position: int) -> Carry:
        """What stood after the event at a position; nothing if that is gone."""
        event = self.event(position)
        return Carry() if event is None else event.carry if event.format_version > 1 else self._fold.carry(position)

    def faults(self, position: int) -> Faults:
        """The faults that were open after the event at a position."""
        if position not in self._faults:
            event = self.event(position)
            if event is not None and event.format_version == 1:
                return self._fold.faults(position)
            self._faults[position] = self.overflow.load(event.carry) if event else {}
        return self._faults[position]

    def reach_before(self, position: int) -> Reach:
        """How far the task runs before a position reach."""
        return self._recent(position).reach_before

    def know(self, event: RunsEvent, faults: Faults | None = None) -> None:
        """Take an event that was just read or written as the head."""
        self._events[event.position] = event if event.format_version > 1 else format1.upgraded(event)
        self._head = event.position
        if faults is not None:
            self._faults = {event.position: faults}

    def of_asset(self, asset: str) -> "History":
        """Another asset's history in the same ledger."""
        if asset not in self._others:
            self._others[asset] = History(self.ledger, asset)
            self._others[asset]._others = self._others
        return self._others[asset]

    def of_run(self, key: RunKey) -> list[Execution]:
        """All of one run's events, wherever they lie. For an old run, that reads every object since."""
        first = self._recent(self.head).recent_runs.get(digest(*key)) or run_start(self.chain, key)
        return _of_run(self.events(first, self.head), key) if first else []

    def latest_of_run(self, key: RunKey, at: int | None = None) -> list[Execution]:
        """A recent run's events since it last came back, or else an old run's first: a few reads either way."""
        at = self.head if at is None else at
        carry, run = self._recent(at), digest(*key)
        if run in carry.recent_runs:
            return _of_run(self.events(carry.returned_at.get(run, carry.recent_runs[run]), at), key)
        return [event for event in self.first_of_run(key) if event.position <= at]

    def first_of_run(self, key: RunKey) -> Iterator[Execution]:
        """One run's events until it drops out of the recent runs: a few reads, however old it is."""
        met, run = False, digest(*key)
        for event in self.forwards(run_start(self.chain, key) or self.head + 1, self.head):
            if isinstance(event, Execution) and event.key == key:
                met = True
                yield event
            elif met and run not in event.carry.recent_runs:
                return

    def forwards(self, first: int, last: int) -> Iterator[RunsEvent]:
        """The events from one position to another or to the head, fetched in growing batches."""
        batch, last = 2, min(last, self.head)
        while first <= last:
            yield from self.events(first, min(first + batch - 1, last))
            first, batch = first + batch, min(batch * 2, 16)

    def backwards(self, last: int, batch: int = 4) -> Iterator[RunsEvent]:
        """The events from a position back to the first that is gone, fetched in growing batches."""
        while last > 0:
            self.fetch(range(max(last - batch + 1, 1), last + 1))
            for position in range(last, max(last - batch, 0), -1):
                if (event := self._events[position]) is None:
                    return
                yield event
            last, batch = last - batch, min(batch * 2, _LARGEST_BATCH)

    def fetch(self, positions: Iterable[int]) -> None:
        """Read together those of the positions that were not read yet."""
        wanted = sorted({position for position in positions if position not in self._events})
        if not wanted:
            return
        found: dict[int, RunsEvent | None] = {}
        for position, event in zip(wanted, self.chain.read(wanted), strict=True):
            if isinstance(event, LedgerDamageError):
                if not self._gone(position):
                    raise event
                found[position] = None
            else:
                found[position] = event if event.format_version > 1 else format1.upgraded(event)
        for position in {*wanted, *(position + 1 for position in wanted)}:
            before, after = (found.get(at) or self._events.get(at) for at in (position - 1, position))
            if before and after and after.previous_hash != before.hash:
                if not self._gone(before.position):
                    raise codec.damage(self.chain.path(before.position), "is not the one that its successor followed")
                found[before.position] = None
        self._events |= found

    def _recent(self, position: int) -> Carry:
        """The carry as it was written, which has the reach and the recent runs in any format."""
        event = self.event(position)
        return event.carry if event else Carry()

    def _gone(self, position: int) -> bool:
        return not 0 < self._oldest <= position or (position < self.head and self._newest.accepts_loss_of(position))

    @cached_property
    def _fold(self) -> format1.Fold:
        return format1.Fold(self)

    @cached_property
    def _oldest(self) -> int:
        return self.chain.first_position()

    @cached_property
    def _newest(self) -> RunsEvent:
        return self.chain.at(self.head)


def _of_run(events: Iterable[RunsEvent], key: RunKey) -> list[Execution]:
    return [event for event in events if isinstance(event, Execution) and event.key == key]


Recorded = TypeVar("Recorded", bound=RunsEvent)


def record(history: History, event: Recorded) -> Recorded:
    """Append the event, with all that is derived from it and from the head. The history then ends with it."""
    chain, complete = history.chain, summed(event) if isinstance(event, TaskRun) else event
    run_first, faults = 0, None

    def build(head: RunsEvent | None) -> Any:
        nonlocal run_first, faults
        last = head.position if head else 0
        if head:
            history.know(head)
        carry, position = history.carry(last), last + 1
        changes: dict[str, Any] = {"position": position, "recorded_at": now(), "format_version": FORMAT_VERSION}
        if isinstance(complete, Execution):
            run_first = run_first or _claim_run_start(history, carry, complete.key, position)
            changes["run_first"] = min(run_first, position)
        if isinstance(complete, TaskRun) and carry.inputs and (complete.inputs_inherited or not complete.inputs):
            changes |= {"inputs": tuple(each.pin for each in carry.inputs), "inputs_inherited": True}
        placed = complete.model_copy(update=changes)
        carry, faults = advance(carry, history.faults(last), placed)
        return placed.model_copy(update={"carry": history.overflow.store(carry, faults, position, placed.recorded_at)})

    recorded: Recorded = chain.append(build)
    history.know(recorded, faults)
    # A chain that has lost its newest objects would look whole. After a start it would not: that is an open fault.
    if recorded.previous_hash and not (isinstance(recorded, TaskRun) and recorded.started and not recorded.recheck):
        chain.store.claim(layout.successor_path(chain.key, recorded.previous_hash), b"%d\n" % recorded.position)
    return recorded


def summed(task_run: TaskRun) -> TaskRun:
    """The task run with its score, its counts and the slot that a later attempt would take from it."""
    results = task_run.results
    points, possible = scoring.points(results)
    return task_run.model_copy(
        update={
            "slot": task_run.slot if task_run.recheck else slot_of(task_run, external=task_run.external),
            "points": points,
            "points_possible": possible,
            "score": points / possible if possible else None,
            "blocked": any(scoring.blocks(result, task_run.fail_on) for result in results),
            **scoring.tally(results),
        }
    )


def _claim_run_start(history: History, carry: Carry, key: RunKey, position: int) -> int:
    """Tell a new run from one that comes back after years, in one request and without reading the years."""
    run = layout.digest(*key)
    if run in carry.recent_runs:
        return carry.recent_runs[run]
    path = layout.run_start_path(history.chain.key, run)
    return position_in(history.chain.store.claim(path, b"%d\n" % position), path)
