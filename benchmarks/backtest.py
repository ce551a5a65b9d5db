"""What a backtest of 365 daily loads costs, against one check of the whole table with the same rules.

python -m benchmarks.backtest [--rows 5000000] [--postgres URL]
"""

import argparse
import shutil
import time
from pathlib import Path

import duckdb

from dq_ledger import RuleSet, backtest, run_checks, suggest
from dq_ledger.engine.slices.grouped import in_force

FOLDER = Path(".bench/backtest")
ORDERS = """
    SELECT i AS id, DATE '2023-01-01' + CAST(i * 365 // {rows} AS INTEGER) AS day,
        'ORD-' || LPAD(CAST(i AS TEXT), 9, '0') AS reference, CAST(HASH(i) % 50000 AS INTEGER) AS customer_id,
        ['web', 'store', 'phone'][1 + CAST(HASH(i, 1) % 3 AS INTEGER)] AS channel,
        ['open', 'paid', 'shipped'][1 + CAST(HASH(i, 2) % 3 AS INTEGER)] AS status,
        CASE WHEN channel = 'web' OR HASH(i, 3) % 4 = 0 THEN 'user' || i || '@example.com' END AS email,
        -- Faults that the first quarter lacks, so that rules fire and their rows are sampled.
        CASE WHEN day > '2023-04-01' AND HASH(i, 4) % 20000 = 0 THEN -1 ELSE 5 + HASH(i, 5) % 20000 / 100 END AS amount,
        CASE WHEN DAYOFYEAR(day) % 100 > 0 THEN CAST(1 + HASH(i, 6) % 9 AS INTEGER) END AS items,
        day + TO_SECONDS(CAST(HASH(i, 7) % 86400 AS INTEGER)) AS created_at,
        CASE WHEN status = 'shipped' THEN created_at + INTERVAL 1 HOUR END AS shipped_at
    FROM RANGE({rows}) t(i)"""


def make(rows: int) -> Path:
    """The table as one Parquet file, and as one Parquet and one CSV file for each day."""
    folder = FOLDER / str(rows)
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "days").mkdir(parents=True)
        with duckdb.connect() as database:
            database.execute(f"CREATE TABLE orders AS {ORDERS.format(rows=rows)}")
            database.execute(f"COPY orders TO '{folder}/orders.parquet'")
            database.execute(f"COPY orders TO '{folder}/orders.csv' (HEADER false)")
            for (day,) in database.execute("SELECT DISTINCT day FROM orders").fetchall():
                for kind in ("parquet", "csv"):
                    database.execute(f"COPY (FROM orders WHERE day = '{day}') TO '{folder}/days/{day}.{kind}'")
        (folder / "done").touch()
    return folder


def load_postgres(url: str, folder: Path) -> None:
    import psycopg

    columns = "id bigint, day date, reference text, customer_id int, channel text, status text, email text,"
    columns += "amount float8, items int, created_at timestamp, shipped_at timestamp"
    with psycopg.connect(url.replace("+psycopg", "")) as database:
        database.execute(f"DROP TABLE IF EXISTS dq_backtest; CREATE TABLE dq_backtest ({columns})")
        with database.cursor().copy("COPY dq_backtest FROM STDIN (FORMAT csv)") as copy:
            copy.write((folder / "orders.csv").read_bytes())
        database.execute("ANALYZE dq_backtest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", metavar="URL", help="A database in which the table dq_backtest may be replaced.")
    parser.add_argument("--csv", action="store_true", help="Also time a CSV file for each day.")
    given = parser.parse_args()
    folder = make(given.rows)
    drafted = suggest(folder / "orders.parquet", where="day < '2023-04-01'").ruleset
    rules = RuleSet(name="orders", rules=map(in_force, drafted.rules))
    cases = {
        "one Parquet file": (folder / "orders.parquet", None, "day"),
        "365 Parquet files": (f"{folder}/days/*.parquet", None, None),
    }
    if given.csv:
        cases["365 CSV files"] = (f"{folder}/days/*.csv", None, None)
    if given.postgres:
        load_postgres(given.postgres, folder)
        cases["Postgres"] = (given.postgres, "dq_backtest", "day")
    print(f"{given.rows:,} rows, {len(rules.rules)} rules; seconds, the best of {given.rounds} interleaved rounds")
    for name, (source, table, by) in cases.items():
        checks, backtests = [], []
        for _ in range(given.rounds):
            started = time.perf_counter()
            report = run_checks(rules, source, table=table)
            checks.append((middle := time.perf_counter()) - started)
            found = backtest(rules, source, table=table, by=by)
            backtests.append(time.perf_counter() - middle)
        fired = {record.rule for record in found.rules if record.fired}
        assert len(found.loads) == 365 and fired == {*report.failed_rules, *report.warned_rules} != set(), fired
        check, back = min(checks), min(backtests)
        print(f"{name:<20} check {check:6.2f}  backtest {back:6.2f}  ratio {back / check:5.2f}")


if __name__ == "__main__":
    main()
