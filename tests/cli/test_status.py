import re
from pathlib import Path

from support.histories import gate, record, results
from support.views import file_of

from dq_ledger.gates.deciding import record_decision


def test_assets_come_worst_first_with_their_trend(dq, ledger):
    record(ledger, "r1", asset="a")
    for number, blocking in enumerate([0, 1, 2]):
        record(ledger, f"r{number}", results(blocking=blocking), asset="b", on=number)
    for number in range(2):
        record(ledger, f"r{number}", asset="c")
    file_of(ledger, 2, "c").write_text("")
    ran = dq("status")
    assert [line.split()[:6] for line in ran.out.splitlines()[2:5]] == [
        ["c", "damaged"],
        ["b", "blocked", "0.90", "0.90", "0.95", "█▄▁"],
        ["a", "pass", "1.00", "1.00", "1.00", "█"],
    ]
    assert ran.out.endswith("3 assets: 1 damaged, 1 blocked, 1 pass\n")
    assert "dq verify" in ran.err
    assert [(row["asset"], row["score"]) for row in dq("status", "--json").json] == [("c", None), ("b", 0.9), ("a", 1)]


def test_an_older_ruleset_that_is_at_fault_is_named_with_its_run(dq, ledger):
    record(ledger, "daily", results(blocking=1), ruleset="load", on=0)
    record(ledger, "daily", ruleset="keys", on=0)
    record(ledger, "hourly", results(failed=1), ruleset="fresh", on=1)
    assert dq("status").out.splitlines()[2].endswith("hourly      load (run daily)")
    assert [fault["ruleset"] for fault in dq("status", "--json").json[0]["at_fault"]] == ["load", "fresh"]
    record(ledger, "daily", ruleset="load", on=0)
    assert dq("status").out.splitlines()[2].endswith("hourly      fresh")


def test_a_consumer_is_shown_as_held_until_its_gate_opens(dq, ledger):
    def held_after(run_id, outcomes):
        record(ledger, run_id, outcomes)
        record_decision(ledger, gate(ledger).model_copy(update={"dag_id": "revenue", "task_id": "gate"}))
        return dq("status", "--json").json[0]["holds"], dq("status").out.splitlines()[2].endswith("revenue")

    assert held_after("r1", results(blocking=1)) == (["revenue"], True)
    assert held_after("r2", results()) == ([], False)


def test_an_empty_ledger_says_how_to_start(dq, ledger):
    assert f"{ledger.location} has no runs" in dq("status").out
    assert dq("status", "--json").json == []


def test_the_version_is_that_of_the_changelog(dq):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert dq("--version").out.strip() == re.search(r"^## (\S+)", changelog, re.MULTILINE)[1]
