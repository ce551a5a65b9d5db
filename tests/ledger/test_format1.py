"""A ledger of format 1 has the faults that it would have had if this release had written it."""

import shutil
from pathlib import Path

import pytest
from support import week
from support.damage import edit, file_of

from dq_ledger import Ledger, connect, evaluate_gate
from dq_ledger.ledger.verify import verify

FIXTURES = Path(__file__).with_name("fixtures")
FAULTS = "SELECT asset, kind, rule, run_id, partition FROM open_faults ORDER BY ALL"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The released ledger, beside the same week's data and this release's ledger of it."""
    monkeypatch.chdir(tmp_path)
    week.live()
    return Ledger(shutil.copytree(FIXTURES / "week-1", "released"))


def verdicts(ledger):
    with connect(ledger) as views:
        tables = [
            views.sql(query).fetchall() for query in (FAULTS, "SELECT asset, status FROM asset_status ORDER BY 1")
        ]
    gates = [evaluate_gate("daily", ledger=ledger, upstream=True, partition=str(number)) for number in range(1, 6)]
    gates += [
        evaluate_gate("mart", ledger=ledger, upstream=True),
        evaluate_gate("orders", ledger=ledger, min_score=1, last=3),
    ]
    return tables, [sorted((reason.code, reason.run_id) for reason in gate.reasons) for gate in gates]


def test_it_has_the_same_faults_before_and_after_the_upgrade(released, dq):
    (faults, statuses), gates = right = verdicts(Ledger("ledger"))
    assert [(asset, kind, run_id) for asset, kind, _, run_id, _ in faults] == [
        ("orders", "blocked", "d2"),
        ("regions", "blocked", "one"),
        ("stopped", "blocked", "s"),
        ("stopped", "stopped", "s"),
        ("windows", "blocked", "s/1"),
    ]
    assert ("mart", "tainted") in statuses and [bool(reasons) for reasons in gates[:5]] == [
        False,
        True,
        True,
        False,
        False,
    ]
    assert verdicts(released) == right
    assert len(dq("upgrade", "--ledger", "released", "--json").json["upgraded"]) == 7
    assert dq("upgrade", "--ledger", "released").out == "Upgraded 0 assets.\n"
    assert verdicts(released) == right and not any(audit.problems for audit in verify(released))


def test_the_next_check_carries_its_faults_on_and_heals_them(released):
    week.execute("INSERT INTO orders VALUES (6, 1), (7, 1)")
    week.check_day(6, released)
    assert [reason.run_id for reason in evaluate_gate("orders", ledger=released).reasons] == ["d2"]
    week.execute("UPDATE orders SET id = 1")
    week.check_day(7, released)
    assert evaluate_gate("orders", ledger=released).open


def test_an_object_that_cannot_be_read_is_not_taken_for_clean(released):
    edit(file_of(released, 2))
    assert [reason.kind for reason in evaluate_gate("orders", ledger=released).reasons] == ["lost"]


def test_its_decisions_are_shown_as_they_were_made(ledger, dq):
    shutil.copytree(FIXTURES / "format-1", ledger.location)
    [(was_open, codes)] = connect(ledger).sql("SELECT open, codes FROM gate_decisions WHERE position = 2").fetchall()
    shown = dq("why", "orders", "--decision", 2, "--json").json
    assert (shown["open"], sorted({reason["code"] for reason in shown["reasons"]})) == (was_open, sorted(codes))
    assert "as an earlier release made it" in dq("why", "orders", "--decision", 2).out
