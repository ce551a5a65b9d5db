"""Prove that a ledger's chains are as they were written, or name what is not."""

import gc
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from dq_ledger.base.names import asset_name
from dq_ledger.errors import LedgerDamageError
from dq_ledger.ledger import layout
from dq_ledger.ledger.baselines import BASELINES
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.codec import ObjectDamageError
from dq_ledger.ledger.decisions import DECISIONS
from dq_ledger.ledger.events import Event, Stream
from dq_ledger.ledger.history import run_start
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.overflow import Overflow
from dq_ledger.ledger.profiles import PROFILES
from dq_ledger.ledger.reader import lost_run, lost_successor
from dq_ledger.ledger.runs import RUNS, Execution, RunKey, RunsEvent
from dq_ledger.ledger.store import LocalStore, concurrently
from dq_ledger.ledger.waivers import WAIVERS

# For each stream and asset key, the hash that was seen at each position.
Heads = Mapping[tuple[str, str], Mapping[int, str]]

_STREAMS: dict[str, Stream[Any]] = {stream.name: stream for stream in (RUNS, DECISIONS, WAIVERS, BASELINES, PROFILES)}
_HEAD = re.compile(r"\b([a-z_]+)/([a-z0-9-]+)@([1-9][0-9]{0,9}):([0-9a-f]{64})\b")
_BATCH = 128
# Starting further processes pays only for a ledger that takes longer than this.
_SECONDS_ALONE = 0.3
_MISSING = "is missing"


@dataclass(frozen=True)
class Problem:
    """What is wrong with the object at `path`, and with each up to the position `last`. A run start has no position."""

    path: str
    what: str
    first: int = 0
    last: int = 0

    def __str__(self) -> str:
        others = f", as is each object up to position {self.last}" if self.last > self.first else ""
        return f"{self.path} {self.what}{others}"


@dataclass
class Audit:
    """What reading all of one chain showed."""

    chain: Chain[Any]
    # The oldest position that is listed, and the newest that is known to have been written.
    first: int = 0
    last: int = 0
    # The newest event that is whole. Compare it with None: a closed gate's decision is falsy.
    newest: Event | None = None
    oldest_at: datetime | None = None
    problems: list[Problem] = field(default_factory=list)
    # For each run start that is missing, the position that it should hold.
    missing_starts: dict[str, int] = field(default_factory=dict)
    missing_pages: list[str] = field(default_factory=list)

    @property
    def asset(self) -> str:
        return self.chain.key if self.newest is None else self.newest.asset

    @property
    def expired(self) -> int:
        """How many of the oldest objects are gone with no older one left, as a lifecycle rule leaves a chain."""
        accepted = sum(min(last, self.first - 1) - first + 1 for first, last in self.lost if first < self.first)
        return max(self.first - 1 - accepted, 0)

    @property
    def lost(self) -> tuple[tuple[int, int], ...]:
        """The spans whose loss was accepted."""
        return () if self.newest is None else self.newest.lost

    @property
    def head(self) -> str | None:
        """The newest object's place and hash, as `kept_heads` reads them."""
        if self.newest is None:
            return None
        return f"{self.chain.stream.name}/{self.chain.key}@{self.newest.position}:{self.newest.hash}"

    def add(self, first: int, last: int, what: str) -> None:
        previous = self.problems[-1] if self.problems else None
        if previous and previous.what == what == _MISSING and previous.last + 1 == first:
            self.problems[-1] = replace(previous, last=last)
        else:
            self.problems.append(Problem(self.chain.path(first), what, first, last))


def kept_heads(text: str) -> Heads:
    """The heads in what `dq verify` once printed, as a table or as JSON."""
    heads: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for stream, key, position, seal in _HEAD.findall(text):
        heads[stream, key][int(position)] = seal
    return dict(heads)


def verify(ledger: Ledger, asset: object = None, against: Heads | None = None, processes: int = 1) -> list[Audit]:
    """Read every object of every stream, of one asset or of all. It is safe beside writers.

    A ledger in a folder waits for no network, so its chains may be shared among `processes`.
    """
    store, kept = ledger.store, against or {}
    only = None if asset is None else layout.asset_key(asset_name(asset))
    # Any folder may be a stream that a later release added, whose objects are sealed and linked like the rest.
    streams = [name for name in store.names("") if re.fullmatch("[a-z_]+", name) and name not in layout.NOT_STREAMS]
    places = {(name, key) for name in streams for key in ([only] if only else layout.asset_keys(store.names(name)))}
    places |= {(name, key) for name, key in kept if only in (None, key)}
    chains = [Chain(store, _STREAMS.get(name, Stream(name, Event)), key) for name, key in places]
    work = [(chain, kept.get((chain.stream.name, chain.key), {})) for chain in chains]
    if processes > 1 and isinstance(store, LocalStore):
        audits = _in_processes(work, processes)
    else:
        audits = concurrently(store, lambda each: _audit(*each), work)
    decided = {audit.chain.key: audit.newest for audit in audits if audit.chain.stream is DECISIONS}
    for audit in (audit for audit in audits if audit.chain.stream is RUNS and audit.newest is not None):
        with suppress(LedgerDamageError):  # A damaged head is reported as that.
            if lost := lost_run(ledger, decided.get(audit.chain.key), audit.last):
                audit.add(audit.last + 1, lost, _MISSING)
                audit.last = lost
    return sorted((audit for audit in audits if audit.last), key=lambda audit: (audit.asset, audit.chain.stream.name))


