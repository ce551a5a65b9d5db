"""Each key of a policy, and each reason code."""

from datetime import timedelta

import pytest
from freezegun import freeze_time
from support.histories import build, codes, day, fail_load, gate, record, result, results

from dq_ledger import connect


def scored(ledger, *failures):
    for number, failed in enumerate(failures):
        record(ledger, f"r{number}", results(failed=failed), on=number)


def test_no_evidence_is_closed_and_stands_alone(ledger):
    assert codes(gate(ledger, last=3, must_pass="x", max_age="1h", upstream=True)) == ["no_runs"]


def test_a_misspelt_asset_or_ruleset_gets_a_suggestion(ledger):
    scored(ledger, 0)
    assert "did you mean 'orders'" in str(gate(ledger, "order"))
    assert "did you mean 'main'" in str(gate(ledger, ruleset="mian"))


def test_nineteen_of_twenty_meets_95_percent_exactly(ledger):
    scored(ledger, 1)
    assert gate(ledger).open
    assert codes(gate(ledger, min_score=0.9500001)) == ["low_score"]


def test_each_of_the_last_runs_must_score(ledger):
    scored(ledger, 2, 0, 0)
    assert gate(ledger, last=2).open
    closed = gate(ledger, last=3)
    assert [(reason.code, reason.run_id) for reason in closed.reasons] == [("low_score", "r0")]
    assert [(run.run_id, run.score) for run in closed.window] == [("r0", 0.9), ("r1", 1), ("r2", 1)]


def test_the_mean_is_exact_in_the_gate_and_in_the_view(ledger):
    scored(ledger, 0, 2, 1)
    assert gate(ledger, last=3, aggregate="mean").open
    assert codes(gate(ledger, last=2, aggregate="mean")) == ["low_score"]
    with connect(ledger) as views:
        assert views.sql("SELECT mean_last_3 >= 0.95 FROM asset_scores WHERE run_id = 'r2'").fetchall() == [(True,)]


def test_a_window_must_be_full_unless_min_runs_says_otherwise(ledger):
    scored(ledger, 0, 0)
    assert codes(gate(ledger, last=3)) == ["too_few_runs"]
    assert gate(ledger, last=3, min_runs=2).open


def test_a_period_holds_every_run_at_its_very_start(ledger):
    record(ledger, "bad", results(failed=2), on=0)
    for number in range(9):
        record(ledger, f"r{number}", on=0 if number < 8 else 1, partition=str(number))
    with freeze_time(day(2)) as clock:
        assert codes(gate(ledger, within="2d")) == ["low_score"]
        clock.tick()
        assert gate(ledger, within="2d").open
        assert codes(gate(ledger, within="2d", min_runs=2)) == ["too_few_runs"]
        clock.tick(timedelta(days=1))
        assert codes(gate(ledger, within="2d")) == ["too_few_runs"]


def test_age_goes_by_as_of_so_a_backfill_freshens_nothing(ledger):
    with freeze_time(day(6)) as clock:
        record(ledger, "today", on=5)
        assert gate(ledger, max_age="24h").open
        clock.tick()
        record(ledger, "backfill", on=1)
        assert codes(gate(ledger, max_age="24h")) == ["stale"]


def test_a_blocked_run_closes_whatever_its_score(ledger):
    record(ledger, "r1", results(blocking=1))
    assert codes(gate(ledger, min_score=0)) == ["blocked"]
    record(ledger, "r2", results())
    record(ledger, "r3", results(blocking=1), fail_on="never")
    assert gate(ledger, last=3).open


@pytest.mark.parametrize(("status", "is_open"), [("pass", True), ("warn", False), ("fail", False), ("skipped", False)])
def test_a_rule_that_must_pass_must_do_no_less(ledger, status, is_open):
    record(ledger, "r1", [result("key", status, severity="warn"), *results()], ruleset="daily")
    record(ledger, "r2", ruleset="hourly")
    assert codes(gate(ledger, must_pass="key")) == ([] if is_open else ["rule_not_passed"])


