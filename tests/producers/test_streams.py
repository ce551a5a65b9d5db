from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, count
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from freezegun import freeze_time
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import DQError, DQStreamOperator, check_stream, connect, evaluate_gate, run_checks
from dq_ledger.engine.sources import spool

NOT_NULL, UNIQUE = {"column": "a", "check": "not_null"}, {"column": "a", "check": "unique"}
POSITIVE = {"condition": {"greater_than": 0}}
MEASURES = ("null_ratio", "distinct_count", "min", "max", "sum", "mean", "stddev")
ALL_KINDS = [
    NOT_NULL,
    UNIQUE,
    {"columns": ["a", "b"], "check": "unique"},
    *({"column": "a", "check": name, **POSITIVE} for name in MEASURES),
    {"column": "a", "check": "quantile", "q": 0.5, **POSITIVE},
    {"column": "a", "check": "between", "min": 1},
    {"column": "a", "check": "length", "max": 1},
    {"column": "a", "check": "outliers"},
    {"column": "a", "check": "no_gaps"},
    {"column": "a", "check": "accepted_values", "values": [1, 2]},
    {"column": "b", "check": "required_values", "values": ["x", "y"]},
    {"check": "row_count", "group_by": "b", "condition": {"geq_to": 2}},
    {"check": "expression", "sql": "a > 1", "where": "b = 'x'"},
    {"check": "schema", "columns": {"a": "integer"}, "allow_extra": False},
]
VALUES = [[1, 2, 5], [1.0, 2.5], ["1", "x"], [True], [Decimal("1.5"), Decimal("2.25")], [date(2024, 1, 1)]]
VALUES += [[datetime(2024, 1, 1, 6)], [2**70], [{"k": 1}, {"l": "x"}]]


def rules(*listed, **keys):
    return {"name": "r", "rules": listed, **keys}


def column(*batches):
    return ([{"a": value} for value in batch] for batch in batches)


def results(report):
    def rounded(value):
        return float(f"{value:.9g}") if isinstance(value, float) else value

    return report.rows, [(each.rule, each.status, rounded(each.observed)) for each in report.results]


@st.composite
def streams(draw):
    kinds = draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=3))
    cells = {"a": st.sampled_from([None, *chain(*kinds)]), "b": st.sampled_from(["x", "y", None])}
    return draw(st.lists(st.lists(st.fixed_dictionaries({}, optional=cells), max_size=4), max_size=4))


@settings(max_examples=40)
@given(streams(), st.booleans())
def test_any_batches_give_the_results_of_one_pass(batches, on_disk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "IN_MEMORY_BYTES", 1 if on_disk else 2**20)
        streamed = check_stream(rules(*ALL_KINDS), iter(batches))
    assert results(streamed) == results(run_checks(rules(*ALL_KINDS), [*chain(*batches)]))


def test_a_number_keeps_its_spelling_when_a_later_batch_makes_the_column_text():
    assert check_stream(rules(UNIQUE), column([1, 2.5], [1, "x"])).results[0].observed == 1


def test_frames_of_any_library_mix_and_a_chunk_of_gaps_has_no_type():
    batches = [
        pd.DataFrame({"a": [float("nan")]}),
        pd.DataFrame({"a": pd.Categorical(["x"])}),
        pl.DataFrame({"a": ["y"]}),
        pl.LazyFrame({"a": ["z"]}),
        pa.record_batch({"a": ["x"]}),
    ]
    report = check_stream(rules(NOT_NULL, UNIQUE, {"check": "expression", "sql": "a > 'a'"}), batches)
    assert (report.rows, [each.observed for each in report.results]) == (5, [1, 1, 0])


def test_it_stops_at_the_batch_that_blocks_and_vouches_for_nothing_else(ledger):
    batches = column([1, None], [2], [None], [3], [4])
    ruleset = rules(NOT_NULL | {"condition": {"leq_to": 1}}, UNIQUE, {"check": "row_count", "condition": {"geq_to": 5}})
    report = check_stream(ruleset, batches, stop_on_block=True, asset="a", ledger=ledger)
    assert [each.status for each in report.results] == ["fail", "skipped", "skipped"]
    assert "stopped at batch 3" in report.results[0].message and len(list(batches)) == 2
    assert not evaluate_gate("a", ledger=ledger, min_score=0).open


@pytest.mark.parametrize(
    "rule",
    [
        NOT_NULL | {"severity": "warn"},
        NOT_NULL | {"enforce": False},
        NOT_NULL | {"measure": "ratio", "condition": {"leq_to": 0.4}},
        {"column": "a", "check": "max", "condition": {"geq_to": 3}},
        {"check": "expression", "sql": "COUNT(*) = 4"},
    ],
)
def test_what_later_rows_can_mend_or_does_not_block_does_not_stop_it(rule):
    report = check_stream(rules(rule), column([1, None], [2], [3]), stop_on_block=True)
    assert (report.rows, report.blocked) == (4, False)


