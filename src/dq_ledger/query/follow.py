"""Bring a snapshot up to date: read what is new in each chain, and check that it follows what was read before."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any
from zlib import crc32

from duckdb import DuckDBPyConnection

from dq_ledger.ledger import codec, layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.decisions import DECISIONS
from dq_ledger.ledger.events import Event, Stream
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overdue import data_time
from dq_ledger.ledger.runs import RUNS, Carry, RunsEvent
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.waivers import WAIVERS
from dq_ledger.query.parts import PartWriter
from dq_ledger.query.snapshot import Cursor, Damage, LiveRuleset, Snapshot

_BATCH = 64
_MISSING = "is missing"


def follow(chain: Chain[Any], known: Cursor | None, writer: PartWriter, new_id: Callable[[], int]) -> Cursor | None:
    """The chain's cursor once its new events are with the writer; None if it has no objects.

    With nothing new this takes at most three listings and one read. Anything unexpected has the whole chain read
    again under a new id, so the views show what a machine with no cache would.
    """
    blocks = chain.blocks()
    first, last = _ends(chain, blocks)
    if not last:
        return None
    if known and known.first <= first <= known.last <= last and _unchanged(chain, known, first):
        if (first, last) == (known.first, known.last):
            return known
        reading = _Reading(chain, writer, known.model_copy(update={"first": first}))
        reading.read(blocks, last)
        cursor = reading.cursor()
        if not reading.damage and cursor.lost == known.lost:
            return cursor
    start = Cursor(id=new_id(), stream=chain.stream.name, key=chain.key, asset=chain.key, first=first, last=first - 1)
    reading = _Reading(chain, writer, start)
    reading.read(blocks, last)
    if known and (seen := _lost_tail(chain, known, first, last)):
        reading.lacks(last + 1, seen, "is missing, though it was read before", None)
    return reading.cursor()


def lost_tail(chain: Chain[Any], known: Cursor) -> int:
    """The last position that the cursor saw, if the chain now ends before it; else 0."""
    return _lost_tail(chain, known, *_ends(chain, chain.blocks()))


def _lost_tail(chain: Chain[Any], known: Cursor, first: int, last: int) -> int:
    # Nothing in a chain shows that its newest objects are gone. A chain that starts otherwise is another chain.
    seen = max([known.last, *(fault.last for fault in known.damage)])
    if not 0 < last < seen:
        return 0
    same = first > known.origin[0] or (first, _mark(chain.store.read([chain.path(first)])[0])) == known.origin
    return seen if same else 0


def _ends(chain: Chain[Any], blocks: list[int]) -> tuple[int, int]:
    """The chain's first and last position. Unlike Chain's methods, it lists a block once and parses few names."""
    listings: dict[int, list[str]] = {}

    def end(order: Callable[[list[Any]], Iterable[Any]]) -> int:
        for block in order(blocks):
            if block not in listings:
                listings[block] = sorted(chain.store.names(layout.block_folder(chain.folder, block)))
            for name in order(listings[block]):
                if found := layout.positions([name]):
                    return found[0]
        return 0

    return end(iter), end(reversed)


def _unchanged(chain: Chain[Any], known: Cursor, first: int) -> bool:
    marks = {position: mark for position, mark in known.marks.items() if position >= first}
    return list(map(_mark, chain.store.read([chain.path(position) for position in marks]))) == list(marks.values())


def _mark(data: bytes | None) -> str:
    return "" if data is None else f"{len(data):x}-{crc32(data):x}"


@dataclass
class _Reading:
    """One pass over a chain, from a cursor on."""

    chain: Chain[Any]
    writer: PartWriter
    start: Cursor
    damage: list[Damage] = field(default_factory=list)
    marks: dict[int, str] = field(default_factory=dict)
    # The newest sound event.
    head: Event | None = None

    def __post_init__(self) -> None:
        self.last, self.hash, self.origin = self.start.last, self.start.hash, self.start.origin

    def read(self, blocks: list[int], last: int) -> None:
        # An event waits until the next one has vouched for it.
        waiting, mark = None, self.start.marks.get(self.last, "")
        for position, data in self._objects(blocks, last):
            if position > self.last + 1:
                self.lacks(self.last + 1, position - 1, _MISSING, None)
                self.hash = None
            event = self._decode(position, data)
            if event is not None and self.hash is not None and event.previous_hash != self.hash:
                self.lacks(position - 1, position - 1, "is not the one that its successor followed", None)
                self.marks |= {position - 1: mark, position: _mark(data)}
            elif waiting is not None:
                self.writer.add(self.start.id, waiting)
            waiting, mark = event, _mark(data)
            self.last, self.hash = position, None if event is None else event.hash
            self.head = self.head if event is None else event
            self.origin = self.origin if self.origin[0] else (position, mark)
        if waiting is not None:
            self.writer.add(self.start.id, waiting)
        if last > self.last:
            self.lacks(self.last + 1, last, _MISSING, None)
            self.last, self.hash, mark = last, None, ""
        self.marks[last] = mark

    def lacks(self, first: int, last: int, problem: str, data: bytes | None) -> None:
        self.damage.append(Damage(first=first, last=last, path=self.chain.path(first), problem=problem))
        self.marks[first] = _mark(data)

    def cursor(self) -> Cursor:
        changes: dict[str, Any] = {"last": self.last, "hash": self.hash, "origin": self.origin}
        if self.head is not None:
            carry = self.head.carry if isinstance(self.head, RunsEvent) else Carry()
            live = [LiveRuleset(ruleset=name, **run.key._asdict()) for name, run in carry.rulesets.items()]
            changes |= {"asset": self.head.asset, "lost": self.head.lost, "rulesets": tuple(live)}
            changes["unclean"] = bool(carry.faults or carry.pages or carry.view) or self.head.format_version == 1
            if carry.arrival:
                changes |= {"data_as_of": data_time(carry.arrival), "overdue_at": carry.arrival.overdue_at}
        lost = changes.get("lost", self.start.lost)
        damage = tuple(
            fault
            for fault in (*self.start.damage, *self.damage)
            if fault.last >= self.start.first and not _accepted(fault, lost)
        )
        watched = {self.last, *(fault.first + step for fault in damage for step in (0, 1))}
        marks = {position: mark for position, mark in (self.start.marks | self.marks).items() if position in watched}
        return self.start.model_copy(update={**changes, "damage": damage, "marks": marks})

    def _objects(self, blocks: list[int], last: int) -> Iterator[tuple[int, bytes]]:
        """The objects after the cursor. Each is asked for, since a listing made beside a writer can skip one."""
        for block in blocks:
            lowest = max(block * layout.BLOCK_SIZE, self.start.last + 1)
            span = range(lowest, min((block + 1) * layout.BLOCK_SIZE, last + 1))
            for at in range(0, len(span), _BATCH):
                batch = span[at : at + _BATCH]
                objects = self.chain.store.read([self.chain.path(position) for position in batch])
                yield from ((position, data) for position, data in zip(batch, objects, strict=True) if data is not None)

    def _decode(self, position: int, data: bytes) -> Event | None:
        event: Event | codec.ObjectDamageError = self.chain.decode(data, position)
        if isinstance(event, codec.ObjectDamageError):
            self.lacks(position, position, event.what, data)
            return None
        return event


def _accepted(fault: Damage, lost: tuple[tuple[int, int], ...]) -> bool:
    position = fault.first
    for first, last in sorted(lost):
        if first <= position <= last:
            position = last + 1
    return position > fault.last


_STREAMS: tuple[Stream[Any], ...] = (RUNS, DECISIONS, WAIVERS)


def catch_up(
    ledger: Ledger, snapshot: Snapshot, folder: Path, *, quick: bool = False, host: DuckDBPyConnection | None = None
) -> Snapshot:
    """The snapshot of the ledger as it is now, with any new parts written to the folder.

    `quick` asks each chain for its next position alone. That finds every append, but no damage or expiry.
    """
    cursors = {(cursor.stream, cursor.key): cursor for cursor in snapshot.cursors}
    chains = [chain for stream in concurrently(ledger.store, ledger.chains, _STREAMS) for chain in stream]
    pairs = [(chain, cursors.get((chain.stream.name, chain.key))) for chain in chains]
    due = _grown(ledger, pairs) if quick else pairs
    new_id: Callable[[], int] = count(snapshot.next_id).__next__
    with PartWriter(folder, snapshot.parts, host) as writer:
        followed = concurrently(ledger.store, lambda pair: follow(*pair, writer, new_id), due)
        moved = {chain: cursor for (chain, _), cursor in zip(due, followed, strict=True)}
        current = tuple(filter(None, (moved.get(chain, known) for chain, known in pairs)))
        if current == snapshot.cursors:
            return snapshot
        events, live = snapshot.events + writer.events, Snapshot(current).positions
        if events > 2 * live:
            return Snapshot(current, writer.finish(keep_only=current), new_id(), live)
        return Snapshot(current, writer.finish(), new_id(), events)


def _grown(ledger: Ledger, pairs: list[tuple[Chain[Any], Cursor | None]]) -> list[tuple[Chain[Any], Cursor | None]]:
    found = iter(ledger.store.read([chain.path(known.last + 1) for chain, known in pairs if known]))
    return [(chain, known) for chain, known in pairs if not known or next(found) is not None or known.damage]
