"""Imported value, threshold and interval checks against Airflow's real operators, on one SQLite table."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_ledger import run_checks
from dq_ledger.authoring.exchange.from_common_sql import import_common_sql

DAYS = {"{{ ds }}": "today", "{{ macros.ds_add(ds, -7) }}": "week", "{{ macros.ds_add(ds, -1) }}": "day"}
METRICS = st.sampled_from(["COUNT(*)", "SUM(a)", "MAX(a)"])
QUERIES = METRICS.map("SELECT {} FROM t;".format)
NUMBERS = st.sampled_from([-2, 0, 1, 1.5, "2", 4])
TASKS = st.one_of(
    st.tuples(
        st.just("SQLValueCheckOperator"),
        st.fixed_dictionaries({"sql": QUERIES, "pass_value": NUMBERS}, optional={"tolerance": st.just(0.5)}),
    ),
    st.tuples(
        st.just("SQLThresholdCheckOperator"),
        st.fixed_dictionaries({"sql": QUERIES, "min_threshold": NUMBERS, "max_threshold": st.integers(4, 6)}),
    ),
    st.tuples(
        st.just("SQLIntervalCheckOperator"),
        st.fixed_dictionaries(
            {
                "table": st.just("t"),
                "metrics_thresholds": st.dictionaries(METRICS, st.sampled_from([0.5, 1.5, 2]), min_size=1),
            },
            optional={"days_back": st.just(1), "ratio_formula": st.just("relative_diff"), "ignore_zero": st.booleans()},
        ),
    ),
)
CELLS = st.lists(st.integers(-2, 4), max_size=3)


def render(sql):
    for template, day in DAYS.items():
        sql = sql.replace(template, day)
    return sql


def airflow_passes(kind, arguments, path):
    from airflow.providers.common.sql.operators import sql
    from airflow.providers.sqlite.hooks.sqlite import SqliteHook
    from airflow.sdk.exceptions import AirflowException

    class Hook(SqliteHook):
        def get_conn(self):
            return sqlite3.connect(path)

        def get_first(self, sql, parameters=None):
            return super().get_first(render(sql))

    operator = getattr(sql, kind)(task_id="check", **arguments)
    operator.get_db_hook = Hook
    try:
        operator.execute({})
    except (AirflowException, TypeError):  # A threshold is compared with None.
        return False
    return True


@settings(max_examples=120)
@given(task=TASKS, today=CELLS, before=CELLS)
def test_an_imported_check_gives_airflows_verdict(tmp_path, task, today, before):
    (kind, arguments), path = task, tmp_path / "t.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("PRAGMA synchronous = OFF; DROP TABLE IF EXISTS t; CREATE TABLE t (ds TEXT, a INTEGER)")
        earlier = "day" if "days_back" in arguments else "week"
        database.executemany(
            "INSERT INTO t VALUES (?, ?)", [("today", a) for a in today] + [(earlier, a) for a in before]
        )
    written = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    (tmp_path / "dag.py").write_text(f"{kind}(task_id='check', {written})")
    found = import_common_sql(tmp_path / "dag.py")
    report = run_checks(found.ruleset().rendered(render), f"sqlite:///{path}", table="t")
    assert (not report.blocked, report.errored, found.left_out) == (airflow_passes(kind, arguments, path), 0, [])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("SQLValueCheckOperator(sql='SELECT a FROM t', pass_value='open')", "pass_value is not a number"),
        ("SQLValueCheckOperator(sql='SELECT ?', pass_value=1, parameters=[1])", "has parameters"),
        ("SQLValueCheckOperator(sql='count.sql', pass_value=1)", "not in this file"),
        ("SQLThresholdCheckOperator(sql='SELECT 1', min_threshold='SELECT 0', max_threshold=2)", "min_threshold is no"),
        ("SQLIntervalCheckOperator(table=name(), metrics_thresholds={'COUNT(*)': 2})", "is worked out"),
    ],
)
def test_a_check_without_a_translation_is_listed(tmp_path, call, reason):
    (tmp_path / "dag.py").write_text(call)
    found = import_common_sql(tmp_path / "dag.py")
    assert (found.rules, [reason in each["reason"] for each in found.left_out]) == ([], [True])
