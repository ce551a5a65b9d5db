"""The warehouses of the conformance suite, each behind its provider's own hook."""

import json
import os
from contextlib import closing
from dataclasses import dataclass

import pytest
from support.engines import Engine, service_url

from dq_ledger.airflow.hooks import database_hook
from dq_ledger.engine.sources.database import connection_of, dialect_of, driver_of

# Else the connector asks the clouds' metadata services where it runs.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"

WAREHOUSES = ("trino", "bigquery", "snowflake", "clickhouse")
MARKS = [pytest.mark.service, pytest.mark.warehouse]
TYPES = {
    "bigquery": {"text": "STRING", "char": "STRING", "decimal": "NUMERIC", "whole": "BIGNUMERIC"},
    "clickhouse": {"timestamp": "Nullable(DateTime64(6, 'UTC'))", "json": "Nullable(String)"}
    | {"timestamptz": "Nullable(DateTime64(6, 'America/Lima'))", "date": "Nullable(Date32)"},
    "snowflake": {"int": "NUMBER(37, 0)", "json": "VARCHAR", "timestamp": "TIMESTAMP_NTZ"},
}
# The tests that an engine cannot pass, and why.
GAPS = {
    "bigquery": {
        "test_column_names_are_taken_as_written": "it allows no such names",
    },
    "snowflake": {
        "test_allow_empty_passes_row_checks_and_skips_measures_without_a_value": "fakesnow sends no NULL timestamp",
    },
    "clickhouse": {
        "test_times_are_utc_whatever_the_zone_of_the_machine_or_the_connection": "each of its timestamps has a zone",
    },
}


def port_of(name):
    variable = f"DQ_TEST_{name.upper()}_PORT"
    assert os.environ.get(variable), f"set {variable}, as .ci/services/emulator.sh says"
    return int(os.environ[variable])


def connection(name):
    """The fields of an Airflow connection to a warehouse. The two hooks that have none for an address are given it."""
    if name == "trino":
        from sqlalchemy import make_url

        url = make_url(service_url("DQ_TEST_TRINO_URL"))
        where = {"host": url.host, "port": url.port, "schema": "default", "extra": {"catalog": "memory"}}
        return {"conn_type": "trino", "login": url.username} | where
    login, address = {"login": "tests", "password": "dummy"}, {"host": "127.0.0.1", "port": port_of(name)}
    if name == "clickhouse":
        return {"conn_type": "clickhouse", "extra": {"compress": False}} | login | address
    if name == "snowflake":
        from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
        from snowflake.connector import connect

        SnowflakeHook.get_conn = lambda hook: connect(**hook._get_conn_params(), protocol="http")
        extra = {"account": "dummy", "database": "shop"} | address
        return {"conn_type": "snowflake", "schema": "public", "extra": extra} | login
    from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
    from google.api_core.client_options import ClientOptions

    BigQueryHook.get_client_options = lambda *_: ClientOptions(api_endpoint=f"http://127.0.0.1:{address['port']}")
    return {"conn_type": "gcpbigquery", "extra": {"is_anonymous": True, "project": "dummy", "use_legacy_sql": True}}


@dataclass
class Warehouse(Engine):
    def column(self, name):
        """Snowflake would report it in upper case. Its emulator finds it by either."""
        return self.quoted(name) if self.name == "snowflake" else super().column(name)

    def type(self, kind):
        return TYPES.get(self.name, {}).get(kind) or super().type(kind)

    def literal(self, value, kind):
        if self.name == "trino" and value == float("inf"):
            return "INFINITY()"
        if self.name == "bigquery" and kind == "json" and value:
            return f"PARSE_JSON({super().literal(value, kind)})"
        if self.name == "bigquery" and kind in ("decimal", "whole") and value is not None:
            return f"'{value}'"
        return super().literal(value, kind)


def warehouse_engine(name):
    os.environ[f"AIRFLOW_CONN_TESTS_{name.upper()}"] = json.dumps(connection(name))
    hook = database_hook(f"tests_{name}")

    def execute(*statements):
        with closing(connection_of(hook)) as opened:
            driver = driver_of(opened)
            for statement in statements:
                (cursor := driver.cursor(streamed=False)).execute(driver.statement(statement))
                if name == "trino":  # It runs a statement only as far as its result is read.
                    cursor.fetchall()

    return Warehouse(hook, dialect_of(hook), execute)
