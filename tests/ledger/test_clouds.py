"""Failures of object stores, through the real client libraries, on emulators behind a proxy."""

import socket
import sys

import pytest
from support import clouds, s3
from support.histories import record

from dq_ledger import Ledger, LedgerError, evaluate_gate
from dq_ledger.ledger import backends, fsspec_store
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.verify import verify


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(fsspec_store, "LONGEST_PAUSE", 0.001)


@pytest.fixture(params=clouds.NAMES[1:])
def cloud(request):
    with clouds.new_bucket(request.param) as bucket:
        yield bucket


@pytest.fixture
def proxy(cloud):
    with s3.Proxy(upstream=cloud.endpoint) as running:
        yield running


def test_each_call_is_one_request(cloud, proxy):
    store = cloud.ledger(proxy).store
    store.names("empty"), store.claim("a/x", b"1"), store.names("a"), store.read(["a/x"]), store.read(["a/y"])
    assert len(proxy.requests) == 5


@pytest.mark.parametrize("cloud", clouds.NAMES[1:2], indirect=True)
def test_a_long_listing_is_read_to_its_end(cloud, proxy):
    store = cloud.ledger().store
    concurrently(store, lambda number: store.claim(f"a/{number}", b""), range(1001))
    assert len(cloud.ledger(proxy).store.names("a")) == 1001
    assert len(proxy.requests) == 2


def test_a_missing_bucket_is_not_an_empty_ledger(cloud):
    store = Ledger(cloud.url.replace(cloud.name, "other"), cloud.options(bucket="other")).store
    for call in (lambda: store.names("runs"), lambda: store.read(["x"]), lambda: store.claim("x", b"1")):
        with pytest.raises(LedgerError, match="bucket or container does not exist"):
            call()


def test_refused_credentials_are_not_tried_again(cloud, proxy):
    proxy.statuses = [403] * 5
    with pytest.raises(LedgerError, match="Check the credentials"):
        evaluate_gate("orders", ledger=cloud.ledger(proxy), min_score=1)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("cloud", clouds.NAMES[2:], indirect=True)
def test_a_signature_that_may_only_read_records_nothing(cloud):
    record(cloud.ledger(), "r1")
    reader = Ledger(cloud.url, cloud.options(rights="rl"))
    assert evaluate_gate("orders", ledger=reader, min_score=0).open
    with pytest.raises(LedgerError, match="they must list, read and create") as refusal:
        record(reader, "r2")
    assert "using this permission (AuthorizationPermissionMismatch). Check the" in str(refusal.value)


@pytest.mark.parametrize("status", [499, 409])
def test_a_reply_that_is_no_success_is_never_taken_for_one(cloud, proxy, status):
    store = cloud.ledger(proxy).store
    proxy.statuses = [status]
    assert store.claim("a/x", b"1") == b"1"
    proxy.statuses = [status]
    assert store.names("a") == ["x"]
    proxy.statuses = [status]
    assert store.read(["a/x"]) == [b"1"]


def test_a_run_is_there_once_when_the_reply_to_its_write_is_lost(cloud, proxy):
    ledger, lost = cloud.ledger(proxy), ["drop_reply", None, "drop_reply"]
    record(ledger, "r1")
    proxy.fault = lambda request: lost.pop() if lost and request.method != "GET" else None
    assert record(ledger, "r2").position == 2
    assert [(audit.last, audit.problems) for audit in verify(ledger)] == [(2, [])]
    assert not lost


@pytest.mark.parametrize("cloud", clouds.NAMES[2:], indirect=True)
def test_retries_are_bounded(cloud, proxy):
    proxy.statuses = [503] * 100
    with pytest.raises(LedgerError, match=r"after 10 attempts.*whole or not at all"):
        cloud.ledger(proxy).store.claim("x", b"1")
    assert len(proxy.requests) == 10


def test_s3_gets_the_users_parameters_with_each_call_that_takes_them():
    class Noting(s3.Loopback):
        def answer(self, request, headers, body):
            seen.append((request.method, headers["x-amz-server-side-encryption"], headers["x-amz-request-payer"]))
            return 200, {}, b""

    seen, options = [], {"requester_pays": True, "s3_additional_kwargs": {"ServerSideEncryption": "AES256"}}
    with Noting() as server:
        store = Ledger("s3://bucket/dq", s3.options(server.endpoint) | options).store
        store.claim("x", b"1"), store.read(["x"])
    assert seen == [("PUT", "AES256", "requester"), ("GET", None, "requester")]


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("s3://b", "s3fs", "s3"), ("gs://b", "gcsfs.core", "gcs"), ("az://b", "adlfs", "azure")],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(LedgerError, match=rf"pip install 'airflow-dq-ledger\[{extra}\]'"):
        Ledger(url).store.names("runs")


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_dead_endpoint_is_an_error_in_bounded_time(monkeypatch, listens):
    monkeypatch.setattr(backends, "_SILENCE_SECONDS", 0.05)
    monkeypatch.setattr(fsspec_store, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        ledger = Ledger("s3://bucket/dq", s3.options(f"http://127.0.0.1:{dead.getsockname()[1]}"))
        with pytest.raises(LedgerError, match=r"cannot be read after \d+ attempts.*Check that the store is up"):
            ledger.store.names("runs")


class Canned(s3.Loopback):
    reply = 200, {}, b"<html></html>"

    def answer(self, request, headers, body):
        return self.reply


def test_an_endpoint_that_is_not_s3_is_not_an_empty_ledger():
    with Canned() as server, pytest.raises(LedgerError, match="no S3 listing"):
        record(Ledger("s3://bucket/dq", s3.options(server.endpoint)), "r1")


def test_a_store_that_rejects_the_condition_is_refused_and_what_it_echoes_is_masked():
    with Canned() as server:
        server.reply = 501, {}, b"<Error><Code>NotImplemented</Code><Message>no, hunter2</Message></Error>"
        ledger = Ledger("s3://bucket/dq", {**s3.options(server.endpoint), "token": "hunter2"})
        with pytest.raises(LedgerError, match=r"no, \*\*\*.*cannot create an object only if it is absent"):
            ledger.store.claim("x", b"1")
