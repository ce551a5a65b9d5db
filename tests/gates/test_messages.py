"""What a closed gate says, and that the commands in it lead out."""

import re
import shlex

import pytest
from support.histories import build, gate, record, result, results
from support.worlds import quick_ledger

from dq_ledger import QualityPolicy


def commands(decision, name):
    return [shlex.split(line, comments=True) for line in re.findall(rf"^.{{10}}dq ({name}\b.*)", str(decision), re.M)]


def test_a_closed_gate_is_understood_at_a_glance(ledger, monkeypatch):
    monkeypatch.setenv("DQ_LEDGER", ledger.location)
    missing = result("email_present", "fail", observed_text="212", owner="crm", response="ask for a new export")
    for number, outcomes in enumerate([None, [missing, *results(of=9)], None]):
        record(ledger, f"r{number}", outcomes, on=number)
    assert str(gate(ledger, last=3)).splitlines() == [
        "Gate CLOSED: orders",
        "  policy  no open fault; each of the last 3 runs scores at least 0.95",
        "  window  1.00 (2024-01-01), 0.90 blocked (2024-01-02), 1.00 (2024-01-03)",
        "  low_score: run r1 scored 0.90, below 0.95",
        "    - email_present [fail] observed 212, expected = 0 (owner: crm) -> ask for a new export",
        "  why     dq why orders --min-score 0.95 --last 3",
        "  mend    1. Repair the rows of orders that fail email_present in run r1.",
        "          2. Check run r1 of orders again.",
        "  wait    the bad runs leave the window after 2 more runs",
        "  accept  dq waive orders --run r1 --reason ...",
    ]
    record(ledger, "r3")
    assert not gate(ledger, last=3).open
    record(ledger, "r4")
    assert gate(ledger, last=3).open


@pytest.mark.parametrize(
    "keys",
    [
        {"last": 2, "aggregate": "mean", "min_runs": 1, "max_age": "26h", "max_failed": 0},
        {"within": "1d 1h 1s", "must_pass": ["r1", "it's"], "dimensions": {"volume": 0.5}, "ruleset": "main"},
        {"partition": ["a b", "-c"], "upstream": True, "ignore": "raw", "depth": 2, "allow_updates_from": "fix"},
        {"upstream": QualityPolicy(min_score=0.5, max_age="2h")},
        {"record": True},
    ],
)
def test_the_printed_why_explains_the_same_decision_wherever_it_is_run(ledger, dq, monkeypatch, keys):
    build(ledger, "my $orders", "r1", ["raw"], results(blocking=2), partition="a b")
    monkeypatch.delenv("DQ_LEDGER")
    decision = gate(ledger, "my $orders", **keys)
    [why] = commands(decision, "why")
    explained = dq(*why, "--json").json
    assert explained["policy"] == decision.policy
    assert [reason["code"] for reason in explained["reasons"]] == [reason.code for reason in decision.reasons]


def test_the_printed_waivers_open_the_gate(ledger, dq):
    record(ledger, "raw; run", results(blocking=1), asset="raw")
    record(ledger, "r1", results(failed=3))
    build(ledger, "orders", "r2", ["raw"], results(blocking=3))
    decision = gate(ledger, last=2, upstream=True)
    assert "Check run raw; run of raw again." in str(decision)
    assert [dq(*command[:-1], "known").status for command in commands(decision, "waive")] == [0, 0, 0]
    assert gate(ledger, last=2, upstream=True).open


def test_retiring_is_offered_for_an_old_ruleset_only_and_opens_the_gate(ledger, dq):
    record(ledger, "r1", results(blocking=1), ruleset="old checks", on=1)
    assert commands(gate(ledger), "retire") == []
    record(ledger, "r2", on=2)
    [retire] = commands(gate(ledger), "retire")
    assert (dq(*retire).status, gate(ledger).open) == (0, True)
    record(ledger, "backfill", results(blocking=1), on=0)
    assert commands(gate(ledger), "retire") == []


def test_a_disaster_still_takes_one_screen_and_names_cannot_steer_it(ledger):
    for number in range(12):
        record(ledger, f"r{number}\x1b[2J\nGate open", results(blocking=30, of=30))
    lines = str(gate(ledger, last=12)).splitlines()
    assert len(lines) <= 30
    assert all(line.startswith("  ") and "\x1b" not in line for line in lines[1:])


def test_max_failed_also_counts_a_replaced_run_that_is_still_in_the_window(ledger):
    record(ledger, "r1", results(blocking=1, of=30))
    record(ledger, "r2")
    assert gate(ledger, last=2).open
    [reason] = gate(ledger, last=2, max_failed=0).reasons
    assert (reason.code, reason.run_id) == ("rule_not_passed", "r1")


def test_a_mended_ancestor_leaves_only_the_rebuild(ledger):
    load = {"asset": "raw", "dag_id": "load", "task_id": "check"}
    record(ledger, "r1", results(blocking=1), **load)
    build(ledger, "orders", "m1", ["raw"], dag_id="mart", task_id="build")
    record(ledger, "r1", results(blocking=1), **load)
    assert "since passed" not in str(gate(ledger, upstream=True))
    record(ledger, "r1", **load)
    decision = gate(ledger, upstream=True)
    assert not decision.open
    assert [step.text for step in decision.steps] == [
        "Rebuild orders: in run m1 of mart, clear the task build and everything downstream of it."
    ]


def test_a_young_ancestor_is_not_called_bad(ledger):
    record(ledger, "r1", asset="raw")
    build(ledger, "orders", "m1", ["raw"])
    message = str(gate(ledger, upstream=QualityPolicy(min_score=1, last=3)))
    assert "a lower min_runs" in message and "repair" not in message


def test_a_long_closed_window_lists_its_first_reasons_and_counts_the_rest():
    ledger = quick_ledger()
    for number in range(101):
        record(ledger, f"r{number}", results(failed=1, of=1))
    decision = gate(ledger, last=101)
    assert (len(decision.reasons), decision.more_reasons) == (100, 1) and "and 97 more reasons" in str(decision)


def test_why_gives_the_query_for_the_failing_rows_and_marks_a_waived_run(ledger, dq):
    record(ledger, "r1", [result("a", "fail", failing_sql="SELECT *\nFROM t", response="Reload.")])
    told = dq("why", "orders").out
    assert "-> Reload; since" in told and told.endswith("The rows of orders that fail a:\n  SELECT *\n  FROM t\n")
    dq("waive", "orders", "--run", "r1", "--for", "1d", "--reason", "known")
    assert "orders: ok (newest run r1, score 1.00; waived)" in dq("why", "orders").out


def test_the_advice_on_an_ancestor_goes_by_the_policy_for_ancestors(ledger):
    record(ledger, "monday", results(blocking=1), asset="raw", dag_id="load")
    record(ledger, "tuesday", asset="raw", dag_id="load")
    build(ledger, "orders", "r1", ["raw"])
    decision = gate(ledger, upstream={"min_score": 0.9, "last": 2, "max_failed": 0})
    assert [(step.action, step.asset, step.run_id) for step in decision.steps] == [
        ("repair", "raw", None),
        ("check", "raw", "monday"),
        ("rebuild", "orders", "r1"),
    ]
