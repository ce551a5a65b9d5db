import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from support.damage import DAMAGE, edit, file_of, reseal
from support.histories import record, results

from dq_ledger import LedgerDamageError, connect, evaluate_gate, list_waivers, revoke_waiver, waive
from dq_ledger.base.times import now
from dq_ledger.ledger import layout
from dq_ledger.ledger.decisions import DECISIONS
from dq_ledger.ledger.runs import RUNS
from dq_ledger.ledger.waivers import WAIVERS

ACCEPT = ("verify", "orders", "--accept-loss", "--reason", "no backup", "--by", "ann")


@pytest.fixture(autouse=True)
def six_runs(ledger):
    for number in range(1, 7):
        record(ledger, f"r{number}", results(of=2), on=number)
    record(ledger, "c1", results(of=2), asset="customers")


@pytest.fixture
def heads(dq, tmp_path):
    (tmp_path / "heads.txt").write_text(dq("verify").out)
    return tmp_path / "heads.txt"


def problems(dq, *options):
    ran = dq("verify", "--json", *options)
    found = [(each["first"], each["last"]) for chain in ran.json["chains"] for each in chain["problems"]]
    assert (ran.status, ran.json["ok"]) == (int(bool(found)), not found)
    return found


def is_open(ledger, asset="orders", last=3):
    return evaluate_gate(asset, ledger=ledger, min_score=0.95, last=last).open


def test_a_whole_ledger_passes_and_shows_its_heads(dq, ledger):
    ran = dq("verify")
    assert ran.status == 0
    assert f"@6:{ledger.chain(RUNS, 'orders').head().hash}" in ran.out
    assert "No damage in 2 chains" in ran.out


