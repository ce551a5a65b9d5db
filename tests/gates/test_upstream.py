from datetime import timedelta

from freezegun import freeze_time
from support.damage import file_of
from support.histories import build, day, fail_load, gate, pins_of, record, results
from support.worlds import quick_ledger

from dq_ledger import QualityPolicy, waive
from dq_ledger.base.times import now
from dq_ledger.gates.explaining import replay
from dq_ledger.gates.impact import find_impact
from dq_ledger.gates.policy import MAX_DEPTH
from dq_ledger.ledger.runs import RunKey
from dq_ledger.lineage.pins import TriggeringEvent

BAD = results(blocking=1)


def at_fault(ledger, asset="mart", **keys):
    return [reason.asset for reason in gate(ledger, asset, **{"upstream": True, **keys}).reasons]


def rebuild(ledger, name, **staging):
    build(ledger, "staging", f"s{name}", ["raw"], **staging)
    build(ledger, "mart", f"m{name}", ["staging"])


def test_a_bad_load_taints_until_the_rebuild_and_a_later_one_does_not(ledger):
    record(ledger, "bad", BAD, asset="raw")
    rebuild(ledger, 1)
    assert gate(ledger, "mart").open
    [reason] = gate(ledger, "mart", upstream=True).reasons
    assert (reason.code, reason.cause, reason.path) == ("upstream", "blocked", ("mart", "staging", "raw"))
    record(ledger, "bad", asset="raw")
    record(ledger, "only a check", asset="mart")
    assert at_fault(ledger) == ["raw"]
    rebuild(ledger, 2)
    record(ledger, "worse", BAD, asset="raw")
    assert at_fault(ledger) == []


def test_the_walk_passes_through_tasks_that_have_no_checks(ledger):
    record(ledger, "bad", BAD, asset="raw")
    rebuild(ledger, 1, checks=False)
    assert at_fault(ledger) == ["raw"]
    record(ledger, "good", asset="raw")
    rebuild(ledger, 2, checks=False)
    assert at_fault(ledger) == []


def test_an_asset_without_checks_recovers_from_a_failed_load(ledger):
    record(ledger, "good", asset="raw")
    rebuild(ledger, 1, checks=False)
    fail_load(ledger, "s2", "staging")
    build(ledger, "mart", "m2", ["staging"])
    assert at_fault(ledger) == ["staging"]
    rebuild(ledger, 3, checks=False)
    assert at_fault(ledger) == []


def test_a_good_backfill_does_not_hide_one_that_was_built_from_bad_data(ledger):
    for number, outcomes in [(9, None), (1, BAD), (2, None)]:
        record(ledger, f"raw{number}", outcomes, asset="raw")
        build(ledger, "staging", f"s{number}", ["raw"], checks=False, as_of=day(number), partition=str(number))
        build(ledger, "mart", f"m{number}", ["staging"])
    assert at_fault(ledger) == ["raw"]


def test_a_build_that_began_before_its_input_was_rebuilt_is_tainted(ledger):
    with freeze_time(day(1)) as clock:
        record(ledger, "bad", BAD, asset="raw")
        build(ledger, "staging", "s1", ["raw"], checks=False)
        record(ledger, "c1", asset="staging")
        clock.tick()
        record(ledger, "good", asset="raw")
        build(ledger, "staging", "s2", ["raw"])
        pins = pins_of(ledger, "mart", "m1", ["staging"], began=day(1))
        record(ledger, "m1", asset="mart", inputs=pins)
        assert at_fault(ledger) == ["raw"]


def test_a_partition_is_judged_by_its_own_build(ledger):
    for label, outcomes in [("p1", BAD), ("p2", None)]:
        record(ledger, f"raw{label}", outcomes, asset="raw")
        build(ledger, "mart", f"load{label}", ["raw"], checks=False, partition=label)
    for label in ("p1", "p2"):
        record(ledger, f"check{label}", asset="mart", partition=label)
    assert (at_fault(ledger, partition="p1"), at_fault(ledger, partition="p2")) == (["raw"], [])


def test_unknown_lineage_closes_the_gate(ledger):
    record(ledger, "r1")
    assert "none is recorded" in str(gate(ledger, upstream=True))
    build(ledger, "mart", "m1", ["vendor"])
    assert (at_fault(ledger), at_fault(ledger, ignore="vendor")) == (["vendor"], [])


def test_ignore_walks_through_and_depth_stops(ledger):
    record(ledger, "bad", BAD, asset="raw")
    rebuild(ledger, 1, outcomes=BAD)
    assert at_fault(ledger) == ["raw", "staging"]
    assert at_fault(ledger, ignore="staging") == ["raw"]
    assert at_fault(ledger, depth=1) == ["staging"]


