"""A database, reached through an Airflow hook or a SQLAlchemy URL, and what each DB-API driver does differently."""

import re
import sqlite3
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib import import_module
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dq_ledger.base.names import suggestion
from dq_ledger.base.redact import source_address
from dq_ledger.engine.sources import sqlite_functions
from dq_ledger.engine.sources.failures import QueryError, first_line
from dq_ledger.engine.sources.source import Batch, Limits, Session, Source
from dq_ledger.engine.sql.dialect import MOST_WARNINGS, Dialect
from dq_ledger.engine.sql.dialects import DUCKDB, SQLITE, STANDARD, dialect_named
from dq_ledger.engine.sql.table import Table, column_of, name_parts
from dq_ledger.engine.sql.terms import Term, fill
from dq_ledger.errors import SourceError, install_driver, install_scheme
from dq_ledger.rules.sql import Column

# The cursor of Airflow's BigQuery hook gives these as text, and a timestamp as seconds.
_BIGQUERY_VALUES: dict[str, Callable[[Any], Any]] = {
    "NUMERIC": Decimal,
    "BIGNUMERIC": Decimal,
    "DATE": date.fromisoformat,
    "DATETIME": datetime.fromisoformat,
    "TIMESTAMP": lambda seconds: datetime.fromtimestamp(seconds, UTC),
}
_BIGQUERY_PLAIN = {"INTEGER", "FLOAT", "BOOLEAN", "STRING", *_BIGQUERY_VALUES}
_SQL_DBMS_NAME = 17  # ODBC's number for that question.
_parsed: dict[str, Any] = {}


def connection_of(hook: Any) -> Any:
    """A connection of our own, which we may close."""
    if hasattr(hook, "_sql_conn"):  # The Databricks hook keeps its connection, and would hand it out again closed.
        hook = copy(hook)
        hook._sql_conn = None
    return hook.get_conn()


def dialect_of(hook: Any) -> Dialect:
    """The dialect of a hook's connection type or, if that names no engine, of what else it tells."""
    kind = str(getattr(hook, "conn_type", ""))
    if (dialect := dialect_named(kind)) is not STANDARD:
        return dialect
    with suppress(Exception):  # A connection that does not work is reported when it is opened.
        if kind != "odbc":
            return dialect_named(hook.dialect_name)
        # Unless it is told otherwise, the ODBC hook takes any server for SQL Server.
        extra = hook.connection_extra_lower
        if named := extra.get("dialect") or extra.get("sqlalchemy_scheme"):
            return dialect_named(named.partition("+")[0])
        with closing(hook.get_conn()) as connection:
            if connection.getinfo(_SQL_DBMS_NAME) == "Microsoft SQL Server":
                return dialect_named("mssql")
    return STANDARD


class Driver:
    """A connection whose driver keeps to the DB-API."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def cursor(self, *, streamed: bool) -> Any:
        """A new cursor. If `streamed`, it should not hold all rows at once."""
        return self.connection.cursor()

    def statement(self, sql: str) -> Any:
        """What to execute, without parameters, for the SQL to arrive as it is."""
        return sql

    def rows(self, cursor: Any, size: int) -> list[Sequence[Any]]:
        """The cursor's next rows."""
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in cursor.fetchmany(size)]


class _DuckDB(Driver):
    def cursor(self, *, streamed: bool) -> Any:
        return self.connection  # Its cursors are connections of their own, without this one's settings.

    def statement(self, sql: str) -> Any:
        """Parsing is a fifth of DuckDB's work on a small batch, so it is done once."""
        if len(_parsed) > 64:
            _parsed.clear()
        if (statement := _parsed.get(sql)) is None:
            (statement,) = self.connection.extract_statements(sql)
        return _parsed.setdefault(sql, statement)


class _MySQL(Driver):
    def cursor(self, *, streamed: bool) -> Any:
        cursors = import_module(type(self.connection).__module__.split(".")[0] + ".cursors")
        return self.connection.cursor(cursors.SSCursor if streamed else cursors.Cursor)


class _MySQLConnector(Driver):
    def cursor(self, *, streamed: bool) -> Any:
        self.connection.can_consume_results = True  # Or rows that are left unread would fail each later query.
        return self.connection.cursor()


class _HalvingPercents(Driver):
    def statement(self, sql: str) -> str:
        return sql.replace("%", "%%")  # It halves each pair, with or without parameters.


class _BigQueryHook(Driver):
    def cursor(self, *, streamed: bool) -> Any:
        cursor = self.connection.cursor()
        cursor.use_legacy_sql = False  # The hook's default is True.
        self._typed: Iterator[Any] | None = None
        return cursor

    def rows(self, cursor: Any, size: int) -> list[Sequence[Any]]:
        if any(column[1] not in _BIGQUERY_PLAIN or False in column[6:] for column in cursor.description):
            # The cursor fails on an array, which it describes as not nullable, and leaves a struct as it was sent.
            if self._typed is None:
                client = cursor.hook.get_client(project_id=cursor.project_id, location=cursor.location)
                self._typed = iter(client.get_job(cursor.job_id).result(page_size=size))
            return [tuple(row) for row in islice(self._typed, size)]
        ways = [_BIGQUERY_VALUES.get(column[1]) for column in cursor.description]
        return [
            tuple(
                way(value) if way and isinstance(value, str | float) else value
                for way, value in zip(ways, row, strict=True)
            )
            for row in cursor.fetchmany(size)
        ]


_BY_MODULE = {
    ("duckdb", "_duckdb"): _DuckDB,
    ("pymysql", "MySQLdb"): _MySQL,
    ("mysql.connector",): _MySQLConnector,
    ("google.cloud.bigquery", "clickhouse_connect", "airflow.providers.clickhousedb"): _HalvingPercents,
    ("airflow.providers.google",): _BigQueryHook,
}


def driver_of(connection: Any) -> Driver:
    """The driver of a connection."""
    module = f"{type(connection).__module__}."
    fitting = (kind for names, kind in _BY_MODULE.items() if any(module.startswith(f"{name}.") for name in names))
    return next(fitting, Driver)(connection)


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
        # Only these functions warn of a wrong value. A search for the words errs towards refusing, and needs no parse.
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