@pytest.mark.parametrize("position", [5, 6])
@pytest.mark.parametrize(("spoil", "words"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_confined_to_its_asset_and_never_opens_a_gate(dq, ledger, spoil, words, position):
    spoil(file_of(ledger, position))
    ran = dq("verify")
    [line] = [line for line in ran.out.splitlines() if ".jsonl" in line]
    assert ran.status == 1
    assert ledger.chain(RUNS, "orders").path(position) in line
    assert words in line
    assert dq("verify", "customers").status == 0
    assert is_open(ledger, "customers", last=1)
    with pytest.raises(LedgerDamageError):
        is_open(ledger)

    assert dq(*ACCEPT).status == 0
    assert f"loss of {position} accepted" in dq("verify").out
    for number in range(position - 3):  # Until three runs follow the gap.
        assert not is_open(ledger)
        record(ledger, f"new{number}", results(of=2))
    assert is_open(ledger)
    runs = connect(ledger).sql("SELECT count(*) FROM runs WHERE asset = 'orders'").fetchall()
    assert runs == [(position + 2,)]


def test_swapped_objects_are_both_named(dq, ledger):
    second, third = file_of(ledger, 2), file_of(ledger, 3)
    data = second.read_bytes()
    second.write_bytes(third.read_bytes())
    third.write_bytes(data)
    assert problems(dq) == [(2, 2), (3, 3)]


def test_an_edit_with_a_fitting_hash_is_found_by_the_next_object(dq, ledger):
    reseal(file_of(ledger, 3), score=0.5)
    assert problems(dq) == [(3, 3)]


def test_holes_are_damage_and_expiry_is_not(dq, ledger):
    for position in (1, 2):
        file_of(ledger, position).unlink()
    shutil.rmtree(Path(ledger.location, "run_starts", f"asset_key={layout.asset_key('orders')}"))
    assert problems(dq) == []
    assert "2 objects expired" in dq("verify").out
    for position in (4, 5):
        file_of(ledger, position).unlink()
    assert problems(dq) == [(4, 5)]


def test_a_stray_object_far_ahead_is_two_problems_and_not_a_billion(dq, ledger):
    stray = file_of(ledger, 999_999_999)
    stray.parent.mkdir()
    shutil.copy(file_of(ledger, 6), stray)
    assert problems(dq) == [(7, 999_999_998), (999_999_999, 999_999_999)]


def test_files_that_are_no_objects_are_ignored(dq, ledger):
    for stray in (Path(ledger.location, "heads"), file_of(ledger, 1).with_name(".DS_Store")):
        stray.write_text("notes")
    assert problems(dq) == []


def test_every_stream_is_read_even_one_of_a_later_release(dq, ledger):
    evaluate_gate("orders", ledger=ledger, min_score=1, record=True)
    waive("orders", rule="r0", duration="1d", reason="known", ledger=ledger)
    shutil.copytree(Path(ledger.location, "decisions"), Path(ledger.location, "later"))
    for file in Path(ledger.location).glob("[dlw]*/*/*/*.jsonl"):
        edit(file)
    damaged = [chain["stream"] for chain in dq("verify", "--json").json["chains"] if chain["problems"]]
    assert sorted(damaged) == ["decisions", "later", "waivers"]
    assert dq(*ACCEPT).status == 0
    assert evaluate_gate("orders", ledger=ledger, min_score=1, record=True).position == 3
    assert ledger.chain(DECISIONS, "orders").head().lost == ((1, 1),)


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_kept_heads_find_a_lost_tail(dq, ledger, tmp_path, form):
    (heads := tmp_path / "kept").write_text(dq("verify", *form).out)
    record(ledger, "r7")
    assert problems(dq, "--against", heads) == []
    for position in (5, 6, 7):
        file_of(ledger, position).unlink()
    shutil.rmtree(Path(ledger.location, "run_starts"))
    assert (5, 6) not in problems(dq)
    assert (5, 6) in problems(dq, "--against", heads)
    assert dq(*ACCEPT, "--against", heads).status == 0
    assert not is_open(ledger, last=1)


def test_kept_heads_find_a_tail_that_grew_back(dq, ledger, heads):
    file_of(ledger, 6).unlink()
    record(ledger, "other"), record(ledger, "another")
    assert problems(dq, "--against", heads) == [(6, 6)]


def test_kept_heads_find_a_vanished_asset(dq, ledger, heads):
    shutil.rmtree(file_of(ledger, 1).parents[1])
    assert problems(dq, "--against", heads) == [(1, 6)]
    assert problems(dq, "customers", "--against", heads) == []
    assert dq(*ACCEPT, "--against", heads).status == 0
    assert "expired" not in dq("verify").out


def test_a_missing_run_start_is_written_again(dq, ledger):
    shutil.rmtree(Path(ledger.location, "run_starts"))
    assert "it marks the start of run r3" in dq("verify", "orders").out
    assert dq(*ACCEPT).status == 0
    assert ledger.chain(RUNS, "orders").last_position() == 6


def test_a_run_that_came_back_while_its_start_was_missing_is_found(dq, ledger):
    for number in range(20):
        record(ledger, f"later{number}", results(of=1))
    start = Path(ledger.location, layout.run_start_path(layout.asset_key("orders"), layout.digest(None, "r1")))
    start.unlink()
    record(ledger, "r1", ruleset="second")
    assert "says that its run starts at 27, but it starts at 1" in dq("verify").out
    assert "delete it" in dq(*ACCEPT).out
    start.unlink()
    assert dq(*ACCEPT).status == 0


def test_accepting_an_old_loss_leaves_the_gate_and_the_waivers_as_they_were(dq, ledger):
    for rule in ("r0", "r1"):
        waive("orders", rule=rule, duration="1d", reason="known", ledger=ledger)
    edit(file_of(ledger, 1, stream=WAIVERS)), edit(file_of(ledger, 2))
    assert dq(*ACCEPT).status == 0
    assert is_open(ledger)
    assert len(list_waivers("orders", ledger=ledger)) == 2
    assert b'"by":"ann","reason":"no backup"' in file_of(ledger, 7).read_bytes()


def test_an_accepted_loss_does_not_excuse_another(dq, ledger):
    file_of(ledger, 3).unlink()
    dq(*ACCEPT)
    file_of(ledger, 2).unlink(), file_of(ledger, 4).unlink()
    assert problems(dq) == [(2, 2), (4, 4)]


def test_a_lost_failure_is_not_hidden_by_a_backfill_or_by_another_ruleset(dq, ledger):
    record(ledger, "failed", results(blocking=1))
    edit(file_of(ledger, 7))
    dq(*ACCEPT)
    record(ledger, "backfill", on=0)
    assert not is_open(ledger, last=1)
    record(ledger, "hourly", ruleset="freshness")
    assert not is_open(ledger, last=1)
    record(ledger, "daily", as_of=now() + timedelta(microseconds=1))
    assert is_open(ledger, last=1)


def test_a_lost_revocation_does_not_bring_the_waiver_back(dq, ledger):
    waiver = waive("orders", rule="r0", duration="1d", reason="known", ledger=ledger)
    revoke_waiver("orders", waiver.id, ledger=ledger)
    edit(file_of(ledger, 2, stream=WAIVERS))
    assert dq(*ACCEPT).status == 0
    assert list_waivers("orders", ledger=ledger) == []


def test_a_newer_format_is_no_loss_to_accept(dq, ledger):
    reseal(file_of(ledger, 6), format_version=3)
    ran = dq(*ACCEPT)
    assert (ran.status, "upgrade airflow-dq-ledger" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("oders",), "did you mean 'orders'"),
        (("--ledger", "nowhere"), "holds nothing"),
        (("--accept-loss", "--reason", "all"), "needs an asset"),
        (("orders", "--accept-loss"), "and a reason"),
        (("--against", "nothing.txt"), "cannot be read"),
        (("--against", __file__), "is not the output of dq verify"),
    ],
)
def test_a_mistake_is_not_a_clean_bill(dq, arguments, words):
    ran = dq("verify", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert words in ran.err


@pytest.mark.parametrize("witness", ["status", "compact"])
def test_a_lost_tail_that_the_cache_or_the_segments_saw_is_found_and_can_be_accepted(dq, ledger, witness):
    record(ledger, "r7", results(blocking=1))
    dq(witness)
    Path(ledger.location, ledger.chain(RUNS, "orders").path(7)).unlink()
    for _ in range(2):
        ran = dq("verify")
        assert ran.status == 1 and "0000000007.jsonl is missing" in ran.out
        dq("status")
    assert dq("verify", "orders", "--accept-loss", "--reason", "gone").status == 0
    assert (dq("status", "--json").json[0]["status"], dq("gate", "orders", "--min-score", "0").status) == (
        "unchecked",
        1,
    )
    record(ledger, "r8")
    assert (dq("status", "--json").json[1]["status"], dq("gate", "orders", "--min-score", "0").status) == ("pass", 0)


def test_a_ledger_that_was_made_anew_is_not_held_to_the_old_ones_cache(dq, ledger):
    dq("status")
    shutil.rmtree(ledger.location)
    record(ledger, "other")
    assert dq("verify").status == 0


def test_damage_is_found_alike_when_processes_share_the_chains(dq, ledger, monkeypatch):
    for asset in "abcd":
        record(ledger, "r1", asset=asset), record(ledger, "r2", asset=asset)
    Path(ledger.location, ledger.chain(RUNS, "c").path(1)).write_text("")
    alone = dq("verify", "--json")
    monkeypatch.setattr("dq_ledger.cli.commands.verify._PROCESSES", 2)
    monkeypatch.setattr("dq_ledger.ledger.verify._SECONDS_ALONE", 0)
    assert alone.status == 1
    assert dq("verify", "--json") == alone