def test_only_min_score_is_passed_up_unless_ancestors_have_a_policy(ledger):
    with freeze_time(day(3)) as clock:
        record(ledger, "r", results(failed=1), asset="raw", on=1)
        build(ledger, "mart", "m1", ["raw"])
        assert at_fault(ledger, max_age="1h", must_pass="r0") == []
        assert at_fault(ledger, min_score=1) == ["raw"]
        clock.tick(timedelta(days=30))
        assert at_fault(ledger, upstream=QualityPolicy(min_score=0.9, max_age="2d")) == []
        assert at_fault(ledger, upstream=QualityPolicy(min_score=0.9, max_age="1d")) == ["raw"]


def test_taint_goes_round_a_cycle_until_it_is_waived(ledger):
    record(ledger, "b0", BAD, asset="b")
    faults = []
    for number in range(1, 5):
        build(ledger, "a", f"a{number}", ["b"])
        build(ledger, "b", f"b{number}", ["a"])
        faults.append(at_fault(ledger, "b"))
        if number == 2:
            waive("b", run_id="b0", reason="known", ledger=ledger)
    assert faults == [["b"], ["b"], [], []]


def test_a_lineage_that_is_too_deep_closes_the_gate():
    ledger = quick_ledger()
    record(ledger, "r", results(of=1), asset="a0")
    for number in range(1, MAX_DEPTH + 2):
        build(ledger, f"a{number}", f"r{number}", [f"a{number - 1}"], results(of=1))
    assert gate(ledger, f"a{MAX_DEPTH}", upstream=True).open
    assert "give the policy a `depth`" in str(gate(ledger, f"a{MAX_DEPTH + 1}", upstream=True))
    assert gate(ledger, f"a{MAX_DEPTH + 1}", upstream=True, depth=MAX_DEPTH).open


def test_a_pin_is_not_met_by_another_run_that_took_its_position(ledger):
    record(ledger, "bad", BAD, asset="raw")
    build(ledger, "mart", "m1", ["raw"])
    file_of(ledger, 1, "raw").unlink()
    record(ledger, "good", asset="raw")
    assert at_fault(ledger) == ["raw"]


def built_before_the_loads_check(ledger):
    """The load's own event starts the build, whose check is done before the load's is."""
    record(ledger, "monday", asset="raw", dag_id="load", task_id="check")
    loaded = TriggeringEvent("raw", now(), RunKey("load", "tuesday"), "copy")
    record(
        ledger,
        "m1",
        asset="mart",
        inputs=pins_of(ledger, "mart", "m1", ["raw"], triggers=(loaded,), unfinished=lambda *_: [loaded.source]),
    )
    return lambda run_id, outcomes=None: record(ledger, run_id, outcomes, asset="raw", dag_id="load", task_id="check")


def test_a_load_taints_what_it_triggered_though_its_check_comes_later(ledger):
    check = built_before_the_loads_check(ledger)
    before = gate(ledger, "mart", upstream=True, record=True)
    check("tuesday", BAD)
    assert {reason.run_id for reason in gate(ledger, "mart", upstream=True, record=True).reasons} == {"tuesday"}
    impact = find_impact(ledger, "raw", period=timedelta(days=1))
    assert ([each.run_id for each in impact.built], impact.tainted) == (["m1"], ["mart"])
    check("tuesday")
    assert set(at_fault(ledger)) == {"raw"}
    assert [replay(ledger, "mart", before.position + step).same_as_recorded for step in (0, 1)] == [True, True]
    build(ledger, "mart", "m2", ["raw"])
    assert at_fault(ledger) == []


def test_later_loads_neither_taint_nor_slow_what_a_good_load_triggered():
    ledger, reads = quick_ledger(), []
    check = built_before_the_loads_check(ledger)
    check("tuesday")
    for batch in "ab":
        for number in range(40):
            check(f"{batch}{number}", results(blocking=1, of=1))
        ledger.store.reads = []
        assert at_fault(ledger) == []
        reads.append(len(ledger.store.reads))
    assert reads[0] == reads[1]


def test_a_mapped_check_that_fails_after_its_sibling_triggered_the_build_taints_it(ledger):
    mapped = {"asset": "raw", "dag_id": "load", "task_id": "check"}
    record(ledger, "monday", map_index=0, **mapped)
    checked = TriggeringEvent("raw", now(), RunKey("load", "monday"), "check", position=1)
    record(
        ledger,
        "m1",
        asset="mart",
        inputs=pins_of(ledger, "mart", "m1", ["raw"], triggers=(checked,), unfinished=lambda *_: [checked.source]),
    )
    record(ledger, "monday", BAD, map_index=0, **mapped)
    assert [reason.cause for reason in gate(ledger, "mart", upstream=True).reasons] == ["incomplete"]
    record(ledger, "monday", BAD, map_index=1, **mapped)
    assert set(at_fault(ledger)) == {"raw"}
