"""The engines of the conformance suite. Each makes tables from Python values, and checks them."""

import os
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from types import SimpleNamespace
from uuid import uuid4

import duckdb
import sqlalchemy
from sqlglot import exp

from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.engine.sql.dialects import SPARK, dialect_named
from dq_ledger.rules.ruleset import RuleSet

NOW = datetime(2024, 3, 1, 12, tzinfo=UTC)

# In DuckDB's spelling; sqlglot respells them, but for these.
TYPES = {
    "int": "BIGINT",
    "text": "VARCHAR(2000)",
    "decimal": "DECIMAL(30, 2)",
    "float": "DOUBLE",
    "float32": "FLOAT",
    "bool": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "json": "JSON",
    "char": "CHAR(5)",
    "whole": "DECIMAL(30, 0)",
    "long": "TEXT",
}
OWN_TYPES = {
    "sqlite": {
        "decimal": "DECIMAL(30, 2)",
        "bool": "BOOLEAN",
        "json": "TEXT",
        "timestamp": "TIMESTAMP",
        "text": "TEXT COLLATE NOCASE",
    },
    "duckdb": {"text": "VARCHAR COLLATE NOCASE"},
    "mysql": {"timestamp": "DATETIME(6)", "timestamptz": "TIMESTAMP(6) NULL", "text": "TEXT", "long": "LONGTEXT"},
    "trino": {"timestamp": "TIMESTAMP(6)"},
    "spark": {"text": "STRING", "json": "STRING", "timestamp": "TIMESTAMP_NTZ"},
}


def ruleset(*rules, **keys):
    return RuleSet(name="test", rules=[{"name": f"r{n}"} | rule for n, rule in enumerate(rules)], **keys)


@dataclass
class Engine:
    source: object
    dialect: object
    execute: object
    prefix: str = field(default_factory=lambda: f"dq_{uuid4().hex[:8]}")
    numbers: count = field(default_factory=count)
    made: list = field(default_factory=list)

    @property
    def name(self):
        return self.dialect.sqlglot

    @property
    def has_nan(self):
        return bool(self.dialect.is_nan)

    def quoted(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def column(self, name):
        """A plain name is left for the engine to fold, as it will fold it in a rule's own SQL."""
        return (
            name if name.isascii() and name.isidentifier() and name.islower() and name != "order" else self.quoted(name)
        )

    def type(self, kind):
        return OWN_TYPES.get(self.name, {}).get(kind) or exp.DataType.build(TYPES[kind], dialect="duckdb").sql(
            self.name
        )

    def literal(self, value, kind):
        if isinstance(value, datetime) and value.tzinfo and self.name == "mysql":
            value = value.astimezone(UTC).replace(tzinfo=None)
        if isinstance(value, bool):
            return exp.convert(value).sql(self.name)
        if isinstance(value, int | Decimal) or (isinstance(value, float) and self.name in ("sqlite", "mysql")):
            return str(value)
        text = "NULL" if value is None else exp.Literal.string("NaN" if value != value else str(value)).sql(self.name)
        if kind == "json" and value and self.name == "trino":
            return f"JSON {text}"
        cast = isinstance(value, float | date) and self.name not in ("sqlite", "mysql")
        return f"CAST({text} AS {self.type(kind)})" if cast else text

    def table(self, columns, rows, name=None):
        """Make a table. `columns` maps names to the keys of TYPES; with one column, rows may be plain values."""
        name = name or f"{self.prefix}_{next(self.numbers)}"
        rows = [row if isinstance(row, tuple) else (row,) for row in rows]
        values = ", ".join(f"({', '.join(map(self.literal, row, columns.values()))})" for row in rows)
        if self.dialect is SPARK:
            cast = [
                f"CAST(col{n} AS {self.type(kind)}) {self.column(key)}"
                for n, (key, kind) in enumerate(columns.items(), 1)
            ]
            source = values or f"({', '.join(['NULL'] * len(columns))}) LIMIT 0"
            self.execute(f"CREATE TEMPORARY VIEW {name} AS SELECT {', '.join(cast)} FROM VALUES {source}")
            return name
        declared = ", ".join(f"{self.column(key)} {self.type(kind)}" for key, kind in columns.items())
        self.execute(f"CREATE TABLE {name} ({declared})", *[f"INSERT INTO {name} VALUES {values}"] * bool(rows))
        self.made.append(name)
        return name

    def evaluate(self, table, *rules, allow_empty=False, **options):
        return evaluate(ruleset(*rules, allow_empty=allow_empty), self.source, table=table, **{"now": NOW} | options)

    def check(self, table, *rules, **options):
        """Each rule's status and observed value. No rule may be an error."""
        outcomes = self.evaluate(table, *rules, **options).results
        assert [each.message for each in outcomes if each.status == "error"] == []
        return [(each.status, each.value) for each in outcomes]

    def observe(self, table, *rules, **options):
        return [observed for _, observed in self.check(table, *rules, **options)]

    def select(self, table, sql):
        with open_source(self.source, table) as data:
            return [tuple(row) for batch in data.source.session.stream(sql) for row in batch.rows]

    def drop_tables(self):
        self.execute(*(f"DROP TABLE IF EXISTS {name}" for name in self.made))


def url_engine(url):
    parsed = sqlalchemy.make_url(url)
    dialect = dialect_named(parsed.get_backend_name())

    def execute(*statements):
        if dialect.sqlglot == "duckdb":
            with duckdb.connect(parsed.database) as connection:
                connection.execute(";".join(statements) or "SELECT 1")
            return
        connection = sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool).raw_connection()
        try:
            for statement in ("SET time_zone = '+00:00'",) * (dialect.sqlglot == "mysql") + statements:
                connection.cursor().execute(statement)
            connection.commit()
        finally:
            connection.close()

    return Engine(url, dialect, execute)


