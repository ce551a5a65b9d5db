"""The time and peak memory of checking a long stream. Each size runs in a process of its own, on rows made on the fly.

python -m benchmarks.stream [--rows 5000000 50000000]
"""

import argparse
import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_ledger import check_stream
from dq_ledger.base.text import table

BATCH, LIMIT_MB = 100_000, 500
RULES = [
    *({"column": column, "check": "not_null"} for column in ("id", "customer", "amount", "status", "email")),
    {"column": "id", "check": "unique"},
    {"column": "amount", "check": "between", "min": 0, "max": 1000},
    {"column": "status", "check": "accepted_values", "values": ["open", "paid", "lost"]},
    {"column": "email", "check": "matches", "pattern": "^[0-9]+@"},
    {"column": "amount", "check": "mean", "condition": {"equal_to": 500, "tolerance": 0.01}},
    {"column": "amount", "check": "stddev", "condition": {"leq_to": 300}},
    {"column": "customer", "check": "distinct_count", "condition": {"leq_to": 100_000}},
    {"check": "row_count", "condition": {"geq_to": 1}},
]


def batches(rows: int) -> Iterator[Any]:
    """Good orders, except that the last batch repeats the first's ids."""
    random, statuses = np.random.default_rng(0), pa.array(["open", "paid", "lost"])
    for start in [*range(0, rows - BATCH, BATCH), 0]:
        customers = pa.array(random.integers(0, 100_000, BATCH))
        yield pa.record_batch(
            {
                "id": np.arange(start, start + BATCH),
                "customer": customers,
                "amount": random.integers(0, 100_000, BATCH) / 100,
                "status": statuses.take(random.integers(0, 3, BATCH)),
                "email": pc.binary_join_element_wise(customers.cast(pa.string()), "example.com", "@"),
            }
        )


def measure(rows: int) -> tuple[int, float, float, float]:
    """The rows checked, seconds on the clock and of the processor, and the process's peak in MB."""
    started, busy = time.perf_counter(), time.process_time()
    report = check_stream({"name": "orders", "rules": RULES}, batches(rows))
    if report.failed_rules != ["id_unique"] or report["id_unique"].observed != BATCH:
        raise SystemExit(f"wrong results:\n{report}")
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return report.rows or 0, time.perf_counter() - started, time.process_time() - busy, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        measured = list(pool.map(measure, parser.parse_args().rows))
    lines = [(f"{rows:,}", f"{clock:.1f}", f"{busy:.1f}", f"{peak:.0f}") for rows, clock, busy, peak in measured]
    print(table(("rows", "seconds", "CPU seconds", "peak MB"), lines))
    if any(peak >= LIMIT_MB for *_, peak in measured):
        raise SystemExit(f"a stream took {LIMIT_MB} MB or more")


if __name__ == "__main__":
    main()
