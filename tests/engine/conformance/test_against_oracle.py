"""Every check that plain Python can redo, on seeded rows: plain, with a where, and by group."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from support import check_oracle as oracle
from support.engines import NOW, ruleset

from dq_ledger.engine.compile import mark, request_of
from dq_ledger.engine.judge import judge
from dq_ledger.engine.plan import QueryPlan, fetch
from dq_ledger.engine.sources.opening import open_source
from dq_ledger.rules.checks.history import HistoryCheck
from dq_ledger.rules.rule import CHECKS

COLUMNS = {"id": "int", "g": "int", "w": "int", "i": "int", "d": "decimal", "f": "float", "s": "text", "t": "text"}
COLUMNS |= {"dt": "date", "ts": "timestamp", "tz": "timestamptz", "b": "bool"}
WORDS = [
    "a",
    "A",
    "a ",
    "",
    " ",
    "\t\u00a0",
    "ä",
    "größe",
    "😀😀",
    "12",
    "1.5",
    "a\n",
    "C:\\tmp",
    "it's",
    "100%s",
    "b_c",
]
ANY = {"geq_to": 0}
RULES = [
    *({"check": check, "column": name} for check in ("not_null", "not_blank", "unique") for name in "isf"),
    {"check": "not_null", "column": "s", "measure": "ratio", "condition": {"leq_to": 0.1}},
    {"check": "unique", "columns": ["i", "s"]},
    {"check": "unique", "columns": ["b", "dt"], "nulls": "fail"},
    {"check": "unique", "column": "i", "nulls": "fail"},
    {"check": "accepted_values", "column": "s", "values": ["a", "ä", "C:\\tmp", "it's", "100%s", "😀😀"]},
    {"check": "accepted_values", "column": "i", "values": [1, 2, 2.5, 2**53 + 1], "nulls": "fail"},
    {"check": "accepted_values", "column": "b", "values": [True]},
    {"check": "accepted_values", "column": "dt", "values": [date(2024, 1, 2)]},
    {"check": "forbidden_values", "column": "s", "values": ["A", ""]},
    {"check": "forbidden_values", "column": "d", "values": [0.3, 1]},
    {"check": "forbidden_values", "column": "f", "values": [0.1]},
    {"check": "between", "column": "i", "min": -1.5, "max": 2**53},
    {"check": "between", "column": "i", "above": 1, "below": 3.5, "nulls": "fail"},
    {"check": "between", "column": "d", "min": 0.1, "max": 0.3},
    {"check": "between", "column": "f", "above": 0.1},
    {"check": "between", "column": "dt", "min": date(2024, 1, 2), "below": datetime(2024, 1, 4, 0, 0, 1)},
    {"check": "between", "column": "ts", "max": date(2024, 1, 2)},
    {"check": "between", "column": "tz", "min": datetime.fromisoformat("2024-01-02T09:00:00+02:00")},
    {"check": "length", "column": "s", "min": 1, "max": 2},
    {"check": "length", "column": "s", "min": 3},
    {"check": "length", "column": "i", "max": 1},
    *(
        {"check": "matches", "column": "s", "pattern": each}
        for each in ("^a$", r"^\w+$", r"\d\.\d", r"\\t", "^..$", r"\s")
    ),
    {"check": "not_matches", "column": "s", "pattern": "(?i)^A"},
    {"check": "not_matches", "column": "i", "pattern": "^-"},
    *(
        {"check": "compare", "column": a, "op": op, "other": b}
        for a, op, b in [("i", "<", "d"), ("s", "=", "t"), ("ts", ">=", "dt"), ("tz", "!=", "ts")]
    ),
    {"check": "compare", "column": "f", "op": "<=", "other": "w", "nulls": "fail"},
    {"check": "references", "column": "s"},
    {"check": "references", "column": "i", "nulls": "fail"},
    {"check": "references", "columns": ["g", "b"]},
    {"check": "outliers", "column": "f"},
    {"check": "outliers", "column": "d", "factor": 0.3},
    {"check": "row_count", "condition": {"geq_to": 15}},
    {"check": "null_count", "column": "s", "condition": {"leq_to": 2}},
    {"check": "null_ratio", "column": "i", "condition": {"less_than": 0.15}},
    {"check": "distinct_count", "column": "s", "condition": {"geq_to": 9}},
    {"check": "unique_violations", "column": "s", "condition": {"leq_to": 5}},
    *({"check": check, "column": name, "condition": ANY} for check in ("min", "max", "sum", "mean") for name in "idf"),
    {"check": "min", "column": "dt", "condition": {"geq_to": date(2024, 1, 2)}},
    {"check": "max", "column": "tz", "condition": {"leq_to": date(2024, 1, 4)}},
    *({"check": "stddev", "column": name, "condition": {"leq_to": 2}} for name in "wdf"),
    *({"check": "quantile", "column": "d", "q": q, "condition": {"leq_to": 0.61}} for q in (0, 0.5, 0.9, 1)),
    {"check": "quantile", "column": "id", "q": 0.33, "condition": {"leq_to": 30.1}},
    {"check": "required_values", "column": "s", "values": ["a", "A", "B"]},
    {"check": "no_gaps", "column": "id", "step": 2},
    {"check": "no_gaps", "column": "ts", "step": timedelta(hours=7)},
]
# These have no meaning apart from SQL, a clock or a second table, and have tests of their own.
ELSEWHERE = {"format", "expression", "failing_rows", "custom_sql", "freshness", "schema", "reconcile"}


def random_rows(seed, count):
    pick, start = random.Random(seed).choice, datetime(2024, 1, 1)
    hours = [start + timedelta(hours=7 * n) for n in range(14)]
    choices = {
        "g": [1, 2, 3],
        "w": [1, 1, 2],
        "i": [-64, -2, -1, 0, 1, 2, 3, 63, 64, 2**53, 2**53 + 1],
        "d": [Decimal(each) for each in ("-1.25", "0.10", "0.20", "0.30", "1.00", "7.77")],
        "f": [-40.0, 0.1, 0.25, 0.5, 0.75, 1.0, 1e3],
        "s": WORDS,
        "t": WORDS[:3],
        "dt": [hour.date() for hour in hours],
        "ts": hours,
        "tz": [hour.replace(tzinfo=UTC) for hour in hours],
        "b": [True, False],
    }
    return [{"id": n} | {key: pick([*values, None]) for key, values in choices.items()} for n in range(count)]


ROWS, PARENT = random_rows(1, 90), random_rows(2, 7)


@pytest.fixture(scope="module")
def table_and_rules(engine):
    table, parent = (engine.table(COLUMNS, [tuple(row.values()) for row in rows]) for rows in (ROWS, PARENT))
    return table, [rule | {"to": parent} if rule["check"] == "references" else rule for rule in RULES]


def differences(rules, observed, rows):
    """The rules whose values are not the oracle's. Only what passes through floats may differ in its last digits."""
    wrong = []
    for rule, value in zip(rules, observed, strict=True):
        expected = oracle.observe(rule, rows, PARENT)
        rounded = rule["check"] in ("stddev", "quantile") or (
            rule["check"] in ("sum", "mean") and rule["column"] == "f"
        )
        if not (
            value == pytest.approx(float(expected), rel=1e-9)
            if rounded
            else oracle.plain(value) == oracle.plain(expected)
        ):
            wrong.append((rule, value, expected))
    return wrong


