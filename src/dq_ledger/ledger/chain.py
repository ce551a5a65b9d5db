"""One asset's objects in one stream: numbered densely from 1, each holding the hash of the one before."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar
from uuid import uuid4

from dq_ledger.base.times import now
from dq_ledger.errors import LedgerDamageError, LedgerError
from dq_ledger.ledger import codec, layout
from dq_ledger.ledger.events import E, Event, Stream
from dq_ledger.ledger.store import Store, pause

Appended = TypeVar("Appended", bound=Event)

# A lost race is always another writer's progress, so this is only met under thousands of writers at once.
_MAX_RACES = 200


class Chain(Generic[E]):
    """Finds the head by listing, in two requests at any length, and appends by claiming the position after it."""

    def __init__(self, store: Store, stream: Stream[E], key: str) -> None:
        self.store, self.stream, self.key = store, stream, key
        self.folder = layout.chain_folder(stream.name, key)

    def path(self, position: int) -> str:
        return layout.object_path(self.folder, position)

    def blocks(self) -> list[int]:
        return layout.blocks(self.store.names(self.folder))

    def positions(self, block: int) -> list[int]:
        return layout.positions(self.store.names(layout.block_folder(self.folder, block)))

    def last_position(self) -> int:
        """The newest position, or 0."""
        return self._first_filled(reversed(self.blocks()))[-1]

    def first_position(self) -> int:
        """The oldest position that has not expired, or 0."""
        return self._first_filled(self.blocks())[0]

    def head(self) -> E | None:
        """The newest event."""
        position = self.last_position()
        return self.at(position) if position else None

    def at(self, position: int) -> E:
        """The event at a position that must exist."""
        [event] = self.read([position])
        if isinstance(event, LedgerDamageError):
            raise event
        return event

    def read(self, positions: Sequence[int]) -> list[E | codec.ObjectDamageError]:
        """Each position's event or, where it is missing or damaged, the error that says so. Read concurrently."""
        objects = self.store.read([self.path(position) for position in positions])
        return [self.decode(data, position) for data, position in zip(objects, positions, strict=True)]

    def append(self, build: Callable[[E | None], Appended]) -> Appended:
        """Append the event that `build` makes from the head. It is called again after each lost race."""
        # A plain loop, not tenacity: a lost race is no error, and each pause depends on how long the try took.
        proven = False
        for race in range(_MAX_RACES):
            started = time.monotonic()
            head = self.head()
            if not proven and (head is None or head.store != layout.digest(self.store.identity)):
                prove_create_if_absent(self.store)
                proven = True
            event = build(head)
            after = (head.position, head.hash, head.lost + event.lost) if head is not None else (0, None, event.lost)
            appended = self.claim(event, *after)
            if appended is not None:
                return appended
            pause(_longest_pause(race, time.monotonic() - started))
        raise LedgerError(
            f"nothing was recorded in {self.store.location}/{self.folder}: others came first {_MAX_RACES} times; "
            "retry the task, or let fewer tasks check this asset at once"
        )

    def claim(
        self, event: Appended, after: int, previous_hash: str | None, lost: tuple[tuple[int, int], ...]
    ) -> Appended | None:
        """Write the event at the position that follows `after`; None if another writer has it."""
        link = {"position": after + 1, "previous_hash": previous_hash, "lost": lost, "recorded_at": now()}
        linked = event.model_copy(update={**link, "store": layout.digest(self.store.identity)})
        data, seal = codec.encode(linked)
        if self.store.claim(self.path(linked.position), data) != data:
            return None
        return linked.model_copy(update={"hash": seal})

    def decode(self, data: bytes | None, position: int) -> E | codec.ObjectDamageError:
        """The event in the object that was read at a position, or the error that says what is wrong with it."""
        path = self.path(position)
        if data is None:
            return codec.damage(path, "is missing")
        try:
            event = codec.decode(data, self.stream, path, position)
        except codec.ObjectDamageError as error:
            return error
        if layout.asset_key(event.asset) != self.key:
            return codec.damage(path, f"belongs to another asset, {event.asset!r}")
        return event

    def _first_filled(self, blocks: Iterable[int]) -> list[int]:
        # A block that was emptied, or made by a writer that died, may still be listed.
        return next(filter(None, map(self.positions, blocks)), [0])


def _longest_pause(race: int, try_seconds: float) -> float:
    """Grows fourfold with each lost race, to 5 seconds; to 15 where tries are so slow that 5 would not thin a crowd."""
    ceiling = min(max(8 * try_seconds, 5.0), 15.0)
    return min(max(try_seconds, 0.002) * 4.0 ** (race + 1), ceiling)


def prove_create_if_absent(store: Store) -> None:
    """Refuse a store that accepts the condition on a write and ignores it, as some S3 look-alikes do."""
    for _ in range(2):
        offer = uuid4().hex.encode()
        if store.claim(layout.PROBE, offer) != offer:
            return
    raise LedgerError(
        f"{store.location} cannot hold a ledger: it overwrote an object that it was told to create only if absent, "
        "so racing writers would erase each other's results. Use a store that honours conditional writes"
    )
