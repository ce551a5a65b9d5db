"""Neither damage nor its acceptance opens a gate that the whole ledger keeps closed."""

from contextlib import suppress
from uuid import uuid4

import fsspec
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.damage import edit, file_of, reseal
from support.histories import gate, record, results

from dq_ledger import Ledger, LedgerDamageError, evaluate_gate
from dq_ledger.ledger.decisions import DECISIONS
from dq_ledger.ledger.repair import accept_loss
from dq_ledger.ledger.runs import RUNS
from dq_ledger.ledger.verify import verify

# A run's number, which is also its day; a ruleset; and whether it failed.
TASK_RUNS = st.tuples(st.integers(1, 5), st.sampled_from("ab"), st.sampled_from([0, 0, 1]))


@settings(max_examples=80)
@given(st.lists(TASK_RUNS, min_size=1, max_size=8), st.data(), st.integers(1, 3))
def test_a_closed_gate_stays_closed(history, data, last):
    ledger, memory = Ledger(f"memory://{uuid4().hex}"), fsspec.filesystem("memory")

    def is_open():
        return evaluate_gate("orders", ledger=ledger, min_score=1, last=last).open

    try:
        for run, ruleset, failed in history:
            record(ledger, f"r{run}", results(blocking=failed, of=1), ruleset=ruleset, on=run)
        assume(not is_open())
        for position in data.draw(st.sets(st.integers(1, len(history)), min_size=1, max_size=2)):
            memory.pipe_file(f"{ledger.location}/{ledger.chain(RUNS, 'orders').path(position)}", b"{")
        with suppress(LedgerDamageError):
            assert not is_open()
        accept_loss(ledger, verify(ledger)[0], "orders", by="ann", reason="no backup")
        assert not is_open()
        assert [audit.problems for audit in verify(ledger)] == [[]]
    finally:
        memory.rm(ledger.location, recursive=True)


def test_closed_decisions_are_audited_like_any_event_though_they_are_falsy(ledger):
    def decide():
        return gate(ledger, record=True).position

    assert [decide(), decide(), decide()] == [1, 2, 3]
    [audit] = verify(ledger)
    assert (audit.asset, audit.head) == ("orders", f"decisions/{audit.chain.key}@3:{audit.newest.hash}")
    edit(file_of(ledger, 1, stream=DECISIONS))
    assert (
        accept_loss(ledger, verify(ledger)[0], "orders", by="ann", reason="no backup").previous_hash
        == audit.newest.hash
    )
    assert [decide(), decide()] == [5, 6]
    assert verify(ledger)[0].problems == []
    reseal(file_of(ledger, 5, stream=DECISIONS), message="forged")
    assert [problem.first for problem in verify(ledger)[0].problems] == [5]