def test_each_check_is_covered():
    assert {rule["check"] for rule in RULES} | ELSEWHERE >= {
        name for name, check in CHECKS.items() if not issubclass(check, HistoryCheck)
    }


@pytest.mark.parametrize(
    "keys", [{}, {"where": "w = 1"}, {"group_by": ["g"]}, {"where": "w = 1", "group_by": ["t", "b"]}], ids=str
)
def test_checks_observe_what_the_oracle_does(engine, table_and_rules, keys):
    table, rules = table_and_rules
    rules = [rule | keys for rule in rules]
    rows = [row for row in ROWS if row["id"] >= 10 and ("where" not in keys or row["w"] == 1)]
    assert differences(rules, engine.observe(table, *rules, where="id >= 10"), rows) == []


def test_failing_sql_selects_the_failing_rows(engine, table_and_rules):
    rows = [row for row in ROWS if row["id"] >= 10 and row["w"] == 1]
    table, rules = table_and_rules
    rules = {
        rule["check"]: rule | {"where": "w = 1"}
        for rule in rules
        if "column" in rule and any(oracle.failing(rule, rows, PARENT) or ())
    }
    for rule, outcome in zip(
        rules.values(), engine.evaluate(table, *rules.values(), where="id >= 10").results, strict=True
    ):
        expected = [row for row, fails in zip(rows, oracle.failing(rule, rows, PARENT), strict=True) if fails]
        selected = engine.select(table, outcome.failing_sql)
        assert {len(row) for row in selected} == {len(COLUMNS)}
        index, name = (3, "i") if rule["check"] == "unique" else (0, "id")  # Which twin is the earlier is left open.
        assert Counter(row[index] for row in selected) == Counter(row[name] for row in expected), rule


def test_one_query_marks_the_rows_of_many_rules(engine, table_and_rules):
    table, rules = table_and_rules
    rules = [rule | {"where": "w = 1"} for rule in rules if rule["check"] in ("unique", "references", "between")]
    rules.append({"check": "outliers", "column": "f", "where": "w = 1"})
    with open_source(engine.source, table) as data:
        marked = data.source.session.fetch(mark(ruleset(*rules).rules, data.rows, data.table).select())
    assert len(marked) == len(ROWS)
    totals = [sum(flags) for flags in list(zip(*marked, strict=True))[len(COLUMNS) :]]
    assert totals == [oracle.observe(rule, [row for row in ROWS if row["w"] == 1], PARENT) for rule in rules]


def test_a_plan_judges_many_loads_at_once(engine, table_and_rules):
    table, rules = table_and_rules
    rules = [*rules, {"check": "unique", "column": "s", "group_by": ["b"]}]
    loaded = ruleset(*rules).rules
    with open_source(engine.source, table) as data:
        by = data.rows.written("g + 10")
        answers = fetch(QueryPlan([request_of(rule, data.rows, data.table, by) for rule in loaded], by), data.source)
    assert answers.errors == {}
    assert set(answers.keys(0)) == {11, 12, 13, None}
    for key in (11, 13, None):
        rows = [row for row in ROWS if row["g"] == (key and key - 10)]
        verdicts = [
            judge(rule, answers.groups(n, key), rows=len(rows), allow_empty=False, now=NOW)
            for n, rule in enumerate(loaded)
        ]
        assert differences(rules, [verdict.value for verdict in verdicts], rows) == []
