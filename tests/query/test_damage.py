import shutil
from pathlib import Path

import pytest
from support.histories import record
from support.views import Counting, column, file_of, positions, query, reseal

from dq_ledger import connect
from dq_ledger.ledger import layout
from dq_ledger.ledger.repair import accept_loss
from dq_ledger.ledger.verify import verify
from dq_ledger.query.connection import LedgerDamageWarning

pytestmark = pytest.mark.filterwarnings("error")

ACCIDENTS = {
    "is missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-50]),
    "edited": lambda path: path.write_bytes(path.read_bytes().replace(b'"pass"', b'"fail"')),
    "out of order": lambda path: shutil.copy(path.with_name("0000000001.jsonl"), path),
    "successor": lambda path: reseal(path, lambda lines: lines[0].update(rows=1)),
    "another asset": lambda path: reseal(path, lambda lines: lines[0].update(asset="users")),
    "ledger format": lambda path: reseal(path, lambda lines: lines[0].update(points="many")),
}


def add(ledger, *days):
    for number in days:
        record(ledger, f"r{number}", on=number)


def damaged(ledger):
    """The positions that the views have of orders, and the damage, which must have been warned of."""
    with pytest.warns(LedgerDamageWarning, match="'orders'.*dq verify"):
        connection = connect(ledger)
    [(found,)] = connection.sql("SELECT list_sort(list(position)) FROM runs WHERE asset = 'orders'").fetchall()
    status = connection.sql("SELECT status, score, mean_7d FROM asset_status WHERE asset = 'orders'").fetchall()
    assert status == [("damaged", None, None)]
    return found, connection.sql("SELECT first_position, last_position FROM ledger_damage ORDER BY 1").fetchall()


@pytest.mark.parametrize("problem", ACCIDENTS)
def test_damage_is_named_and_confined_to_its_asset(ledger, problem):
    add(ledger, 1, 2, 3)
    record(ledger, "r1", asset="users")
    ACCIDENTS[problem](file_of(ledger, 2))
    with pytest.warns(LedgerDamageWarning, match=f"0000000002.jsonl .*{problem}"):
        connection = connect(ledger)
    assert connection.sql("SELECT asset, status, score FROM asset_status ORDER BY 1").fetchall() == [
        ("orders", "damaged", None),
        ("users", "pass", 1),
    ]
    assert connection.sql("SELECT position FROM runs WHERE asset = 'orders' ORDER BY 1").fetchall() == [(1,), (3,)]


def test_a_hole_just_after_the_cache_is_found_and_heals_when_restored(ledger):
    add(ledger, 1)
    connect(ledger)
    add(ledger, 2, 3)
    saved = file_of(ledger, 2).read_bytes()
    file_of(ledger, 2).unlink()
    assert damaged(ledger) == ([1, 3], [(2, 2)])
    add(ledger, 4)
    store = Counting(ledger)
    assert damaged(ledger) == ([1, 3, 4], [(2, 2)])
    assert not any(path.endswith("01.jsonl") for path in store.reads)
    file_of(ledger, 2).write_bytes(saved)
    assert positions(ledger) == [1, 2, 3, 4]


def test_a_missing_block_is_one_span(ledger, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_SIZE", 2)
    add(ledger, 1)
    connect(ledger)
    add(ledger, 2, 3, 4)
    shutil.rmtree(file_of(ledger, 2).parent)
    assert damaged(ledger) == ([1, 4], [(2, 3)])


def test_a_stray_object_far_ahead_costs_one_block(ledger):
    add(ledger, 1)
    stray = file_of(ledger, 999_999_999)
    stray.parent.mkdir()
    stray.touch()
    assert damaged(ledger) == ([1], [(2, 999_999_998), (999_999_999, 999_999_999)])


@pytest.mark.parametrize("problem", ["is missing", "edited"])
def test_a_head_that_was_spoilt_after_it_was_read_is_damage(ledger, problem):
    add(ledger, 1, 2)
    connect(ledger)
    saved = file_of(ledger, 2).read_bytes()
    ACCIDENTS[problem](file_of(ledger, 2))
    assert damaged(ledger) == damaged(ledger) == ([1], [(2, 2)])
    file_of(ledger, 2).write_bytes(saved)
    assert positions(ledger) == [1, 2]


@pytest.mark.parametrize("position", [2, 3])
def test_an_accepted_loss_is_no_longer_damage(ledger, position):
    add(ledger, 1, 2, 3)
    connect(ledger)
    ACCIDENTS["truncated"](file_of(ledger, position))
    [audit] = verify(ledger)
    accept_loss(ledger, audit, "orders", by="ann", reason="no backup")
    add(ledger, 5)
    assert positions(ledger) == [1, 5 - position, 5]
    assert column(ledger, "SELECT status FROM asset_status") == ["pass"]


@pytest.mark.parametrize(("cached", "expired"), [(0, 2), (3, 2), (1, 2), (4, 3)])
def test_expired_objects_leave_the_views_without_a_warning(ledger, cached, expired):
    add(ledger, *range(1, cached + 1))
    connect(ledger)
    add(ledger, *range(cached + 1, 5))
    for position in range(1, expired + 1):
        file_of(ledger, position).unlink()
    assert column(ledger, "SELECT DISTINCT position FROM rule_history ORDER BY 1") == list(range(expired + 1, 5))


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_a_replaced_ledger_is_read_anew(ledger, length):
    add(ledger, 1, 2)
    connect(ledger)
    shutil.rmtree(Path(ledger.location))
    add(ledger, *range(10, 10 + length))
    assert query(ledger, "SELECT run_id FROM runs ORDER BY 1") == [(f"r{10 + n}",) for n in range(length)]
