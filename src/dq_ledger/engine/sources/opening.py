"""Open whatever a user gave as the source."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dq_ledger.base.redact import without_secrets
from dq_ledger.base.times import parse_duration
from dq_ledger.engine.cancel import Cancellation
from dq_ledger.engine.sources import database
from dq_ledger.engine.sources.failures import first_line
from dq_ledger.engine.sources.source import DEFAULT_TIMEOUT, Limits, Source
from dq_ledger.engine.sources.spark import Spark
from dq_ledger.engine.sql.dialects import STANDARD, dialect_named
from dq_ledger.engine.sql.table import Rows, Table
from dq_ledger.errors import SourceError
from dq_ledger.host import host
from dq_ledger.rules.sql import CheckError, may_select_all_rows

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSet


_SCHEMES = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb", ".ddb": "duckdb"}


@dataclass
class Opened:
    """The rows to check, their source, and the other tables that rules name."""

    source: Source
    rows: Rows
    connections: Callable[[str], Any] | None = None
    others: dict[str, Source] = field(default_factory=dict)
    _tables: dict[tuple[str, str | None], Table | SourceError] = field(default_factory=dict)

    @property
    def looked_elsewhere(self) -> bool:
        """Whether another table has been asked for."""
        return bool(self._tables)

    def connection(self, conn_id: str) -> Source:
        """The source behind a connection id."""
        if conn_id not in self.others:
            if self.connections is None:
                raise SourceError(f"connection {conn_id!r} needs Airflow; run this rule in a task")
            try:
                found = self.connections(conn_id)
            except Exception as error:
                raise SourceError(f"connection {conn_id!r} cannot be used: {first_line(error)}") from None
            self.others[conn_id] = _source(found, True, (), self.source.limits)
        return self.others[conn_id]

    def table(self, name: str, conn_id: str | None = None) -> Table:
        """Another table, beside the rows or on another connection. Raises `SourceError`."""
        if (name, conn_id) not in self._tables:
            try:
                self._tables[name, conn_id] = (self.connection(conn_id) if conn_id else self.source).table(name)
            except SourceError as error:
                self._tables[name, conn_id] = error
        if isinstance(found := self._tables[name, conn_id], SourceError):
            raise found
        return found


def resolved(data: Any, has_table: bool) -> Any:
    """The hook that `conn:ID` names. Any other source stays as it is."""
    if not (isinstance(data, str) and data.startswith("conn:")):
        return data
    if not has_table:
        raise SourceError(f"{data} is a database; say which table with --table, or table= in Python")
    return host().database_hook(data.removeprefix("conn:"))


def is_in_files(data: Any) -> bool:
    """Whether a source that has no table is files, or a Delta or Iceberg table."""
    from dq_ledger.engine.sources.local import is_stored

    return is_stored(data) and not (isinstance(data, str) and (data.startswith("conn:") or _is_database_url(data)))


def _is_database_url(text: str) -> bool:
    return "://" in text and dialect_named(text.split(":")[0].split("+")[0]) is not STANDARD


def _source(data: Any, has_table: bool, related: Sequence[str], limits: Limits, **files: Any) -> Source:
    data = resolved(data, has_table)
    if hasattr(type(data), "get_conn") or "get_conn" in getattr(data, "__dict__", ()):
        return database.from_hook(data, limits)
    if any(kind.__module__.startswith("pyspark.sql") for kind in type(data).__mro__):
        return Spark(data, limits)
    if type(data).__module__.startswith("sqlalchemy.engine.url"):
        return database.from_url(data, limits)
    if isinstance(data, str) and "://" in data and (has_table or _is_database_url(data)):
        return database.from_url(data, limits)
    if has_table and isinstance(data, str | os.PathLike) and (scheme := _SCHEMES.get(Path(data).suffix.lower())):
        raise SourceError(f"a database is named by its URL; give {scheme}:///{os.fspath(data)}")
    if has_table:
        raise SourceError("files and frames have no tables; leave the table out, or give a URL like sqlite:///shop.db")
    from dq_ledger.engine.sources.local import Local  # A database's checks need not load DuckDB.

    return Local(data, related, limits, **files)


@contextmanager
def open_source(
    data: Any,
    table: str | None = None,
    where: str | None = None,
    *,
    related: Sequence[str] = (),
    limits: Limits | None = None,
    connections: Callable[[str], Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    reader: Mapping[str, Any] | None = None,
    only_for: "RuleSet | None" = None,
    prune: bool = True,
    only: Any = None,
) -> Iterator[Opened]:
    """The rows of a hook, URL, path, frame or Spark for which `where` is true. Raises `SourceError`.

    `related` names the other files that will be asked for, since a source of files can reach no others. If nothing
    but one ruleset will be asked of the rows, `only_for` lets a large CSV file's other columns stay unread.
    Files that `where` rules out are skipped, unless `prune` is off. `only` has the files to read, if they are listed.
    """
    if reader and table:
        raise SourceError("reader options are for files, not for tables; leave them out")
    files: dict[str, Any] = {"storage_options": storage_options or {}, "reader": reader, "only_for": only_for}
    files |= {"where": where if prune and not may_select_all_rows(where or "") else None, "only": only}
    source, others = _source(data, bool(table), related, limits or Limits(), **files), dict[str, Source]()
    try:
        rows = Rows(source.table(table or None))
        try:
            rows = rows.where_written(where if rows.table.columns else None)
        except CheckError as error:
            raise SourceError(f"the where that picks the rows is wrong: {error}") from None
        yield Opened(source, rows, connections, others)
    finally:
        for each in (source, *others.values()):
            each.close()


T = TypeVar("T")


def run_on_source(
    work: Callable[[Opened], T],
    source: Any,
    related: Sequence[str],
    *,
    table: str | None = None,
    where: str | None = None,
    query_timeout: str | timedelta | None = None,
    timeout: timedelta | None = DEFAULT_TIMEOUT,
    tag: Mapping[str, str] | None = None,
    cancel: Cancellation | None = None,
    **options: Any,
) -> T:
    """Do the work while the source is open. Ctrl-C, or a task's kill, stops its queries."""
    limits = Limits(tag or {}, parse_duration(query_timeout) if query_timeout else timeout, cancel or Cancellation())

    def opened() -> T:
        with open_source(source, table, where, related=list(dict.fromkeys(related)), limits=limits, **options) as data:
            return work(data)

    try:
        return limits.cancel.run(opened)
    except SourceError as error:
        raise SourceError(without_secrets(str(error))) from None
