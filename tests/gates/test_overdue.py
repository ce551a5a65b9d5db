"""An asset whose loads have stopped."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas  # noqa: F401 - to import it under a frozen clock would crash Python.
import pytest
from freezegun import freeze_time
from support.histories import codes

from dq_ledger import RuleSet, connect, evaluate_gate, run_checks, waive

RULES = RuleSet(name="orders", owner="sales", rules=[{"column": "amount", "check": "not_null"}])
WATCHFUL = RuleSet(
    name="orders",
    rules=[
        {"column": "amount", "check": "sum", "condition": {"geq_to": 0}},
        {"column": "day", "check": "freshness", "max_age": "36500d"},
        {"check": "monitor"},
    ],
)
START = datetime(2024, 1, 1, 6, tzinfo=UTC)


class Shop:
    def __init__(self, folder, clock):
        self.ledger, self.path, self.clock = str(folder / "ledger"), folder / "shop.db", clock
        self.execute("CREATE TABLE orders (day DATE, amount REAL); INSERT INTO orders VALUES ('2023-12-31', 1)")

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(script)

    def at(self, days):
        self.clock.move_to(START + timedelta(days=days))
        return self

    def load(self):
        self.execute("INSERT INTO orders VALUES (date('2024-01-01'), 2)")
        return self

    def check(self, rules=RULES, every="1d", **more):
        url = f"sqlite:///{self.path}"
        return run_checks(rules, url, table="orders", asset="orders", ledger=self.ledger, every=every, **more)

    def gate(self, asset="orders", **keys):
        return evaluate_gate(asset, ledger=self.ledger, **keys)

    def sql(self, query):
        return connect(self.ledger).sql(query).fetchall()


@pytest.fixture
def shop(tmp_path):
    with freeze_time(START, tick=True) as clock:
        yield Shop(tmp_path, clock)


def test_two_missed_loads_close_the_gate_until_new_data_is_checked(shop):
    shop.check(run_id="monday")
    assert shop.at(1.9).gate()
    assert shop.sql("SELECT status FROM asset_status") == [("pass",)]
    for keys in ({}, {"reads": "new"}, {"reads": "1h"}):
        assert codes(shop.at(2.1).gate(**keys)) == ["stale"]
    assert shop.sql("SELECT kind, owner, run_id FROM open_faults") == [("overdue", "sales", "monday")]
    assert shop.sql("SELECT status FROM asset_status") == [("overdue",)]
    shop.load().check()
    assert shop.gate()
    assert shop.sql("SELECT status FROM asset_status") == [("pass",)]


@pytest.mark.parametrize("rules", [RULES, WATCHFUL])
def test_checks_of_an_unchanged_table_are_no_new_data(shop, rules):
    for day in range(4):
        shop.at(day).check(rules)
    assert codes(shop.gate()) == ["stale"]
    assert shop.sql("SELECT day(data_as_of), day(checked_at) FROM asset_status") == [(1, 4)]


def test_nor_are_other_rules_an_empty_day_or_a_backfill(shop):
    shop.check()
    shop.at(3).check(WATCHFUL)
    shop.check(RuleSet(name="other", rules=RULES.rules, allow_empty=True), every=None, where="day = '2024-01-04'")
    shop.check(where="day = '2023-12-31'", as_of="2023-12-31")
    assert codes(shop.gate()) == ["stale"]


def test_rows_that_change_in_place_are_new_data(shop):
    shop.check(WATCHFUL)
    shop.execute("UPDATE orders SET amount = 1.1")
    shop.at(3).check(WATCHFUL)
    assert shop.gate()


def test_it_closes_lineage_gates_while_it_lasts_and_taints_nothing(shop):
    shop.check()
    for day in (0.1, 3):
        shop.at(day)
        run_checks(RULES, [{"amount": 1}], asset="mart", upstream="orders", ledger=shop.ledger)
    [reason] = shop.gate("mart", upstream=True).reasons
    assert (reason.asset, reason.cause, reason.kind) == ("orders", "stale", "overdue")
    assert shop.gate("mart") and shop.gate("mart", upstream=True, ignore=["orders"])
    assert shop.sql("FROM taints") == []
    shop.load().check()
    assert shop.gate("mart", upstream=True)


def test_only_a_waiver_that_was_granted_since_closes_it(shop):
    shop.check(run_id="monday")
    waive("orders", run_id="monday", reason="Before its time.", ledger=shop.ledger)
    assert not shop.at(3).gate()
    waive("orders", run_id="monday", reason="The shop is shut.", ledger=shop.ledger)
    assert shop.gate() and shop.sql("FROM open_faults") == []
    shop.load().check()
    assert not shop.at(6).gate()


def test_the_pace_stands_until_the_rules_that_set_it_drop_it(shop):
    shop.check()
    shop.at(3).load().check(RuleSet(name="by_hand", rules=RULES.rules), every=None)
    assert shop.at(4.9).gate() and not shop.at(5.1).gate()
    shop.check(every=None)
    assert shop.gate()


def test_by_days_only_the_newest_day_counts(shop):
    shop.load().check(by="day")
    shop.execute("INSERT INTO orders VALUES ('2023-12-30', 3)")
    shop.at(3).check(WATCHFUL, by="day")
    assert codes(shop.gate()) == ["stale"]
    shop.execute("INSERT INTO orders VALUES ('2024-01-04', 3)")
    shop.check(by="day")
    assert shop.gate()
    assert shop.sql("SELECT day(data_as_of) FROM asset_status") == [(4,)]
