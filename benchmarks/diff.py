"""`dq diff` against reladiff, on one table in two Postgres databases. Each is a whole process that writes the rows.

python -m benchmarks.diff [--rows 2000000] [--cases few tenth] [--patience 8]

The table has 6 columns, and its changes are scattered. reladiff has two threads. The published figures are with
--patience 3.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import psycopg

from benchmarks.services import peer, postgres
from benchmarks.timing import COMPILED, DQ, timed

TABLE = """
CREATE UNLOGGED TABLE payments AS SELECT
    n::bigint AS id,
    (n::bigint * 7919 % 100003)::int AS customer_id,
    'user' || n::bigint * 31 % 999983 || '@example.com' AS email,
    (ARRAY['paid', 'refunded', 'open', NULL])[n % 4 + 1] AS status,
    (n::bigint * 37 % 100000 / 100.0)::numeric(12, 2) AS amount,
    TIMESTAMPTZ '2024-01-01 00:00+00' + n * INTERVAL '15.5 seconds' AS paid_at
FROM generate_series(1, {rows}) n;
ALTER TABLE payments ADD PRIMARY KEY (id)
"""
# The changed rows are scattered, and each case's include those of the one before.
CHANGE = """
UPDATE payments SET amount = -1
WHERE id IN (SELECT id FROM payments ORDER BY hashint8(id), id LIMIT {count}) AND amount <> -1
"""
COLUMNS = ("customer_id", "email", "status", "amount", "paid_at")


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def run(command, answer, limit=None):
    """The seconds and the peak MB of a process whose standard output goes to a file."""

    def wait():
        with answer.open("w") as file:
            process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, env=os.environ | COMPILED)
        timer = Timer(limit, process.kill)
        timer.start()
        usage = os.wait4(process.pid, 0)[2]
        timer.cancel()
        return usage

    usage, taken = timed(wait)
    return taken.clock, usage.ru_maxrss * 1024 / 1e6


def ours(urls, folder):
    options = ["--table", "payments", "--key", "id", "-o", folder / "rows.csv", "--replace", "--json"]
    taken = run([DQ, "diff", *urls, *options], folder / "ours")
    return json.loads((folder / "ours").read_text())["changed"], *taken


def reladiff(program, urls, folder, limit):
    options = ["-k", "id", "-j", "2", *(part for name in COLUMNS for part in ("-c", name))]
    taken = run([program, urls[0], "payments", urls[1], "payments", *options], folder / "peer", limit)
    return sum(line.startswith("+") for line in (folder / "peer").read_text().splitlines()), *taken


def show(name, found, count, seconds, peak):
    print(f"{name:<9}{seconds:6.1f} s {peak:5.0f} MB  found {found:,} of {count:,} changed rows", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--cases", nargs="+", choices=["few", "tenth"], default=["few", "tenth"])
    parser.add_argument("--patience", type=float, default=8, help="stop reladiff after this many times our time")
    options = parser.parse_args()
    program = Path(peer("reladiff")).with_name("reladiff")
    with postgres() as server, TemporaryDirectory() as folder:
        left = server.url.replace("+psycopg", "")
        urls = [left, f"{left.rpartition('/')[0]}/copy"]
        execute(left, TABLE.format(rows=options.rows), "VACUUM ANALYZE payments")
        execute(f"{left.rpartition('/')[0]}/template1", "CREATE DATABASE copy TEMPLATE postgres")
        for case, count in (("few", 100), ("tenth", options.rows // 10)):
            if case not in options.cases:
                continue
            execute(urls[1], CHANGE.format(count=count), "VACUUM ANALYZE payments")
            found, seconds, peak = ours(urls, Path(folder))
            show("dq diff", found, count, seconds, peak)
            theirs, taken, peak = reladiff(program, urls, Path(folder), options.patience * seconds)
            show("reladiff", theirs, count, taken, peak)
            stopped = taken >= options.patience * seconds
            if found != count or (theirs != count and not stopped):
                raise SystemExit("a result is wrong")
            print(f"reladiff's time / ours: {'stopped at ' * stopped}{taken / seconds:.1f}\n", flush=True)


if __name__ == "__main__":
    main()
