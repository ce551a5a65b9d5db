"""What the ledger needs from storage, and the store for a local folder. fsspec_store.py has the one for buckets."""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeVar
from uuid import uuid4

from dq_ledger.errors import LedgerError

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Store(Protocol):
    """Objects that are created whole and never changed. Paths are relative to the ledger; failures are LedgerErrors."""

    # Where the ledger is, without credentials.
    location: str
    # How many calls are worth making at once: 1 where a call does not wait for a network.
    concurrency: int

    @property
    def identity(self) -> str:
        """Differs between stores that could behave differently, such as two endpoints with the same bucket name."""
        ...

    def claim(self, path: str, data: bytes) -> bytes:
        """Create the object unless it exists. Returns what the path holds now: `data`, or another writer's."""
        ...

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        """Each object's bytes, or None where there is no such object."""
        ...

    def names(self, folder: str) -> list[str]:
        """The names of the objects and folders directly in a folder; none if it does not exist."""
        ...


def concurrently(store: Store, function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`function` of each item, in order, with as many calls at once as suit the store. The first error is raised."""
    items = list(items)
    if store.concurrency == 1 or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(store.concurrency) as pool:
        return list(pool.map(function, items))


def pause(longest: float) -> None:
    """Sleep for a random time. Not by the module's generator: tasks that seed that one would all pause alike."""
    time.sleep(random.SystemRandom().uniform(0, longest))


_DRAFT = ".tmp"


class LocalStore:
    """Writes a temporary file, syncs it and links it into place.

    fsspec's own create-if-absent checks and then writes, which loses objects in a race, and `open("x")` lets readers
    see half a file. A hard link appears whole, or fails.
    """

    concurrency = 1

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        self.location = self.identity = str(self._root)

    def claim(self, path: str, data: bytes) -> bytes:
        target = self._root / path
        draft = target.with_name(f".{uuid4().hex}{_DRAFT}")
        with self._explained("written"):
            _make_folder(target.parent)
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                target.hardlink_to(draft)
            except FileExistsError:
                return target.read_bytes()
            finally:
                draft.unlink(missing_ok=True)
            _sync(target.parent)
        return data

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        with self._explained("read"):
            return [self._read(path) for path in paths]

    def names(self, folder: str) -> list[str]:
        with self._explained("read"):
            try:
                names = os.listdir(self._root / folder)  # noqa: PTH208  (Path.iterdir is five times slower)
            except FileNotFoundError:
                return []
            except NotADirectoryError:
                if self._root.is_dir():
                    return []  # A file holds no names, here as in a bucket.
                raise
        return [name for name in names if not name.endswith(_DRAFT)]

    def _read(self, path: str) -> bytes | None:
        try:
            with open(f"{self.location}/{path}", "rb", buffering=0) as file:  # noqa: PTH123  (a Path costs as much again)
                return file.read()
        except FileNotFoundError:
            return None

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LedgerError(
                f"the ledger at {self.location} cannot be {verb}: {error.strerror or error}. It must be a folder that "
                "this user may read and write, on a disk that has room and supports hard links"
            ) from None


def _make_folder(folder: Path) -> None:
    """Like mkdir -p, but each new folder survives a power cut."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
