"""Each warehouse's connection type under a task, through its provider's own hook and driver."""

import json
import sys
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import sqlalchemy
from support.dag_runs import airflow  # noqa: F401
from support.engines import NOW, ruleset, url_engine
from support.file_checks import report
from support.warehouses import wires
from support.warehouses.engines import MARKS, connection

from dq_ledger.airflow.hooks import database_hook
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.database import dialect_of
from dq_ledger.errors import SourceError

pytestmark = MARKS
COLUMNS, ROWS = {"id": "int", "amount": "int"}, [(1, 10), (1, 20), (2, -5), (3, None)]
RULES = [
    {"name": "a", "column": "id", "check": "unique"},
    {"name": "b", "column": "amount", "check": "between", "min": 0},
    {"name": "c", "column": "amount", "check": "sum", "condition": {"equal_to": 25}},
    {"name": "d", "check": "expression", "sql": "id <> 2 OR '%%' = '%'"},
    {"name": "e", "check": "expression", "sql": "id <= (SELECT MAX(id) FROM {table})"},
]
LOGIN = {"host": "127.0.0.1", "login": "tests", "password": "dummy"}
REDSHIFT_VIEWS = (
    "CREATE OR REPLACE VIEW svv_columns AS SELECT table_schema::text, table_name::text, column_name::text,"
    " data_type::text, ordinal_position::int FROM information_schema.columns",
    "CREATE OR REPLACE VIEW svv_all_columns AS SELECT 'shared' AS database_name, table_schema AS schema_name,"
    " table_name, column_name, data_type, ordinal_position FROM svv_columns",
)


@pytest.fixture
def warehouse(engines, tmp_path):
    """Gives a connection type's fields, and the name of a table there."""

    @contextmanager
    def of(kind):
        if kind == "databricks":
            with wires.databricks(engines("spark").source) as port:
                extra = {"http_path": "/sql", "_connection_uri": f"http://127.0.0.1:{port}/sql"}
                extra |= {"enable_telemetry": False, "_retry_stop_after_attempts_count": 1}
                fields = {"conn_type": kind, "host": "127.0.0.1", "password": "dummy", "extra": extra}
                yield fields, engines("spark").table(COLUMNS, ROWS)
        elif kind == "redshift":
            url = sqlalchemy.make_url((postgres := engines("postgres")).source)
            postgres.execute(*REDSHIFT_VIEWS)
            with wires.redshift(url.port) as port:
                login = {"login": url.username, "password": url.password or "dummy", "schema": url.database}
                fields = LOGIN | login | {"conn_type": kind, "port": port, "extra": {"ssl": False}}
                yield fields, postgres.table(COLUMNS, ROWS)
            postgres.execute("DROP VIEW svv_all_columns, svv_columns")
        elif kind == "mssql":
            with wires.sql_server(path := f"{tmp_path}/mssql.db") as port:
                yield LOGIN | {"conn_type": kind, "port": port}, url_engine(f"duckdb:///{path}").table(COLUMNS, ROWS)
        else:
            name = "bigquery" if kind in ("gcpbigquery", "google_cloud_platform") else kind
            yield connection(name) | {"conn_type": kind}, engines(name).table(COLUMNS, ROWS)

    return of


@pytest.mark.parametrize(
    "kind",
    ["snowflake", "gcpbigquery", "google_cloud_platform", "databricks", "redshift", "mssql", "trino", "clickhouse"],
)
def test_a_task_checks_a_table_and_quarantines_its_bad_rows(airflow, warehouse, kind, monkeypatch, tmp_path):
    with warehouse(kind) as (fields, table):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields))
        arguments = {"conn_id": "shop", "table": table, "rules": RULES, "quarantine": f"{tmp_path}/bad"}
        airflow.define(f"with DAG('d'):\n    DQCheckOperator(task_id='check', **{arguments!r})")
        assert airflow.run("d") == {"check": "failed"}
    results = airflow.sql("SELECT status, message FROM rule_history ORDER BY rule")
    assert results == [
        *[("fail", "1 of 4 rows fails")] * 2,
        ("pass", None),
        ("fail", "1 of 4 rows fails"),
        ("pass", None),
    ]
    bad = [list(row.values()) for row in pq.read_table(next((tmp_path / "bad").iterdir())).to_pylist()]
    assert sorted((row[0], row[-1]) for row in bad) == [(1, ["a"]), (2, ["b", "d"])]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("databricks", "Invalid access token"), ("mssql", "Login failed"), ("clickhouse", "Authentication failed")],
)
def test_a_refused_login_is_told_without_the_password(warehouse, kind, cause, monkeypatch):
    with warehouse(kind) as (fields, table):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields | {"password": "hunter2"}))
        message = evaluate(ruleset(*RULES), database_hook("shop"), table=table, now=NOW).unreachable
    assert cause in message
    assert "check its address and login" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("kind", ["databricks", "redshift"])
def test_values_are_ranked_in_the_sql_of_engines_that_the_suite_does_not_run_on(warehouse, kind, monkeypatch):
    with warehouse(kind) as (fields, table):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields))
        rules = [{"column": "amount", "check": "no_gaps", "step": 10}]
        rules += [{"column": "amount", "check": "outliers", "factor": 0.5}]
        assert [each.observed for each in report(database_hook("shop"), *rules, table=table).results] == [1, 1]


def test_the_databricks_hook_can_be_used_again(warehouse, monkeypatch):
    with warehouse("databricks") as (fields, table):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields))
        hook = database_hook("shop")
        with hook.get_conn() as own:
            assert [report(hook, RULES[0], table=table).failed for _ in range(2)] == [1, 1]
            assert own.open


