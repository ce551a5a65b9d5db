"""What a gate reads, and what it does when that is gone or damaged."""

from collections import Counter
from datetime import timedelta

import pytest
from freezegun import freeze_time
from support.damage import DAMAGE, file_of
from support.histories import build, codes, day, gate, record, results
from support.worlds import quick_ledger

from dq_ledger import LedgerDamageError, LedgerError, evaluate_gate

ONE = results(of=1)


def history_of(length):
    """An old second ruleset, then daily partitions that are built from another asset, then a backfill."""
    ledger = quick_ledger()
    record(ledger, "yearly", ONE, ruleset="yearly", on=-length)
    for number in [*range(1 - length, 1), -5]:
        name = f"r{number}.{len(ledger.store.objects)}"
        record(ledger, f"raw{name}", ONE, asset="raw")
        build(ledger, "orders", name, ["raw"], ONE, on=number, partition=f"{day(number):%F}")
    return ledger


@pytest.fixture(scope="module")
def short_and_long():
    return history_of(30), history_of(300)


@pytest.mark.parametrize(
    "keys",
    [{}, {"last": 3}, {"within": "3d"}, {"ruleset": "main"}, {"partition": f"{day(-2):%F}"}, {"upstream": True}],
    ids=str,
)
def test_requests_do_not_grow_with_history(short_and_long, keys):
    requests = []
    for ledger in short_and_long:
        ledger.store.reads, ledger.store.listings = [], []
        with freeze_time(day(0) + timedelta(hours=1)):
            assert gate(ledger, **keys).open
        requests.append(len(ledger.store.reads) + len(ledger.store.listings))
    assert requests[0] == requests[1] <= 14


def test_each_ancestor_is_read_once_however_many_paths_lead_to_it():
    ledger, layer = quick_ledger(), ["raw"]
    record(ledger, "raw", ONE, asset="raw")
    for depth in range(25):
        inputs, layer = layer, [f"{depth}{side}" for side in "abc"]
        for asset in layer:
            build(ledger, asset, asset, inputs, ONE)
    ledger.store.reads, ledger.store.listings = [], []
    assert gate(ledger, "24a", upstream=True).open
    assert len(ledger.store.reads) == 24 * 3 + 3
    assert set(Counter(ledger.store.reads + ledger.store.listings).values()) == {1}


def expire(ledger, *positions, asset="orders"):
    for position in positions:
        file_of(ledger, position, asset).unlink()


def five_runs(ledger):
    for number in range(1, 6):
        record(ledger, f"r{number}", ONE)


def test_expiry_closes_only_a_window_that_reaches_into_it(ledger):
    five_runs(ledger)
    expire(ledger, 1, 2)
    assert gate(ledger, last=3).open
    assert codes(gate(ledger, last=4, min_runs=1)) == ["too_few_runs"]


def test_a_ruleset_whose_blocked_run_expired_holds_the_gate_until_it_is_retired(ledger):
    record(ledger, "yearly", results(blocking=1), ruleset="yearly")
    five_runs(ledger)
    expire(ledger, 1)
    assert "dq retire orders --ruleset yearly" in str(gate(ledger))
    ledger.retire("orders", "yearly")
    assert gate(ledger).open


def test_lineage_outlives_the_expired_build_but_not_the_expired_ancestor(ledger):
    record(ledger, "first", asset="raw")
    build(ledger, "orders", "built", ["raw"])
    record(ledger, "second", asset="raw")
    five_runs(ledger)
    expire(ledger, 1)
    assert gate(ledger, upstream=True).open
    expire(ledger, 1, asset="raw")
    assert set(codes(gate(ledger, upstream=True))) == {"upstream"}


@pytest.mark.parametrize("harm", [*(harm for harm, _ in DAMAGE.values()), lambda file: file.unlink()])
def test_damage_in_the_window_neither_opens_nor_closes(ledger, harm):
    five_runs(ledger)
    harm(file_of(ledger, 4))
    with pytest.raises(LedgerDamageError, match="dq verify"):
        gate(ledger, last=3)
    assert gate(ledger).open


def test_a_ledger_that_cannot_be_read_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LedgerError, match="cannot be read"):
        evaluate_gate("orders", ledger=tmp_path / "file", min_score=0)


def test_deleting_the_run_that_closed_a_gate_does_not_open_it(ledger, dq):
    record(ledger, "good")
    record(ledger, "bad", results(blocking=1))
    assert not gate(ledger, record=True).open
    expire(ledger, 2)
    with pytest.raises(LedgerDamageError, match="there was a later one"):
        gate(ledger, record=True)
    assert "0000000002.jsonl is missing" in dq("verify").out
    assert dq("verify", "orders", "--accept-loss", "--reason", "deleted by hand").status == 0
    assert not gate(ledger, record=True).open
    record(ledger, "new")
    assert gate(ledger, record=True).open


def test_a_chain_that_expired_whole_and_began_anew_has_lost_no_tail(ledger):
    five_runs(ledger)
    gate(ledger, record=True)
    expire(ledger, 1, 2, 3, 4, 5)
    record(ledger, "new")
    assert gate(ledger, record=True).open
