"""The contract that every store keeps."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from support import clouds
from support.histories import record, results

from dq_ledger import Ledger, LedgerError
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.verify import verify


@pytest.fixture(params=["local", "memory", *clouds.NAMES])
def any_ledger(request, ledger, memory_ledger):
    if request.param in ("local", "memory"):
        yield ledger if request.param == "local" else memory_ledger
    else:
        with clouds.new_bucket(request.param) as cloud:
            yield cloud.ledger()


@pytest.fixture
def store(any_ledger):
    return any_ledger.store


def test_the_first_claim_holds_for_ever(store):
    assert store.claim("a/b=1/c", b"first") == b"first"
    assert store.claim("a/b=1/c", b"second") == b"first"
    assert store.read(["a/b=1/c"]) == [b"first"]


def test_reads_keep_their_order_and_tell_missing_from_empty(store):
    objects = {f"a/{number}": b"x" * number for number in range(20)}
    for path, data in objects.items():
        store.claim(path, data)
    assert store.read(["a/none", *objects, "none/none"]) == [None, *objects.values(), None]
    assert store.read([]) == []


def test_names_are_those_directly_in_the_folder_and_never_stale(store):
    assert store.names("a") == store.names("") == []
    assert store.read(["a/x"]) == [None]
    for path in ("a/x", "a/b/y", "a/b/z", "ab/other"):
        store.claim(path, b"1")
    assert sorted(store.names("a")) == ["b", "x"]
    assert sorted(store.names("")) == ["a", "ab"]
    assert store.read(["a/x"]) == [b"1"]


def test_one_of_many_racing_claims_wins_and_all_are_told_which(store):
    start = Barrier(8)

    def claims(writer):
        start.wait()
        return [store.claim(f"race/{slot}", b"%d" % writer * 5000) for slot in range(5)]

    with ThreadPoolExecutor(8) as pool:
        told = list(pool.map(claims, range(8)))
    assert told == [store.read([f"race/{slot}" for slot in range(5)])] * 8


def test_racing_appends_are_each_recorded_once(any_ledger):
    with ThreadPoolExecutor(6) as pool:
        events = list(pool.map(lambda number: record(any_ledger, f"r{number}", results(of=1)), range(12)))
    assert sorted(event.position for event in events) == list(range(1, 13))
    [audit] = verify(any_ledger)
    assert (audit.last, audit.problems) == (12, [])


def test_a_store_that_was_used_before_a_fork_works_on_both_sides(store):
    store.claim("before", b"1")
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            store.claim("child", b"2")
            os._exit(store.read(["before", "child"]) != [b"1", b"2"])
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert store.claim("before", b"3") == b"1"


def test_concurrently_keeps_order_and_raises(store):
    assert concurrently(store, str, range(40)) == [str(number) for number in range(40)]
    with pytest.raises(ZeroDivisionError):
        concurrently(store, lambda number: 1 / number, [1, 0, 2])


def test_a_killed_writers_draft_is_not_listed(ledger, tmp_path):
    ledger.store.claim("a/x", b"1")
    (tmp_path / "ledger/a/.0123.tmp").write_bytes(b"half")
    assert ledger.store.names("a") == ["x"]


def test_a_file_in_place_of_the_folder_is_an_error_and_not_an_empty_ledger(tmp_path):
    (tmp_path / "file").touch()
    store = Ledger(tmp_path / "file").store
    for call in (lambda: store.names("runs"), lambda: store.read(["runs/x"]), lambda: store.claim("runs/x", b"1")):
        with pytest.raises(LedgerError, match="must be a folder"):
            call()


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("sftp://ann:hunter2@127.0.0.1/dq", "checks and then writes"),
        ("hdfs://127.0.0.1/dq", "checks and then writes"),
        ("http://127.0.0.1/dq", "checks and then writes"),
        ("simplecache::s3://bucket/dq", "hide what other writers add"),
        ("s4://bucket/dq", "no such protocol"),
        ("s3://", "s3://BUCKET/FOLDER"),
        ("s3://ann:hunter2@bucket/dq", "no login"),
        ("s3://ann:12/hunter2@bucket/dq", "no login"),
        ("s3://hunter2@bucket/dq", "no login"),
        ("abfs://container/dq?sig=hunter2", "no login or query"),
    ],
)
def test_an_unfit_url_is_refused_with_the_reason_and_without_its_secret(url, reason):
    with pytest.raises(LedgerError, match=reason) as refusal:
        Ledger(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("url", ["S3://bucket/a/dq", " s3://bucket/a/dq/ ", "s3://bucket//a//dq"])
def test_spellings_of_a_url_name_one_ledger(url):
    assert Ledger(url).location == "s3://bucket/a/dq"
