"""A database, reached through an Airflow hook or a SQLAlchemy URL."""

import re
import sqlite3
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dq_ledger.base.names import suggestion
from dq_ledger.base.redact import source_address
from dq_ledger.engine.sources import sqlite_functions
from dq_ledger.engine.sources.drivers import connection_of, dialect_of, driver_of
from dq_ledger.engine.sources.failures import QueryError, first_line
from dq_ledger.engine.sources.source import Batch, Limits, Session, Source
from dq_ledger.engine.sql.dialect import MOST_WARNINGS, Dialect
from dq_ledger.engine.sql.dialects import DUCKDB, SQLITE, dialect_named
from dq_ledger.engine.sql.table import Table, column_of, name_parts
from dq_ledger.engine.sql.terms import Term, fill
from dq_ledger.errors import SourceError, install_driver, install_scheme
from dq_ledger.rules.sql import Column

_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_DRIVERS["mariadb"] = "mariadb+pymysql"


class DatabaseSession(Session):
    """One DB-API connection. Queries go to its cursor without parameters, so that `%` and `?` stay as they are."""

    def __init__(self, dialect: Dialect, connect: Callable[[], Any], limits: Limits) -> None:
        super().__init__(limits)
        self.dialect, self.connection, self._connect = dialect, connect(), connect
        self._driver = driver_of(self.connection)
        self._cursor: Any = None
        if isinstance(self.connection, sqlite3.Connection):
            sqlite_functions.register(self.connection)
        if dialect.autocommit not in (None, getattr(self.connection, "autocommit", dialect.autocommit)):
            self.connection.autocommit = dialect.autocommit
        if dialect.limit and limits.timeout:
            with suppress(Exception):
                self.connection.cursor().execute(dialect.limit.format(seconds=limits.server_seconds))
        self._id = self.fetch(dialect.session_id)[0][0] if dialect.session_id else None

    def _batches(self, sql: str, size: int, streamed: bool) -> Generator[Batch, None, None]:
        cursor = self._cursor = self._driver.cursor(streamed=streamed)
        declare, seconds = self.dialect.declare if streamed else None, self.limits.server_seconds
        try:
            for statement in self.dialect.begin:
                cursor.execute(statement.format(seconds=seconds, milliseconds=seconds * 1000))
            cursor.execute(declare[0].format(query=sql) if declare else self._driver.statement(sql))
            first = True
            while True:
                if declare:
                    cursor.execute(declare[1].format(count=size))
                rows, names = self._driver.rows(cursor, size), [column[0] for column in cursor.description]
                if last := len(rows) < size and self.dialect.warnings:
                    self._require_no_warning(cursor, sql, *last)
                if rows or first:
                    yield Batch(names, rows)
                if last or not rows:
                    return
                first = False
        finally:
            self._cursor = None
            with suppress(Exception):  # Some engines have no transactions.
                if cursor is not self.connection:
                    cursor.close()
                if self.dialect.autocommit:
                    self.connection.cursor().execute("ROLLBACK")
                elif self.dialect.begin:
                    self.connection.rollback()

    def _require_no_warning(self, cursor: Any, sql: str, listing: str, causes: Mapping[str, str]) -> None:
        """Raise where the engine went on with a wrong value. The warnings' own words may quote cells."""
        cursor.execute(listing)
        warnings = [" ".join(map(str, row)) for row in self._driver.rows(cursor, MOST_WARNINGS + 1)]
        for sign, cause in causes.items():
            if any(re.search(sign, warning) for warning in warnings):
                raise QueryError(cause)
        if len(warnings) >= MOST_WARNINGS and re.search("REGEXP|JSON_EXTRACT", sql):
            raise QueryError(
                "the query gave too many warnings to tell if it is right; see them with the SQL of --explain"
            )

    def interrupt(self) -> None:
        if self._cursor is None:
            return
        if self.dialect.kill:
            with closing(self._connect()) as other:
                other.cursor().execute(self.dialect.kill.format(id=int(self._id or 0)))
            return
        ways = ((self.connection, "interrupt"), (self.connection, "cancel"), (self._cursor, "cancel"))
        next((getattr(owner, name) for owner, name in ways if hasattr(owner, name)), lambda: None)()

    def close(self) -> None:
        self.connection.close()


