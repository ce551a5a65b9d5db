from datetime import date, timedelta
from pathlib import Path

import pytest
from support.dag_runs import airflow  # noqa: F401

from dq_ledger import RuleSet, connect, revoke_waiver, run_checks, waive
from dq_ledger.ledger.store import LocalStore
from dq_ledger.producers import ledger_history
from dq_ledger.producers.checks import Check
from dq_ledger.producers.ledger_history import undated
from dq_ledger.producers.run_context import begin

CHANGE = {"name": "r", "check": "change"}


def day(number):
    return date(2024, 1, 1) + timedelta(number)


@pytest.fixture
def load(ledger):
    """Checks a day's rows, or that many rows, and gives the first rule's result."""

    def run(number, rows, *rules, **options):
        rows = [{"n": 1}] * rows if isinstance(rows, int) else rows
        ruleset = {"name": options.pop("ruleset", "daily"), "rules": rules or [CHANGE]}
        return run_checks(ruleset, rows, asset="orders", ledger=ledger, as_of=day(number), **options).results[0]

    return run


def test_without_a_ledger_or_a_past_each_check_is_skipped_with_the_reason(load):
    rules = [{"check": name} for name in ("change", "anomaly", "schema_drift")]
    rules.append({"check": "distribution_drift", "column": "n"})
    report = run_checks({"name": "r", "rules": rules}, [{"n": 1}])
    assert report.skipped == 4 and all("without a ledger" in result.message for result in report.results)
    for rule in rules:
        result = load(0, 5, rule)
        assert result.status == "skipped" and "too little history" in result.message


def test_a_fall_stays_blocked_when_the_task_retries(load):
    load(0, 1000)
    tries = [load(1, 100, run_id="r1") for _ in range(9)]
    assert {(each.status, each.observed) for each in tries} == {("fail", -0.9)}
    assert "from 1000 on 2024-01-01 to 100" in tries[-1].message
    assert load(1, 990, run_id="r1").status == "pass"


def test_an_attempt_that_passed_is_not_its_own_past(load):
    assert [load(0, 10, run_id="r0").status for _ in range(2)] == ["skipped"] * 2


def test_a_superseded_attempt_is_left_out(load):
    load(0, 100)
    load(1, 140, run_id="r1")
    load(1, 10, run_id="r1")
    assert load(2, 100).observed == 0


def test_a_backfill_is_compared_with_its_own_past_and_is_no_ones_newest(load):
    load(0, 100), load(5, 120), load(6, 140)
    assert load(1, 110).observed == 0.1
    assert load(7, 140).observed == 0


@pytest.mark.parametrize(("keys", "miss"), [({}, "fail"), ({"severity": "warn"}, "warn")])
def test_a_bad_level_that_blocks_never_becomes_normal(load, keys, miss):
    results = [load(n, rows, CHANGE | keys, fail_on="warn") for n, rows in enumerate([100, *[1] * 20, 100])]
    assert [each.status for each in results] == ["skipped", *[miss] * 20, "pass"]


def test_a_bad_level_that_only_warns_becomes_normal_after_a_week(load):
    statuses = [load(n, rows, CHANGE | {"severity": "warn"}).status for n, rows in enumerate([100, *[10] * 9])]
    assert statuses == ["skipped", *["warn"] * 7, "pass", "pass"]


@pytest.mark.parametrize("subject", [{"run_id": "r2"}, {"rule": "r"}])
def test_a_waiver_makes_a_level_normal_unless_it_is_revoked(load, ledger, subject):
    load(0, 100), load(1, 10)
    assert load(2, 10, run_id="r2").message.endswith("if this is the new normal, waive this run")
    waiver = waive("orders", **subject, duration="1d", reason="A shop was sold.", ledger=ledger)
    revoke_waiver("orders", waiver.id, ledger=ledger)
    assert load(3, 10).status == "fail"
    waiver = waive("orders", **subject, duration="1d", reason="A shop was sold.", ledger=ledger)
    assert load(4, 10).status == "pass"
    revoke_waiver("orders", waiver.id, ledger=ledger)
    assert [load(number, 10).status for number in range(5, 25)] == ["pass"] * 20
    assert load(25, 100).status == "fail"


