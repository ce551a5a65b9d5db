"""Which of an asset's faults lie in the data that a gate's consumer, or a build, reads."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from dq_ledger.base.times import parse_duration
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger.carry import advance
from dq_ledger.ledger.faults import Faults
from dq_ledger.ledger.layout import digest
from dq_ledger.ledger.runs import Carry, CheckEvent, CheckStart, Fault, Pin, RunKey, Slice, TaskRun

if TYPE_CHECKING:
    from dq_ledger.ledger.history import History

# A pin names at most this many slices. Past that, it is taken to have read all.
_SLICES_PINNED = 100
# How many objects after a pin the result of a check that was under way is looked for.
RESULT_SEARCHED = 2_000


def is_on_whole_table(fault: Fault, carry: Carry) -> bool:
    """Whether any reader of the asset may meet the fault."""
    rows = fault.slice
    if rows.partition or rows.where or rows.as_of or _is_of_one_rendering(fault):
        return False
    # A file is the whole asset only while it is the one that is still checked.
    return bool(rows.table) or rows.source in (None, *(run.source for run in carry.rulesets.values()))


def _is_of_one_rendering(fault: Fault) -> bool:
    """Whether a rule's own SQL picked the rows, by a template or the clock."""
    return fault.is_verdict and any(key.rendering for key in fault.rules.values())


def selection(
    history: "History", at: int, reads: str, moment: datetime, runs: Collection[RunKey]
) -> Callable[[Fault], bool]:
    """Whether a fault is in what is read. `runs` are those that triggered the reader."""
    carry = history.carry(at)
    if reads == "all":
        return lambda fault: True
    if reads not in ("new", "sliced"):
        start = moment - parse_duration(reads)
        return lambda fault: fault.as_of >= start or is_on_whole_table(fault, carry)
    newest = {} if runs or reads == "sliced" else carry.rulesets
    runs = {*runs, *(run.key for run in newest.values())}
    slices: set[str] | None = None

    def is_new(fault: Fault) -> bool:
        nonlocal slices
        if fault.key in runs or is_on_whole_table(fault, carry):
            return True
        # A run that has no score yet, or never had one, can be newer than the newest.
        if fault.ruleset in newest and fault.as_of >= newest[fault.ruleset or ""].as_of and not fault.is_verdict:
            return fault.kind != "tainted" or fault.position > newest[fault.ruleset or ""].last
        if slices is None:
            events = (event for run in runs for event in history.latest_of_run(run, at))
            slices = {event.slice.key for event in events if isinstance(event, CheckEvent)}
        return fault.slice.key in slices and not _is_of_one_rendering(fault)

    return is_new


def in_partitions(fault: Fault, partitions: Collection[str]) -> bool:
    """Whether a fault counts for a reader of those partitions, or of all if none is named."""
    return not partitions or fault.slice.partition is None or fault.slice.partition in partitions


@dataclass(frozen=True)
class EarlierPins:
    """How an asset's earlier builds read their inputs."""

    # The latest build's, and those that tainted the slice which is now rebuilt.
    latest: dict[str, Pin]
    tainting: list[Pin]

    def inside(self, view: str) -> "EarlierPins":
        """The same for the inputs of an input that is a view."""
        latest = self.latest[view].inputs if view in self.latest else ()
        tainting = [pin for outer in self.tainting if outer.asset == view for pin in outer.inputs]
        return EarlierPins({pin.asset: pin for pin in latest}, tainting)


def earlier_pins(carry: Carry, faults: Faults, rows: Slice, run: RunKey) -> EarlierPins:
    """What a build of these rows needs to know of the builds before it."""

    def is_rebuilt(its: Slice) -> bool:
        return (its.partition, its.where) == (rows.partition, rows.where) and (
            its.same_data(rows) or not rows.has_address
        )

    tainting = [fault.pin for fault in faults.values() if fault.pin and is_rebuilt(fault.slice)]
    latest = (_before(each.pin) if each.key == run else each.pin for each in carry.inputs)
    return EarlierPins({pin.asset: pin for pin in latest}, tainting)


def _before(pin: Pin) -> Pin:
    """In place of a pin of the build's own run, such as another slice's: where the build before that run ended."""
    return pin.model_copy(update={"last": pin.since, "inputs": tuple(map(_before, pin.inputs))})


