"""A check by slices beside a check of the whole table, once a day has been added and an old day has got late rows.

python -m benchmarks.slices [--rows-a-day 20000] [--rounds 3] [--only Parquet Delta Postgres]

The table has 365 days, and then 3,650. The nine older years repeat one day's file or, in Postgres, some of its rows.

A day has 20,000 rows. In Postgres it has 5,000 and an index, and a day of the older years has 500. The checks are
recorded, and rechecks are off. Delta's log is read whole, so its cost grows with the table's files.
"""

import argparse
import io
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import convert_to_deltalake, write_deltalake
from pyarrow import csv

from benchmarks.checks import tables
from benchmarks.checks.rulesets import ORDERS
from benchmarks.services import postgres
from benchmarks.timing import BENCH, medians, timed
from dq_ledger import RuleSet, run_checks
from dq_ledger.base.text import table
from dq_ledger.base.times import now

RULES, YEAR, LATE_ROWS = RuleSet(name="orders", rules=ORDERS), 365, 100
TARGETS = {"Parquet": 10, "Delta": 10, "Postgres": 3}
# The rounds add their days before today.
FIRST = now().date() - timedelta(YEAR + 30)


def day(number):
    return FIRST + timedelta(number)


def dated(rows, number):
    return rows.append_column("day", pa.repeat(day(number), len(rows)))


class Parquet:
    """A folder for each day."""

    table = None

    def __init__(self, folder, year, older):
        self.source = str(folder)
        for number in range(-older, YEAR):
            (folder / f"day={day(number)}").mkdir(parents=True)
            (folder / f"day={day(number)}/0.parquet").hardlink_to(year[max(number, 0)])

    def add(self, rows, number):
        folder = Path(self.source, f"day={day(number)}")
        folder.mkdir(exist_ok=True)
        pq.write_table(rows, folder / f"{len(list(folder.iterdir()))}.parquet")


class Delta(Parquet):
    """The same files as a table that is partitioned by day."""

    def __init__(self, folder, year, older):
        from deltalake import Field, Schema

        super().__init__(folder, year, older)
        convert_to_deltalake(folder, partition_by=Schema([Field("day", "date")]), partition_strategy="hive")

    def add(self, rows, number):
        write_deltalake(self.source, dated(rows, number), mode="append")


class Postgres:
    """One table with an index on the day. A day has a quarter of the rows that it has in files."""

    table = "orders"

    def __init__(self, url, year):
        self.source = url
        self.execute(f"CREATE TABLE orders ({', '.join(tables.ORDERS)}, day DATE)")
        for number, file in enumerate(year):
            self.add(pq.read_table(file), number)
        self.execute("CREATE INDEX ON orders (day)", "VACUUM ANALYZE orders")

    def execute(self, *statements):
        with psycopg.connect(self.source.replace("+psycopg", ""), autocommit=True) as database:
            for statement in statements:
                database.execute(statement)

    def add(self, rows, number):
        csv.write_csv(dated(rows[: len(rows) // 4], number), text := io.BytesIO())
        with psycopg.connect(self.source.replace("+psycopg", "")) as database:  # noqa: SIM117
            with database.cursor().copy("COPY orders FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(text.getvalue())

    def add_older(self, days):
        columns = ", ".join(each.split()[0] for each in tables.ORDERS)
        some = f"SELECT * FROM orders WHERE day = '{FIRST}' LIMIT 500"
        older = f"SELECT {columns}, day - n FROM generate_series(1, {days}) n, ({some}) one ORDER BY n"
        self.execute(f"INSERT INTO orders {older}", "VACUUM ANALYZE orders")


def year_of_files(rows):
    """A file for each day, made once."""
    folder = BENCH / f"slices-{rows}"
    files = [folder / f"{number}.parquet" for number in range(YEAR)]
    if not files[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        with pq.ParquetFile(tables.parquet("orders", YEAR * rows)) as whole:
            for file, batch in zip(files, whole.iter_batches(rows), strict=False):
                pq.write_table(pa.table(batch), file)
    return files


def measure(orders, rows, ledger, first, rounds, *, whole):
    """The median seconds of a check by slices and, if asked for, of a check of the whole."""

    def check(number, **how):
        how |= {"table": orders.table, "ledger": ledger, "as_of": day(number + 1), "fail_on": "never"}
        report, taken = timed(lambda: run_checks(RULES, orders.source, **how))
        if report.errored:
            raise SystemExit(f"the check failed:\n{report}")
        return report, taken.clock

    # Each day has some failing rows. Checking those days again is no part of the comparison.
    by, times = {"asset": "sliced", "by": "day", "recheck": False}, []
    check(first - 1, **by)
    for number in range(first, first + rounds):
        orders.add(rows, number)
        orders.add(rows[:LATE_ROWS], number - 20)
        report, seconds = check(number, **by)
        if [each.partition for each in report.slices] != [str(day(number - 20)), str(day(number))]:
            raise SystemExit(f"other slices were checked than the two that changed:\n{report}")
        times.append((seconds, check(number, asset="whole")[1] if whole else 0))
    return medians(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows-a-day", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    given, lines = parser.parse_args(), []
    year = year_of_files(given.rows_a_day)
    rows = pq.read_table(year[0])
    for name in given.only:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(dir=BENCH)))
            kind = {"Parquet": Parquet, "Delta": Delta}.get(name)
            orders = kind(folder / "year", year, 0) if kind else Postgres(stack.enter_context(postgres()).url, year)
            sliced, whole = measure(orders, rows, folder / "ledger", YEAR, given.rounds, whole=True)
            if kind:
                orders = kind(folder / "decade", year, 9 * YEAR)
            else:
                orders.add_older(9 * YEAR)
            first = YEAR if kind else YEAR + given.rounds
            decade, _ = measure(orders, rows, folder / "other ledger", first, given.rounds, whole=False)
        seconds = [f"{each:.2f}" for each in (whole, sliced, decade)]
        lines.append((name, *seconds, f"{whole / sliced:.1f}x", f"{TARGETS[name]}x"))
    print(table(("median seconds", "whole", "by day", "by day, of 3,650", "faster", "target"), lines))


if __name__ == "__main__":
    main()
