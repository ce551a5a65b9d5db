"""In a database that is not on UTC, users' SQL goes by its zone, and our own comparisons stay as they are."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.file_checks import report

FAR = ["duckdb", *(pytest.param(name, marks=pytest.mark.service) for name in ("postgres", "mariadb", "spark"))]
EVENING = datetime(2024, 1, 2, 3, tzinfo=UTC)
"""22:00 on 1 January in New York."""


@pytest.fixture(params=FAR)
def far(request, far_engines):
    return far_engines(request.param)


def in_own_session(engine, sql):
    if engine.name == "spark":
        return engine.source.sql(sql).collect()
    connection = engine.source.get_conn()
    try:
        cursor = connection if engine.name == "duckdb" else connection.cursor()
        cursor.execute(sql)
        return cursor.fetchall()
    finally:
        connection.close()


def test_a_day_in_users_sql_is_their_databases_day(far):
    table = far.table({"x": "int", "tz": "timestamptz"}, [(None, EVENING), (None, EVENING + timedelta(hours=3))])
    day, rule = "CAST(tz AS DATE) = '2024-01-01'", {"column": "x", "check": "not_null"}
    outcomes = far.evaluate(table, rule, where=day).results
    outcomes += far.evaluate(table, rule | {"where": day}, {"check": "expression", "sql": f"NOT ({day})"}).results
    assert [(each.value, len(in_own_session(far, each.failing_sql))) for each in outcomes] == [(1, 1)] * 3


def test_our_own_comparisons_are_in_utc_also_in_the_failing_sql(far):
    columns = {"tz": "timestamptz", "ts": "timestamp", "plain": "text", "zoned": "text"}
    table = far.table(columns, [(EVENING, EVENING.replace(tzinfo=None), "2024-01-02 03:00", "2024-01-02T04:00+01")])
    rules = [{"column": name, "check": "forbidden_values", "values": [EVENING]} for name in ("tz", "ts")]
    rules += [{"column": name, "check": "between", key: EVENING} for name in columns for key in ("above", "below")]
    rules += [{"column": name, "check": "compare", "op": "!=", "other": "tz"} for name in columns]
    rules += [{"column": "tz", "check": "not_matches", "pattern": "^2024-01-02 03:00"}]
    outcomes = far.evaluate(table, *rules).results
    assert [(each.value, len(in_own_session(far, each.failing_sql))) for each in outcomes] == [(1, 1)] * len(rules)
    ages = [{"column": name, "check": "freshness", "max_age": "2h"} for name in columns]
    assert far.observe(table, *ages, now=EVENING + timedelta(hours=1)) == [3600] * 4
    others = [{"column": name, "check": "references", "to": table, "to_column": "tz"} for name in columns]
    assert far.observe(table, *others, {"check": "reconcile", "to": table, "key": "tz", "to_key": "ts"}) == [0] * 5
    assert far.observe(table, {"column": "tz", "check": "max", "condition": {"geq_to": EVENING}}) == [EVENING]


def test_a_files_failing_sql_gives_what_was_counted_in_any_zone(tmp_path):
    pq.write_table(pa.table({"x": [-1], "tz": [EVENING]}), path := tmp_path / "t.parquet")
    rules = [{"column": "x", "check": "between", "min": 0, "where": "CAST(tz AS DATE) = '2024-01-02'"}]
    rules += [{"column": "tz", "check": "between", "above": EVENING}]
    for result in report(path, *rules).results:
        with duckdb.connect() as own:
            own.execute("SET TimeZone = 'America/New_York'")
            assert (result.value, len(own.sql(result.failing_sql).fetchall())) == (1, 1)


def test_the_hour_that_comes_twice_is_two_hours(far):
    table = far.table({"x": "timestamptz"}, [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (4, 5, 6, 7)])
    rules = [{"column": "x", "check": "unique"}, {"column": "x", "check": "no_gaps", "step": "1h"}]
    assert far.observe(table, *rules) == [0, 0]


def test_a_time_without_a_zone_may_be_one_that_the_sessions_clocks_skip(far):
    times = [datetime(2024, 3, 10, hour, 30) for hour in (1, 2, 3)]
    table = far.table({"x": "timestamp", "text": "text"}, [(each, str(each)) for each in times])
    rules = [{"column": name, "check": "no_gaps", "step": "1h"} for name in ("x", "text")]
    rules += [{"column": name, "check": "between", "below": times[2]} for name in ("x", "text")]
    assert far.observe(table, *rules, {"column": "x", "check": "compare", "op": "=", "other": "text"}) == [
        0,
        0,
        1,
        1,
        0,
    ]


def test_the_day_on_which_clocks_go_back_is_no_gap(engine):
    def midnights(zone, *start, days=range(8)):
        return [(datetime(*start, tzinfo=ZoneInfo(zone)) + timedelta(n)).astimezone(UTC) for n in days]

    series = {
        "berlin": midnights("Europe/Berlin", 2024, 10, 24),
        "york": midnights("America/New_York", 2021, 11, 4),
        "sydney": midnights("Australia/Sydney", 2024, 4, 4),
        "lacking": midnights("Europe/Berlin", 2024, 10, 24, days=[0, 1, 2, 4, 5, 6, 7, 8]),
        "june": [datetime(2024, 6, 1 + n, int(n > 3), tzinfo=UTC) for n in range(8)],
    }
    table = engine.table(dict.fromkeys(series, "timestamptz"), list(zip(*series.values(), strict=True)))
    rules = [{"column": name, "check": "no_gaps", "step": "1d"} for name in series]
    assert engine.observe(table, *rules) == [0, 0, 0, 1, 1]


def test_the_first_days_of_months_have_no_gap(engine):
    firsts = [datetime(2024, n, 1, tzinfo=ZoneInfo("Europe/Berlin")).astimezone(UTC) for n in (1, 2, 3, 4, 9, 10, 11)]
    table = engine.table({"x": "timestamptz"}, firsts)
    assert engine.observe(table, {"column": "x", "check": "no_gaps", "step": "31d"}) == [1]
