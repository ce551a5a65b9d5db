"""Whatever bytes an object holds, a reader gets the event that was written or a LedgerError."""

from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.damage import file_of, lines_of, reseal, sealed
from support.histories import day, record, result, results, task_run

from dq_ledger import LedgerDamageError, LedgerError, evaluate_gate
from dq_ledger.ledger import codec, layout
from dq_ledger.ledger.history import summed
from dq_ledger.ledger.runs import RUNS
from dq_ledger.ledger.verify import verify

OBJECT, _ = codec.encode(
    summed(task_run("r1", results(of=2), on=1, position=1, uid="u", checked_at=day(1), recorded_at=day(1)))
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def decoded(data):
    return codec.decode(data, RUNS, "path", 1)


@given(st.text(), st.text(), st.none() | st.floats(allow_nan=False, allow_infinity=False))
def test_any_text_and_number_come_back_as_written(name, message, observed):
    event = summed(task_run(name, [result(name, message=message, observed=observed)], asset=name, position=1))
    data, seal = codec.encode(event)
    assert data.count(b"\n") == 2
    assert decoded(data) == event.model_copy(update={"hash": seal})


def test_every_cut_and_every_changed_byte_is_damage():
    for at in range(len(OBJECT)):
        for spoilt in (OBJECT[:at], OBJECT[:at] + bytes([OBJECT[at] ^ 2]) + OBJECT[at + 1 :]):
            with pytest.raises(LedgerDamageError):
                decoded(spoilt)


@given(st.integers(0, len(OBJECT)), st.integers(0, len(OBJECT)), st.binary() | st.just(b"[" * 100_000))
def test_any_splice_is_damage(start, end, patch):
    spoilt = OBJECT[:start] + patch + OBJECT[end:]
    assume(spoilt != OBJECT)
    with pytest.raises(LedgerDamageError):
        decoded(spoilt)


@given(data=st.data(), value=JSON)
def test_any_value_under_a_true_hash_is_read_or_refused(ledger, data, value):
    if not file_of(ledger, 2).exists():
        record(ledger, "r1", results(of=1)), record(ledger, "r2", results(of=1))
    whole = file_of(ledger, 2).read_bytes()
    lines = lines_of(whole)
    line = data.draw(st.sampled_from([*lines, lines[0]["carry"], lines[0]["carry"]["rulesets"]["main"]]))
    line[data.draw(st.sampled_from(sorted(line)))] = value
    file_of(ledger, 2).write_bytes(sealed(lines))
    try:
        for read in (lambda: verify(ledger), ledger.chain(RUNS, "orders").head):
            with suppress(LedgerError):
                assert read()
    finally:
        file_of(ledger, 2).write_bytes(whole)


def test_unknown_fields_lines_and_kinds_are_ignored(ledger):
    record(ledger, "r1", results(of=1))
    header, first = lines_of(file_of(ledger, 1).read_bytes())
    file_of(ledger, 1).write_bytes(sealed([{**header, "new": 1}, {"kind": "sample"}, {**first, "new": [2]}]))
    record(ledger, "r2", results(blocking=1))
    reseal(file_of(ledger, 2), kind="rehearsal", carry={**header["carry"], "reach_before": header["carry"]["reach"]})
    record(ledger, "r3", results(of=1))
    decision = evaluate_gate("orders", ledger=ledger, min_score=1, last=2)
    assert (decision.open, [run.run_id for run in decision.window]) == (True, ["r1", "r3"])
    assert [audit.problems for audit in verify(ledger)] == [[]]


def test_a_newer_format_is_neither_read_nor_appended_to(ledger):
    record(ledger, "r1")
    reseal(file_of(ledger, 1), format_version=3)
    for call in (lambda: evaluate_gate("orders", ledger=ledger, min_score=1), lambda: record(ledger, "r2")):
        with pytest.raises(LedgerError, match="has format version 3, and this release reads up to 2; upgrade"):
            call()


def test_an_event_over_the_limit_is_refused_whole(ledger, monkeypatch):
    monkeypatch.setattr(codec, "MAX_OBJECT_BYTES", 1000)
    with pytest.raises(LedgerError, match="split the ruleset"):
        record(ledger, "r1")
    assert verify(ledger) == []


@given(st.text())
def test_any_asset_has_a_short_plain_folder_name(asset):
    key = layout.asset_key(asset)
    assert len(key) <= 65
    assert set(key) <= set("abcdefghijklmnopqrstuvwxyz0123456789-")
    assert key != layout.asset_key(asset.swapcase() + " ")