def test_a_waiver_of_another_rule_or_run_accepts_nothing(load, ledger):
    other = {"name": "other", "check": "row_count", "condition": {"geq_to": 1}}
    load(0, 100, CHANGE, other, run_id="r0"), load(1, 10, CHANGE, other)
    for subject in ({"run_id": "r0"}, {"rule": "other"}):
        waive("orders", **subject, duration="1d", reason="Something else.", ledger=ledger)
    assert load(2, 10, CHANGE, other).status == "fail"


def test_an_outage_that_outlasts_the_history_that_is_read_still_fails(load, monkeypatch):
    monkeypatch.setattr(ledger_history, "MOST_OBJECTS", 6)
    assert [load(number, rows).status for number, rows in enumerate([100, *[1] * 9])] == ["skipped", *["fail"] * 9]


def test_a_change_that_fails_each_audit_is_accepted_in_the_end_though_none_is_published(ledger):
    def audit(number, rows):
        check = Check(RuleSet(name="daily", rules=[CHANGE | {"accept_after": 2}]))
        run_context = begin(ledger, "orders", as_of=day(number), staged=True)
        report = check.run([{"n": 1}] * rows, moment=run_context.as_of, run_context=run_context)
        return check.record(report, run_context, source=None).results[0].status

    assert [audit(*each) for each in enumerate([100, 10, 10, 10])] == ["skipped", "fail", "fail", "pass"]


def test_since_accepts_a_change_at_once(load):
    load(0, 100), load(1, 10)
    assert [load(number, 10, CHANGE | {"since": "2024-01-03"}).status for number in (2, 3)] == ["skipped", "pass"]


def test_a_first_run_that_another_rule_blocked_is_no_baseline(load):
    volume = {"check": "row_count", "condition": {"geq_to": 50}}
    statuses = [load(number, rows, CHANGE, volume).status for number, rows in enumerate([5, 100, 100])]
    assert statuses == ["skipped", "skipped", "pass"]


def test_outages_do_not_use_the_history_up(load):
    load(0, 100)
    assert {load(number, "no/such/file.csv").status for number in range(1, 11)} == {"error"}
    assert load(11, 10).status == "fail"


def test_history_follows_a_chain_of_renames_and_a_new_threshold(load):
    load(0, 100, CHANGE | {"name": "a"})
    load(1, 10, CHANGE | {"name": "b", "previous_name": "a"})
    result = load(2, 10, CHANGE | {"name": "c", "previous_name": "b", "condition": {"geq_to": -0.8}})
    assert (result.status, result.observed) == ("fail", -0.9)


@pytest.mark.parametrize("other", [{"of": "max"}, {"column": "m"}, {"where": "n > 0"}, {"name": "other"}])
def test_another_measure_inherits_nothing(load, other):
    rule, rows = CHANGE | {"of": "sum", "column": "n"}, [{"n": 1, "m": 1}]
    load(0, rows, rule)
    assert load(1, rows, rule | other).status == "skipped"


@pytest.mark.parametrize(
    "scope",
    [
        lambda region, date: {"partition": f"{region}|{date}"},
        lambda region, date: {"where": f"'{date}' <> '' AND '{region}' <> ''"},
        lambda region, date: {"ruleset": region},
    ],
)
def test_each_region_is_compared_with_itself(load, scope):
    sizes = {"eu": 100, "us": 10}
    results = [load(n, rows, **scope(region, day(n))) for n in range(2) for region, rows in sizes.items()]
    assert [(each.status, each.observed) for each in results] == [("skipped", None)] * 2 + [("pass", 0)] * 2