def as_read(
    history: "History",
    pin: Pin,
    *,
    rows: Slice,
    as_of: datetime,
    earlier: EarlierPins,
    runs: Collection[RunKey] = (),
) -> Pin:
    """The pin with the slices that a build of these `rows` read, and whether they were clean."""
    counts = selection(history, pin.last, pin.reads, pin.pinned_at, runs)
    faults = [fault for fault in _during(history, pin).values() if in_partitions(fault, pin.partitions)]
    previous = earlier.latest.get(pin.asset)
    # A chain that expired whole gives its positions out again.
    since = previous.last if previous and previous.last <= pin.last else 0
    if pin.reads == "sliced":
        before = [each.slices for each in earlier.tainting if each.asset == pin.asset]
        again = {key for slices in before for key in slices or ()}

        def is_read(fault: Fault) -> bool:
            its = fault.slice
            alike = (rows.partition and its.partition == rows.partition) or (rows.where and its.where == rows.where)
            return bool(alike or fault.position > since or fault.as_of == as_of or None in before or its.key in again)

        faults = [fault for fault in faults if is_read(fault) or counts(fault)]
    else:
        faults = list(filter(counts, faults))
    keys = sorted({fault.slice.key for fault in faults})
    states = {"pending" if fault.kind == "running" else "faulty" for fault in faults} | {p.state for p in pin.inputs}
    state = "faulty" if "faulty" in states else "pending" if "pending" in states or pin.unfinished_runs else "clean"
    narrow = pin.reads != "all" and len(keys) <= _SLICES_PINNED
    seen = sorted(f"{fault.id} {fault.position}" for fault in faults)
    saw = digest(*seen, repr(pin.unfinished_runs), *(each.saw for each in pin.inputs)) if state != "clean" else None
    return pin.model_copy(
        update={"slices": tuple(keys) if narrow else None, "state": state, "since": since, "saw": saw}
    )


@dataclass(frozen=True)
class InputAsRead:
    """An input as a build read it, with the results of the checks that were still running at that time."""

    faults: list[Fault]
    # The position of the latest result that counts.
    position: int
    # The runs that had a check still to come, and have recorded none.
    awaited: list[RunKey]


def input_as_read(history: "History", pin: Pin) -> InputAsRead | None:
    """The faults in what was read; None if the objects that could tell have expired or are lost."""
    try:
        event = history.event(pin.last) if pin.last else None
    except LedgerDamageError:
        if pin.last <= history.head:
            raise
        return None
    if pin.last and (event is None or pin.last_uid not in (None, event.uid)):
        return None
    during = _during(history, pin).values()
    read = (fault for fault in during if pin.slices is None or fault.slice.key in pin.slices)
    faults: Faults = {fault.id: fault for fault in read}
    late: dict[int, CheckEvent] = {
        event.position: event for fault in faults.values() for event in _result_of(history, fault, pin.last)
    }
    awaited = []
    for run in map(RunKey._make, pin.unfinished_runs):
        events = [each for each in _first_attempts(history.first_of_run(run)) if each.position > pin.last]
        late |= {event.position: event for event in events}
        awaited += [] if events else [run]
    carry = history.carry(pin.last)
    for _, result in sorted(late.items()):
        carry, faults = advance(carry, faults, result.model_copy(update={"inputs": ()}))
    position = max([pin.last, *(at for at, each in late.items() if isinstance(each, TaskRun))])
    return InputAsRead([fault for fault in faults.values() if in_partitions(fault, pin.partitions)], position, awaited)


def _during(history: "History", pin: Pin) -> dict[str, Fault]:
    """The faults that were open at some time while the input was read."""
    faults = dict(history.faults(pin.last))
    position = history.carry(pin.last).mended
    while position > pin.first and (event := history.event(position)):
        # A check that began before the build did found the data as the build read it.
        if not (isinstance(event, TaskRun) and not event.recheck and (event.started or position) <= pin.first):
            before, after = history.faults(position - 1), history.faults(position)
            closed = {name: each for name, each in before.items() if name not in after and each.kind != "running"}
            faults = closed | faults
        position = history.carry(position - 1).mended
    return faults


def _result_of(history: "History", fault: Fault, after: int) -> list[TaskRun]:
    """The results of a check that was under way. A later attempt will not do: the data may have been repaired."""
    if fault.kind != "running" or fault.deadline is None:
        return []
    start, results = fault.position, []
    for event in history.forwards(after + 1, after + RESULT_SEARCHED):
        if isinstance(event, CheckEvent) and event.started == start and event.instance == fault.instance:
            if not isinstance(event, TaskRun):
                start = event.position
            elif not event.recheck:
                results.append(event.model_copy(update={"started": fault.position}))
                if not event.more:
                    return results
        if event.recorded_at > fault.deadline:
            break
    return []


def _first_attempts(events: Iterable[object]) -> list[CheckEvent]:
    """The start and the results of each check's first attempt."""
    tries: dict[object, int | None] = {}
    done: set[object] = set()
    firsts: list[CheckEvent] = []
    for event in events:
        if isinstance(event, CheckStart) or (isinstance(event, TaskRun) and not (event.staged or event.recheck)):
            check = (event.instance, event.ruleset, event.partition)
            if tries.setdefault(check, event.try_number) == event.try_number and check not in done:
                firsts.append(event)
                done |= {check} if isinstance(event, TaskRun) else set()
    return firsts
