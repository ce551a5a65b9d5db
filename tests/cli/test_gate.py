import pytest
from freezegun import freeze_time
from support.histories import day, record, results

GATE = ("gate", "orders", "--min-score", 0.95)


def test_the_exit_status_is_the_verdict(dq, ledger):
    assert dq(*GATE).status == 1
    record(ledger, "r1", on=0)
    text = (
        "Gate open: orders\n  policy  no open fault; the last run scores at least 0.95\n  window  1.00 (2024-01-01)\n"
    )
    assert dq(*GATE) == (0, text, "")
    assert dq("gate", "orders", "users", "--min-score", 0.95).status == 1


def test_json_has_the_reasons_and_the_window_oldest_first(dq, ledger):
    record(ledger, "r2", on=2)
    record(ledger, "r1", results(failed=2), on=1)
    told = dq(*GATE, "--last", 2, "--json").json
    assert told["open"] is False
    assert [(run["run_id"], run["score"]) for run in told["window"]] == [("r1", 0.9), ("r2", 1)]
    [reason] = told["reasons"]
    assert (reason["code"], reason["asset"], reason["message"]) == (
        "low_score",
        "orders",
        "run r1 scored 0.90, below 0.95",
    )


def test_a_decision_is_recorded_on_request_only(dq, ledger):
    record(ledger, "r1", results(failed=2))
    dq(*GATE)
    assert "dq why orders --decision 1\n" in dq(*GATE, "--record").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--reads", "some"), "not a value for reads"),
        (("--min-score", 95), "0.95"),
        (("--min-score", 1, "--dimension", "volume"), "NAME=SCORE"),
        (("--min-score", 1, "--upstream-policy", "strict"), "takes JSON"),
        (("--min-score", 1, "--backtest", "--record"), "cannot be used with --record"),
        (("--min-score", 1, "--backtest", "--since", "May"), "not a duration"),
    ],
)
def test_a_mistake_exits_with_2_and_one_line(dq, options, message):
    ran = dq("gate", "orders", *options)
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (2, "", 1)
    assert message in ran.err


def backtest(dq, ledger, days, *options):
    with freeze_time(day(0)) as clock:
        for number, failed in days.items():
            clock.move_to(day(number))
            record(ledger, f"r{number}", results(failed=failed))
        clock.move_to(day(10))
        return dq(*GATE, "--backtest", *options, "--json").json, dq(*GATE, "--backtest", *options).out


def test_a_backtest_says_when_and_for_how_long(dq, ledger):
    told, text = backtest(dq, ledger, {1: 0, 2: 5, 3: 0, 4: 0, 9: 5}, "--last", 2, "--min-runs", 1)
    closures = [(each["closed_at"][:10], each["seconds"] / 86400, each["run_ids"]) for each in told["closures"]]
    assert closures == [("2024-01-03", 2, ["r2", "r3"]), ("2024-01-10", 1, ["r9"])]
    assert "closed 2 times, for 3d in all, and held 3 of 5 runs" in text


def test_a_backtest_sees_a_gate_go_stale_between_runs(dq, ledger):
    told, _ = backtest(dq, ledger, {1: 0, 5: 0, 8: 0}, "--max-age", "3d")
    assert [(each["codes"], round(each["seconds"]), each["run_ids"]) for each in told["closures"]] == [
        (["stale"], 86400, [])
    ]


def test_a_backtest_of_nothing_says_so(dq, ledger):
    assert "widen --since" in backtest(dq, ledger, {1: 0}, "--since", "2d")[1]


def test_an_empty_ledger_is_named_in_case_it_is_misspelt(dq, ledger):
    ran = dq("gate", "orders", "--min-score", "1")
    assert ran.status == 1 and f"is {ledger.location} the right ledger?" in ran.out
