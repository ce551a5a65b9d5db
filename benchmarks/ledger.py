"""What appends and gates cost at 10 and at 100,000 runs, and what 200 writers cost when they finish together.

python -m benchmarks.ledger [history] [crowd]

The local ledgers are whole. The S3 copy of a long one has its last 500 objects and the first of every block: that gives
the listings which a gate or a writer sees, and a request for any other object would fail the benchmark.

The writers share the cores with the S3 server.
"""

import multiprocessing
import os
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.big_ledger import _OneWriter, _UnsyncedStore
from benchmarks.services import seaweedfs
from benchmarks.timing import BENCH, DQ, ROOT, median_of, output_of, timed
from dq_ledger import Ledger, evaluate_gate
from dq_ledger.base.text import table
from dq_ledger.ledger import layout
from dq_ledger.ledger.history import History
from dq_ledger.ledger.history import record as append
from dq_ledger.ledger.runs import RUNS
from dq_ledger.ledger.store import concurrently
from dq_ledger.ledger.verify import verify

sys.path.append(str(ROOT / "tests"))
from support import s3
from support.histories import record, results, task_run

HOME = BENCH / "appends"
RULES, WRITERS = results(of=30), 200
GATE = ["gate", "orders", "--min-score", "0.95", "--last", "3"]


def filled(runs):
    """A ledger of that many runs. All but the last block's have one result, to spare the disk."""
    ledger = Ledger(HOME / str(runs))
    shutil.rmtree(ledger.location, ignore_errors=True)
    chain = _OneWriter(_UnsyncedStore(Path(ledger.location)), RUNS, layout.asset_key("orders"))
    chain.newest = record(ledger, "r0", RULES)
    history = History(ledger, "orders")
    history.chain = chain
    for number in range(1, runs):
        outcomes = RULES if runs - number <= layout.BLOCK_SIZE else RULES[:1]
        append(history, task_run(f"r{number}", outcomes))
    return ledger


def copy_outline(local, remote, runs):
    chain = local.chain(RUNS, "orders")
    positions = {1, *range(layout.BLOCK_SIZE, runs, layout.BLOCK_SIZE), *range(runs, 0, -1)[: layout.BLOCK_SIZE]}
    paths = [chain.path(position) for position in positions]
    concurrently(remote.store, lambda path: remote.store.claim(path, local.store.read([path])[0]), paths)


def gate(ledger):
    assert evaluate_gate("orders", ledger=ledger, min_score=0.95, last=3).open


def milliseconds(call, times):
    """The median."""
    return f"{median_of(call, times).clock * 1000:,.1f}"


def requests(proxy, call):
    proxy.requests.clear()
    call()
    return len(proxy.requests)


def cold_gate(location):
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_ENDPOINT_URL": s3.endpoint()}
    output_of([DQ, *GATE, "--ledger", location], keys)


def costs_at(runs):
    local, names = filled(runs), (f"new{number}" for number in range(1000))
    with s3.new_bucket() as bucket, s3.Proxy() as proxy:
        counted, direct = bucket.ledger(proxy), bucket.ledger()
        copy_outline(local, direct, runs)
        return {
            "requests: last-three gate": requests(proxy, lambda: gate(counted)),
            "ms: warm gate, local": milliseconds(lambda: gate(local), 51),
            "ms: warm gate, S3": milliseconds(lambda: gate(direct), 11),
            "ms: dq gate, new process, local": milliseconds(lambda: cold_gate(local.location), 5),
            "ms: dq gate, new process, S3": milliseconds(lambda: cold_gate(bucket.url), 5),
            "requests: first append at an endpoint": requests(proxy, lambda: record(counted, next(names), RULES)),
            "requests: append": requests(proxy, lambda: record(counted, next(names), RULES)),
            "ms: append, local": milliseconds(lambda: record(local, next(names), RULES), 21),
            "ms: append, S3": milliseconds(lambda: record(direct, next(names), RULES), 11),
        }


def history():
    # The last block is empty at 100,000 runs and all but full at 100,450, which makes the longest listing.
    lengths = (10, 100_000, 100_450)
    columns = [costs_at(runs) for runs in lengths]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    print(table(("runs", *(f"{runs:,}" for runs in lengths)), rows))


def finish_together(ledger):
    """Each writer's seconds, from the moment when all of them have a client open."""
    processes = multiprocessing.get_context("fork")
    start, taken = processes.Barrier(WRITERS), processes.Array("d", WRITERS)

    def write(index):
        assert ledger.store.identity
        start.wait()
        _, took = timed(lambda: record(ledger, "mapped", RULES, dag_id="load", task_id="check", map_index=index))
        taken[index] = took.clock

    writers = [processes.Process(target=write, args=(index,)) for index in range(WRITERS)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert {writer.exitcode for writer in writers} == {0}
    return f"{statistics.median(taken):.1f}", f"{max(taken):.1f}"


def crowd():
    from aiobotocore.session import get_session

    shutil.rmtree(HOME / "crowd", ignore_errors=True)
    rows = []
    with s3.new_bucket() as bucket, s3.Proxy() as proxy:
        # One session, so that 200 processes need not each load botocore's models.
        remote = Ledger(bucket.url, {**s3.options(proxy.endpoint), "session": get_session()})
        for name, ledger in (("local", Ledger(HOME / "crowd")), ("S3", remote)):
            record(ledger, "before", RULES)
            proxy.requests.clear()
            seconds = finish_together(ledger)
            count = len(proxy.requests)
            [audit] = verify(ledger)
            assert not audit.problems
            rows.append((name, audit.last - 1, count or None, *seconds))
    print(table((f"{WRITERS} writers", "recorded", "requests", "median s", "slowest s"), rows))


if __name__ == "__main__":
    with seaweedfs() as os.environ["DQ_TEST_S3_ENDPOINT"]:
        for part in sys.argv[1:] or ("history", "crowd"):
            {"history": history, "crowd": crowd}[part]()
