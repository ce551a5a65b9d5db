"""Let DuckDB read parts of files in object storage. It needs no extension for that, and never holds a credential."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from dq_ledger.engine.files.context import ReadContext
from dq_ledger.engine.files.filesystems import reaching
from dq_ledger.engine.files.listing import File

_TAIL, _ALL_TAILS = 1 << 16, 1 << 26
# DuckDB takes our protocol for a local one. With its cache, several queries fetch a column once.
_SETTINGS = """SET cache_local_files = true; SET external_file_cache_local_max_block_size = 8388608;
    SET parquet_prefetch_column_gap = 16384"""


def served(context: ReadContext, fs: Any, files: Sequence[File], name: str) -> list[File]:
    """Give DuckDB a path for each Parquet file. It can reach nothing else in their store."""
    paths, tail = [file.path for file in files], min(_TAIL, _ALL_TAILS // len(files))
    with reaching(files[0].name if len(files) == 1 else "the files", "read"):
        sizes = fs.sizes(paths)
        # All footers at once, since DuckDB would wait for each in turn. No store takes a range of an empty file.
        wanted = {path: size for path, size in zip(paths, sizes, strict=True) if size}
        starts = [max(0, size - tail) for size in wanted.values()]
        tails = dict(zip(wanted, fs.cat_ranges(list(wanted), starts, list(wanted.values())), strict=True))
        if error := next((each for each in tails.values() if isinstance(each, Exception)), None):
            raise error
    protocol = "dq-" + name.replace("_", "-")
    objects = {
        f"{protocol}://{number}.parquet": _Object(fs, file, size, tails.get(file.path, b""))
        for number, (file, size) in enumerate(zip(files, sizes, strict=True))
    }
    context.connection.register_filesystem(_Objects(protocol, objects))
    context.rows(_SETTINGS)
    return [replace(file, path=path) for file, path in zip(files, objects, strict=True)]


class _Object:
    """An open file, in which each of DuckDB's threads has a position of its own."""

    def __init__(self, fs: Any, file: File, size: int, tail: bytes) -> None:
        self.size, self._fs, self._file, self._tail, self._at = size, fs, file, tail, threading.local()

    def seek(self, position: int) -> None:
        self._at.position = position

    def tell(self) -> int:
        return getattr(self._at, "position", 0)

    def read(self, length: int) -> bytes:
        start, tail_start = self.tell(), self.size - len(self._tail)
        end = self._at.position = min(start + length, self.size)
        known = self._tail[max(0, start - tail_start) : max(0, end - tail_start)]
        if start >= min(end, tail_start):
            return known
        with reaching(self._file.name, "read"):
            fetched: bytes = self._fs.cat_file(self._file.path, start=start, end=min(end, tail_start))
        return fetched + known

    def close(self) -> None:
        """It holds nothing open."""


class _Objects(AbstractFileSystem):  # type: ignore[misc]
    cachable = False

    def __init__(self, protocol: str, objects: dict[str, _Object]) -> None:
        super().__init__()
        self.protocol, self._objects = protocol, objects

    def open(self, path: str, mode: str = "rb", **_: Any) -> _Object:
        if (found := self._objects.get(self.unstrip_protocol(path))) is None:
            raise FileNotFoundError(path)
        return found

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self.open(path).size, "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        # DuckDB caches only files that were modified long ago. The cache lasts for one check.
        return datetime(2000, 1, 1, tzinfo=UTC)
