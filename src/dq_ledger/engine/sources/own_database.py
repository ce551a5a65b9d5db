"""The DuckDB databases in which files and frames are checked. None can download, and a locked one reaches no file."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import duckdb

from dq_ledger.engine.files.workplace import sql
from dq_ledger.engine.sources.database import DatabaseSession
from dq_ledger.engine.sources.source import BATCH_ROWS, Batch, Limits
from dq_ledger.engine.sql.dialects import LOCAL

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # A Parquet file's statistics may be wrong: see files/parquet.py.
    "disabled_optimizers": "statistics_propagation,sampling_pushdown",
}
_BYTES_A_THREAD = 100_000_000
# Without the optimizer a long IN list is searched value by value, so only short work does without it.
_PREPARED_ROWS, _PREPARED_CHARACTERS = 5_000, 30_000
_KEPT_SCANNERS, _KEPT_STATEMENTS = 16, 16


def new_database(spill: str, memory_limit: int | None = None, **settings: Any) -> duckdb.DuckDBPyConnection:
    """A database in memory, which spills to that folder."""
    config = _CONFIG | {"temp_directory": spill} | settings
    if memory_limit:
        threads = max(1, min(os.cpu_count() or 1, memory_limit // _BYTES_A_THREAD))
        config |= {"memory_limit": f"{memory_limit}B", "threads": threads}
    connection = duckdb.connect(config=config)
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false").fetchall()
    return connection


def lock(connection: duckdb.DuckDBPyConnection, paths: Sequence[str]) -> None:
    """From now on, SQL reaches these files and no others."""
    allowed = sql("SET allowed_paths = [{paths}]", paths=list(dict.fromkeys(paths)))
    connection.execute(f"{allowed}; SET enable_external_access = false; SET lock_configuration = true").fetchall()


def warm_connection(*, optimizer: bool = True) -> duckdb.DuckDBPyConnection:
    """Opening a database takes longer than checking a small batch, so those share one in each process."""
    with _lock:
        return _warm_database(os.getpid(), optimizer).cursor()


@cache
def _warm_database(process: int, optimizer: bool) -> duckdb.DuckDBPyConnection:
    connection = new_database("") if optimizer else new_database("", enable_optimizer=False, threads=1)
    lock(connection, [])
    return connection


class _Scanner:
    """Runs prepared queries on one frame after another, all of one schema.

    Planning thirty rules takes four times as long as running them on a thousand rows. DuckDB plans a prepared query
    over Arrow anew each time unless its optimizer is off, and a lone scan has no need of that.
    """

    def __init__(self, frame: Any) -> None:
        self.frame, self._schema, self._statements = frame, frame.schema, dict[str, str]()
        self.connection = warm_connection(optimizer=False)
        self.connection.register("data", self)

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.frame.__arrow_c_stream__()

    def run(self, query: str) -> Batch:
        if query not in self._statements:
            if len(self._statements) >= _KEPT_STATEMENTS:
                self._statements.clear()  # Their names are used again, which frees them.
            name = f"dq_{len(self._statements)}"
            self.connection.execute(f"PREPARE {name} AS {query}").fetchall()
            self._statements[query] = name
        result = self.connection.execute(f"EXECUTE {self._statements[query]}")
        return Batch([column[0] for column in result.description], list(result.fetchall()))


_idle: dict[tuple[int, bytes], _Scanner] = {}
_lock = Lock()


@contextmanager
def _scanner(frame: Any) -> Iterator[_Scanner]:
    """A scanner that no other thread is using. It keeps no rows afterwards."""
    key = (os.getpid(), bytes(frame.schema.remove_metadata().serialize()))
    with _lock:
        idle = _idle.pop(key, None)
    scanner = idle or _Scanner(frame)
    scanner.frame = frame
    try:
        yield scanner
    finally:
        scanner.frame = None
        with _lock:
            surplus = [_idle.pop(key, None), _idle.pop(next(iter(_idle))) if len(_idle) >= _KEPT_SCANNERS else None]
            _idle[key] = scanner
        for each in filter(None, surplus):
            each.connection.close()


def _is_one_scan(query: str) -> bool:
    """Whether it is short and has no subquery. A user's whole query, which may join, is fetched in another size."""
    words = query.partition("*/")[2].upper()
    return len(words) <= _PREPARED_CHARACTERS and words.count("SELECT") == words.count("FROM") == 1


class OwnSession(DatabaseSession):
    """Can also be stopped while files are loaded."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, limits: Limits) -> None:
        super().__init__(LOCAL, lambda: connection, limits)
        self._frame: Any = None
        self._registered = True
        self._running, self._interrupted = connection, False

    def hold(self, frame: Any) -> None:
        """Let an Arrow table stand for `data`. Registering takes time, so it waits for a query that needs it."""
        self._frame, self._registered = frame, False

    def ready(self) -> duckdb.DuckDBPyConnection:
        """The connection, with all its tables."""
        connection: duckdb.DuckDBPyConnection = self.connection
        if not self._registered:
            connection.register("data", self._frame)
            self._registered = True
        return connection

    def _batches(self, sql: str, size: int, streamed: bool) -> Generator[Batch, None, None]:
        is_short = self._frame is not None and self._frame.num_rows <= _PREPARED_ROWS
        if not is_short or streamed or size != BATCH_ROWS or not _is_one_scan(sql):
            self.ready()
            yield from super()._batches(sql, size, streamed)
            return
        with _scanner(self._frame) as scanner:
            self._running = scanner.connection
            try:
                batch = scanner.run(sql)
            finally:
                self._running = self.connection
        yield batch

    def interrupt(self) -> None:
        self._interrupted = True
        self._running.interrupt()

    def raise_if_interrupted(self) -> None:
        """For loops in Python, which DuckDB cannot stop."""
        if self._interrupted:
            raise InterruptedError
