"""Faults are planted in known rows, and the diagnosis must name those rows and count them exactly."""

import random
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
from support.engines import NOW, ruleset

from dq_ledger.engine.diagnosis import asking, diagnosing
from dq_ledger.engine.evaluate import evaluate
from dq_ledger.engine.sources.source import Session
from dq_ledger.engine.sql.dialects import LOCAL

COLUMNS = {"id": "int", "region": "text", "shop": "int", "day": "date", "seen": "timestamp", "amount": "int"}
START = datetime(2024, 1, 1)
NOT_NULL = {"column": "amount", "check": "not_null"}


def orders(bad, count=1500, seed=0):
    """Thirty days of rows. `bad` gives the chance that a row's amount is NULL."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        seen = START + timedelta(days=30 * number / count)
        row = {"id": number, "region": rng.choice(["eu", "EU", "it's", "us", None]), "shop": rng.randrange(6)}
        row |= {"day": seen.date(), "seen": seen}
        rows.append(row | {"amount": None if rng.random() < bad(row) else rng.randrange(50, 150)})
    return rows


def diagnosed(source, *rules, judged=lambda outcome: outcome, **options):
    found = []

    def afterwards(data, evaluation):
        evaluation = replace(evaluation, results=tuple(map(judged, evaluation.results)))
        found.extend(each.to_dict() for each in diagnosing.diagnose(data, evaluation, NOW).values())

    evaluate(ruleset(*rules), source, now=NOW, afterwards=afterwards, **options)
    return found


def in_engine(engine, rows, *rules, **options):
    table = engine.table(COLUMNS, [tuple(row.values()) for row in rows])
    return diagnosed(engine.source, *rules, table=table, **options)


def counts(rows, within, fails=lambda row: row["amount"] is None):
    inside = list(filter(within, rows))
    return {"failing": sum(map(fails, inside)), "rows": len(inside)}


def named(found):
    return [(each["column"], each["value"]) for each in found["segments"]]


@pytest.fixture(
    params=["sqlite", "duckdb", *(pytest.param(it, marks=pytest.mark.service) for it in ("postgres", "mariadb"))]
)
def engine(request, engines):
    return engines(request.param)


@pytest.fixture(params=["all rows", "a sample"])
def size(request, monkeypatch):
    if request.param == "a sample":
        monkeypatch.setattr(asking, "_SAMPLED_ROWS", 600)
        monkeypatch.setattr(diagnosing, "_SAMPLED_FAILING", 100)


@pytest.mark.parametrize("region", ["EU", None])
def test_a_value_is_found_and_counted(engine, size, region):
    rows = orders(lambda row: 0.8 if row["region"] == region else 0.01)
    (found,) = in_engine(engine, rows, NOT_NULL)
    assert found["segments"] == [{"column": "region", "value": region} | counts(rows, lambda r: r["region"] == region)]
    assert "one value of region" in found["diagnosis"]
    assert [(list(row), row["amount"]) for row in found["sample"]] == [(list(COLUMNS), None)] * 5


def test_a_pair_is_found(engine):
    def within(row):
        return (row["region"], row["shop"]) == ("it's", 3)

    rows = orders(lambda row: 1 if within(row) else 0.005)
    ((segment,),) = (each["segments"] for each in in_engine(engine, rows, NOT_NULL))
    assert dict(zip(segment.pop("column"), segment.pop("value"), strict=True)) == {"region": "it's", "shop": 3}
    assert segment == counts(rows, within)


def test_a_span_of_time_is_found(engine):
    first, last = START + timedelta(days=9.5), START + timedelta(days=11.5)
    rows = orders(lambda row: first <= row["seen"] <= last)
    ((segment,),) = (each["segments"] for each in in_engine(engine, rows, NOT_NULL))
    assert (segment["column"], segment["failing"], segment["rows"]) == ("seen", 101, 101)
    assert [datetime.fromisoformat(segment["value"][end]) for end in ("from", "to")] == [first, last]


def test_a_span_of_times_with_a_zone_is_counted(engine):
    rows = [(START.replace(tzinfo=UTC) + timedelta(hours=n), None if 100 <= n < 130 else 1) for n in range(400)]
    (found,) = diagnosed(engine.source, NOT_NULL, table=engine.table({"paid": "timestamptz", "amount": "int"}, rows))
    assert [(each["column"], each["failing"], each["rows"]) for each in found["segments"]] == [("paid", 30, 30)]


@pytest.mark.parametrize("seed", range(10))
def test_an_even_fault_has_no_segment(size, seed):
    (found,) = diagnosed(orders(lambda _: [0.02, 0.5][seed % 2], seed=seed), NOT_NULL)
    assert found["segments"] == []
    assert "spread evenly" in found["diagnosis"]


def test_several_values_share_a_fault():
    (found,) = diagnosed(orders(lambda row: {1: 0.9, 4: 0.5}.get(row["shop"], 0)), NOT_NULL)
    assert named(found) == [("shop", 1), ("shop", 4)]


def test_a_rules_own_columns_and_scope_explain_nothing(size):
    rules = [
        NOT_NULL | {"where": "shop = 2"},
        {"column": "shop", "check": "forbidden_values", "values": [1]},
        {"check": "expression", "sql": "region <> 'us' OR shop > 2"},
    ]
    assert list(map(named, diagnosed(orders(lambda _: 0.3), *rules))) == [[], [], []]


def test_all_rules_share_two_scans(sqlite, monkeypatch):
    monkeypatch.setattr(asking, "_SAMPLED_ROWS", 600)
    rows, queries, batches = orders(lambda row: row["shop"] == 2), [], Session.batches
    rows = [row | {"id": -1} if row["region"] == "us" else row for row in rows]
    rules = [NOT_NULL | {"measure": "ratio"}, {"column": "id", "check": "between", "min": 0}]
    rules.append({"column": "amount", "check": "null_ratio", "condition": {"leq_to": 0.01}})

    def judged(outcome):
        monkeypatch.setattr(Session, "batches", lambda *given, **keys: queries.append(1) or batches(*given, **keys))
        return outcome

    found = in_engine(sqlite, rows, *rules, judged=judged)
    assert list(map(named, found)) == [[("shop", 2)], [("region", "us")], [("shop", 2)]]
    assert len(queries) == 2


def test_repeated_keys_are_found(engine, size):
    rows = orders(lambda _: 0)
    again = [row for row in rows if row["day"] == date(2024, 1, 9)]
    (found,) = in_engine(engine, rows + again, {"column": "id", "check": "unique"})
    assert found["segments"] == [{"column": "day", "value": "2024-01-09", "failing": 50, "rows": 100}]


def test_the_groups_that_miss_are_named(engine):
    rows = orders(lambda row: 0.5 if row["region"] == "EU" else 0.01)
    rules = [NOT_NULL | {"group_by": "region", "measure": "ratio", "condition": {"leq_to": 0.2}}]
    rules.append({"check": "max", "column": "id", "group_by": ["day"], "condition": {"leq_to": 1450}})
    nulls, late = in_engine(engine, rows, *rules)
    assert nulls["segments"] == [{"column": "region", "value": "EU"} | counts(rows, lambda r: r["region"] == "EU")]
    assert {row["region"] for row in nulls["sample"]} == {"EU"}
    assert late["segments"] == [{"column": "day", "value": "2024-01-30", "failing": 50, "rows": 50}]


LAST_DAY = {"where": "day = '2024-01-30'"}
VOLUME = {"check": "row_count", "condition": {"geq_to": 190, "leq_to": 210}}


@pytest.mark.parametrize("times", [0, 3])
def test_the_segment_that_moved_the_volume_is_named(engine, times):
    def within(row):
        return row["day"] == date(2024, 1, 30) and row["region"] == "us"

    rows = [row for each in orders(lambda _: 0, 6000)[-2400:] for row in [each] * (times if within(each) else 1)]
    (found,) = in_engine(engine, rows, VOLUME, **LAST_DAY)
    assert named(found) == [("region", "us")]
    assert found["segments"][0]["rows"] == counts(rows, within)["rows"]
    assert ["fewer", "more"][times > 1] in found["diagnosis"]


def test_volume_that_fell_evenly_or_has_no_past_gets_no_segment():
    rows = [row for row in orders(lambda _: 0, 6000) if row["day"].day < 30 or row["id"] % 2]
    (even,), (alone,) = diagnosed(rows, VOLUME, **LAST_DAY), diagnosed(rows, VOLUME)
    assert (named(even), named(alone)) == ([], [])
    assert "spread evenly" in even["diagnosis"]
    assert "no earlier loads" in alone["diagnosis"]


def test_the_segment_that_moved_a_level_is_named():
    rows = orders(lambda _: 0, 6000)
    rows = [row | {"amount": row["amount"] * 100} if (row["day"].day, row["shop"]) == (30, 4) else row for row in rows]
    (found,) = diagnosed(rows, {"check": "mean", "column": "amount", "condition": {"leq_to": 200}}, **LAST_DAY)
    assert named(found) == [("shop", 4)]


def test_a_diagnosis_that_fails_says_why_and_raises_nothing(monkeypatch):
    monkeypatch.setitem(vars(LOCAL), "random", "NO_SUCH()")
    monkeypatch.setattr(asking, "_SAMPLED_ROWS", 600)
    (found,) = diagnosed(orders(lambda _: 0.1), NOT_NULL)
    assert "could not be diagnosed" in found["diagnosis"]
