"""The folder in which this machine keeps a ledger's snapshot. Processes take turns at it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection

from dq_ledger.ledger import layout
from dq_ledger.ledger.chain import Chain
from dq_ledger.ledger.events import Event, Stream
from dq_ledger.ledger.ledger import Ledger
from dq_ledger.ledger.store import concurrently
from dq_ledger.query import segments
from dq_ledger.query.follow import catch_up, lost_tail
from dq_ledger.query.parts import intact, is_small
from dq_ledger.query.snapshot import LAYOUT, Cursor, Snapshot, decode

SNAPSHOT = "snapshot.ndjson"
# Open connections read large parts from disk, so one that was merged away is kept this long.
_GRACE_SECONDS = 7 * 86_400


def home_folder(ledger: Ledger) -> Path:
    """The ledger's cache under XDG_CACHE_HOME, or ~/.cache."""
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):  # noqa: PTH111
        if Path(base).is_absolute():
            return _folder(Path(base, "dq-ledger"), ledger)
    raise FileNotFoundError("this user has no home")


def scratch_folder(ledger: Ledger) -> Path:
    """A cache for the ledger that lasts as long as this process."""
    return _folder(Path(_scratch().name), ledger)


@contextmanager
def caught_up(
    ledger: Ledger, folder: Path, *, quick: bool = False, host: DuckDBPyConnection | None = None
) -> Iterator[Snapshot]:
    """The ledger's snapshot as of now. No other process changes the folder while the block runs."""
    for private in (folder.parent, folder):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
        if private.stat().st_uid != os.geteuid():
            raise PermissionError(f"{private} belongs to another user")
        private.chmod(0o700)
    with open(folder / "lock", "ab", opener=_owner_only) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        kept = _load(folder)
        start = kept or segments.restore(ledger, folder)[1]
        snapshot = catch_up(ledger, start, folder, quick=quick and kept is not None, host=host)
        if snapshot is not kept:
            with open(folder / "snapshot.tmp", "wb", opener=_owner_only) as draft:
                draft.write(snapshot.encode())
            Path(draft.name).replace(folder / SNAPSHOT)
            _sweep(folder, start, snapshot)
        yield snapshot


def _load(folder: Path) -> Snapshot | None:
    """The kept snapshot, unless it or any of its parts is missing or damaged."""
    path = folder / SNAPSHOT
    snapshot = decode(path.read_bytes()) if path.exists() else None
    return snapshot if snapshot and all(intact(folder, part) for part in snapshot.parts) else None


def _sweep(folder: Path, before: Snapshot, after: Snapshot) -> None:
    """Delete the files that no connection needs, those of killed processes included."""
    needed, just_needed = ({part.name for part in snapshot.parts} for snapshot in (after, before))
    for path in folder.iterdir():
        if path.name in needed or path.suffix not in (".parquet", ".tmp"):
            continue
        if path.suffix == ".tmp" or is_small(path.name):
            path.unlink()
        elif path.name in just_needed:
            path.touch()
        elif path.stat().st_mtime < time.time() - _GRACE_SECONDS:
            path.unlink()


def _folder(base: Path, ledger: Ledger) -> Path:
    return base / layout.digest(ledger.store.identity, ledger.location, LAYOUT)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="dq-ledger-", ignore_cleanup_errors=True)


def lost_tails(ledger: Ledger) -> dict[tuple[str, str], int]:
    """For each stream and asset key whose newest objects are gone, the last position that was seen."""
    snapshots = [segments.newest(ledger)]
    with suppress(OSError):  # There is no cache.
        snapshots.append(decode((home_folder(ledger) / SNAPSHOT).read_bytes()))
    cursors = [cursor for snapshot in snapshots if snapshot for cursor in snapshot.cursors]

    def seen(cursor: Cursor) -> tuple[int, tuple[str, str]]:
        chain = Chain(ledger.store, Stream(cursor.stream, Event), cursor.key)
        return lost_tail(chain, cursor), (cursor.stream, cursor.key)

    return {place: position for position, place in sorted(concurrently(ledger.store, seen, cursors)) if position}
