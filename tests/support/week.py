"""A week of checks, in calls that every release takes. The release of format 1 made ledger/fixtures/week-1 of it.

It writes to the folder that it is run in.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from dq_ledger import check_stream, run_checks, waive

RULES = {"name": "ids", "rules": [{"column": "id", "check": "not_null"}]}
GOOD, BAD = [{"id": 1}], [{"id": None}]


def execute(statement):
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(statement)


def check_day(number, ledger="ledger", **more):
    day = {"where": f"day = {number}", "run_id": f"d{number}", "as_of": f"2024-01-0{number}", **more}
    run_checks(RULES, "sqlite:///shop.db", table="orders", asset="orders", ledger=ledger, **day)


def live():
    execute("CREATE TABLE orders (day INTEGER, id INTEGER)")
    for number in range(1, 6):
        execute(f"INSERT INTO orders VALUES ({number}, {'NULL' if number in (2, 3, 4) else 1})")
        check_day(number)
        run_checks(
            RULES, GOOD, asset="daily", upstream="orders", partition=str(number), run_id=f"d{number}", ledger="ledger"
        )
    execute("UPDATE orders SET id = 1 WHERE day = 3")
    check_day(3, run_id="by hand")
    waive("orders", run_id="d4", duration="5000w", reason="known", by="ann", ledger="ledger")
    run_checks(RULES, GOOD, asset="mart", upstream="orders", run_id="m1", ledger="ledger")
    for name, cell in (("eu", ""), ("us", "1")):
        Path(f"{name}.csv").write_text(f"id,note\n{cell},a\n1,b\n")
        run_checks(RULES, f"{name}.csv", asset="regions", run_id="one", ledger="ledger")
    for run_id, rows in (("first", BAD), ("second", GOOD)):
        run_checks(RULES, rows, asset="frames", run_id=run_id, ledger="ledger")
    check_stream(RULES, [BAD, GOOD], window=1, asset="windows", run_id="s", ledger="ledger")
    check_stream(RULES, [BAD, GOOD], stop_on_block=True, asset="stopped", run_id="s", ledger="ledger")


if __name__ == "__main__":
    live()