def test_an_endless_stream_records_a_run_for_each_window_with_its_own_past(ledger):
    endless = ([{"a": 1 if n < 7 else 9}] * 3 for n in count())
    seen, ruleset = [], rules({"check": "change", "of": "mean", "column": "a"})
    options = {"asset": "a", "ledger": ledger, "run_id": "s", "on_window": seen.append}
    assert check_stream(ruleset, endless, window=10, stop_on_block=True, **options) is seen[-1]
    assert [(each.rows, each.results[0].status) for each in seen] == [(10, "skipped"), (10, "pass"), (10, "fail")]
    assert connect(ledger).sql("SELECT run_id FROM runs ORDER BY as_of").fetchall() == [("s/1",), ("s/2",), ("s/3",)]


def test_a_blocked_window_speaks_for_the_stream_and_no_empty_one_follows_the_last():
    seen = []
    report = check_stream(rules(NOT_NULL), column([1, 1, None, 1, 1, 1], []), window=2, on_window=seen.append)
    assert [each.blocked for each in seen] == [False, True, False] and report.blocked


def test_a_window_of_time_without_rows_is_not_good_data():
    def polled(clock):
        for batch in ([{"a": 1}], [{"a": 2}], [], [], [{"a": 3}]):
            clock.tick(timedelta(minutes=3))
            yield batch

    seen = []
    with freeze_time("2024-01-01") as clock:
        check_stream(rules(NOT_NULL), polled(clock), window="5m", on_window=seen.append)
    assert [(each.rows, each.results[0].message) for each in seen] == [(2, None), (0, "no rows"), (1, None)]


def test_a_stream_that_fails_is_recorded_without_its_words_and_raises(ledger):
    def broken():
        yield [{"a": 1}]
        raise KeyError("secret@example.com")

    with pytest.raises(KeyError):
        check_stream(rules(NOT_NULL), broken(), asset="a", ledger=ledger)
    written = "".join(path.read_text() for path in Path(ledger.location).rglob("*.jsonl"))
    assert "failed at batch 2 (KeyError)" in written and "secret" not in written
    assert not evaluate_gate("a", ledger=ledger, min_score=0).open


@pytest.mark.parametrize("batch", [[1], {"a": 1}, None, [{"A": 1}], pa.table([[1], [2]], names=["b", "b"])])
def test_a_batch_that_is_no_table_is_named(batch):
    report = check_stream(rules(NOT_NULL), [[{"a": 1}], batch])
    assert report.blocked and report.unreachable.startswith("batch 2: ")


@pytest.mark.parametrize(
    ("batches", "options", "complaint"),
    [
        ("orders.csv", {}, "iterator of batches"),
        (pd.DataFrame({"a": [1]}), {}, "iterator of batches"),
        (column, {}, "iterator of batches"),
        ([], {"window": 0}, "number of rows"),
        ([], {"memory_limit": "1MB"}, "100MB or more"),
    ],
)
def test_mistakes_are_named(batches, options, complaint):
    with pytest.raises(DQError, match=complaint):
        check_stream(rules(NOT_NULL), batches, **options)


def test_the_operator_refuses_what_a_stream_cannot_do():
    with pytest.raises(DQError, match="takes no dead_letter"):
        DQStreamOperator(task_id="t", python_callable=column, rules=[NOT_NULL], dead_letter="letters")


@pytest.mark.parametrize(("window", "runs"), [(None, 1), (2, 2)])
def test_the_operator_records_emits_and_opens_a_gate(airflow, window, runs):
    airflow.define(f"""
        def pages(ds, size):
            for page in range(3):
                yield [{{"day": None if ds == "2024-01-06" else ds}}] * size

        with DAG("d"):
            DQStreamOperator(
                task_id="check", asset=Asset("orders"), python_callable=pages, op_kwargs={{"size": 1}}, window={window},
                rules=[{{"check": "expression", "sql": "day = '{{{{ ds }}}}'", "nulls": "fail"}}], stop_on_block=True,
            )
        with DAG("consumer"):
            require_quality(Asset("orders"), min_score=1, on_block="fail", task_id="gate")
    """)
    assert airflow.run("d", "2024-01-05") == {"check": "success"}
    assert airflow.sql("SELECT count(*), sum(rows) FROM task_runs") == [(runs, 3)]
    assert [extra["airflow.dq.result"]["position"] for extra in airflow.events("orders")] == [runs + 1]
    assert airflow.run("consumer", "2024-01-05") == {"gate": "success"}
    assert airflow.run("d", "2024-01-06") == {"check": "failed"}
    assert (airflow.xcom("check")["rows"], airflow.xcom("check")["blocked"]) == (1, True)
