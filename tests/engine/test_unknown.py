"""An engine that has no dialect may give errors, but no wrong pass. SQLite stands in, with text that ignores case."""

import sqlite3
from types import SimpleNamespace

import pytest
from support.engines import NOW, ruleset

from dq_ledger.engine.evaluate import evaluate

ANY = {"condition": {"geq_to": 0}}


@pytest.fixture
def outcome(sqlite):
    hook = SimpleNamespace(conn_type="new", get_conn=lambda: sqlite3.connect(sqlite.source.removeprefix("sqlite:///")))
    columns = {"n": "int", "s": "text", "t": "text", "mixed": "int", "big": "int"}
    table = sqlite.table(columns, [(1, "secret", "SECRET", 1, 2**62), (2, "SECRET", "secret", "secret", 1)])
    parent = sqlite.table({"n": "int", "s": "text"}, [(1, "secret"), (3, "2")])

    def of(rule, source=hook):
        rule = rule | {"to": parent} if rule["check"] in ("references", "reconcile") else rule
        rules = ruleset({"column": "n"} | rule)
        return evaluate(rules, source, table=table, now=NOW, connections=lambda _: hook).results[0]

    return of


@pytest.mark.parametrize(
    "rule",
    [
        {"column": "s", "check": "accepted_values", "values": ["secret"]},
        {"column": "s", "check": "required_values", "values": ["Secret"]},
        {"column": "s", "check": "compare", "op": "=", "other": "t"},
        {"column": "s", "check": "references"},
        {"check": "references", "to_column": "s"},
        {"column": "s", "check": "distinct_count", "condition": {"leq_to": 1}},
        {"check": "row_count", "column": None, "group_by": "s", "condition": {"geq_to": 2}},
        {"column": "mixed", "check": "between", "min": 0},
        {"column": "mixed", "check": "between", "min": 0, "group_by": "n"},
        {"column": "mixed", "check": "mean", **ANY},
        {"column": "s", "check": "freshness", "max_age": "1d"},
        {"column": "big", "check": "sum", **ANY},
    ],
    ids=str,
)
def test_what_the_engine_may_take_otherwise_is_an_error_that_quotes_no_cell(outcome, rule):
    found = outcome(rule)
    assert found.status == "error"
    assert "not known" in found.message
    assert "secret" not in found.message.lower()


@pytest.mark.parametrize(
    ("rule", "observed"),
    [
        ({"column": "s", "check": "not_null"}, 0),
        ({"column": "s", "check": "unique"}, 1),
        ({"check": "references"}, 1),
        ({"check": "between", "min": 2, "group_by": "n"}, 1),
        ({"column": "mixed", "check": "between", "min": 2, "where": "n = 1"}, 1),
        ({"check": "reconcile"}, 1),
    ],
    ids=str,
)
def test_what_is_sure_is_checked(outcome, rule, observed):
    assert outcome(rule).value == observed


@pytest.mark.parametrize("aggregate", ["distinct_count", "sum"])
def test_it_is_doubted_as_the_other_side_of_a_known_engine_too(outcome, sqlite, aggregate):
    rule = {"check": "reconcile", "conn_id": "new", "aggregate": aggregate}
    assert outcome(rule, sqlite.source).status != "error"
    assert "not known" in outcome(rule | {"to_column": "s"}, sqlite.source).message
