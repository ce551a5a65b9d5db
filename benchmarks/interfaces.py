"""What our own code adds: to parsing a DAG file, to `dq --help`, and to a check's queries through each interface.

python -m benchmarks.interfaces [--rounds 3]

A first check also imports the engine. That is what the command line pays each time, and so does each Airflow task.

The table has 10,000 rows. In a task, imports take 70% of the CPU time: 35 points are sqlglot and DuckDB, and the rest
are our own modules, none of them over 3.
"""

import argparse
import json
import sys

import yaml

from benchmarks import in_airflow
from benchmarks.checks import tables
from benchmarks.checks.rulesets import ORDERS
from benchmarks.services import postgres
from benchmarks.timing import BENCH, DQ, answer_of, median_of, medians, output_of
from dq_ledger.base.text import table

ROWS, RULES = 10_000, BENCH / "interfaces.yaml"
# Each program prints a list of what it took: seconds on the clock, on the processor, and in the longest query.
PRELUDE = """
import json, sys
from benchmarks import in_airflow
from benchmarks.timing import timed
given = json.loads(sys.argv[1])
"""
PARSING = """
from airflow.sdk import DAG, Asset, BaseOperator
with DAG("without_us", schedule=Asset("other")):
    BaseOperator(task_id="load") >> BaseOperator(task_id="publish")

def parse():
    from dq_ledger import DQCheckOperator, asset_quality, require_quality
    orders = asset_quality(Asset("orders"), conn_id="warehouse", table="orders", **given)
    with DAG("load_orders"):
        DQCheckOperator(task_id="check", asset=orders)
    with DAG("revenue", schedule=orders):
        require_quality(orders, min_score=0.95, last=3)

print(json.dumps([[*timed(parse)[1], 0]]))
"""
PYTHON = """
def check():
    from dq_ledger import run_checks
    run_checks(**given)

print(json.dumps([[*timed(check)[1], in_airflow.longest_query()] for _ in range(2)]))
"""
OPERATOR = """
run = in_airflow.load_task(**given)
print(json.dumps([[*run(), in_airflow.longest_query()] for _ in range(2)]))
"""
LIBRARIES = "import duckdb, sqlglot; from pydantic import BaseModel"


def in_new_processes(program, given, rounds, env=None):
    """The medians of each thing that the program times. One more process goes first, to fill the caches."""
    command = [sys.executable, "-c", PRELUDE + program, json.dumps(given)]
    told = [answer_of(command, env) for _ in range(rounds + 1)]
    return [medians(each) for each in zip(*told[1:], strict=True)]


def whole_process(command, rounds, statuses=(0,)):
    """What a command takes, from start to end."""
    output_of(command, statuses=statuses)
    return median_of(lambda: output_of(command, statuses=statuses), rounds)


def line(what, clock, cpu, query=0, target=None):
    return what, *(f"{1000 * each:,.0f}" if each else None for each in (clock - query, query, cpu)), target


def start_up(rounds):
    for how, ruleset in (("a rule file", str(RULES)), ("30 rules inline", {"name": "orders", "rules": ORDERS})):
        [taken] = in_new_processes(PARSING, {"ruleset": ruleset}, rounds)
        yield line(f"parsing a DAG file, with {how}", *taken, target=150)
    yield line("dq --help", *whole_process([DQ, "--help"], rounds), target=300)
    yield line("(Python alone)", *whole_process([sys.executable, "-c", "pass"], rounds))
    yield line("(Python with DuckDB, sqlglot and pydantic)", *whole_process([sys.executable, "-c", LIBRARIES], rounds))


def checks(name, source, table_name, env, rounds):
    recorded = {"asset": "bench", "ledger": str(in_airflow.LEDGER)}
    given = {"ruleset": str(RULES), "source": source, "table": table_name, **recorded}
    where = {"conn_id": "warehouse", "table": table_name} if table_name else {"data_path": source}
    for interface, (first, second) in {
        "run_checks": in_new_processes(PYTHON, given, rounds),
        "operator": in_new_processes(OPERATOR, {"ruleset": str(RULES), **where, **in_airflow.CHECK}, 1, env),
    }.items():
        yield line(f"{name}, {interface}, first check", *first, target=100)
        yield line(f"{name}, {interface}, second check", *second, target=100)
    options = [f"--{key}={value}" for key, value in (recorded | {"table": table_name}).items() if value]
    taken = whole_process([DQ, "check", str(RULES), source, *options], rounds, statuses=(0, 1))
    yield line(f"{name}, dq check, whole process", *taken, in_airflow.longest_query(), target=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, path = parser.parse_args().rounds, tables.parquet("orders", ROWS)
    RULES.write_text(yaml.safe_dump({"name": "orders", "rules": ORDERS}))
    lines = list(start_up(rounds))
    with postgres() as server:
        tables.load(server.url, "orders", ROWS)
        env = in_airflow.settings(server.url)
        lines += [*checks("Parquet", path, None, env, rounds), *checks("Postgres", server.url, "orders", env, rounds)]
    print(table((f"median ms; {ROWS:,} rows, 30 rules, recorded", "added", "query", "CPU in all", "target"), lines))


if __name__ == "__main__":
    main()
