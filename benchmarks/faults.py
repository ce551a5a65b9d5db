"""What open faults cost, in requests and bytes; and what it costs, once, to fold a ledger of format 1.

python -m benchmarks.faults [--runs 100000] [--faults 10000]

The store is in memory, and counts each listing, read and write as one request, as S3 does.
"""

import argparse
import sys
from datetime import timedelta

from benchmarks.timing import ROOT, timed
from dq_ledger import evaluate_gate, run_checks, waive
from dq_ledger.base.text import table
from dq_ledger.ledger import layout
from dq_ledger.ledger.carry import advance
from dq_ledger.ledger.history import History, summed
from dq_ledger.ledger.runs import RUNS, Carry

sys.path.append(str(ROOT / "tests"))
from support.histories import START, results, task_run
from support.worlds import quick_ledger

RULES = {"name": "main", "rules": [{"column": "id", "check": "not_null"}]}


def released_ledger(runs, faults):
    """Hourly slices in format 1, of which the first `faults` are blocked."""
    ledger, carry, head = quick_ledger(), Carry(), None
    chain = ledger.chain(RUNS, "orders")
    for number in range(runs):
        place = {"position": number + 1, "run_first": number + 1, "format_version": 1}
        rows = {"where": f"id = {number}", "as_of": START - timedelta(hours=runs - number)}
        event = summed(task_run(f"r{number}", results(blocking=int(number < faults), of=1), **place, **rows))
        carry, _ = advance(carry, {}, event)
        head = chain.claim(event.model_copy(update={"carry": carry}), number, head and head.hash, ())
        ledger.store.claim(layout.run_start_path(chain.key, layout.digest(*event.key)), b"%d\n" % (number + 1))
    return ledger


def requests(ledger, work):
    store, writes = ledger.store, []
    store.reads, store.listings, claim = [], [], type(store).claim
    store.claim = lambda path, data: writes.append(path) or claim(store, path, data)
    work()
    del store.claim
    return len(store.reads) + len(store.listings) + len(writes)


def costs(runs, faults):
    ledger = released_ledger(runs, faults)

    def gate(**policy):
        return requests(ledger, lambda: evaluate_gate("orders", ledger=ledger, **policy))

    def check(rows=({"id": 1},), **more):
        return requests(
            ledger, lambda: run_checks(RULES, list(rows), asset="orders", ledger=ledger, where="true", **more)
        )

    upgrade, taken = timed(lambda: requests(ledger, ledger.upgrade))
    found = {"dq upgrade: requests": upgrade, "dq upgrade: CPU seconds": round(taken.cpu, 1)}
    for _ in range(3):
        check()
    found |= {"a check": check(), "the default gate": gate(), "a last-three gate": gate(min_score=0.95, last=3)}
    found["the default gate: CPU ms"] = round(timed(gate)[1].cpu * 1000, 1)
    found["a check of an old run"] = check(run_id="r1", as_of=START - timedelta(hours=runs - 1))
    found["the default gate after that"] = gate()
    waive("orders", run_id="r2", reason="known", ledger=ledger)
    found["with waivers: a check that blocks"] = check([{"id": None}])
    found["with waivers: the default gate, closed"] = gate()
    history, objects = History(ledger, "orders"), ledger.store.objects
    found["bytes of the newest object"] = len(objects[history.chain.path(history.head)])
    found["bytes of the largest page"] = max(
        (len(objects[each]) for each in objects if each.startswith("faults/")), default=0
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=10_000)
    given = parser.parse_args()
    shapes = {
        "10 runs": (10, 0),
        f"{given.runs:,} runs": (given.runs, 0),
        f"{given.faults:,} faults": (given.faults,) * 2,
    }
    columns = [costs(*shape) for shape in shapes.values()]
    print(table(("", *shapes), [(name, *(column[name] for column in columns)) for name in columns[0]]))


if __name__ == "__main__":
    main()
