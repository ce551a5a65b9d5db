"""Delta and Iceberg tables beside the same rows as plain Parquet: time, and peak memory under a limit.

python -m benchmarks.lakes [--rows 9000000] [--limit-mb 100]

The 9M orders take 554 MB.
"""

import argparse
import mmap
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.checks import tables
from benchmarks.checks.rulesets import RULES
from benchmarks.timing import BENCH, peak_mb, timed

TINY_ROWS = 1000


def made(rows):
    return as_tables(tables.parquet("orders", rows), BENCH / f"lakes-{rows}")


def as_tables(plain, folder):
    """A Parquet file, and a Delta and an Iceberg table of that same file."""
    if not (folder / "complete").exists():
        from deltalake import convert_to_deltalake
        from pyarrow.parquet import read_schema
        from pyiceberg.catalog.sql import SqlCatalog

        shutil.rmtree(folder, ignore_errors=True)
        (folder / "delta").mkdir(parents=True)
        (folder / "delta/0.parquet").hardlink_to(plain)
        convert_to_deltalake(folder / "delta")
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=str(folder))
        catalog.create_namespace("iceberg")
        catalog.create_table("iceberg.orders", read_schema(plain)).add_files([plain])
        (folder / "complete").touch()
    return {"Parquet": plain, "Delta": str(folder / "delta"), "Iceberg": str(folder / "iceberg/orders")}


def check(path, reader=None, rules=RULES["orders"]):
    """What the rules observed."""
    from dq_ledger import run_checks

    report = run_checks({"name": "orders", "rules": rules}, path, reader=reader)
    if errors := [result.message for result in report.results if result.status == "error"]:
        raise SystemExit(f"{path}: {errors[0]}")
    return [round(result.observed, 6) for result in report.results if isinstance(result.observed, int | float)]


def seconds(path):
    """What the rules observed, and the seconds of a process's first check and of its second."""
    observed, first = timed(lambda: check(path))
    return observed, first.clock, timed(lambda: check(path))[1].clock


def memory(path, tiny, reader):
    """What the rules observed, and the MB that a process holds once it has checked a tiny table.

    Then the most that this table adds to those: under the rules, and under one that has to spill to disk.
    """
    check(tiny, reader)
    before = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6
    observed, peak = check(path, reader), peak_mb()
    check(path, reader, [{"column": "email", "check": "unique"}])
    return observed, before, peak - before, peak_mb() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=9_000_000)
    parser.add_argument("--limit-mb", type=int, default=100)
    given = parser.parse_args()
    sources, limited, right = made(given.rows), {"memory_limit": f"{given.limit_mb}MB"}, None
    tiny = made(TINY_ROWS)
    print(f"{given.rows:,} rows, {Path(sources['Parquet']).stat().st_size / 1e6:.0f} MB on disk")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, path in sources.items():
            observed, first, second = pool.submit(seconds, path).result()
            under_limit, before, added, spilling = pool.submit(memory, path, tiny[name], limited).result()
            print(
                f"{name:8} first check {first:.2f} s, second {second:.2f} s; "
                f"under {limited} it adds {added:.0f} MB, or {spilling:.0f} MB if it spills, to {before:.0f} MB"
            )
            if not observed == under_limit == (right := right or observed):
                raise SystemExit(f"{name} gives other results than Parquet")
            if name != "Parquet" and spilling > given.limit_mb:  # For files, the limit is on DuckDB's own count.
                raise SystemExit(f"{name} took more than the limit")


if __name__ == "__main__":
    main()
