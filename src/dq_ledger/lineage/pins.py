"""Record which version of each input a build read, and whether that was clean."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from dq_ledger.base.names import asset_name, suggestion
from dq_ledger.base.times import as_reads, now
from dq_ledger.errors import DQError, LedgerDamageError
from dq_ledger.ledger.ancestors import Edge, LineageTooLargeError, taint_of
from dq_ledger.ledger.faults import is_sliced
from dq_ledger.ledger.history import History
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.reads import EarlierPins, as_read, earlier_pins
from dq_ledger.ledger.runs import Lineage, Pin, RunKey, RunsEvent, Slice, TaskRun
from dq_ledger.ledger.store import concurrently

# Given an input's history and some runs that may have loaded it: the runs that have a check of it still to start.
Unfinished = Callable[[History, set[RunKey]], Iterable[RunKey]]

# Only a waiver that never ends keeps a fault from being recorded as taint.
_FOR_GOOD = datetime.max.replace(tzinfo=UTC)
# How many slices that were built beside a running check each build looks at again.
_PENDING_REVIEWED = 5


@dataclass(frozen=True)
class TriggeringEvent:
    """An asset event that started a DAG run."""

    asset: str
    at: datetime
    source: RunKey | None = None
    task_id: str | None = None
    partition: str | None = None
    # The task run that the event tells of, if a check emitted it.
    position: int | None = None
    uid: str | None = None


@dataclass(frozen=True)
class Build:
    """What is known of the build of some rows of an asset."""

    asset: str
    run: RunKey
    as_of: datetime
    inputs: Iterable[str]
    rows: Slice = field(default_factory=Slice)
    ruleset: str | None = None
    whole: bool = False
    # "all", "new" or a period; one for all inputs, or by input.
    reads: object = None
    triggers: tuple[TriggeringEvent, ...] = ()
    # When it may have begun to read. By default, now.
    began: datetime | None = None
    unfinished: Unfinished | None = None


def pin_inputs(ledger: Ledger, build: Build, reader: Reader | None = None) -> tuple[tuple[Pin, ...], tuple[str, ...]]:
    """A pin for each input, and the ids of the asset's tainted slices that have turned out to be clean.

    Builds that share a `reader` see the ledger as the first of them did.
    """
    inputs = sorted(set(build.inputs) - {build.asset})
    reads = reads_by_input(build.reads, inputs)
    if not inputs:
        return (), ()
    reader, moment = reader or Reader(ledger), now()
    own = reader.history(build.asset)
    carry, faults = own.carry(own.head), own.faults(own.head)
    default = "sliced" if is_sliced(build.rows, build.whole, build.ruleset, carry) else "all"
    earlier = earlier_pins(carry, faults, build.rows, build.run)

    def pinned(asset: str) -> Pin:
        return _pin(reader, build, (build.asset, asset), reads.get(asset, default), earlier, moment)

    pins = [
        pin if pin.state == "clean" else pin.model_copy(update={"state": _state(reader, build.asset, pin)})
        for pin in concurrently(ledger.store, pinned, inputs)
    ]
    pending = [(each.id, each.pin) for each in faults.values() if each.pin and each.pin.state == "pending"]
    cleared = (name for name, pin in pending[-_PENDING_REVIEWED:] if _state(reader, build.asset, pin) == "clean")
    return tuple(pins), tuple(cleared)


def reads_by_input(reads: object, inputs: Iterable[str]) -> dict[str, str]:
    """What a `reads` argument says of each input."""
    if not isinstance(reads, Mapping):
        return {} if reads is None else dict.fromkeys(inputs, as_reads(reads))
    by_input = {asset_name(asset): as_reads(value) for asset, value in reads.items()}
    for name in by_input.keys() - set(inputs):
        raise DQError(f"reads names {name!r}, which is no input{suggestion(name, inputs)}; add it to upstream")
    return by_input


def _pin(
    reader: Reader, build: Build, path: tuple[str, ...], reads: str, earlier: EarlierPins, moment: datetime
) -> Pin:
    history = reader.history(path[-1])
    triggers = [trigger for trigger in build.triggers if trigger.asset == history.asset]
    labels = {trigger.partition for trigger in triggers}
    partitions = () if None in labels else tuple(sorted(filter(None, labels)))
    pin = Pin(asset=history.asset, first=history.head, last=history.head, pinned_at=moment, partitions=partitions)
    try:
        newest, carry = history.event(history.head), history.carry(history.head)
        runs = {trigger.source for trigger in triggers if trigger.source}
        own = [event.position for event in history.latest_of_run(build.run) if _vouches(event)] if newest else []
        runs |= {build.run} if own else set()
        # The build came after the checks that triggered it, and after those of its own run.
        known = [*own, *(trigger.position or 0 for trigger in triggers)]
        first = max([*known, _newest_at(history, build.began) if build.began else history.head])
        inner = [each.pin for each in carry.inputs if carry.view and each.pin.asset not in path]
        below = earlier.inside(history.asset)
        unfinished = build.unfinished(history, {*runs, build.run}) if build.unfinished else ()
        fields = {
            "first": min(first, history.head),
            "inferred": not (own or triggers),
            "last_uid": newest and newest.uid,
            "reads": reads,
            "unfinished_runs": tuple(sorted((run.dag_id, run.run_id) for run in unfinished)),
            "inputs": tuple(
                _pin(reader, build, (*path, each.asset), reads if each.reads == "all" else each.reads, below, moment)
                for each in inner
            ),
        }
        pin = pin.model_copy(update=fields)
        return as_read(history, pin, rows=build.rows, as_of=build.as_of, earlier=earlier, runs=runs)
    except LedgerDamageError:
        # The input's damage must not stop this asset's check. A gate that walks the pin will meet it.
        return pin.model_copy(update={"state": "faulty", "inferred": True})


def _state(reader: Reader, asset: str, pin: Pin) -> Literal["clean", "pending", "faulty"]:
    """A pin's state, once lasting waivers and the results that have come since are counted."""
    try:
        causes = list(taint_of(reader, asset, [Edge(pin)], _FOR_GOOD))
    except (LedgerDamageError, LineageTooLargeError):
        return "faulty"
    waiting = (fault.kind == "running" if fault else ancestor.seen is not None for ancestor, fault in causes)
    return "clean" if not causes else "pending" if all(waiting) else "faulty"


def _newest_at(history: History, moment: datetime) -> int:
    return next((each.position for each in history.backwards(history.head, batch=1) if each.recorded_at <= moment), 0)


def _vouches(event: RunsEvent) -> bool:
    return isinstance(event, Lineage) or (isinstance(event, TaskRun) and not (event.staged or event.recheck))