def _in_processes(work: list[tuple[Chain[Any], Mapping[int, str]]], processes: int) -> list[Audit]:
    audits, deadline = list[Audit](), time.monotonic() + _SECONDS_ALONE
    while work and (time.monotonic() < deadline or len(work) < 2 * len(audits)):
        audits.append(_audit(*work.pop()))
    if not work:
        return audits
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(processes, get_context("spawn"), gc.set_threshold, gc.get_threshold()) as pool:
        theirs = pool.map(_audit, *zip(*work, strict=True), chunksize=1 + len(work) // (50 * processes))
        return audits + [replace(audit, chain=chain) for audit, (chain, _) in zip(theirs, work, strict=True)]


def _audit(chain: Chain[Any], kept: Mapping[int, str]) -> Audit:
    listed = sorted(
        {position for block in concurrently(chain.store, chain.positions, chain.blocks()) for position in block}
    )
    audit = Audit(chain, first=min(listed, default=0), last=max([*listed, *kept], default=0))
    starts: dict[RunKey, int] = {}
    reached = max(audit.first - 1, 0)
    for position, event in _read(chain, listed):
        if position > reached + 1:
            audit.add(reached + 1, position - 1, _MISSING)
        reached = position
        if isinstance(event, ObjectDamageError):
            audit.add(position, position, event.what)
            continue
        before, audit.newest = audit.newest, event
        audit.oldest_at = audit.oldest_at or event.recorded_at
        if before is not None and before.position == position - 1 and event.previous_hash != before.hash:
            audit.add(before.position, before.position, "was replaced: it is not the one that its successor followed")
        if kept.get(position, event.hash) != event.hash:
            audit.add(position, position, "was replaced: it is not the head that was kept")
        if isinstance(event, Execution) and event.run_first > (start := starts.setdefault(event.key, position)):
            audit.add(position, position, f"says that its run starts at {event.run_first}, but it starts at {start}")
    if isinstance(audit.newest, RunsEvent):
        audit.last = max(audit.last, _last_started(audit, starts))
    if audit.last > reached:
        audit.add(reached + 1, audit.last, _MISSING)
    audit.problems = [part for problem in audit.problems for part in _unaccepted(audit, problem)]
    _check_starts(audit, starts)
    if isinstance(audit.newest, RunsEvent):
        audit.missing_pages = Overflow(chain).missing(audit.newest.carry)
        audit.problems += [Problem(path, "is missing or damaged: it holds open faults") for path in audit.missing_pages]
    return audit


def _read(chain: Chain[Any], listed: list[int]) -> Iterator[tuple[int, Event | ObjectDamageError]]:
    """Short gaps are read too: a folder that is listed while it grows can show an object without the one before."""
    positions = listed[:1]
    for position in listed[1:]:
        positions += range(positions[-1] + 1, position + 1) if position - positions[-1] <= _BATCH else [position]
    for start in range(0, len(positions), _BATCH):
        batch = positions[start : start + _BATCH]
        yield from zip(batch, chain.read(batch), strict=True)


def _unaccepted(audit: Audit, problem: Problem) -> Iterator[Problem]:
    first = problem.first
    for start, end in (*sorted(audit.lost), (problem.last + 1, problem.last + 1)):
        if first <= (last := min(start - 1, problem.last)):
            yield Problem(audit.chain.path(first), problem.what, first, last)
        first = max(first, min(end, problem.last) + 1)


def _last_started(audit: Audit, starts: dict[RunKey, int]) -> int:
    """The last position that `run_starts/` shows to have been written, if the chain ends before it; else 0."""
    chain, newest = audit.chain, audit.newest
    assert isinstance(newest, RunsEvent)
    folder = layout.chain_folder(layout.RUN_STARTS, chain.key)
    known = {layout.digest(*key) for key in starts}
    others = [f"{folder}/{name}" for name in chain.store.names(folder) if len(name) == 20 and name not in known]
    claimed = [int(data) for data in chain.store.read(others) if data and data.strip().isdigit()]
    # A run claims its start before it writes, so only the position before that one is sure to have been there.
    last = max([newest.position + lost_successor(chain, newest), *(position - 1 for position in claimed)])
    # Runs that began since the chain was listed are no loss, nor are the starts of a chain that expired whole.
    return last if last > chain.last_position() and not _began_anew(chain, newest, claimed) else 0


def _began_anew(chain: Chain[Any], newest: RunsEvent, unknown_starts: list[int]) -> bool:
    return (
        chain.first_position() == 1
        and any(position < newest.position for position in unknown_starts)
        and not (lost_successor(chain, newest))
    )


def _check_starts(audit: Audit, starts: dict[RunKey, int]) -> None:
    def held(key: RunKey) -> int | None:
        try:
            return run_start(audit.chain, key)
        except LedgerDamageError:
            return -1

    for (key, first), start in zip(starts.items(), concurrently(audit.chain.store, held, starts), strict=True):
        path = layout.run_start_path(audit.chain.key, layout.digest(*key))
        # A rule that expires the whole ledger removes a run's start just before its first object.
        if start is None and not audit.expired:
            audit.missing_starts[path] = first
            audit.problems.append(Problem(path, f"{_MISSING}: it marks the start of run {key.run_id}"))
        elif start is not None and not 0 < start <= first:
            what = f"does not hold the start of run {key.run_id}, {first}; delete it, so that it can be written again"
            audit.problems.append(Problem(path, what))
