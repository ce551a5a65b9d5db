"""What the monitor costs beside 30 rules, and how profiles and screens grow with a table's width.

python -m benchmarks.column_statistics [--rows 2000000] [--postgres URL]

With a URL, the table `orders` is made in that database, and dropped again.
"""

import argparse
import random
from functools import partial

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.checks import tables
from benchmarks.checks.rulesets import ORDERS
from benchmarks.timing import median_of
from dq_ledger import Ledger, profile, run_checks, screen
from dq_ledger.base.text import table

RULES = {
    "30 rules": ORDERS,
    "drafted monitor": [{"check": "monitor", "categories": ["status", "country"]}],
    "bare monitor": [{"check": "monitor"}],
}


def monitor_cost(name, source, **options):
    def check(rules):
        if run_checks({"name": "r", "rules": rules}, source, **options).errored:
            raise SystemExit("a rule could not be evaluated")

    seconds = [median_of(partial(check, rules), rounds=3).clock for rules in RULES.values()]
    return name, *(f"{each:.2f} s ({each / seconds[0]:.2f}x)" for each in seconds)


def of_width(columns):
    """300 rows of floats, small integers and categories."""
    chance, path = random.Random(0), tables.FOLDER / "wide.parquet"
    kinds = (chance.random, lambda: chance.randrange(50), lambda: chance.choice(("ab", "cd", "x1", None)))
    pq.write_table(pa.table({f"c{n}": [kinds[n % 3]() for _ in range(300)] for n in range(columns)}), path)
    works = (partial(profile, path), partial(screen, path, f"s{columns}", ledger=Ledger("memory://wide")))
    return columns, *(f"{median_of(work, rounds=1).clock:.2f} s" for work in works)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--postgres", metavar="URL")
    arguments = parser.parse_args()
    lines = [monitor_cost("Parquet", tables.parquet("orders", arguments.rows))]
    if url := arguments.postgres:
        tables.load(url, "orders", arguments.rows // 4)
        try:
            lines.append(monitor_cost("Postgres, a quarter of the rows", url, table="orders"))
        finally:
            with psycopg.connect(url.replace("+psycopg", "")) as database:
                database.execute("DROP TABLE orders")
    print(table(("source", *RULES), lines), end="\n\n")
    print(table(("columns", "profile", "screen"), [of_width(columns) for columns in (10, 250, 1000)][1:]))


if __name__ == "__main__":
    main()
