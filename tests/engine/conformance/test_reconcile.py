from datetime import date
from decimal import Decimal
from fractions import Fraction

import pytest
from pyarrow import parquet

from dq_ledger.engine.rejects.quarantine import Quarantine

COLUMNS = {"id": "int", "name": "text", "amount": "decimal", "d": "date", "ok": "bool"}
DAY = date(2024, 1, 1)
SAME = [(1, "ä", Decimal("1.10"), DAY, True), (2, None, None, None, None), (None, "n", Decimal(2), DAY, False)]
OURS = [
    *SAME,
    (3, "c", Decimal(3), DAY, True),
    (4, "only here", Decimal(4), DAY, True),
    (6, "twice", Decimal(0), DAY, True),
]
THEIRS = [*SAME, (3, "C", Decimal(3), DAY, True), (5, "only there", Decimal("4.10"), DAY, True), OURS[-1], OURS[-1]]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one connection", "two connections"])
def test_aggregates_and_rows_are_compared(engine, engines, elsewhere):
    other = engines("duckdb" if engine.name == "sqlite" else "sqlite") if elsewhere else engine
    base = {"check": "reconcile", "to": other.table(COLUMNS, THEIRS), "conn_id": "other" if elsewhere else None}
    expected = [
        ({}, 1),
        ({"to_where": "id < 5", "where": "id < 4"}, 0),
        ({"column": "amount"}, Fraction(1, 10)),
        ({"column": "amount", "tolerance": 0.01}, 0),
        ({"column": "amount", "aggregate": "mean"}, Fraction(101, 50) - Fraction(102, 60)),
        ({"column": "name", "aggregate": "distinct_count"}, 0),
        ({"key": "id"}, 4),
        ({"key": "id", "columns": ["amount", "d", "ok"]}, 3),
    ]
    seen = engine.observe(
        engine.table(COLUMNS, OURS), *(base | keys for keys, _ in expected), connections=lambda _: other.source
    )
    assert seen == [value for _, value in expected]


def test_a_missing_other_side_is_that_rules_error(engine):
    rules = [{"check": "reconcile", "to": "nowhere"}, {"check": "reconcile", "to": "x", "conn_id": "other"}]
    rules += [{"column": "id", "check": "references", "to": "nowhere"}, {"column": "id", "check": "unique"}]
    evaluation = engine.evaluate(engine.table(COLUMNS, OURS), *rules)
    assert [each.status for each in evaluation.results] == ["error", "error", "error", "pass"]
    assert evaluation.unreachable is None


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one connection", "two connections"])
def test_text_that_is_no_number_is_not_the_same_as_null(engine, elsewhere):
    ours = engine.table({"k": "int", "x": "int"}, [(1, None), (2, None), (3, 7)])
    theirs = engine.table({"k": "int", "x": "text"}, [(1, "broken"), (2, None), (3, "7.0")])
    rule = {"check": "reconcile", "key": "k", "to": theirs, "conn_id": "other" if elsewhere else None}
    assert engine.observe(ours, rule, connections=lambda _: engine.source) == [1]


def test_long_ids_in_text_keep_all_their_digits(engine):
    first = 123456789012345678
    ours = engine.table({"x": "int", "t": "text"}, [(first, str(first)), (first + 1, str(first))])
    theirs = engine.table({"x": "text"}, [str(first)])
    rules = [{"check": "references", "to": theirs}, {"check": "compare", "op": "=", "other": "t"}]
    rules = [*({"column": "x"} | rule for rule in rules), {"check": "reconcile", "key": "x", "to": theirs}]
    assert engine.observe(ours, *rules) == [1, 1, 1]


def test_the_greatest_floats_are_compared_unrounded(engine):
    ours, theirs = (engine.table({"x": "float"}, [value]) for value in (1700000000001.0, 1700000000002.0))
    assert engine.observe(ours, {"column": "x", "check": "reconcile", "aggregate": "max", "to": theirs}) == [1]


def test_an_empty_table_does_not_reconcile_with_a_full_one_even_if_it_is_allowed(engine):
    empty, full = (engine.table({"x": "int"}, rows) for rows in ([], [5]))
    rules = [{"column": "x", "check": "reconcile", "to": other} for other in (full, empty)]
    assert engine.check(empty, *rules, allow_empty=True) == [("fail", None), ("skipped", None)]


def test_references_may_filter_their_target(engine):
    ours, theirs = engine.table({"x": "int"}, [1, 2, 3]), engine.table({"x": "int", "d": "int"}, [(1, 7), (2, 8)])
    rule = {"column": "x", "check": "references", "to": theirs}
    assert engine.observe(ours, rule, rule | {"to_where": "d = 7"}, rule | {"to_where": "x > 5"}) == [1, 2, 3]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one connection", "two connections"])
def test_the_rows_that_differ_go_to_the_quarantine(engine, elsewhere, tmp_path):
    rule = {"check": "reconcile", "key": "id", "to": engine.table(COLUMNS, THEIRS), "conn_id": "x" * elsewhere or None}
    rules, quarantine = [rule, {"column": "id", "check": "not_null"}], Quarantine(tmp_path)
    ours = engine.table(COLUMNS, OURS)
    engine.evaluate(ours, *rules, connections=lambda _: engine.source, afterwards=quarantine.take)
    assert quarantine.note is None
    names = ["id", "name", "dq_difference", "dq_changed_columns", "dq_failed_rules"]
    rows = [tuple(row.values()) for row in parquet.read_table(quarantine.file, columns=names).to_pylist()]
    assert sorted(rows, key=lambda row: row[0] or 0) == [
        (None, "n", None, None, ["r1"]),
        (3, "c", "changed", "name", ["r0"]),
        (4, "only here", "left_only", None, ["r0"]),
        (5, "only there", "right_only", None, ["r0"]),
        (6, "twice", "right_only", None, ["r0"]),
    ]