@contextmanager
def far_engine(near, folder):
    """An engine like `near`, in a database of its own, behind a hook whose sessions are on New York's time."""
    if near.name == "spark":
        spark = near.source.newSession()
        spark.conf.set("spark.sql.session.timeZone", "America/New_York")
        yield Engine(spark, SPARK, lambda *statements: [spark.sql(statement) for statement in statements])
        return
    url, name = sqlalchemy.make_url(near.source), near.prefix
    if near.name == "duckdb":
        url = url.set(database=f"{folder}/far.db")
    else:
        near.execute(f"CREATE SCHEMA {name}")
        url = url.set(database=name) if near.name == "mysql" else url.set(query={"options": f"-csearch_path={name}"})

    def get_conn():
        if near.name == "duckdb":
            return duckdb.connect(url.database).execute("SET TimeZone = 'America/New_York'")
        engine = sqlalchemy.create_engine(url)
        arguments, options = engine.dialect.create_connect_args(url)
        connection = engine.dialect.connect(*arguments, **options)
        # MariaDB knows zones by name only once they have been loaded into it.
        connection.cursor().execute("SET time_zone = '-05:00'" if near.name == "mysql" else "SET TIME ZONE 'EST5EDT'")
        connection.commit()
        return connection

    hook = SimpleNamespace(conn_type=near.name, get_conn=get_conn)
    yield Engine(hook, near.dialect, url_engine(url).execute)
    if near.name != "duckdb":
        near.execute(f"DROP SCHEMA {name}" + " CASCADE" * (near.name == "postgres"))


def service_url(variable):
    assert os.environ.get(variable), f"set {variable} to the SQLAlchemy URL of a database that tests may write to"
    return os.environ[variable]


def spark_engine(folder):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(folder),
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    spark.sparkContext.setLogLevel("OFF")
    return Engine(spark, SPARK, lambda *statements: [spark.sql(statement) for statement in statements])
