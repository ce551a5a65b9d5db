"""What each DB-API driver, or the hook that gives it, does unlike the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from datetime import UTC, date, datetime
from decimal import Decimal
from importlib import import_module
from itertools import islice
from typing import Any

from dq_ledger.engine.sql.dialect import Dialect
from dq_ledger.engine.sql.dialects import STANDARD, dialect_named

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
