"""Hooks, URLs, tags, time limits and cancelling."""

import os
import signal
import socket
import sqlite3
import threading
from datetime import timedelta

import pytest
import sqlalchemy
from support.engines import NOW, ruleset

from dq_ledger.engine.cancel import Cancellation, CancelledError
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.database import Database
from dq_ledger.engine.sources.source import Limits
from dq_ledger.engine.sources.spark import SparkSession
from dq_ledger.engine.sql.dialects import dialect_named

UNIQUE = {"column": "x", "check": "unique"}
ENDLESS = (
    "SELECT SUM("
    + " * ".join(f"{name}.x" for name in "abcdef")
    + ") FROM "
    + ", ".join(f"{{table}} {name}" for name in "abcdef")
)


def custom(sql):
    return {"check": "custom_sql", "sql": sql, "condition": {"equal_to": 1}}


def endless_on(engine):
    # Spark's generated loops over a cross join never look up, and would hold its cores after the job was cancelled.
    return custom("SELECT MAX(HASH(id)) FROM RANGE(0, 100000000000000, 1, 1)" if engine.name == "spark" else ENDLESS)


class Hook:
    """As little of a hook as the engine needs, with rows as dicts."""

    def __init__(self, path, conn_type="sqlite"):
        self.path, self.conn_type, self.statements = path, conn_type, []

    def get_conn(self):
        connection = sqlite3.connect(self.path)
        connection.row_factory = lambda cursor, row: {
            column[0]: value for column, value in zip(cursor.description, row, strict=True)
        }
        connection.set_trace_callback(self.statements.append)
        return connection


@pytest.fixture(scope="module")
def slow(engine):
    return engine.table({"x": "float"}, [n / 200 for n in range(200)])


def later(action, seconds=0.3):
    timer = threading.Timer(seconds, action)
    timer.start()
    return timer


def test_a_slow_query_is_that_rules_error(engine, slow):
    limit = timedelta(seconds=15 if engine.name == "spark" else 1)
    assert engine.observe(slow, UNIQUE) == [0]  # An engine that has just started is slow on any query.
    endless, other = engine.evaluate(slow, endless_on(engine), UNIQUE, timeout=limit).results
    assert (endless.status, other.status) == ("error", "pass"), other.message
    assert endless.message.startswith("the query took over")