def test_a_missing_provider_is_named(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", '{"conn_type": "databricks"}')
    monkeypatch.setitem(sys.modules, "airflow.providers.databricks.hooks.databricks_sql", None)
    with pytest.raises(SourceError, match="pip install apache-airflow-providers-databricks"):
        database_hook("shop")


def test_redshift_looks_for_a_table_in_the_database_that_is_named(warehouse, monkeypatch):
    from dq_ledger.engine.sources.opening import open_source

    with warehouse("redshift") as (fields, table):
        monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields))
        for database in (fields["schema"], "shared"):
            with open_source(database_hook("shop"), f"{database}.public.{table}") as data:
                assert [column.name for column in data.rows.table.columns] == list(COLUMNS)
        with pytest.raises(SourceError, match="has no table"), open_source(database_hook("shop"), f"x.public.{table}"):
            pass


@pytest.mark.parametrize(
    ("server", "extra", "name"),
    [
        ("Microsoft SQL Server", {}, "SQL Server"),
        ("Teradata", {}, "standard SQL"),
        ("Teradata", {"dialect": "snowflake"}, "Snowflake"),
    ],
)
def test_an_odbc_connection_gets_the_dialect_of_its_server(server, extra, name, monkeypatch):
    """The driver needs a system library, so only the hook is real."""
    opened = SimpleNamespace(getinfo={17: server}.get, close=lambda: None)
    monkeypatch.setitem(sys.modules, "pyodbc", SimpleNamespace(Connection=None, Row=None, connect=lambda *_: opened))
    monkeypatch.delitem(sys.modules, "airflow.providers.odbc.hooks.odbc", raising=False)
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(LOGIN | {"conn_type": "odbc", "extra": extra}))
    assert dialect_of(database_hook("shop")).name == name


def test_a_bigquery_column_may_be_named_like_its_table(engines):
    table = engines("bigquery").table({"country": "text"}, ["a", None, "a"], "country")
    rules = [{"column": "country", "check": check} for check in ("not_null", "unique")]
    rules += [{"check": "expression", "sql": f"{name} IS NOT NULL"} for name in ("country", "{table}.country")]
    rules += [{"column": "country", "check": "references", "to": "shop.country", "nulls": "fail"}]
    assert engines("bigquery").observe(f"shop.{table}", *rules) == [1] * 5


def test_bigquerys_quarantine_takes_float_keys_arrays_and_structs(engines, tmp_path):
    bigquery = engines("bigquery")
    row = "(0.5, [1, 2], STRUCT(NUMERIC '1.5', TIMESTAMP '2024-01-01'), b'a')"
    columns = "x FLOAT64, list ARRAY<INT64>, pair STRUCT<n NUMERIC, t TIMESTAMP>, raw BYTES"
    bigquery.execute(f"CREATE TABLE nested ({columns})", f"INSERT INTO nested VALUES {row}, {row}")
    found = report(bigquery.source, {"column": "x", "check": "unique"}, table="shop.nested", quarantine=tmp_path)
    pair = {"n": Decimal("1.5"), "t": datetime(2024, 1, 1, tzinfo=UTC)}
    assert found.quarantine_note is None
    assert pq.read_table(found.quarantine).to_pylist() == [
        {"x": 0.5, "list": [1, 2], "pair": pair, "raw": b"a", "dq_failed_rules": ["r0"]}
    ]


@pytest.mark.parametrize("scheme", ["clickhouse", "unknown"])
def test_clickhouse_finds_orphans_and_no_value_where_it_would_fill_in_defaults(engines, scheme, monkeypatch):
    clickhouse, fields = engines("clickhouse"), connection("clickhouse")
    clickhouse.execute(
        "CREATE OR REPLACE TABLE children ORDER BY id AS SELECT number AS id FROM numbers(10)",
        "CREATE OR REPLACE TABLE parents ORDER BY id AS SELECT number + 1 AS id FROM numbers(2)",
    )
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps(fields | {"login": "reader"}))
    hook = SimpleNamespace(conn_type=scheme, get_conn=database_hook("shop").get_conn)
    rules = [{"column": "id", "check": "references", "to": "parents"}]
    rules += [{"column": "id", "check": "reconcile", "aggregate": "min", "to": "parents", "to_where": "id > 9"}]
    outcomes = evaluate(ruleset(*rules), hook, table="children", now=NOW).results
    assert [(each.status, each.value) for each in outcomes] == [("fail", 8), ("fail", None)]


def test_clickhouse_is_reached_by_its_url_and_reads_its_own_types(engines):
    columns = "a LowCardinality(Nullable(String)), b FixedString(3), c Enum8('x' = 1), d UInt64, e Date, f UUID"
    row = "('x', 'x', 'x', 18446744073709551615, '2024-03-01', '123e4567-e89b-12d3-a456-426614174000')"
    engines("clickhouse").execute(
        f"CREATE OR REPLACE TABLE own ({columns}) ORDER BY d", f"INSERT INTO own VALUES {row}, {row}"
    )
    rules = [{"column": name, "check": "forbidden_values", "values": ["x"]} for name in "abc"]
    rules += [{"column": "d", "check": "sum", "condition": {"geq_to": 0}}, {"column": "f", "check": "unique"}]
    rules += [{"column": "e", "check": "freshness", "max_age": "1d"}]
    url = f"clickhousedb://tests:dummy@127.0.0.1:{connection('clickhouse')['port']}/default?compress=false"
    outcomes = evaluate(ruleset(*rules), url, table="own", now=NOW).results
    assert [each.value for each in outcomes] == [2, 2, 2, 2**65 - 2, 1, 12 * 3600]
