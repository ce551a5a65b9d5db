"""Slices on each engine and store: their labels, their days, and what shows that they have changed."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from support.engines import ruleset
from support.s3 import bucket  # noqa: F401

from dq_ledger import run_checks

RULES = ruleset(
    {"column": "x", "check": "not_null"}, {"check": "expression", "sql": "x <= (SELECT MAX(x) FROM {table})"}
)
SERVICE = pytest.mark.service


def slices(source, **options):
    report = run_checks(RULES, source, **{"by": "k", "as_of": "2024-03-04"} | options)
    assert not report.errored, report
    return {each.partition: each.rows for each in report.slices}


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        ("date", [date(2020, 1, 1), date(2024, 3, 1), date(2024, 3, 1), None], {"2024-03-01": 2, "NULL": 1}),
        (
            "timestamp",
            [datetime(2024, 3, 1, hour) for hour in (0, 23)] + [datetime(2024, 3, 2)],
            {"2024-03-01": 2, "2024-03-02": 1},
        ),
        ("text", ["eu", "EU", "eu ", "NULL", "", None], dict.fromkeys(["eu", "EU", "eu ", "'NULL'", "''", "NULL"], 1)),
        ("int", [20200101, 20240301], {"2024-03-01": 1}),
        ("int", [7, 10], {"7": 1, "10": 1}),
    ],
)
def test_each_value_is_a_slice(engine, kind, keys, expected):
    table = engine.table({"k": kind, "x": "int"}, [(key, 1) for key in keys])
    assert slices(engine.source, table=table, changed="x") == expected


@pytest.mark.parametrize(
    "name", ["duckdb", pytest.param("postgres", marks=SERVICE), pytest.param("mariadb", marks=SERVICE)]
)
def test_a_day_ends_when_it_does_for_the_session(far_engines, name):
    engine = far_engines(name)
    table = engine.table(
        {"k": "timestamptz", "x": "int"}, [(datetime(2024, 3, 2, h, tzinfo=UTC), 1) for h in (3, 4, 6)]
    )
    assert slices(engine.source, table=table, lookback="3d") == {"2024-03-01": 2, "2024-03-02": 1}


def test_the_log_of_an_iceberg_table_shows_what_has_changed(tmp_path, memory_ledger):
    from pyiceberg.catalog.sql import SqlCatalog

    def rows(*days):
        return pa.table({"k": [date(2024, 3, day) for day in days], "x": [1] * len(days)})

    catalog = SqlCatalog("tests", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path))
    catalog.create_namespace("shop")
    table, recorded = catalog.create_table("shop.orders", rows(1).schema), {"asset": "orders", "ledger": memory_ledger}
    for day in (1, 2):
        table.append(rows(day))
    assert slices(table, **recorded) == {"2024-03-01": 1, "2024-03-02": 1}
    table.append(rows(1, 3))
    assert slices(table, **recorded) == {"2024-03-01": 2, "2024-03-03": 1}


@SERVICE
def test_the_listing_of_a_bucket_shows_what_has_changed(bucket, memory_ledger):
    def put(day, text):
        bucket.client.put_object(Bucket=bucket.name, Key=f"orders/k={day}/0.csv", Body=text)

    def check():
        return slices(f"s3://{bucket.name}/orders", asset="a", ledger=memory_ledger, storage_options=bucket.options())

    for day in ("2020-01-01", "2024-03-01", "2024-03-02", "2024-03-03"):
        put(day, b"x,y\n1,1\n")
    assert len(check()) == 3
    put("2024-03-01", b"x,y\n2,1\n")
    assert check() == {"2024-03-01": 1, "2024-03-03": 1}
