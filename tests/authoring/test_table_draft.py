from datetime import date, timedelta

import pytest

from dq_ledger import run_checks
from dq_ledger.authoring.table_draft import draft_table

FIRST = date(2022, 1, 3)


def sales(days, size=20):
    return [
        {"id": 100 * day + n, "born": date(1980, 1, 1 + n), "sold_on": FIRST + timedelta(day), "kind": "ab"[n % 2]}
        for day in days
        for n in range(size)
    ]


@pytest.mark.parametrize(
    ("days", "every"),
    [(range(200), "1d"), ([day for day in range(200) if day % 7 < 5], "3d"), (range(0, 700, 7), "7d")],
)
def test_the_load_column_and_its_pace_are_found_from_recent_loads(days, every):
    found = draft_table(sales(days))
    assert (found.by, found.every, found.keys) == ("sold_on", every, (("id",),))
    assert found.rows <= 60 * 20
    assert found.rules[0] == {"check": "monitor", "by": "sold_on", "categories": ["kind"], "confidence": "observed"}
    assert sorted(rule["check"] for rule in found.rules[1:]) == ["not_null", "unique"]


def test_a_table_whose_dates_are_no_loads_is_drafted_whole():
    found = draft_table(sales([n * n for n in range(30)], 1))
    assert (found.by, found.every, found.rows, "by" in found.rules[0]) == (None, None, 30, False)


def test_only_related_tables_that_a_column_is_named_after_are_used(tmp_path):
    (tmp_path / "customers.csv").write_text("id\n1\n2\n")
    rows = [row | {"customer_id": 1 + row["id"] % 2} for row in sales(range(10))]
    found = draft_table(rows, related=[str(tmp_path / "customers.csv"), str(tmp_path / "missing.csv")])
    assert [(each.column, each.to_column) for each in found.references] == [("customer_id", "id")]
    rules = [{key: value for key, value in rule.items() if key != "confidence"} for rule in found.rules]
    assert run_checks({"name": "sales", "rules": rules}, rows).passed == len(rules) == 4
