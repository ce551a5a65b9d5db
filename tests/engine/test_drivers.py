"""Drivers, hooks and their errors. Those that the tests cannot run have stand-ins with the quirks of their source."""

import sqlite3
from datetime import timedelta
from decimal import Decimal

import pytest
import sqlalchemy
from support.engines import NOW, ruleset
from support.file_checks import report

from dq_ledger.airflow.hooks import database_hook
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.database import DatabaseSession, driver_of
from dq_ledger.engine.sources.failures import QueryError, explained
from dq_ledger.engine.sources.source import Limits
from dq_ledger.engine.sql.dialects import dialect_named
from dq_ledger.errors import SourceError


class BigQueryHook:
    """The hook, its connection and its cursor in one. It answers with values as the real cursor spells them."""

    __module__ = "airflow.providers.google.cloud.hooks.bigquery"
    conn_type, use_legacy_sql = "gcpbigquery", True

    def get_conn(self):
        return self

    cursor = close = get_conn

    def execute(self, sql):
        assert not self.use_legacy_sql
        types, self.rows = ["STRING", "STRING"], [["at", "TIMESTAMP"], ["price", "NUMERIC"]]
        if "INFORMATION_SCHEMA" not in sql:
            types, self.rows = ["INTEGER", "TIMESTAMP", "NUMERIC"], [[2, (NOW - timedelta(hours=1)).timestamp(), "0.3"]]
        self.description = [("", each) for each in types]

    def fetchmany(self, size):
        rows, self.rows = self.rows, []
        return rows


def test_the_bigquery_hook_is_spoken_to_in_standard_sql_and_its_values_are_typed():
    rules = [{"column": "at", "check": "freshness", "max_age": "2h"}]
    rules += [{"column": "price", "check": "max", "condition": {"leq_to": 0.3}}]
    outcomes = evaluate(ruleset(*rules), BigQueryHook(), table="shop.orders", now=NOW).results
    assert [(each.status, each.value) for each in outcomes] == [("pass", 3600), ("pass", Decimal("0.3"))]


def test_percent_signs_reach_bigquery_through_its_own_driver():
    connection = type("Connection", (), {"__module__": "google.cloud.bigquery.dbapi.connection"})()
    assert driver_of(connection).statement("'5%' '%%'").replace("%%", "%") == "'5%' '%%'"


def test_a_hook_that_keeps_its_connection_can_be_used_again(sqlite):
    class Keeping:
        conn_type, _sql_conn = "sqlite", None

        def get_conn(self):
            self._sql_conn = self._sql_conn or sqlite3.connect(sqlite.source.removeprefix("sqlite:///"))
            return self._sql_conn

    hook, table = Keeping(), sqlite.table({"x": "int"}, [1, 1])
    rules = ruleset({"column": "x", "check": "unique"})
    assert [evaluate(rules, hook, table=table, now=NOW).results[0].value for _ in range(2)] == [1, 1]


@pytest.mark.service
def test_redshifts_transaction_is_our_own_and_ends_after_an_error(engines):
    """On Postgres, which takes the same statements."""
    import psycopg2

    url = engines("postgres").source.replace("+psycopg", "")
    session = DatabaseSession(dialect_named("redshift"), lambda: psycopg2.connect(url), Limits())
    with pytest.raises(QueryError):
        session.fetch("SELECT nope")
    assert session.fetch("SELECT CURRENT_SETTING('transaction_read_only')") == [("on",)]
    assert session.connection.notices == []  # It warns of a BEGIN inside a transaction.
    session.close()


@pytest.mark.service
@pytest.mark.parametrize("name", ["postgres", "mariadb"])
def test_a_server_that_refuses_the_login_is_quoted_without_the_password(engines, name):
    url = sqlalchemy.make_url(engines(name).source).set(username="nobody", password="hunter2")
    message = evaluate(ruleset({"column": "x", "check": "unique"}), url, table="t", now=NOW).unreachable
    assert "nobody" in message
    assert message.endswith("check its address and login")
    assert "hunter2" not in message


def test_a_quarantine_asks_for_no_more_rows_than_it_keeps(sqlite, tmp_path, monkeypatch):
    """Redshift's driver, for one, fetches all rows of a query before it gives the first."""
    sent, stream = [], DatabaseSession.stream
    monkeypatch.setattr(DatabaseSession, "stream", lambda own, sql, *n: sent.append(sql) or stream(own, sql, *n))
    table = sqlite.table({"x": "int"}, [None] * 9)
    report(sqlite.source, {"column": "x", "check": "not_null"}, table=table, quarantine=tmp_path, quarantine_limit=2)
    assert [len(sqlite.select(table, sql)) <= 3 for sql in list(sent)] == [True]