def test_cancelling_stops_the_query(engine, slow):
    cancellation = Cancellation()
    later(cancellation.cancel, 5 if engine.name == "spark" else 0.3)
    with pytest.raises(CancelledError):
        engine.evaluate(slow, endless_on(engine), cancel=cancellation, timeout=None)


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_ctrl_c_stops_the_query(engines, name, request):
    # A shell starts a background job with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    table = engines(name).table({"x": "float"}, [n / 200 for n in range(200)])
    later(lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        engines(name).evaluate(table, custom(ENDLESS))
    assert engines(name).observe(table, UNIQUE) == [0]


def test_rows_as_dicts_give_the_same_results_and_queries_are_tagged(sqlite):
    hook, table = Hook(sqlalchemy.make_url(sqlite.source).database), sqlite.table({"x": "int"}, [1, 1, None])
    rules = ruleset(UNIQUE, {"column": "x", "check": "not_null"}, custom("SELECT MAX(x) FROM {table}"))
    evaluation = evaluate(rules, hook, table=table, now=NOW, tag={"dag": "a */ DROP %s", "task": "check"})
    assert [each.value for each in evaluation.results] == [1, 1, 1]
    assert hook.statements[-1].startswith("/* dq-ledger dag=a____DROP__s task=check */ SELECT")


def test_an_unknown_hook_gets_standard_sql(sqlite):
    hook, table = Hook(sqlalchemy.make_url(sqlite.source).database, "new"), sqlite.table({"x": "int"}, [1, 1, 10])
    rules = [
        UNIQUE,
        {"column": "x", "check": "between", "max": 9},
        {"column": "x", "check": "accepted_values", "values": [1]},
    ]
    rules += [
        {"column": "x", "check": check, "condition": {"geq_to": 0}} | keys
        for check, keys in [("mean", {}), ("quantile", {"q": 0.75})]
    ]
    outcomes = evaluate(
        ruleset(*rules, {"column": "x", "check": "matches", "pattern": "1"}), hook, table=table, now=NOW
    ).results
    assert [each.value for each in outcomes] == [1, 1, 1, 4, 5.5, None]
    assert "needs regular expressions, which standard SQL lacks" in outcomes[-1].message


@pytest.mark.parametrize("name", ["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.service)])
def test_airflows_own_hooks_work(engines, name, monkeypatch):
    from airflow.sdk import BaseHook, Connection

    url = sqlalchemy.make_url(engines(name).source)
    server = {
        "host": url.host,
        "port": url.port,
        "login": url.username,
        "password": url.password,
        "schema": url.database,
    }
    keys = server | {"extra": '{"cursor": "dictcursor"}'} if url.host else {"host": url.database}
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", Connection(conn_id="shop", conn_type=name, **keys).as_json())
    table = engines(name).table({"x": "text"}, ["a%", "a%", "b"])
    rules = ruleset(UNIQUE | {"where": "x LIKE 'a%'"}, {"column": "x", "check": "matches", "pattern": "%$"})
    assert [each.value for each in evaluate(rules, BaseHook.get_hook("shop"), table=table, now=NOW).results] == [
        1,
        1,
    ]


@pytest.mark.service
@pytest.mark.parametrize(("name", "call"), [("postgres", "NEXTVAL('{}')"), ("mariadb", "NEXTVAL({})")])
def test_the_transaction_only_reads(engines, name, call):
    engine = engines(name)
    engine.execute(f"CREATE SEQUENCE {engine.prefix}")
    (outcome,) = engine.evaluate(
        engine.table({"x": "int"}, [1]), custom(f"SELECT {call.format(engine.prefix)}")
    ).results
    engine.execute(f"DROP SEQUENCE {engine.prefix}")
    assert outcome.status == "error"
    assert "read only" in outcome.message.lower().replace("-", " ")


@pytest.mark.parametrize("scheme", ["postgresql", "mysql"])
def test_a_dead_connection_gives_one_message_without_the_password(scheme):

    with socket.socket() as closed:  # Bound, so that nobody else has the port, but not listening.
        closed.bind(("127.0.0.1", 0))
        url = f"{scheme}://ann:hunter2@127.0.0.1:{closed.getsockname()[1]}/shop"
        evaluation = evaluate(ruleset(UNIQUE), url, table="t", now=NOW)
    assert evaluation.unreachable.startswith(f"cannot connect to {scheme}://127.0.0.1:")
    assert "hunter2" not in repr(evaluation)


@pytest.mark.parametrize("scheme", ["sqlite", "duckdb"])
def test_a_missing_database_file_is_not_created(tmp_path, scheme):
    assert (
        "there is no file" in evaluate(ruleset(UNIQUE), f"{scheme}:///{tmp_path}/a.db", table="t", now=NOW).unreachable
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.service
def test_a_spark_frame_is_checked_in_spark_and_left_as_it_was(engines):
    spark = engines("spark").source
    frame = spark.sql("SELECT id % 3 AS x, named_struct('a b', nullif(id, 0)) AS s FROM range(5)").cache()
    rules = ruleset(UNIQUE, {"column": "s.A B", "check": "not_null"})
    before = (spark.conf.get("spark.sql.session.timeZone"), spark.catalog.listTables())
    assert [each.value for each in evaluate(rules, frame, now=NOW).results] == [2, 1]
    assert (spark.conf.get("spark.sql.session.timeZone"), spark.catalog.listTables()) == before
    assert frame.storageLevel.useMemory


@pytest.mark.service
def test_spark_and_its_description_for_databricks_know_padded_columns(engines):
    spark = engines("spark")
    spark.execute(
        "CREATE TABLE padded (x CHAR(5), s STRUCT<a: CHAR(5)>, d INT) USING parquet PARTITIONED BY (d)",
        "INSERT INTO padded VALUES ('ab', NAMED_STRUCT('a', 'ab'), 1)",
    )
    spark.made.append("padded")
    assert spark.observe("padded", *({"column": name, "check": "length", "max": 2} for name in ("x", "s.a"))) == [0, 0]
    databricks = Database(dialect_named("databricks"), lambda: None, Limits(), "Spark")
    databricks._connect = lambda: SparkSession(spark.source, Limits())
    assert [each.type for each in databricks.table("padded").columns] == ["char(5)", "struct<a:char(5)>", "int"]
