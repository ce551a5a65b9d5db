"""Files and frames, read by a DuckDB of our own that can reach nothing else."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb

from dq_ledger.base.credentials import protocol_of
from dq_ledger.engine.files.options import reader_options
from dq_ledger.engine.files.workplace import Workplace
from dq_ledger.engine.lakes.lake import LiveFiles, format_of_object, open_lake
from dq_ledger.engine.sources.own_database import OwnSession, lock, new_database, warm_connection
from dq_ledger.engine.sources.source import Limits, Session, Source
from dq_ledger.engine.sql.dialects import LOCAL
from dq_ledger.engine.sql.table import Table
from dq_ledger.errors import DQError, SourceError

if TYPE_CHECKING:
    from dq_ledger.rules.ruleset import RuleSet

# SQL that can read a column without naming it. `data` is the table's name, which stands for a whole row.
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
        self._own = OwnSession(self._connection, limits)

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
        work = Workplace(self._connection, Path(self._folder.name), options, self._own.raise_if_interrupted)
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
