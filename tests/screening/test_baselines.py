from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from support.batches import orders, raised, spoiled

from dq_ledger import DataQualityError, RuleError, connect, evaluate_gate, screen, set_thresholds, waive
from dq_ledger.ledger.baselines import BASELINES
from dq_ledger.ledger.repair import accept_loss
from dq_ledger.ledger.verify import verify
from dq_ledger.screening import screens

SPARSE = spoiled(orders(), "email", None, 160)


def test_a_blocked_first_batch_is_no_baseline_and_says_how_to_accept_it(ledger):
    report = screen(SPARSE, "orders", ledger=ledger)
    assert (report.status, report.baseline, report.decision.action) == ("BLOCK", "none", "BLOCK")
    assert report.decision.reason.startswith("null_rate in 'email': 80% of values are null (160 of 200). If this is")
    with pytest.raises(DataQualityError, match="rebaseline=True") as caught:
        report.raise_on_block()
    assert (caught.value.report, str(caught.value)) == (report, report.decision.reason)
    assert screen(SPARSE, "orders", ledger=ledger, rebaseline=True).is_pass
    assert screen(SPARSE, "orders", ledger=ledger).is_pass


def test_an_empty_batch_is_never_the_baseline(ledger):
    report = screen([], "orders", ledger=ledger, rebaseline=True)
    assert (report.status, report.health_score, report.baseline) == ("BLOCK", 0, "none")
    assert "rebaseline" not in report.decision.reason
    assert screen([], "orders", ledger=ledger, thresholds={"empty_batch_block": False}).baseline == "none"


def test_the_baseline_stays_until_it_is_replaced(ledger):
    wider = [{**row, "vat": 1} for row in orders()]
    reports = [screen(rows, "orders", ledger=ledger) for rows in (orders(), wider, wider)]
    assert [(each.status, each.baseline) for each in reports] == [("PASS", "created"), *[("WARN", "compared")] * 2]
    assert [(each["kind"], each["field"]) for each in reports[2].drift] == [("field_added", "vat")]
    assert screen(wider, "orders", ledger=ledger, rebaseline=True).baseline == "replaced"
    assert raised(screen(orders(), "orders", ledger=ledger)) == {"field_removed vat": "BLOCK"}


def test_a_retry_of_the_first_batch_gets_the_same_verdict(ledger):
    rows = spoiled(orders(), "email", None, 80)
    assert [screen(rows, "s", ledger=ledger, run_id=run).status for run in "aaba"] == ["WARN", "WARN", "PASS", "WARN"]
    assert ledger.chain(BASELINES, "source/s").last_position() == 1


def test_racing_first_batches_make_one_baseline_and_the_losers_are_judged_by_it(ledger, monkeypatch):
    keep, all_ready = screens.keep_baseline, Barrier(4, timeout=30)
    monkeypatch.setattr(screens, "keep_baseline", lambda *given, **more: (all_ready.wait(), keep(*given, **more)))
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda n: screen([{f"field{n}": 1}], "s", ledger=ledger), range(4)))
    assert sorted((each.baseline, each.status) for each in reports) == [("compared", "BLOCK")] * 3 + [
        ("created", "PASS")
    ]
    assert ledger.chain(BASELINES, "source/s").last_position() == 1


def test_thresholds_of_a_call_win_over_stored_ones_and_those_of_a_field_over_both(ledger):
    def status(**thresholds):
        return screen(spoiled(orders(), "email", None, 10), "s", ledger=ledger, thresholds=thresholds).status

    screen(orders(), "s", ledger=ledger)
    assert status() == "PASS"
    set_thresholds("s", {"null_rate_block": 0.01}, ledger=ledger)
    assert (status(), status(null_rate_block=0.5, null_rate_warn="2%")) == ("BLOCK", "WARN")
    assert status(fields={"email": {"null_rate_block": None}}) == "PASS"
    assert screen(orders(), "s", ledger=ledger, rebaseline=True).is_pass
    assert status() == "BLOCK"
    set_thresholds("s", {}, ledger=ledger)
    assert screen(orders(), "s", ledger=ledger).baseline == "compared"


def test_a_limit_that_is_tighter_than_the_default_holds_whatever_the_baseline(ledger):
    screen(SPARSE, "s", ledger=ledger, rebaseline=True)
    assert screen(SPARSE, "s", ledger=ledger, thresholds={"null_rate_block": 0.5}).is_blocked


def test_warnings_can_block(ledger):
    report = screen(spoiled(orders(), "amount", "x", 1), "s", ledger=ledger, fail_on="warn")
    assert (report.status, report.task_run.blocked, report.baseline) == ("BLOCK", True, "none")


