"""How fast a batch is screened, warm, with the ledger's time apart.

python -m benchmarks.screening [--file-rows 2000000] [--cpu]
"""

import argparse
import random
import resource
import shutil
import time
from datetime import timedelta
from statistics import median
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.big_ledger import BENCH
from dq_ledger import Ledger, screen
from dq_ledger.base.text import table
from dq_ledger.base.times import now
from dq_ledger.screening import screens


def orders(count: int, seed: int) -> list[dict[str, Any]]:
    """Twelve fields as an API gives them: five numbers, a boolean, and six texts, of which two hardly repeat."""
    chance, moment = random.Random(seed), now()
    return [
        {
            "id": seed * count + row,
            "customer": chance.randrange(50_000),
            "amount": round(chance.lognormvariate(3, 1), 2),
            "quantity": chance.randint(1, 9),
            "discount": chance.random() if chance.random() < 0.9 else None,
            "gift": chance.random() < 0.2,
            "status": chance.choice(("open", "paid", "shipped")),
            "country": chance.choice(("DE", "US", "FR", "BR", "IN")),
            "channel": chance.choice(("web", "shop")),
            "sku": f"SKU-{chance.randrange(900)}",
            "email": f"user{chance.randrange(10**9)}@example.com",
            "created_at": (moment - timedelta(seconds=chance.randrange(80_000))).isoformat(timespec="seconds"),
        }
        for row in range(count)
    ]


def timed(name: str, first: Any, batch: Any, ledger: Ledger, rounds: int) -> tuple[object, ...]:
    screen(first, name, ledger=ledger)
    reports = [screen(batch, name, ledger=ledger) for _ in range(rounds)]
    latencies = [report.latency_ms for report in reports]
    figures = (median(latencies), min(latencies), median(report.ledger_ms for report in reports))
    return (name, reports[-1].status, *(f"{figure:,.1f}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file-rows", type=int, default=2_000_000, help="The rows of the Parquet file; 0 for none.")
    parser.add_argument("--cpu", action="store_true", help="Count processor time, for a machine that is busy.")
    arguments = parser.parse_args()
    file_rows, folder = arguments.file_rows, BENCH / "screening"
    if arguments.cpu:
        screens.perf_counter = time.process_time
    shutil.rmtree(folder, ignore_errors=True)
    ledger, lines = Ledger(folder / "ledger"), []
    for count, rounds in ((1_000, 101), (50_000, 15)):
        first, batch = orders(count, 1), orders(count, 2)
        lines.append(timed(f"{count:,} dicts", first, batch, ledger, rounds))
        lines.append(timed(f"{count:,} in pandas", pd.DataFrame(first), pd.DataFrame(batch), ledger, rounds))
    batch[48_000]["amount"] = "twelve"
    lines.append(timed("50,000 dicts, one bad value", first, batch, ledger, rounds))
    if file_rows:
        path = folder / "orders.parquet"
        with pq.ParquetWriter(path, pa.Table.from_pylist(first).schema) as writer:
            for seed in range(0, file_rows, count):
                writer.write_table(pa.Table.from_pylist(orders(count, seed // count)))
        lines.append(timed(f"{file_rows:,} in Parquet", path, path, ledger, 3))
    print(table(("batch", "status", "median ms", "best ms", "ledger ms"), lines))
    print(f"Peak memory of the whole run: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()
