import math
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest


def measure(check, column="x", **condition):
    return {"column": column, "check": check, "condition": condition}


def fresh(column="x", **keys):
    return {"column": column, "check": "freshness", "max_age": "13h"} | keys


@pytest.fixture
def machine_in_another_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        time.tzset()
        yield
    time.tzset()


def test_integers_and_decimals_stay_exact(engine):
    big = 2**62 - 1
    table = engine.table(
        {"x": "int", "d": "decimal", "big": "int"}, [(1, Decimal("0.10"), big), (2, Decimal("0.20"), big - 1)]
    )
    rules = [measure("mean", equal_to=1.5), measure("sum", "d", equal_to=0.3), measure("max", "d", leq_to=0.2)]
    rules += [measure("sum", "big", equal_to=2 * big - 1), measure("max", "big", less_than=big)]
    seen = engine.check(table, *rules)
    assert [status for status, _ in seen] == ["pass"] * 4 + ["fail"]
    assert seen[0][1] == Fraction(3, 2)


def test_sums_and_gaps_do_not_overflow_their_columns_type(engine):
    table = engine.table({"x": "int", "y": "int"}, [(2**62, 1 - 2**63), (2**62, 2**63 - 1), (2**62 + 1, None)])
    rules = [measure("sum", equal_to=3 * 2**62 + 1), measure("mean", geq_to=0), {"column": "y", "check": "no_gaps"}]
    assert engine.observe(table, *rules) == [3 * 2**62 + 1, Fraction(3 * 2**62 + 1, 3), 1]


def test_a_float_is_the_number_that_it_shows(engine):
    table = engine.table({"x": "float", "small": "float32"}, [(0.1, 0.1)] * 4)
    rules = [{"column": name, "check": "between", "min": 0.1, "max": 0.1} for name in ("x", "small")]
    rules += [measure("max", name, equal_to=0.1) for name in ("x", "small")]
    assert {status for status, _ in engine.check(table, *rules)} == {"pass"}


def test_a_small_float_keeps_its_seventh_digit(engine):
    table = engine.table({"x": "float32"}, [1234567.0, 0.1234567])
    assert engine.observe(table, measure("max", geq_to=0), measure("min", geq_to=0)) == [1234567, 0.1234567]


def test_long_numbers_in_text_are_compared_by_all_their_digits(engine):
    big = 1234567890123456789
    table = engine.table(
        {"x": "text", "y": "text", "n": "whole"}, [(str(big), str(big - 1), big - 1), ("1e30", "1e31", 5)]
    )
    rules = [{"check": "between", "max": big - 1}, {"check": "between", "above": big - 1}]
    rules += [{"check": "compare", "op": op, "other": other} for op, other in [("<=", "y"), (">", "n"), ("=", "n")]]
    rules += [{"check": "references", "to": table, "to_column": "n"}]
    assert engine.observe(table, *({"column": "x"} | rule for rule in rules)) == [2, 0, 1, 0, 2, 2]


def test_measures_of_numbers_in_text_are_exact(engine):
    big = 1234567890123456789
    table = engine.table(dict.fromkeys(("x", "id", "far"), "text"), [("0.1", str(big), "1e-30"), ("0.2", "5", "1e30")])
    rules = [measure("sum", equal_to=0.3), measure("mean", equal_to=0.15), measure("max", "id", equal_to=big)]
    rules += [measure("min", "far", equal_to=1e-30), measure("sum", "far", greater_than=1e29)]
    assert [status for status, _ in engine.check(table, *rules)] == ["pass"] * 5


def test_gaps_and_quantiles_are_exact_among_numbers_of_any_size(engine):
    runs = [start + n for start in (-(2**40) - 2, -2, 2**33 - 2, 2**62 - 2) for n in range(4)]
    rules = [{"column": "x", "check": "no_gaps"}, measure("quantile", geq_to=0) | {"q": 0.4}]
    assert engine.observe(engine.table({"x": "int"}, runs), *rules) == [3, pytest.approx(0, abs=1e-9)]


def test_gaps_are_seen_to_the_microsecond(engine):
    table = engine.table({"x": "timestamp"}, [datetime(2024, 1, 1, 0, 0, 1, micro) for micro in (0, 1000, 2001)])
    assert engine.observe(table, {"column": "x", "check": "no_gaps", "step": timedelta(milliseconds=1)}) == [1]


def test_equal_floats_are_no_outliers_and_even_steps_no_gaps(engine):
    rows = [(0.1, 0.7, 1e-3 / 3, 123456.789, round(n * 0.1, 1)) for n in range(10)]
    table = engine.table(dict.fromkeys("abcdx", "float"), rows)
    rules = [{"column": name, "check": "outliers"} for name in "abcd"]
    assert engine.observe(table, *rules, {"column": "x", "check": "no_gaps", "step": 0.1}) == [0] * 5