def test_loads_that_are_numbered_say_how_to_compare_them(load):
    def statuses(rule):
        return [load(n, [{"batch": n}], rule, where=f"batch = {n}") for n in range(2)]

    assert "see the key across" in statuses(CHANGE)[1].message
    assert statuses(CHANGE | {"across": "batch"})[1].status == "pass"


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("day = '2024-01-05'", "day = '2024-02-29'", True),
        ("t >= '2024-01-05T06:00:00+00:00'", "t >= '2024-01-05 07:00:00'", True),
        ("s3://b/20240105T060000/eu.csv", "s3://b/20240106T070000/eu.csv", True),
        ("b/2024/01/05/a.csv", "b/2024/01/06/a.csv", True),
        ("year=2024/month=1/day=5/a.csv", "year=2025/month=12/day=31/a.csv", True),
        ("year=2024/month=1/day=5/eu.csv", "year=2024/month=1/day=5/us.csv", False),
        ('"hour" BETWEEN 1 AND 2', '"hour" BETWEEN 3 AND 4', True),
        ("2024-01", "2024-02", True),
        ("store = 2023", "store = 2024", False),
        ("holiday = 1", "holiday = 0", False),
    ],
)
def test_only_dates_and_times_are_overlooked(one, other, alike):
    assert (undated(one) == undated(other)) == alike


def test_mapped_instances_each_have_their_own_past(airflow):
    airflow.define("""
        @task.dq_check(asset="orders", rules=[{"check": "change"}])
        def check(rows, ds=None):
            return [{"n": 1}] * (1 if ds == "2024-01-06" else rows)

        with DAG("d"):
            check.expand(rows=[100, 1])
    """)
    airflow.run("d", "2024-01-05")
    assert airflow.run("d", "2024-01-06") == {"check[0]": "failed", "check[1]": "success"}


def test_thirty_runs_on_one_day_are_enough_and_the_value_is_not_in_its_own_baseline(load, ledger):
    rule = {"check": "anomaly"}
    statuses = [load(0, 100 + number % 5, rule).status for number in range(30)]
    assert statuses == ["skipped"] * 14 + ["pass"] * 16
    tries = [load(0, 10, rule, run_id="bad") for _ in range(2)]
    assert [each.status for each in tries] == ["fail"] * 2
    assert "30 earlier runs" in tries[1].message
    assert 75 < tries[1].state["low"] < 100 and 104 < tries[1].state["high"] < 130
    assert tries[1].expected == "{low:.0f} to {high:.0f}".format(**tries[1].state)
    recorded = connect(ledger).sql("SELECT expected FROM rule_history ORDER BY position DESC")
    assert recorded.fetchall()[0] == (tries[1].expected,)


def test_the_objects_read_do_not_grow_with_history(load, monkeypatch):
    read, counts, original = [], [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda self, paths: read.extend(paths) or original(self, paths))
    for number in range(40):
        read.clear()
        load(number, 1)
        counts.append(len(read))
    assert counts[-1] == counts[20] < 40


def test_a_past_beyond_the_limit_is_said_to_be(load, monkeypatch):
    monkeypatch.setattr(ledger_history, "MOST_OBJECTS", 2)
    load(0, 1), load(5, 1), load(6, 1)
    assert "latest 2 records" in load(1, 1).message


def test_a_damaged_past_is_that_rules_error(load, ledger):
    load(0, 1), load(1, 1)
    next(Path(ledger.location).glob("runs/**/*01.jsonl")).write_text("{}")
    result = load(2, 1)
    assert result.status == "error" and "dq verify" in result.message


def test_no_cell_enters_the_ledger(load, ledger):
    rows = [{"email": f"secret{n % 3}@example.com", "card": 4111222233334444, "j": {"secretkey": 1}} for n in range(9)]
    rules = [{"check": "distribution_drift", "column": column} for column in ("email", "card")]
    for number in range(2):
        result = load(number, rows, *rules, {"check": "schema_drift"})
    assert result.status == "pass"
    written = "".join(path.read_text() for path in Path(ledger.location).rglob("*.jsonl"))
    assert "secret" not in written and "41112222" not in written