def test_thresholds_of_a_misspelt_field_are_pointed_out(ledger):
    report = screen(orders(), "s", ledger=ledger, thresholds={"fields": {"emial": {"null_rate_warn": 0}}})
    assert "Field 'emial' has thresholds, but there is no such field" in str(report)


@pytest.mark.parametrize(
    ("thresholds", "said"),
    [
        ({"null_rate_wran": 0.1}, "did you mean 'null_rate_warn'"),
        ({"null_rate_warn": 30}, "a share from 0 to 1"),
        ({"null_rate_warn": float("nan")}, "a share from 0 to 1"),
        ({"stale_timestamp_warn": 3}, "a duration"),
        ({"field_added_block": 0.5}, "True or False"),
        ({"email": {"null_rate_warn": 0.1}}, "go under 'fields'"),
        ({"fields": {"a": {"batch_size_warn": 3}}}, "to the whole batch"),
        ({"fail_on": "never"}, "a screen takes"),
        ([], "must be a dict"),
    ],
)
def test_wrong_thresholds_are_refused(ledger, thresholds, said):
    with pytest.raises(RuleError, match=said):
        screen(orders(), "s", ledger=ledger, thresholds=thresholds)


def test_gates_views_and_waivers_see_an_ordinary_run(ledger):
    good = screen(orders(), "orders", ledger=ledger)
    assert evaluate_gate("source/orders", ledger=ledger, min_score=1).open
    bad = screen(SPARSE, "orders", ledger=ledger)
    decision = evaluate_gate("source/orders", ledger=ledger, min_score=0.5)
    assert not decision.open and "80% of values are null" in str(decision)
    scores = connect(ledger).sql("SELECT score, blocked FROM runs ORDER BY position").fetchall()
    assert scores == [(good.health_score, False), (bad.health_score, True)] and bad.health_score < 1
    waive("source/orders", ledger=ledger, rule="email.completeness", duration="1d", reason="known")
    assert evaluate_gate("source/orders", ledger=ledger, min_score=1).open


def test_no_cell_reaches_the_ledger_or_any_text(ledger):
    def batch(word):
        return [{"phone": 4915112345678 + n * 977, "name": f"secret{word}{n % 3}", "n": n} for n in range(60)]

    screen(batch("a"), "s", ledger=ledger)
    report = screen(spoiled(batch("b"), "n", "secretc", 9), "s", ledger=ledger)
    assert report.issues["new_categories"]["name"]["sample_value"].startswith("secretb")
    written = "".join(file.read_text() for file in Path(ledger.location).rglob("*.jsonl"))
    for text in (written, str(report), repr(report), str(report.to_dict()), repr(report.task_run)):
        assert "secret" not in text and "49151123" not in text


@pytest.mark.parametrize("count", [3, 60])
def test_a_baseline_has_no_single_rows_value(ledger, count):
    rows = [{"pin": 1200 + 7 * n, "name": f"n{n}", "kind": "rare" if n == 2 else "usual"} for n in range(count)]
    screen(rows, "s", ledger=ledger)
    fields = screens.stored_baseline(ledger, "source/s").baseline.statistics.fields
    assert fields["pin"].quantiles[::20] == ((1100, 1700) if count > 20 else ())
    assert fields["name"].categories == {}
    assert [key for key, rows in fields["kind"].categories.items() if rows == 1] == ["once-0"] * (count > 20)


def test_a_repair_keeps_the_baseline(ledger):
    screen(orders(), "s", ledger=ledger)
    set_thresholds("s", {}, ledger=ledger)
    Path(ledger.location, ledger.chain(BASELINES, "source/s").path(2)).write_text("torn")
    [audit] = [audit for audit in verify(ledger) if audit.problems]
    accept_loss(ledger, audit, "source/s", by="me", reason="torn")
    assert screen(orders(), "s", ledger=ledger).baseline == "compared"


def test_a_baseline_of_a_few_rows_does_not_excuse_whatever_follows(memory_ledger):
    screen([{"id": 0, "note": None}, {"id": 1, "note": "a"}], "s", ledger=memory_ledger)
    sparse = [{"id": n, "note": None if n % 10 else "a"} for n in range(1000)]
    assert raised(screen(sparse, "s", ledger=memory_ledger))["null_rate note"] == "BLOCK"
    assert raised(screen([{"id": n} for n in range(1000)], "s", ledger=memory_ledger))["field_removed note"] == "BLOCK"