def test_a_database_that_the_hook_would_ignore_is_refused(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "sqlite:///shop.db")
    with pytest.raises(SourceError, match="would ignore database"):
        database_hook("shop", "other")


def error(*args, **attributes):
    return type("Error", (Exception,), attributes)(*args)


@pytest.mark.parametrize(
    ("of_the_sql", "of_a_cell"),
    [
        (
            error({"C": "42703", "M": 'column "nope" does not exist'}),
            error({"C": "XX000", "M": "Invalid digit secret"}),
        ),
        (
            error(207, b"Invalid column name 'nope'.DB-Lib error message 20018"),
            error(245, b"Conversion failed: secret"),
        ),
        (error("42S22", "[42S22] Invalid column name 'nope'."), error("22018", "Conversion failed: secret")),
        (
            error(error_name="COLUMN_NOT_FOUND", message="line 1:8: Column 'nope' cannot be resolved"),
            error(error_name="INVALID_CAST_ARGUMENT", message="Cannot cast secret to INT"),
        ),
        (
            error("000904 (42000): SQL compilation error: error line 1\ninvalid identifier 'NOPE'", sqlstate="42000"),
            error("100038 (22018): Numeric value secret is not recognized", sqlstate="22018"),
        ),
        (
            error("[UNRESOLVED_COLUMN.WITH_SUGGESTION] A column with name `nope` cannot be resolved. SQLSTATE: 42703"),
            error("[CAST_INVALID_INPUT] The value secret SQLSTATE: 42703 cannot be cast. SQLSTATE: 22018"),
        ),
        (error("400 Unrecognized name: nope at [1:8]"), error("400 Bad int64 value: secret")),
    ],
    ids=["redshift", "pymssql", "odbc", "trino", "snowflake", "databricks", "bigquery"],
)
def test_a_fault_of_the_sql_is_told_and_a_cell_is_not(of_the_sql, of_a_cell):
    assert "nope" in str(explained(of_the_sql, "SELECT nope")).lower()
    assert "secret" not in str(explained(of_a_cell, "SELECT nope"))


def named(name, *args):
    return type(name, (Exception,), {})(*args)


@pytest.mark.parametrize(
    ("raised", "told"),
    [
        (error("400 Cannot query over table 'shop.t' without a filter over column(s) 'day'"), "its partition column"),
        (error("400 POST https://host/jobs: Cannot query over table 'shop.t' without a filter"), "to_where"),
        (error("403 Quota exceeded: Your project exceeded quota for free query bytes scanned"), "a quota"),
        (error("500 Query exceeded limit for bytes billed: 1000. 10485760 or higher required."), "read more than"),
        (error("400 Resources exceeded during query execution: secret"), "ran out of memory"),
        (named("RefreshError", "invalid_grant: Invalid JWT Signature."), "login was refused"),
        (error("000606 (57P03): 01b2: No active warehouse selected in the current session."), "set warehouse"),
        (error("090105 (22000): Cannot perform DESCRIBE.", sqlstate="22000"), "no database or schema"),
        (error("002003 (02000): SQL compilation error:\nDatabase 'SHOP' does not exist"), "'SHOP' does not exist"),
        (named("HttpError", "error 401: b'Unauthorized'"), "login was refused"),
        (error(error_name="MISSING_SCHEMA_NAME", message="line 1:17: Schema must be specified"), "hive.shop.orders"),
        (error(error_name="MISSING_CATALOG_NAME", message="line 1:17: Catalog must be specified"), "the connection"),
        (error(error_name="QUERY_QUEUE_FULL", message="Too many queued queries"), "try again later"),
        (error("Code: 201. DB::Exception: Quota for user x has been exceeded. (QUOTA_EXCEEDED)"), "a quota"),
        (error("Code: 47. DB::Exception: Unknown x in scope SELECT secret. (UNKNOWN_IDENTIFIER)"), "Unknown x"),
        (error("400 Bad int64 value: Quota exceeded secret"), "the query failed"),
    ],
)
def test_a_warehouses_everyday_errors_give_their_cause(raised, told):
    assert told in (message := str(explained(raised, "SELECT x FROM shop.t")))
    assert "secret" not in message


def test_a_query_is_not_tried_again_in_parts_once_a_quota_is_used_up():
    class Spent(BigQueryHook):
        tries = 0

        def execute(self, sql):
            if "INFORMATION_SCHEMA" not in sql:
                self.tries += 1
                raise error("403 Quota exceeded: Your project exceeded quota for free query bytes scanned")
            super().execute(sql)

    Spent.__module__, hook = BigQueryHook.__module__, Spent()
    rules = ruleset(*({"column": name, "check": "not_null"} for name in ("at", "price")))
    assert "a quota" in evaluate(rules, hook, table="shop.orders", now=NOW).unreachable
    assert hook.tries == 1
