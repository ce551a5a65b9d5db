"""Checks by slices, on real tables and files."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import csv

from dq_ledger import DQError, RuleSet, connect, evaluate_gate, run_checks, waive
from dq_ledger.base.times import now
from dq_ledger.engine.sources.opening import run_on_source
from dq_ledger.ledger.history import History
from dq_ledger.ledger.runs import LoadFailure
from dq_ledger.producers import table_history
from dq_ledger.producers.checks import Check

EMAIL = {"name": "email", "column": "email", "check": "not_null"}
RULES = RuleSet(name="orders", rules=[EMAIL, {"name": "id", "column": "id", "check": "unique"}])
SCHEMA = pa.schema({"day": pa.date32(), "id": pa.int64(), "email": pa.string()})
TODAY = now().date()


def day(number):
    return TODAY + timedelta(number - 60)


def labels(*numbers):
    return [str(day(number)) for number in numbers]


def checked(report):
    return [each["partition"] for each in report.to_dict()["slices"]]


class Orders:
    """Rows in a table, in files or in a Delta table, and their checks."""

    def __init__(self, kind, folder, ledger):
        self.kind, self.path, self.ledger, self.count = kind, folder / "orders", ledger, 0
        self.source, self.table = str(self.path), None
        if kind == "table":
            self.source, self.table = f"sqlite:///{self.path}", "orders"
            self.execute("CREATE TABLE orders (day DATE, id INTEGER, email TEXT, updated INTEGER DEFAULT 0)")

    def execute(self, statement, rows=((),)):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.executemany(statement, rows)

    def add(self, *numbers, email="a", rows=2):
        ids = iter(range(self.count, self.count + rows * len(numbers)))
        self.count += rows * len(numbers)
        days = {n: None if n is None else day(n) for n in numbers}
        new = {n: [{"day": days[n], "id": next(ids), "email": email} for _ in range(rows)] for n in numbers}
        every = [row for each in new.values() for row in each]
        if self.kind == "table":
            values = [(row["day"] and str(row["day"]), row["id"], row["email"]) for row in every]
            self.execute("INSERT INTO orders (day, id, email) VALUES (?, ?, ?)", values)
        elif self.kind.startswith("delta"):
            keys = None if self.kind == "delta" else "day"
            write_deltalake(self.path, pa.Table.from_pylist(every, SCHEMA), mode="append", partition_by=keys)
        for number, each in new.items() if self.kind in ("hive", "parquet", "csv") else ():
            table, name = pa.Table.from_pylist(each, SCHEMA), f"{number}-{self.count}"
            folder = self.path / f"day={days[number] or '__HIVE_DEFAULT_PARTITION__'}"
            folder, table = (folder, table.drop_columns("day")) if self.kind == "hive" else (self.path, table)
            folder.mkdir(parents=True, exist_ok=True)
            write, ending = (csv.write_csv, "csv") if self.kind == "csv" else (pq.write_table, "parquet")
            write(table, folder / f"{name}.{ending}")

    def drop(self, number):
        condition = "day IS NULL" if number is None else f"day = '{day(number)}'"
        if self.kind == "table":
            self.execute(f"DELETE FROM orders WHERE {condition}")
        elif self.kind.startswith("delta"):
            DeltaTable(self.path).delete(condition)
        for file in self.path.rglob(f"{number}-*") if self.kind in ("hive", "parquet", "csv") else ():
            file.unlink()

    def check(self, number, rules=RULES, **more):
        """The run at the end of a day."""
        run = {"asset": "orders", "ledger": self.ledger, "as_of": day(number + 1), "by": "day", "lookback": "5d"}
        return run_checks(rules, self.source, table=self.table, **run | more)

    def is_open(self, asset="orders", **policy):
        return evaluate_gate(asset, ledger=self.ledger, **policy).open


@pytest.fixture(params=["table", "hive", "parquet", "csv", "delta", "delta by day"])
def anywhere(request, tmp_path, memory_ledger):
    return Orders(request.param, tmp_path, memory_ledger)


@pytest.fixture
def orders(tmp_path, memory_ledger):
    return Orders("table", tmp_path, memory_ledger)


def test_new_and_changed_slices_are_checked_and_each_has_its_own_faults(anywhere):
    orders = anywhere
    orders.add(0, email=None)
    orders.add(6, 7, 8, 9)
    assert checked(orders.check(9)) == labels(6, 7, 8, 9)
    assert checked(orders.check(9)) == labels(9)
    orders.add(10)
    orders.add(7, email=None)
    report = orders.check(10)
    assert report.to_dict()["slices"] == [
        {"partition": str(day(7)), "rows": 4, "score": 0.5, "blocked": True},
        {"partition": str(day(10)), "rows": 2, "score": 1, "blocked": False},
    ]
    assert (report.blocked, report.rows, report.score, report.failed_rules) == (True, 6, 0.75, ["email"])
    assert report["email"].message == f"{day(7)}: 2 of 4 rows fail"
    orders.add(11)
    report = orders.check(11)
    assert (checked(report), report.blocked, report.still_blocked) == (labels(11), False, labels(7))
    assert not orders.is_open()
    assert orders.is_open(reads="new")
    # Once it is older than the lookback, it still heals.
    orders.add(20)
    orders.drop(7)
    orders.add(7)
    assert [each.partition for each in orders.check(20).rechecked] == labels(7)
    assert orders.is_open(min_score=1, last=4)


def test_rows_without_a_day_and_a_slice_that_has_vanished_do_not_pass_unseen(anywhere):
    orders = anywhere
    orders.add(7, 8, 9)
    orders.add(None, email=None)
    report = orders.check(9)
    assert [each.partition for each in report.slices if each.blocked] == ["NULL"]
    orders.drop(None)
    assert not orders.check(9).blocked
    assert orders.is_open()
    orders.drop(8)
    report = orders.check(9)
    assert [(each.partition, each.rows) for each in report.slices if each.blocked] == [(str(day(8)), 0)]
    assert "has none now" in report["email"].message
    orders.check(9)
    assert not orders.is_open()
    orders.add(8)
    orders.check(9)
    assert orders.is_open()


def test_data_that_is_older_than_the_lookback_still_has_its_newest_slice_checked(anywhere):
    anywhere.add(1, 2)
    assert checked(anywhere.check(50)) == labels(2)
    anywhere.add(3)
    assert checked(anywhere.check(51)) == labels(3)


def test_a_mistyped_year_is_checked_and_does_not_become_the_newest(orders):
    orders.add(8, 9, 9_000)
    assert checked(orders.check(9)) == labels(8, 9_000, 9)
    assert checked(orders.check(9)) == labels(9)


def test_an_update_is_found_by_the_changed_column(orders):
    orders.add(8, 9)
    orders.check(9, changed="updated")
    orders.execute(f"UPDATE orders SET email = NULL, updated = 1 WHERE day = '{day(8)}'")
    assert orders.check(9, changed="updated").blocked


def test_a_gate_without_a_policy_shows_the_score_of_all_slices(ledger):
    rules = {"name": "orders", "rules": [{"column": "id", "check": "not_null"}]}
    rows = [{"day": "2024-01-01", "id": None}, {"day": "2024-01-02", "id": 1}]
    run_checks(rules, rows, by="day", as_of="2024-01-03", asset="orders", ledger=ledger)
    [run] = evaluate_gate("orders", ledger=ledger).window
    assert (run.score, run.blocked) == (0.5, True)


def test_a_repair_that_shows_no_change_heals_the_gate_and_the_window(orders):
    orders.add(7, email=None)
    orders.check(7)
    orders.add(8)
    orders.check(8)
    orders.execute("UPDATE orders SET email = 'a'")
    orders.add(9)
    assert checked(orders.check(9, recheck=False)) == labels(9)
    assert not orders.is_open()
    orders.check(10)
    assert orders.is_open(min_score=1, last=4)


def test_a_retry_is_blocked_as_its_first_attempt_was_unless_the_run_is_waived(orders):
    orders.add(8, email=None)
    orders.add(9)
    assert orders.check(9, run_id="r").blocked
    assert orders.check(9, run_id="r").blocked
    waive("orders", run_id="r", reason="Known.", ledger=orders.ledger)
    assert not orders.check(9, run_id="r").blocked
    assert orders.is_open()


def test_other_rules_check_the_lookback_again(orders):
    orders.add(8, 9)
    orders.check(9)
    assert checked(orders.check(9, RuleSet(name="orders", rules=[EMAIL]))) == labels(8, 9)


def test_a_fault_is_as_old_as_its_day(orders):
    orders.add(50, email=None)
    orders.add(59)
    orders.check(59, lookback="30d")
    assert orders.is_open(reads="7d")
    assert not orders.is_open(reads="14d")


def test_a_check_that_dies_between_two_slices_holds_the_gate_until_the_next(orders, monkeypatch):
    orders.add(7)
    orders.check(7)
    orders.add(8, 9)
    record = Check.record

    def die_at_the_newest(self, report, *arguments, **fields):
        if report.partition == str(day(9)):
            raise KeyboardInterrupt
        return record(self, report, *arguments, **fields)

    with monkeypatch.context() as patch:
        patch.setattr(Check, "record", die_at_the_newest)
        with pytest.raises(KeyboardInterrupt):
            orders.check(9, run_id="killed")
    assert not orders.is_open(reads="new")
    assert checked(orders.check(10, run_id="next")) == labels(8, 9)
    assert orders.is_open()


def test_it_settles_a_failed_load_an_outage_and_an_empty_table(orders):
    assert orders.check(7, run_id="empty").blocked
    orders.add(8, 9)
    orders.ledger.record(LoadFailure(asset="orders", run_id="load", as_of=now()))
    orders.execute("ALTER TABLE orders RENAME TO away")
    assert orders.check(8, run_id="outage").unreachable
    orders.execute("ALTER TABLE away RENAME TO orders")
    orders.check(9, run_id="next")
    assert orders.is_open()


def test_it_does_not_close_the_fault_of_a_whole_table_that_is_still_bad(orders):
    orders.add(0, email=None)
    orders.add(9)
    orders.check(9, by=None, lookback=None)
    orders.check(10)
    assert not orders.is_open()
    orders.execute("UPDATE orders SET email = 'a'")
    orders.check(11)
    assert orders.is_open()


def check_raw(orders, email):
    run_checks(RULES, [{"id": 1, "email": email}], asset="raw", ledger=orders.ledger)


def tainted(orders):
    history = History(orders.ledger, "orders")
    return [each.slice.partition for each in history.faults(history.head).values() if each.kind == "tainted"]


@pytest.mark.parametrize("how", ["its run", "its partition"])
def test_a_slice_stays_tainted_through_late_rows_until_it_is_rebuilt(orders, how):
    check_raw(orders, None)
    orders.add(8)
    orders.check(8, upstream="raw", run_id="first")
    orders.add(8)
    orders.check(8, upstream="raw", run_id="late")
    check_raw(orders, "a")
    orders.check(8, upstream="raw", run_id="late")
    orders.add(8, 9)
    orders.check(9, upstream="raw")
    assert tainted(orders) == labels(8)
    assert not orders.is_open(upstream=True)
    alone = {"by": None, "lookback": None, "where": f"day = '{day(8)}'", "partition": str(day(8)), "whole": True}
    orders.check(8, upstream="raw", **({"run_id": "first"} if how == "its run" else alone))
    assert orders.is_open(upstream=True)


def test_compaction_ends_no_taint(tmp_path, memory_ledger):
    orders = Orders("delta by day", tmp_path, memory_ledger)
    check_raw(orders, None)
    orders.add(8)
    orders.add(8, 9)
    orders.check(9, upstream="raw")
    check_raw(orders, "a")
    DeltaTable(orders.path).optimize.compact()
    assert checked(orders.check(9, upstream="raw")) == labels(8, 9)
    assert tainted(orders) == labels(8, 9)


@pytest.mark.parametrize("how", ["died", "unreachable"])
@pytest.mark.parametrize(("run_id", "expected"), [("next", labels(8)), ("unchecked", [])])
def test_a_build_whose_check_never_ended_still_taints_until_it_is_redone(orders, how, run_id, expected):
    orders.add(7)
    orders.check(7)
    check_raw(orders, None)
    orders.add(8)
    if how == "died":
        with pytest.raises(DQError, match="updatd"):
            orders.check(8, upstream="raw", run_id="unchecked", changed="updatd")
    else:
        orders.execute("ALTER TABLE orders RENAME TO away")
        assert orders.check(8, upstream="raw", run_id="unchecked").unreachable
        orders.execute("ALTER TABLE away RENAME TO orders")
    check_raw(orders, "a")
    orders.check(8, upstream="raw", run_id=run_id)
    assert tainted(orders) == expected
    assert orders.is_open(upstream=True) == (not expected)


def test_a_history_check_holds_each_day_against_the_days_before_it(orders):
    volume = {"name": "volume", "check": "change", "of": "row_count", "condition": {"leq_to": 0.2}}
    rules = RuleSet(name="orders", rules=[volume])
    orders.add(6, 7, 8, rows=10)
    orders.add(9, rows=11)
    assert [each["volume"].status for each in orders.check(9, rules).slices] == ["skipped", "pass", "pass", "pass"]
    orders.add(7, 10, rows=10)
    assert [each["volume"].status for each in orders.check(10, rules).slices] == ["fail", "pass"]


@pytest.mark.parametrize("asset", ["orders", None])
def test_a_monitor_learns_from_the_days_before_the_lookback(orders, asset):
    orders.add(*range(8), 9, *range(-30, 0), rows=40)
    orders.add(8, rows=40, email=None)
    report = orders.check(9, RuleSet(name="orders", rules=[{"check": "monitor"}]), asset=asset)
    assert [each.results[0].status for each in report.slices] == ["pass", "pass", "pass", "fail", "pass"]


def test_the_slices_of_a_young_table_share_one_read_of_its_past(tmp_path, ledger, monkeypatch):
    orders, reads = Orders("table", tmp_path, ledger), []
    orders.add(*range(8), 9, rows=40)
    orders.add(8, rows=40, email=None)
    monkeypatch.setattr(
        table_history, "run_on_source", lambda *given, **named: reads.append(1) or run_on_source(*given, **named)
    )
    report = orders.check(9, RuleSet(name="orders", rules=[{"check": "monitor"}]))
    assert [each.results[0].status for each in report.slices] == ["skipped", "skipped", "pass", "fail", "pass"]
    assert len(reads) == 1


def test_only_the_newest_slice_must_be_fresh_now(orders):
    rules = RuleSet(name="orders", rules=[{"column": "day", "check": "freshness", "max_age": "2d"}])
    orders.add(7, 8)
    assert [each.blocked for each in orders.check(10, rules).slices] == [False, True]


def test_each_blocked_slice_has_its_failing_rows(orders, tmp_path):
    orders.add(7, 8, email=None)
    report = orders.check(8, quarantine=tmp_path / "bad")
    assert [pq.read_table(each.quarantine)["id"].to_pylist() for each in report.slices] == [[0, 1], [2, 3]]
    with closing(sqlite3.connect(orders.path)) as database:
        assert [row[1] for row in database.execute(report.slices[0]["email"].failing_sql)] == [0, 1]


def test_the_views_have_each_slice_and_no_cell(tmp_path, ledger):
    orders = Orders("table", tmp_path, ledger)
    orders.add(8, email="secret@example.com")
    orders.add(9, email=None)
    orders.check(9, changed="email")
    views = connect(ledger)
    assert views.sql("SELECT task_runs, score FROM runs").fetchall() == [(2, 0.75)]
    assert str(day(9)) in views.sql("SELECT slice FROM open_faults").fetchall()[0][0]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "dya"}, "slices cannot go by 'dya': there is no column 'dya'; did you mean 'day'"),
        ({"by": "id"}, "5,001 slices, and the limit is 5,000"),
        ({"changed": "updatd"}, "there is no column 'updatd'"),
        ({"by": None}, "give by too"),
        ({"partition": "p"}, "does not go with partition"),
    ],
)
def test_a_wrong_argument_is_a_clear_error(orders, arguments, message):
    orders.add(9, rows=5_001)
    with pytest.raises(DQError, match=message):
        orders.check(9, **arguments)


@pytest.mark.parametrize("kind", ["csv", "delta"])
def test_files_refuse_changed(tmp_path, ledger, kind):
    orders = Orders(kind, tmp_path, ledger)
    orders.add(9)
    with pytest.raises(DQError, match="changed is for tables"):
        orders.check(9, changed="id")


def test_a_rule_that_fails_in_two_slices_is_one_failed_rule(tmp_path, ledger):
    orders = Orders("table", tmp_path, ledger)
    orders.add(8, 9, email=None)
    orders.check(9, fail_on="never", run_id="r")
    assert evaluate_gate("orders", max_failed=1, ledger=ledger).open
    assert [each.message for each in evaluate_gate("orders", max_failed=0, ledger=ledger).reasons] == [
        "run r failed 1 rule"
    ]


def test_the_command_checks_by_slices(tmp_path, ledger, dq):
    orders = Orders("hive", tmp_path, ledger)
    orders.add(50, 58, 59)
    (tmp_path / "rules.yaml").write_text("name: orders\nrules: [{column: email, check: not_null}]")
    command = ("check", tmp_path / "rules.yaml", orders.source, "--by", "day", "--lookback", "5d", "--asset", "orders")
    assert [each["partition"] for each in dq(*command, "--json").json["slices"]] == labels(58, 59)
    assert f"Slice {day(59)}: 2 rows" in dq(*command).out


MANY = [
    EMAIL,
    {"name": "unique", "column": "id", "check": "unique"},
    {"name": "across", "column": "id", "check": "unique", "scope": "table"},
    {"name": "pair", "columns": ["id", "email"], "check": "unique"},
    {"name": "share", "column": "email", "check": "not_null", "measure": "ratio", "condition": {"leq_to": 0.2}},
    {"name": "volume", "check": "row_count", "condition": {"geq_to": 4}},
    {"name": "each", "check": "row_count", "group_by": ["email"], "condition": {"geq_to": 2}},
    {"name": "mean", "column": "id", "check": "mean", "condition": {"leq_to": 20}, "where": "email = 'a'"},
    {"name": "median", "column": "id", "check": "quantile", "q": 0.5, "condition": {"leq_to": 20}},
    {"name": "above", "check": "expression", "sql": "id <= 1.5 * (SELECT AVG(id) FROM {table})"},
    {"name": "cast", "check": "expression", "sql": "CAST(COALESCE(NULLIF(NULLIF(email, 'a'), 'b'), '1') AS INT) = 1"},
    {"name": "missing", "column": "nope", "check": "not_null"},
]


@pytest.mark.parametrize("seed", range(6))
def test_by_agrees_with_a_separate_check_of_each_slice(seed, tmp_path):
    chance, start = random.Random(seed), datetime(2024, 3, 1, tzinfo=UTC)
    keys, condition = [
        ([date(2024, 3, n) for n in (1, 2, 5)], "k = DATE '{}'"),
        ([start + timedelta(hours=hours) for hours in (0, 23, 24, 60)], "CAST(k AS DATE) = DATE '{}'"),
        (["eu", "EU", "it's"], "k = $${}$$"),
    ][seed % 3]
    rows = [
        {"k": chance.choice([*keys, None]), "id": chance.randrange(40), "email": chance.choice([*"aaaabb", None])}
        for _ in range(24)
    ]
    rows[0]["email"] = "x"
    table, rules = pa.Table.from_pylist(rows), RuleSet(name="orders", rules=MANY)
    for number in range(3):
        pq.write_table(table.slice(8 * number, 8), tmp_path / f"{number}.parquet")
    source = table if seed < 3 else tmp_path
    report = run_checks(rules, source, by="k", as_of="2024-03-06")
    assert sum(each.rows for each in report.slices) == len(rows)
    for each in report.slices:
        where = "k IS NULL" if each.partition == "NULL" else condition.format(each.partition)
        apart = run_checks(rules, source, where=where)
        found, expected = ([(x.rule, x.status, x.observed) for x in one.results] for one in (each, apart))
        assert (each.rows, found, each.score) == (apart.rows, expected, apart.score)
