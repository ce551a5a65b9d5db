import pytest
from support.histories import build, record, results

from dq_ledger import QualityPolicy
from dq_ledger.gates.deciding import assess, record_decision
from dq_ledger.ledger.history import History
from dq_ledger.ledger.reader import Reader


@pytest.fixture
def spill(ledger):
    record(ledger, "good", asset="raw")
    build(ledger, "early", "e1", ["raw"])
    record(ledger, "bad", results(blocking=1), asset="raw")
    build(ledger, "staging", "s1", ["raw"], checks=False)
    build(ledger, "mart", "m1", ["staging", "early"])
    build(ledger, "unpublished", "u1", ["raw"], staged=True)
    assessment = assess(Reader(ledger), "mart", QualityPolicy(min_score=0.9, upstream=True))
    for dag_id, action in [("revenue", "skip"), ("went_on", "warn")]:
        record_decision(ledger, assessment.decision(dag_id=dag_id, run_id="c1", task_id="gate", action=action))


def test_it_lists_what_was_built_from_a_bad_run_and_who_was_held(dq, spill):
    told = dq("impact", "raw", "--json").json
    assert told["bad_runs"] == ["bad"]
    assert [(each["asset"], each["through"]) for each in told["built"]] == [("staging", "raw"), ("mart", "staging")]
    assert [each["dag_id"] for each in told["held"]] == ["revenue"]
    assert "Still to rebuild: staging, mart" in dq("impact", "raw").out


def test_what_is_rebuilt_leaves_the_list_to_rebuild(dq, ledger, spill):
    record(ledger, "bad", asset="raw")
    build(ledger, "staging", "s2", ["raw"], checks=False)
    told = dq("impact", "raw", "--run", "bad", "--json").json
    assert (len(told["built"]), told["tainted"]) == (2, ["mart"])


def test_a_good_run_has_no_impact_and_an_unknown_asset_is_an_error(dq, spill):
    assert "has no bad run good" in dq("impact", "raw", "--run", "good").out
    assert dq("impact", "nothing").status == 2


def test_builds_from_before_the_bad_run_are_not_fetched_even_in_a_cycle(dq, ledger, monkeypatch):
    for day in range(30):
        record(ledger, f"r{day}", results(blocking=day == 28), asset="raw")
        build(ledger, "a", f"a{day}", ["raw", *["b"] * bool(day)])
        build(ledger, "b", f"b{day}", ["a"])
    dq("status")
    fetched, fetch = set(), History.fetch
    monkeypatch.setattr(
        History, "fetch", lambda self, at: (fetched.update((self.asset, n) for n in at), fetch(self, at))
    )
    assert [each["run_id"] for each in dq("impact", "raw", "--json").json["built"]][:2] == ["a28", "b28"]
    assert 20 < min(position for asset, position in fetched if asset != "raw") <= 29
