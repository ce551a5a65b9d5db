import pytest

RATIO = {"column": "x", "check": "not_null", "measure": "ratio"}


@pytest.fixture(scope="module")
def table(engines):
    return engines("sqlite").table({"g": "int", "x": "int"}, [(1, 1), (1, 2), (1, 3), (1, None), (2, None), (3, 1)])


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ({}, "fail", "2 of 6 rows fail"),
        ({"severity": "warn"}, "warn", "2 of 6 rows fail"),
        ({"enforce": False}, "fail", "2 of 6 rows fail"),
        ({"condition": {"leq_to": 0.5}}, "pass", None),
        ({"condition": {"leq_to": 0.3}}, "fail", "2 of 6 rows fail; observed 0.333333, expected <= 0.3"),
        (
            {"condition": {"leq_to": 0.5}, "warn_condition": {"leq_to": 0.1}},
            "warn",
            "2 of 6 rows fail; observed 0.333333, expected <= 0.1",
        ),
        ({"group_by": "g"}, "fail", "2 of 3 groups by g miss"),
        (
            {"group_by": "g", "condition": {"leq_to": 0.5}, "warn_condition": {"leq_to": 0}},
            "fail",
            "1 of 3 groups by g miss",
        ),
        (
            {"group_by": "g", "condition": {"leq_to": 1}, "warn_condition": {"leq_to": 0}},
            "warn",
            "2 of 3 groups by g miss",
        ),
        ({"confidence": "observed", "column": "gone"}, "skipped", "observed in the data, and not yet reviewed"),
    ],
)
def test_status_and_message(sqlite, table, keys, status, message):
    (outcome,) = sqlite.evaluate(table, RATIO | keys).results
    assert (outcome.status, outcome.message) == (status, message)


def test_a_shared_querys_time_is_the_querys_and_no_rules(sqlite, table):
    own = {"check": "custom_sql", "sql": "SELECT 1", "condition": {"equal_to": 1}}
    evaluation = sqlite.evaluate(table, RATIO, RATIO | {"column": "g"}, own)
    assert [each.duration_ms is None for each in evaluation.results] == [True, True, False]
    assert evaluation.queries[-1].rules == ("r2",)
    assert evaluation.queries[-1].duration_ms == evaluation.results[-1].duration_ms


def test_sqlite_columns_hold_anything_whatever_they_declare(sqlite):
    sqlite.execute(
        "CREATE TABLE loose (n INTEGER, untyped)", "INSERT INTO loose VALUES (1, 1.0), (1.5, 'a'), ('broken', '01')"
    )
    rules = [
        {"column": "n", "check": "between", "min": 1.25},
        {"column": "untyped", "check": "accepted_values", "values": [1, "a"]},
    ]
    assert sqlite.observe("loose", *rules) == [2, 0]
