"""The ledger on a real S3 server, behind a proxy that counts and spoils requests."""

import pytest
from support import s3
from support.histories import record, results

from dq_ledger import Ledger, LedgerError, evaluate_gate, waive
from dq_ledger.ledger import layout
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.verify import verify

pytestmark = pytest.mark.service
bucket, proxy = s3.bucket, s3.proxy


@pytest.fixture
def remote(bucket, proxy):
    return bucket.ledger(proxy)


def counted(proxy, call):
    proxy.requests.clear()
    call()
    return len(proxy.requests)


def test_a_listing_is_one_request_even_of_nothing(remote, proxy):
    assert counted(proxy, lambda: remote.store.names("runs/asset_key=none")) == 1


def test_a_listing_of_several_pages_is_whole(remote):
    concurrently(remote.store, lambda number: remote.store.claim(f"runs/{number}/x", b""), range(1005))
    assert len(remote.store.names("runs")) == 1005


def test_appends_and_gates_cost_the_same_at_any_length(remote, proxy, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_SIZE", 10)
    for number in range(4):  # A gate reads four objects behind the head.
        record(remote, f"first{number}", results(of=2))
    waive("orders", rule="r0", duration="1d", reason="known", ledger=remote)

    def gate():
        assert evaluate_gate("orders", ledger=remote, min_score=0.95, last=3).open

    costs = set()
    for number in range(35):
        costs.add((counted(proxy, lambda: record(remote, f"r{number}", results(of=2))), counted(proxy, gate)))  # noqa: B023
        evaluate_gate("orders", ledger=remote, min_score=0.95, last=3, record=True)
    [(append, read)] = costs
    assert append <= 6
    assert read <= 10


def test_the_ledger_only_lists_reads_and_creates(remote, proxy):
    record(remote, "r1"), record(remote, "r1"), verify(remote)
    assert {request.method for request in proxy.requests} == {"GET", "PUT"}


@pytest.mark.parametrize("fault", [*s3.FAULTS, "conflict"])
def test_a_run_is_there_once_when_each_request_first_goes_wrong(remote, proxy, fault):
    record(remote, "r1")
    proxy.requests.clear()
    proxy.fault = lambda request: fault if proxy.requests.count(request) == 1 else None
    assert record(remote, "r2").position == 2
    [audit] = verify(remote)
    assert (audit.last, audit.problems) == (2, [])


def test_a_write_that_times_out_and_lands_late_is_there_once(bucket, proxy):
    ledger = Ledger(bucket.url, {**s3.options(proxy.endpoint), "config_kwargs": {"read_timeout": 1}})
    record(ledger, "r1")
    proxy.delay = 1.05
    proxy.fault = lambda request: (
        "delay" if request.path.endswith("2.jsonl") and proxy.requests.count(request) == 1 else None
    )
    assert record(ledger, "r2").position == 2
    assert sum(request.path.endswith("2.jsonl") for request in proxy.requests) > 1
    assert record(ledger, "r3").position == 3
    assert [audit.problems for audit in verify(ledger)] == [[]]


def test_a_store_that_ignores_the_condition_is_refused(remote, proxy):
    proxy.fault = lambda request: "ignore_condition" if request.method == "PUT" else None
    with pytest.raises(LedgerError, match="overwrote an object that it was told to create only if absent"):
        record(remote, "r1")
    assert verify(remote) == []


def test_a_ledger_is_proved_again_at_another_endpoint(bucket, remote, proxy):
    record(bucket.ledger(), "r1")
    proxy.fault = lambda request: "ignore_condition" if request.method == "PUT" else None
    with pytest.raises(LedgerError, match="cannot hold a ledger"):
        record(remote, "r2")


@pytest.mark.parametrize("wrong", [{"key": "nobody"}, {"secret": "hunter2"}])
def test_bad_credentials_are_an_error_at_once(bucket, proxy, wrong):
    ledger = Ledger(bucket.url, {**s3.options(proxy.endpoint), **wrong})
    with pytest.raises(LedgerError, match="Check the credentials") as error:
        evaluate_gate("orders", ledger=ledger, min_score=1)
    assert "hunter2" not in str(error.value)
    assert len(proxy.requests) == 1


def test_a_missing_bucket_is_not_an_empty_ledger():
    ledger = Ledger("s3://no-such-bucket/dq", s3.options(s3.endpoint()))
    for call in (lambda: evaluate_gate("orders", ledger=ledger, min_score=1), lambda: record(ledger, "r1")):
        with pytest.raises(LedgerError, match="bucket or container does not exist"):
            call()


def test_opening_a_ledger_logs_nothing_of_its_settings(bucket, monkeypatch, caplog):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint())
    caplog.set_level("INFO")
    caplog.clear()
    assert Ledger(bucket.url).store.names("runs") == []
    assert caplog.messages == []
