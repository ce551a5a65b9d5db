"""Files and frames, read by a DuckDB of our own that can reach nothing else."""

import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, Any

import duckdb

from dq_ledger.base.redact import protocol_of
from dq_ledger.engine.files.context import ReadContext, reader_options, sql
from dq_ledger.engine.lakes.lake import LiveFiles, format_of_object, open_lake
from dq_ledger.engine.sources.database import DatabaseSession
from dq_ledger.engine.sources.source import BATCH_ROWS, Batch, Limits, Session, Source
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import DQError, SourceError

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSet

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
    """Whether it is short and has no subquery. A user's whole query, which may join, is fetched in another size.

    Words are counted, since parsing would take longer than the query. A miscount only chooses the slower way.
    """
    words = query.partition("*/")[2].upper()
    return len(words) <= _PREPARED_CHARACTERS and words.count("SELECT") == words.count("FROM") == 1


class LocalSession(DatabaseSession):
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


# SQL that can read a column without naming it. `data` is the table's name, which stands for a whole row.
# Words are safer here than a parse: a false match only loads more columns, and syntax that sqlglot lacks hides none.
_ANY_COLUMN = re.compile(r"(?i)\b(from|columns|data)\b|[{#]")


def is_location(data: Any) -> bool:
    """Whether the source names files."""
    return isinstance(data, str | os.PathLike)


def is_stored(data: Any) -> bool:
    """Whether the source is files, or a Delta or Iceberg table, and so no frame."""
    return is_location(data) or format_of_object(data) is not None


class Local(Source):
    """Files or a frame, and the files that rules name beside them. All are opened before any rule's SQL runs."""

    dialect = LOCAL

    def __init__(
        self,
        data: Any,
        related: Sequence[str],
        limits: Limits,
        storage_options: Mapping[str, Any] | None = None,
        reader: Mapping[str, Any] | None = None,
        where: str | None = None,
        only_for: "RuleSet | None" = None,
        only: Any = None,
    ) -> None:
        super().__init__(limits)
        self._only = only
        self._related, self._storage_options, self._reader, self._where = related, storage_options or {}, reader, where
        self._words = _words(only_for, where) if only_for and is_location(data) else None
        self._tables: dict[str | None, Table | SourceError] = {}
        self._data, self._numbered, is_small = data, False, False
        if not is_stored(data):
            from dq_ledger.engine.sources import frames  # Files need no pyarrow.

            self._numbered = isinstance(data, frames.Numbered)
            self._data = _converted(data.frame if self._numbered else data)
            is_small = frames.is_small(self._data)
        self._folder: TemporaryDirectory[str] | None = None
        if is_small and not related and not reader:
            self._connection = warm_connection()
        else:
            memory_limit = reader_options(reader).memory_limit
            self._folder = TemporaryDirectory(prefix="dq-")
            # Rule SQL may read what lies in the folder that DuckDB spills to, so that is a folder apart.
            self._connection = new_database(f"{self._folder.name}/spill", memory_limit and int(memory_limit))
        self._own = LocalSession(self._connection, limits)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The connection that has the tables, for results as Arrow."""
        return self._own.ready()

    def _connect(self) -> Session:
        return self._own

    def table(self, name: str | None) -> Table:
        if not self._tables:
            self._attach_all()
        found = self._tables.get(name) or SourceError(f"{name} was not opened with the data")
        if isinstance(found, SourceError):
            raise found
        return found

    def _attach_all(self) -> None:
        paths: list[str] = []
        self._tables[None] = self._files(self._data, "data", paths) if is_stored(self._data) else self._frame()
        for number, name in enumerate(self._related, 1):
            try:
                self._tables[name] = self._files(name, f"related_{number}", paths)
            except SourceError as error:
                self._tables[name] = error
        if self._folder:
            lock(self._connection, paths)

    def _frame(self) -> Table:
        from dq_ledger.engine.sources import frames

        is_plain = not self._folder and not self._numbered
        if not (table := frames.seen_before(self._data, "data") if is_plain else None):
            with self.session.guarded(""):
                table = frames.attach(self._connection, self._data, "data", numbered=self._numbered)
        if is_plain and table.columns:
            self._own.hold(self._data)
        return table

    def _files(self, location: Any, name: str, paths: list[str]) -> Table:
        from dq_ledger.engine.files import reading  # Frames need none of it.

        assert self._folder
        options, where, words, only = reader_options(self._reader), self._where, self._words, self._only
        if name != "data":
            options, where, words, only = options.for_related(), None, None, None
        work = ReadContext(self._connection, Path(self._folder.name), options, self._own.raise_if_interrupted)
        # One store's credentials mean nothing to another.
        foreign = is_location(self._data) and protocol_of(str(self._data)) not in ("file", protocol_of(str(location)))
        storage_options = {} if foreign else self._storage_options
        with self.session.guarded(""):
            try:
                if (
                    lake := (only.lake if isinstance(only, LiveFiles) else None)
                    if only
                    else open_lake(location, storage_options)
                ):
                    from dq_ledger.engine.lakes import view

                    table, read = view.attach(work, lake, name, where, only and only.files)
                    self.version = lake.version if name == "data" else self.version
                else:
                    table, read = reading.attach(work, location, name, storage_options, where, words, only)
            except duckdb.OutOfMemoryException:
                raise SourceError(
                    "there is too little memory or temporary disk to read the files; "
                    "raise the reader option memory_limit, or point TMPDIR at a larger disk"
                ) from None
        paths += read
        if name == "data":
            self.left_out = dict(sorted((+work.left_out).items()))
        return table

    def close(self) -> None:
        super().close()
        self._connection.close()
        if self._folder:
            self._folder.cleanup()


def _words(ruleset: "RuleSet", where: str | None) -> frozenset[str] | None:
    """The words among which are the names of all columns that the rules read. None if they may read any."""
    texts = [where or ""]
    for rule in ruleset.rules:
        if rule.check in ("schema", "reconcile") or not (
            rule.column or getattr(rule, "columns", None) or rule.check in ("row_count", "expression")
        ):
            return None
        texts += rule.sql_texts.values()
    if any(map(_ANY_COLUMN.search, texts)):
        return None
    texts += [str(value) for rule in ruleset.rules for value in rule.definition().values()]
    return frozenset(re.findall(r"\w+", " ".join(texts).lower()))


def _converted(data: Any) -> Any:
    from dq_ledger.engine.sources import frames

    try:
        return frames.to_arrow(data)
    except DQError:
        raise
    except Exception as error:  # Its words may quote a cell.
        raise SourceError(f"this {type(data).__name__} cannot be read as a table ({type(error).__name__})") from None