def test_nan_is_within_no_bounds(engine):
    if not engine.has_nan:
        return  # It cannot be stored here.
    table = engine.table({"x": "float"}, [1.0, 2.0, 3.0, math.nan])
    rows = [{"column": "x", "check": "between"} | bound for bound in ({"min": 0}, {"max": 9})]
    rows += [{"column": "x", "check": "outliers"}, {"column": "x", "check": "compare", "op": ">=", "other": "x"}]
    seen = engine.check(table, *rows, *(measure(check, geq_to=0) for check in ("min", "max", "sum", "mean", "stddev")))
    assert seen[:4] == [("fail", 1)] * 4
    assert all(status == "fail" and math.isnan(value) for status, value in seen[4:])


def test_numeric_rules_never_compare_text(engine):
    table = engine.table(
        {"x": "text", "y": "text"},
        [("9", "10"), (" 10 ", "1e2"), ("-.5", "0"), ("broken", "7"), ("", "8"), ("NaN", "9")],
    )
    between, ordered = (
        {"column": "x", "check": "between", "min": -1},
        {"column": "x", "check": "compare", "op": "<", "other": "y"},
    )
    outcomes = engine.evaluate(
        table, between, ordered, measure("max", "y", leq_to=100), measure("max", leq_to=100)
    ).results
    assert [each.value for each in outcomes] == [3, 3, 100, None]
    assert outcomes[3].message == "column 'x' has text that is no number in 3 of its rows"


def test_a_bound_of_the_wrong_kind_is_that_rules_error(engine):
    table = engine.table({"x": "int", "d": "date"}, [(1, date(2024, 1, 1))])
    outcomes = engine.evaluate(table, fresh(), measure("min", "d", geq_to=0), measure("min", geq_to=0)).results
    assert [each.status for each in outcomes] == ["error", "error", "pass"]
    assert "needs dates or timestamps" in outcomes[0].message


@pytest.mark.usefixtures("machine_in_another_zone")
def test_times_are_utc_whatever_the_zone_of_the_machine_or_the_connection(engine):
    columns = {"d": "date", "ts": "timestamp", "tz": "timestamptz", "iso": "text"}
    table = engine.table(
        columns, [(date(2024, 3, 1), datetime(2024, 3, 1, 11), datetime(2024, 3, 1, 10, tzinfo=UTC), "2024-03-01")]
    )
    rules = [*map(fresh, columns), *(fresh(name, timezone="Europe/Berlin") for name in columns)]
    assert engine.observe(table, *rules) == [hours * 3600 for hours in (12, 1, 2, 12, 13, 2, 2, 13)]
    assert engine.observe(
        table, measure("max", "tz", geq_to="2024-01-01"), measure("max", "d", geq_to="2024-01-01")
    ) == [
        datetime(2024, 3, 1, 10, tzinfo=UTC),
        date(2024, 3, 1),
    ]


def test_iso_text_is_read_with_its_offset(engine):
    spellings = [
        "2024-03-01T10:00:00Z",
        "2024-03-01 10:00:00",
        "2024-03-01T12:00:00+02:00",
        "2024-03-01T10:00",
        "2024-03-01T10:00Z",
    ]
    spellings += ["2024-03-01 04:30:00.000-0530", "2024-03-02T00:00:00+14"]
    table = engine.table({"x": "text"}, [*spellings, "2024-02-30", "yesterday"])
    exactly = {"column": "x", "check": "between", "min": "2024-03-01T10:00:00Z", "max": "2024-03-01T10:00:00Z"}
    valid = {"where": "x LIKE '2024-03%'"}
    outcomes = engine.evaluate(table, exactly, fresh(**valid), fresh(timezone="Asia/Tokyo", **valid), fresh()).results
    assert [each.value for each in outcomes] == [2, 7200, 7200, None]
    assert "no ISO 8601 date or timestamp in 2 of its rows" in outcomes[3].message


def test_freshness_does_not_pass_on_a_value_from_the_future(engine):
    now = datetime.now(UTC)
    table = engine.table({"x": "timestamp"}, [datetime(2020, 1, 1), datetime(now.year + 1, 12, 1)])
    (outcome,) = engine.evaluate(table, fresh(), now=now).results
    assert outcome.status == "fail"
    assert "in the future" in outcome.message


def test_rows_loaded_after_a_backfills_moment_are_fresh(engine):
    table = engine.table({"x": "timestamp"}, [datetime(2024, 6, 1)])
    assert engine.check(table, fresh()) == [("pass", 0)]


def test_gaps_between_dates_default_to_a_day(engine):
    table = engine.table({"x": "date"}, [date(2024, 2, 27) + timedelta(days) for days in (0, 1, 1, 2, 3, 6, 8)])
    rule = {"column": "x", "check": "no_gaps"}
    assert engine.observe(table, rule, rule | {"step": "2d"}) == [2, 1]


def test_decimals_a_step_apart_have_no_gap(engine):
    table = engine.table({"x": "decimal"}, [Decimal(n) / 10 for n in (*range(1, 12), 13)])
    assert engine.observe(table, {"column": "x", "check": "no_gaps", "step": "0.1"}) == [1]
