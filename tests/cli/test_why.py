import pytest
from support.histories import build, record, result, results

from dq_ledger.gates.policy import MAX_DEPTH


@pytest.fixture
def diamond(ledger):
    for number, status in enumerate(["pass", "fail", "fail"]):
        rule = result("id_present", status, owner="ingest", severity="warn")
        record(ledger, f"raw{number}", [rule, *results(of=1)], asset="raw", on=number)
    build(ledger, "left", "l1", ["raw"])
    build(ledger, "right", "r1", ["raw"], checks=False)
    build(ledger, "mart", "m1", ["left", "right"])


def test_the_tree_leads_down_every_branch_to_the_root_cause(dq, diamond):
    ran = dq("why", "mart")
    assert ran.status == 1
    assert ran.out.splitlines()[2:] == [
        "mart: TAINTED (newest run m1, score 1.00)",
        "├─ built from left: TAINTED (newest run l1, score 1.00; inferred)",
        "│  └─ built from raw: BAD (newest run raw2, score 0.50; inferred)",
        "│     └─ rule_not_passed: run raw2 failed 1 rule",
        "│        └─ id_present [fail] observed 1, expected = 0 (owner: ingest); since 2024-01-02 00:00 (2 runs)",
        "└─ built from right: TAINTED (no checks; inferred)",
        "   └─ built from raw: BAD (newest run raw2, score 0.50; inferred; shown in full elsewhere)",
    ]


def test_a_policy_says_what_is_bad(dq, diamond):
    ran = dq("why", "mart", "--min-score", 0.5, "--upstream", "--json")
    assert (ran.status, ran.json["tree"]["bad"], len(ran.json["tree"]["inputs"])) == (0, False, 2)


def test_a_recorded_decision_replays_after_a_waiver_and_a_rebuild(dq, ledger, diamond):
    policy = ("--min-score", 0.9, "--upstream")
    closed = dq("gate", "mart", *policy, "--record", "--json").json
    dq("waive", "raw", "--rule", "id_present", "--for", "1d", "--reason", "known")
    build(ledger, "mart", "m2", ["left"])
    dq("gate", "mart", *policy, "--record")
    again = dq("why", "mart", "--decision", 1, "--json")
    assert (again.status, again.json["reasons"], again.json["same_as_recorded"]) == (1, closed["reasons"], True)
    last = dq("why", "mart", "--decision", "last")
    assert (last.status, "the replay agrees" in last.out, "Waiver: raw" in last.out) == (0, True, True)


def test_the_deepest_lineage_can_be_printed(dq, ledger):
    record(ledger, "r", results(blocking=1, of=1), asset="a0")
    for number in range(1, MAX_DEPTH + 1):
        build(ledger, f"a{number}", f"r{number}", [f"a{number - 1}"], results(of=1))
    assert [dq("why", f"a{MAX_DEPTH}", *options).status for options in ((), ("--json",))] == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [((1,), "no gate has recorded one"), (("first",), "or 'last'"), ((1, "--min-score", 1), "its own policy")],
)
def test_a_wrong_replay_is_refused(dq, options, message):
    ran = dq("why", "mart", "--decision", *options)
    assert (ran.status, message in ran.err) == (2, True)