def test_a_rule_that_must_pass_must_exist_under_its_name_or_its_previous_one(ledger):
    record(ledger, "r1", [result("id_unique", previous_name="key")])
    assert gate(ledger, must_pass="key").open
    assert "did you mean 'id_unique'" in str(gate(ledger, must_pass="id_uniq"))


def test_max_failed_counts_failures_but_not_warnings(ledger):
    record(ledger, "r1", [result("w", "warn"), *results(failed=1, of=100)])
    assert gate(ledger, max_failed=1).open
    assert codes(gate(ledger, max_failed=0)) == ["rule_not_passed"]


def test_a_dimension_meets_its_own_minimum_and_must_be_measured(ledger):
    record(ledger, "r1", [result("rows", "warn", dimension="volume"), *results()])
    assert gate(ledger, dimensions={"volume": 0.75, "completeness": 1}).open
    assert "scored 0.75 in volume" in str(gate(ledger, dimensions={"volume": 0.8}))
    assert "measures freshness" in str(gate(ledger, dimensions={"freshness": 0.1}))


def test_ruleset_counts_only_its_own_results(ledger):
    record(ledger, "r1", ruleset="core")
    record(ledger, "r1", results(blocking=9), ruleset="extra")
    assert not gate(ledger).open
    assert gate(ledger, ruleset="core").open


def test_each_partition_needs_a_good_run(ledger):
    record(ledger, "r1", partition="eu")
    record(ledger, "r2", results(blocking=1), partition="us")
    record(ledger, "r3", partition="uk")
    assert gate(ledger, partition=["eu", "uk"]).open
    assert codes(gate(ledger, partition=["us", "uk"])) == ["blocked"]
    assert codes(gate(ledger, partition=["eu", "jp"])) == ["too_few_runs"]
    assert codes(gate(ledger, partition="jp")) == ["no_runs"]


def test_a_partition_whose_check_evaluated_nothing_has_no_run(ledger):
    record(ledger, "r1", partition="eu")
    record(ledger, "r1", [result("a", "skipped")], partition="us")
    assert codes(gate(ledger, partition=["eu", "us"])) == ["too_few_runs"]


def test_one_gate_covers_several_assets_and_records_each(ledger):
    record(ledger, "r1")
    record(ledger, "r1", results(failed=5), asset="users")
    decision = gate(ledger, ["orders", "users", "orders"], record=True)
    assert [(reason.asset, reason.code) for reason in decision.reasons] == [("users", "low_score")]
    assert str(decision).startswith("Gate CLOSED: users")
    with connect(ledger) as views:
        recorded = views.sql("SELECT asset, open FROM gate_decisions ORDER BY 1").fetchall()
    assert recorded == [("orders", True), ("users", False)]


def test_a_failed_load_closes_until_a_check_that_is_no_backfill(ledger):
    record(ledger, "r1", on=5)
    fail_load(ledger, "r2", as_of=day(6))
    assert codes(gate(ledger)) == ["unchecked_update"]
    assert gate(ledger, allow_updates_from="load").open
    record(ledger, "backfill", on=1)
    build(ledger, "orders", "r2", ["raw"], checks=False)
    assert codes(gate(ledger)) == ["unchecked_update"]
    record(ledger, "r3", on=6)
    assert gate(ledger).open


def test_a_failed_load_of_one_partition_leaves_the_others_open(ledger):
    record(ledger, "r1", partition="us")
    fail_load(ledger, "r2", partition="us")
    record(ledger, "r3", partition="eu")
    assert gate(ledger, partition="eu").open
    assert codes(gate(ledger, partition="us")) == codes(gate(ledger)) == ["unchecked_update"]


def test_a_day_whose_check_died_before_its_start_holds_until_that_day_is_checked(ledger):
    task = {"dag_id": "load", "task_id": "check", "table": "orders"}
    record(ledger, "monday", on=0, where="day = 0", **task)
    fail_load(ledger, "tuesday", as_of=day(1), in_check=True, task_id="check")
    record(ledger, "wednesday", on=2, where="day = 2", **task)
    assert [(each.code, each.run_id) for each in gate(ledger).reasons] == [("incomplete", "tuesday")]
    record(ledger, "tuesday", on=1, where="day = 1", **task)
    assert gate(ledger).open
