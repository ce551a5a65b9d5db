"""Snapshots published in the ledger, from which a new machine starts. They are derived, and can be deleted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from dq_ledger.base.text import counted
from dq_ledger.errors import LedgerError
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.store import concurrently
from dq_ledger.query.follow import catch_up
from dq_ledger.query.snapshot import LAYOUT, Part, Snapshot, decode

_MANIFESTS, _PARTS = f"segments/{LAYOUT}/manifests", f"segments/{LAYOUT}/parts"
_MANIFEST = re.compile(r"([0-9]{10})\.manifest")
# How many manifests a reader tries, newest first, before it reads the objects themselves.
_TRIES = 3


@dataclass(frozen=True)
class Compaction:
    """What one compaction did."""

    assets: int
    # The events that the segments now cover.
    events: int
    segments_written: int
    bytes_written: int
    damage: list[str]

    def __str__(self) -> str:
        covered = f"{counted(self.events, 'event')} of {counted(self.assets, 'asset')}"
        if not self.bytes_written:
            return f"Nothing is new: the segments cover {covered}."
        written = f"{counted(self.segments_written, 'segment')} ({self.bytes_written:,} bytes)"
        return f"Wrote {written}. The segments now cover {covered}."


def compact(ledger: Ledger) -> Compaction:
    """Add segments for all that was recorded since the last compaction. Nothing is deleted or changed.

    It starts from the published segments, not from this machine's cache, so every machine adds only what is new.
    """
    with _scratch_folder() as folder:
        number, published = restore(ledger, folder)
        snapshot = catch_up(ledger, published, folder)
        new = [part for part in snapshot.parts if part not in published.parts]

        def publish(part: Part) -> int:
            return len(ledger.store.claim(f"{_PARTS}/{part.name}", (folder / part.name).read_bytes()))

        written = sum(concurrently(ledger.store, publish, new))
        if snapshot is not published:
            # Last, so that no reader finds a manifest without its parts.
            manifest = snapshot.encode()
            number += 1
            while ledger.store.claim(_manifest_path(number), manifest) != manifest:
                number += 1
            written += len(manifest)
    assets = len({cursor.key for cursor in snapshot.cursors})
    return Compaction(assets, snapshot.positions, len(new), written, snapshot.damage)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    try:
        with TemporaryDirectory(prefix="dq-compact-") as scratch:
            yield Path(scratch)
    except (OSError, duckdb.IOException) as error:
        raise LedgerError(
            f"the segments cannot be built in the temporary folder ({error}); point TMPDIR at one that has room. "
            "The ledger is unharmed"
        ) from None


def restore(ledger: Ledger, folder: Path) -> tuple[int, Snapshot]:
    """The greatest manifest number, and the newest whole snapshot, whose parts are then in the folder.

    Catching up from it checks each of its chains against the ledger, as for any snapshot.
    """
    numbers = _numbers(ledger)

    def fetch(part: Part) -> bool:
        [data] = ledger.store.read([f"{_PARTS}/{part.name}"])
        if data is None or sha256(data).hexdigest() != part.sha256:
            return False
        # Replaced, not rewritten: an open connection may be reading a file of this name.
        draft = folder / f"{part.name}.tmp"
        draft.touch(0o600)
        draft.write_bytes(data)
        draft.replace(folder / part.name)
        return True

    for number in numbers[:_TRIES]:
        snapshot = _published(ledger, number)
        if snapshot and all(concurrently(ledger.store, fetch, snapshot.parts)):
            return numbers[0], snapshot
    return max(numbers, default=0), Snapshot()


def newest(ledger: Ledger) -> Snapshot | None:
    """The newest published snapshot, without its parts."""
    return next((_published(ledger, number) for number in _numbers(ledger)), None)


def _numbers(ledger: Ledger) -> list[int]:
    matches = filter(None, map(_MANIFEST.fullmatch, ledger.store.names(_MANIFESTS)))
    return sorted((int(match[1]) for match in matches), reverse=True)


def _published(ledger: Ledger, number: int) -> Snapshot | None:
    return decode(ledger.store.read([_manifest_path(number)])[0] or b"")


def _manifest_path(number: int) -> str:
    return f"{_MANIFESTS}/{number:010d}.manifest"
