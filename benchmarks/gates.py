"""How fast a gate decides: by the size of its lineage, the length of its history, and as a cold process.

python -m benchmarks.gates [--latency-ms 20]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from math import ceil
from pathlib import Path

from benchmarks.timing import BENCH, DQ, median_of, output_of
from dq_ledger import Ledger, evaluate_gate
from dq_ledger.base.text import table
from dq_ledger.base.times import now
from dq_ledger.ledger.runs import Result, RunKey, TaskRun
from dq_ledger.ledger.store import LocalStore
from dq_ledger.lineage.pins import Build, pin_inputs

RESULTS = tuple(
    Result(rule=f"rule_{n}", rule_uid=f"rule_{n}", check="not_null", status="pass", definition={"column": f"c{n}"})
    for n in range(30)
)


class DistantStore(LocalStore):
    """A folder behind a network's delay, which takes `concurrency` requests at once."""

    def __init__(self, root: Path, latency: float, concurrency: int) -> None:
        super().__init__(root)
        self.latency, self.concurrency = latency, concurrency
        self.requests: list[str] = []

    def read(self, paths: Sequence[str]) -> list[bytes | None]:
        self._wait(paths)
        return super().read(paths)

    def names(self, folder: str) -> list[str]:
        self._wait([folder])
        return super().names(folder)

    def _wait(self, paths: Sequence[str]) -> None:
        self.requests += paths
        time.sleep(self.latency * ceil(len(paths) / self.concurrency))


def check(ledger: Ledger, asset: str, run: int, inputs: Sequence[str] = ()) -> None:
    key = RunKey(asset, f"run{run}")
    pins, _ = pin_inputs(ledger, Build(asset, key, now(), inputs))
    fields = {"as_of": now(), "checked_at": now(), "inputs": pins, "results": RESULTS}
    ledger.record(TaskRun(asset=asset, **key._asdict(), task_id="check", ruleset="main", **fields))


def lineage(ledger: Ledger, ancestors: int) -> None:
    """Five layers below `mart`, in which each asset is built from three of the layer below, three times over."""
    width = ancestors // 5
    for run in range(3):
        for layer in range(5):
            for index in range(width):
                inputs = [f"t{layer - 1}_{(index + step) % width}" for step in range(3)] if layer else []
                check(ledger, f"t{layer}_{index}", run, inputs)
        check(ledger, "mart", run, [f"t4_{index}" for index in range(width)])


def history(ledger: Ledger, runs: int) -> None:
    for run in range(runs):
        check(ledger, "mart", run)


def prepared(fill: Callable[[Ledger, int], None], size: int) -> Path:
    folder = BENCH / f"gates-{fill.__name__}-{size}"
    if not (folder / "done").exists():
        fill(Ledger(folder / "ledger"), size)
        (folder / "done").touch()
    return folder / "ledger"


def seconds(work: Callable[[], object], rounds: int = 5) -> str:
    clock, processor = median_of(work, rounds)
    return f"{clock:.3f} ({processor:.2f})"


def measure(folder: Path, latency: float, upstream: bool) -> list[object]:
    ledger = Ledger(folder)

    def decide() -> None:
        assert evaluate_gate("mart", ledger=ledger, min_score=0.95, last=3, upstream=upstream).open

    command = [DQ, "gate", "mart", "--ledger", str(folder)]
    command += ["--min-score", "0.95", "--last", "3", *["--upstream"] * upstream]
    cold = seconds(lambda: output_of(command))
    local = seconds(decide)
    ledger.store = store = DistantStore(folder, latency, concurrency=16)
    distant = seconds(decide, rounds=1)
    return [len(store.requests), local, cold, distant, f"{len(store.requests) * latency:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency-ms", type=float, default=20)
    latency = parser.parse_args().latency_ms / 1000
    rows = [[f"{size:,} runs", *measure(prepared(history, size), latency, False)] for size in (200, 2_000)]
    rows += [[f"{size:,} ancestors", *measure(prepared(lineage, size), latency, True)] for size in (100, 1_000)]
    print(table(("seconds (CPU)", "requests", "local", "cold `dq gate`", "with latency", "sum of the latencies"), rows))


if __name__ == "__main__":
    main()
