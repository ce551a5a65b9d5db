"""Walk from an asset to what it was built from, and see each input as that build saw it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from dq_ledger.errors import DQError
from dq_ledger.ledger.reader import Reader
from dq_ledger.ledger.reads import EarlierPins, InputAsRead, as_read, input_as_read
from dq_ledger.ledger.runs import Carry, Fault, OfRun, Pin, Slice
from dq_ledger.ledger.store import concurrently

# gates/policy.py holds a policy's `depth` to the same.
MAX_DEPTH, MAX_ANCESTORS = 120, 20_000


class LineageTooLargeError(DQError):
    """The lineage is deeper or wider than a walk goes."""


@dataclass(frozen=True)
class Edge:
    """An input, and the run that built from it."""

    pin: Pin
    built_by: OfRun | None = None


@dataclass(eq=False)
class Ancestor:
    """One input, as one or more builds read it."""

    pin: Pin
    built_by: OfRun | None
    # The shortest way from the asset to this one, and the step before this on it.
    path: tuple[str, ...]
    parent: "Ancestor | None"
    # None if the objects that could tell are gone.
    seen: InputAsRead | None = None
    # The faults in what was read that no waiver covers, its taint among them.
    faults: list[Fault] = field(default_factory=list)
    inputs: list[Edge] = field(default_factory=list)
    # The ancestors that `inputs` name, if the walk went on from here.
    built_from: "list[Ancestor]" = field(default_factory=list)


def edges_of(carry: Carry, faults: Iterable[Fault], partitions: Collection[str] = ()) -> list[Edge]:
    """The inputs of the tainted slices among these faults, and of the latest builds that were clean."""
    tainting = [Edge(fault.pin, fault) for fault in faults if fault.pin]
    latest = (each for each in carry.inputs if not partitions or each.partition in (None, *partitions))
    return [*tainting, *(Edge(each.pin, each) for each in latest if each.pin.state == "clean")]


def edges_now(reader: Reader, asset: str, carry: Carry, moment: datetime, above: tuple[str, ...] = ()) -> list[Edge]:
    """A view's inputs as they are now."""
    edges, path = [], (*above, asset)
    for each in (each for each in carry.inputs if each.pin.asset not in path):
        history = reader.history(each.pin.asset)
        its = history.carry(history.head)
        inner = edges_now(reader, history.asset, its, moment, path) if its.view else ()
        place = {"first": history.head, "last": history.head, "pinned_at": moment, "reads": each.pin.reads}
        pin = Pin(asset=history.asset, inputs=tuple(edge.pin for edge in inner), **place)
        edges.append(Edge(as_read(history, pin, rows=Slice(), as_of=moment, earlier=EarlierPins({}, []))))
    return edges


def walk(
    reader: Reader,
    asset: str,
    edges: Iterable[Edge],
    moment: datetime,
    *,
    depth: int | None = None,
    visit: Callable[[Ancestor], object] = lambda ancestor: None,
    only_tainting: bool = False,
    timed: bool = False,
) -> list[Ancestor]:
    """The ancestors, nearest first, under the waivers in force at `moment`. Each is given to `visit` once it is seen.

    `only_tainting` leaves out the inputs that were clean. `timed` keeps apart equal pins that were made at other times.
    """
    found: dict[object, Ancestor] = {}

    def reach(onward: Iterable[Edge], parent: Ancestor | None) -> list[Ancestor]:
        path, reached = parent.path if parent else (asset,), {}
        for edge in (edge for edge in onward if edge.pin.state != "clean" or not only_tainting):
            pin = edge.pin
            same = (
                pin if timed or pin.inputs else (*(value for name, value in pin if name not in ("pinned_at", "since")),)
            )
            reached[same] = found.setdefault(same, Ancestor(pin, edge.built_by, (*path, pin.asset), parent))
        return list(reached.values())

    def see(same_asset: list[Ancestor]) -> None:
        for ancestor in same_asset:
            _see(reader, ancestor, moment)
            visit(ancestor)

    reach(edges, None)
    done = 0
    for level in range(1, MAX_DEPTH + 2):
        fresh = sorted(list(found.values())[done:], key=lambda each: each.pin.asset)
        if not fresh:
            break
        if level > MAX_DEPTH or len(found) > MAX_ANCESTORS:
            size = f"is over {MAX_DEPTH} deep" if level > MAX_DEPTH else f"has over {MAX_ANCESTORS:,} ancestors"
            raise LineageTooLargeError(
                f"the lineage {size}, which is more than a gate walks; give the policy a `depth`"
            )
        # One thread for each asset, since an asset's pins share what is read.
        concurrently(reader.ledger.store, see, [list(same) for _, same in groupby(fresh, lambda each: each.pin.asset)])
        done = len(found)
        for ancestor in fresh if level != depth else ():
            ancestor.built_from = reach(ancestor.inputs, ancestor)
    return list(found.values())


def taint_of(
    reader: Reader, asset: str, edges: Iterable[Edge], moment: datetime
) -> Iterator[tuple[Ancestor, Fault | None]]:
    """The faults behind these inputs, each with its ancestor. None stands for what cannot be told."""
    for ancestor in walk(reader, asset, edges, moment, only_tainting=True):
        yield from ((ancestor, fault) for fault in ancestor.faults if fault.kind != "tainted")
        if ancestor.seen is None or ancestor.seen.awaited:
            yield ancestor, None


def _see(reader: Reader, ancestor: Ancestor, moment: datetime) -> None:
    pin, history = ancestor.pin, reader.history(ancestor.pin.asset)
    if (seen := input_as_read(history, pin)) is None:
        return
    ancestor.seen, ancestor.faults = seen, reader.unwaived(pin.asset, seen.faults, moment)
    if pin.inputs:
        ancestor.inputs = [Edge(each) for each in pin.inputs]
    else:
        edges = edges_of(history.carry(pin.last), ancestor.faults, pin.partitions)
        # In a cycle, the latest builds would lead back for ever. Taint is followed, since it has a beginning.
        in_cycle = pin.asset in ancestor.path[:-1]
        ancestor.inputs = [edge for edge in edges if edge.pin.state != "clean" or not in_cycle]