class Database(Source):
    """Tables behind a DB-API driver."""

    def __init__(
        self, dialect: Dialect, connect: Callable[[], Any], limits: Limits, label: str, password: str | None = None
    ) -> None:
        super().__init__(limits)
        self.dialect, self._open, self._label, self._password = dialect, connect, label, password

    def _connect(self) -> Session:
        self.limits.cancel.raise_if_cancelled()
        try:
            return DatabaseSession(self.dialect, self._open, self.limits)
        except ImportError as error:
            remedy = install_driver(error.name) if error.name else first_line(error, [self._password])
            raise SourceError(f"the driver of {self._label} is missing: {remedy}") from None
        except Exception as error:
            self.limits.cancel.raise_if_cancelled()
            cause = first_line(error, [self._password]).rstrip(".")
            raise SourceError(f"cannot connect to {self._label}: {cause}; check its address and login") from None

    def table(self, name: str | None) -> Table:
        if not name:
            raise SourceError(f"name the table of {self._label} that is to be checked")
        parts = name_parts(self.dialect, name)
        relation = ".".join(sql for _, sql in parts)
        try:
            described = self._describe(relation, parts)
        except QueryError as error:
            near = self._near(parts[-1][0])
            raise SourceError(f"table {name} of {self._label} cannot be read: {error}{near}") from None
        if not described:
            near = self._near(parts[-1][0])
            raise SourceError(f"{self._label} has no table {name}{near}; check its name, its schema and your rights")
        types = [row[1].decode() if isinstance(row[1], bytes) else row[1] or "" for row in described]
        columns = tuple(column_of(self.dialect, row[0], each) for row, each in zip(described, types, strict=True))
        # A type that a user made may have any name.
        columns = tuple(
            Column(each.name, "other", each.type, family="enum" if row[3] == "enum" else None)
            if row[3:] in (("enum",), ("row",))
            else each
            for each, row in zip(columns, described, strict=True)
        )
        repetitive = frozenset(
            each.name
            for each, row in zip(columns, described, strict=True)
            if row[2:3] == (True,) and each.kind == "text"
        )
        alias = parts[-1][1]
        if self.dialect.hides_columns and parts[-1][0].lower() in (each.name.lower() for each in columns):
            relation, alias = f"{relation} dq_table", "dq_table"
        return Table(self.dialect, relation, alias, columns, repetitive)

    def _near(self, name: str) -> str:
        with suppress(QueryError):
            known = [row[0] for row in self.session.fetch(self.dialect.tables)] if self.dialect.tables else []
            return "" if name in known else suggestion(name, known)
        return ""

    def _describe(self, relation: str, parts: list[tuple[str, str]]) -> list[Sequence[Any]]:
        if self.dialect.describe is None:
            # The quotes are tried too: an engine that took them for text would pass every rule.
            with closing(self.session.batches(f'SELECT "dq_t".* FROM {relation} "dq_t" WHERE 1 = 0')) as batches:
                return [(name, "") for name in next(batches).names]
        holes = {
            "table": Term(relation),
            "quoted": relation,
            "name": parts[-1][0],
            "schema": parts[-2][0] if parts[1:] else None,
            "database": parts[-3][0] if parts[2:] else None,
            "prefix": Term(relation.removesuffix(parts[-1][1])),
        }
        rows = self.session.fetch(fill(self.dialect, self.dialect.describe, "other", holes).sql)
        # Databricks goes on with sections like "# Partition Information". In SQLite too a column may have no type.
        return list(takewhile(lambda row: self.dialect.loose or row[1], rows))


def from_hook(hook: Any, limits: Limits) -> Database:
    """The database of anything with `get_conn`, such as a `DbApiHook`."""
    label, password = type(hook).__name__, None
    with suppress(Exception):  # A connection that is not defined is reported when it is opened.
        label = f"connection {hook.get_conn_id()!r}"
        password = hook.connection.password
    return Database(dialect_of(hook), lambda: connection_of(hook), limits, label, password)


def from_url(text: str, limits: Limits) -> Database:
    """The database of a SQLAlchemy URL."""
    from sqlalchemy import create_engine, make_url  # Slow to import, and hooks do without.
    from sqlalchemy.exc import NoSuchModuleError

    try:
        url = make_url(text)
    except Exception:
        raise SourceError("with a table, the source is a database URL like postgresql://host/database") from None
    dialect, path = dialect_named(url.get_backend_name()), Path(url.database or "")
    place = "" if dialect in (SQLITE, DUCKDB) else f"{url.host or ''}/{url.database or ''}"
    # The driver's errors would quote a password that was taken for a part of the host or of the database's name.
    if re.search(r"[&;\s][\w.-]+ ?=", place) or (url.password and "@" in place):
        raise SourceError("the database's URL is unclear; put its options after a ?, and write a password's @ as %40")

    def connect() -> Any:
        if dialect in (SQLITE, DUCKDB) and not path.is_file():  # Connecting would make an empty one.
            raise FileNotFoundError(f"there is no file {path}")
        if dialect is DUCKDB:
            return _duckdb_file(path)
        try:
            engine = create_engine(url.set(drivername=_DRIVERS.get(url.drivername, url.drivername)))
        except NoSuchModuleError:
            raise ImportError(install_scheme(url.get_backend_name())) from None
        arguments, options = engine.dialect.create_connect_args(engine.url)
        return engine.dialect.connect(*arguments, **options)

    label = url.set(query={})._replace(username=None, password=None).render_as_string()
    return Database(dialect, connect, limits, source_address(unquote(label)), url.password)


def _duckdb_file(path: Path) -> Any:
    import duckdb

    try:
        return duckdb.connect(path, read_only=True)
    except duckdb.ConnectionException:  # This process has it open for writing, and DuckDB allows one mode at a time.
        return duckdb.connect(path)
